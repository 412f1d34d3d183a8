//! Functions of text. Places and lengths count characters, and the first is at place 1.

use super::{
    Body, Definition, Function, MAX_TEXT_GROWTH, Outcome,
    builtin::{Arguments, BIGINT, Form, TEXT},
};
use crate::{
    DataType::{BigInt, Boolean, Text},
    EvalError, Value,
};

pub(super) const FORMS: &[Form] = &[
    Form::new("lower lcase", &[TEXT], Text, |a| Ok(to_lower(a.text(0)).into())),
    Form::new("upper ucase", &[TEXT], Text, |a| Ok(to_upper(a.text(0)).into())),
    Form::new("length len char_length character_length", &[TEXT], BigInt, |a| {
        Ok(length(a.text(0)).into())
    }),
    Form::new("strlen octet_length", &[TEXT], BigInt, |a| Ok((a.text(0).len() as i64).into())),
    Form::new("substring substr", &[TEXT, BIGINT, BIGINT], Text, substring).optional(1),
    Form::new("left", &[TEXT, BIGINT], Text, |a| {
        let (text, count) = (a.text(0), a.integer(1));
        Ok(slice(text, 0, if count < 0 { length(text) + count } else { count }).into())
    }),
    Form::new("right", &[TEXT, BIGINT], Text, |a| {
        let (text, count) = (a.text(0), a.integer(1));
        let start = if count < 0 { count.saturating_neg() } else { length(text) - count };
        Ok(slice(text, start, i64::MAX).into())
    }),
    Form::new("trim btrim", &[TEXT, TEXT], Text, |a| Ok(a.text(0).trim_matches(trimmed(a)).into()))
        .optional(1),
    Form::new("ltrim", &[TEXT, TEXT], Text, |a| {
        Ok(a.text(0).trim_start_matches(trimmed(a)).into())
    })
    .optional(1),
    Form::new("rtrim", &[TEXT, TEXT], Text, |a| Ok(a.text(0).trim_end_matches(trimmed(a)).into()))
        .optional(1),
    Form::new("lpad", &[TEXT, BIGINT, TEXT], Text, |a| {
        pad(a).map(|(text, padding)| (padding + text).into())
    })
    .fallible(),
    Form::new("rpad", &[TEXT, BIGINT, TEXT], Text, |a| {
        pad(a).map(|(text, padding)| [text, &padding].concat().into())
    })
    .fallible(),
    Form::new("repeat", &[TEXT, BIGINT], Text, |a| {
        let count = usize::try_from(a.integer(1)).unwrap_or(0);
        check_length(a.text(0).len().saturating_mul(count), a)?;
        Ok(a.text(0).repeat(count).into())
    })
    .fallible(),
    Form::new("replace", &[TEXT, TEXT, TEXT], Text, replace).fallible(),
    Form::new("split_part", &[TEXT, TEXT, BIGINT], Text, split_part),
    Form::new("strpos instr position", &[TEXT, TEXT], BigInt, |a| {
        let text = a.text(0);
        Ok(text.find(a.text(1)).map_or(0, |at| length(&text[..at]) + 1).into())
    }),
    Form::new("contains", &[TEXT, TEXT], Boolean, |a| Ok(a.text(0).contains(a.text(1)).into())),
    Form::new("starts_with", &[TEXT, TEXT], Boolean, |a| {
        Ok(a.text(0).starts_with(a.text(1)).into())
    }),
    Form::new("ends_with", &[TEXT, TEXT], Boolean, |a| Ok(a.text(0).ends_with(a.text(1)).into())),
];

/// `||`
pub(crate) fn append() -> Function {
    let around = ["(", " || ", ")"].map(String::from).into();
    Definition::new(around, Text, Body::new(|a| join("", a, a))).into()
}

/// `concat`, of this many texts.
pub(crate) fn concat(count: usize) -> Function {
    Definition::on_nulls("concat", count, Text, Body::new(|a| join("", a, a))).into()
}

/// `concat_ws`, of this many texts with the separator.
pub(crate) fn concat_ws(count: usize) -> Function {
    let body = Body::new(|a| match a {
        [Value::Text(separator), parts @ ..] => join(separator, parts, a),
        _ => Ok(Value::Null),
    });
    Definition::on_nulls("concat_ws", count, Text, body).into()
}

fn join(separator: &str, parts: &[Value<'_>], arguments: &[Value<'_>]) -> Outcome<'static> {
    let parts = Vec::from_iter(texts(parts));
    let between = separator.len().saturating_mul(parts.len().saturating_sub(1));
    check_length(
        parts.iter().fold(between, |sum, part| sum.saturating_add(part.len())),
        arguments,
    )?;
    Ok(parts.join(separator).into())
}

fn texts<'a>(values: &'a [Value<'a>]) -> impl Iterator<Item = &'a str> {
    values
        .iter()
        .filter_map(|value| if let Value::Text(text) = value { Some(&**text) } else { None })
}

/// Whether a function of these arguments may make so many bytes.
pub(super) fn check_length(bytes: usize, arguments: &[Value<'_>]) -> Result<(), EvalError> {
    let longest = texts(arguments).map(str::len).max().unwrap_or(0);
    if bytes > longest + MAX_TEXT_GROWTH { Err(EvalError::TextTooLong) } else { Ok(()) }
}

/// One character for each, so that `_` in an `ILIKE` pattern still stands for one.
pub(crate) fn to_lower(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars().map(|c| c.to_lowercase().next().unwrap_or(c)).collect()
}

fn to_upper(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_uppercase();
    }
    let upper = |c: char| match c.to_uppercase() {
        _ if c == 'ß' => 'ẞ',
        mut one if one.len() == 1 => one.next().unwrap_or(c),
        _ => c,
    };
    text.chars().map(upper).collect()
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// Those of the characters `start..end`, counted from 0, that the text has.
fn slice(text: &str, start: i64, end: i64) -> &str {
    let offset = |place: i64| {
        let place = usize::try_from(place).unwrap_or(0);
        text.char_indices().nth(place).map_or(text.len(), |(offset, _)| offset)
    };
    text.get(offset(start)..offset(end)).unwrap_or_default()
}

fn substring<'a>(a: &'a [Value<'a>]) -> Outcome<'a> {
    let (text, place) = (a.text(0), a.integer(1));
    let start = if place < 0 { length(text) + place } else { place - 1 };
    let end = a.optional(2).map_or(i64::MAX, |count| start.saturating_add(count));
    Ok(slice(text, start.min(end), start.max(end)).into())
}

/// Which characters to trim. They are sorted, so that two long texts do not cost their product.
fn trimmed(a: &[Value<'_>]) -> impl Fn(char) -> bool + use<> {
    let listed = (a.len() > 1).then(|| {
        let mut listed = Vec::from_iter(a.text(1).chars());
        listed.sort_unstable();
        listed
    });
    move |c| match &listed {
        Some(listed) => listed.binary_search(&c).is_ok(),
        None => c.is_whitespace() && !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}'),
    }
}

/// The text cut to the width, and the padding that brings it up to it.
fn pad<'a>(a: &'a [Value<'a>]) -> Result<(&'a str, String), EvalError> {
    let (text, filler) = (slice(a.text(0), 0, a.integer(1)), a.text(2));
    let missing = usize::try_from(a.integer(1) - length(text)).unwrap_or(0);
    if missing > 0 && filler.is_empty() {
        return Err(EvalError::invalid("cannot pad with empty text"));
    }
    check_length(text.len().saturating_add(missing), a)?;
    let padding = String::from_iter(filler.chars().cycle().take(missing));
    check_length(text.len() + padding.len(), a)?;
    Ok((text, padding))
}

fn replace<'a>(a: &'a [Value<'a>]) -> Outcome<'a> {
    let (text, from, to) = (a.text(0), a.text(1), a.text(2));
    if from.is_empty() {
        return Ok(text.into());
    }
    let growth = to.len().saturating_sub(from.len()).saturating_mul(text.matches(from).count());
    check_length(text.len().saturating_add(growth), a)?;
    Ok(text.replace(from, to).into())
}

fn split_part<'a>(a: &'a [Value<'a>]) -> Outcome<'a> {
    let (text, separator, place) = (a.text(0), a.text(1), a.integer(2));
    // An empty separator gives the characters, between two empty parts.
    let parts = || text.split(separator).filter(|part| !separator.is_empty() || !part.is_empty());
    let index = if place < 0 { parts().count() as i64 + place } else { place - 1 };
    let part = usize::try_from(index).ok().and_then(|index| parts().nth(index));
    Ok(part.unwrap_or_default().into())
}

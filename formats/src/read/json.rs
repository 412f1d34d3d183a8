//! JSON Lines: one flat object per line, whose keys name columns.

use std::{borrow::Cow, fmt, mem};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;
use streamgrid_model::{DataType, Value};

use super::{
    Decimal, Next, ReadError, Rejection, Row,
    lines::{Lines, NOT_UTF8},
    scalar,
    spelling::Spelling,
    target::Target,
};

pub(super) const NESTED: &str = "a column cannot hold an object or an array";

pub(super) fn next_row<'a>(
    lines: &'a mut Lines,
    target: &'a Target,
) -> Result<Next<'a>, ReadError> {
    let next = lines.next_line(<[u8]>::is_empty)?;
    Ok(next.map(|next| next.and_then(|()| decode(lines.first(), lines.record(), target))))
}

pub(super) fn members(record: &[u8]) -> Result<Members<'_>, String> {
    let record = str::from_utf8(record).map_err(|_| NOT_UTF8)?;
    serde_json::from_str(record).map_err(|error| describe(&error, record))
}

fn decode<'a>(line: u64, record: &'a [u8], target: &'a Target) -> Result<Row<'a>, Rejection> {
    let Members(members) = members(record).map_err(|reason| Rejection::of_row(line, reason))?;
    let mut values = target.defaults();
    let mut given = vec![false; values.len()];
    for (Text(key), raw) in members {
        let column = target.labelled(&key).map_or_else(|| target.locate(&key), |it| Ok(Some(it)));
        let Some(column) = column.map_err(|reason| Rejection::of_row(line, reason))? else {
            continue;
        };
        if mem::replace(&mut given[column], true) {
            return Err(target.reject(line, Some(column), "the object gives it twice"));
        }
        values[column] =
            convert(target.table.columns[column].data_type, raw.get(), &target.spelling)
                .map_err(|reason| target.reject(line, Some(column), reason))?;
    }
    if let Some(key) = target.missing_key(|column| given[column]) {
        let reason = "the key is missing, and the view does not pin it to one value";
        return Err(target.reject(line, Some(key), reason));
    }
    target.row(line, values)
}

/// Numbers are read from their digits, so that no integer passes through a float.
fn convert<'a>(
    data_type: DataType,
    json: &'a str,
    spelling: &Spelling,
) -> Result<Value<'a>, String> {
    let string = || match serde_json::from_str(json) {
        Ok(Text(text)) => Ok(text),
        Err(_) => Err("the string has half of a surrogate pair".to_owned()),
    };
    match (data_type, json.as_bytes()) {
        (_, b"null") => Ok(Value::Null),
        (_, [b'"', ..]) if !spelling.options.nulls.is_empty() && spelling.is_null(&string()?) => {
            Ok(Value::Null)
        }
        (DataType::Text, [b'"', ..]) => string().map(Value::Text),
        (DataType::Timestamp, [b'"', ..]) => spelling.time(string()?.trim(), Some(Decimal::Point)),
        (DataType::Timestamp, [b'-' | b'0'..=b'9', ..]) => {
            spelling.time(json, Some(Decimal::Point))
        }
        (DataType::Double, br#""NaN""# | br#""Infinity""# | br#""-Infinity""#) => {
            scalar::parse(data_type, &string()?)
        }
        (DataType::BigInt | DataType::Double, [b'-' | b'0'..=b'9', ..])
        | (DataType::Signal, [b'{', ..])
        | (DataType::Boolean, b"true" | b"false") => scalar::parse(data_type, json),
        (_, found) => {
            let found = match found {
                [b'"', ..] => format!("the string {}", scalar::excerpt(&string()?)),
                [b'{', ..] => "an object".to_owned(),
                [b'[', ..] => "an array".to_owned(),
                [b't' | b'f', ..] => json.to_owned(),
                _ => "a number".to_owned(),
            };
            Err(format!("expected {data_type}, found {found}"))
        }
    }
}

fn describe(error: &serde_json::Error, record: &str) -> String {
    if error.is_eof() || !record.trim_start().starts_with('{') {
        let found = scalar::excerpt(record.trim());
        let is_array = record.trim_start().starts_with('[');
        let hint = if is_array { "; jq -c '.[]' makes such lines of an array" } else { "" };
        return format!("expected one whole JSON object on each line, found {found}{hint}");
    }
    // The parser's own position would speak of line 1.
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let rest = record.get(error.column().saturating_sub(1)..).unwrap_or_default();
    let hint = if rest.starts_with("NaN") || rest.starts_with("Infinity") {
        "; write NaN and the infinities as strings"
    } else {
        ""
    };
    format!("invalid JSON at byte {}: {cause}{hint}", error.column())
}

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

/// An object's members as they were written. A map would hide a repeated key.
pub(super) struct Members<'a>(pub(super) Vec<(Text<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

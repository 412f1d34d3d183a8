//! One value, from its text.

use std::num::IntErrorKind;

use streamgrid_model::{DataType, Timestamp, Value};

/// Reads a value that has no spaces around it, or says what was expected.
pub(super) fn parse(data_type: DataType, text: &str) -> Result<Value<'static>, String> {
    let parsed = match data_type {
        DataType::BigInt => bigint(text).map(Value::BigInt),
        DataType::Double => double(text).map(Value::Double),
        DataType::Text => Ok(text.to_owned().into()),
        DataType::Boolean => boolean(text).map(Value::Boolean),
        DataType::Timestamp => timestamp(text).map(Value::Timestamp),
    };
    parsed.map_err(|advice| {
        let advice = if is_any_of(text, &["null", "none", "na", "n/a", "#n/a", "\\n", "-"]) {
            "a missing value is an empty cell, or null in JSON"
        } else {
            advice
        };
        format!("expected {data_type}, found {}: {advice}", excerpt(text))
    })
}

/// A user's text, quoted and short enough for a message.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

fn bigint(text: &str) -> Result<i64, &'static str> {
    // Data frames write `7.0` once a column has a gap. `7.000` could be seven thousand.
    let digits = text.strip_suffix(".0").or_else(|| text.strip_suffix(".00")).unwrap_or(text);
    digits.parse::<i64>().map_err(|error| match error.kind() {
        IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => "it does not fit in 64 bits",
        _ => "write a whole number in plain digits, such as 1024",
    })
}

fn double(text: &str) -> Result<f64, &'static str> {
    match text.parse::<f64>() {
        Ok(x) if x.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) => {
            Err("it is too large")
        }
        Ok(x) => Ok(x),
        Err(_) if text.contains(',') => Err("write a decimal point, and no thousands separator"),
        Err(_) => Err("write a plain number, such as 1234.5"),
    }
}

fn boolean(text: &str) -> Result<bool, &'static str> {
    if is_any_of(text, &["true", "t", "yes", "y", "1"]) {
        Ok(true)
    } else if is_any_of(text, &["false", "f", "no", "n", "0"]) {
        Ok(false)
    } else {
        Err("write true or false")
    }
}

fn timestamp(text: &str) -> Result<Timestamp, &'static str> {
    text.parse().map_err(|_| {
        if text.parse::<f64>().is_ok() {
            "a bare number has no unit or epoch; write a time such as 2024-03-01T17:36:00Z"
        } else {
            "write year-month-day, as in 2024-03-01 17:36:00 or 2024-03-01T17:36:00+01:00, \
             from 1678 to 2261"
        }
    })
}

fn is_any_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

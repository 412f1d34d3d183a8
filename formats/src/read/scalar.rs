//! One value, from its text.

use std::num::IntErrorKind;

use serde::Deserialize;
use serde_json::value::RawValue;
use streamgrid_model::{DataType, InvalidSignal, SigSeg, Timestamp, Value};

/// Reads a value in its plain spelling, with no spaces around it, or says what was expected.
pub(super) fn parse(data_type: DataType, text: &str) -> Result<Value<'static>, String> {
    read(data_type, text).map_err(|advice| expected(data_type, text, advice))
}

/// The same, with just the advice as its error.
pub(super) fn read(data_type: DataType, text: &str) -> Result<Value<'static>, &'static str> {
    match data_type {
        DataType::BigInt => bigint(text).map(Value::BigInt),
        DataType::Double => double(text).map(Value::Double),
        DataType::Text => Ok(text.to_owned().into()),
        DataType::Boolean => boolean(text).map(Value::Boolean),
        DataType::Timestamp => timestamp(text).map(Value::Timestamp),
        DataType::Signal => signal(text).map(Value::Signal),
    }
}

pub(super) fn expected(data_type: DataType, text: &str, advice: &str) -> String {
    let found = format!("expected {data_type}, found {}", excerpt(text));
    if is_gap(text) {
        format!("{found}: if that is a missing value, give --null='{text}'")
    } else {
        format!("{found}: {advice}")
    }
}

/// Whether programs or people write this where they have no value.
pub(super) fn is_gap(text: &str) -> bool {
    is_any_of(text, &["null", "none", "na", "n/a", "\\n", "-", "#n/a", "#div/0!", "#value!"])
}

/// A user's text, quoted and short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

fn bigint(text: &str) -> Result<i64, &'static str> {
    // Data frames write `7.0` once a column has a gap.
    let is_zeros = |fraction: &str| fraction.bytes().all(|digit| digit == b'0');
    let digits = text.split_once('.').filter(|it| is_zeros(it.1)).map_or(text, |it| it.0);
    digits.parse::<i64>().map_err(|error| match error.kind() {
        IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => "it does not fit in 64 bits",
        _ => "write a whole number in plain digits, such as 1024",
    })
}

/// From here on, one float stands for several integers.
pub(super) const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

fn double(text: &str) -> Result<f64, &'static str> {
    let is_integer = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    match text.parse::<f64>() {
        Ok(x) if x.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) => {
            Err("it is too large")
        }
        // Programs write a large double either in full or with its shortest digits and then zeros.
        Ok(x)
            if x.abs() >= EXACT
                && is_integer
                && ![x.to_string(), format!("{x:.0}")].contains(&text.into()) =>
        {
            Err("that would round this integer; make the column BIGINT, or add .0 to allow it")
        }
        Ok(x) => Ok(x),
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
    text.parse().map_err(|_| "write a time such as 2024-03-01T17:36:00Z, from 1678 to 2261")
}

pub(super) fn is_signal(text: &str) -> bool {
    text.starts_with('{') && signal(text).is_ok()
}

fn signal(json: &str) -> Result<SigSeg, &'static str> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Written<'a> {
        start: String,
        rate: f64,
        #[serde(borrow)]
        samples: Vec<&'a RawValue>,
    }
    let Written { start, rate, samples } = serde_json::from_str(json).map_err(
        |_| r#"write {"start": "2024-03-01T17:36:00Z", "rate": 8000, "samples": [0.5, 0.25]}"#,
    )?;
    let samples = samples.iter().map(|it| double(it.get().trim_matches('"')));
    let samples =
        samples.collect::<Result<Vec<_>, _>>().map_err(|_| "every sample must be a number")?;
    SigSeg::new(timestamp(&start)?, rate, samples).map_err(|why| match why {
        InvalidSignal::Rate(_) => "the rate is from 1e-6 to 1e9 samples a second",
        _ => "it would end after the year 2261",
    })
}

pub(super) fn is_any_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

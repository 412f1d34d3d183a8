//! The names of types, and constants.

use sqlparser::{ast, tokenizer::Span};

use super::{SqlError, names};
use crate::{DataType, Timestamp, Value};

/// Each type's names. The first is its own.
const TYPES: [(DataType, &[&str]); 6] = [
    (
        DataType::BigInt,
        &[
            "BIGINT", "INT", "INTEGER", "SMALLINT", "TINYINT", "LONG", "INT2", "INT4", "INT8",
            "INT64",
        ],
    ),
    (
        DataType::Double,
        &["DOUBLE", "DOUBLE PRECISION", "FLOAT", "REAL", "FLOAT4", "FLOAT8", "FLOAT64"],
    ),
    (DataType::Text, &["TEXT", "VARCHAR", "STRING", "CHAR", "CHARACTER", "CHARACTER VARYING"]),
    (DataType::Signal, &["SIGNAL"]),
    (DataType::Boolean, &["BOOLEAN", "BOOL"]),
    (
        DataType::Timestamp,
        &[
            "TIMESTAMP",
            "TIMESTAMPTZ",
            "DATETIME",
            "TIMESTAMP WITH TIME ZONE",
            "TIMESTAMP WITHOUT TIME ZONE",
        ],
    ),
];

pub(super) fn data_type(written: &ast::DataType, place: Span) -> Result<DataType, SqlError> {
    let find = |name: &str| {
        let mut types = TYPES.iter();
        types.find(|(_, names)| names.contains(&name)).map(|&(data_type, _)| data_type)
    };
    let written = written.to_string();
    let name = written.to_uppercase();
    find(&name).ok_or_else(|| {
        let error = SqlError::unsupported(place, format!("the type {}", names::shown(&written)));
        if let Some(plain) = name.split_once('(').and_then(|(name, _)| find(name)) {
            return error.hint(format!("lengths and precisions are not enforced; write {plain}"));
        }
        if name == "DATE" {
            return error
                .hint("a TIMESTAMP can be a date alone, and date_trunc('day', ts) gives one");
        }
        if ["DECIMAL", "NUMERIC"].iter().any(|it| name.starts_with(it)) {
            return error.hint("use DOUBLE, and round(x, 2) for two decimals");
        }
        match names::nearest(&name, TYPES.iter().flat_map(|(_, names)| names.iter().copied())) {
            Some(near) => error.hint(format!("did you mean `{near}`?")),
            None => error.hint("the types are BIGINT, DOUBLE, TEXT, BOOLEAN, TIMESTAMP and SIGNAL"),
        }
    })
}

pub(super) fn plain(literal: &ast::ValueWithSpan) -> Result<Value<'static>, SqlError> {
    match &literal.value {
        ast::Value::Null => Ok(Value::Null),
        ast::Value::Boolean(b) => Ok(Value::Boolean(*b)),
        ast::Value::Number(digits, false) => number(digits, literal.span),
        ast::Value::SingleQuotedString(text) => Ok(text.clone().into()),
        other => Err(SqlError::unsupported(literal.span, names::shown(&other.to_string()))),
    }
}

/// A BIGINT, or with a point or an exponent a DOUBLE.
pub(super) fn number(digits: &str, place: Span) -> Result<Value<'static>, SqlError> {
    let too_large = |data_type: DataType| {
        SqlError::new(place, format!("{} does not fit a {data_type}", names::shown(digits)))
    };
    if digits.contains(['.', 'e', 'E']) {
        double(digits).map(Value::Double).ok_or_else(|| too_large(DataType::Double))
    } else {
        let too_large = |_| too_large(DataType::BigInt).hint("for a DOUBLE, add `.0`");
        digits.parse().map(Value::BigInt).map_err(too_large)
    }
}

/// Reads `NaN` and `Infinity` too, but takes no number for infinite just because it is too large.
pub(crate) fn double(text: &str) -> Option<f64> {
    let has_digits = text.contains(|c: char| c.is_ascii_digit());
    text.parse().ok().filter(|x: &f64| x.is_finite() || !has_digits)
}

/// `text` as a value of this type.
pub(super) fn typed(
    data_type: DataType,
    text: &str,
    place: Span,
) -> Result<Value<'static>, SqlError> {
    let invalid = || SqlError::new(place, format!("{} is not a {data_type}", names::shown(text)));
    match data_type {
        DataType::BigInt => text.parse().map(Value::BigInt).map_err(|_| invalid()),
        DataType::Double => double(text).map(Value::Double).ok_or_else(invalid),
        DataType::Signal => Err(SqlError::unsupported(place, "a constant SIGNAL")),
        DataType::Text => Ok(text.to_owned().into()),
        DataType::Boolean => text.to_lowercase().parse().map(Value::Boolean).map_err(|_| invalid()),
        DataType::Timestamp => text
            .parse::<Timestamp>()
            .map(Value::from)
            .map_err(|why| invalid().hint(why.to_string())),
    }
}

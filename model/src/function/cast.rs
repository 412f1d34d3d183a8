//! `CAST` and `TRY_CAST`.

use super::{Body, Definition, Function, Outcome};
use crate::{
    DataType::{self, BigInt, Boolean, Double, Signal, Text, Timestamp},
    EvalError, Value,
    sql::{literal, names},
};

/// The cast between two different types, if there is one. A `lenient` one gives NULL for an error.
pub(crate) fn cast(from: DataType, to: DataType, lenient: bool) -> Option<Function> {
    let can_fail = match (from, to) {
        (Signal, _) | (_, Signal) => return None,
        (_, Text) => false,
        (Text, _) | (Double, BigInt) => true,
        (Timestamp, _) | (_, Timestamp) => return None,
        _ => false,
    };
    let lenient = lenient && can_fail;
    let body = match (from, to) {
        (BigInt, Double) => Body::Double(|x| x),
        _ => Body::new(move |arguments| match convert(&arguments[0], to) {
            Err(_) if lenient => Ok(Value::Null),
            outcome => outcome,
        }),
    };
    let around = vec![if lenient { "TRY_CAST(" } else { "CAST(" }.into(), format!(" AS {to})")];
    Some(Definition { can_fail: can_fail && !lenient, ..Definition::new(around, to, body) }.into())
}

fn convert(value: &Value<'_>, to: DataType) -> Outcome<'static> {
    let converted = match (value, to) {
        (_, Text) => Some(value.to_string().into()),
        (Value::Text(text), _) => parse(text.trim(), to),
        (&Value::Double(x), BigInt) => bigint(x.round_ties_even()).map(Value::BigInt),
        (&Value::Double(x), Boolean) => Some((x != 0.0).into()),
        (&Value::BigInt(n), Boolean) => Some((n != 0).into()),
        (&Value::Boolean(b), BigInt) => Some(i64::from(b).into()),
        (&Value::Boolean(b), Double) => Some(f64::from(b).into()),
        _ => None,
    };
    converted.ok_or_else(|| {
        EvalError::invalid(format!("cannot cast {} to {to}", names::shown(&value.to_string())))
    })
}

/// A whole number as a BIGINT, if it fits.
pub(super) fn bigint(x: f64) -> Option<i64> {
    (i64::MIN as f64..-(i64::MIN as f64)).contains(&x).then_some(x as i64)
}

fn parse(text: &str, to: DataType) -> Option<Value<'static>> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match to {
        BigInt => text.parse().ok().map(Value::BigInt).or_else(|| {
            // Past this, a DOUBLE would not keep every digit before the point.
            let x = literal::double(text).filter(|x| x.abs() < (1_u64 << 53) as f64)?;
            Some(Value::BigInt(x.round() as i64))
        }),
        Double => literal::double(text).map(Value::Double),
        Timestamp => text.parse().ok().map(Value::Timestamp),
        Boolean if is_among(["true", "t", "yes", "y", "1"]) => Some(true.into()),
        Boolean if is_among(["false", "f", "no", "n", "0"]) => Some(false.into()),
        Boolean | Text | Signal => None,
    }
}

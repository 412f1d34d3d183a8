//! Plain rows on the wire.

use streamgrid_proto::v1::{self, value::Kind};

use super::Malformed;
use crate::{SigSeg, Timestamp, Value};

/// A plain row of these values.
pub fn encode_row<'a>(values: impl IntoIterator<Item = Value<'a>>) -> v1::Row {
    let values = values.into_iter().map(|value| v1::Value {
        kind: match value {
            Value::Null => None,
            Value::BigInt(n) => Some(Kind::Bigint(n)),
            Value::Double(x) => Some(Kind::Double(x)),
            Value::Text(text) => Some(Kind::Text(text.into_owned())),
            Value::Boolean(b) => Some(Kind::Boolean(b)),
            Value::Timestamp(t) => Some(Kind::Timestamp(t.as_nanos())),
            Value::Signal(signal) => Some(Kind::Signal(Box::new((&signal).into()))),
        },
    });
    v1::Row { values: values.collect() }
}

/// Checks the signals of a plain row.
pub fn check_row(row: &v1::Row) -> Result<(), Malformed> {
    row.values.iter().try_for_each(|value| match &value.kind {
        Some(Kind::Signal(signal)) => SigSeg::try_from(&**signal).map(drop),
        _ => Ok(()),
    })
}

/// The values of a plain row. A signal that fails the [check](check_row) is NULL.
pub fn decode_row(row: &v1::Row) -> impl ExactSizeIterator<Item = Value<'_>> {
    row.values.iter().map(|value| match &value.kind {
        None => Value::Null,
        Some(Kind::Bigint(n)) => Value::BigInt(*n),
        Some(Kind::Double(x)) => Value::Double(*x),
        Some(Kind::Text(text)) => text.into(),
        Some(Kind::Boolean(b)) => Value::Boolean(*b),
        Some(Kind::Timestamp(nanos)) => Timestamp::from_nanos(*nanos).into(),
        Some(Kind::Signal(signal)) => SigSeg::try_from(&**signal).ok().into(),
    })
}

//! The types of columns, and single values.

use std::{borrow::Cow, fmt};

use crate::{SigSeg, Timestamp};

/// The type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DataType {
    /// A signed 64-bit integer.
    BigInt,
    /// An IEEE 754 double.
    Double,
    /// UTF-8 text, compared by its bytes.
    Text,
    /// True or false.
    Boolean,
    /// An instant, to the nanosecond.
    Timestamp,
    /// Samples at equal distances in time.
    Signal,
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BigInt => "BIGINT",
            Self::Double => "DOUBLE",
            Self::Text => "TEXT",
            Self::Boolean => "BOOLEAN",
            Self::Timestamp => "TIMESTAMP",
            Self::Signal => "SIGNAL",
        })
    }
}

/// One cell. Text is borrowed where it can be, so that a row costs no allocation.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// No value.
    Null,
    /// A `BIGINT`.
    BigInt(i64),
    /// A `DOUBLE`.
    Double(f64),
    /// A `TEXT`.
    Text(Cow<'a, str>),
    /// A `BOOLEAN`.
    Boolean(bool),
    /// A `TIMESTAMP`.
    Timestamp(Timestamp),
    /// A `SIGNAL`.
    Signal(SigSeg),
}

impl Value<'_> {
    /// The value's type. NULL has none.
    pub fn data_type(&self) -> Option<DataType> {
        Some(match self {
            Self::Null => return None,
            Self::BigInt(_) => DataType::BigInt,
            Self::Double(_) => DataType::Double,
            Self::Text(_) => DataType::Text,
            Self::Boolean(_) => DataType::Boolean,
            Self::Timestamp(_) => DataType::Timestamp,
            Self::Signal(_) => DataType::Signal,
        })
    }

    /// The bytes of its text, or 8 for each of its samples. The other types have none.
    #[inline]
    pub fn payload(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Signal(signal) => 8 * signal.len(),
            _ => 0,
        }
    }

    /// The same value, owning its text.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::BigInt(n) => Value::BigInt(n),
            Self::Double(x) => Value::Double(x),
            Self::Text(text) => Value::Text(Cow::Owned(text.into_owned())),
            Self::Boolean(b) => Value::Boolean(b),
            Self::Timestamp(t) => Value::Timestamp(t),
            Self::Signal(signal) => Value::Signal(signal),
        }
    }
}

/// The value as plain text: no quotes, `NULL`, `NaN`, `Infinity`, RFC 3339 for timestamps, and JSON
/// for signals.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::BigInt(n) => write!(f, "{n}"),
            Self::Double(f64::INFINITY) => f.write_str("Infinity"),
            Self::Double(f64::NEG_INFINITY) => f.write_str("-Infinity"),
            // `Debug` gives the shortest digits that read back, with an exponent where it helps.
            Self::Double(x) => write!(f, "{x:?}"),
            Self::Text(text) => f.write_str(text),
            Self::Boolean(b) => write!(f, "{b}"),
            Self::Timestamp(t) => write!(f, "{t}"),
            Self::Signal(signal) => write!(f, "{signal}"),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl<'a> From<$source> for Value<'a> {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from! {
    i32 => BigInt, u32 => BigInt, i64 => BigInt,
    f32 => Double, f64 => Double,
    &'a str => Text, &'a String => Text, String => Text,
    bool => Boolean,
    Timestamp => Timestamp,
    SigSeg => Signal,
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Maps doubles onto consecutive integers in SQL's order: the zeros are equal, and NaN equals itself
/// and comes right after infinity.
pub fn ordinal_of_double(x: f64) -> i64 {
    let magnitude = x.abs().to_bits().cast_signed();
    if x.is_nan() {
        f64::INFINITY.to_bits().cast_signed() + 1
    } else if x < 0.0 {
        -magnitude
    } else {
        magnitude
    }
}

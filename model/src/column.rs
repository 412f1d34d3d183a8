//! Typed vectors of values.

mod builder;
mod dictionary;

pub use builder::{ColumnBuilder, TypeMismatch};
pub use dictionary::Dictionary;

use crate::{DataType, SigSeg, Timestamp, Value};

/// The values of one column, with a placeholder for each NULL.
#[derive(Clone, Debug)]
pub enum Values {
    /// `BIGINT`
    BigInt(Vec<i64>),
    /// `DOUBLE`
    Double(Vec<f64>),
    /// `TEXT`: every code, a NULL's too, is an index into the dictionary.
    Text(Dictionary, Vec<u32>),
    /// `BOOLEAN`
    Boolean(Vec<bool>),
    /// `TIMESTAMP`, in nanoseconds.
    Timestamp(Vec<i64>),
    /// `SIGNAL`
    Signal(Vec<SigSeg>),
}

/// One column of a batch.
#[derive(Clone, Debug)]
pub struct Column {
    values: Values,
    validity: Option<Vec<bool>>,
}

impl Column {
    /// A column that is NULL where `validity` is false.
    pub fn new(values: Values, validity: Option<Vec<bool>>) -> Self {
        let column = Self { values, validity };
        debug_assert!(column.validity().is_none_or(|valid| valid.len() == column.len()));
        column
    }

    /// `rows` copies of `value`.
    pub fn repeat(
        data_type: DataType,
        value: &Value<'_>,
        rows: usize,
    ) -> Result<Self, TypeMismatch> {
        let mut one = ColumnBuilder::new(data_type);
        one.push(value)?;
        Ok(one.finish().take(&vec![0; rows]))
    }

    /// The values. Those of NULL rows mean nothing.
    #[inline]
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// The values of a `SIGNAL` column, and none of any other.
    pub fn signals(&self) -> &[SigSeg] {
        if let Values::Signal(signals) = &self.values { signals } else { &[] }
    }

    /// Per row, whether it is not NULL. Absent only if no row is NULL.
    #[inline]
    pub fn validity(&self) -> Option<&[bool]> {
        self.validity.as_deref()
    }

    /// The type of the values.
    pub fn data_type(&self) -> DataType {
        match self.values {
            Values::BigInt(_) => DataType::BigInt,
            Values::Double(_) => DataType::Double,
            Values::Text(..) => DataType::Text,
            Values::Boolean(_) => DataType::Boolean,
            Values::Timestamp(_) => DataType::Timestamp,
            Values::Signal(_) => DataType::Signal,
        }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        match &self.values {
            Values::BigInt(values) | Values::Timestamp(values) => values.len(),
            Values::Double(values) => values.len(),
            Values::Text(_, codes) => codes.len(),
            Values::Boolean(values) => values.len(),
            Values::Signal(signals) => signals.len(),
        }
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether `row` is NULL.
    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.validity().is_some_and(|valid| !valid[row])
    }

    /// The value of `row`.
    // A value that is returned through memory costs more than the look-up.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Value<'_> {
        if self.is_null(row) {
            return Value::Null;
        }
        match &self.values {
            Values::BigInt(values) => Value::BigInt(values[row]),
            Values::Double(values) => Value::Double(values[row]),
            Values::Text(dictionary, codes) => dictionary.get(codes[row]).into(),
            Values::Boolean(values) => Value::Boolean(values[row]),
            Values::Timestamp(values) => Timestamp::from_nanos(values[row]).into(),
            Values::Signal(signals) => signals[row].clone().into(),
        }
    }

    /// The rows that a selection vector names, in its order. No text of other rows comes along.
    pub fn take(&self, selection: &[u32]) -> Self {
        let values = match &self.values {
            Values::BigInt(values) => Values::BigInt(gather(values, selection)),
            Values::Double(values) => Values::Double(gather(values, selection)),
            Values::Text(dictionary, codes) => {
                let mut codes = gather(codes, selection);
                Values::Text(dictionary.compact(&mut codes), codes)
            }
            Values::Boolean(values) => Values::Boolean(gather(values, selection)),
            Values::Timestamp(values) => Values::Timestamp(gather(values, selection)),
            Values::Signal(signals) => Values::Signal(gather(signals, selection)),
        };
        Self::new(values, self.validity().map(|valid| gather(valid, selection)))
    }

    /// The memory that the values take. Signals count as if they shared no samples.
    pub fn bytes(&self) -> usize {
        let values = match &self.values {
            Values::BigInt(_) | Values::Double(_) | Values::Timestamp(_) => 8 * self.len(),
            Values::Text(dictionary, codes) => dictionary.bytes() + 4 * codes.len(),
            Values::Boolean(values) => values.len(),
            Values::Signal(signals) => signals.iter().map(SigSeg::bytes).sum(),
        };
        values + self.validity().map_or(0, <[bool]>::len)
    }
}

fn gather<T: Clone>(values: &[T], selection: &[u32]) -> Vec<T> {
    selection.iter().map(|&row| values[row as usize].clone()).collect()
}

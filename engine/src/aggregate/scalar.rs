//! Single values that are kept in order.

use streamgrid_model::{Column, DataType, Value, Values, ordinal_of_double};

use crate::{
    row::{self, SortedRow},
    summary::codec::{put_bytes, put_signed, take_bytes, take_signed},
};

/// Something whose memory is counted.
pub(super) trait Item: Ord + Clone {
    fn footprint(&self) -> isize;
}

impl Item for SortedRow {
    fn footprint(&self) -> isize {
        self.footprint().cast_signed()
    }
}

/// A value other than NULL, which compares with others of its column as SQL has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Scalar {
    Ordinal(i64),
    Text(Box<str>),
}

impl Scalar {
    #[inline]
    pub(super) fn of(column: &Column, row: usize) -> Self {
        match column.values() {
            Values::Text(dictionary, codes) => Self::Text(dictionary.get(codes[row]).into()),
            _ => Self::Ordinal(ordinal(column, row)),
        }
    }

    pub(super) fn value(&self, data_type: DataType) -> Value<'static> {
        match self {
            Self::Ordinal(ordinal) => row::number(data_type, *ordinal),
            Self::Text(text) => text.to_string().into(),
        }
    }

    pub(super) fn put(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Ordinal(ordinal) => put_signed(bytes, (*ordinal).into()),
            Self::Text(text) => put_bytes(bytes, text.as_bytes()),
        }
    }

    pub(super) fn take(bytes: &mut &[u8], data_type: DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Text => Self::Text(str::from_utf8(take_bytes(bytes)?).ok()?.into()),
            _ => Self::Ordinal(take_signed(bytes)?),
        })
    }
}

impl Item for Scalar {
    fn footprint(&self) -> isize {
        let text = if let Self::Text(text) = self { text.len() } else { 0 };
        // Collections are seldom more than half full.
        (2 * size_of::<Self>() + text).cast_signed()
    }
}

/// An integer that is ordered like the value, which is neither NULL nor TEXT.
#[inline]
pub(crate) fn ordinal(column: &Column, row: usize) -> i64 {
    match column.values() {
        Values::BigInt(values) | Values::Timestamp(values) => values[row],
        Values::Double(values) => ordinal_of_double(values[row]),
        Values::Boolean(values) => values[row].into(),
        Values::Text(..) | Values::Signal(_) => unreachable!("it has no ordinal"),
    }
}

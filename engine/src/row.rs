//! Rows as bytes that compare as their values do, for operators that keep or sort single rows.
//!
//! A value is a tag, and unless it is NULL a body: eight bytes, or text with each byte raised by one and
//! a zero at the end, or a signal's start, rate, length and samples. No value's bytes begin another's, so rows can be put end to end.

use std::cmp::Ordering;

use smallvec::SmallVec;
use streamgrid_model::{
    Batch, Column, DataType, SigSeg, Timestamp, Value, Values, ordinal_of_double, plan::SortKey,
};

/// Up to three numbers need no allocation.
pub(crate) type Row = SmallVec<[u8; 32]>;

const PRESENT: u8 = 1;
const NULL: u8 = 2;
const SIGN: u64 = 1 << 63;

/// The memory that a row of these bytes takes in a collection.
pub(crate) fn footprint(row: &[u8]) -> usize {
    size_of::<Row>() + 16 + if row.len() > 32 { row.len() } else { 0 }
}

/// Appends columns so that rows which SQL groups together, and no others, get the same bytes.
#[inline]
pub(crate) fn put_key(bytes: &mut Vec<u8>, batch: &Batch, columns: &[usize], row: usize) {
    columns.iter().for_each(|&it| put(bytes, &batch.columns()[it], row, ordinal_of_double));
}

/// Appends the first `width` columns so that they read back as they are, be it `-0.0`.
#[inline]
pub(crate) fn put_row(bytes: &mut Vec<u8>, batch: &Batch, width: usize, row: usize) {
    batch.columns()[..width].iter().for_each(|column| put(bytes, column, row, signed_ordinal));
}

/// Appends columns to be sorted by. They cannot be read back.
pub(crate) fn put_order(bytes: &mut Vec<u8>, batch: &Batch, order: &[SortKey], row: usize) {
    for key in order {
        let start = bytes.len();
        put(bytes, &batch.columns()[key.column], row, ordinal_of_double);
        if key.descending {
            bytes[start + 1..].iter_mut().for_each(|byte| *byte = !*byte);
        }
        if key.nulls_first && bytes[start] == NULL {
            bytes[start] = 0;
        }
    }
}

/// The order of two values of a column, as [`put_row`] would have it but for signals.
pub(crate) fn compare(column: &Column, x: usize, y: usize) -> Ordering {
    let nulls = (column.is_null(x), column.is_null(y));
    match column.values() {
        _ if nulls != (false, false) => nulls.0.cmp(&nulls.1),
        Values::BigInt(values) | Values::Timestamp(values) => values[x].cmp(&values[y]),
        Values::Double(values) => signed_ordinal(values[x]).cmp(&signed_ordinal(values[y])),
        Values::Boolean(values) => values[x].cmp(&values[y]),
        Values::Text(dictionary, codes) => dictionary.get(codes[x]).cmp(dictionary.get(codes[y])),
        Values::Signal(signals) => signals[x].cmp(&signals[y]),
    }
}

#[inline]
fn put(bytes: &mut Vec<u8>, column: &Column, row: usize, ordinal: impl Fn(f64) -> i64) {
    if column.is_null(row) {
        return bytes.push(NULL);
    }
    bytes.push(PRESENT);
    let number = match column.values() {
        Values::BigInt(values) | Values::Timestamp(values) => values[row],
        Values::Double(values) => ordinal(values[row]),
        Values::Boolean(values) => values[row].into(),
        Values::Text(dictionary, codes) => {
            // UTF-8 has no byte 0xFF.
            bytes.extend(dictionary.get(codes[row]).bytes().map(|byte| byte + 1));
            return bytes.push(0);
        }
        Values::Signal(signals) => return put_signal(bytes, &signals[row]),
    };
    bytes.extend_from_slice(&(number.cast_unsigned() ^ SIGN).to_be_bytes());
}

#[cold]
fn put_signal(bytes: &mut Vec<u8>, signal: &SigSeg) {
    let start = signal.start().as_nanos().cast_unsigned() ^ SIGN;
    bytes.extend(
        [start, signal.rate().to_bits(), signal.len() as u64].map(u64::to_be_bytes).as_flattened(),
    );
    for chunk in signal.chunks() {
        bytes.extend(chunk.iter().flat_map(|x| x.to_be_bytes()));
    }
}

#[cold]
fn read_signal(bytes: &mut &[u8]) -> SigSeg {
    let (words, _) = bytes.as_chunks();
    let [start, rate, len] = [0, 1, 2].map(|it| u64::from_be_bytes(words[it]));
    let samples = words[3..][..len as usize].iter().map(|&it| f64::from_be_bytes(it));
    let samples: std::sync::Arc<[f64]> = samples.collect();
    *bytes = &bytes[8 * (3 + samples.len())..];
    let start = Timestamp::from_nanos((start ^ SIGN).cast_signed());
    SigSeg::new(start, f64::from_bits(rate), samples).unwrap_or_else(|_| SigSeg::placeholder())
}

/// The ordinal, but `-0.0` takes a number that no other double has.
fn signed_ordinal(x: f64) -> i64 {
    if x.to_bits() == SIGN { i64::MIN } else { ordinal_of_double(x) }
}

/// The value that has this ordinal among those of a type other than TEXT and SIGNAL.
#[inline]
pub(crate) fn number(data_type: DataType, ordinal: i64) -> Value<'static> {
    match data_type {
        DataType::Double => {
            let sign = ordinal.cast_unsigned() & SIGN;
            let x = f64::from_bits(ordinal.unsigned_abs() | sign);
            Value::Double(if x.is_nan() { f64::NAN } else { x })
        }
        DataType::Boolean => Value::Boolean(ordinal != 0),
        DataType::Timestamp => Timestamp::from_nanos(ordinal).into(),
        DataType::BigInt | DataType::Text | DataType::Signal => Value::BigInt(ordinal),
    }
}

/// Takes a value off the front of bytes that this module has written. Text goes through `buffer`.
#[inline]
pub(crate) fn read<'a>(
    bytes: &mut &[u8],
    data_type: DataType,
    buffer: &'a mut Vec<u8>,
) -> Value<'a> {
    let (tag, body) = (bytes[0], &bytes[1..]);
    if tag == NULL {
        *bytes = body;
        Value::Null
    } else if data_type == DataType::Text {
        buffer.clear();
        buffer.extend(body.iter().map_while(|byte| byte.checked_sub(1)));
        *bytes = &body[buffer.len() + 1..];
        str::from_utf8(buffer).expect("it was text").into()
    } else if data_type == DataType::Signal {
        *bytes = body;
        read_signal(bytes).into()
    } else {
        let (body, rest) = body.split_first_chunk().expect("a number has eight bytes");
        *bytes = rest;
        number(data_type, (u64::from_be_bytes(*body) ^ SIGN).cast_signed())
    }
}

/// Cuts the bytes of one value off the front, if they are all there. It is no signal.
#[inline]
pub(crate) fn split<'a>(bytes: &mut &'a [u8], data_type: DataType) -> Option<&'a [u8]> {
    let length = match *bytes.first()? {
        NULL => 1,
        PRESENT if data_type == DataType::Text => 1 + bytes.iter().position(|&byte| byte == 0)?,
        PRESENT => 9,
        _ => return None,
    };
    bytes.split_off(..length)
}

/// Whether a value that was [split] off another node's bytes can be [read].
pub(crate) fn is_sound(value: &[u8], data_type: DataType) -> bool {
    let text = || Vec::from_iter(value[1..].iter().map_while(|byte| byte.checked_sub(1)));
    data_type != DataType::Text || str::from_utf8(&text()).is_ok()
}

/// A row behind the bytes that it is sorted by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SortedRow {
    bytes: Row,
    split: usize,
}

impl SortedRow {
    /// `bytes` has the order before `split`, and the row from there on.
    pub(crate) fn new(bytes: &[u8], split: usize) -> Self {
        Self { bytes: Row::from_slice(bytes), split }
    }

    /// All the columns of a row, sorted by `order` and then by themselves.
    pub(crate) fn of(batch: &Batch, order: &[SortKey], row: usize, buffer: &mut Vec<u8>) -> Self {
        buffer.clear();
        put_order(buffer, batch, order, row);
        let split = buffer.len();
        put_row(buffer, batch, batch.columns().len(), row);
        Self::new(buffer, split)
    }

    pub(crate) fn order(&self) -> &[u8] {
        &self.bytes[..self.split]
    }

    pub(crate) fn row(&self) -> &[u8] {
        &self.bytes[self.split..]
    }

    pub(crate) fn footprint(&self) -> usize {
        footprint(&self.bytes) + size_of::<usize>()
    }
}

//! Column batches on the wire, as little-endian buffers.

use std::sync::Arc;

use streamgrid_proto::v1;

use super::Malformed;
use crate::{Batch, Column, DataType, Dictionary, MAX_BATCH_ROWS, SigSeg, Values};

/// The most dictionary entries for which a code takes one byte. Beyond, it takes two.
const SHORT_CODES: usize = 1 << 8;

const MISCOUNTED: Malformed = Malformed("a column does not have one value per row");

/// The batch must have at most [`MAX_BATCH_ROWS`] rows.
impl From<&Batch> for v1::Batch {
    fn from(batch: &Batch) -> Self {
        debug_assert!(batch.len() <= MAX_BATCH_ROWS);
        let columns = batch.columns().iter().map(|column| encode(column));
        Self { rows: batch.len() as u32, columns: columns.collect() }
    }
}

impl TryFrom<v1::Batch> for Batch {
    type Error = Malformed;

    fn try_from(batch: v1::Batch) -> Result<Self, Malformed> {
        let rows = batch.rows as usize;
        if rows > MAX_BATCH_ROWS {
            return Err(Malformed("a batch has more than 65,536 rows"));
        }
        let columns = batch.columns.into_iter().map(|column| decode(column, rows).map(Arc::new));
        Ok(Self::new(rows, columns.collect::<Result<_, _>>()?))
    }
}

fn encode(column: &Column) -> v1::Column {
    let mut encoded = v1::Column::default();
    encoded.set_type(column.data_type().into());
    let values = match column.values() {
        Values::BigInt(values) | Values::Timestamp(values) => pack(values, i64::to_le_bytes),
        Values::Double(values) => pack(values, f64::to_le_bytes),
        Values::Boolean(values) => pack(values, |b| [u8::from(b)]),
        Values::Signal(signals) => {
            encoded.signals = signals.iter().map(Into::into).collect();
            Vec::new()
        }
        Values::Text(dictionary, codes) if dictionary.len() > codes.len() => {
            // Dropping unused entries keeps every code within two bytes.
            return encode(&column.take(&Vec::from_iter(0..codes.len() as u32)));
        }
        Values::Text(dictionary, codes) => {
            encoded.dictionary = dictionary.text().to_owned();
            encoded.dictionary_lengths =
                dictionary.iter().map(|entry| entry.len() as u32).collect();
            if dictionary.len() <= SHORT_CODES {
                pack(codes, |code| [code as u8])
            } else {
                pack(codes, |code| (code as u16).to_le_bytes())
            }
        }
    };
    encoded.values = values.into();
    if let Some(valid) = column.validity() {
        let byte = |bits: &[bool]| bits.iter().rfold(0, |byte, &bit| byte << 1 | u8::from(bit));
        encoded.validity = valid.chunks(8).map(byte).collect();
    }
    encoded
}

fn decode(column: v1::Column, rows: usize) -> Result<Column, Malformed> {
    let validity: Option<Vec<_>> = match &*column.validity {
        [] => None,
        bits if bits.len() == rows.div_ceil(8) => {
            Some((0..rows).map(|row| bits[row / 8] >> (row % 8) & 1 == 1).collect())
        }
        _ => return Err(Malformed("a column's validity does not have one bit per row")),
    };
    let bytes = &column.values;
    let values = match column.r#type().try_into()? {
        DataType::BigInt => Values::BigInt(unpack(bytes, rows, i64::from_le_bytes)?),
        DataType::Timestamp => Values::Timestamp(unpack(bytes, rows, i64::from_le_bytes)?),
        DataType::Double => Values::Double(unpack(bytes, rows, f64::from_le_bytes)?),
        DataType::Boolean => Values::Boolean(unpack(bytes, rows, |[byte]| byte != 0)?),
        DataType::Signal if column.signals.len() != rows => return Err(MISCOUNTED),
        DataType::Signal => {
            let signals = column.signals.iter().enumerate().map(|(row, signal)| match &validity {
                Some(valid) if !valid[row] => Ok(SigSeg::placeholder()),
                _ => signal.try_into(),
            });
            Values::Signal(signals.collect::<Result<_, _>>()?)
        }
        DataType::Text => {
            let dictionary = Dictionary::from_parts(column.dictionary, &column.dictionary_lengths)
                .ok_or(Malformed("a dictionary's lengths do not fit its text"))?;
            let codes = if dictionary.len() <= SHORT_CODES {
                unpack(bytes, rows, |[code]| u32::from(code))?
            } else {
                unpack(bytes, rows, |code| u32::from(u16::from_le_bytes(code)))?
            };
            if codes.iter().copied().max().is_some_and(|code| code as usize >= dictionary.len()) {
                return Err(Malformed("a code is not in its column's dictionary"));
            }
            Values::Text(dictionary, codes)
        }
    };
    Ok(Column::new(values, validity))
}

fn pack<T: Copy, const N: usize>(values: &[T], to_bytes: impl Fn(T) -> [u8; N]) -> Vec<u8> {
    values.iter().map(|&value| to_bytes(value)).collect::<Vec<_>>().into_flattened()
}

fn unpack<T, const N: usize>(
    bytes: &[u8],
    rows: usize,
    from_bytes: impl Fn([u8; N]) -> T,
) -> Result<Vec<T>, Malformed> {
    match bytes.as_chunks() {
        (entries, []) if entries.len() == rows => {
            Ok(entries.iter().map(|&e| from_bytes(e)).collect())
        }
        _ => Err(MISCOUNTED),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BatchBuilder, Timestamp, Value};

    fn sample(rows: i64) -> Batch {
        use DataType::*;
        let mut builder = BatchBuilder::new([Text, BigInt, Double, Boolean, Timestamp]);
        for n in 0..rows {
            let row: [Value; 5] = [
                (n % 11 != 0).then(|| format!("é{n}")).into(),
                (i64::MIN + n).into(),
                (n % 3 != 0).then_some(n as f64 / 7.0).into(),
                (n % 2 == 0).into(),
                self::Timestamp::from_nanos(-n).into(),
            ];
            builder.push(row).unwrap();
        }
        builder.finish()
    }

    #[test]
    fn a_batch_comes_back_the_same() {
        for rows in [0, 1, 9, 280, 281, 282, 283, 1000] {
            let batch = sample(rows);
            let back = Batch::try_from(v1::Batch::from(&batch)).unwrap();
            assert_eq!(back.len(), batch.len());
            assert!((0..batch.len()).all(|row| batch.row(row).eq(back.row(row))), "{rows} rows");
        }
    }

    #[test]
    fn a_damaged_batch_is_refused() {
        let damages: [fn(&mut v1::Batch); 6] = [
            |batch| batch.rows += 1,
            |batch| *batch = v1::Batch { rows: u32::MAX, columns: vec![] },
            |batch| batch.columns[1].r#type = 99,
            |batch| batch.columns[0].values = vec![200; 9].into(),
            |batch| batch.columns[0].dictionary_lengths[..2].copy_from_slice(&[1, 2]),
            |batch| batch.columns[2].validity = vec![1].into(),
        ];
        for (index, damage) in damages.into_iter().enumerate() {
            let mut batch = v1::Batch::from(&sample(9));
            damage(&mut batch);
            assert!(Batch::try_from(batch).is_err(), "damage {index}");
        }
    }
}

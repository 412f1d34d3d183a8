//! Rows as a Parquet file.

use std::{io::Write, sync::Arc};

use parquet::{
    basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical},
    data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int64Type},
    errors::{ParquetError, Result},
    file::{
        properties::WriterProperties,
        writer::{SerializedColumnWriter, SerializedFileWriter},
    },
    schema::types::Type,
};
use streamgrid_model::{BatchBuilder, Column, DataType, Field, Value};

/// A row group waits in memory until it has one of these.
const GROUP_ROWS: usize = 1 << 17;
const GROUP_BYTES: usize = 64 << 20;

/// Writes the rows of one result. The file can be read only after [`finish`](Self::finish).
pub struct ParquetWriter<W: Write + Send> {
    file: SerializedFileWriter<W>,
    group: BatchBuilder,
    /// The nanoseconds in the unit of the file's times.
    unit: i64,
    has_cut_times: bool,
}

impl<W: Write + Send> ParquetWriter<W> {
    /// Times are in microseconds, which every reader takes, unless `nanoseconds` are asked for.
    pub fn new(out: W, columns: &[Field], nanoseconds: bool) -> Result<Self> {
        let fields = columns.iter().map(|field| declare(field, nanoseconds).map(Arc::new));
        let schema = Type::group_type_builder("schema").with_fields(fields.collect::<Result<_>>()?);
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        Ok(Self {
            file: SerializedFileWriter::new(out, schema.build()?.into(), properties.into())?,
            group: BatchBuilder::new(columns.iter().map(|field| field.data_type)),
            unit: if nanoseconds { 1 } else { 1000 },
            has_cut_times: false,
        })
    }

    /// Adds a row, which has a value for each column.
    pub fn row<'a>(&mut self, row: impl ExactSizeIterator<Item = Value<'a>>) -> Result<()> {
        self.group
            .push(row)
            .map_err(|(_, mismatch)| ParquetError::General(mismatch.to_string()))?;
        if self.group.len() == GROUP_ROWS || self.group.bytes() > GROUP_BYTES {
            self.write_group()?;
        }
        Ok(())
    }

    /// Completes the file, and returns whether any time lost digits to its unit.
    pub fn finish(mut self) -> Result<bool> {
        if !self.group.is_empty() {
            self.write_group()?;
        }
        self.file.close()?;
        Ok(self.has_cut_times)
    }

    fn write_group(&mut self) -> Result<()> {
        let (batch, mut group) = (self.group.finish(), self.file.next_row_group()?);
        for column in batch.columns() {
            let Some(mut out) = group.next_column()? else { break };
            match column.data_type() {
                DataType::BigInt | DataType::Timestamp => {
                    write::<Int64Type>(&mut out, column, |value| match value {
                        Value::BigInt(n) => Some(n),
                        Value::Timestamp(time) => {
                            self.has_cut_times |= time.as_nanos() % self.unit != 0;
                            Some(time.as_nanos().div_euclid(self.unit))
                        }
                        _ => None,
                    })
                }
                DataType::Double => write::<DoubleType>(&mut out, column, |value| match value {
                    Value::Double(x) => Some(x),
                    _ => None,
                }),
                DataType::Boolean => write::<BoolType>(&mut out, column, |value| match value {
                    Value::Boolean(b) => Some(b),
                    _ => None,
                }),
                DataType::Text | DataType::Signal => {
                    write::<ByteArrayType>(&mut out, column, |value| match value {
                        Value::Text(text) => Some(ByteArray::from(&*text)),
                        Value::Signal(signal) => Some(signal.to_string().into_bytes().into()),
                        _ => None,
                    })
                }
            }?;
            out.close()?;
        }
        group.close().map(drop)
    }
}

fn declare(field: &Field, nanoseconds: bool) -> Result<Type> {
    let (physical, logical) = match field.data_type {
        DataType::BigInt => (Physical::INT64, None),
        DataType::Double => (Physical::DOUBLE, None),
        DataType::Boolean => (Physical::BOOLEAN, None),
        DataType::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        DataType::Signal => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        // DuckDB keeps nanoseconds only in a time without a zone.
        DataType::Timestamp if nanoseconds => {
            (Physical::INT64, Some(LogicalType::timestamp(false, TimeUnit::NANOS)))
        }
        DataType::Timestamp => {
            (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS)))
        }
    };
    let column = Type::primitive_type_builder(&field.name, physical).with_logical_type(logical);
    column.with_repetition(Repetition::OPTIONAL).build()
}

/// Parquet stores only the values that are not NULL, and a level for each row that says if it is one.
fn write<T: parquet::data_type::DataType>(
    out: &mut SerializedColumnWriter<'_>,
    column: &Column,
    mut convert: impl FnMut(Value<'_>) -> Option<T::T>,
) -> Result<()> {
    let (mut values, mut levels) = (Vec::new(), Vec::new());
    for row in 0..column.len() {
        let value = convert(column.get(row));
        levels.push(value.is_some().into());
        values.extend(value);
    }
    out.typed::<T>().write_batch(&values, Some(&levels), None).map(drop)
}

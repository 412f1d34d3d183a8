//! Results: stored by column, read by row.

use std::{fmt, sync::Arc};

use streamgrid_model::{
    Batch, BatchBuilder, Values,
    wire::{Malformed, decode_row},
};
use streamgrid_proto::v1;

use crate::{Error, Field, Timestamp, Value};

const MISFIT: Malformed = Malformed("rows do not fit the columns that were announced");

/// Rows that arrived together. Reading them allocates nothing, and clones share them.
#[derive(Clone)]
pub struct Rows {
    columns: Arc<[Field]>,
    batch: Batch,
}

/// One of some [`Rows`].
#[derive(Clone, Copy)]
pub struct Row<'a> {
    rows: &'a Rows,
    index: usize,
}

impl Rows {
    /// The name and type of each column.
    pub fn columns(&self) -> &[Field] {
        &self.columns
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.batch.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.batch.is_empty()
    }

    /// The rows, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        (0..self.len()).map(|index| Row { rows: self, index })
    }

    pub(crate) fn from_batch(columns: Arc<[Field]>, batch: v1::Batch) -> Result<Self, Error> {
        let batch = Batch::try_from(batch).map_err(Error::malformed)?;
        if !batch.types().eq(columns.iter().map(|field| field.data_type)) {
            return Err(Error::malformed(MISFIT));
        }
        Ok(Self { columns, batch })
    }

    /// The same rows with only the `chosen` columns, which `columns` describe.
    pub(crate) fn project(&self, columns: Arc<[Field]>, chosen: &[usize]) -> Self {
        Self { columns, batch: self.batch.project(chosen) }
    }

    pub(crate) fn from_plain(columns: &[v1::Field], rows: &[v1::Row]) -> Result<Self, Error> {
        let columns = decode_fields(columns)?;
        let mut batch = BatchBuilder::new(columns.iter().map(|field| field.data_type));
        for row in rows {
            if row.values.len() != columns.len() || batch.push(decode_row(row)).is_err() {
                return Err(Error::malformed(MISFIT));
            }
        }
        Ok(Self { columns, batch: batch.finish() })
    }
}

impl<'a> Row<'a> {
    /// The value in the column with this index, if there is such a column.
    #[inline(always)]
    pub fn get(self, column: usize) -> Option<Value<'a>> {
        Some(self.rows.batch.columns().get(column)?.get(self.index))
    }

    /// The `TEXT` in the column with this index. There is none if it is NULL, or if there is no such column
    /// of that type. This costs less than [`get`](Self::get).
    #[inline]
    pub fn text(self, column: usize) -> Option<&'a str> {
        let Values::Text(dictionary, codes) = self.present(column)? else { return None };
        Some(dictionary.get(codes[self.index]))
    }

    /// The same for a `BIGINT`.
    #[inline]
    pub fn bigint(self, column: usize) -> Option<i64> {
        let Values::BigInt(values) = self.present(column)? else { return None };
        Some(values[self.index])
    }

    /// The same for a `DOUBLE`.
    #[inline]
    pub fn double(self, column: usize) -> Option<f64> {
        let Values::Double(values) = self.present(column)? else { return None };
        Some(values[self.index])
    }

    /// The same for a `BOOLEAN`.
    #[inline]
    pub fn boolean(self, column: usize) -> Option<bool> {
        let Values::Boolean(values) = self.present(column)? else { return None };
        Some(values[self.index])
    }

    /// The same for a `TIMESTAMP`.
    #[inline]
    pub fn timestamp(self, column: usize) -> Option<Timestamp> {
        let Values::Timestamp(values) = self.present(column)? else { return None };
        Some(Timestamp::from_nanos(values[self.index]))
    }

    /// The value in the column with exactly this name, if there is such a column.
    pub fn named(self, column: &str) -> Option<Value<'a>> {
        self.get(self.rows.columns.iter().position(|field| field.name == column)?)
    }

    /// The value in each column.
    #[inline]
    pub fn values(self) -> impl ExactSizeIterator<Item = Value<'a>> {
        self.rows.batch.row(self.index)
    }

    /// The values of a column in which this row is not NULL.
    #[inline]
    fn present(self, column: usize) -> Option<&'a Values> {
        let column = self.rows.batch.columns().get(column)?;
        (!column.is_null(self.index)).then(|| column.values())
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.rows.columns.iter().map(|field| &field.name);
        f.debug_map().entries(names.zip(self.values())).finish()
    }
}

pub(crate) fn decode_fields(fields: &[v1::Field]) -> Result<Arc<[Field]>, Error> {
    fields.iter().map(Field::try_from).collect::<Result<_, _>>().map_err(Error::malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typed_read_gives_only_a_value_of_that_type() {
        let time = Timestamp::from_nanos(7);
        let values = [Value::from("a"), 1.into(), 0.5.into(), true.into(), time.into()];
        let types = values.each_ref().map(|value| value.data_type().unwrap());
        let mut batch = BatchBuilder::new(types);
        batch.push(&values).and(batch.push([const { Value::Null }; 5])).unwrap();
        let rows =
            Rows { columns: types.map(|it| Field::new("c", it)).into(), batch: batch.finish() };
        for (row, column) in rows.iter().flat_map(|row| (0..6).map(move |column| (row, column))) {
            let typed = [
                row.text(column).map(Value::from),
                row.bigint(column).map(Value::from),
                row.double(column).map(Value::from),
                row.boolean(column).map(Value::from),
                row.timestamp(column).map(Value::from),
            ];
            let expected = row.get(column).filter(|value| *value != Value::Null);
            assert!(typed.into_iter().flatten().eq(expected), "column {column} of {row:?}");
        }
    }
}

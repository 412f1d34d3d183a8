//! Rows, stored by column.

use std::{borrow::Borrow, ops::Range, sync::Arc};

use crate::{Column, ColumnBuilder, DataType, TypeMismatch, Value, Values};

/// The most rows in one message.
pub const MAX_BATCH_ROWS: usize = 1 << 16;

/// Columns of one length. Cloning and projecting share them.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    len: usize,
    columns: Vec<Arc<Column>>,
}

impl Batch {
    /// A batch of `len` rows. It may have no columns, as for `SELECT 1 FROM t`.
    pub fn new(len: usize, columns: Vec<Arc<Column>>) -> Self {
        debug_assert!(columns.iter().all(|column| column.len() == len));
        Self { len, columns }
    }

    /// The number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The columns.
    #[inline]
    pub fn columns(&self) -> &[Arc<Column>] {
        &self.columns
    }

    /// The type of each column.
    pub fn types(&self) -> impl Iterator<Item = DataType> {
        self.columns.iter().map(|column| column.data_type())
    }

    /// The values of one row.
    #[inline]
    pub fn row(&self, row: usize) -> impl ExactSizeIterator<Item = Value<'_>> {
        self.columns.iter().map(move |column| column.get(row))
    }

    /// The rows that a selection vector names, in its order.
    pub fn take(&self, selection: &[u32]) -> Self {
        let columns = self.columns.iter().map(|column| Arc::new(column.take(selection)));
        Self::new(selection.len(), columns.collect())
    }

    /// These columns, in this order.
    pub fn project(&self, columns: &[usize]) -> Self {
        Self::new(self.len, columns.iter().map(|&index| self.columns[index].clone()).collect())
    }

    /// If it does not begin with columns of these types: the same rows, with NULL in those it lacks.
    pub fn padded(&self, types: impl Iterator<Item = DataType>) -> Option<Self> {
        let mut padded = None;
        for (index, data_type) in types.enumerate() {
            if self.columns.get(index).is_none_or(|column| column.data_type() != data_type) {
                let mut nulls = ColumnBuilder::new(data_type);
                nulls.pad(self.len);
                let Self { columns, .. } = padded.get_or_insert_with(|| self.clone());
                columns.splice(index..columns.len().min(index + 1), [Arc::new(nulls.finish())]);
            }
        }
        padded
    }

    /// The memory that the values take.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(|column| column.bytes()).sum()
    }

    /// Whether the rows hold more [payload](Value::payload) than this, counting an entry of a dictionary
    /// at each use.
    pub fn has_more_payload_than(&self, bytes: usize) -> bool {
        let samples = self.columns.iter().flat_map(|it| it.signals()).map(|it| 8 * it.len());
        let Some(bytes) = bytes.checked_sub(samples.sum()) else { return true };
        let texts = self.columns.iter().filter_map(|column| match column.values() {
            Values::Text(dictionary, codes) => Some((dictionary, codes)),
            _ => None,
        });
        let entries: usize = texts.clone().map(|(dictionary, _)| dictionary.text().len()).sum();
        let lengths = texts
            .flat_map(|(dictionary, codes)| codes.iter().map(|&code| dictionary.get(code).len()));
        entries.saturating_mul(self.len) > bytes && lengths.fold(0, usize::saturating_add) > bytes
    }
}

/// A batch that can be appended to, and read meanwhile.
#[derive(Debug)]
pub struct BatchBuilder {
    len: usize,
    columns: Vec<ColumnBuilder>,
}

impl BatchBuilder {
    /// An empty batch with columns of these types.
    pub fn new(types: impl IntoIterator<Item = DataType>) -> Self {
        Self { len: 0, columns: types.into_iter().map(ColumnBuilder::new).collect() }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The columns so far.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = &Column> {
        self.columns.iter().map(ColumnBuilder::column)
    }

    /// Appends a row, which must have a value for each column; or names the column at fault and
    /// leaves the rows as they were.
    #[inline]
    pub fn push<'a>(
        &mut self,
        row: impl IntoIterator<Item: Borrow<Value<'a>>, IntoIter: ExactSizeIterator>,
    ) -> Result<(), (usize, TypeMismatch)> {
        let row = row.into_iter();
        assert_eq!(row.len(), self.columns.len(), "a row needs a value for each column");
        for (index, value) in row.enumerate() {
            if let Err(mismatch) = self.columns[index].push(value.borrow()) {
                self.columns[..index].iter_mut().for_each(|column| column.truncate(self.len));
                return Err((index, mismatch));
            }
        }
        self.len += 1;
        Ok(())
    }

    /// Appends some rows of `source`. Rows from before a column was added lack it, and get NULL.
    pub fn extend<'a>(&mut self, source: impl Iterator<Item = &'a Column>, rows: Range<usize>) {
        self.extend_by(source, rows, ColumnBuilder::extend);
    }

    /// The same for a few large parts. It does not look for texts that it has already.
    pub fn splice<'a>(&mut self, source: impl Iterator<Item = &'a Column>, rows: Range<usize>) {
        self.extend_by(source, rows, ColumnBuilder::splice);
    }

    fn extend_by<'a>(
        &mut self,
        source: impl Iterator<Item = &'a Column>,
        rows: Range<usize>,
        append: impl Fn(&mut ColumnBuilder, &Column, Range<usize>),
    ) {
        for (index, from) in source.enumerate() {
            if index == self.columns.len() {
                self.columns.push(ColumnBuilder::new(from.data_type()));
                self.columns[index].pad(self.len);
            }
            if self.columns[index].column().data_type() == from.data_type() {
                append(&mut self.columns[index], from, rows.clone());
            }
        }
        self.len += rows.len();
        self.columns.iter_mut().for_each(|column| column.pad(self.len));
    }

    /// The memory that the values take.
    pub fn bytes(&self) -> usize {
        self.columns().map(Column::bytes).sum()
    }

    /// Hands over the rows, and starts again.
    pub fn finish(&mut self) -> Batch {
        let columns = self.columns.iter_mut().map(|column| Arc::new(column.finish()));
        Batch::new(std::mem::take(&mut self.len), columns.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(batch: &Batch) -> Vec<Vec<Value<'_>>> {
        (0..batch.len()).map(|row| batch.row(row).collect()).collect()
    }

    fn builder() -> BatchBuilder {
        BatchBuilder::new([DataType::Text, DataType::Double])
    }

    #[test]
    fn a_refused_row_leaves_no_trace() {
        let mut builder = builder();
        builder.push([Value::from("a"), 1.into()]).unwrap();
        let inexact = Value::from(i64::MAX);
        assert_eq!(builder.push([Value::Null, inexact]).unwrap_err().0, 1);
        builder.push([Value::from("b"), Value::Null]).unwrap();
        assert_eq!(rows(&builder.finish()), [["a".into(), 1.0.into()], ["b".into(), Value::Null]]);
    }

    #[test]
    fn extending_recodes_text_and_keeps_nulls() {
        let mut source = builder();
        for text in [Some("x"), None, Some("y"), Some("x"), Some("y")] {
            source.push([Value::from(text), 2.0.into()]).unwrap();
        }
        let mut target = builder();
        target.push([Value::from("y"), Value::Null]).unwrap();
        target.extend(source.columns(), 0..5);
        target.extend(source.columns(), 3..4);
        let target = target.finish();
        let texts: Vec<_> = rows(&target).iter().map(|row| row[0].to_string()).collect();
        assert_eq!(texts, ["y", "x", "NULL", "y", "x", "y", "x"]);
        assert_eq!(rows(&target)[6][1], 2.0.into());
    }

    #[test]
    fn rows_from_before_a_column_was_added_have_null_in_it() {
        let mut wide = builder();
        wide.push([Value::from("new"), 1.into()]).unwrap();
        let mut narrow = BatchBuilder::new([DataType::Text]);
        narrow.push([Value::from("old")]).unwrap();
        let (old, new) = (["old".into(), Value::Null], ["new".into(), 1.0.into()]);

        let mut both = BatchBuilder::new([]);
        for part in [&narrow, &wide, &narrow] {
            both.extend(part.columns(), 0..1);
        }
        assert_eq!(rows(&both.finish()), [old.clone(), new, old.clone()]);
        let (narrow, wide) = (narrow.finish(), wide.finish());
        assert_eq!(rows(&narrow.padded(wide.types()).unwrap()), [old]);
        assert!(wide.padded(narrow.types()).is_none());
    }

    #[test]
    fn a_selection_carries_no_text_of_other_rows() {
        let mut builder = builder();
        for text in ["secret", "public"] {
            builder.push([Value::from(text), Value::Null]).unwrap();
        }
        let taken = builder.finish().take(&[1, 1]);
        let Values::Text(dictionary, _) = taken.columns()[0].values() else { panic!() };
        assert_eq!(dictionary.iter().collect::<Vec<_>>(), ["public"]);
    }
}

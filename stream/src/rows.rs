//! Batches whose rows keep their identity from the producer to the consumer.

mod series;

use std::{mem, ops::Range, sync::Arc};

use streamgrid_model::{Batch, BatchBuilder, Column, DataType, Timestamp};

use crate::Position;
pub(crate) use series::Series;

/// A batch, with each row's sequence number and time of arrival at its producer's node.
#[derive(Debug, Default)]
pub struct Rows {
    /// The values.
    pub batch: Batch,
    pub(crate) sequences: Series,
    /// In nanoseconds. They never fall within a producer's incarnation.
    pub(crate) arrivals: Series,
}

impl Rows {
    /// Rows that arrived together, numbered from `first`.
    pub fn numbered(batch: Batch, first: u64, arrival: Timestamp) -> Self {
        let mut rows = Self { batch, ..Self::default() };
        rows.sequences.push(first.cast_signed(), 1, rows.batch.len());
        rows.arrivals.push(arrival.as_nanos(), 0, rows.batch.len());
        rows
    }

    /// The rows of all the `parts`, end to end.
    pub fn concat(parts: impl IntoIterator<Item = Self>) -> Arc<Self> {
        let mut gather = Gather::default();
        for rows in parts {
            gather.push(Slice { range: 0..rows.len(), rows: Arc::new(rows) });
        }
        gather.finish()
    }

    /// A row's number within its producer's incarnation.
    pub fn sequence(&self, row: usize) -> u64 {
        self.sequences.get(row).cast_unsigned()
    }

    /// When a row reached its producer's node.
    pub fn arrival(&self, row: usize) -> Timestamp {
        Timestamp::from_nanos(self.arrivals.get(row))
    }

    pub(crate) fn len(&self) -> usize {
        self.batch.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.batch.bytes() + self.sequences.bytes() + self.arrivals.bytes()
    }

    /// The selected rows of `batch`, which is this one or a projection of it.
    pub(crate) fn take(&self, batch: &Batch, selection: &[u32]) -> Self {
        Self {
            batch: batch.take(selection),
            sequences: self.sequences.take(selection),
            arrivals: self.arrivals.take(selection),
        }
    }

    /// The same rows with other columns.
    pub(crate) fn with_batch(&self, batch: Batch) -> Self {
        Self { batch, sequences: self.sequences.clone(), arrivals: self.arrivals.clone() }
    }
}

/// [`Rows`] that can be appended to, and read meanwhile.
#[derive(Debug)]
pub(crate) struct RowsBuilder {
    batch: BatchBuilder,
    pub(crate) sequences: Series,
    pub(crate) arrivals: Series,
}

impl RowsBuilder {
    pub(crate) fn new(types: impl IntoIterator<Item = DataType>) -> Self {
        Self {
            batch: BatchBuilder::new(types),
            sequences: Series::default(),
            arrivals: Series::default(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.sequences.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.batch.bytes() + self.sequences.bytes() + self.arrivals.bytes()
    }

    pub(crate) fn extend(&mut self, source: &Rows, rows: Range<usize>) {
        self.sequences.extend(&source.sequences, rows.clone());
        self.arrivals.extend(&source.arrivals, rows.clone());
        self.batch.extend(source.batch.columns().iter().map(Arc::as_ref), rows);
    }

    fn extend_from_builder(&mut self, source: &Self, rows: Range<usize>) {
        self.sequences.extend(&source.sequences, rows.clone());
        self.arrivals.extend(&source.arrivals, rows.clone());
        self.batch.extend(source.batch.columns(), rows);
    }

    pub(crate) fn finish(&mut self) -> Rows {
        Rows {
            batch: self.batch.finish(),
            sequences: mem::take(&mut self.sequences),
            arrivals: mem::take(&mut self.arrivals),
        }
    }
}

/// Some consecutive rows of a shared batch.
#[derive(Clone, Debug)]
pub(crate) struct Slice {
    pub(crate) rows: Arc<Rows>,
    pub(crate) range: Range<usize>,
}

impl Slice {
    /// How many of these rows, which are of this `incarnation`, lie at or before `position`.
    pub(crate) fn rank(&self, position: Position, incarnation: u64) -> usize {
        position.rank(incarnation, &self.rows.sequences, self.range.clone())
    }

    /// Cuts off and returns the first `count` rows.
    pub(crate) fn split_front(&mut self, count: usize) -> Self {
        let start = self.range.start;
        self.range.start += count;
        Self { rows: self.rows.clone(), range: start..self.range.start }
    }

    /// The same rows, in a batch that holds no others.
    pub(crate) fn detach(self) -> Self {
        let mut gather = Gather::default();
        gather.push(self);
        let rows = gather.finish();
        Self { range: 0..rows.len(), rows }
    }
}

/// Joins slices into one batch. If they turn out to be a whole batch, in order, nothing is copied.
#[derive(Debug, Default)]
pub(crate) struct Gather {
    copied: Option<RowsBuilder>,
    /// Comes after `copied`, and is kept by reference while it can grow.
    last: Option<Slice>,
    /// Ranges of the result that are to be put in the order of their sequence numbers.
    interleaved: Vec<Range<usize>>,
}

impl Gather {
    pub(crate) fn len(&self) -> usize {
        self.copied.as_ref().map_or(0, RowsBuilder::len)
            + self.last.as_ref().map_or(0, |last| last.range.len())
    }

    pub(crate) fn push(&mut self, slice: Slice) {
        match &mut self.last {
            _ if slice.range.is_empty() => {}
            Some(last)
                if Arc::ptr_eq(&last.rows, &slice.rows) && last.range.end == slice.range.start =>
            {
                last.range.end = slice.range.end;
            }
            _ => {
                self.copy_last();
                self.last = Some(slice);
            }
        }
    }

    /// Adds rows of a batch that is still growing.
    pub(crate) fn push_copy(&mut self, source: &RowsBuilder, rows: Range<usize>) {
        self.copy_last();
        let types = source.batch.columns().map(Column::data_type);
        self.copied
            .get_or_insert_with(|| RowsBuilder::new(types))
            .extend_from_builder(source, rows);
    }

    /// Has the rows from `start` on, which are of one incarnation, come out in sequence.
    pub(crate) fn interleave_from(&mut self, start: usize) {
        self.interleaved.push(start..self.len());
    }

    fn copy_last(&mut self) {
        if let Some(Slice { rows, range }) = self.last.take() {
            self.copied
                .get_or_insert_with(|| RowsBuilder::new(rows.batch.types()))
                .extend(&rows, range);
        }
    }

    pub(crate) fn finish(mut self) -> Arc<Rows> {
        if let (None, Some(last), []) = (&self.copied, &self.last, &*self.interleaved)
            && last.range.len() == last.rows.len()
        {
            return last.rows.clone();
        }
        self.copy_last();
        let rows = self.copied.map(|mut copied| copied.finish()).unwrap_or_default();
        if self.interleaved.is_empty() {
            return Arc::new(rows);
        }
        let mut order = Vec::from_iter(0..rows.len() as u32);
        for range in self.interleaved {
            order[range].sort_by_cached_key(|&row| rows.sequence(row as usize));
        }
        Arc::new(rows.take(&rows.batch, &order))
    }
}

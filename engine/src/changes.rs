//! What flows between operators.
//!
//! A row that is valid in `[start, end)` travels as an insertion at `start` and, unless it stays for
//! ever, a retraction at `end`. On an *ordered* edge the instants ascend, and within one instant the
//! retractions come first and take back only rows of earlier instants.

use std::{ops::Range, sync::Arc};

use streamgrid_model::{Batch, BatchBuilder, Column, Values};

/// How many rows an operator gathers before it passes them on.
pub(crate) const CHUNK: usize = 4096;

/// From so many rows on, finding their texts among others' costs more than it saves.
const SPLICED_ROWS: usize = 1024;

/// The last instant. The greatest watermark is past it.
pub(crate) const END: i64 = i64::MAX - 1;

/// The instant `delay` after `time`, or the nearest there is.
pub(crate) fn after(time: i64, delay: i64) -> i64 {
    time.saturating_add(delay).min(END)
}

/// The values of a TIMESTAMP or BIGINT column.
pub(crate) fn integers(column: &Column) -> &[i64] {
    match column.values() {
        Values::BigInt(values) | Values::Timestamp(values) => values,
        _ => unreachable!("plans are checked for types, and batches where they enter"),
    }
}

/// Rows that enter or leave a relation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Changes {
    pub(crate) batch: Batch,
    pub(crate) instants: Vec<i64>,
    /// Per row, whether it leaves. Empty if none does.
    pub(crate) retractions: Vec<bool>,
}

impl Changes {
    pub(crate) fn appended(batch: Batch, instants: Vec<i64>) -> Self {
        Self { batch, instants, retractions: Vec::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.instants.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.instants.is_empty()
    }

    #[inline]
    pub(crate) fn column(&self, index: usize) -> &Column {
        &self.batch.columns()[index]
    }

    #[inline]
    pub(crate) fn is_retraction(&self, row: usize) -> bool {
        self.retractions.get(row).is_some_and(|&leaves| leaves)
    }

    /// Where a row goes on an ordered edge.
    #[inline]
    pub(crate) fn place(&self, row: usize) -> (i64, bool) {
        (self.instants[row], !self.is_retraction(row))
    }

    /// The same changes to other columns.
    pub(crate) fn with_batch(&self, batch: Batch) -> Self {
        Self { batch, instants: self.instants.clone(), retractions: self.retractions.clone() }
    }

    pub(crate) fn with_columns(mut self, added: impl IntoIterator<Item = Column>) -> Self {
        let columns = self.batch.columns().iter().cloned().chain(added.into_iter().map(Arc::new));
        self.batch = Batch::new(self.len(), columns.collect());
        self
    }

    pub(crate) fn take(&self, selection: &[u32]) -> Self {
        let rows = selection.iter().map(|&row| row as usize);
        let flagged = if self.retractions.is_empty() { 0 } else { selection.len() };
        Self {
            batch: self.batch.take(selection),
            instants: rows.clone().map(|row| self.instants[row]).collect(),
            retractions: rows.take(flagged).map(|row| self.retractions[row]).collect(),
        }
    }

    /// The rows that pass, in their order.
    pub(crate) fn filtered(self, passes: impl Fn(&Self, usize) -> bool) -> Self {
        if (0..self.len()).all(|row| passes(&self, row)) {
            return self;
        }
        let rows = (0..self.len() as u32).filter(|&row| passes(&self, row as usize));
        self.take(&Vec::from_iter(rows))
    }

    /// In the order of their [places](Self::place). Rows that tie keep their order.
    pub(crate) fn ordered(self) -> Self {
        if (0..self.len()).is_sorted_by_key(|row| self.place(row)) {
            return self;
        }
        let mut order = Vec::from_iter(0..self.len() as u32);
        order.sort_by_key(|&row| self.place(row as usize));
        self.take(&order)
    }

    /// Stretches of several, end to end.
    pub(crate) fn concat<'a>(parts: impl IntoIterator<Item = (&'a Self, Range<usize>)>) -> Self {
        let parts = Vec::from_iter(parts.into_iter().filter(|(_, rows)| !rows.is_empty()));
        if let [(only, rows)] = &parts[..]
            && rows.len() == only.len()
        {
            return (*only).clone();
        }
        let (mut batch, mut all) = (BatchBuilder::new([]), Self::default());
        for (part, rows) in parts {
            let columns = part.batch.columns().iter().map(AsRef::as_ref);
            // Most of a large batch has most of its texts, and has each once.
            match rows.len() >= SPLICED_ROWS.max(part.len() / 2) {
                true => batch.splice(columns, rows.clone()),
                false => batch.extend(columns, rows.clone()),
            }
            if !part.retractions.is_empty() {
                all.retractions.resize(all.len(), false);
                all.retractions.extend(&part.retractions[rows.clone()]);
            }
            all.instants.extend(&part.instants[rows]);
        }
        if !all.retractions.is_empty() {
            all.retractions.resize(all.len(), false);
        }
        Self { batch: batch.finish(), ..all }
    }

    /// In parts of at most [`CHUNK`] rows.
    pub(crate) fn chunks(&self) -> Vec<Self> {
        let part = |start: usize| Self::concat([(self, start..self.len().min(start + CHUNK))]);
        (0..self.len()).step_by(CHUNK).map(part).collect()
    }

    /// The stretches of rows that share an instant.
    pub(crate) fn by_instant(&self) -> impl Iterator<Item = Range<usize>> {
        self.instants.chunk_by(|x, y| x == y).scan(0, |end, run| {
            *end += run.len();
            Some(*end - run.len()..*end)
        })
    }

    /// The memory that it holds. Small batches are mostly headers.
    pub(crate) fn bytes(&self) -> usize {
        let headers = size_of::<Self>() + self.batch.columns().len() * size_of::<Column>();
        headers + self.batch.bytes() + 8 * self.len() + self.retractions.len()
    }
}

//! Where a log's rows lie.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use streamgrid_model::Table;

use crate::rows::{Gather, Rows, RowsBuilder, Series, Slice};

/// A batch this long is kept as it is, shared with whoever else holds it. Shorter ones are copied
/// together, because a batch of a few rows is mostly overhead.
const SHARED_ROWS: usize = 128;

/// How long such a block of copies gets.
const TAIL_ROWS: usize = 1024;

/// Consecutive rows of one block.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    block: u64,
    pub(super) rows: Range<usize>,
}

impl Place {
    /// Cuts off and returns the first `count` rows.
    pub(super) fn split_front(&mut self, count: usize) -> Self {
        let start = self.rows.start;
        self.rows.start += count;
        Self { block: self.block, rows: start..self.rows.start }
    }
}

/// A queue of numbered blocks of rows. The last, the *tail*, is still growing.
#[derive(Debug)]
pub(crate) struct Blocks {
    /// The number of the oldest block.
    first: u64,
    sealed: VecDeque<Arc<Rows>>,
    sealed_bytes: usize,
    tail: RowsBuilder,
}

impl Blocks {
    pub(super) fn new(table: &Table) -> Self {
        Self {
            first: 0,
            sealed: VecDeque::new(),
            sealed_bytes: 0,
            tail: RowsBuilder::new(table.types()),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.sealed_bytes + self.tail.bytes()
    }

    /// Memory is freed a block at a time, so a block is kept small beside the log's `capacity`.
    pub(super) fn store(&mut self, rows: &Arc<Rows>, capacity: u64) -> Place {
        let shared = rows.len() >= SHARED_ROWS;
        let full = self.tail.len() >= TAIL_ROWS || self.tail.bytes() as u64 >= capacity / 16;
        if (shared || full) && self.tail.len() > 0 {
            let tail = self.tail.finish();
            self.seal(Arc::new(tail));
        }
        let (block, start) = (self.first + self.sealed.len() as u64, self.tail.len());
        if shared {
            self.seal(rows.clone());
        } else {
            self.tail.extend(rows, 0..rows.len());
        }
        Place { block, rows: start..start + rows.len() }
    }

    fn seal(&mut self, rows: Arc<Rows>) {
        self.sealed_bytes += rows.bytes();
        self.sealed.push_back(rows);
    }

    /// Gives up the oldest rows, and with the last of them their block.
    pub(super) fn release(&mut self, place: &Place) {
        debug_assert_eq!(place.block, self.first);
        if let Some(block) = self.sealed.pop_front_if(|block| block.len() == place.rows.end) {
            self.sealed_bytes -= block.bytes();
            self.first += 1;
        } else if self.sealed.is_empty() && self.tail.len() == place.rows.end {
            self.tail.finish();
            self.first += 1;
        }
    }

    fn sealed(&self, place: &Place) -> Option<&Arc<Rows>> {
        self.sealed.get((place.block - self.first) as usize)
    }

    /// Those of this place's whole block.
    pub(super) fn sequences(&self, place: &Place) -> &Series {
        self.sealed(place).map_or(&self.tail.sequences, |rows| &rows.sequences)
    }

    /// Those of this place's whole block.
    pub(super) fn arrivals(&self, place: &Place) -> &Series {
        self.sealed(place).map_or(&self.tail.arrivals, |rows| &rows.arrivals)
    }

    /// About how much memory each row of this place's block takes.
    pub(crate) fn bytes_per_row(&self, place: &Place) -> usize {
        match self.sealed(place) {
            Some(rows) => rows.bytes().div_ceil(rows.len()),
            None => self.tail.bytes().div_ceil(self.tail.len()),
        }
    }

    pub(crate) fn read(&self, place: Place, into: &mut Gather) {
        match self.sealed(&place) {
            Some(rows) => into.push(Slice { rows: rows.clone(), range: place.rows }),
            None => into.push_copy(&self.tail, place.rows),
        }
    }
}

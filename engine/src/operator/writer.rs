//! Results that are made a row at a time.

use std::{mem, sync::Arc};

use streamgrid_model::{Batch, ColumnBuilder, DataType, Value};

use super::{Outcome, Outlet};
use crate::{
    changes::{CHUNK, Changes},
    row,
};

/// How much is gathered at most, in encoded bytes, however few the rows.
const CHUNK_BYTES: usize = 1 << 20;

/// Gathers rows, each written from left to right, into batches.
pub(crate) struct Writer {
    columns: Vec<ColumnBuilder>,
    /// The column that is written next.
    next: usize,
    instants: Vec<i64>,
    retractions: Vec<bool>,
    written: usize,
    buffer: Vec<u8>,
}

impl Writer {
    pub(crate) fn new(types: &[DataType]) -> Self {
        Self {
            columns: types.iter().copied().map(ColumnBuilder::new).collect(),
            next: 0,
            instants: Vec::new(),
            retractions: Vec::new(),
            written: 0,
            buffer: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn value(&mut self, value: &Value<'_>) -> &mut Self {
        self.columns[self.next].push(value).expect("results have their fields' types");
        self.written += value.payload();
        self.next += 1;
        self
    }

    /// Writes the values of an encoded row.
    #[inline]
    pub(crate) fn encoded(&mut self, mut bytes: &[u8]) -> &mut Self {
        self.written += bytes.len();
        while !bytes.is_empty() {
            let column = &mut self.columns[self.next];
            let value = row::read(&mut bytes, column.column().data_type(), &mut self.buffer);
            column.push(&value).expect("it was read as this type");
            self.next += 1;
        }
        self
    }

    pub(crate) fn nulls(&mut self, count: usize) -> &mut Self {
        (0..count).fold(self, |writer, _| writer.value(&Value::Null))
    }

    /// Ends the row.
    #[inline]
    pub(crate) fn end(&mut self, instant: i64, is_retraction: bool) {
        debug_assert_eq!(self.next, self.columns.len());
        self.next = 0;
        self.instants.push(instant);
        self.retractions.push(is_retraction);
    }

    /// Ends the row, and passes the batch on if it is full.
    #[inline]
    pub(crate) fn emit(&mut self, instant: i64, leaves: bool, outlet: &mut Outlet<'_>) -> Outcome {
        self.end(instant, leaves);
        if self.is_full() { self.flush(outlet) } else { Ok(()) }
    }

    /// How many rows have been ended since the last batch.
    pub(crate) fn len(&self) -> usize {
        self.instants.len()
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.len() >= CHUNK || self.written >= CHUNK_BYTES
    }

    pub(crate) fn flush(&mut self, outlet: &mut Outlet<'_>) -> Outcome {
        if self.instants.is_empty() { Ok(()) } else { outlet.emit(&self.finish()) }
    }

    pub(crate) fn finish(&mut self) -> Changes {
        let columns = self.columns.iter_mut().map(|column| Arc::new(column.finish())).collect();
        let (instants, mut retractions) =
            (mem::take(&mut self.instants), mem::take(&mut self.retractions));
        if !retractions.contains(&true) {
            retractions = Vec::new();
        }
        self.written = 0;
        Changes { batch: Batch::new(instants.len(), columns), instants, retractions }
    }
}

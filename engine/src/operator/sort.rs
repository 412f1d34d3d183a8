//! `ORDER BY`, `OFFSET` and `LIMIT`, for queries that run once.

use streamgrid_model::{DataType, plan::SortKey};

use super::{Coupling, Operator, Outcome, Outlet, Writer};
use crate::{
    changes::{CHUNK, Changes, END},
    row::SortedRow,
};

/// Gives its first `limit` rows at the end, and keeps little more than those.
pub(crate) struct Sort {
    order: Vec<SortKey>,
    limit: usize,
    rows: Vec<SortedRow>,
    bytes: usize,
    writer: Writer,
}

impl Sort {
    pub(crate) fn new(order: &[SortKey], limit: usize, types: &[DataType]) -> Self {
        Self {
            order: order.to_vec(),
            limit,
            rows: Vec::new(),
            bytes: 0,
            writer: Writer::new(types),
        }
    }

    fn trim(&mut self) {
        if self.rows.len() > self.limit {
            self.rows.select_nth_unstable(self.limit);
            self.bytes -= self.rows.drain(self.limit..).map(|row| row.footprint()).sum::<usize>();
        }
    }
}

impl Operator for Sort {
    fn push(&mut self, _: usize, changes: &Changes, _: &mut Outlet<'_>) -> Outcome {
        let mut buffer = Vec::new();
        for row in 0..changes.len() {
            let row = SortedRow::of(&changes.batch, &self.order, row, &mut buffer);
            self.bytes += row.footprint();
            self.rows.push(row);
            if self.rows.len() / 2 > self.limit.max(CHUNK) {
                self.trim();
            }
        }
        Ok(())
    }

    fn advance(&mut self, _: i64, outlet: &mut Outlet<'_>) -> Outcome {
        self.trim();
        self.rows.sort_unstable();
        // The rows move into the result, where they are counted.
        self.bytes = 0;
        outlet.charge(0)?;
        for row in std::mem::take(&mut self.rows) {
            self.writer.encoded(row.row()).emit(END, false, outlet)?;
        }
        self.writer.flush(outlet)
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}

/// Passes over `skip` rows, passes on `take`, and then ends the query.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) skip: usize,
    pub(crate) take: usize,
}

impl Operator for Limit {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        let start = self.skip.min(changes.len());
        let count = self.take.min(changes.len() - start);
        *self = Self { skip: self.skip - start, take: self.take - count };
        outlet.context.is_complete = self.take == 0;
        outlet.emit(&Changes::concat([(changes, start..start + count)]))
    }

    fn coupling(&self) -> Coupling {
        Coupling::Fused
    }
}

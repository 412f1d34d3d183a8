//! Putting changes in the order of their instants.

use std::{cmp::Ordering, ops::Range, sync::Arc};

use streamgrid_model::{Column, DataType};

use super::{
    Coupling, Deadline, Operator, Outcome, Outlet,
    backlog::{Backlog, Lateness},
};
use crate::{
    changes::{Changes, after},
    row,
};

/// The instant at which a [`Reorder`] gives a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Timing {
    /// This long after its own.
    Delay(i64),
    /// At this one, which is not before its own.
    At(Deadline),
}

/// Holds the changes of its inputs until the watermark has passed them, and gives them ordered.
pub(crate) struct Reorder {
    timing: Timing,
    lateness: Lateness,
    backlog: Backlog,
    consolidates: bool,
}

impl Reorder {
    pub(crate) fn new(timing: Timing, lateness: Lateness) -> Self {
        Self { timing, lateness, backlog: Backlog::default(), consolidates: false }
    }

    /// One that gives only the net changes of each instant, in the order of their values.
    pub(crate) fn consolidating() -> Self {
        Self { consolidates: true, ..Self::new(Timing::Delay(0), Lateness::Admit) }
    }
}

impl Operator for Reorder {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        let mut changes = changes.clone();
        for (row, instant) in changes.instants.iter_mut().enumerate() {
            *instant = match self.timing {
                Timing::Delay(delay) => after(*instant, delay),
                Timing::At(deadline) => deadline.of(&changes.batch, row),
            };
        }
        self.backlog.receive(changes, outlet.watermark(), self.lateness, outlet);
        Ok(())
    }

    fn advance(&mut self, to: i64, outlet: &mut Outlet<'_>) -> Outcome {
        let changes = self.backlog.release(to);
        outlet.charge(self.bytes())?;
        outlet.emit(&if self.consolidates { consolidated(changes) } else { changes })
    }

    fn bytes(&self) -> usize {
        self.backlog.bytes()
    }

    fn horizon(&self) -> Option<i64> {
        self.backlog.horizon().map(|last| last + 1)
    }

    fn coupling(&self) -> Coupling {
        Coupling::Pull
    }
}

fn consolidated(changes: Changes) -> Changes {
    if changes.instants.is_sorted_by(|x, y| x < y) {
        return changes;
    }
    // Texts and signals are long, so those from the second column on are compared where they lie, and
    // only if all before is equal.
    let columns = changes.batch.columns();
    let is_short = |(index, column): &(usize, &Arc<Column>)| match column.data_type() {
        DataType::Text => *index == 0,
        other => other != DataType::Signal,
    };
    let width = columns.iter().enumerate().take_while(is_short).count();
    let compare_rest = |x: usize, y: usize| {
        let mut orders = columns[width..].iter().map(|column| row::compare(column, x, y));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    let (mut selection, mut entering) = (Vec::with_capacity(changes.len()), Vec::new());
    let (mut bytes, mut rows) = (Vec::new(), Vec::new());
    for run in changes.by_instant() {
        bytes.clear();
        rows.clear();
        for row in run {
            let start = bytes.len();
            row::put_row(&mut bytes, &changes.batch, width, row);
            rows.push((start..bytes.len(), row));
        }
        // Stable, so that among equal rows the retractions stay first.
        let compare = |(x, x_row): &(Range<usize>, usize), (y, y_row): &(Range<usize>, usize)| {
            let order = bytes[x.clone()].cmp(&bytes[y.clone()]);
            order.then_with(|| compare_rest(*x_row, *y_row))
        };
        rows.sort_by(compare);
        for equal in rows.chunk_by(|x, y| compare(x, y).is_eq()) {
            let (leave, enter) =
                equal.split_at(equal.partition_point(|&(_, row)| changes.is_retraction(row)));
            selection.extend(leave.iter().skip(enter.len()).map(|&(_, row)| row as u32));
            entering.extend(enter.iter().skip(leave.len()).map(|&(_, row)| row as u32));
        }
        selection.append(&mut entering);
    }
    changes.take(&selection)
}

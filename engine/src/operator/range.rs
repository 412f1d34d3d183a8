//! The time-based sliding window: `[RANGE length SLIDE slide]`.

use super::{
    Coupling, Operator, Outcome, Outlet,
    backlog::{Backlog, Lateness},
};
use crate::changes::{Changes, END, after};

/// The window at a multiple `b` of `slide` holds `[b - length, b)`, from the instant `b - 1` on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub(crate) length: i64,
    pub(crate) slide: i64,
}

impl Extent {
    /// The first instant from `time` on at which the window moves.
    fn next_move(self, time: i64) -> i64 {
        after(time, self.slide - 1 - time.rem_euclid(self.slide))
    }

    /// The rows before this time have entered when the watermark is at `watermark`.
    fn entered(self, watermark: i64) -> i64 {
        if watermark > END {
            return watermark;
        }
        watermark.saturating_sub(watermark.rem_euclid(self.slide))
    }
}

/// Takes a scan's rows, and gives ordered changes in which rows leave in the order they entered.
pub(crate) struct Range {
    extent: Extent,
    /// By event time.
    arriving: Backlog,
    /// By the instant at which they leave.
    valid: Backlog,
}

impl Range {
    pub(crate) fn new(extent: Extent) -> Self {
        Self { extent, arriving: Backlog::default(), valid: Backlog::default() }
    }
}

impl Operator for Range {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        let due = self.extent.entered(outlet.watermark());
        self.arriving.receive(changes.clone(), due, Lateness::Miss, outlet);
        Ok(())
    }

    fn advance(&mut self, to: i64, outlet: &mut Outlet<'_>) -> Outcome {
        let extent = self.extent;
        let end = |time| extent.next_move(after(time, extent.length));
        // A window that is shorter than its slide passes over some rows.
        let mut entering = self
            .arriving
            .release(extent.entered(to))
            .filtered(|it, row| extent.next_move(it.instants[row]) < end(it.instants[row]));
        self.valid.hold(Changes {
            batch: entering.batch.clone(),
            instants: entering.instants.iter().map(|&time| end(time)).collect(),
            retractions: vec![true; entering.len()],
        });
        entering.instants.iter_mut().for_each(|time| *time = extent.next_move(*time));
        let leaving = self.valid.release(to);
        outlet.emit(&Changes::concat([&leaving, &entering].map(|it| (it, 0..it.len()))).ordered())
    }

    fn bytes(&self) -> usize {
        self.arriving.bytes() + self.valid.bytes()
    }

    fn horizon(&self) -> Option<i64> {
        let entering = self.arriving.horizon().map(|time| self.extent.next_move(time));
        entering.into_iter().chain(self.valid.horizon()).min().map(|last| last + 1)
    }

    fn coupling(&self) -> Coupling {
        Coupling::Pull
    }
}

/// For a query that runs once: the rows of the first window that holds the scan's last row.
pub(crate) struct Recent {
    extent: Extent,
    rows: Backlog,
    start: i64,
}

impl Recent {
    pub(crate) fn new(extent: Extent) -> Self {
        Self { extent, rows: Backlog::default(), start: i64::MIN }
    }
}

impl Operator for Recent {
    fn push(&mut self, _: usize, changes: &Changes, _: &mut Outlet<'_>) -> Outcome {
        let last = changes.instants.iter().fold(i64::MIN, |last, &time| last.max(time));
        let start = self.extent.next_move(last).saturating_sub(self.extent.length - 1);
        self.start = self.start.max(start);
        self.rows.hold(changes.clone().filtered(|it, row| it.instants[row] >= self.start));
        self.rows.release(self.start);
        Ok(())
    }

    fn advance(&mut self, to: i64, outlet: &mut Outlet<'_>) -> Outcome {
        outlet.emit(&self.rows.release(to))
    }

    fn bytes(&self) -> usize {
        self.rows.bytes()
    }
}

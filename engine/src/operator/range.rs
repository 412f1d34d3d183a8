//! The time-based sliding window: `[RANGE length SLIDE slide]`.

use super::{
    Coupling, Cut, Lever, Operator, Outcome, Outlet, Relief,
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
    pub(super) fn next_move(self, time: i64) -> i64 {
        after(time, self.slide - 1 - time.rem_euclid(self.slide))
    }

    /// The instant at which a row of this time leaves.
    pub(super) fn end(self, time: i64) -> i64 {
        self.next_move(after(time, self.length))
    }

    /// The rows before this time have left when the watermark is at `watermark`.
    fn left(self, watermark: i64) -> i64 {
        if watermark > END {
            watermark
        } else {
            self.entered(watermark).saturating_sub(self.length)
        }
    }

    /// The rows before this time have entered when the watermark is at `watermark`.
    pub(super) fn entered(self, watermark: i64) -> i64 {
        if watermark > END {
            return watermark;
        }
        watermark.saturating_sub(watermark.rem_euclid(self.slide))
    }
}

/// Takes a scan's rows, and gives ordered changes in which rows leave in the order they entered.
pub(crate) struct Range {
    extent: Extent,
    /// The length that was asked for.
    full_length: i64,
    width: usize,
    /// By event time.
    arriving: Backlog,
    /// Retractions, by event time too, since the length can change.
    valid: Backlog,
}

impl Range {
    /// For rows of `width` columns.
    pub(crate) fn new(extent: Extent, width: usize) -> Self {
        let (arriving, valid) = Default::default();
        Self { extent, full_length: extent.length, width, arriving, valid }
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
        // A window that is shorter than its slide passes over some rows.
        let mut entering = self
            .arriving
            .release(extent.entered(to))
            .filtered(|it, row| extent.next_move(it.instants[row]) < extent.end(it.instants[row]));
        self.valid.hold(Changes { retractions: vec![true; entering.len()], ..entering.clone() });
        entering.instants.iter_mut().for_each(|time| *time = extent.next_move(*time));
        let mut leaving = self.valid.release(extent.left(to));
        leaving.instants.iter_mut().for_each(|time| *time = extent.end(*time));
        outlet.emit(&Changes::concat([&leaving, &entering].map(|it| (it, 0..it.len()))).ordered())
    }

    fn bytes(&self) -> usize {
        self.arriving.bytes() + self.valid.bytes()
    }

    fn horizon(&self) -> Option<i64> {
        let entering = self.arriving.horizon().map(|time| self.extent.next_move(time));
        let leaving = self.valid.horizon().map(|time| self.extent.end(time));
        entering.into_iter().chain(leaving).min().map(|last| last + 1)
    }

    fn coupling(&self) -> Coupling {
        Coupling::Pull
    }

    fn lever(&self, relief: Relief) -> Option<Lever> {
        let (length, slide) = (self.full_length, self.extent.slide);
        let window = Some(Lever::Window { length, slide }).filter(|it| it.deepest() > 0);
        match relief {
            Relief::Shed => Lever::shedding(relief, "rows", &[&Vec::from_iter(0..self.width)]),
            Relief::Shrink => window,
        }
    }

    fn cut(&mut self, cut: Cut, outlet: &mut Outlet<'_>) -> Outcome {
        let mut leaving = if cut.relief == Relief::Shrink {
            self.extent.length = self.full_length >> cut.depth;
            let left = self.extent.left(outlet.watermark());
            self.valid.extract(|changes, row| changes.instants[row] < left)
        } else {
            let (all, mut buffer) = (Vec::from_iter(0..self.width), Vec::new());
            let mut is_shed = |it: &Changes, row| !cut.keeps_row(&it.batch, &all, row, &mut buffer);
            self.arriving.extract(&mut is_shed);
            self.valid.extract(is_shed)
        };
        leaving.instants.fill(outlet.watermark());
        outlet.charge(self.bytes())?;
        outlet.emit(&leaving)
    }

    fn spare(&self, relief: Relief) -> usize {
        if relief == Relief::Shrink { self.valid.bytes() } else { self.bytes() }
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

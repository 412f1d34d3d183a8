//! Aggregation of groups that can always change.

use std::mem;

use streamgrid_model::Value;

use super::{Cut, Lever, Operator, Outcome, Outlet, Relief, Writer};
use crate::{
    aggregate::{Grouping, Groups},
    changes::Changes,
};

/// Takes ordered changes. After each instant it replaces the results that have changed.
pub(crate) struct Changing {
    grouping: Grouping,
    groups: Groups,
    /// For each group.
    standing: Vec<Standing>,
    /// The groups that `instant` has touched.
    touched: Vec<usize>,
    instant: i64,
    /// Of the results in `standing`.
    bytes: usize,
    spare: Vec<Value<'static>>,
    writer: Writer,
}

#[derive(Default)]
struct Standing {
    is_touched: bool,
    is_given: bool,
    /// The values of the calls, as they were last given.
    results: Vec<Value<'static>>,
}

impl Changing {
    pub(crate) fn new(grouping: &Grouping) -> Self {
        let groups = Groups::initial(grouping);
        let touched = || Standing { is_touched: true, ..Standing::default() };
        Self {
            grouping: grouping.clone(),
            standing: (0..groups.len()).map(|_| touched()).collect(),
            touched: (0..groups.len()).collect(),
            groups,
            instant: i64::MIN,
            bytes: 0,
            spare: Vec::new(),
            writer: grouping.writer(),
        }
    }

    /// Gives the changes of `instant`.
    fn settle(&mut self, outlet: &mut Outlet<'_>) -> Outcome {
        let mut touched = mem::take(&mut self.touched);
        for &group in &touched {
            let exists = self.groups.exists(&self.grouping, group);
            self.spare.clear();
            if exists {
                self.groups.results(&self.grouping, group, |value| self.spare.push(value))?;
            }
            let standing = &mut self.standing[group];
            if standing.is_given && exists && is_same(&standing.results, &self.spare) {
                standing.is_touched = false;
                continue;
            }
            if mem::take(&mut standing.is_given) {
                self.bytes -= footprint(&standing.results);
                self.write(group, true, outlet)?;
            }
            mem::swap(&mut self.standing[group].results, &mut self.spare);
        }
        // From the back, as the last group takes the place of one that is removed.
        touched.sort_unstable();
        for group in touched.drain(..).rev() {
            let standing = &mut self.standing[group];
            if !self.groups.exists(&self.grouping, group) {
                self.groups.swap_remove(&self.grouping, group);
                self.standing.swap_remove(group);
            } else if mem::take(&mut standing.is_touched) {
                standing.is_given = true;
                self.bytes += footprint(&standing.results);
                self.write(group, false, outlet)?;
            }
        }
        self.touched = touched;
        Ok(())
    }

    fn write(&mut self, group: usize, is_retraction: bool, outlet: &mut Outlet<'_>) -> Outcome {
        let key = self.writer.encoded(self.groups.key(group));
        let row = self.standing[group].results.iter().fold(key, Writer::value);
        row.emit(self.instant, is_retraction, outlet)
    }
}

impl Operator for Changing {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        for (row, &instant) in changes.instants.iter().enumerate() {
            if instant != self.instant {
                self.settle(outlet)?;
                self.instant = instant;
            }
            let leaves = changes.is_retraction(row);
            let group = self.groups.update(&self.grouping, &changes.batch, row, leaves)?;
            self.standing.resize_with(self.groups.len(), Standing::default);
            if !mem::replace(&mut self.standing[group].is_touched, true) {
                self.touched.push(group);
            }
        }
        Ok(())
    }

    fn advance(&mut self, _: i64, outlet: &mut Outlet<'_>) -> Outcome {
        self.settle(outlet)?;
        self.writer.flush(outlet)
    }

    fn bytes(&self) -> usize {
        self.groups.bytes() + self.bytes
    }

    fn lever(&self, relief: Relief) -> Option<Lever> {
        self.grouping.lever(relief)
    }

    fn cut(&mut self, cut: Cut, outlet: &mut Outlet<'_>) -> Outcome {
        debug_assert!(self.touched.is_empty());
        self.instant = outlet.watermark();
        for group in (0..self.groups.len()).rev() {
            if cut.keeps(self.groups.key(group)) {
                continue;
            }
            let Standing { results, .. } = &self.standing[group];
            self.bytes -= footprint(results);
            // Without calls, its results are known never to be taken back.
            if !results.is_empty() {
                self.write(group, true, outlet)?;
            }
            self.groups.swap_remove(&self.grouping, group);
            self.standing.swap_remove(group);
            outlet.charge(self.bytes())?;
        }
        self.groups.shrink_to_fit();
        self.standing.shrink_to_fit();
        self.writer.flush(outlet)
    }
}

pub(super) fn is_same(old: &[Value<'_>], new: &[Value<'_>]) -> bool {
    old.iter().zip(new).all(|pair| match pair {
        (Value::Double(x), Value::Double(y)) => x.to_bits() == y.to_bits(),
        (x, y) => x == y,
    })
}

fn footprint(results: &[Value<'_>]) -> usize {
    size_of::<Standing>() + size_of_val(results) + results.iter().map(Value::payload).sum::<usize>()
}

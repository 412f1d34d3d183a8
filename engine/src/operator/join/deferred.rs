//! Rows that a join keeps, and has not yet entered into their SweepArea.
//!
//! Where one input is far busier than the other, most of its rows end before any partner could find
//! them. So a large batch stays in its columns, and a row is entered only when its key is asked for.

use crate::changes::Changes;

/// A smaller batch saves less than it costs to look after.
const LEAST_ROWS: usize = 128;
const MOST_BATCHES: usize = 1024;

/// After so many passes over a batch its rows are entered, so that a row costs a bounded time.
const PASSES: u8 = 4;

/// The index of a row in its batch, and when it ends.
pub(super) type Due = (usize, i64);

#[derive(Default)]
pub(super) struct Deferred {
    batches: Vec<Waiting>,
    bytes: usize,
}

struct Waiting {
    changes: Changes,
    rows: Vec<Due>,
    soonest: i64,
    passes: u8,
}

impl Waiting {
    fn bytes(&self) -> usize {
        self.changes.bytes() + size_of::<Due>() * self.changes.len()
    }
}

impl Deferred {
    pub(super) fn accepts(&self, changes: &Changes) -> bool {
        changes.len() >= LEAST_ROWS && self.batches.len() < MOST_BATCHES
    }

    pub(super) fn hold(&mut self, changes: &Changes, rows: Vec<Due>) {
        if let Some(soonest) = rows.iter().map(|&(_, due)| due).min() {
            let waiting = Waiting { changes: changes.clone(), rows, soonest, passes: 0 };
            self.bytes += waiting.bytes();
            self.batches.push(waiting);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.batches.iter().map(|waiting| waiting.rows.len()).sum()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Gives up the rows that are `wanted`, and perhaps others, to be entered.
    pub(super) fn release(
        &mut self,
        mut wanted: impl FnMut(&Changes, usize) -> bool,
        mut enter: impl FnMut(&Changes, Due),
    ) {
        for Waiting { changes, rows, passes, .. } in &mut self.batches {
            *passes += 1;
            rows.extract_if(.., |(row, _)| wanted(changes, *row)).for_each(|it| enter(changes, it));
        }
        self.retire(enter);
    }

    /// Drops the rows that end before `to`. It may give up others, to be entered.
    pub(super) fn purge(&mut self, to: i64, enter: impl FnMut(&Changes, Due)) {
        for waiting in self.batches.iter_mut().filter(|waiting| waiting.soonest < to) {
            waiting.rows.retain(|&(_, due)| due >= to);
            (waiting.soonest, waiting.passes) = (to, waiting.passes + 1);
        }
        self.retire(enter);
    }

    /// A few rows must not keep their whole batch alive.
    fn retire(&mut self, mut enter: impl FnMut(&Changes, Due)) {
        let is_spent =
            |it: &mut Waiting| it.passes >= PASSES || it.rows.len() < it.changes.len() / 4;
        for waiting in self.batches.extract_if(.., is_spent) {
            self.bytes -= waiting.bytes();
            waiting.rows.iter().for_each(|&row| enter(&waiting.changes, row));
        }
    }
}

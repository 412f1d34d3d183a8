//! The operators at the top of a trunk.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::{Coupling, Operator, Outcome, Outlet};
use crate::{Partials, Summariser, Summary, changes::Changes, row};

/// Partials are given once they take this much, even if their panes are open.
const RIPE_BYTES: usize = 4 << 20;

/// Passes changes on, and keeps the graph's [digest](crate::Graph::digest) of them.
#[derive(Default)]
pub(crate) struct Digest;

impl Operator for Digest {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        outlet.context.digest = outlet.context.digest.wrapping_add(digest(changes, i64::MAX));
        outlet.emit(changes)
    }

    fn coupling(&self) -> Coupling {
        Coupling::Fused
    }
}

/// The hashes of the rows that enter `before` an instant, less those of the rows that leave.
pub(crate) fn digest(changes: &Changes, before: i64) -> u64 {
    let (width, mut bytes) = (changes.batch.columns().len(), Vec::new());
    (0..changes.len()).filter(|&row| changes.instants[row] < before).fold(0_u64, |sum, row| {
        bytes.clear();
        row::put_row(&mut bytes, &changes.batch, width, row);
        let hash = FixedState::default().hash_one(&bytes);
        sum.wrapping_add(if changes.is_retraction(row) { hash.wrapping_neg() } else { hash })
    })
}

/// Reduces rows to partials, and keeps them until some window can need them.
pub(crate) struct Reduce {
    summariser: Summariser,
    pane: i64,
}

impl Reduce {
    pub(crate) fn new(summary: &Summary) -> Self {
        Self { summariser: Summariser::new(summary), pane: summary.pane() }
    }
}

impl Operator for Reduce {
    fn push(&mut self, _: usize, changes: &Changes, _: &mut Outlet<'_>) -> Outcome {
        self.summariser.add(&changes.batch)
    }

    fn push_partials(&mut self, partials: &Partials, _: &Summary, _: &mut Outlet<'_>) -> Outcome {
        self.summariser.merge(partials)
    }

    fn take_partials(&mut self, watermark: i64) -> Ripeness {
        let least = self.summariser.least();
        let has_ended = least.div_euclid(self.pane) < watermark.div_euclid(self.pane);
        match least {
            i64::MAX => Ripeness::Empty,
            _ if has_ended || watermark == i64::MAX || self.bytes() >= RIPE_BYTES => {
                Ripeness::Ripe(self.summariser.take())
            }
            _ => Ripeness::Unripe,
        }
    }

    fn bytes(&self) -> usize {
        self.summariser.bytes()
    }
}

/// What an operator has to give in partials.
pub(crate) enum Ripeness {
    Empty,
    /// It holds rows that no window needs yet.
    Unripe,
    Ripe(Partials),
}

//! The queues between virtual nodes: Fjords, in the words of TelegraphCQ.
//!
//! A queue holds a few batches. A producer that finds it full waits, which within one thread means that
//! the consumer works in its place until there is room.

use std::collections::VecDeque;

use crate::changes::Changes;

/// How many batches a queue holds.
pub(super) const CAPACITY: usize = 8;

/// How an operator is joined to its inputs, under a scheduler that has queues.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Coupling {
    /// It keeps no rows, so it is called directly, as a part of its input's virtual node.
    Fused,
    /// It acts on changes as they come, so their arrival makes it ready to run.
    Push,
    /// It only sets changes aside until time moves, so it fetches them when nothing else is ready.
    Pull,
}

/// The changes that wait for a virtual node. One queue serves all its inputs, in the order of arrival.
#[derive(Debug, Default)]
pub(super) struct Fjord {
    pub(super) is_pulled: bool,
    /// Whether its consumer is in the run queue.
    pub(super) is_ready: bool,
    /// Each with the index of its input.
    batches: VecDeque<(usize, Changes)>,
    /// The most batches that it has held.
    pub(super) peak: usize,
}

impl Fjord {
    /// The queue before an operator that has so many `inputs`, if it needs one.
    pub(super) fn before(coupling: Coupling, inputs: usize) -> Option<Self> {
        // Where two virtual nodes meet, a third begins.
        let is_fused = inputs == 0 || (coupling == Coupling::Fused && inputs == 1);
        (!is_fused).then(|| Self { is_pulled: coupling == Coupling::Pull, ..Self::default() })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.batches.len() >= CAPACITY
    }

    pub(super) fn enqueue(&mut self, side: usize, changes: Changes) {
        debug_assert!(!self.is_full());
        self.batches.push_back((side, changes));
        self.peak = self.peak.max(self.batches.len());
    }

    pub(super) fn dequeue(&mut self) -> Option<(usize, Changes)> {
        self.batches.pop_front()
    }
}

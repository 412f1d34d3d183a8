//! The producers that have left lately.
//!
//! A producer can come and go while a consumer is cut off or far behind, and then no plan will ever name
//! it. So every node is told of every departure, and its consumers account for those they never met.

use std::collections::VecDeque;

use prost::Message;
use streamgrid_proto::peer;

/// How many are remembered for nodes that are away.
pub(super) const KEPT: usize = 1 << 14;

/// How much of them a node is told at once, however large their views are.
const MAX_BYTES: usize = 32 << 20;

#[derive(Debug, Default)]
pub(super) struct Departures {
    /// Each with its revision, oldest first.
    recent: VecDeque<(u64, peer::Departure)>,
    /// The revision of the last one that is not remembered.
    forgotten: u64,
    /// How many there have ever been.
    pub(super) count: u64,
}

impl Departures {
    pub(super) fn record(&mut self, revision: u64, departure: peer::Departure) {
        self.recent.push_back((revision, departure));
        if self.recent.len() > KEPT {
            self.forgotten = self.recent.pop_front().map_or(0, |(revision, _)| revision);
        }
    }

    pub(super) fn latest(&self) -> Option<u64> {
        self.recent.back().map(|&(revision, _)| revision)
    }

    /// Those after `revision`, and whether there were more.
    pub(super) fn since(&self, revision: u64) -> (Vec<peer::Departure>, bool) {
        let known = self.recent.partition_point(|&(departed, _)| departed <= revision);
        let mut bytes = 0;
        let latest = self.recent.range(known..).rev().take_while(|(_, departure)| {
            bytes += departure.encoded_len();
            bytes <= MAX_BYTES
        });
        let first = self.recent.len() - latest.count();
        let later = self.recent.range(first..).map(|(_, departure)| departure.clone());
        (later.collect(), self.forgotten > revision || first > known)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_was_away_for_too_long_is_told_so() {
        let mut departures = Departures::default();
        (1..=KEPT as u64 + 2).for_each(|n| departures.record(n, peer::Departure::default()));
        let since = |revision| {
            let (known, more) = departures.since(revision);
            (known.len(), more)
        };
        assert_eq!([1, 2, 3].map(since), [(KEPT, true), (KEPT, false), (KEPT - 1, false)]);
    }
}

//! Producers that have left the grid, and how far a subscriber has accounted for them.

use std::collections::VecDeque;

use super::{Departed, Merge, Phase, lanes::Lanes};
use crate::{Departure, Notice};

/// Departures are *settled*, oldest first, when their producers have no lanes any more.
#[derive(Debug, Default)]
pub(super) struct Departures {
    unsettled: VecDeque<Departed>,
}

impl Departures {
    fn push(&mut self, revision: u64, producers: &[Departure]) {
        let ids = producers.iter().map(|departure| departure.producer.id);
        match self.unsettled.back_mut() {
            Some(last) if producers.is_empty() => last.revision = last.revision.max(revision),
            _ => self.unsettled.push_back(Departed { revision, producers: ids.collect() }),
        }
    }

    pub(super) fn has_settled(&self, lanes: &Lanes) -> bool {
        let gone = |&producer| lanes.get(producer).is_none();
        self.unsettled.front().is_some_and(|first| first.producers.iter().all(gone))
    }

    pub(super) fn take_settled(&mut self, lanes: &Lanes) -> Option<Departed> {
        let mut settled = None;
        while self.has_settled(lanes)
            && let Some(Departed { revision, producers }) = self.unsettled.pop_front()
        {
            let all: &mut Departed = settled.get_or_insert_default();
            all.revision = all.revision.max(revision);
            all.producers.extend(producers);
        }
        settled
    }
}

impl Merge {
    /// Takes note of the producers that have left the grid up to `revision`. One may have come and gone
    /// while this subscriber was cut off, and no plan will name it now. If the list is not `complete`,
    /// nothing can.
    pub fn handle_departures(&mut self, revision: u64, departed: &[Departure], complete: bool) {
        if let (Phase::Unplanned, None) = (&self.phase, self.lanes.all_met_through) {
            return;
        }
        if !complete {
            self.output.notice(Notice::Away);
        }
        for Departure { producer, end } in departed {
            if self.scan.can_match(producer) && self.lanes.meet(producer) {
                self.reroute(producer.id);
            }
            // Its node can tell this too, but only for as long as it keeps a tombstone.
            if let Some(end) = *end {
                self.update(producer.id, |lane, _| lane.ends_at(end));
            }
        }
        self.departures.push(revision, departed);
    }
}

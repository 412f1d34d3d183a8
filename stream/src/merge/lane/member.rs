//! How a lane stands with a shared leg.

use super::{Lane, Next};
use crate::{Log, Position, frame::LegId};

impl Lane {
    /// Whether it could read on from this log, without being about to fall out of it. That a producer is out
    /// of reach keeps nobody from sharing the others.
    pub(in crate::merge) fn can_go_on_from(&self, log: &Log) -> bool {
        let track = log.tracks.get(&self.producer.id).filter(|track| track.high > Position::ZERO);
        match track.zip(self.cursor) {
            // Its backlog ends at its own sources' heads, which a log that is behind them cannot tell.
            Some((track, cursor)) => cursor >= track.middle() && (self.caught_up || self.stalled),
            None => self.stalled,
        }
    }

    /// Whether a planned feed has gone on without what follows the cursor.
    pub(in crate::merge) fn has_hole(&self) -> bool {
        let next = |cursor| self.planned.feeds.iter().map(move |feed| feed.next(cursor));
        self.cursor.into_iter().flat_map(next).any(|next| matches!(next, Next::Hole(_)))
    }

    /// The leg of a repair that cannot reach the producer.
    pub(in crate::merge) fn unreachable_producer(&self) -> Option<LegId> {
        self.repair.as_ref()?.unreachable_producer()
    }
}

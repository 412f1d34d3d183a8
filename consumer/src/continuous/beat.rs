//! What a trunk tells its branches.

use std::time::Duration;

use streamgrid_engine::Harvest;
use streamgrid_proto::v1;

use super::origin::{Leap, Origin};
use crate::token::Bookmark;

/// How a graph stands.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pulse {
    /// It has given all its changes of earlier instants.
    pub(super) frontier: i64,
    /// For each source, the event time from which its state is made of rows.
    pub(super) needs: Vec<i64>,
    /// How far the clock has moved its time beyond that of its rows.
    pub(super) lead: Duration,
    /// It has read its backlog, no publisher is delayed, and its state is what any graph with the same
    /// rows would have.
    pub(super) is_regular: bool,
    /// For a checkpoint: a replay may not rebuild its state.
    pub(super) is_disordered: bool,
    /// Likewise: some of the rows that its state is made of have left the grid.
    pub(super) has_expired: bool,
}

/// One step of a trunk.
#[derive(Debug)]
pub(super) struct Beat {
    pub(super) notices: Vec<v1::Notice>,
    pub(super) harvest: Harvest,
    /// For each source, the rows that have gone into this harvest. Empty while some are held back.
    pub(super) leaps: Vec<Leap>,
    /// How many rows its results have missed.
    pub(super) late: u64,
    pub(super) pulse: Pulse,
}

impl Beat {
    pub(super) fn bytes(&self) -> usize {
        let notices = self.notices.iter().map(|it| size_of_val(it) + it.message.len());
        let leaps = self.leaps.iter().map(Leap::bytes);
        size_of::<Self>() + self.harvest.bytes() + notices.chain(leaps).sum::<usize>()
    }
}

/// What a new branch has to know of the beats that it has missed.
#[derive(Debug)]
pub(super) struct Stock {
    /// For each source: the place before the rows that the branch's results will be made of, the way from
    /// there to where the trunk is, and which rows it can count on.
    pub(super) scans: Vec<(Bookmark, Leap, Origin)>,
    /// The least instant from which the branch will have all changes.
    pub(super) first_instant: i64,
    pub(super) digest: u64,
    pub(super) pulse: Pulse,
}

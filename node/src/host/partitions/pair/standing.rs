//! What the owner of a partition knows of the other copies.

use std::{collections::BTreeMap, mem, time::Duration};

use streamgrid_proto::peer::{OwnerStatus, Partition, Seat};
use tokio::time::Instant;

/// How long a standby may fail before readers are told that rows are delayed.
const DELAY: Duration = Duration::from_secs(1);

/// How long a copy may fail before the registry is asked for another. A quick restart keeps its seat.
const PATIENCE: Duration = Duration::from_secs(4);

/// Seats are named by their nodes and the epochs in which they were given.
type Name = (String, u64);

fn name(seat: &Seat) -> Name {
    (seat.node.clone(), seat.since)
}

#[derive(Debug, Default)]
pub(super) struct Standing {
    /// The last epoch in which the copies were level.
    pub(super) level: u64,
    pub(super) query_is_stalled: bool,
    caught_up: Vec<Name>,
    /// Since when, and the last cause.
    failing: BTreeMap<Name, (Instant, String)>,
    told: (OwnerStatus, bool),
    readers_wait: bool,
}

impl Standing {
    pub(super) fn catch_up(&mut self, seat: &Seat) {
        self.caught_up.retain(|(node, _)| *node != seat.node);
        self.caught_up.push(name(seat));
    }

    pub(super) fn succeed(&mut self, seat: &Seat) {
        self.failing.remove(&name(seat));
    }

    pub(super) fn fail(&mut self, seat: &Seat, cause: String, now: Instant) {
        self.failing.entry(name(seat)).or_insert((now, String::new())).1 = cause;
    }

    /// With the cause, if a standby delays the rows.
    pub(super) fn status(
        &mut self,
        record: &Partition,
        now: Instant,
    ) -> (OwnerStatus, Option<String>) {
        let is_seated = |it: &Name| record.seats.iter().any(|seat| name(seat) == *it);
        self.failing.retain(|it, _| is_seated(it));
        self.caught_up.retain(is_seated);
        let failure = |seat: &Seat, least| {
            self.failing.get(&name(seat)).filter(|(since, _)| now - *since >= least)
        };
        let unreachable = record.seats.iter().filter(|seat| failure(seat, PATIENCE).is_some());
        let status = OwnerStatus {
            level: self.level == record.epoch,
            caught_up: self.caught_up.iter().map(|(node, _)| node.clone()).collect(),
            unreachable: unreachable.map(|seat| seat.node.clone()).collect(),
            ..OwnerStatus::default()
        };
        let mut standbys = record.seats.iter().filter(|seat| !seat.recruit);
        let delay = standbys.find_map(|seat| failure(seat, DELAY));
        (status, delay.map(|(_, cause)| format!("its standby takes no rows: {cause}")))
    }

    /// Returns whether this is news to the registry, and what readers are to be told of a stall, if anything.
    pub(super) fn tell(&mut self, status: OwnerStatus, is_delayed: bool) -> (bool, Option<bool>) {
        let (news, stalled) = ((status, is_delayed), is_delayed || self.query_is_stalled);
        let is_news = mem::replace(&mut self.told, news) != self.told;
        // A stall is stated again each time, since a row ends it.
        (is_news, (mem::replace(&mut self.readers_wait, stalled) || stalled).then_some(stalled))
    }
}

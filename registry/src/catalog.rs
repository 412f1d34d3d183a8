//! Everything that the registry knows, as a state machine: no socket, no disk, no clock.
//!
//! What must outlive the process changes in three steps. A method *decides*, and leaves the catalog as it
//! is: it only puts [records](records) in a [`Draft`]. The caller stores those, and the catalog then
//! *applies* them, with the same code that loads them at a start. So it never holds what the disk does
//! not. Leases, sessions and consumers are not stored, and change at once.
//!
//! Invariant, for the caller to keep: between the beginning of a draft and its end, no other is begun, no
//! session opens, and no revision is given out.
//!
//! Each change raises the *revision* and is noted in the [outbox](outbox) of the nodes that it
//! concerns, and of no others.

mod census;
mod consult;
mod departures;
mod describe;
mod nodes;
mod outbox;
mod partitions;
mod placement;
mod preview;
mod producers;
mod records;
mod republishers;
mod sessions;
mod streams;
mod subscribers;
mod tables;
#[cfg(test)]
mod tests;
mod tokens;
mod update;
mod wording;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    time::Duration,
};

use streamgrid_access::Tokens;
use streamgrid_model::Schema;
use uuid::Uuid;

use crate::{limits::Limits, planner::Planner};
pub use census::Census;
use departures::Departures;
pub(crate) use nodes::Arrival;
use nodes::Node;
pub use partitions::MAX_ORIGIN_BYTES;
use partitions::Partition;
use producers::Producer;
pub(crate) use producers::Registration;
pub(crate) use records::Draft;
use republishers::Republisher;
pub(crate) use sessions::SessionId;
use streams::Stream;
pub(crate) use streams::Unfit;
pub use streams::foresee_stream;
use subscribers::Consumer;
pub(crate) use tokens::TokenError;

/// How often [`Catalog::tick`] is to be called. Leases are counted in ticks, so a registry that was
/// itself paused does not take every node for dead.
pub(crate) const TICK: Duration = Duration::from_millis(250);

/// How long a node may be silent before its republishers and consumers are planned without.
pub const LEASE: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    limits: Limits,
    /// It is no longer being loaded.
    started: bool,
    revision: u64,
    ticks: u64,
    schema: Schema,
    /// The tables that were dropped last, by their numbers.
    dropped: BTreeMap<u64, Uuid>,
    /// By table.
    planners: HashMap<Uuid, Planner>,
    nodes: BTreeMap<String, Node>,
    /// The greatest of any node that has been forgotten.
    forgotten_incarnation: u64,
    producers: BTreeMap<Uuid, Producer>,
    /// By table and name.
    producer_names: HashMap<(Uuid, String), Uuid>,
    republishers: BTreeMap<Uuid, Republisher>,
    republisher_names: HashMap<String, Uuid>,
    /// The republishers that are being removed.
    stopping: BTreeSet<Uuid>,
    /// By table.
    streams: BTreeMap<Uuid, Stream>,
    /// By producer.
    partitions: BTreeMap<Uuid, Partition>,
    /// The tick at which a node will have run hot for long enough, if one does.
    hot_until: Option<u64>,
    /// The revision at which a node with seats last lost its lease.
    roll_call: u64,
    consumers: BTreeMap<Uuid, Consumer>,
    departures: Departures,
    tokens: Tokens,
    /// A node has said something that [`Self::keep_house`] should not leave until the next tick.
    hurried: bool,
}

impl Catalog {
    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    /// Lets a [`TICK`] pass.
    pub(crate) fn tick(&mut self) {
        self.ticks += 1;
        self.expire_leases();
        self.feel_heat();
    }

    /// Decides what follows from leases and reports. If that cannot be stored, the next call decides it
    /// again. `new_id` names the republishers and producers that have to move.
    pub(crate) fn keep_house(&self, mut new_id: impl FnMut() -> Uuid, draft: &mut Draft) {
        self.tend_republishers(&mut new_id, draft);
        self.tend_streams(new_id, draft);
        self.tend_partitions(draft);
        self.tend_nodes(draft);
    }

    /// Whether there has been a reason to keep house since this was last asked.
    pub(crate) fn take_hurry(&mut self) -> bool {
        mem::take(&mut self.hurried)
    }

    /// The tick at which `duration` from now will have passed.
    fn after(&self, duration: Duration) -> u64 {
        self.ticks + duration.div_duration_f64(TICK).ceil() as u64
    }
}

//! Everything that the registry knows, as a state machine: no socket, no clock.
//!
//! Each change raises the *revision* and is noted in the [outbox](outbox) of the nodes that it
//! concerns, and of no others.

mod departures;
mod describe;
mod nodes;
mod outbox;
mod producers;
mod republishers;
mod subscribers;
mod tables;

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use streamgrid_model::Schema;
use uuid::Uuid;

use crate::planner::Planner;
use departures::Departures;
use nodes::Node;
pub(crate) use nodes::SessionId;
use producers::Producer;
use republishers::Republisher;
use subscribers::Consumer;

/// How often [`Catalog::tick`] is to be called. Leases are counted in ticks, so a registry that was
/// itself paused does not take every node for dead.
pub(crate) const TICK: Duration = Duration::from_millis(250);

/// How long a node may be silent before its republishers and consumers are planned without.
pub const LEASE: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    revision: u64,
    ticks: u64,
    schema: Schema,
    /// By table.
    planners: HashMap<Uuid, Planner>,
    nodes: BTreeMap<String, Node>,
    producers: BTreeMap<Uuid, Producer>,
    /// By table and name.
    producer_names: HashMap<(Uuid, String), Uuid>,
    republishers: BTreeMap<Uuid, Republisher>,
    consumers: BTreeMap<Uuid, Consumer>,
    departures: Departures,
}

impl Catalog {
    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    /// Lets a [`TICK`] pass. `new_id` names the republishers that have to move.
    pub(crate) fn tick(&mut self, new_id: impl FnMut() -> Uuid) {
        self.ticks += 1;
        self.expire_leases();
        self.finish_removals();
        self.place_orphans(new_id);
        self.forget_empty_nodes();
    }

    /// The tick at which `duration` from now will have passed.
    fn after(&self, duration: Duration) -> u64 {
        self.ticks + duration.div_duration_f64(TICK).ceil() as u64
    }
}

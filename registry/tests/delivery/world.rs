//! A grid of three nodes: its subscribers and their plans.

mod agents;
mod check;
mod events;
mod network;

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use streamgrid_engine::Program;
use streamgrid_model::{Batch, Condition, Schema, Table, Timestamp, sql};
use streamgrid_registry::planner::{self, Change, Planner, Role};
use streamgrid_stream::*;
use uuid::Uuid;

use crate::{marks::Heard, partials, subscriber::Subscriber};
use agents::Agent;

/// The column that numbers all rows, in the order in which they were published.
const ID: usize = 3;

struct Consumer {
    /// Whether it must get the rows from before it opened.
    backlog: bool,
    /// The first row published after it opened.
    opened_at: Option<usize>,
    rows: Vec<usize>,
    notices: Vec<Notice>,
    /// Absent if it does not follow event time.
    heard: Option<Heard>,
    /// Present if it takes partials, whose rows have no order.
    program: Option<Program>,
}

pub(crate) struct World {
    seed: u64,
    rng: StdRng,
    now: Timestamp,
    /// Also the source of ids.
    revision: u64,
    buffer: usize,
    table: Arc<Table>,
    planner: Planner,
    logs: BTreeMap<String, SharedLog>,
    agents: BTreeMap<Uuid, Agent>,
    republishers: BTreeMap<Uuid, (Republisher, Condition, SharedLog)>,
    consumers: BTreeMap<Uuid, Consumer>,
    subscribers: BTreeMap<Uuid, Subscriber>,
    published: Vec<(Uuid, Position, Batch)>,
}

fn node(index: usize) -> String {
    format!("n{index}")
}

impl World {
    pub(crate) fn new(seed: u64, retention_bytes: &str, buffer: usize) -> Self {
        let create = format!(
            "CREATE TABLE t (a BIGINT, b TEXT, v BIGINT, id BIGINT, PRIMARY KEY (a, b)) WITH (retention_bytes = '{retention_bytes}')"
        );
        let Ok(sql::Statement::CreateTable { table, .. }) =
            sql::statement(&create, &Schema::default())
        else {
            panic!()
        };
        let table = Arc::new(table);
        Self {
            seed,
            rng: StdRng::seed_from_u64(seed),
            now: Timestamp::default(),
            revision: 0,
            buffer,
            planner: Planner::new(table.clone()),
            logs: (0..3)
                .map(|index| (node(index), Arc::new(Mutex::new(Log::new(table.clone(), None)))))
                .collect(),
            table,
            agents: BTreeMap::new(),
            republishers: BTreeMap::new(),
            consumers: BTreeMap::new(),
            subscribers: BTreeMap::new(),
            published: Vec::new(),
        }
    }

    /// Later republishers sort first, so they take over from equal ones.
    pub(crate) fn add_republisher(&mut self, view: &str, place: usize) {
        let (id, view) = (self.new_id(), sql::view(view, &self.table).unwrap());
        let log = Arc::new(Mutex::new(Log::new(self.table.clone(), Some(view.condition.clone()))));
        let republisher =
            Republisher { id, name: format!("r{}", 9999 - self.revision), node: node(place) };
        self.republishers.insert(id, (republisher, view.condition, log));
        self.subscribe(
            id,
            Role::Republisher,
            Scan::new(id, self.table.clone(), view.expr, None).timed(),
            Start::now(self.now),
        );
    }

    pub(crate) fn add_consumer(&mut self, filter: &str, start: fn(Timestamp) -> Start) -> Uuid {
        let timed = self.rng.random_ratio(2, 3);
        self.add_consumer_with(filter, start, timed, timed && self.revision.is_multiple_of(2))
    }

    pub(crate) fn add_consumer_with(
        &mut self,
        filter: &str,
        start: fn(Timestamp) -> Start,
        timed: bool,
        summarised: bool,
    ) -> Uuid {
        let start = start(self.now);
        let (id, filter) = (self.new_id(), sql::filter(filter, &self.table).unwrap());
        // With small logs, what `earliest` finds depends on when it asks.
        let backlog =
            start == Start::earliest(self.now) && self.table.options.capacity(false) > 1 << 20;
        let heard = timed.then(|| Heard::new(&self.table));
        let program = summarised.then(|| partials::program(&self.table));
        let scan = Scan::new(id, self.table.clone(), filter, Some(vec![ID, self.table.time]));
        let scan = if timed { scan.timed() } else { scan };
        let scan = scan.summarised(program.as_ref().and_then(Program::summary));
        self.consumers.insert(
            id,
            Consumer {
                backlog,
                opened_at: None,
                rows: Vec::new(),
                notices: Vec::new(),
                heard,
                program,
            },
        );
        self.subscribe(id, Role::Consumer, scan, start);
        id
    }

    /// It stops at once, while it is still in others' plans.
    fn remove_republisher(&mut self, id: Uuid) {
        self.subscribers.remove(&id);
        self.planner.remove_subscriber(id);
        self.replan(|planner| planner.remove_republisher(id));
        self.republishers.remove(&id).unwrap().2.lock().close();
    }

    fn new_id(&mut self) -> Uuid {
        self.revision += 1;
        Uuid::from_u128(self.revision.into())
    }

    fn subscribe(&mut self, id: Uuid, role: Role, scan: Scan, start: Start) {
        self.planner.add_subscriber(id, role, Condition::covering(&scan.filter, &self.table));
        let mut subscriber = Subscriber::new(scan, start, self.buffer);
        let legs = self.planner.plan(id).unwrap().legs().map(|leg| self.leg(leg)).collect();
        subscriber.plans.push_back(PlanUpdate {
            revision: self.revision,
            whole: true,
            legs,
            dropped: Vec::new(),
        });
        self.subscribers.insert(id, subscriber);
    }

    fn replan(&mut self, change: impl FnOnce(&mut Planner) -> Vec<Change>) {
        let mut updates = BTreeMap::new();
        for Change { subscriber, source } in change(&mut self.planner) {
            let empty = || PlanUpdate {
                revision: self.revision,
                whole: false,
                legs: Vec::new(),
                dropped: Vec::new(),
            };
            let update = updates.entry(subscriber).or_insert_with(empty);
            match self.planner.plan(subscriber).unwrap().leg(source) {
                Some(leg) => update.legs.push(self.leg(leg)),
                None => update.dropped.push(source),
            }
        }
        for (subscriber, update) in updates {
            self.subscribers.get_mut(&subscriber).unwrap().plans.push_back(update);
        }
    }

    fn leg(&self, leg: &planner::Leg) -> Leg {
        let source = match self.agents.get(&leg.source) {
            Some(agent) => Source::Producer(agent.producer.clone()),
            None => Source::Republisher(self.republishers[&leg.source].0.clone()),
        };
        Leg { source, channels: leg.channels.clone() }
    }
}

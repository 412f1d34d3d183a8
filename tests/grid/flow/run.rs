//! The steps that a scenario is made of.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::mpsc,
    thread,
    time::Duration,
};

use super::{
    agents::{Agents, Schedule},
    consumer::Consumer,
    workload::{Filter, Query, Workload},
};
use crate::harness::{Grid, Server, Source, Topology, eventually};

/// The rounds that go with one change.
const STEP: usize = 28;

/// The time between rounds while a change is under way, so that rows flow all through it.
const PACE: Duration = Duration::from_millis(10);

/// Stands for all the sources of a consumer that may share its legs.
const ANY: &str = "any";

/// Rows, by subscriber and source.
type Traffic = BTreeMap<(String, String), u64>;

pub(super) struct Run<'a> {
    grid: &'a Grid,
    schedules: Vec<Schedule<'a>>,
    agents: Agents<'a>,
    consumers: Vec<Consumer<'a>>,
    pub(super) admin: Admin<'a>,
}

/// Adds and removes republishers, and remembers their views.
pub(super) struct Admin<'a> {
    node: &'a Server,
    table: &'a str,
    views: HashMap<String, Filter>,
}

impl Admin<'_> {
    pub(super) fn add(&mut self, name: &str, view: &Filter, node: &str) {
        let query = format!("SELECT * FROM {} WHERE {}", self.table, view.sql);
        self.node.add_republisher(name, &query, node);
        self.views.insert(name.to_owned(), view.clone());
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.node.remove_republisher(name);
        self.views.remove(name);
    }
}

impl<'a> Run<'a> {
    pub(super) fn new(grid: &'a Grid, workload: &'a Workload) -> Self {
        Self {
            grid,
            schedules: Schedule::all(workload),
            agents: Agents::new(grid, workload),
            consumers: Vec::new(),
            admin: Admin { node: &grid.nodes[0], table: workload.table, views: HashMap::new() },
        }
    }

    pub(super) fn topology(&self) -> Topology {
        self.admin.node.topology()
    }

    /// Starts a consumer that is due every row.
    pub(super) fn subscribe(&mut self, query: &'a Query, from: &str) {
        self.consumers.push(Consumer::start(self.next_node(), self.admin.table, query, from));
    }

    pub(super) fn subscribe_under_flow(&mut self, query: &'a Query, from: &str) {
        let node = self.next_node();
        let mut consumer = self.under_flow(|admin| Consumer::start(node, admin.table, query, from));
        if from == "now" {
            consumer.due_from = self.agents.round;
        }
        self.consumers.push(consumer);
    }

    /// Makes a change while rows flow.
    pub(super) fn under_flow<T>(&mut self, change: impl FnOnce(&mut Admin) -> T) -> T {
        let (changing, changed) = mpsc::sync_channel::<()>(0);
        let agents = &mut self.agents;
        (0..STEP / 4).for_each(|_| agents.publish_round());
        thread::scope(|scope| {
            scope.spawn(move || {
                for _ in STEP / 4..STEP {
                    agents.publish_round();
                    _ = changed.recv_timeout(PACE);
                }
            });
            let outcome = change(&mut self.admin);
            drop(changing);
            outcome
        })
    }

    /// Publishes some rounds into a grid at rest, and checks that each row took its planned route.
    pub(super) fn steadily(&mut self, rounds: usize) {
        let before = self.topology();
        let rounds = self.agents.round..self.agents.round + rounds;
        rounds.clone().for_each(|_| self.agents.publish_round());
        self.check_consumers();

        // Only now is every producer sure to be in the plans.
        let mut wanted = traffic(&before);
        let topology = self.topology();
        for (subscriber, sources, _) in topology.subscribers() {
            for source in self.routes(subscriber, sources, rounds.clone()) {
                *wanted.entry(leg(&topology, subscriber, source)).or_default() += 1;
            }
        }
        eventually(|| {
            let after = self.topology();
            let found = traffic(&after);
            found.keys().chain(wanted.keys()).try_for_each(|leg| {
                let [found, wanted] = [&found, &wanted].map(|it| it.get(leg).map_or(0, |&it| it));
                let again = read_again(&after, leg) - read_again(&before, leg);
                match (wanted..=wanted + again).contains(&found) {
                    true => Ok(()),
                    false => Err(format!("{leg:?}: {found} rows, for {wanted} and {again} again")),
                }
            })
        });
    }

    /// Waits for every consumer to have just what it should of the rounds so far.
    pub(super) fn check_consumers(&self) -> Vec<u64> {
        let check = |consumer: &Consumer| consumer.check(&self.schedules, self.agents.round);
        self.consumers.iter().map(check).collect()
    }

    /// The rows that each consumer has received outside its plan.
    pub(super) fn repaired_by_consumers(&self) -> Vec<u64> {
        let consumers = self.topology().consumers;
        consumers.iter().map(|consumer| consumer.counters.unwrap().repaired).collect()
    }

    /// The rows that anyone has received outside a plan.
    pub(super) fn repaired(&self) -> u64 {
        self.topology().subscribers().map(|(.., counters)| counters.unwrap().repaired).sum()
    }

    /// Publishes the rest, and checks that no consumer has been sent more than it has printed.
    pub(super) fn finish(mut self) {
        self.agents.finish();
        let printed = self.check_consumers();
        let topology = self.topology();
        for (consumer, printed) in self.consumers.iter().zip(printed) {
            let shown = topology.consumers.iter().find(|it| it.name == consumer.name).unwrap();
            assert!(printed > 0);
            assert_eq!(shown.counters.unwrap().rows, printed);
        }
        assert!(topology.subscribers().all(|(.., counters)| counters.unwrap().gaps == 0));
    }

    /// For each row that a subscriber wants, the source that is to bring it: the first republisher
    /// of the plan that has it, or else its producer.
    fn routes<'s>(&'s self, name: &str, plan: &'s [Source], rounds: Range<usize>) -> Vec<&'s str> {
        let views = &self.admin.views;
        let consumer = self.consumers.iter().find(|consumer| consumer.name == name);
        let filter = consumer.map_or_else(|| &views[name], |consumer| &consumer.query.filter);
        let republishers =
            Vec::from_iter(plan.iter().filter_map(|it| views.get_key_value(&it.name)));
        let mut routes = Vec::new();
        for schedule in &self.schedules {
            for row in schedule.rows(rounds.clone()).filter(|row| filter.keeps(row)) {
                let first = republishers.iter().find(|(_, view)| view.keeps(row));
                routes.push(first.map_or(&*schedule.input.name, |(name, _)| name));
            }
        }
        routes
    }

    fn next_node(&self) -> &'a Server {
        &self.grid.nodes[self.consumers.len() % 3]
    }
}

/// The legs that have carried rows.
fn traffic(topology: &Topology) -> Traffic {
    let mut traffic = Traffic::new();
    for (subscriber, sources, _) in topology.subscribers() {
        for source in sources.iter().filter(|source| source.rows > 0) {
            *traffic.entry(leg(topology, subscriber, &source.name)).or_default() += source.rows;
        }
    }
    traffic
}

/// A consumer's legs count as one if it may share them, since it then cannot tell which of two republishers
/// has brought a producer's row.
fn leg(topology: &Topology, subscriber: &str, source: &str) -> (String, String) {
    let node = topology.consumers.iter().find(|it| it.name == subscriber).map(|it| &it.node);
    let may_share = topology.consumers.iter().filter(|it| Some(&it.node) == node).count() > 1;
    (subscriber.into(), if may_share { ANY } else { source }.into())
}

/// The most rows that a leg may have counted twice. A consumer moves to a shared leg seconds after its plan
/// has changed, and then reads again what it was holding back.
fn read_again(topology: &Topology, (subscriber, source): &(String, String)) -> u64 {
    let consumer = topology.consumers.iter().find(|it| it.name == *subscriber && source == ANY);
    consumer.map_or(0, |it| it.counters.unwrap().duplicates)
}

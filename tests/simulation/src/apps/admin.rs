//! The admin, who changes the table and the hierarchy, and watches the counters.

use std::{collections::BTreeMap, time::Duration};

use rand::RngExt;
use streamgrid_proto::{
    endpoint, network,
    v1::{self, admin_service_client::AdminServiceClient},
};
use tonic::{Code, transport::Channel};

use super::{App, STORM};
use crate::{
    check,
    history::Republisher,
    network::address,
    process::{Machine, REGISTRY, name, now, sleep},
    rows::Condition,
};

fn admin(machine: Machine) -> AdminServiceClient<Channel> {
    let endpoint = endpoint(&address(machine), Duration::from_secs(3)).unwrap();
    AdminServiceClient::new(network::dial(&endpoint))
}

impl App {
    pub(super) fn draw_options(&mut self) -> String {
        let sync = ["always", "periodic", "never"][self.random.random_range(0..3)];
        let (seconds, kibibytes) =
            (self.random.random_range(1..10_u32), self.random.random_range(8..16));
        let expires = self.history().expires;
        let (retention, bytes) = match (expires, self.random.random()) {
            (true, true) => {
                let shortest = &mut self.history().retention;
                *shortest = Some(shortest.unwrap_or(u64::MAX).min(u64::from(seconds) * 1000));
                (format!("{seconds} seconds"), "auto".into())
            }
            (true, false) => ("1 hour".into(), format!("{kibibytes} KiB")),
            (false, true) => ("1 hour".into(), "auto".into()),
            (false, false) => ("forever".into(), "auto".into()),
        };
        format!("sync = '{sync}', retention = '{retention}', retention_bytes = '{bytes}'")
    }

    /// Returns whether it is known to have been done.
    pub(super) async fn execute(&mut self, sql: &str) -> bool {
        let machine = self.random.random_range(REGISTRY..self.machines);
        self.history().note(format_args!("the admin says {sql}"));
        let done = async { self.connect(machine).await?.execute(sql).await }.await;
        self.tolerate("the admin", done).is_some()
    }

    pub(super) async fn administer(mut self, _: &str) {
        let (mut columns, mut names) = (0, 0);
        // Each with its place in the history, if it is known to have been added.
        let mut republishers = Vec::new();
        let mut at_once = self.random.random_range(0..5);
        while now() < STORM {
            let (what, done) = match if at_once > 0 { 0 } else { self.random.random_range(0..10) } {
                0..4 => {
                    names += 1;
                    let added = self.add_republisher(format!("r{names}")).await;
                    republishers.push((format!("r{names}"), added));
                    ("republisher added", added.is_some())
                }
                4..7 if !republishers.is_empty() => {
                    let chosen = self.random.random_range(0..republishers.len());
                    let (name, added) = republishers.swap_remove(chosen);
                    ("republisher removed", self.remove_republisher(name, added).await)
                }
                7 => {
                    let sql = format!("ALTER TABLE t SET ({})", self.draw_options());
                    ("options set", self.execute(&sql).await)
                }
                _ => {
                    let sql = format!("ALTER TABLE t ADD COLUMN IF NOT EXISTS x{columns} BIGINT");
                    let done = self.execute(&sql).await;
                    columns += usize::from(done);
                    ("column added", done)
                }
            };
            self.history().count(&format!("change: {what}"), done.into());
            at_once -= 1;
            self.pause(0..if at_once > 0 { 100 } else { 5000 }).await;
        }
    }

    async fn add_republisher(&mut self, republisher: String) -> Option<usize> {
        let view = Condition::draw(&mut self.random, true);
        let node = if self.random.random() { name(self.any_node()) } else { String::new() };
        let sql = format!("SELECT * FROM t WHERE {view}");
        let (asked, request) = (now(), v1::AddRepublisherRequest { name: republisher, sql, node });
        self.history().note(format_args!("the admin sends {request:?}"));
        let answer = admin(self.any_node()).add_republisher(request).await;
        self.answered(answer)?;
        let republishers = &mut self.history().republishers;
        republishers.push(Republisher { view, added: (asked, now()), removed: None });
        Some(republishers.len() - 1)
    }

    async fn remove_republisher(&mut self, name: String, added: Option<usize>) -> bool {
        if let Some(index) = added {
            self.history().republishers[index].removed = Some(now());
        }
        self.history().note(format_args!("the admin removes {name}"));
        let request = v1::RemoveRepublisherRequest { name };
        let answer = admin(self.any_node()).remove_republisher(request).await;
        self.answered(answer).is_some()
    }

    /// Gives up on the producers of the nodes that have been replaced.
    pub(super) async fn remove_producers(mut self) {
        // It never hangs up, or a request that it had given up on could arrive after the node is back.
        let endpoint = endpoint(&address(REGISTRY), Duration::from_hours(1)).unwrap();
        let mut registry = AdminServiceClient::new(network::dial(&endpoint));
        loop {
            self.pause(0..3000).await;
            let Some(node) = self.history().to_remove.first().copied() else { continue };
            let producers = Some(v1::remove_producers_request::Producers::Node(name(node)));
            let answer = registry.remove_producers(v1::RemoveProducersRequest { producers }).await;
            let is_done = answer.as_ref().err().is_none_or(|it| it.code() == Code::NotFound);
            let removed = self.answered(answer).map_or(0, |answer| answer.names.len());
            self.history().count("change: producer removed", removed as u64);
            self.history().to_remove.retain(|&other| other != node || !is_done);
        }
    }

    fn answered<T: std::fmt::Debug>(&self, answer: tonic::Result<tonic::Response<T>>) -> Option<T> {
        let (mut history, answer) = (self.history(), answer.map(tonic::Response::into_inner));
        match &answer {
            Ok(answer) => history.note(format_args!("the admin gets {answer:?}")),
            Err(status) if status.code() == Code::Internal => history.fail(status.to_string()),
            Err(status) => history.note(format_args!("the admin: {}", status.message())),
        }
        answer.ok()
    }

    /// Asks for the counters for ever. They have to balance at all times.
    pub(super) async fn watch(self) {
        let (mut registry, mut known) = (admin(REGISTRY), BTreeMap::new());
        loop {
            sleep(if now() < STORM { 2000 } else { 500 }).await;
            let asked = now();
            let topology = registry.get_topology(v1::GetTopologyRequest { counters: true }).await;
            let Ok(topology) = topology.map(tonic::Response::into_inner) else { continue };
            let mut history = self.history();
            let publishers = topology.publishers.iter().map(|it| (&it.name, &it.node, it.counters));
            let consumers = topology.consumers.iter().map(|it| (&it.name, &it.node, it.counters));
            for (name, node, counters) in publishers.chain(consumers) {
                let Some(counters) = counters else { continue };
                if !check::balances(&counters, !name.starts_with('c')) {
                    history.fail(format!("the counters of {name} do not balance: {counters:?}"));
                }
                let (place, before) =
                    known.insert(name.clone(), (node.clone(), counters)).unwrap_or_default();
                let repaired = counters.repaired.saturating_sub(before.repaired);
                let repeats = counters.duplicates.saturating_sub(before.duplicates);
                history.count("repair: rows read outside the plan", repaired);
                if name.starts_with('p') {
                    history.count("repair: retry recognised", repeats);
                } else if !place.is_empty() && place != *node {
                    history.count("change: republisher moved", 1);
                }
            }
            tracing::trace!("{topology:?}");
            std::hash::Hash::hash(&prost::Message::encode_to_vec(&topology), &mut history.trace);
            history.topology = (asked, topology);
        }
    }
}

//! Several registries over a real etcd, through the loss of either.

mod cluster;
mod tls;
mod tokens;

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use uuid::Uuid;

use crate::harness::{Process, Server, Signal, TICKS, assert_line, equal, eventually};
pub(crate) use cluster::Cluster;

const ALL: &str = "SELECT * FROM ticks";
const SITES: [&str; 2] = ["east", "west"];

/// Two registries, of which the first leads at the start, and two nodes that know both.
struct Replicated {
    nodes: [Server; 2],
    registries: [Server; 2],
    etcd: Cluster,
}

impl Replicated {
    fn start(members: usize) -> Self {
        let etcd = Cluster::start(members);
        let mut first = etcd.registry();
        first.process.await_stderr(&["leading"]);
        let registries = [first, etcd.registry()];
        let addresses = format!("{},{}", registries[1].address, registries[0].address);
        let nodes = ["n1", "n2"]
            .map(|name| Server::start(&["node", "--name", name, "--registry", &addresses]));
        nodes[0].sql(TICKS);
        nodes[0].add_republisher("edge", "SELECT * FROM ticks WHERE site = 'east'", "n1");
        nodes[0].client(&["republisher", "add", "hub", ALL]).exits(0);
        Self { nodes, registries, etcd }
    }

    /// Waits until a table can be created through each node, and says how long that took.
    fn recover(&self, after: &str) {
        let began = Instant::now();
        for node in &self.nodes {
            eventually(|| {
                let create = format!("CREATE TABLE t{} (n BIGINT)", Uuid::new_v4().simple());
                let mut client = node.client(&["sql", &create]);
                client.wait().success().then_some(()).ok_or_else(|| client.stderr())
            });
        }
        eprintln!("admin calls work {:.1?} after {after}", began.elapsed());
    }

    /// Every node, publisher and plan, without the counters.
    fn plans(&self) -> Value {
        eventually(|| {
            let mut topology = self.nodes[0].client(&["topology", "--format", "json"]);
            topology.wait();
            let all: Value =
                serde_json::from_str(&topology.stdout()).map_err(|_| topology.stderr())?;
            Ok(["nodes", "publishers", "consumers"].map(|part| all[part].clone()).into())
        })
    }

    /// Rows flow while the `faults` happen, which are given a way to wait for more of them. Then all have
    /// come once and in order, and no plan has moved.
    fn under_load(&mut self, faults: impl FnOnce(&mut Self, &dyn Fn())) {
        let consumer = self.nodes[1].subscribe(ALL, "now");
        let producers = [0, 1].map(|n| self.nodes[n].ticker(SITES[n]));
        let await_rows = || {
            let count = |site| consumer.stdout().matches(site).count();
            let before = SITES.map(|site| (site, count(site)));
            eventually(|| equal(before.iter().all(|&(site, then)| count(site) > then + 100), true));
        };
        let (last, plans) = thread::scope(|scope| {
            // Dropped by a panic too, so that the load always ends.
            let (running, stopped) = mpsc::sync_channel::<()>(0);
            let producers = &producers;
            let load = scope.spawn(move || {
                let mut last = 0;
                while stopped.recv_timeout(Duration::from_millis(10))
                    == Err(RecvTimeoutError::Timeout)
                {
                    producers.iter().for_each(|producer| producer.tick(last + 1..=last + 5));
                    last += 5;
                }
                last
            });
            await_rows();
            let plans = self.plans();
            faults(self, &await_rows);
            drop(running);
            (load.join().unwrap(), plans)
        });
        eventually(|| equal(self.plans(), plans.clone()));
        assert!(self.registries.iter().all(|it| !it.process.stderr().contains("moving")));
        producers.into_iter().for_each(|producer| _ = producer.exits(0));
        SITES.iter().for_each(|site| consumer.await_ticks(site, 1..=last));
        eprintln!("{} rows came once and in order", 2 * last);

        // A producer that joins now is read from its first row.
        self.nodes[0].publish_all("ticks", "north", "site = 'north'", "n\n1\n2\n");
        consumer.await_ticks("north", 1..=2);
        assert_eq!(consumer.gaps(), [""; 0]);
    }
}

fn refusal(server: &Server, statement: &str) -> Result<String, String> {
    let mut client = server.client(&["sql", statement]);
    if client.wait().success() { Err(client.stdout()) } else { Ok(client.stderr()) }
}

fn await_refusal(server: &Server, reason: &str) {
    eventually(|| match refusal(server, "SHOW TABLES")? {
        found if found.contains(reason) => Ok(()),
        found => Err(found),
    });
}

#[test]
fn the_leading_registry_then_etcds_leader_and_then_the_quorum_are_lost() {
    Replicated::start(3).under_load(|grid, await_rows| {
        grid.registries[0].stop(Signal::KILL);
        grid.recover("the leading registry was killed");
        await_rows();
        grid.registries[0].start_again();

        let first = grid.etcd.leader();
        grid.etcd.members[first].kill();
        grid.recover("etcd's leader was killed");
        await_rows();

        let second = grid.etcd.leader();
        grid.etcd.members[second].kill();
        grid.registries.iter().for_each(|registry| await_refusal(registry, "etcd is out of reach"));
        await_rows();
        grid.etcd.members[second].start();
        grid.recover("a second member was started again");
        await_rows();
    });
}

#[test]
fn a_frozen_leader_of_either_kind_is_left_behind() {
    Replicated::start(3).under_load(|grid, await_rows| {
        grid.registries[0].process.signal(Signal::STOP);
        let waiting = grid.registries[0].client(&["sql", "DROP TABLE ticks"]);
        grid.recover("the leading registry was frozen");
        grid.registries[0].process.signal(Signal::CONT);
        waiting.exits(1);
        await_refusal(&grid.registries[0], &format!("{} leads", grid.registries[1].address));
        await_rows();

        // One of them is the member that the registries use, and one is etcd's leader.
        for member in [0, 1, 2] {
            grid.etcd.members[member].signal(Signal::STOP);
            grid.recover("a member of etcd was frozen");
            grid.etcd.members[member].signal(Signal::CONT);
            await_rows();
        }
    });
}

#[test]
fn a_call_that_is_made_between_two_leaders_waits_for_the_second() {
    let Replicated { mut nodes, mut registries, etcd: _etcd } = Replicated::start(1);
    let refused = refusal(&registries[1], "CREATE TABLE t (n BIGINT)").unwrap();
    assert_line(&refused, &["on standby"]);
    registries[0].stop(Signal::KILL);
    nodes[0].process.await_stderr(&["lost the registry"]);
    nodes[0].sql("CREATE TABLE t (n BIGINT)");
    assert_line(
        &refusal(&registries[1], "CREATE TABLE t (n BIGINT)").unwrap(),
        &["already exists"],
    );
}

#[test]
fn registries_are_restarted_in_turn() {
    Replicated::start(1).under_load(|grid, await_rows| {
        for leader in [0, 1] {
            grid.registries[leader].stop(Signal::TERM);
            grid.recover("the leading registry was stopped");
            grid.registries[leader].start_again();
            await_rows();
        }
    });
}

#[test]
fn heartbeats_counters_and_consumers_stay_out_of_etcd() {
    let grid = Replicated::start(1);
    let [n1, n2] = &grid.nodes;
    let (first, east) = (n2.subscribe(ALL, "now"), n1.ticker("east"));
    east.tick(1..=1);
    first.await_ticks("east", 1..=1);

    // Time has to pass here, for heartbeats and renewals.
    let (revision, began) = (grid.etcd.revision(), Instant::now());
    for n in (2..).take_while(|_| began.elapsed() < Duration::from_secs(3)) {
        let consumer = n2.subscribe(ALL, "now");
        east.tick(n..=n);
        consumer.await_ticks("east", n..=n);
        assert!(n1.topology().publisher("east").counters.is_some());
    }
    assert_eq!(grid.etcd.revision(), revision);
    n1.sql("CREATE TABLE t (n BIGINT)");
    assert_ne!(grid.etcd.revision(), revision);
}

#[test]
fn grids_with_prefixes_of_their_own_share_a_cluster() {
    let etcd = Cluster::start(1);
    let registries = ["/grid", "/grid2"].map(|prefix| {
        let mut registry =
            Server::start(&["registry", "--etcd", &etcd.urls(), "--etcd-prefix", prefix]);
        registry.process.await_stderr(&["leading"]);
        registry.sql(TICKS);
        registry
    });
    assert!(registries.iter().all(|registry| !registry.data().exists()));
}

#[test]
fn a_catalog_in_the_data_directory_is_not_passed_over() {
    let mut registry = Server::registry();
    registry.stop(Signal::TERM);
    let (data, etcd) = (registry.data(), Cluster::start(1));
    let args = ["registry", "--listen", "127.0.0.1:0", "--data", data.to_str().unwrap()];
    let output = Process::start(&[&args[..], &["--etcd", &etcd.urls()]].concat()).exits(1);
    assert_line(&output.stderr, &["it holds a catalog", "catalog export"]);
}

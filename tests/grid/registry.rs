//! The registry through crashes, and what it does about nodes that fail.

use std::fs;

use serde_json::Value;
use tokio::net::TcpSocket;

use crate::harness::{
    Grid, Process, Server, Signal, TICKS, Topology, assert_line, equal, eventually, names,
};

const ALL: &str = "SELECT * FROM ticks";

/// Every node, publisher and plan, without the counters.
fn plans(node: &Server) -> Value {
    node.client(&["topology", "--format", "json"]).exits(0).json()
}

fn await_attached(nodes: &[Server], times: usize) {
    for Server { process, .. } in nodes {
        let count = || process.stderr().matches("attached to the registry again").count();
        eventually(|| equal(count().min(times), times));
    }
}

#[test]
fn a_killed_or_frozen_registry_stops_no_flow_and_moves_no_plan() {
    let Grid { mut nodes, mut registry } = Grid::start(TICKS);
    nodes[0].add_republisher("edge", "SELECT * FROM ticks WHERE site = 'east'", "n1");
    nodes[0].client(&["republisher", "add", "hub", ALL]).exits(0);
    let consumer = nodes[2].subscribe(ALL, "now");
    let (east, west) = (nodes[0].ticker("east"), nodes[1].ticker("west"));
    east.tick(1..=100);
    west.tick(1..=100);
    west.exits(0);
    consumer.await_ticks("east", 1..=100);
    let before = plans(&registry);

    east.tick(101..=3000);
    registry.stop(Signal::KILL);
    east.tick(3001..=6000);
    let west = nodes[1].ticker("west");
    west.tick(101..=200);
    consumer.await_ticks("west", 1..=200);
    consumer.await_ticks("east", 1..=6000);

    // The republishers are in the plans before their nodes have been heard from.
    nodes[..2].iter().for_each(|node| node.process.signal(Signal::STOP));
    registry.start_again();
    let restored = plans(&registry);
    nodes[..2].iter().for_each(|node| node.process.signal(Signal::CONT));
    assert_eq!(restored["publishers"], before["publishers"]);
    await_attached(&nodes, 1);
    eventually(|| equal(plans(&registry), before.clone()));

    registry.process.signal(Signal::STOP);
    east.tick(6001..=9000);
    consumer.await_ticks("east", 1..=9000);
    for node in &mut nodes {
        let lost = || node.process.stderr().matches("lost the registry").count();
        eventually(|| equal(lost().min(2), 2));
    }
    registry.process.signal(Signal::CONT);
    await_attached(&nodes, 2);
    eventually(|| equal(plans(&registry), before.clone()));

    // A producer that joins now is read from its first row.
    nodes[2].publish_all("ticks", "north", "site = 'north'", "n\n1\n2\n");
    consumer.await_ticks("north", 1..=2);
    assert!(consumer.gaps().is_empty());
    assert!(!registry.process.stderr().contains("moving"));
}

#[test]
fn what_was_answered_survives_a_kill_amid_registrations() {
    let mut registry = Server::registry();
    let node = Server::node("n1", &registry);
    node.sql(TICKS);
    node.sql("ALTER TABLE ticks SET (retention = '2 hours')");
    let sites = Vec::from_iter((0..12).map(|n| format!("s{n:02}")));
    let mut agents = Vec::from_iter(sites.iter().map(|site| node.ticker(site)));
    agents.iter().for_each(|agent| agent.tick(1..=3));
    agents.remove(0).exits(0);

    // With the node frozen, only the file can tell the registry.
    node.process.signal(Signal::STOP);
    registry.restart(Signal::KILL);
    let topology: Topology = serde_json::from_value(plans(&registry)).unwrap();
    assert_eq!(topology.publisher("s00").node, "n1");
    assert_line(&registry.sql("SHOW TABLES").stdout, &["ticks", "retention = '2 hours'"]);
    node.process.signal(Signal::CONT);

    // Whether or not a registration that was cut off was stored, it can be made again.
    await_attached(std::slice::from_ref(&node), 1);
    for (mut agent, site) in agents.into_iter().zip(&sites[1..]) {
        agent.close_stdin();
        if !agent.wait().success() {
            assert_line(&agent.stderr(), &["cannot reach the registry"]);
            node.publish_all("ticks", site, &format!("site = '{site}'"), "n\n1\n2\n3\n");
        }
    }
    let consumer = node.subscribe(ALL, "earliest");
    sites.iter().for_each(|site| consumer.await_ticks(site, 1..=3));
}

#[test]
fn a_restored_catalog_takes_its_nodes_in_and_a_damaged_one_is_refused() {
    let mut registry = Server::registry();
    let mut node = Server::node("n1", &registry);
    node.sql(TICKS);
    let file = registry.data().join("catalog.redb");
    registry.stop(Signal::TERM);
    let copy = fs::read(&file).unwrap();
    registry.start_again();
    node.restart(Signal::KILL);
    let consumer = node.subscribe(ALL, "now");
    node.sql("ALTER TABLE ticks ADD late BIGINT");
    let doomed = node.subscribe("SELECT n FROM ticks WHERE late > 0", "now");

    registry.stop(Signal::KILL);
    fs::write(&file, &copy).unwrap();
    registry.start_again();
    node.process.await_stderr(&["attached to the registry again"]);
    node.publish_all("ticks", "east", "site = 'east'", "n\n1\n2\n");
    consumer.await_ticks("east", 1..=2);
    assert_line(&doomed.exits(1).stderr, &["no column `late`"]);

    registry.stop(Signal::TERM);
    fs::write(&file, &copy[..copy.len() / 2]).unwrap();
    let data = registry.data();
    let args = ["registry", "--listen", "127.0.0.1:0", "--data", data.to_str().unwrap()];
    assert_line(&Process::start(&args).exits(1).stderr, &["catalog.redb is damaged"]);
}

#[test]
fn a_dead_nodes_republisher_moves_and_a_pinned_one_waits() {
    let Grid { nodes: [n1, n2, n3], registry } = Grid::start(TICKS);
    n2.client(&["republisher", "add", "hub", ALL]).exits(0);
    n2.add_republisher("edge", "SELECT * FROM ticks WHERE site = 'east'", "n1");
    let (consumer, east) = (n3.subscribe(ALL, "now"), n3.ticker("east"));
    east.tick(1..=100);
    consumer.await_ticks("east", 1..=100);
    let await_places = |edge_state: &str, hub_sources: &str| {
        eventually(|| {
            let topology = registry.topology();
            let (hub, edge) = (topology.publisher("hub"), topology.publisher("edge"));
            equal((&*edge.node, &*edge.state), ("n1", edge_state))?;
            equal(
                (&*hub.node, &*hub.state, &*names(&hub.sources)),
                ("n2", "serving", hub_sources),
            )?;
            equal(names(&topology.consumers[0].sources), "hub")
        });
    };

    n1.process.signal(Signal::STOP);
    east.tick(101..=200);
    await_places("unreachable", "east");
    n1.process.signal(Signal::CONT);
    east.tick(201..=300);
    await_places("serving", "edge");
    east.tick(301..=400);
    consumer.await_ticks("east", 1..=400);
    assert!(consumer.gaps().is_empty());
}

#[test]
fn a_removed_producer_is_no_longer_waited_for() {
    let Grid { nodes: [mut n1, n2, n3], registry: _registry } = Grid::start(TICKS);
    let mut consumer = n3.subscribe(ALL, "now");
    n1.publish_all("ticks", "east", "site = 'east'", "n\n1\n");
    n2.publish_all("ticks", "west", "site = 'west'", "n\n1\n");
    ["east", "west"].iter().for_each(|site| consumer.await_ticks(site, 1..=1));
    let remove = |args: &[&str]| n3.client(&[&["producer", "remove"], args].concat());
    assert_line(&remove(&["wesst"]).exits(1).stderr, &["no producer named wesst", "mean west?"]);

    n1.stop(Signal::KILL);
    consumer.await_stderr(&["the rows of east are delayed"]);
    eventually(|| equal(n3.topology().nodes[0].alive, false));
    assert_line(&remove(&["--node", "n1"]).exits(0).stderr, &["removed producer east"]);
    consumer.await_stderr(&["east", "from its row 2 on"]);
    remove(&["west"]).exits(0);
    let topology = n3.topology();
    assert_eq!((topology.nodes.len(), topology.publishers.len()), (2, 0));

    // Their names are free, on a node that lived on and on one that returns after all.
    n1.start_again();
    n1.publish_all("ticks", "east", "site = 'east'", "n\n2\n");
    n2.publish_all("ticks", "west", "site = 'west'", "n\n2\n");
    ["east", "west"].iter().for_each(|site| consumer.await_ticks(site, 1..=2));
    assert_eq!(n3.topology().publishers.len(), 2);
}

#[test]
fn twin_republishers_form_no_loop_when_one_restarts() {
    let Grid { nodes: [mut n1, _n2, n3], registry } = Grid::start(TICKS);
    let add = |name, node| n3.client(&["republisher", "add", name, ALL, "--on", node]);
    _ = [add("one", "n1"), add("two", "n2")].map(|adding| adding.exits(0));
    let (consumer, east) = (n3.subscribe(ALL, "now"), n3.ticker("east"));
    east.tick(1..=1000);
    consumer.await_ticks("east", 1..=1000);
    n1.restart(Signal::KILL);
    eventually(|| equal(&*registry.topology().publisher("one").state, "serving"));
    east.tick(1001..=2000);
    east.exits(0);
    consumer.await_ticks("east", 1..=2000);

    let rows = |name| {
        let topology = registry.topology();
        assert_eq!(names(&topology.publisher(name).sources), "east");
        topology.publisher(name).counters.map_or(0, |counters| counters.rows)
    };
    // A row that went round would be counted again. The one that restarted may count from there.
    eventually(|| equal((rows("one") >= 1000, rows("two")), (true, 2000)));
    assert!(rows("one") <= 2000 && rows("two") == 2000 && consumer.gaps().is_empty());
}

#[test]
fn an_address_that_refuses_is_named_and_avoided_and_a_wildcard_is_refused() {
    // Bound, so that no other test is given the port, but not listening.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = socket.local_addr().unwrap().to_string();
    let registry = Server::registry();
    let node = ["node", "--name", "hidden", "--registry", &registry.address, "--advertise"];

    let wildcard =
        Process::start(&[&node[..], &["0.0.0.0:7654", "--listen", "127.0.0.1:0"]].concat());
    assert_line(&wildcard.exits(1).stderr, &["0.0.0.0:7654", "--advertise"]);

    let hidden = Server::start(&[&node[..], &[&closed]].concat());
    let n1 = Server::node("n1", &registry);
    n1.sql(TICKS);
    n1.add_republisher("hub", ALL, "hidden");
    let east = n1.ticker("east");
    let mut consumer = n1.subscribe(ALL, "now");
    east.tick(1..=100);
    consumer.await_ticks("east", 1..=100);
    assert_eq!(names(&n1.topology().consumers[0].sources), "east");

    hidden.publish_all("ticks", "west", "site = 'west'", "n\n1\n");
    consumer.await_stderr(&["west", "delayed", &closed]);
}

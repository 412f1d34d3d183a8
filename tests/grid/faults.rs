//! Processes that die or freeze while rows flow.

use crate::harness::{Grid, Process, Server, Signal, TICKS, assert_line, equal, eventually, names};

/// Sends `signal` to `n1`, which has the only republisher and the producer `east`, and checks that
/// the rest carry on. Returns a consumer that has had the ticks of `east` up to 100.
fn lose_a_node(grid: &Grid, signal: Signal) -> Process {
    let [n1, n2, n3] = &grid.nodes;
    n2.client(&["republisher", "add", "hub", "SELECT * FROM ticks"]).exits(0);
    assert_eq!(n2.topology().publisher("hub").node, "n1");
    let mut consumer = n3.subscribe("SELECT * FROM ticks", "now");
    let (east, west) = (n1.ticker("east"), n2.ticker("west"));
    east.tick(1..=100);
    west.tick(1..=100);
    consumer.await_ticks("east", 1..=100);
    consumer.await_ticks("west", 1..=100);

    west.tick(101..=5000);
    n1.process.signal(signal);
    west.tick(5001..=6000);
    consumer.await_ticks("west", 1..=6000);
    consumer.await_stderr(&["the rows of east are delayed"]);

    eventually(|| {
        let topology = n2.topology();
        let alive = topology.nodes.iter().filter(|node| node.alive).map(|node| &*node.name);
        equal(Vec::from_iter(alive), ["n2", "n3"])?;
        equal(&*topology.publisher("east").state, "unreachable")?;
        let hub = topology.publisher("hub");
        equal((&*hub.node, &*hub.state), ("n2", "serving"))?;
        equal(names(&topology.consumers[0].sources), "hub")
    });
    west.tick(6001..=6100);
    consumer.await_ticks("west", 1..=6100);
    eventually(|| equal(n2.topology().consumers[0].sources[0].rows, 100));
    assert!(consumer.gaps().is_empty());
    consumer
}

#[test]
fn a_killed_node_is_planned_around_and_starts_anew() {
    let grid = Grid::start(TICKS);
    let mut consumer = lose_a_node(&grid, Signal::KILL);

    let n1 = Server::node("n1", &grid.registry);
    let east = n1.ticker("east");
    east.tick(101..=200);
    consumer.await_ticks("east", 1..=200);
    consumer.await_stderr(&["the rows of east are no longer delayed"]);
    // Its log is gone, and nobody can know whether that had more rows.
    consumer.await_stderr(&["east", "from its row 101 on"]);
    assert_eq!(consumer.gaps().len(), 1);
}

#[test]
fn a_frozen_node_is_planned_around_and_loses_nothing() {
    let grid = Grid::start(TICKS);
    let mut consumer = lose_a_node(&grid, Signal::STOP);

    let n1 = &grid.nodes[0];
    n1.process.signal(Signal::CONT);
    let east = n1.ticker("east");
    east.tick(101..=200);
    consumer.await_ticks("east", 1..=200);
    consumer.await_stderr(&["the rows of east are no longer delayed"]);
    assert!(consumer.gaps().is_empty());
}

#[test]
fn flows_carry_on_without_the_registry() {
    let Grid { mut nodes, mut registry } = Grid::start(TICKS);
    nodes[0].add_republisher("hub", "SELECT * FROM ticks", "n2");
    let consumer = nodes[2].subscribe("SELECT * FROM ticks", "now");
    let east = nodes[0].ticker("east");
    let mut last = 0;
    let mut assert_flows = || {
        east.tick(last + 1..=last + 100);
        last += 100;
        consumer.await_ticks("east", 1..=last);
    };
    assert_flows();

    registry.process.signal(Signal::STOP);
    assert_flows();
    for node in &mut nodes {
        node.process.await_stderr(&["lost the registry"]);
    }
    assert_flows();

    registry.process.signal(Signal::CONT);
    for node in &mut nodes {
        node.process.await_stderr(&["attached to the registry again"]);
    }
    nodes[0].add_republisher("edge", "SELECT * FROM ticks WHERE site = 'east'", "n1");
    assert_flows();
    assert_eq!(names(&nodes[0].topology().publisher("hub").sources), "edge");

    registry.stop(Signal::TERM);
    assert_flows();
    assert_line(&nodes[0].client(&["topology"]).exits(1).stderr, &["registry", &registry.address]);

    // With no registry to plan a detour, the consumer reads the producer that it has heard of.
    nodes[1].process.signal(Signal::KILL);
    assert_flows();
    assert!(consumer.gaps().is_empty());
}

//! Subscriptions on one node that read other nodes by way of one leg.

use std::collections::BTreeSet;

use crate::harness::{
    Grid, Process, Server, Signal, TICKS, Topology, assert_line, equal, eventually, names,
};

/// Waits until so many subscriptions read the only shared leg, and returns its name.
#[track_caller]
fn await_members(node: &Server, count: usize) -> String {
    eventually(|| {
        let Topology { consumers, shared_legs: legs, .. } = node.topology();
        equal(legs.len(), 1)?;
        let members = consumers.iter().filter(|it| it.shared_leg.as_ref() == Some(&legs[0].name));
        equal(members.count(), count).map(|()| legs[0].name.clone())
    })
}

fn above(node: &Server, least: u64) -> Process {
    node.subscribe(&format!("SELECT site, n FROM ticks WHERE n >= {least}"), "now")
}

#[test]
fn a_row_crosses_a_link_once_however_many_want_it() {
    let Grid { nodes: [n1, _n2, n3], registry: _registry } =
        Grid::start("CREATE TABLE ticks (site TEXT PRIMARY KEY, note TEXT, n BIGINT)");
    let east = n1.ticker("east");
    let mut consumers =
        Vec::from_iter([501, 601, 701, 801].map(|least| (least, above(&n3, least))));
    let first = await_members(&n3, 4);
    east.tick(1..=1000);
    consumers.iter().for_each(|(least, it)| it.await_ticks("east", *least..=1000));

    let topology = n3.topology();
    assert_eq!(topology.publisher("east").counters.unwrap().forwarded, 500);
    let rows = topology.consumers.iter().map(|it| (names(&it.sources), it.sources[0].rows));
    assert_eq!(
        BTreeSet::from_iter(rows),
        [200, 300, 400, 500].map(|rows| ("east".into(), rows)).into()
    );
    assert_line(
        &n3.client(&["topology", "--counters"]).exits(0).stdout,
        &["consumer on n3 via", &first],
    );
    let query = "SELECT site, n FROM ticks WHERE n >= 801";
    let analysis = n3.client(&["explain", "--analyze", query]).exits(0).stdout;
    assert_line(&analysis, &["shared-legs", "one of 4 scans", &first, "200 rows"]);
    assert_line(&analysis, &["grouped-filters", "one of 4 conditions"]);
    let why = n3.client(&["why", query]).exits(0).stdout;
    assert_line(&why, &["by way of", &first]);

    // A newcomer that wants more has the leg widened while rows flow.
    consumers.push((1001, n3.subscribe("SELECT * FROM ticks", "now")));
    let mut last = 1000;
    eventually(|| {
        east.tick(last + 1..=last + 10);
        last += 10;
        equal(n3.topology().shared_legs.iter().any(|it| it.name == first), false)
    });
    await_members(&n3, 5);
    consumers.iter().for_each(|(least, it)| it.await_ticks("east", *least..=last));
    assert!(n3.topology().consumers.iter().all(|it| it.counters.unwrap().repaired == 0));

    consumers.truncate(1);
    eventually(|| equal(n3.topology().shared_legs.len(), 0));
    east.tick(last + 1..=last + 10);
    consumers[0].1.await_ticks("east", 501..=last + 10);
    assert!(consumers[0].1.notices().is_empty());
}

#[test]
fn members_are_exact_through_a_replan_and_kills_and_hear_of_stalls_and_gaps() {
    let Grid { nodes: [mut n1, n2, n3], mut registry } = Grid::start(TICKS);
    let east = n1.ticker("east");
    let mut consumers = [1, 51].map(|least| (least, above(&n3, least)));
    let leg = await_members(&n3, 2);
    east.tick(1..=100);

    n1.add_republisher("hub", "SELECT * FROM ticks", "n2");
    eventually(|| {
        equal(n3.topology().consumers.iter().all(|it| names(&it.sources) == "hub"), true)
    });
    east.tick(101..=200);
    consumers.iter().for_each(|(least, it)| it.await_ticks("east", *least..=200));
    assert_eq!(await_members(&n3, 2), leg);

    east.tick(201..=3000);
    n2.process.signal(Signal::KILL);
    east.tick(3001..=3100);
    consumers.iter().for_each(|(least, it)| it.await_ticks("east", *least..=3100));
    eventually(|| {
        equal(n3.topology().consumers.iter().all(|it| names(&it.sources) == "east"), true)
    });
    await_members(&n3, 2);

    registry.stop(Signal::KILL);
    east.tick(3101..=3200);
    consumers.iter().for_each(|(least, it)| it.await_ticks("east", *least..=3200));
    assert!(consumers.iter().all(|(_, it)| it.gaps().is_empty()));
    registry.start_again();

    drop(east);
    n1.stop(Signal::KILL);
    consumers.iter_mut().for_each(|(_, it)| _ = it.await_stderr(&["the rows of east are delayed"]));
    eventually(|| {
        let status = n3.client(&["status"]).exits(0).stdout;
        equal(status.lines().filter(|line| line.contains("cannot reach east")).count(), 3)
    });
    // With its log gone, nobody can know whether it had more rows.
    let n1 = Server::node("n1", &registry);
    let east = n1.ticker("east");
    east.tick(3201..=3300);
    for (least, consumer) in &mut consumers {
        consumer.await_ticks("east", *least..=3300);
        consumer.await_stderr(&["east", "from its row 3201 on"]);
        assert_eq!(consumer.gaps().len(), 1);
    }
}

#[test]
fn a_laggard_moves_to_a_leg_of_its_own_and_comes_back() {
    const ROWS: u64 = 800;
    // The shared log holds a quarter of that.
    let Grid { nodes: [n1, _n2, n3], registry: _registry } = Grid::start(
        "CREATE TABLE ticks (site TEXT PRIMARY KEY, n BIGINT, padding TEXT)
         WITH (retention_bytes = '32 MiB')",
    );
    let producer = n1.publish("ticks", "east", "site = 'east'");
    producer.write("n,padding\n");
    let (laggard, attentive) = (n3.subscribe("SELECT * FROM ticks", "now"), above(&n3, 1));
    await_members(&n3, 2);
    laggard.signal(Signal::STOP);
    let padding = "x".repeat(32 << 10);
    (1..=ROWS).for_each(|n| producer.write(&format!("{n},{n}{padding}\n")));
    attentive.await_ticks("east", 1..=ROWS);

    laggard.signal(Signal::CONT);
    await_members(&n3, 2);
    eventually(|| {
        equal(n3.topology().consumers.iter().all(|it| it.counters.unwrap().rows == ROWS), true)
    });
    laggard.await_ticks("east", 1..=ROWS);
    assert!(laggard.notices().is_empty());
    assert!(n3.topology().publisher("east").counters.unwrap().forwarded > ROWS);
    await_members(&n3, 2);
}

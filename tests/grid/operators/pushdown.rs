//! Sources that send partials in place of rows.

use super::*;
use crate::harness::{Grid, Signal};

const TOTALS: &str = "SELECT window_start, count(*), sum(load)
    FROM TUMBLE(cpu, ts, INTERVAL '10 minutes') GROUP BY window_start";

/// Has each agent publish ten rows for each of these minutes, with the minute as their value.
fn send_minutes(agents: &[Process], minutes: std::ops::Range<i64>) {
    let rows = Vec::from_iter(minutes.flat_map(|minute| [(minute, minute); 10]));
    agents.iter().for_each(|agent| send(agent, &rows));
}

/// The first windows of three such agents.
fn totals(windows: std::ops::Range<i64>) -> Vec<String> {
    let total = |n: i64| format!("{:02}:{}0,300,{}", n / 6, n % 6, 30 * (100 * n + 45));
    windows.map(total).collect()
}

#[track_caller]
fn await_totals(consumer: &Process, windows: std::ops::Range<i64>) {
    await_lines(consumer, &Vec::from_iter(totals(windows).iter().map(String::as_str)));
}

/// How many rows have come as partials, if the subscription asks for any.
fn summarised(node: &Server) -> Option<u64> {
    let analysis = node.client(&["explain", "--analyze", TOTALS]).exits(0).stdout;
    let (_, figures) = analysis.split_once("count(*), sum(load) in panes of 600s: ")?;
    figures.split(' ').next()?.parse().ok()
}

#[test]
fn windows_stay_exact_while_republishers_come_go_and_die_in_the_middle_of_them() {
    let Grid { nodes: [n1, mut n2, n3], registry: _registry } = Grid::start(CPU);
    let agents = ["a", "b", "c"].map(|host| agent(&n1, "cpu", "load", host));
    send_minutes(&agents, 0..1);
    await_stored(&n1, "cpu", 30);
    let mut consumer = follow(&n3, TOTALS, "earliest");
    let advance = |consumer: &Process, window: i64| {
        send_minutes(&agents, (10 * window - 5).max(1)..10 * window + 5);
        await_totals(consumer, 0..window);
    };
    advance(&consumer, 0);
    advance(&consumer, 1);
    assert!(summarised(&n3) >= Some(300));

    n1.add_republisher("pair", "SELECT * FROM cpu WHERE host < 'c'", "n2");
    advance(&consumer, 2);
    n1.add_republisher("all", "SELECT * FROM cpu", "n1");
    advance(&consumer, 3);
    n1.remove_republisher("all");
    advance(&consumer, 4);
    n2.stop(Signal::KILL);
    advance(&consumer, 5);

    // Its sources go back to partials.
    let (before, mut window) = (summarised(&n3), 5);
    eventually(|| {
        window += 1;
        advance(&consumer, window);
        equal(summarised(&n3) > before, true)
    });
    // Late rows are not held until the next window closes.
    send(&agents[0], &[(1, 1), (2, 1)]);
    consumer.await_stderr(&["came too late"]);
}

#[test]
fn a_resumed_query_reads_rows_and_then_partials_and_a_node_can_do_without() {
    let Grid { nodes: [n1, n2, mut n3], registry: _registry } = Grid::start(CPU);
    let agents = ["a", "b", "c"].map(|host| agent(&n1, "cpu", "load", host));
    send_minutes(&agents, 0..25);
    await_stored(&n1, "cpu", 750);
    let directory = tempfile::tempdir().unwrap();
    let place = directory.path().join("place");
    let options = ["--from", "earliest", "--resume", place.to_str().unwrap()];
    let first = start(&n2, TOTALS, &[&options[..], &["--limit", "2"]].concat()).exits(0);
    assert_eq!(lines(&first.stdout), totals(0..2));

    let (consumer, mut window) = (start(&n2, TOTALS, &options), 2);
    eventually(|| {
        window += 1;
        send_minutes(&agents, 10 * window - 5..10 * window + 5);
        await_totals(&consumer, 2..window);
        equal(summarised(&n2) > Some(0), true)
    });
    assert!(!consumer.stderr().contains("notice"), "{}", consumer.stderr());

    n3.restart_with(&["--disable", "pushdown"]);
    let plain = follow(&n3, TOTALS, "earliest");
    await_totals(&plain, 0..window);
    assert_eq!(summarised(&n3), None);
}

#[test]
fn a_source_that_stops_sends_the_partials_that_it_holds() {
    let Grid { nodes: [n1, mut n2, n3], registry: _registry } = Grid::start(CPU);
    let mut consumer = follow(&n3, TOTALS, "earliest");
    consumer.await_stderr(&["subscribed"]);
    let leaving = ["a", "b"].map(|host| agent(&n2, "cpu", "load", host));
    // The first rows are sent at once.
    for (minutes, stored) in [(0..1, 20), (1..10, 200)] {
        send_minutes(&leaving, minutes);
        await_stored(&n1, "cpu", stored);
    }
    let staying = [agent(&n1, "cpu", "load", "c")];
    send_minutes(&staying, 0..15);
    await_stored(&n1, "cpu", 350);
    n2.stop(Signal::TERM);
    n1.client(&["producer", "remove", "--node", "n2"]).exits(0);
    await_totals(&consumer, 0..1);
}

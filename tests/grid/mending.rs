//! Queries over rows that their producer's node has lost.

use std::{fs, ops::RangeInclusive};

use serde::Deserialize;

use crate::harness::{Grid, Server, Signal, TICKS, assert_line, equal, eventually};

const ALL: &str = "SELECT * FROM ticks";

#[derive(Deserialize)]
struct Tick {
    n: u64,
}

/// The channels `a` and `b` take turns.
fn publish(node: &Server, numbers: RangeInclusive<u64>) {
    let lines = numbers.map(|n| format!("{},{n}\n", ["b", "a"][n as usize % 2]));
    node.publish_all(
        "ticks",
        "agent",
        "site IN ('a', 'b')",
        &format!("site,n\n{}", String::from_iter(lines)),
    );
}

/// The numbers and the notices of a command.
#[track_caller]
fn ask(node: &Server, args: &[&str], status: i32) -> (Vec<u64>, String) {
    let output = node.client(args).exits(status);
    (output.rows().iter().map(|&Tick { n }| n).collect(), output.stderr)
}

fn await_relayed(node: &Server, republisher: &str, rows: u64) {
    eventually(|| {
        equal(node.topology().publisher(republisher).counters.map(|it| it.rows), Some(rows))
    });
}

#[test]
fn damage_is_mended_in_order_from_one_republisher_or_from_several() {
    let Grid { nodes: [mut n1, n2, n3], registry: _registry } = Grid::start(TICKS);
    n1.add_republisher("hub", ALL, "n2");
    for site in ["a", "b"] {
        n1.add_republisher(site, &format!("{ALL} WHERE site = '{site}'"), "n2");
    }
    publish(&n1, 1..=100);
    publish(&n1, 101..=200);
    // This puts the latest row of `b` near the damage.
    let later = String::from_iter((201..=300).map(|n| format!("a,{n}\n")));
    n1.publish_all("ticks", "agent", "site IN ('a', 'b')", &format!("site,n\n{later}"));
    for (republisher, rows) in [("hub", 300), ("a", 200), ("b", 100)] {
        await_relayed(&n2, republisher, rows);
    }
    n1.stop(Signal::TERM);
    let table = fs::read_dir(n1.data().join("logs")).unwrap().next().unwrap().unwrap();
    let segment = table.path().join("producers/000000000000.seg");
    let mut bytes = fs::read(&segment).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&segment, bytes).unwrap();
    n1.start_again();

    for republisher in ["hub", "a"] {
        assert_eq!(ask(&n3, &["query", ALL], 0).0, Vec::from_iter(1..=300));
        assert_eq!(ask(&n3, &["query", ALL, "--latest"], 0).0, [200, 300]);
        let subscribe = ["subscribe", ALL, "--from", "latest", "--limit", "2"];
        assert_eq!(ask(&n3, &subscribe, 0).0, [200, 300]);
        n3.remove_republisher(republisher);
    }
    let (numbers, notices) = ask(&n3, &["query", ALL], 3);
    // Which rows shared the damaged record depends on how they were batched.
    let lost = Vec::from_iter((1..=300).filter(|n| !numbers.contains(n)));
    let (first, last) = (lost[0], lost[lost.len() - 1]);
    assert_eq!(numbers, Vec::from_iter((1..first).chain(last + 1..=300)));
    assert_line(&notices, &[&format!("rows {first} to {last} of agent")]);
}

#[test]
fn after_a_wipe_a_republishers_hole_and_the_unknown_end_are_gaps() {
    let Grid { nodes: [mut n1, mut n2, n3], registry: _registry } = Grid::start(TICKS);
    n1.add_republisher("hub", ALL, "n2");
    publish(&n1, 1..=10);
    await_relayed(&n3, "hub", 10);
    n2.stop(Signal::TERM);
    publish(&n1, 11..=20);
    n2.start_again();
    // Once this has come, the hub's link to the node is open.
    n1.publish_all("ticks", "probe", "site = 'z'", "n\n0\n");
    await_relayed(&n3, "hub", 1);
    publish(&n1, 21..=30);
    await_relayed(&n3, "hub", 11);
    n1.stop(Signal::KILL);
    fs::remove_dir_all(n1.data()).unwrap();
    n1.start_again();
    publish(&n1, 31..=31);

    let sql = "SELECT * FROM ticks WHERE site < 'z'";
    let history = Vec::from_iter((1..=10).chain(21..=31));
    for (args, wanted) in
        [(&["query", sql][..], history), (&["query", sql, "--latest"], vec![30, 31])]
    {
        let (numbers, notices) = ask(&n3, args, 3);
        assert_eq!((numbers, notices.matches("notice: ").count()), (wanted, 2), "{notices}");
        assert_line(&notices, &["rows 11 to 20 of agent"]);
        assert_line(&notices, &["agent had from its row 31 on are gone"]);
    }
}

//! Data directories: what outlives a process, and what is said when something does not.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::harness::{Grid, Process, Server, Signal, TICKS, assert_line, equal, eventually};

const ALL: &str = "SELECT * FROM ticks";

fn publish(node: &Server, numbers: std::ops::RangeInclusive<u64>) {
    let producer = node.ticker("east");
    producer.tick(numbers);
    producer.exits(0);
}

/// The directory of a node's producers, for its one table.
fn producers_log(node: &Server) -> PathBuf {
    let mut tables = fs::read_dir(node.data().join("logs")).unwrap();
    tables.next().unwrap().unwrap().path().join("producers")
}

pub(crate) fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-Rp").args([from, to]).status().unwrap().success());
}

#[test]
fn acknowledged_rows_survive_a_kill_and_a_stop_under_each_policy() {
    for sync in ["always", "periodic", "never"] {
        let registry = Server::registry();
        // Without a name, it takes that of its first start.
        let mut node = Server::start(&["node", "--registry", &registry.address]);
        node.sql(&format!("{TICKS} WITH (sync = '{sync}')"));
        publish(&node, 1..=1000);
        node.restart(Signal::KILL);
        publish(&node, 1001..=2000);
        node.restart(Signal::TERM);
        publish(&node, 2001..=3000);

        let consumer = node.subscribe(ALL, "earliest");
        consumer.await_ticks("east", 1..=3000);
        assert_eq!(consumer.notices(), [""; 0]);
    }
}

/// Field case G, and its kin.
#[test]
fn a_restored_or_wiped_node_repeats_no_position_and_owns_up() {
    for fate in ["copied while running", "copied while stopped", "wiped"] {
        let Grid { nodes: [mut n1, n2, _], registry: _registry } = Grid::start(TICKS);
        let backup = n1.data().with_extension("backup");
        let mut consumer = n2.subscribe(ALL, "now");
        publish(&n1, 1..=100);
        match fate {
            "copied while running" => copy(&n1.data(), &backup),
            "copied while stopped" => {
                n1.stop(Signal::TERM);
                copy(&n1.data(), &backup);
                n1.start_again();
            }
            _ => fs::create_dir(&backup).unwrap(),
        }
        publish(&n1, 101..=200);
        consumer.await_ticks("east", 1..=200);
        assert_eq!(consumer.gaps(), [""; 0]);

        n1.stop(Signal::KILL);
        fs::remove_dir_all(n1.data()).unwrap();
        fs::rename(&backup, n1.data()).unwrap();
        n1.start_again();
        publish(&n1, 201..=250);
        consumer.await_ticks("east", 1..=250);
        consumer.await_stderr(&["east", "are gone"]);

        let mut late = n2.subscribe(ALL, "earliest");
        let kept = (1..=100).filter(|_| fate != "wiped").chain(201..=250);
        eventually(|| equal(late.ticks("east"), Vec::from_iter(kept.clone())));
        late.await_stderr(&["east", "are gone"]);
    }
}

#[test]
fn files_that_are_put_back_in_place_are_recognised() {
    for (signal, replaced) in [(Signal::TERM, false), (Signal::KILL, true)] {
        let registry = Server::registry();
        let mut node = Server::node("n1", &registry);
        node.sql(TICKS);
        publish(&node, 1..=5);
        let backup = node.data().with_extension("backup");
        copy(&node.data(), &backup);
        publish(&node, 6..=10);
        node.stop(signal);
        if replaced {
            fs::remove_dir_all(node.data().join("logs")).unwrap();
        }
        ["logs", "node"].iter().for_each(|name| copy(&backup.join(name), &node.data()));
        node.start_again();
        assert_line(&node.client(&["query", ALL]).exits(3).stderr, &["east", "from its row 6 on"]);
    }
}

#[test]
fn a_node_that_has_been_replaced_stops() {
    let registry = Server::registry();
    let old = Server::node("n1", &registry);
    old.process.signal(Signal::STOP);
    eventually(|| equal(registry.topology().nodes.iter().any(|node| node.alive), false));
    let _new = Server::node("n1", &registry);
    old.process.signal(Signal::CONT);
    assert_line(&old.process.exits(1).stderr, &["error", "n1", "has taken this one's place"]);
}

#[test]
fn damage_is_a_gap_unless_a_republisher_has_the_rows() {
    let Grid { nodes: [mut n1, mut n2, n3], registry: _registry } = Grid::start(TICKS);
    n1.add_republisher("hub", ALL, "n2");
    let segment = producers_log(&n1).join("000000000000.seg");
    // A lone row has a record to itself.
    let ends = [1..=100, 101..=101, 102..=300].map(|numbers| {
        publish(&n1, numbers);
        fs::metadata(&segment).unwrap().len() as usize
    });
    n3.subscribe(ALL, "earliest").await_ticks("east", 1..=300);
    n1.stop(Signal::TERM);
    let mut bytes = fs::read(&segment).unwrap();
    bytes[ends[1] - 1] ^= 1;
    fs::write(&segment, bytes).unwrap();
    n1.start_again();

    // The republisher's copy outlives its process too.
    n2.restart(Signal::KILL);
    eventually(|| equal(&*n3.topology().publisher("hub").state, "serving"));
    publish(&n1, 301..=310);
    let repaired = n3.subscribe(ALL, "earliest");
    repaired.await_ticks("east", 1..=310);
    assert_eq!(repaired.gaps(), [""; 0]);

    n3.remove_republisher("hub");
    let mut consumer = n3.subscribe(ALL, "earliest");
    consumer.await_stderr(&["rows 101 to 101 of east"]);
    eventually(|| equal(consumer.ticks("east"), Vec::from_iter((1..=100).chain(102..=310))));
    let logs = producers_log(&n2).parent().unwrap().to_owned();
    eventually(|| equal(fs::read_dir(&logs).unwrap().count(), 1));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_refuses_rows_and_keeps_the_rest() {
    let node = Server::up();
    // So small that each message begins a segment.
    node.sql(&format!("{TICKS} WITH (retention_bytes = '1 KiB')"));
    publish(&node, 1..=1);
    let next = producers_log(&node).join("000000000001.seg");
    std::os::unix::fs::symlink("/dev/full", next).unwrap();

    let producer = node.ticker("east");
    producer.tick(2..=2);
    assert_line(&producer.exits(1).stderr, &["disk", "is full", "; 1 row not stored"]);
    node.subscribe(ALL, "earliest").await_ticks("east", 1..=1);
}

#[test]
fn a_directory_that_is_in_use_newer_or_anothers_is_refused() {
    let mut node = Server::start(&["up", "--name", "first"]);
    let data = node.data();
    let refusal = |args: &[&str]| {
        let common = ["--listen", "127.0.0.1:0", "--data", data.to_str().unwrap()];
        Process::start(&[args, &common].concat()).exits(1).stderr
    };
    assert_line(&refusal(&["up"]), &["streamgrid-data", "in use by another process"]);
    assert_line(&refusal(&["registry"]), &["in use by another process"]);
    node.stop(Signal::KILL);
    assert_line(&refusal(&["up", "--name", "second"]), &["belongs to node first"]);
    fs::write(data.join("node"), "garbage").unwrap();
    assert_line(&refusal(&["up"]), &["damaged", "--name"]);
    fs::write(data.join("format"), "2\n").unwrap();
    assert_line(&refusal(&["up"]), &["format 2", "newer"]);
}

#[test]
fn a_dropped_table_frees_its_disk_and_memory_leaves_nothing() {
    let node = Server::up();
    node.sql(TICKS);
    publish(&node, 1..=10);
    assert!(producers_log(&node).exists());
    node.sql("DROP TABLE ticks");
    eventually(|| equal(fs::read_dir(node.data().join("logs")).unwrap().count(), 0));

    let node = Server::start(&["up", "--memory"]);
    node.sql(TICKS);
    publish(&node, 1..=10);
    assert!(!node.data().exists());
}

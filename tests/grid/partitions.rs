//! Streams whose partitions move between nodes.

use std::{collections::BTreeSet, fs, ops::Range};

use serde::Deserialize;

use crate::harness::{Grid, Process, Server, Signal, assert_line, equal, eventually};

const CPU: &str = "CREATE TABLE cpu (host TEXT PRIMARY KEY, n BIGINT, ts TIMESTAMP) \
                   WITH (lateness = '0', idle_timeout = '1 hour')";

const HOURLY: &str = "SELECT host, window_start, count(*) AS samples, sum(n) AS total \
                      FROM TUMBLE(cpu, ts, INTERVAL '1 hour') GROUP BY host, window_start";

const HOSTS: usize = 24;

/// A row of `SHOW PARTITIONS`.
#[derive(Debug, Deserialize)]
struct Partition {
    state: String,
    node: String,
    standby: Option<String>,
    copying_to: Option<String>,
    moves: u64,
}

impl Server {
    /// Waits until just these nodes own the partitions, and all are at rest with a standby among them.
    #[track_caller]
    fn await_owners(&self, nodes: &[&str]) -> Vec<Partition> {
        eventually(|| {
            let all = self.sql("SHOW PARTITIONS").rows::<Partition>();
            let is_at_rest = |it: &Partition| {
                let is_paired = it.standby.as_ref().is_some_and(|it| nodes.contains(&&**it));
                it.state == "running" && it.copying_to.is_none() && (is_paired || nodes.len() == 1)
            };
            let owners = BTreeSet::from_iter(all.iter().map(|it| &*it.node));
            match owners.iter().eq(nodes) && all.iter().all(is_at_rest) {
                true => Ok(all),
                false => Err(format!("{all:?}")),
            }
        })
    }
}

/// Publishes a row of each host for each of these quarters of an hour.
fn sample(producer: &Process, quarters: Range<usize>) {
    let row = |n, host| format!("h{host},{n},2024-01-01T{:02}:{:02}:00Z\n", n / 4, n % 4 * 15);
    producer.write(&String::from_iter(quarters.flat_map(|n| (0..HOSTS).map(move |it| row(n, it)))));
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

#[track_caller]
fn await_hours(consumer: &Process, hours: usize) -> String {
    eventually(|| equal(consumer.stdout().lines().count(), hours * HOSTS));
    consumer.stdout()
}

#[test]
fn the_output_is_a_single_nodes_through_a_join_a_pause_and_a_loss() {
    let Grid { nodes: [n1, n2, mut n3], registry } = Grid::start(CPU);
    let sampler = n1.publish("cpu", "sampler", "TRUE");
    sampler.write("host,n,ts\n");
    sample(&sampler, 0..6);
    n1.sql(&format!("CREATE STREAM single WITH (node = 'n1') AS {HOURLY}"));
    let created = n1.sql(&format!("CREATE STREAM split WITH (partitions = 4) AS {HOURLY}"));
    assert_line(&created.stderr, &["in 4 partitions on 3 nodes", "key (host)"]);
    let [single, split] =
        ["single", "split"].map(|it| n1.subscribe(&format!("SELECT * FROM {it}"), "earliest"));
    await_hours(&split, 1);

    // Each change comes with a window half full.
    let mut n4 = Server::node("n4", &registry);
    let moved = n1.await_owners(&["n1", "n2", "n3", "n4"]);
    assert_eq!(moved.iter().map(|it| it.moves).sum::<u64>(), 1);
    sample(&sampler, 6..10);
    await_hours(&split, 2);
    let analysis = n4.client(&["explain", "--analyze", HOURLY]).exits(0).stdout;
    assert_line(&analysis, &["partitions", "of 4 reads", "a standby on n", "moves 1"]);
    assert_line(&analysis, &["key_hash(host) % 4"]);
    let counted = n1.client(&["producer", "list", "--counters", "--format", "csv"]).exits(0).stdout;
    assert_line(&counted, &["split/0", ",open,"]);
    n1.client(&["status"]).exits(0);

    n4.stop(Signal::TERM);
    sample(&sampler, 10..14);
    n1.await_owners(&["n1", "n2", "n3"]);

    // When it wakes, it still has rows to read, and takes itself for an owner.
    n2.process.signal(Signal::STOP);
    sample(&sampler, 14..22);
    await_hours(&split, 5);
    n2.process.signal(Signal::CONT);
    n1.await_owners(&["n1", "n2", "n3"]);

    sample(&sampler, 22..26);
    await_hours(&split, 6);
    n3.stop(Signal::KILL);
    sample(&sampler, 26..34);
    // It waits for the standbys.
    let early = n1.client(&["query", "SELECT * FROM split"]).exits(0).stdout;
    assert!(early.lines().count() >= 6 * HOSTS);
    n1.await_owners(&["n1", "n2"]);

    let wanted = await_hours(&single, 8);
    let late = n2.subscribe("SELECT * FROM split", "earliest");
    for reader in [&split, &late] {
        assert_eq!(sorted(&await_hours(reader, 8)), sorted(&wanted));
        assert_eq!(reader.gaps(), [""; 0]);
    }
    let stored = n2.client(&["query", "SELECT * FROM split"]).exits(0).stdout;
    assert_eq!(sorted(&stored), sorted(&wanted));

    n1.sql("DROP STREAM split");
    assert_line(&split.exits(1).stderr, &["split was dropped"]);
    eventually(|| equal(n1.topology().consumers.len(), 2));
}

#[test]
fn on_one_node_they_begin_together_outlast_restarts_and_own_up_to_a_lost_disk() {
    let mut registry = Server::registry();
    let mut node = Server::node("n1", &registry);
    node.sql(CPU);
    let refused = "CREATE STREAM s WITH (partitions = 2) AS SELECT window_start, count(*) \
                   FROM TUMBLE(cpu, ts, INTERVAL '1 hour') GROUP BY window_start";
    assert_line(&node.client(&["sql", refused]).exits(1).stderr, &["has no key"]);

    let (sampler, input) =
        (node.publish("cpu", "sampler", "TRUE"), node.subscribe("SELECT * FROM cpu", "now"));
    sampler.write("host,n,ts\n");
    sample(&sampler, 0..5);
    await_hours(&input, 5);
    node.sql(&format!("CREATE STREAM split WITH (partitions = 3, start = 'now') AS {HOURLY}"));
    let split = node.subscribe("SELECT samples FROM split", "earliest");
    sample(&sampler, 5..10);
    assert_eq!(await_hours(&split, 1), "{\"samples\":3}\n".repeat(HOSTS));

    node.stop(Signal::KILL);
    registry.restart(Signal::KILL);
    node.start_again();
    sample(&sampler, 10..14);
    assert!(await_hours(&split, 2).ends_with(&"{\"samples\":4}\n".repeat(HOSTS)));
    assert_eq!(split.gaps(), [""; 0]);

    node.stop(Signal::TERM);
    fs::remove_dir_all(node.data()).unwrap();
    node.start_again();
    node.await_owners(&["n1"]);
    assert_line(&node.client(&["query", "SELECT * FROM split"]).exits(3).stderr, &["split/2"]);
}

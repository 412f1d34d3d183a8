//! Subscriptions that go on where an earlier one stopped.

use std::ops::RangeInclusive;

use tempfile::TempDir;

use crate::harness::{Grid, Process, Server, Signal, TICKS, assert_line, equal, eventually};

const ALL: &str = "SELECT * FROM ticks";

/// A resume file.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn start(&self, node: &Server, sql: &str, more: &[&str]) -> Process {
        let file = self.0.path().join("place");
        node.client(&[&["subscribe", sql, "--resume", file.to_str().unwrap()], more].concat())
    }

    /// Runs a subscription until it has had so many rows, and exits with `status`.
    #[track_caller]
    fn take(&self, node: &Server, sql: &str, from: &str, rows: usize, status: i32) -> Process {
        let mut consumer = self.start(node, sql, &["--from", from, "--limit", &rows.to_string()]);
        assert_eq!(consumer.wait().code(), Some(status));
        consumer
    }

    /// Subscribes from now, and leaves before any row has come.
    fn mark(&self, node: &Server) {
        self.start(node, ALL, &[]).await_stderr(&["subscribed"]);
    }
}

fn publish(node: &Server, site: &str, numbers: RangeInclusive<u64>) {
    let ticker = node.ticker(site);
    ticker.tick(numbers);
    ticker.exits(0);
}

fn await_no_producers(node: &Server) {
    eventually(|| equal(node.topology().publishers.len(), 0));
}

#[test]
fn a_limit_cuts_anywhere_and_any_node_goes_on_from_there() {
    let grid = Grid::start(TICKS);
    let [n1, n2, _] = &grid.nodes;
    publish(n1, "east", 1..=3000);
    n1.add_republisher("hub", ALL, "n3");
    publish(n1, "east", 3001..=6000);
    publish(n2, "west", 1..=6000);

    let (place, sql) = (Place::new(), "SELECT site, n FROM ticks WHERE n % 3 = 0");
    let (mut east, mut west) = (Vec::new(), Vec::new());
    for (node, rows) in grid.nodes.iter().cycle().zip([1, 7, 992, 1500, 1, 1498, 1]) {
        let consumer = place.take(node, sql, "earliest", rows, 0);
        east.extend(consumer.ticks("east"));
        west.extend(consumer.ticks("west"));
    }
    let expected = Vec::from_iter((3..=6000).step_by(3));
    assert_eq!((&east, &west), (&expected, &expected));
}

#[test]
fn the_first_token_marks_now_and_later_producers_are_read_from_their_first_row() {
    let grid = Grid::start(TICKS);
    let [n1, n2, n3] = &grid.nodes;
    publish(n1, "east", 1..=5);
    let place = Place::new();
    place.mark(n3);
    publish(n1, "east", 6..=9);
    publish(n2, "west", 1..=3);
    let consumer = place.take(n2, ALL, "now", 7, 0);
    assert_eq!((consumer.ticks("east"), consumer.ticks("west")), (vec![6, 7, 8, 9], vec![1, 2, 3]));
}

#[test]
fn what_expired_during_an_absence_is_reported_once() {
    let node = Server::up();
    node.sql(&format!("{TICKS} WITH (retention = '2 seconds')"));
    let (place, east) = (Place::new(), node.ticker("east"));
    place.mark(&node);
    east.tick(1..=1);
    assert_eq!(place.take(&node, ALL, "now", 1, 0).ticks("east"), [1]);
    east.tick(2..=4);
    east.exits(0);
    publish(&node, "west", 1..=2);
    await_no_producers(&node);

    let mut consumer = place.start(&node, ALL, &[]);
    consumer.await_stderr(&["rows 2 to 4 of east expired"]);
    consumer.await_stderr(&["rows 1 to 2 of west expired"]);
    consumer.signal(Signal::TERM);
    assert_eq!(consumer.exits(3).stdout, "");

    let mut consumer = place.start(&node, ALL, &["--limit", "1"]);
    consumer.await_stderr(&["subscribed"]);
    publish(&node, "north", 1..=1);
    consumer.await_ticks("north", 1..=1);
    consumer.exits(0);
}

#[test]
fn a_snapshot_goes_on_as_of_its_first_moment_and_every_later_row_follows() {
    let grid = Grid::start(TICKS);
    let [n1, n2, n3] = &grid.nodes;
    let sites = Vec::from_iter((0..6).map(|site| format!("s{site}")));
    let round = |n: u64| {
        for (node, name, sites) in [(n1, "a", &sites[..3]), (n2, "b", &sites[3..])] {
            let lines = String::from_iter(sites.iter().map(|site| format!("{site},{n}\n")));
            node.publish_all("ticks", name, "TRUE", &format!("site,n\n{lines}"));
        }
    };
    (1..=2).for_each(round);
    let place = Place::new();
    let mut parts = vec![place.take(n3, ALL, "latest", 2, 0)];
    (3..=4).for_each(round);
    parts.extend(
        [(n1, 2), (n2, 3), (n3, 11)].map(|(node, rows)| place.take(node, ALL, "now", rows, 0)),
    );
    for site in &sites {
        assert_eq!(
            Vec::from_iter(parts.iter().flat_map(|part| part.ticks(site))),
            [2, 3, 4],
            "{site}"
        );
    }
}

#[test]
fn tokens_and_stored_rows_outlast_a_crash_of_the_whole_grid() {
    let mut node = Server::up();
    node.sql(TICKS);
    let (history, latest) = (Place::new(), Place::new());
    node.publish_all("ticks", "agent", "TRUE", "site,n\na,1\nb,1\nc,1\nd,1\n");
    assert_eq!(history.take(&node, ALL, "earliest", 1, 0).ticks("a"), [1]);
    node.restart(Signal::KILL);
    node.publish_all("ticks", "agent", "TRUE", "site,n\nb,2\n");
    assert_eq!(latest.take(&node, ALL, "latest", 1, 0).ticks("a"), [1]);
    node.restart(Signal::KILL);
    node.publish_all("ticks", "agent", "TRUE", "site,n\nc,2\nb,3\n");

    let ticks = |consumer: Process| ["a", "b", "c", "d"].map(|site| consumer.ticks(site));
    let rest = ticks(history.take(&node, ALL, "now", 6, 0));
    assert_eq!(rest, [vec![], vec![1, 2, 3], vec![1, 2], vec![1]]);
    let rest = ticks(latest.take(&node, ALL, "now", 5, 0));
    assert_eq!(rest, [vec![], vec![2, 3], vec![1, 2], vec![1]]);
    let mut query = node.client(&["query", "--latest", ALL]);
    assert!(query.wait().success());
    assert_eq!(ticks(query), [[1], [3], [2], [1]]);
}

#[test]
fn the_rest_of_a_snapshot_that_has_expired_is_a_gap() {
    let node = Server::up();
    node.sql(&format!("{TICKS} WITH (retention_bytes = '64 KiB')"));
    node.publish_all("ticks", "agent", "site < 'd'", "site,n\na,1\na,2\nb,1\nc,1\n");
    let (place, sql) = (Place::new(), "SELECT * FROM ticks WHERE site < 'd'");
    assert_eq!(place.take(&node, sql, "latest", 1, 0).ticks("a"), [2]);
    eventually(|| {
        publish(&node, "noise", 1..=5000);
        equal(node.client(&["query", sql]).exits(0).stdout, "")
    });
    node.publish_all("ticks", "agent", "site < 'd'", "site,n\nc,2\n");
    let consumer = place.take(&node, sql, "latest", 1, 3);
    assert_line(&consumer.stderr(), &["rows 3 to 4 of agent expired"]);
    assert_eq!(consumer.ticks("c"), [2]);
}

#[test]
fn a_start_time_stays_in_force_and_the_query_may_change() {
    let node = Server::up();
    node.sql(TICKS);
    let csv = "n,ts\n1,2021-01-01\n2,2019-01-01\n3,2021-01-01\n4,2019-01-01\n5,2021-01-01\n";
    node.publish_all("ticks", "east", "site = 'east'", csv);
    node.publish_all("ticks", "west", "site = 'west'", "n,ts\n1,2019-01-01\n");
    let place = Place::new();
    assert_eq!(place.take(&node, ALL, "2020-01-01", 1, 0).ticks("east"), [1]);
    let narrower = "SELECT site, n FROM ticks WHERE site = 'east'";
    assert_eq!(place.take(&node, narrower, "earliest", 2, 0).ticks("east"), [3, 5]);
}

#[test]
fn a_token_of_an_earlier_table_is_refused() {
    let node = Server::up();
    node.sql(TICKS);
    let place = Place::new();
    place.mark(&node);
    node.sql("DROP TABLE ticks");
    node.sql(TICKS);
    assert_line(&place.start(&node, ALL, &[]).exits(1).stderr, &["token is for another table"]);
}

#[test]
fn the_end_of_a_producer_outlasts_its_nodes_memory_of_it() {
    let Grid { nodes: [mut n1, n2, _], mut registry } =
        Grid::start(&format!("{TICKS} WITH (retention = '1 second')"));
    let (all, some) = (Place::new(), Place::new());
    let mut readers =
        [(&all, "5"), (&some, "3")].map(|(place, rows)| place.start(&n2, ALL, &["--limit", rows]));
    readers.iter_mut().for_each(|reader| _ = reader.await_stderr(&["subscribed"]));
    publish(&n1, "east", 1..=5);
    readers.into_iter().for_each(|reader| _ = reader.exits(0));
    await_no_producers(&n2);
    // The tombstone goes with the disk.
    n1.stop(Signal::TERM);
    std::fs::remove_dir_all(n1.data()).unwrap();
    registry.restart(Signal::KILL);
    n1.start_again();

    let [whole, mut short] = [&all, &some].map(|place| place.start(&n1, ALL, &[]));
    short.await_stderr(&["rows 4 to 5 of east"]);
    publish(&n1, "west", 1..=1);
    whole.await_ticks("west", 1..=1);
    assert_eq!(whole.notices(), [""; 0]);
    assert_eq!(short.gaps().len(), 1);
}

#[test]
fn a_table_that_was_replaced_while_the_node_was_away_was_dropped() {
    let Grid { nodes: [mut n1, n2, _], registry: _registry } = Grid::start(TICKS);
    let consumer = n1.subscribe(ALL, "now");
    n1.stop(Signal::KILL);
    n2.sql("DROP TABLE ticks");
    n2.sql(TICKS);
    n1.start_again();
    assert_line(&consumer.exits(1).stderr, &["error", "table ticks was dropped"]);
}

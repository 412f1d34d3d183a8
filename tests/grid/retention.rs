//! What happens when rows expire.

use crate::harness::{
    Grid, Process, Proxy, Server, Signal, TICKS, assert_line, equal, eventually, names,
};

#[test]
fn a_producer_keeps_its_name_while_it_has_rows() {
    let grid = Grid::start(TICKS);
    let [n1, n2, n3] = &grid.nodes;
    n1.publish_all("ticks", "agent", "site = 'east'", "n\n1\n2\n");

    for (node, view) in [(n1, "site = 'west'"), (n2, "site = 'east'")] {
        let output = node.publish("ticks", "agent", view).exits(1);
        assert_line(&output.stderr, &["already a producer named agent", "n1", "site = 'east'"]);
    }
    n1.publish_all("ticks", "agent", "site = 'east'", "n\n3\n");
    n3.subscribe("SELECT * FROM ticks", "earliest").await_ticks("east", 1..=3);
}

#[test]
fn a_closed_producer_leaves_once_its_rows_expire() {
    let grid = Grid::start(&format!("{TICKS} WITH (retention = '2 seconds')"));
    let [n1, n2, n3] = &grid.nodes;
    n1.add_republisher("hub", "SELECT * FROM ticks", "n2");
    let consumer = n3.subscribe("SELECT * FROM ticks", "now");
    let open = n1.ticker("north");
    open.tick(1..=1);
    consumer.await_ticks("north", 1..=1);
    n1.publish_all("ticks", "agent", "site = 'east'", "n\n1\n2\n");
    consumer.await_ticks("east", 1..=2);

    // The one that is still open has been silent for longer, and stays.
    eventually(|| equal(names(&n1.topology().publisher("hub").sources), "north"));

    n2.publish_all("ticks", "agent", "site = 'west'", "n\n1\n2\n3\n");
    consumer.await_ticks("west", 1..=3);
    assert!(consumer.gaps().is_empty());
}

#[test]
fn a_producer_that_came_and_went_unseen_is_reported() {
    let grid = Grid::start(&format!("{TICKS} WITH (retention = '1 second')"));
    let [n1, n2, n3] = &grid.nodes;
    n1.add_republisher("hub", "SELECT * FROM ticks", "n2");
    let mut consumer = n3.subscribe("SELECT * FROM ticks", "now");
    n2.process.signal(Signal::STOP);
    n1.publish_all("ticks", "job", "site = 'east'", "n\n1\n2\n3\n");

    // On a slow machine, the detour may come in time for the rows themselves.
    eventually(|| equal(consumer.ticks("east").is_empty() && consumer.gaps().is_empty(), false));
    if consumer.ticks("east") != [1, 2, 3] {
        consumer.await_stderr(&["rows 1 to 3 of job expired"]);
    }
}

/// The range in a notice such as `rows 5 to 9 of east expired or were lost unread`.
fn expired(notice: &str) -> Option<std::ops::RangeInclusive<u64>> {
    let (range, _) = notice.split_once("rows ")?.1.split_once(" of east expired")?;
    let (first, last) = range.split_once(" to ")?;
    Some(first.parse().ok()?..=last.parse().ok()?)
}

#[test]
fn a_stopped_consumer_is_told_just_what_it_missed() {
    /// Rows of 4 KiB: several times what the log and the connections on the way can hold.
    const ROWS: u64 = 6400;
    const BURST: u64 = 64;

    let grid = Grid::start(
        "CREATE TABLE ticks (site TEXT PRIMARY KEY, n BIGINT, padding TEXT)
         WITH (retention_bytes = '1 MiB')",
    );
    let [n1, _, n3] = &grid.nodes;
    n1.add_republisher("hub", "SELECT * FROM ticks", "n2");
    let stopped = n3.subscribe("SELECT * FROM ticks", "now");
    let attentive = n3.subscribe("SELECT site, n FROM ticks", "now");
    stopped.signal(Signal::STOP);

    let producer = n1.publish("ticks", "east", "site = 'east'");
    producer.write("n,padding\n");
    let padding = "x".repeat(4096);
    for n in 1..=ROWS {
        producer.write(&format!("{n},{n}{padding}\n"));
        if n % BURST == 0 {
            eventually(|| equal(attentive.stdout().lines().count() as u64, n));
        }
    }
    attentive.await_ticks("east", 1..=ROWS);
    assert!(attentive.gaps().is_empty());

    stopped.signal(Signal::CONT);
    eventually(|| equal(stopped.ticks("east").last(), Some(&ROWS)));
    let mut numbers = stopped.ticks("east");
    assert!(numbers.is_sorted() && numbers.len() < ROWS as usize);
    numbers.extend(stopped.gaps().iter().flat_map(|notice| expired(notice).expect(notice)));
    numbers.sort();
    assert!(numbers.into_iter().eq(1..=ROWS), "some rows came twice, or went unreported");
}

/// Field case E.
#[test]
fn a_cut_link_loses_only_what_has_expired() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for storage in [&["--memory"][..], &[]] {
        let registry = Server::registry();
        let mut source =
            Server::start(&[&["node", "--registry", &registry.address], storage].concat());
        let link = runtime.block_on(Proxy::start(&source.address));
        source.restart_with(&["--advertise", &link.address]);
        let far = Server::node("far", &registry);
        // Room for about 1,000 rows of 1 kB.
        far.sql("CREATE TABLE ticks (site TEXT PRIMARY KEY, n BIGINT, padding TEXT) WITH (retention_bytes = '1 MiB')");
        let [near, mut consumer] =
            [&source, &far].map(|node| node.subscribe("SELECT site, n FROM ticks", "now"));
        let producer = source.publish("ticks", "east", "site = 'east'");
        producer.write("n,padding\n");
        let publish_unheard = |consumer: &Process, numbers: std::ops::RangeInclusive<u64>| {
            link.cut(false);
            eventually(|| {
                equal(
                    consumer.notices().last().is_some_and(|last| last.contains("are delayed")),
                    true,
                )
            });
            for n in numbers {
                producer.write(&format!("{n},{n:01000}\n"));
                if n % 50 == 0 {
                    near.await_ticks("east", 1..=n);
                }
            }
            link.cut(true);
        };

        publish_unheard(&consumer, 1..=800);
        consumer.await_ticks("east", 1..=800);
        eventually(|| equal(consumer.notices().len(), 2));
        assert_eq!(consumer.gaps(), [""; 0]);

        publish_unheard(&consumer, 801..=2300);
        let lost = expired(&consumer.await_stderr(&["expired"])).unwrap();
        assert!(*lost.start() == 801 && (1200..1500).contains(lost.end()), "{lost:?}");
        let rest = Vec::from_iter((1..=2300).filter(|n| !lost.contains(n)));
        eventually(|| equal(consumer.ticks("east"), &*rest));
    }
}

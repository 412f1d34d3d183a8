//! One-time queries, and subscriptions that begin with stored rows.

use serde::Deserialize;
use streamgrid_model::{Value, wire::encode_row};
use streamgrid_proto::v1::{
    NoticeKind, QueryRequest, QueryResponse, SubscribeRequest, query_response::Response,
    subscribe_service_client::SubscribeServiceClient,
};
use tonic::{Code, Streaming};

use crate::harness::{Grid, Server, Signal, TICKS, assert_line, equal, eventually};

const CPU: &str =
    "CREATE TABLE cpu (site TEXT, host TEXT, load BIGINT, ts TIMESTAMP, PRIMARY KEY (site, host))";

#[derive(Deserialize)]
struct Load {
    host: String,
    load: i64,
}

/// Publishes rows of a host, a load and a second of the day.
fn publish(node: &Server, name: &str, site: &str, rows: &[(&str, i64, u8)]) {
    let lines =
        rows.iter().map(|(host, load, at)| format!("{host},{load},2020-01-01T00:00:{at:02}Z\n"));
    let csv = format!("host,load,ts\n{}", String::from_iter(lines));
    node.publish_all("cpu", name, &format!("site = '{site}'"), &csv);
}

/// Such as `h1=9 h2=3`, sorted.
fn loads(rows: Vec<Load>) -> String {
    let mut rows = Vec::from_iter(rows.iter().map(|row| format!("{}={}", row.host, row.load)));
    rows.sort();
    rows.join(" ")
}

/// The rows and the stderr of a query that has to exit with `status`.
#[track_caller]
fn ask(node: &Server, condition: &str, latest: bool, status: i32) -> (String, String) {
    let sql = format!("SELECT host, load FROM cpu WHERE {condition}");
    let output = node.client(&["query", &sql, "--latest"][..2 + usize::from(latest)]).exits(status);
    (loads(output.rows()), output.stderr)
}

/// Starts a query whose answer is read only when the test wants.
async fn query(node: &Server, sql: &str) -> Streaming<QueryResponse> {
    let client = SubscribeServiceClient::connect(format!("http://{}", node.address)).await;
    let request = QueryRequest { sql: sql.into(), ..Default::default() };
    client.unwrap().query(request).await.unwrap().into_inner()
}

fn await_relayed(node: &Server, republisher: &str, rows: u64) {
    eventually(|| {
        equal(node.topology().publisher(republisher).counters.map(|it| it.rows), Some(rows))
    });
}

#[test]
fn history_has_every_acknowledged_row_in_each_producers_order() {
    let grid = Grid::start(TICKS);
    let [n1, n2, n3] = &grid.nodes;
    assert_eq!(n3.client(&["query", "SELECT * FROM ticks"]).exits(0).stdout, "");
    for (node, site) in [(n1, "east"), (n1, "west"), (n2, "north")] {
        let ticker = node.ticker(site);
        ticker.tick(1..=20_000);
        ticker.exits(0);
    }
    // Rows that keep coming do not keep the query from ending.
    let busy = n2.ticker("north");
    busy.tick(20_001..=25_000);
    let mut query =
        n2.client(&["query", "SELECT site, n FROM ticks WHERE n % 2 = 0 AND site <> 'west'"]);
    busy.tick(25_001..=30_000);
    assert!(query.wait().success());
    assert_eq!(query.ticks("east"), Vec::from_iter((2..=20_000).step_by(2)));
    let north = query.ticks("north");
    assert!(north.len() >= 10_000 && north.iter().zip(1..).all(|(&n, i)| n == 2 * i));
    assert!(query.ticks("west").is_empty());
}

#[test]
fn latest_goes_by_event_time_then_producer_name_then_sequence() {
    let grid = Grid::start(CPU);
    let [n1, n2, n3] = &grid.nodes;
    publish(
        n1,
        "b",
        "x",
        &[("late", 1, 5), ("late", 2, 4), ("name", 1, 5), ("seq", 1, 5), ("seq", 2, 5)],
    );
    publish(n2, "a", "x", &[("late", 3, 3), ("name", 2, 5), ("time", 1, 9)]);
    publish(n1, "c", "x", &[("time", 2, 8)]);
    for node in [n1, n3] {
        assert_eq!(ask(node, "TRUE", true, 0).0, "late=1 name=1 seq=2 time=1");
        assert_eq!(
            ask(node, "host LIKE '%e' AND ts > '2020-01-01T00:00:05Z'", true, 0).0,
            "time=1"
        );
    }
}

/// Field case H.
#[test]
fn a_condition_on_measurements_applies_after_the_latest_row_is_chosen() {
    let mut grid = Grid::start(CPU);
    let [n1, _, n3] = &mut grid.nodes;
    n1.add_republisher("low", "SELECT * FROM cpu WHERE load < 5", "n2");
    publish(n1, "agent", "x", &[("h1", 1, 1), ("h2", 2, 1), ("h1", 9, 2)]);
    assert_eq!(ask(n3, "load < 5", true, 0).0, "h2=2");

    let consumer = n3.subscribe("SELECT host, load FROM cpu WHERE load < 5", "latest");
    publish(n1, "agent", "x", &[("h2", 3, 3)]);
    eventually(|| equal(loads(consumer.rows()), "h2=2 h2=3"));

    // Nor does the republisher stand in for the producer, as it can for history.
    await_relayed(n3, "low", 3);
    n1.stop(Signal::KILL);
    assert_eq!(ask(n3, "load < 5", true, 3).0, "");
    assert_eq!(ask(n3, "load < 5", false, 3).0, "h1=1 h2=2 h2=3");
}

#[test]
fn a_silent_producer_is_named_and_republishers_stand_in() {
    let grid = Grid::start(CPU);
    let [n1, n2, n3] = &grid.nodes;
    publish(n1, "far", "x", &[("h0", 0, 0)]);
    n1.add_republisher("old", "SELECT * FROM cpu", "n2");
    publish(n1, "far", "x", &[("h1", 1, 1)]);
    await_relayed(n3, "old", 1);
    n1.add_republisher("new", "SELECT * FROM cpu", "n3");
    publish(n1, "far", "x", &[("h1", 2, 2), ("h2", 3, 2)]);
    await_relayed(n3, "old", 3);
    publish(n2, "near", "y", &[("h3", 4, 1)]);

    n1.process.signal(Signal::STOP);
    for (latest, expected) in [(false, "h1=1 h1=2 h2=3 h3=4"), (true, "h1=2 h2=3 h3=4")] {
        let (rows, stderr) = ask(n3, "TRUE", latest, 3);
        assert_eq!(rows, expected);
        assert_line(&stderr, &["rows of far may be missing"]);
        assert!(!stderr.contains("near"), "{stderr}");
    }
    assert_eq!(ask(n3, "site = 'y'", false, 0).0, "h3=4");
}

#[test]
fn republishers_that_each_hold_some_channels_stand_in_together() {
    let mut grid = Grid::start(CPU);
    let [n1, _, n3] = &mut grid.nodes;
    n1.add_republisher("front", "SELECT * FROM cpu WHERE host < 'm'", "n2");
    n1.add_republisher("back", "SELECT * FROM cpu WHERE host >= 'm'", "n3");
    publish(n1, "far", "x", &[("a", 1, 1), ("z", 2, 1), ("a", 3, 2), ("z", 4, 2)]);
    await_relayed(n3, "front", 2);
    await_relayed(n3, "back", 2);
    n1.stop(Signal::KILL);
    // Each also has to learn that the other's rows were not for it.
    eventually(|| equal(ask(n3, "TRUE", false, 3).0, "a=1 a=3 z=2 z=4"));
    assert_eq!(ask(n3, "TRUE", true, 3).0, "a=3 z=4");
}

#[tokio::test]
async fn a_republisher_goes_on_from_the_row_at_which_a_node_died() {
    const ROWS: i64 = 600;
    let mut grid = Grid::start("CREATE TABLE wide (site TEXT PRIMARY KEY, n BIGINT, pad TEXT)");
    let [n1, _, n3] = &mut grid.nodes;
    n1.add_republisher("hub", "SELECT * FROM wide", "n2");
    // Far more than can be in flight.
    let csv = String::from_iter((1..=ROWS).map(|n| format!("{n},{n}{}\n", "x".repeat(50_000))));
    n1.publish_all("wide", "far", "site = 'x'", &format!("n,pad\n{csv}"));
    await_relayed(n3, "hub", ROWS as u64);

    let mut answer = query(n3, "SELECT n, pad FROM wide").await;
    let (mut numbers, mut notices) = (Vec::new(), Vec::new());
    while let Some(message) = answer.message().await.unwrap() {
        match message.response.unwrap() {
            Response::Rows(rows) => {
                if numbers.is_empty() {
                    n1.stop(Signal::KILL);
                }
                numbers.extend(rows.rows.iter().map(|row| row.values[0].clone()));
            }
            Response::Notice(notice) => notices.push((notice.kind(), notice.publisher)),
            _ => {}
        }
    }
    assert_eq!(numbers, encode_row((1..ROWS as i32 + 1).map(Value::from)).values);
    assert_eq!(notices, [(NoticeKind::Missing, "far".to_owned())]);
}

#[test]
fn what_expired_before_a_query_is_no_gap_and_what_was_lost_is() {
    let registry = Server::registry();
    let mut node =
        Server::start(&["node", "--memory", "--name", "n", "--registry", &registry.address]);
    node.sql(&format!("{CPU} WITH (retention = '1 second')"));
    node.sql(TICKS);
    let open = node.publish("cpu", "agent", "site = 'x'");
    let mut consumer = node.subscribe("SELECT * FROM cpu", "now");
    open.write("host,load\nh1,1\n");
    consumer.await_stdout(&["h1"]);
    // A row that expires while a query reads it is a gap, so the status is left open here.
    eventually(|| {
        let mut query = node.client(&["query", "SELECT * FROM cpu"]);
        query.wait();
        equal(query.stdout(), "")
    });
    assert_eq!(ask(&node, "TRUE", false, 0).0, "");

    node.publish_all("ticks", "east", "site = 'east'", "n\n1\n");
    node.restart(Signal::KILL);
    for args in
        [&["query", "SELECT * FROM ticks"][..], &["query", "SELECT * FROM ticks", "--latest"]]
    {
        assert_line(&node.client(args).exits(3).stderr, &["east", "are gone"]);
    }
}

#[test]
fn from_latest_joins_the_live_rows_without_gap_or_overlap() {
    let grid = Grid::start(TICKS);
    let [n1, _, n3] = &grid.nodes;
    n1.add_republisher("hub", "SELECT * FROM ticks", "n2");
    n1.publish_all("ticks", "quiet", "site = 'west'", "n\n1\n2\n");
    let ticker = n1.ticker("east");
    ticker.tick(1..=100);
    n3.subscribe("SELECT * FROM ticks", "earliest").await_ticks("east", 1..=100);

    let consumer = n3.client(&["subscribe", "SELECT * FROM ticks", "--from", "latest"]);
    let mut last = 100;
    while !consumer.stderr().contains("subscribed") && last < 200_000 {
        ticker.tick(last + 1..=last + 10);
        last += 10;
    }
    ticker.tick(last + 1..=last + 10);
    let first = eventually(|| consumer.ticks("east").first().copied().ok_or("no row".into()));
    assert!(first >= 100);
    consumer.await_ticks("east", first..=last + 10);
    consumer.await_ticks("west", 2..=2);
    n1.publish_all("ticks", "later", "site = 'north'", "n\n1\n2\n");
    consumer.await_ticks("north", 1..=2);
}

#[test]
fn from_a_time_goes_by_event_time_for_stored_and_live_rows() {
    let node = Server::up();
    node.sql(CPU);
    publish(&node, "agent", "x", &[("h", 1, 9), ("h", 2, 10), ("h", 3, 8), ("h", 4, 11)]);
    let consumer =
        node.subscribe("SELECT * FROM cpu WHERE load = 1 OR load > 1", "2020-01-01T00:00:10Z");
    publish(&node, "agent", "x", &[("h", 5, 7), ("h", 6, 12)]);
    eventually(|| equal(loads(consumer.rows()), "h=2 h=4 h=6"));
}

#[test]
fn an_expression_that_fails_is_named_after_the_rows_before_it() {
    let grid = Grid::start(CPU);
    let [n1, n2, _] = &grid.nodes;
    publish(n1, "agent", "x", &[("a", 5, 1), ("b", 50, 1), ("c", 2, 1), ("d", 0, 1), ("e", 1, 1)]);
    for (sql, rows, expression) in [
        ("SELECT host, 10 / load AS load FROM cpu", "a=2 b=0 c=5", "`10 / load`"),
        ("SELECT host, 1 AS load FROM cpu WHERE 10 / load > 1", "a=1 c=1", "`10 / load > 1`"),
    ] {
        for args in [
            &["query", sql][..],
            &["query", sql, "--latest"],
            &["subscribe", sql, "--from", "earliest"],
        ] {
            let output = n2.client(args).exits(1);
            assert_eq!(loads(output.rows()), rows, "{args:?}");
            assert_line(&output.stderr, &["division by zero", expression, "row 4 of agent"]);
        }
    }
}

#[tokio::test]
async fn dropping_a_table_ends_a_query_that_is_being_read() {
    let node = Server::up();
    node.sql(TICKS);
    let ticker = node.ticker("east");
    ticker.tick(1..=2000);
    ticker.exits(0);
    // The answer is far larger than what can be in flight.
    let sql = format!("SELECT '{}' AS wide FROM ticks", "x".repeat(100_000));
    let mut answer = query(&node, &sql).await;
    node.sql("DROP TABLE ticks");
    let status = loop {
        match answer.message().await {
            Ok(message) => assert!(message.is_some(), "the query ended as if it were complete"),
            Err(status) => break status,
        }
    };
    assert_eq!((status.code(), status.message()), (Code::NotFound, "table ticks was dropped"));
}

#[tokio::test]
async fn a_subscription_past_the_limit_is_refused_until_another_ends() {
    let node = Server::start(&["up", "--max-subscriptions", "256"]);
    node.sql(TICKS);
    let client = SubscribeServiceClient::connect(format!("http://{}", node.address)).await.unwrap();
    let request = SubscribeRequest { sql: "SELECT n FROM ticks".into(), ..Default::default() };
    let subscribe = || {
        let (mut client, request) = (client.clone(), request.clone());
        async move { client.subscribe(request).await }
    };
    let mut open = Vec::new();
    while open.len() < 256 {
        let calls = tokio::task::JoinSet::from_iter((0..64).map(|_| subscribe()));
        open.extend(calls.join_all().await.into_iter().map(Result::unwrap));
    }
    let status = subscribe().await.unwrap_err();
    assert_eq!(status.code(), Code::ResourceExhausted);
    assert_line(status.message(), &["limit of 256 subscriptions"]);

    open.pop();
    let room = async { while subscribe().await.is_err() {} };
    tokio::time::timeout(std::time::Duration::from_secs(60), room).await.unwrap();
}

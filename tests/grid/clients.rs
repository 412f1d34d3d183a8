//! The commands and the library, when their node or its table changes under them.

mod library;
mod resume;

use serde_json::{Value, json};

use crate::harness::{Grid, Server, Signal, TICKS, assert_line, equal, eventually};

/// The column `n` of some JSON Lines.
fn numbers(text: &str) -> Vec<u64> {
    let rows = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    rows.map(|row| row["n"].as_u64().unwrap()).collect()
}

/// The ticks that the grid holds.
#[track_caller]
fn stored(node: &Server) -> Vec<u64> {
    numbers(&node.client(&["query", "SELECT n FROM ticks"]).exits(0).stdout)
}

/// Such as `east open`.
fn producers(node: &Server) -> Vec<String> {
    let rows = node.client(&["producer", "list"]).exits(0).rows::<Value>();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    rows.iter().map(|row| text(&row["name"]) + " " + &text(&row["state"])).collect()
}

#[test]
fn publish_and_subscribe_ride_out_restarts_of_their_node() {
    let mut node = Server::up();
    node.sql(TICKS);
    let consumer = node.subscribe("SELECT * FROM ticks", "now");
    let east = node.ticker("east");
    east.tick(1..=1);
    consumer.await_ticks("east", 1..=1);
    let mut last = 1;
    for signal in [Signal::KILL, Signal::TERM, Signal::KILL] {
        east.tick(last + 1..=last + 20_000);
        node.stop(signal);
        east.tick(last + 20_001..=last + 20_100);
        node.start_again();
        last += 20_100;
        consumer.await_ticks("east", 1..=last);
    }

    let published = east.exits(0).stderr;
    assert_line(&published, &[&format!("published {last} rows")]);
    assert!(consumer.gaps().is_empty(), "{:?}", consumer.gaps());
    consumer.signal(Signal::TERM);
    for said in [published, consumer.exits(0).stderr] {
        assert_line(&said, &["reconnecting", &node.address]);
        assert!(said.lines().filter(|line| *line == "reconnected").count() >= 3, "{said}");
    }
    assert_eq!(stored(&node), Vec::from_iter(1..=last));
}

#[test]
fn the_commands_give_up_on_a_node_that_stays_away() {
    let mut node = Server::up();
    node.sql(TICKS);
    let mut hasty = node.client(&["subscribe", "SELECT * FROM ticks", "--retry-for", "200ms"]);
    hasty.await_stderr(&["subscribed"]);
    let mut patient = node.subscribe("SELECT * FROM ticks", "now");
    let mut producer = node.client(&["publish", "ticks", "--retry-for", "200ms"]);
    producer.write("site,n\neast,1\n");
    hasty.await_ticks("east", 1..=1);
    node.stop(Signal::KILL);

    producer.await_stderr(&["error", "gave up after 200ms", &node.address, "in doubt"]);
    producer.exits(1);
    assert_line(&hasty.exits(1).stderr, &["error", "gave up after 200ms", &node.address]);
    // One that is stopped while it is cut off has not had all the rows there may be.
    patient.await_stderr(&["reconnecting"]);
    patient.signal(Signal::TERM);
    patient.exits(3);
}

#[test]
fn removing_a_dead_nodes_producers_ends_the_wait_for_them() {
    let mut grid = Grid::start(TICKS);
    let [n1, n2, n3] = &mut grid.nodes;
    let mut consumer = n3.subscribe("SELECT * FROM ticks", "now");
    let north = n2.ticker("north");
    north.tick(1..=1);
    for (node, site) in [(&n1, "east"), (&n1, "south"), (&n2, "west")] {
        node.publish_all("ticks", site, &format!("site = '{site}'"), "n\n1\n");
        consumer.await_ticks(site, 1..=1);
    }
    consumer.await_ticks("north", 1..=1);
    eventually(|| {
        equal(producers(n3), ["east closed", "north open", "south closed", "west closed"])
    });

    n1.stop(Signal::KILL);
    consumer.await_stderr(&["the rows of east are delayed"]);
    consumer.await_stderr(&["the rows of south are delayed"]);
    eventually(|| equal(n3.topology().nodes[0].alive, false));
    assert_eq!(
        producers(n3),
        ["east unreachable", "north open", "south unreachable", "west closed"]
    );
    let partial = n3.client(&["query", "SELECT site FROM ticks", "--latest"]).exits(3);
    assert_line(&partial.stderr, &["incomplete", "east, south"]);
    assert_eq!(partial.stdout.lines().count(), 2);

    assert_line(&n3.client(&["producer", "remove", "west2"]).exits(1).stderr, &["west2"]);
    let removed = n3.client(&["producer", "remove", "south"]).exits(0);
    assert_eq!(removed.stderr, "removed producer south\n");
    let removed = n3.client(&["producer", "remove", "--node", "n1"]).exits(0);
    assert_eq!(removed.stderr, "removed producer east\n");
    for site in ["east", "south"] {
        eventually(|| equal(consumer.gaps().iter().any(|gap| gap.contains(site)), true));
    }
    assert_eq!(producers(n3), ["north open", "west closed"]);
    assert_eq!(stored(n3), [1, 1]);
    north.tick(2..=2);
    consumer.await_ticks("north", 1..=2);
    consumer.signal(Signal::TERM);
    consumer.exits(3);
}

/// Field case K.
#[test]
fn a_table_changes_while_rows_flow() {
    let grid = Grid::start(TICKS);
    let [n1, n2, n3] = &grid.nodes;
    n1.add_republisher("hub", "SELECT * FROM ticks", "n2");
    let old = n3.subscribe("SELECT * FROM ticks", "now");
    let mut east = n1.ticker("east");
    east.tick(1..=1);
    old.await_ticks("east", 1..=1);

    n3.sql("ALTER TABLE ticks ADD COLUMN note TEXT");
    let new = n3.subscribe("SELECT site, n, note FROM ticks", "earliest");
    east.tick(2..=2);
    new.await_ticks("east", 1..=2);
    n1.publish_all("ticks", "west", "site = 'west'", "note,n,site\nhello,1,west\n");
    new.await_ticks("west", 1..=1);
    let row = |site, n, note: Option<&str>| json!({"site": site, "n": n, "note": note});
    let rows = [row("east", 1, None), row("east", 2, None), row("west", 1, Some("hello"))];
    assert_eq!(new.rows::<Value>(), rows);

    let refusal = declare_n_as_text(&n1.address);
    assert_eq!(refusal.code(), tonic::Code::InvalidArgument, "{refusal}");
    assert_line(refusal.message(), &["BIGINT", "TEXT"]);
    east.tick(3..=3);
    old.await_ticks("east", 1..=3);
    old.await_ticks("west", 1..=1);
    assert!(!old.stdout().contains("note") && old.notices().is_empty());

    n2.sql("DROP TABLE ticks");
    for consumer in [old, new] {
        assert_line(&consumer.exits(1).stderr, &["ticks", "dropped"]);
    }
    east.tick(4..=4);
    east.await_stderr(&["error", "ticks", "dropped"]);
    east.exits(1);
}

/// Neither the command nor the library can be made to do this.
#[tokio::main(flavor = "current_thread")]
async fn declare_n_as_text(address: &str) -> tonic::Status {
    use streamgrid_proto::v1::{
        DataType, OpenProducer, PublishRequest, publish_request::Request,
        publish_service_client::PublishServiceClient,
    };
    let open = OpenProducer {
        table: "ticks".into(),
        columns: vec!["site".into(), "n".into()],
        types: vec![DataType::Text.into(); 2],
        ..Default::default()
    };
    let request = PublishRequest { request: Some(Request::Open(open)), number: 0 };
    let mut service = PublishServiceClient::connect(format!("http://{address}")).await.unwrap();
    service.publish(tokio_stream::once(request)).await.unwrap_err()
}

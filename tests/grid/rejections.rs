//! A bad row is named by line and column, and holds back no other.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Server, assert_line};

/// Publishes a file that has the hosts `h1` to `h4`, and from `line` on a row outside the view, a
/// NULL key and a wrong type, each two lines after the one before.
fn rejects_three_rows(file: &str, text: &str, line: usize) {
    let node = Server::up();
    node.sql("CREATE TABLE cpu (site TEXT, host TEXT, load DOUBLE, PRIMARY KEY (site, host))");
    let mut consumer = node.client(&["subscribe", "SELECT host, load FROM cpu", "--limit", "5"]);
    consumer.await_stderr(&["subscribed"]);

    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(file);
    fs::write(&path, text).unwrap();
    let (path, view) = (path.to_str().unwrap(), "site = 'a'");
    let output = node.client(&["publish", "cpu", path, "--name", "agent", "--view", view]).exits(3);

    let place = |line, column| format!("line {line}, column {column}:");
    assert_line(&output.stderr, &[&place(line, "site"), "'b'", "view"]);
    assert_line(&output.stderr, &[&place(line + 2, "host"), "NULL"]);
    assert_line(&output.stderr, &[&place(line + 4, "load"), "DOUBLE", "abc"]);
    assert_eq!(output.stderr.matches(", column ").count(), 3, "{}", output.stderr);
    assert_eq!(output.stdout, "");

    // The same producer's next row shows that nothing else was stored.
    node.publish_all("cpu", "agent", view, "host,load\nlast,0\n");
    assert_eq!(
        consumer.exits(0).rows::<Value>(),
        [
            json!({"host": "h1", "load": 1.5}),
            json!({"host": "h2", "load": "NaN"}),
            json!({"host": "h3", "load": null}),
            json!({"host": "h4", "load": 4.0}),
            json!({"host": "last", "load": 0.0}),
        ]
    );
}

#[test]
fn bad_csv_rows_are_named_and_the_rest_arrive() {
    let csv = "\
site,host,load
a,h1,1.5
b,elsewhere,1
a,h2,NaN
a,,1
a,h3,
a,garbled,abc
a,h4,4
";
    rejects_three_rows("cpu.csv", csv, 3);
}

#[test]
fn bad_json_rows_are_named_and_the_rest_arrive() {
    let jsonl = r#"{"site": "a", "host": "h1", "load": 1.5}
{"site": "b", "host": "elsewhere", "load": 1}
{"load": "NaN", "host": "h2"}
{"site": "a", "host": null, "load": 1}
{"site": "a", "host": "h3"}
{"site": "a", "host": "garbled", "load": "abc"}
{"site": "a", "host": "h4", "load": 4}
"#;
    rejects_three_rows("cpu.jsonl", jsonl, 2);
}

#[test]
fn a_row_that_the_node_refuses_keeps_its_line() {
    let node = Server::up();
    node.sql("CREATE TABLE cpu (host TEXT PRIMARY KEY, load DOUBLE)");
    let producer = node.publish("cpu", "agent", "TRUE");
    // Only the node can judge a time, and it counts neither blank lines nor rows that it never got.
    producer.write("host,load,ts\n\nh1,abc,\n");
    producer.write(&"h1,1,\n".repeat(20_000));
    producer.write("h1,1,2200-01-01 00:00:00\nh1,2,\n");

    let output = producer.exits(3);
    assert_line(&output.stderr, &["line 3, column load:"]);
    assert_line(&output.stderr, &["line 20004, column ts:", "max_future"]);
    assert_eq!(node.topology().publisher("agent").counters.unwrap().rows, 20_001);
}

/// Field case J.
#[test]
fn a_key_that_never_repeats_is_stopped_at_its_producer() {
    let node = Server::up();
    node.sql("CREATE TABLE cpu (host TEXT, pid BIGINT, PRIMARY KEY (host, pid)) WITH (max_channels = 10000)");
    let leaky = node.publish("cpu", "leaky", "host = 'a'");
    leaky.write(&format!(
        "pid\n{}1\n",
        String::from_iter((1..=100_000).map(|pid| format!("{pid}\n")))
    ));
    node.publish_all("cpu", "other", "host = 'b'", "pid\n200000\n");
    assert_line(&leaky.exits(3).stderr, &["10002", "pid", "producer leaky", "max_channels, 10000"]);

    // Its known channels carry on too.
    let stored = node.client(&["query", "SELECT pid FROM cpu"]).exits(0).stdout;
    assert_eq!(stored.lines().count(), 10_002);
}

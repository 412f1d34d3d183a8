//! Statements on the schema, and what is said when they are wrong.

use serde_json::{Value, json};

use crate::harness::{Grid, Server, TICKS, assert_line};

fn tables(node: &Server) -> Vec<Value> {
    node.sql("SHOW TABLES").rows::<Value>().iter().map(|table| table["name"].clone()).collect()
}

/// Asserts that a command fails with carets under `place`, and with a hint that has `hint`.
#[track_caller]
fn assert_points_at(node: &Server, args: &[&str], place: &str, hint: &str) {
    let output = node.client(args).exits(1);
    let lines = Vec::from_iter(output.stderr.lines());
    let marked =
        lines.windows(2).find_map(|pair| pair[0].get(pair[1].find('^')?..=pair[1].rfind('^')?));
    assert_eq!(marked, Some(place), "{}", output.stderr);
    assert_line(&output.stderr, &["hint:", hint]);
    assert_eq!(output.stdout, "");
}

#[test]
fn a_table_made_on_one_node_is_seen_on_all() {
    let grid = Grid::start(TICKS);
    let [n1, n2, n3] = &grid.nodes;
    let create =
        "CREATE TABLE cpu (Host VARCHAR PRIMARY KEY, load FLOAT) WITH (retention = '1 day')";
    n2.sql(create);
    assert_eq!(tables(n3), ["cpu", "ticks"]);
    assert_eq!(
        n1.sql("DESCRIBE CPU").rows::<Value>(),
        [
            json!({"name": "host", "type": "TEXT", "key": true, "event_time": false}),
            json!({"name": "load", "type": "DOUBLE", "key": false, "event_time": false}),
            json!({"name": "ts", "type": "TIMESTAMP", "key": false, "event_time": true}),
        ]
    );

    assert_line(&n3.client(&["sql", create]).exits(1).stderr, &["cpu", "already exists"]);
    n3.sql("CREATE TABLE IF NOT EXISTS cpu (other TEXT)");
    n1.sql("DROP TABLE cpu");
    n1.sql("DROP TABLE IF EXISTS cpu");
    assert_eq!(tables(n2), ["ticks"]);
}

#[test]
fn an_error_points_at_its_place_and_suggests_a_way_out() {
    let node = Server::up();
    node.sql(r#"CREATE TABLE ntp ("from" TEXT PRIMARY KEY, latency DOUBLE)"#);
    let quoted = r#""from""#;
    for (args, place, hint) in [
        (&["sql", "DESCRIBE ntpp"][..], "ntpp", "`ntp`"),
        (&["sql", "DROP TABLE ntpp"], "ntpp", "`ntp`"),
        (&["sql", "CREATE TABLE t (host TEXT, PRIMARY KEY (hots))"], "hots", "`host`"),
        (&["sql", "CREATE TABLE t (from TEXT)"], "from", quoted),
        (&["subscribe", "SELECT latancy FROM ntp"], "latancy", "`latency`"),
        (&["subscribe", "SELECT * FROM ntp WHERE from = 'hw'"], "from", quoted),
        (&["explain", "SELECT *\nFROM ntp\nWHERE latancy > 1"], "latancy", "`latency`"),
        (&["republisher", "add", "R", "SELECT * FROM ntpp"], "ntpp", "`ntp`"),
        (&["publish", "ntp", "--view", "from = 'hw'"], "from", quoted),
    ] {
        assert_points_at(&node, args, place, hint);
    }
}

#[test]
fn dropping_a_table_ends_all_that_uses_it() {
    let grid = Grid::start(TICKS);
    let [n1, n2, n3] = &grid.nodes;
    n1.add_republisher("hub", "SELECT * FROM ticks", "n2");
    let consumer = n3.subscribe("SELECT * FROM ticks", "now");
    let producer = n1.ticker("east");
    producer.tick(1..=10);
    consumer.await_ticks("east", 1..=10);

    n2.sql("DROP TABLE ticks");
    assert_line(&consumer.exits(1).stderr, &["ticks", "dropped"]);
    producer.tick(11..=11);
    assert_line(&producer.exits(1).stderr, &["ticks", "dropped"]);
    let topology = n1.topology();
    assert!(topology.publishers.is_empty() && topology.consumers.is_empty(), "{topology:#?}");

    // A new table of that name has none of the old one's rows.
    n2.sql(TICKS);
    let producer = n1.ticker("east");
    producer.tick(21..=30);
    n3.subscribe("SELECT * FROM ticks", "earliest").await_ticks("east", 21..=30);
}

#[test]
fn an_added_column_can_be_used_on_any_node_at_once() {
    let grid = Grid::start(TICKS);
    let [n1, n2, n3] = &grid.nodes;
    n1.add_republisher("hub", "SELECT * FROM ticks", "n2");
    n1.publish_all("ticks", "east", "site = 'east'", "n\n1\n");
    n1.sql("ALTER TABLE ticks ADD COLUMN note TEXT, ADD ok BOOLEAN, SET (retention = '1 day')");
    n3.publish_all("ticks", "west", "site = 'west'", "n,note\n2,new\n");
    n2.add_republisher("plain", "SELECT * FROM ticks WHERE note IS NULL", "n3");
    let rows = |filter| {
        let query = format!("SELECT n, note FROM ticks WHERE {filter}");
        n2.client(&["subscribe", &query, "--from", "earliest", "--limit", "1"])
            .exits(0)
            .rows::<Value>()
    };
    assert_eq!(rows("note IS NULL"), [json!({"n": 1, "note": null})]);
    assert_eq!(rows("note = 'new'"), [json!({"n": 2, "note": "new"})]);
    assert_points_at(n3, &["sql", "ALTER TABLE ticks DROP COLUMN ok"], "DROP", "ADD COLUMN");
}

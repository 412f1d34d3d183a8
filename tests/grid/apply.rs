//! `apply`, and republishers in SQL.

use serde_json::{Value, json};

use crate::harness::{Process, Server, assert_line};

const FILE: &str = "
    CREATE TABLE cpu (site TEXT, host TEXT, load DOUBLE, PRIMARY KEY (site, host));
    CREATE STREAM busy WITH (start = 'now') AS SELECT site, host FROM cpu WHERE load > 0.9;
    CREATE STREAM busy_a AS SELECT * FROM busy WHERE site = 'a';
    CREATE REPUBLISHER \"Site-A\" AS SELECT * FROM cpu WHERE site = 'a';
";

fn apply(server: &Server, file: &str, options: &[&str]) -> Process {
    let mut process = server.client(&[&["apply", "-"], options].concat());
    process.write(file);
    process.close_stdin();
    process
}

/// The first three words of each line.
fn gist(stdout: &str) -> Vec<String> {
    let gist = |line: &str| Vec::from_iter(line.split([' ', ':']).take(3)).join(" ");
    stdout.lines().map(gist).collect()
}

fn each(verbs: [&str; 4]) -> Vec<String> {
    let objects = ["table cpu", "stream busy", "stream busy_a", "republisher Site-A"];
    verbs.iter().zip(objects).map(|(verb, object)| format!("{verb} {object}")).collect()
}

#[test]
fn a_second_run_changes_nothing() {
    let server = Server::up();
    let rehearsal = apply(&server, FILE, &["--dry-run"]).exits(0);
    assert_eq!(Vec::from_iter(rehearsal.stdout.lines()), each(["would create"; 4]));
    assert_eq!(server.sql("SHOW TABLES").stdout, "");

    assert_eq!(gist(&apply(&server, FILE, &[]).exits(0).stdout), each(["created"; 4]));
    let again = apply(&server, FILE, &[]).exits(0);
    assert_eq!(Vec::from_iter(again.stdout.lines()), each(["unchanged"; 4]));
    assert_eq!(again.stderr, "nothing changed\n");
}

#[test]
fn a_changed_file_keeps_rows_and_subscriptions_and_other_objects() {
    let server = Server::up();
    server.sql("CREATE TABLE other (n BIGINT)");
    apply(&server, FILE, &[]).exits(0);
    let mut consumer = server.subscribe("SELECT host FROM cpu WHERE site = 'a'", "now");
    server.publish_all("cpu", "agent", "site = 'a'", "host,load\nbefore,1\n");

    let file = (FILE.replace("load DOUBLE,", "load DOUBLE, heat DOUBLE,"))
        .replace("start = 'now'", "retention = '2 days'")
        .replace("cpu WHERE site = 'a'", "cpu WHERE site IN ('a', 'b')");
    let changed = apply(&server, &file, &[]).exits(0).stdout;
    assert_eq!(gist(&changed), each(["altered", "altered", "unchanged", "altered"]));
    assert_eq!(gist(&apply(&server, &file, &[]).exits(0).stdout), each(["unchanged"; 4]));

    server.publish_all("cpu", "agent", "site = 'a'", "host,heat\nafter,70\n");
    consumer.await_stdout(&["after"]);
    assert_eq!(consumer.rows::<Value>(), [json!({"host": "before"}), json!({"host": "after"})]);
    let tables = server.sql("SHOW TABLES").stdout;
    assert_line(&tables, &["\"busy\"", "retention = '2 days'"]);
    assert_line(&tables, &["other"]);
}

#[test]
fn a_refusal_on_the_last_line_leaves_all_as_it_was() {
    let server = Server::up();
    server.sql("CREATE TABLE net (host TEXT PRIMARY KEY, bytes BIGINT)");
    let file = format!("{FILE}CREATE TABLE net (host TEXT PRIMARY KEY, bytes DOUBLE)");
    let refused = apply(&server, &file, &[]).exits(1);
    assert_line(&refused.stderr, &["stdin:6: table net", "bytes is BIGINT, not DOUBLE"]);
    assert_eq!(server.sql("SHOW TABLES").rows::<Value>().len(), 1);
}

#[test]
fn runs_at_once_all_succeed() {
    let registry = Server::registry();
    let nodes = ["n1", "n2"].map(|name| Server::node(name, &registry));
    let wider = FILE.replace("cpu WHERE site = 'a'", "cpu").replace("load D", "heat INT, load D");
    for (file, created) in [(FILE, 4..=4), (&wider, 0..=1)] {
        let runs = [0, 1, 0, 1].map(|node| apply(&nodes[node], file, &[]));
        let stdout = runs.map(|run| run.exits(0).stdout).concat();
        assert!(created.contains(&stdout.matches("created").count()), "{stdout}");
        assert_eq!(gist(&apply(&nodes[0], file, &[]).exits(0).stdout), each(["unchanged"; 4]));
    }
}

#[test]
fn republishers_are_created_and_dropped_in_sql() {
    let server = Server::start(&["up", "--name", "N1"]);
    server.sql("CREATE TABLE cpu (site TEXT PRIMARY KEY)");
    let create = "CREATE REPUBLISHER IF NOT EXISTS Near WITH (node = 'N1') AS SELECT * FROM cpu";
    assert_eq!(server.sql(create).stderr, "created republisher Near on node N1\n");
    let shown = json!({
        "name": "Near", "state": "serving", "node": "N1", "pinned": true, "table": "cpu", "view": "TRUE"
    });
    assert_eq!(server.sql("SHOW REPUBLISHERS").rows::<Value>(), [shown]);
    assert_eq!(server.sql(create).stderr, "republisher Near already exists\n");

    let misspelt = server.client(&["sql", "DROP REPUBLISHER near"]).exits(1);
    assert_line(&misspelt.stderr, &["did you mean Near?"]);
    let dropped =
        server.sql("DROP REPUBLISHER Near; SHOW REPUBLISHERS; DROP REPUBLISHER IF EXISTS Near");
    assert_eq!(dropped.stdout, "");
    assert_eq!(dropped.stderr, "dropped republisher Near\nthere is no republisher Near\n");
}

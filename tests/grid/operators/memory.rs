//! `--memory-budget`, and queries that prefer approximate results to none.

use super::*;
use crate::harness::{Signal, assert_line};

const SHED: &str = "WITH (on_low_memory = 'shed')";

const BY_LOAD: &str = "SELECT load, count(*) AS n, window_start \
    FROM TUMBLE(cpu, ts, INTERVAL '10 minutes') GROUP BY load, window_start";

/// More groups than fit into a MiB.
const GROUPS: i64 = 10_000;

fn node(option: &str, size: &str) -> Server {
    // Its sources would hold the open windows in its place.
    let node = Server::start(&["up", "--memory", "--disable", "pushdown", option, size]);
    node.sql(CPU);
    node
}

fn burst(agent: &Process, minute: i64, groups: i64) {
    send(agent, &Vec::from_iter((0..groups).map(|n| (minute, n))));
}

#[test]
fn an_idle_large_query_gives_way_to_a_small_one_that_grows() {
    let node = node("--memory-budget", "4MiB");
    node.sql(ALERTS);
    let by_level = "SELECT count(*) FROM (SELECT level, window_start AS start \
        FROM TUMBLE(alerts, ts, INTERVAL '10 minutes') GROUP BY level, window_start) GROUP BY start";
    let [large, small] = [BY_LOAD, by_level].map(|sql| follow(&node, sql, "now"));
    let (a, alerts) = (agent(&node, "cpu", "load", "a"), agent(&node, "alerts", "level", "a"));
    burst(&a, 0, 22_000);
    let analysis = eventually(|| {
        let text = node.client(&["explain", "--analyze", BY_LOAD]).exits(0).stdout;
        if text.contains("22000 in, 0 out") { Ok(text) } else { Err(text) }
    });
    assert_line(&analysis, &["memory", "holds 3.", "in a budget of 4.0 MiB"]);

    burst(&alerts, 0, 2 * GROUPS);
    assert_line(&large.exits(1).stderr, &["budget of 4.0 MiB", "its share", "--memory-budget"]);
    send(&alerts, &[(10, 0)]);
    await_lines(&small, &["20000"]);
}

#[test]
fn a_query_that_sheds_says_when_it_is_approximate_also_after_a_resume() {
    let (node, directory) = (node("--query-memory", "1MiB"), tempfile::tempdir().unwrap());
    let (sql, file) = (format!("{BY_LOAD} {SHED}"), directory.path().join("place"));
    let subscribe = || start(&node, &sql, &["--resume", file.to_str().unwrap()]);
    node.sql(&format!("CREATE STREAM loads AS {sql}"));
    let mut first = subscribe();
    first.await_stderr(&["subscribed"]);
    let a = agent(&node, "cpu", "load", "a");
    burst(&a, 0, GROUPS);
    first.await_stderr(&["approximate for lack of memory", "keeps 1 in 2 of its groups"]);
    let analysis = node.client(&["explain", "--analyze", &sql]).exits(0).stdout;
    assert_line(&analysis, &["memory", "a share of 1.0 MiB", "approximate: ", "of its groups"]);
    burst(&a, 1, GROUPS);
    send(&a, &[(10, 0)]);
    first.await_stdout(&[",2,"]);
    first.signal(Signal::TERM);
    let rows = lines(&first.exits(3).stdout);
    assert!(rows.len() < GROUPS as usize / 2 && rows.iter().all(|it| it.ends_with(",2,00:00")));

    let mut second = subscribe();
    second.await_stderr(&["approximate for lack of memory", "goes on"]);
    let mut now = 10;
    eventually(|| {
        now += 20;
        send(&a, &[(now, 0)]);
        equal(second.stderr().contains("exact again"), true)
    });
    burst(&a, now + 10, 100);
    send(&a, &[(now + 20, 0)]);
    let window = minute(now + 10).to_string();
    let last = || second.stdout().lines().filter(|it| it.ends_with(&window)).count();
    eventually(|| equal(last(), 100));

    let streams = eventually(|| match node.sql("SHOW STREAMS").stdout {
        text if text.contains("approximate") => Ok(text),
        text => Err(text),
    });
    assert_line(&streams, &["loads", "running"]);
    node.client(&["query", "SELECT count(*) FROM loads"]).exits(3);

    assert_line(&node.client(&["query", &sql]).exits(3).stderr, &["approximate"]);
    assert_line(&node.client(&["query", BY_LOAD]).exits(1).stderr, &["--query-memory"]);
    let answer = node.get("/api/query", &[("sql", &sql)]).expect(200).json();
    assert_eq!(answer["notices"][0]["kind"], "approximate");
    assert_eq!(answer["complete"], false);
}

#[test]
fn a_window_shrinks_and_what_can_change_is_not_resumed_from_there() {
    let (node, directory) = (node("--query-memory", "1MiB"), tempfile::tempdir().unwrap());
    let sql =
        "SELECT count(DISTINCT load) FROM cpu [RANGE 64 MINUTES] WITH (on_low_memory = 'shrink')";
    let file = directory.path().join("place");
    let subscribe = || start(&node, sql, &["--resume", file.to_str().unwrap()]);
    let mut first = subscribe();
    first.await_stderr(&["subscribed"]);
    let a = agent(&node, "cpu", "load", "a");
    for minute in 0..20 {
        send(&a, &Vec::from_iter((0..1000).map(|n| (minute, minute * 1000 + n))));
    }
    first.await_stderr(&["approximate", "`Window RANGE 3840s` is shrunk to"]);
    // The token comes with the rows, so wait for some that follow the notice.
    send(&a, &[(20, -1), (21, -1)]);
    first.await_stdout(&["001"]);
    first.signal(Signal::TERM);
    first.exits(3);
    assert_line(&subscribe().exits(1).stderr, &["cannot be resumed", "subscribe afresh"]);

    let plain = format!("SELECT * FROM cpu {SHED}");
    assert_line(&start(&node, &plain, &[]).exits(1).stderr, &["can do nothing"]);
}

#[test]
fn a_result_that_can_change_is_not_resumed_where_its_replay_would_have_to_shed() {
    let (roomy, directory) = (node("--query-memory", "64MiB"), tempfile::tempdir().unwrap());
    let tight = Server::start(&[
        "node",
        "--memory",
        "--query-memory",
        "1MiB",
        "--registry",
        &roomy.address,
    ]);
    let sql = format!("SELECT load, count(*) FROM cpu GROUP BY load {SHED}");
    let a = agent(&roomy, "cpu", "load", "a");
    burst(&a, 0, GROUPS);
    send(&a, &[(1, 0)]);
    let file = directory.path().join("place");
    let options = ["--from", "earliest", "--resume", file.to_str().unwrap(), "--limit", "10000"];
    start(&roomy, &sql, &options).exits(0);
    let resumed = start(&tight, &sql, &options).exits(1);
    assert_line(&resumed.stderr, &["no longer fits", "subscribe afresh"]);
    assert_eq!(lines(&resumed.stdout), [""; 0]);
}

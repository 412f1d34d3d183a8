//! Queries with windows, groups and joins, through real nodes.
//!
//! Event times are minutes apart and long past. So only a published row moves a window, and not the few
//! seconds for which time may follow the clock while every producer is closed.

mod backlog;
mod eddies;
mod functions;
mod joins;
mod limits;
mod memory;
mod once;
mod pushdown;
mod resume;
mod scheduling;
mod sharing;
mod signals;
mod windows;

use streamgrid_model::Timestamp;

use crate::harness::{Process, Server, equal, eventually};

const CPU: &str = "CREATE TABLE cpu (host TEXT PRIMARY KEY, load BIGINT, note TEXT, ts TIMESTAMP)
    WITH (lateness = '0 seconds', idle_timeout = '1 hour')";

const ALERTS: &str = "CREATE TABLE alerts (host TEXT PRIMARY KEY, level BIGINT, ts TIMESTAMP)
    WITH (lateness = '0 seconds', idle_timeout = '1 hour')";

const SUMS: &str = "SELECT window_start, host, sum(load) AS total
    FROM TUMBLE(cpu, ts, INTERVAL '10 minutes') GROUP BY window_start, host";

/// So many seconds into 2020.
fn second(n: i64) -> Timestamp {
    Timestamp::from_nanos((1_577_836_800 + n) * 1_000_000_000)
}

fn minute(n: i64) -> Timestamp {
    second(60 * n)
}

/// Starts a host's producer in a table whose one measurement is `column`.
fn agent(node: &Server, table: &str, column: &str, host: &str) -> Process {
    let agent = node.publish(table, &format!("{table}-{host}"), &format!("host = '{host}'"));
    agent.write(&format!("ts,{column}\n"));
    agent
}

/// Has an [`agent`] publish rows of a minute and a value.
fn send(agent: &Process, rows: &[(i64, i64)]) {
    agent.write(&String::from_iter(rows.iter().map(|&(at, n)| format!("{},{n}\n", minute(at)))));
}

/// Stores rows of `cpu`, from a producer that is then closed.
fn store(node: &Server, host: &str, rows: &[(i64, i64)]) {
    let agent = agent(node, "cpu", "load", host);
    send(&agent, rows);
    agent.exits(0);
}

/// Waits until a table has so many rows.
#[track_caller]
fn await_stored(node: &Server, table: &str, rows: usize) {
    let count = format!("SELECT count(*) FROM {table}");
    eventually(|| equal(ask(node, &count), [rows.to_string()]));
}

/// The rows of some CSV, with the times of the first day cut down to `HH:MM`.
fn lines(csv: &str) -> Vec<String> {
    csv.lines().skip(1).map(|line| line.replace("2020-01-01T", "").replace(":00Z", "")).collect()
}

#[track_caller]
fn ask(node: &Server, sql: &str) -> Vec<String> {
    lines(&node.client(&["query", sql, "--format", "csv"]).exits(0).stdout)
}

fn start(node: &Server, sql: &str, options: &[&str]) -> Process {
    node.client(&[&["subscribe", sql, "--format", "csv"], options].concat())
}

#[track_caller]
fn follow(node: &Server, sql: &str, from: &str) -> Process {
    let mut consumer = start(node, sql, &["--from", from]);
    consumer.await_stderr(&["subscribed"]);
    consumer
}

/// Waits until a consumer has had just these rows.
#[track_caller]
fn await_lines(consumer: &Process, wanted: &[&str]) {
    let found = eventually(|| match lines(&consumer.stdout()) {
        found if found.len() >= wanted.len() => Ok(found),
        found => Err(format!("found {found:?}, wanted {wanted:?}")),
    });
    assert_eq!(found, wanted);
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

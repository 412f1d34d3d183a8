//! Runs the cases through the binary: on one node, and on three with republishers.

use std::{iter, time::Duration};

use serde_json::{Map, Value};
use streamgrid_model::DataType;

use super::{
    answer::{self, Outcome},
    engine,
    suite::{Input, Suite},
};
use crate::harness::Server;

/// Subscriptions last until this time, which is after all rows and windows.
const UNTIL: &str = "2025-01-01";

/// The time of a last row, which takes the watermark past that.
const AFTER: &str = "2025-01-02";

pub(super) fn check(suite: &Suite) {
    // The grid below has every technique on.
    let plain = ["--scheduler", "fifo", "--disable", "grouped-filters,eddies"];
    check_on(suite, &[Server::start(&[&["up", "--memory"], &plain[..]].concat())]);

    let first = Server::start(&["up", "--memory", "--name", "n0"]);
    let join =
        |name| Server::start(&["node", "--memory", "--name", name, "--registry", &first.address]);
    let [second, third] = ["n1", "n2"].map(join);
    check_on(suite, &[third, second, first]);
}

/// With several nodes, the tables have their republishers.
fn check_on(suite: &Suite, nodes: &[Server]) {
    let (consumer, has_hierarchy) = (&nodes[0], nodes.len() > 1);
    let place = if has_hierarchy { "with republishers" } else { "on one node" };
    let mut turns = nodes.iter().cycle();
    for input in &suite.inputs {
        consumer.sql(&input.create);
        let table = &input.table.name;
        let republishers = if has_hierarchy { &input.republishers[..] } else { &[] };
        for (turn, (name, view)) in republishers.iter().enumerate() {
            let query = format!("SELECT * FROM {table} WHERE {view}");
            consumer.add_republisher(name, &query, &format!("n{}", turn % nodes.len()));
        }
        for (producer, node) in input.producers.iter().zip(&mut turns) {
            node.publish_all(table, &producer.name, &producer.view, &producer.csv);
        }
        // A republisher that drops rows by their values serves only the queries that do so too.
        for (_, view) in republishers {
            let query = format!("SELECT * FROM {table} WHERE {view}");
            assert!(!consumer.explain(&query).classes.is_empty(), "no republisher serves {query}");
        }
    }

    suite.check(|case| {
        let once = || run(consumer, &["query", &case.sql]);
        answer::check_once(case, once).map_err(|it| format!("`query` {place}: {it}"))?;
        case.section("latest").map_or(Ok(()), |rows| {
            answer::same_rows(&run(consumer, &["query", "--latest", &case.sql])?, rows.lines())
        })
    });

    suite.inputs.iter().for_each(|input| move_time_on(consumer, input));
    suite.check(|case| {
        if !engine::is_continuous(case) {
            return Ok(());
        }
        let sql = format!("{}\nUNTIL '{UNTIL}'", case.sql);
        let results = run(consumer, &["subscribe", &sql, "--from", "earliest"]);
        let checked = match (case.section("error"), case.section("rows")) {
            (Some(message), _) => answer::fails(results, message),
            (_, Some(rows)) => answer::same_rows(&results?, rows.lines()),
            // The binary prints no instants. The engine's changes are checked at theirs.
            _ => same_changes(&results?, &engine::subscribe(suite, &case.sql)?),
        };
        checked.map_err(|it| format!("`subscribe` {place}: {it}"))
    });
}

fn same_changes(found: &[String], wanted: &[String]) -> Result<(), String> {
    answer::same_rows(found, wanted.iter().map(|it| &**it))?;
    match iter::zip(found, wanted).find(|(row, other)| row != other) {
        Some((row, other)) => Err(format!("it gives {row} where the engine gives {other}")),
        None => Ok(()),
    }
}

/// Publishes a row that no subscription gets to, in place of waiting for the clock.
fn move_time_on(node: &Server, Input { table, .. }: &Input) {
    if table.options.retention == Duration::MAX {
        return;
    }
    let columns = || table.key.iter().chain([&table.time]).map(|&column| &table.columns[column]);
    let header = Vec::from_iter(columns().map(|it| &*it.name)).join(",");
    let cells = columns().map(|it| if it.data_type == DataType::Timestamp { AFTER } else { "0" });
    let csv = format!("{header}\n{}\n", Vec::from_iter(cells).join(","));
    node.publish_all(&table.name, &format!("{}_end", table.name), "TRUE", &csv);
}

/// The rows that a command prints, if it ends by itself and with no notice of late rows.
pub(super) fn run(node: &Server, args: &[&str]) -> Outcome {
    let mut client = node.client(args);
    if !client.wait().success() || client.stderr().contains(" late") {
        return Err(client.stderr());
    }
    let cell = |value| match value {
        Value::Null => "NULL".into(),
        Value::String(text) => text,
        other => other.to_string(),
    };
    let rows = client.rows::<Map<String, Value>>().into_iter();
    Ok(rows.map(|row| answer::line(row.into_values().map(cell))).collect())
}

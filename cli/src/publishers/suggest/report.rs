//! Suggestions and their effect, for people and for scripts.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use streamgrid_model::sql::{quoted, quoted_text};

use super::{Advice, Proposal, load::Load};
use crate::output::printable;

/// A script for `streamgrid sql`, with the effect in comments.
pub(super) fn text(Advice { proposals, now, then }: &Advice) -> Result<String> {
    if let Some(Proposal { sql, .. }) = proposals.iter().find(|it| printable(&it.sql) != it.sql) {
        bail!("{} has a character that cannot be printed; give --format json", printable(sql));
    }
    let statements = proposals.iter().map(|Proposal { name, node, sql, rate }| {
        let (name, node) = (quoted(name), quoted_text(node));
        format!("CREATE REPUBLISHER {name} WITH (node = {node}) AS {sql};  -- {rate:.0} rows/s")
    });
    let line = |label: &str, now: &str, then: &str| format!("-- {label:<30} {now:>9} {then:>9}");
    let effects = figures(now).into_iter().zip(figures(then));
    let effects = effects.map(|((_, label, now), (.., then))| {
        line(label, &format!("{now:.0}"), &format!("{then:.0}"))
    });
    let lines = statements.chain([line("", "now", "predicted")]).chain(effects);
    Ok(lines.map(|line| printable(&line).into_owned() + "\n").collect())
}

pub(super) fn json(Advice { proposals, now, then }: &Advice) -> Value {
    let republishers = proposals.iter().map(|Proposal { name, node, sql, rate }| {
        json!({"name": name, "node": node, "sql": sql, "rows_per_second": rate.round() as u64})
    });
    let load = |load| Value::from_iter(figures(load).map(|(key, _, it)| (key, it.round() as u64)));
    json!({"republishers": Value::from_iter(republishers), "now": load(now), "predicted": load(then)})
}

/// Each with its key and its label.
fn figures(load: &Load) -> [(&'static str, &'static str, f64); 6] {
    [
        ("fan_in", "most legs into a subscriber", load.fan_in.legs as f64),
        ("fan_out", "most legs out of a publisher", load.fan_out.legs as f64),
        ("producer_fan_out", "most legs out of a producer", load.producer_fan_out.legs as f64),
        ("legs", "legs in all", load.legs() as f64),
        ("connections", "connections between nodes", load.connections() as f64),
        ("rows_per_second", "rows a second between nodes", load.rate()),
    ]
}

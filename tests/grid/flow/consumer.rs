//! A consumer's output, held against a plain filter of the input.

use std::collections::HashMap;

use super::{agents::Schedule, workload::Query};
use crate::harness::{Process, Server, eventually};

pub(super) struct Consumer<'a> {
    pub(super) query: &'a Query,
    /// As the topology knows it.
    pub(super) name: String,
    /// The first round of which every row is due. Rows that were on their way when a subscription
    /// from `now` began may come too, as long as none after them is left out.
    pub(super) due_from: usize,
    process: Process,
}

/// A line of output up to the end of its first column, which is the same for all of a producer's.
fn origin(line: &str) -> &str {
    line.split(',').next().unwrap()
}

impl<'a> Consumer<'a> {
    pub(super) fn start(node: &Server, table: &str, query: &'a Query, from: &str) -> Self {
        let sql = format!("SELECT {} FROM {table} WHERE {}", query.outputs, query.filter.sql);
        let mut process = node.subscribe(&sql, from);
        let name = process.await_stderr(&["subscribed as "]).replace("subscribed as ", "");
        Self { query, name, due_from: 0, process }
    }

    /// Waits until it has printed just what it should have from the first `rounds`, and returns how
    /// many rows that is. Lines are compared as text, so numbers must be right to the last bit.
    pub(super) fn check(&self, schedules: &[Schedule], rounds: usize) -> u64 {
        let wanted = Vec::from_iter(schedules.iter().map(|schedule| {
            let kept = |rounds| schedule.rows(rounds).filter(|row| self.query.filter.keeps(row));
            let lines = kept(0..rounds).map(|row| (self.query.project)(row).to_string());
            (&schedule.input.name, Vec::from_iter(lines), kept(0..self.due_from).count())
        }));
        let rows = eventually(|| {
            let stdout = self.process.stdout();
            let mut printed = HashMap::<_, Vec<_>>::new();
            stdout.lines().for_each(|line| printed.entry(origin(line)).or_default().push(line));
            for (producer, lines, optional) in &wanted {
                let found = lines.first().and_then(|line| printed.remove(origin(line)));
                let found = found.unwrap_or_default();
                let lines = &lines[lines.len().saturating_sub(found.len()).min(*optional)..];
                if found != lines {
                    let same = found.iter().zip(lines).take_while(|(a, b)| a == b).count();
                    let (name, found, line) = (&self.name, found.get(same), lines.get(same));
                    return Err(format!(
                        "after {same} rows of {producer}, {name} has {found:?} and not {line:?}"
                    ));
                }
            }
            assert!(printed.is_empty(), "{} has unwanted rows: {printed:?}", self.name);
            Ok(stdout.lines().count() as u64)
        });
        assert!(self.process.gaps().is_empty(), "{} has reported a gap", self.name);
        rows
    }
}

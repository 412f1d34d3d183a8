//! Views that divide a table's channels into a tree, as the pages of a B-tree divide its keys.

use std::collections::BTreeMap;

use streamgrid_model::{Comparison, Condition, Expr, Table, Value, ordinal_of_double};

/// Views under which no more than `bound` of the `members`, or of each other, lie directly, as far as
/// their keys tell the members apart. A view comes after those within it.
pub(super) fn tiles(members: &[&Condition], table: &Table, bound: usize) -> Vec<Expr> {
    let mut tiling = Tiling { table, views: Vec::new() };
    tiling.divide(&[], members, bound);
    tiling.views
}

struct Tiling<'a> {
    table: &'a Table,
    views: Vec<Expr>,
}

/// The members that are pinned to each value of a column, in the order of the values.
type Groups<'a> = Vec<(Value<'static>, Vec<&'a Condition>)>;

/// Neighbouring groups, up to the `first` of the next run.
struct Run {
    first: usize,
    /// How many legs it takes to read them.
    legs: usize,
}

impl Tiling<'_> {
    /// Tiles the channels `within`, and returns how many legs it then takes to read them all.
    fn divide(&mut self, within: &[Expr], members: &[&Condition], bound: usize) -> usize {
        if members.len() <= bound {
            return members.len();
        }
        let Some((column, groups)) = self.coarsest(members) else { return members.len() };
        // A member that is not pinned may lie under every tile.
        let loose = members.len() - pinned(&groups);
        let room @ 2.. = bound.saturating_sub(loose) else { return members.len() };

        let test = |comparison, group: usize| {
            let value = Expr::Literal(groups[group].0.clone());
            Expr::Compare(comparison, Expr::Column(column).into(), value.into())
        };
        let runs = groups.iter().enumerate().map(|(first, (_, members))| {
            let within = [within, &[test(Comparison::Eq, first)]].concat();
            Run { first, legs: self.divide(&within, members, room) }
        });
        let mut runs = Vec::from_iter(runs);
        while runs.iter().map(|run| run.legs).sum::<usize>() > room {
            runs = packed(runs, room);
            let ends = Vec::from_iter(runs[1..].iter().map(|run| run.first).chain([groups.len()]));
            for (run, end) in runs.iter_mut().zip(ends).filter(|(run, _)| run.legs > 1) {
                let mut view = within.to_vec();
                if end - run.first == 1 {
                    view.push(test(Comparison::Eq, run.first));
                } else {
                    // Ranges meet, and are open at the ends, so that they take in later producers.
                    view.extend((run.first > 0).then(|| test(Comparison::GtEq, run.first)));
                    view.extend((end < groups.len()).then(|| test(Comparison::Lt, end)));
                }
                self.views.push(Expr::And(view));
                run.legs = 1;
            }
        }
        loose + runs.iter().map(|run| run.legs).sum::<usize>()
    }

    /// The key column that tells most members apart, and of several the one with the fewest values: a
    /// site comes before a host.
    fn coarsest<'a>(&self, members: &[&'a Condition]) -> Option<(usize, Groups<'a>)> {
        let columns = self.table.key.iter().map(|&column| (column, self.groups(members, column)));
        let telling = columns.filter(|(_, groups)| groups.len() > 1);
        telling.min_by_key(|(_, groups)| (members.len() - pinned(groups), groups.len()))
    }

    fn groups<'a>(&self, members: &[&'a Condition], column: usize) -> Groups<'a> {
        let mut groups = BTreeMap::new();
        for &member in members {
            if let Some(value) = member.pinned(column, self.table)
                && let Some(rank) = rank(&value)
            {
                groups.entry(rank).or_insert_with(|| (value, Vec::new())).1.push(member);
            }
        }
        groups.into_values().collect()
    }
}

fn pinned(groups: &Groups<'_>) -> usize {
    groups.iter().map(|(_, members)| members.len()).sum()
}

/// Joins neighbours for as long as they have no more than `bound` legs between them.
fn packed(mut runs: Vec<Run>, bound: usize) -> Vec<Run> {
    runs.dedup_by(|next, run| {
        let fits = run.legs + next.legs <= bound;
        run.legs += if fits { next.legs } else { 0 };
        fits
    });
    runs
}

/// Orders the values of one column as SQL does.
fn rank(value: &Value<'_>) -> Option<(i64, String)> {
    Some(match value {
        Value::Text(text) => (0, text.to_string()),
        Value::BigInt(n) => (*n, String::new()),
        Value::Double(x) => (ordinal_of_double(*x), String::new()),
        Value::Boolean(b) => (i64::from(*b), String::new()),
        Value::Timestamp(time) => (time.as_nanos(), String::new()),
        Value::Null | Value::Signal(_) => return None,
    })
}

//! Rules 1 to 6, word for word, on sets of rows: no index, no algebra, nothing incremental.

use std::collections::BTreeSet;

use streamgrid_model::{Batch, BatchBuilder, Channels, Condition, Table, Timestamp, Value};
use streamgrid_registry::planner::Role;
use uuid::Uuid;

/// A set of rows, a bit for each. The four rows of a channel are adjacent.
pub(crate) type Rows = u64;

/// One row for each combination of values that the tests' conditions can tell apart.
pub(crate) struct Universe(Batch);

impl Universe {
    pub(crate) fn new(table: &Table) -> Self {
        let mut batch = BatchBuilder::new(table.types());
        for site in ["a", "b", "c", "d"] {
            for n in 0..4 {
                for load in [None, Some(0), Some(1), Some(2)] {
                    let row =
                        [Value::from(site), n.into(), load.into(), Timestamp::default().into()];
                    batch.push(row).expect("a row of the table");
                }
            }
        }
        Self(batch.finish())
    }

    pub(crate) fn rows(&self, condition: &Condition) -> Rows {
        let mut selection = Vec::from_iter(0..Rows::BITS);
        condition.retain(&self.0, &mut selection);
        selection.iter().map(|row| 1 << row).sum()
    }

    pub(crate) fn channels(&self, channels: &Channels) -> Rows {
        channels.except.iter().fold(self.rows(&channels.within), |rows, not| rows & !self.rows(not))
    }
}

pub(crate) fn keys(rows: Rows) -> Rows {
    (0..16).map(|channel| 0xF << (4 * channel)).filter(|channel| rows & channel != 0).sum()
}

pub(crate) fn within(inner: Rows, outer: Rows) -> bool {
    inner & !outer == 0
}

fn strictly_within(inner: Rows, outer: Rows) -> bool {
    within(inner, outer) && inner != outer
}

pub(crate) fn is_relevant(view: Rows, query: Rows) -> bool {
    query & view != 0 && within(query & keys(view), view)
}

/// The classes, and each leg with the rows it carries. The republishers come in name order.
pub(crate) fn plan(
    role: Role,
    query: Rows,
    republishers: &[(Uuid, Rows)],
    producers: &[(Uuid, Rows)],
) -> (Vec<Vec<Uuid>>, Vec<(Uuid, Rows)>) {
    let share = |view| query & keys(view);
    let mut relevant = republishers.to_vec();
    relevant.retain(|&(_, view)| is_relevant(view, query));
    if role == Role::Republisher {
        relevant.retain(|&(_, view)| within(keys(view), keys(query)) && view != query);
    }

    let mut classes: Vec<Vec<(Uuid, Rows)>> = Vec::new();
    for &(id, view) in &relevant {
        if relevant.iter().any(|other| strictly_within(share(view), share(other.1))) {
            continue;
        }
        match classes.iter_mut().find(|class| share(class[0].1) == share(view)) {
            Some(class) => class.push((id, view)),
            None => classes.push(vec![(id, view)]),
        }
    }

    let chosen = classes.iter().filter_map(|class| {
        class
            .iter()
            .find(|one| !class.iter().any(|other| strictly_within(keys(other.1), keys(one.1))))
    });
    let chosen: BTreeSet<_> = chosen.collect();

    let (mut legs, mut left) = (Vec::new(), query);
    for &(id, view) in relevant.iter().filter(|each| chosen.contains(each)) {
        legs.push((id, left & share(view)));
        left &= !share(view);
    }
    legs.extend(producers.iter().map(|&(id, view)| (id, left & view)));
    legs.retain(|&(_, rows)| rows != 0);
    (classes.iter().map(|class| class.iter().map(|member| member.0).collect()).collect(), legs)
}

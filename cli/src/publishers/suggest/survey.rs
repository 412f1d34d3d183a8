//! The grid's members and their rates, from two samples.

use std::collections::{BTreeMap, HashMap, HashSet};

use streamgrid_model::{Condition, Table, sql};
use streamgrid_proto::v1::{Counters, PublisherKind, PublisherState};

use super::hierarchy::{Kind, Member};
use crate::sample::{Sample, shared_leg};

/// A member as the topology has it.
pub(super) struct Entry<'a> {
    kind: Kind,
    name: &'a str,
    table: &'a str,
    node: &'a str,
    condition: &'a str,
    rows: Option<u64>,
    rate: f64,
}

impl Entry<'_> {
    pub(super) fn member(&self, table: &Table) -> Member {
        // One with a node's own function is not understood here, and may be anything.
        let filter = sql::filter(self.condition, table);
        let condition = filter.map_or(Condition::always(), |it| Condition::covering(&it, table));
        let Self { kind, name, node, rate, .. } = *self;
        Member { kind, name: name.to_owned(), node: node.to_owned(), condition, rate }
    }

    fn identity(&self) -> (bool, bool, &str, &str) {
        (self.kind == Kind::Producer, self.kind == Kind::Consumer, self.table, self.name)
    }
}

/// The members of each table, with the consumers last.
pub(super) fn by_table<'a>(
    earlier: &Sample,
    later: &'a Sample,
) -> BTreeMap<&'a str, Vec<Entry<'a>>> {
    let before = Vec::from_iter(entries(earlier));
    let before = HashMap::<_, _>::from_iter(before.iter().map(|it| (it.identity(), it.rows)));
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for mut entry in entries(later) {
        if let (Some(&Some(before)), Some(after)) = (before.get(&entry.identity()), entry.rows) {
            entry.rate = later.rate(earlier, entry.node, before, after);
        }
        tables.entry(entry.table).or_default().push(entry);
    }
    tables
}

fn entries(Sample { grid, .. }: &Sample) -> impl Iterator<Item = Entry<'_>> {
    let rows = |counters: Option<Counters>| counters.map(|it| it.rows);
    let publishers = grid.publishers.iter().map(move |it| Entry {
        kind: match (it.kind(), it.state()) {
            (PublisherKind::Producer, _) => Kind::Producer,
            (_, PublisherState::Serving) => Kind::Republisher,
            _ => Kind::Idle,
        },
        name: &it.name,
        table: &it.table,
        node: &it.node,
        condition: &it.view,
        rows: rows(it.counters),
        rate: 0.0,
    });
    // A shared leg comes and goes with its members, which keep plans of their own.
    let shared = HashSet::<_>::from_iter(grid.consumers.iter().filter_map(shared_leg));
    let consumers = grid.consumers.iter().filter(move |it| !shared.contains(&*it.name));
    publishers.chain(consumers.map(move |it| Entry {
        kind: Kind::Consumer,
        name: &it.name,
        table: &it.table,
        node: &it.node,
        condition: &it.r#where,
        rows: rows(it.counters),
        rate: 0.0,
    }))
}

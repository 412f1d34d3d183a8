//! From two samples of the grid to the tables that `status` prints.

use std::collections::{BTreeMap, HashMap};

use streamgrid_model::Value;
use streamgrid_proto::v1::{Counters, Health, Node, PublisherKind, PublisherState};

use crate::{
    sample::{SECOND, Sample, UNREAD, offset, span},
    topology::state_name,
};

pub(super) struct Section {
    pub(super) name: &'static str,
    /// The key of each in JSON, and its heading.
    pub(super) columns: &'static [(&'static str, &'static str)],
    pub(super) rows: Vec<Vec<Value<'static>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Producer,
    Republisher,
    Consumer,
}

/// A publisher or a consumer.
struct Member<'a> {
    kind: Kind,
    name: &'a str,
    table: &'a str,
    node: &'a str,
    state: PublisherState,
    /// Absent if its node did not answer, or it is `veiled`.
    counters: Option<Counters>,
    veiled: bool,
    health: Option<&'a Health>,
    rates: Rates,
}

/// Rows each second.
#[derive(Clone, Copy, Default)]
struct Rates {
    rows: f64,
    rejected: f64,
    forwarded: f64,
}

pub(super) fn summarise(earlier: &Sample, sample: &Sample) -> [Section; 3] {
    let before = members(earlier).map(|it| ((it.kind, it.table, it.name), it.counters));
    let before = HashMap::<_, _>::from_iter(before);
    let mut members = Vec::from_iter(members(sample));
    for it in &mut members {
        // What is new has counted from zero. Of a node that did not answer, nothing is known.
        let before = before.get(&(it.kind, it.table, it.name)).copied();
        if let (Some(before), Some(after)) =
            (before.unwrap_or(Some(Counters::default())), it.counters)
        {
            let rate = |read: fn(Counters) -> u64| {
                sample.rate(earlier, it.node, read(before), read(after))
            };
            it.rates = Rates {
                rows: rate(|it| it.rows),
                rejected: rate(|it| it.rejected),
                forwarded: rate(|it| it.forwarded),
            };
        }
    }
    [nodes(sample, &members), tables(sample, &members), subscribers(sample, &members)]
}

fn members(Sample { grid, .. }: &Sample) -> impl Iterator<Item = Member<'_>> {
    let publishers = grid.publishers.iter().map(|it| Member {
        kind: if it.kind() == PublisherKind::Producer { Kind::Producer } else { Kind::Republisher },
        name: &it.name,
        table: &it.table,
        node: &it.node,
        state: it.state(),
        counters: it.counters,
        veiled: it.veiled,
        health: it.health.as_ref(),
        rates: Rates::default(),
    });
    publishers.chain(grid.consumers.iter().map(|it| Member {
        kind: Kind::Consumer,
        name: &it.name,
        table: &it.table,
        node: &it.node,
        state: PublisherState::Serving,
        counters: it.counters,
        veiled: false,
        health: it.health.as_ref(),
        rates: Rates::default(),
    }))
}

fn nodes(sample: &Sample, members: &[Member<'_>]) -> Section {
    let by_node = group(members.iter(), |it| it.node);
    let rows = sample.grid.nodes.iter().map(|node| {
        let hosted = by_node.get(&*node.name).into_iter().flatten();
        let of = |kind| hosted.clone().filter(move |it| it.kind == kind);
        let if_known = |value| if node.health.is_some() { value } else { Value::Null };
        vec![
            node.name.clone().into(),
            node.address.clone().into(),
            node_state(sample, node).into(),
            whole(of(Kind::Producer).count()),
            whole(of(Kind::Republisher).count()),
            whole(of(Kind::Consumer).count()),
            if_known(total(of(Kind::Producer).map(|it| it.rates.rows))),
            if_known(total(hosted.clone().map(|it| it.rates.forwarded))),
        ]
    });
    let columns = &[
        ("name", "node"),
        ("address", "address"),
        ("state", "state"),
        ("producers", "producers"),
        ("republishers", "republishers"),
        ("consumers", "consumers"),
        ("published_per_second", "published/s"),
        ("forwarded_per_second", "forwarded/s"),
    ];
    Section { name: "nodes", columns, rows: rows.collect() }
}

fn node_state(sample: &Sample, node: &Node) -> String {
    match sample.skew(&node.name) {
        _ if !node.alive => "down".into(),
        _ if node.health.is_none() => "not answering".into(),
        Some(skew) => format!("clock {} the others", offset(skew)),
        None => "up".into(),
    }
}

fn tables(sample: &Sample, members: &[Member<'_>]) -> Section {
    let by_table = group(members.iter().filter(|it| it.kind == Kind::Producer), |it| it.table);
    let rows = by_table.into_iter().map(|(table, producers)| {
        let counters = || producers.iter().filter_map(|it| it.counters);
        let ages = producers.iter().filter_map(|it| {
            Some(sample.clock(it.node).saturating_sub(it.health?.producer.as_ref()?.last_arrival?))
        });
        vec![
            table.to_owned().into(),
            whole(producers.len()),
            whole(counters().filter(|it| it.agents > 0).count()),
            total(producers.iter().map(|it| it.rates.rows)),
            total(producers.iter().map(|it| it.rates.rejected)),
            whole(counters().map(|it| it.rejected).fold(0, u64::saturating_add)),
            whole(counters().map(|it| it.retained).fold(0, u64::saturating_add)),
            ages.min().map(|age| age.max(0) / SECOND).into(),
        ]
    });
    let columns = &[
        ("name", "table"),
        ("producers", "producers"),
        ("open", "open"),
        ("rows_per_second", "rows/s"),
        ("rejected_per_second", "rejected/s"),
        ("rejected", "rejected"),
        ("retained", "retained"),
        ("seconds_since_last_row", "seconds idle"),
    ];
    Section { name: "tables", columns, rows: rows.collect() }
}

fn subscribers(sample: &Sample, members: &[Member<'_>]) -> Section {
    let rows = members.iter().filter(|it| it.kind != Kind::Producer).map(|it| {
        vec![
            it.name.to_owned().into(),
            if it.kind == Kind::Consumer { "consumer" } else { "republisher" }.into(),
            it.table.to_owned().into(),
            it.node.to_owned().into(),
            it.counters.map_or(Value::Null, |_| total([it.rates.rows].into_iter())),
            it.counters.map_or(Value::Null, |it| whole(it.lag)),
            it.counters.map_or(Value::Null, |it| whole(it.gaps)),
            subscriber_state(sample, it).into(),
        ]
    });
    let columns = &[
        ("name", "subscriber"),
        ("kind", "kind"),
        ("table", "table"),
        ("node", "node"),
        ("rows_per_second", "rows/s"),
        ("lag", "lag"),
        ("gaps", "gaps"),
        ("state", "state"),
    ];
    Section { name: "subscribers", columns, rows: rows.collect() }
}

fn subscriber_state(sample: &Sample, it: &Member<'_>) -> String {
    let (PublisherState::Serving, Some(health)) = (it.state, it.health) else {
        let is_unheard = it.state == PublisherState::Serving && !it.veiled;
        return state_name(if is_unheard { PublisherState::Unreachable } else { it.state }).into();
    };
    let unread = health.consumer.as_ref().and_then(|consumer| consumer.unread_since);
    match (unread.map(|since| sample.clock(it.node).saturating_sub(since)), &health.outages[..]) {
        (Some(waited), _) if waited > UNREAD => format!("not read for {}", span(waited)),
        (_, [first, ..]) => format!("cannot reach {}", first.publisher),
        _ => "ok".into(),
    }
}

fn group<'a, 'b>(
    members: impl Iterator<Item = &'a Member<'b>>,
    key: fn(&Member<'b>) -> &'b str,
) -> BTreeMap<&'b str, Vec<&'a Member<'b>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    members.for_each(|it| groups.entry(key(it)).or_default().push(it));
    groups
}

/// To one decimal.
fn total(rates: impl Iterator<Item = f64>) -> Value<'static> {
    ((rates.fold(0.0, |sum, rate| sum + rate) * 10.0).round() / 10.0).into()
}

fn whole(n: impl TryInto<i64>) -> Value<'static> {
    n.try_into().unwrap_or(i64::MAX).into()
}

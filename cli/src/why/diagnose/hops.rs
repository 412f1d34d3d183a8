//! Do rows cross every hop between the producers and the query's node?

use std::collections::{BTreeMap, HashMap, HashSet};

use streamgrid_proto::v1::{Consumer, Counters, Health, Outage, Publisher, PublisherKind, Source};

use super::{Case, Finding, Level, consumers::Subscription, list};
use crate::{
    output::count,
    sample::{Sample, shared_leg},
};

/// Fewer unread rows than this are the ordinary traffic of a busy link.
pub(in crate::why) const BACKLOG: u64 = 10_000;

/// So are fewer than the producers publish in this many seconds.
const BACKLOG_SECONDS: f64 = 2.0;

/// A republisher, a shared leg, or one scan of a subscription.
pub(super) struct Reader<'a> {
    name: &'a str,
    /// As a message calls it.
    title: String,
    node: &'a str,
    sources: &'a [Source],
    counters: Option<Counters>,
    health: Option<&'a Health>,
}

impl<'a> From<&'a Publisher> for Reader<'a> {
    fn from(Publisher { name, node, sources, counters, health, .. }: &'a Publisher) -> Self {
        let title = format!("republisher {name} on node {node}");
        Self { name, title, node, sources, counters: *counters, health: health.as_ref() }
    }
}

impl<'a> From<&'a Consumer> for Reader<'a> {
    fn from(Consumer { name, node, sources, counters, health, .. }: &'a Consumer) -> Self {
        let title = format!("{name} on node {node}");
        Self { name, title, node, sources, counters: *counters, health: health.as_ref() }
    }
}

pub(super) fn check(case: &Case<'_>, subscriptions: &[Subscription<'_>]) -> Vec<Finding> {
    let (grid, table) = (&case.query.sample.grid, &case.scan.table.name);
    let republishers = grid
        .publishers
        .iter()
        .filter(|it| it.table == *table && it.kind() == PublisherKind::Republisher);
    let wanted = republishers.chain(case.matching.iter().copied());
    let wanted = HashMap::<&str, _>::from_iter(wanted.map(|it| (&*it.name, it)));

    let trial = grid.consumers.iter().filter(|it| it.name == case.scan.trial);
    let running =
        subscriptions.iter().flat_map(|it| &it.scans).copied().filter(|it| it.table == *table);
    let shared = HashSet::<_>::from_iter(running.clone().filter_map(shared_leg));
    let mut readers = Vec::from_iter(trial.chain(running).map(Reader::from));
    let (consumers, mut met) = (readers.len(), HashSet::new());
    readers.extend(grid.consumers.iter().filter(|it| shared.contains(&*it.name)).map(Reader::from));
    let mut next = 0;
    while let Some(reader) = readers.get(next) {
        let sources = reader.sources.iter().filter_map(|source| wanted.get(&*source.name).copied());
        let republishers = sources.filter(|it| it.kind() == PublisherKind::Republisher);
        readers.extend(republishers.filter(|it| met.insert(&it.name)).map(Reader::from));
        next += 1;
    }

    // From the producers' end, and once for each pair of nodes.
    let mut pairs = HashSet::new();
    let mut findings = Vec::new();
    for reader in readers.iter().rev() {
        let mut by_node = BTreeMap::<&str, Vec<&Outage>>::new();
        for outage in reader.health.iter().flat_map(|it| &it.outages) {
            if let Some(source) = wanted.get(&*outage.publisher) {
                by_node.entry(&source.node).or_default().push(outage);
            }
        }
        by_node.retain(|&node, _| pairs.insert((reader.node, node)));
        findings.extend(by_node.into_iter().map(|(node, it)| unreachable(case, reader, node, &it)));
    }
    let republishers = &readers[consumers..];
    findings.extend(republishers.iter().rev().filter_map(|reader| lagging(case, reader)));
    if findings.is_empty() {
        findings.push(Finding::ok(match list(republishers.iter().map(|it| it.name)) {
            none if none.is_empty() => {
                format!("the producers of {table} are in reach, and are read directly")
            }
            names => format!("every hop is open, by way of {names}"),
        }));
    }
    findings
}

fn unreachable(case: &Case<'_>, reader: &Reader<'_>, node: &str, outages: &[&Outage]) -> Finding {
    let who = if reader.name == case.scan.trial {
        &format!("node {}", reader.node)
    } else {
        &reader.title
    };
    let mut names = Vec::from_iter(outages.iter().map(|it| &*it.publisher));
    names.dedup();
    let is_avoided = |name: &&str| {
        reader.sources.iter().all(|it| it.name != *name)
            && case.matching.iter().all(|it| it.name != *name)
    };
    let detour = if names.iter().all(is_avoided) { ", so its plan goes round" } else { "" };
    let cause = outages.first().map_or("", |it| &it.cause);
    let message = format!("{who} cannot read {}{detour}: {cause}", list(names));
    let finding = Finding::new(Level::Wrong, "unreachable", message);
    match case.query.sample.node(node) {
        Some(it) if it.health.is_some() => finding.advise(format!(
            "Node {node} is running, and advertises {}. Correct its --advertise, or let node {} reach that address.",
            it.address, reader.node
        )),
        _ => finding.advise(format!("Node {node} does not answer the registry either.")),
    }
}

/// A backlog that is more than a moment's traffic, and has lasted.
pub(super) fn lagging(case: &Case<'_>, reader: &Reader<'_>) -> Option<Finding> {
    let (sample, earlier) = (&case.query.sample, case.query.earlier.as_ref()?);
    let counters = counters(earlier, &case.scan.table.name);
    let (before, after) = (counters.get(reader.name)?, reader.counters?);
    let published = case.heard.iter().filter_map(|it| {
        Some(sample.rate(earlier, it.node, counters.get(it.name)?.rows, it.counters.rows))
    });
    let ordinary = BACKLOG.max((published.sum::<f64>() * BACKLOG_SECONDS) as u64);
    if before.lag.min(after.lag) < ordinary {
        return None;
    }
    let (level, trend) = match after.lag < before.lag {
        true => (Level::Idle, "is catching up"),
        false => (Level::Wrong, "is not catching up"),
    };
    let rate = sample.rate(earlier, reader.node, before.received, after.received);
    let message = format!(
        "{} is {} behind and {trend}, at {rate:.0} rows/s",
        reader.title,
        count(after.lag, "row")
    );
    Some(Finding::new(level, "lagging", message).advise(
        "Its node, its link or whatever reads it is too slow. Rows that expire before it reads them are lost to it.",
    ))
}

/// Those of a table's publishers and consumers, by name.
fn counters<'a>(Sample { grid, .. }: &'a Sample, table: &str) -> HashMap<&'a str, Counters> {
    let publishers = grid.publishers.iter().map(|it| (&it.table, &it.name, it.counters));
    let consumers = grid.consumers.iter().map(|it| (&it.table, &it.name, it.counters));
    let ours = publishers.chain(consumers).filter(|(its, ..)| *its == table);
    ours.filter_map(|(_, name, counters)| Some((&**name, counters?))).collect()
}

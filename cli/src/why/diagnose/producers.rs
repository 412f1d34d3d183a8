//! Is there a producer that can have the rows, and is its node in order?

use std::{collections::BTreeSet, iter::once};

use streamgrid_model::{Condition, sql::nearest};

use super::{Case, Finding, Level, RECENT, list, values};
use crate::{
    output::count,
    sample::{offset, span},
    why::conditions::{all_of, conjuncts, subject, texts},
};

pub(super) fn check(case: &Case<'_>) -> Vec<Finding> {
    let mut findings = Vec::from_iter(lost_nodes(case).chain(skewed_node(case)));
    // A slip in the query is likelier than that the one agent that it is about was turned away.
    let unmatched = case.matching.is_empty().then(|| unmatched(case));
    let (slip, unmatched): (Vec<_>, Vec<_>) =
        unmatched.into_iter().partition(|it| it.code == Some(values::MISTYPED));
    findings.extend(slip.into_iter().chain(refused_agent(case)).chain(unmatched));
    if findings.iter().all(|it| it.level < Level::Wrong) {
        let (producers, table) =
            (count(case.matching.len() as u64, "producer"), &case.scan.table.name);
        let names = list(case.matching.iter().map(|it| &it.name));
        findings.insert(0, Finding::ok(format!("{producers} of {table} can match: {names}")));
    }
    let veiled = list(case.matching.iter().filter(|it| it.veiled).map(|it| &it.name));
    findings.extend((!veiled.is_empty()).then(|| {
        let message =
            format!("this token may read only a part of {veiled}, and is not told how they are");
        Finding::new(Level::Note, "veiled", message).advise("An admin's `why` says more.")
    }));
    findings
}

fn lost_nodes(case: &Case<'_>) -> impl Iterator<Item = Finding> {
    let lost = case.matching.iter().filter(|it| it.counters.is_none());
    let nodes = BTreeSet::from_iter(lost.map(|it| &*it.node));
    // A producer that has only just registered has no counters either.
    let nodes = nodes.into_iter().filter_map(|node| case.query.sample.node(node));
    nodes.filter(|node| node.health.is_none()).map(|node| {
        let producers = list(case.matching.iter().filter(|it| it.node == node.name).map(|it| &it.name));
        let (name, state) = (&node.name, if node.alive { "does not answer" } else { "is down" });
        let message = format!("node {name} at {} {state}, and has the rows of {producers}", node.address);
        Finding::new(Level::Wrong, "node_down", message).advise(format!(
            "Start it, or mend its link to the registry. If it will not come back, give up its rows with `streamgrid producer remove --node {name}`."
        ))
    })
}

/// Among the producers' nodes and the one that was asked.
fn skewed_node(case: &Case<'_>) -> Option<Finding> {
    let sample = &case.query.sample;
    let trial = sample.grid.consumers.iter().filter(|it| it.name == case.scan.trial);
    let mut nodes = case.heard.iter().map(|it| it.node).chain(trial.map(|it| &*it.node));
    let (node, skew) = nodes.find_map(|node| Some((node, sample.skew(node)?)))?;
    let message = format!("the clock of node {node} is {} the others", offset(skew));
    Some(Finding::new(Level::Wrong, "node_clock", message).advise(
        "Set it. A node's clock stamps rows, limits its producers' event time, and says where a subscription starts.",
    ))
}

/// The last agent that was turned away from this table, or from a name that is a slip for it.
fn refused_agent(case: &Case<'_>) -> Option<Finding> {
    let (table, grid) = (&*case.scan.table.name, &case.query.sample.grid);
    let nodes = grid.nodes.iter().filter_map(|node| Some((&node.name, node.health.as_ref()?)));
    let refusals = nodes.flat_map(|(node, health)| {
        health.refused.iter().map(move |it| (node, health.clock.saturating_sub(it.time), it))
    });
    let is_ours = |name: &str| {
        name.eq_ignore_ascii_case(table)
            || (nearest(name, once(table)).is_some()
                && grid.publishers.iter().all(|it| it.table != name))
    };
    let refusals = refusals.filter(|(_, age, it)| *age < RECENT && is_ours(&it.table));
    let (node, age, refusal) = refusals.min_by_key(|&(_, age, _)| age)?;
    let agent = match &*refusal.producer {
        "" => "an agent".into(),
        name => format!("the agent of {name}"),
    };
    let message = format!("node {node} turned {agent} away {} ago: {}", span(age), refusal.reason);
    // Its view is not known, so it may have nothing to do with a query that others are feeding.
    let is_fed = case.heard.iter().any(|it| it.counters.retained > 0);
    Some(Finding::new(if is_fed { Level::Note } else { Level::Wrong }, "agent_refused", message))
}

/// Blames the first part of the filter that leaves no view.
fn unmatched(case: &Case<'_>) -> Finding {
    let (table, mut producers) = (&case.scan.table, case.scan.producers(&case.query.sample));
    let name = &table.name;
    if producers.is_empty() {
        return Finding::new(Level::Wrong, "no_producer", format!("nobody publishes to {name}")).advise(
            "Start an agent, or see which server and table it writes to. A closed producer leaves once its rows have expired.",
        );
    }
    let (mut given, mut culprit) = (Vec::new(), case.scan.filter.clone());
    for part in conjuncts(&case.scan.filter, table) {
        let condition = Condition::covering(&part, table);
        if !producers.iter().any(|(_, view)| view.condition.overlaps(&condition)) {
            culprit = part;
            break;
        }
        let before = producers.len();
        producers.retain(|(_, view)| view.condition.overlaps(&condition));
        given.extend((producers.len() < before).then_some(part));
    }
    let among = if given.is_empty() {
        String::new()
    } else {
        format!(" with {}", case.sql(&all_of(&given)))
    };
    let message = format!("no producer of {name}{among} has {}", case.sql(&culprit));
    let slip = subject(&culprit).and_then(|column| {
        let known =
            BTreeSet::from_iter(producers.iter().flat_map(|(_, view)| texts(&view.expr, column)));
        values::slip(&texts(&culprit, column), &Vec::from_iter(known))
    });
    match slip {
        Some((_, meant)) => values::mistyped(&message, meant),
        None => {
            let views = list(BTreeSet::from_iter(producers.iter().map(|(it, _)| &it.view)));
            Finding::new(Level::Wrong, "no_view", format!("{message}; their views are {views}"))
                .advise("Correct the query, or start the agent that has these rows.")
        }
    }
}

//! `republisher suggest`: the republishers that would keep fan-in and fan-out within bounds.

mod hierarchy;
mod load;
mod report;
mod survey;
mod tiles;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args, value_parser};
use streamgrid_model::{Expr, Table, sql};

use self::{
    hierarchy::{Bounds, Hierarchy, Suggestion},
    load::Load,
};
use crate::{
    Done,
    collect::period,
    output::{Document, note, print},
    remote::Remote,
    sample::Sample,
};

/// Of a table's name, so much goes into its republishers'.
const STEM_CHARS: usize = 60;

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("bound").args(["max_fan_in", "max_fan_out"]).required(true).multiple(true))]
pub(crate) struct Suggest {
    /// The most publishers that one consumer or republisher is to read
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(2..))]
    max_fan_in: Option<u32>,
    /// The most subscribers that one producer or republisher is to serve
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(2..))]
    max_fan_out: Option<u32>,
    /// A node that may run them; repeat it for more [default: any]
    #[arg(long, value_name = "NODE")]
    on: Vec<String>,
    /// For how long to measure the rates
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = period)]
    over: Duration,
    /// Add them, too
    #[arg(long)]
    apply: bool,
    /// How to print them
    #[arg(long, default_value = "text")]
    format: Document,
}

/// The republishers to add, and the load without and with them.
struct Advice {
    proposals: Vec<Proposal>,
    now: Load,
    then: Load,
}

struct Proposal {
    name: String,
    node: String,
    sql: String,
    rate: f64,
}

impl Suggest {
    pub(super) async fn run(self, remote: &Remote) -> Result<Done> {
        let bound = |it: Option<u32>| it.map_or(usize::MAX, |it| it as usize);
        let bounds = Bounds { fan_in: bound(self.max_fan_in), fan_out: bound(self.max_fan_out) };
        ensure!(remote.is_admin().await, "only an admin's token is shown every consumer");
        let earlier = Sample::take(remote).await?;
        let hosts = self.hosts(&earlier)?;
        tokio::time::sleep(self.over).await;
        let later = Sample::take(remote).await?;

        let mut tables = Vec::new();
        for (name, entries) in survey::by_table(&earlier, &later) {
            let table = Arc::new(remote.table(name).await?);
            let hierarchy =
                Hierarchy::new(table.clone(), entries.iter().map(|it| it.member(&table)));
            tables.push((table, hierarchy));
        }
        let taken = later.grid.publishers.iter().map(|it| it.name.clone());
        let advice = advise(tables, bounds, &hosts, taken.collect());
        match self.format {
            Document::Text => print(report::text(&advice)?)?,
            Document::Json => print(format_args!("{}\n", report::json(&advice)))?,
        }
        if self.apply {
            // From the top down, so that consumers are planned again as seldom as can be.
            for Proposal { name, node, sql, .. } in &advice.proposals {
                remote.add_republisher(name, sql, Some(node)).await?;
                note(format_args!("added republisher {name} on {node}"));
            }
        }
        Ok(conclude(&advice, bounds))
    }

    /// The nodes that may be given republishers.
    fn hosts(&self, sample: &Sample) -> Result<Vec<String>> {
        let alive = || sample.grid.nodes.iter().filter(|it| it.alive).map(|it| &*it.name);
        if let Some(name) = self.on.iter().find(|name| alive().all(|it| it != *name)) {
            let hint = sql::nearest(name, alive()).map(|it| format!("; did you mean {it}?"));
            bail!("no node {name} is running{}", hint.unwrap_or_default());
        }
        ensure!(alive().next().is_some(), "no node is running");
        Ok(if self.on.is_empty() { alive().map(Into::into).collect() } else { self.on.clone() })
    }
}

/// A republisher goes to the node that has all its producers, if that is one of the `hosts`, so that it
/// adds no traffic. Otherwise it goes to the host with the fewest legs.
fn advise(
    tables: Vec<(Arc<Table>, Hierarchy)>,
    bounds: Bounds,
    hosts: &[String],
    mut taken: HashSet<String>,
) -> Advice {
    let mut advice = Advice { proposals: Vec::new(), now: Load::default(), then: Load::default() };
    tables.iter().for_each(|(_, hierarchy)| hierarchy.weigh(&mut advice.now));
    let ends = |node| advice.now.nodes.get(node).map_or(0, |it| it.ends);
    let mut busy = BTreeMap::from_iter(hosts.iter().map(|node| (node.as_str(), ends(node))));
    let mut place = |home: Option<&str>, legs: usize| {
        let best = busy.iter_mut().min_by_key(|(node, ends)| (Some(**node) != home, **ends));
        let (node, ends) = best.expect("there is a host");
        *ends += legs;
        (*node).to_owned()
    };
    for (table, mut hierarchy) in tables {
        let stem = String::from_iter(table.name.chars().take(STEM_CHARS));
        let mut free = (1..).map(|it| format!("{stem}_{it:03}")).filter(|it| !taken.contains(it));
        let mut names = Vec::new();
        let name = |index: usize| {
            names.extend(free.by_ref().take((index + 1).saturating_sub(names.len())));
            names[index].clone()
        };
        let suggestions = hierarchy.improve(bounds, name, &mut place);
        taken.extend(suggestions.iter().map(|it| it.name.clone()));
        advice.proposals.extend(suggestions.into_iter().map(|it| proposal(it, &table)));
        hierarchy.weigh(&mut advice.then);
    }
    advice
}

fn proposal(Suggestion { name, node, view, rate }: Suggestion, table: &Table) -> Proposal {
    let mut sql = format!("SELECT * FROM {}", sql::quoted(&table.name));
    if view != Expr::Literal(true.into()) {
        sql += &format!(" WHERE {}", view.sql(table));
    }
    Proposal { name, node, sql, rate }
}

/// Says what is still over the bounds.
fn conclude(Advice { proposals, then, .. }: &Advice, bounds: Bounds) -> Done {
    let mut done = Done::Fully;
    if then.fan_in.legs > bounds.fan_in {
        note(format_args!(
            "{} would still read {} publishers: no way was found to part them, which takes views \
             that pin a key column to different values",
            then.fan_in.name, then.fan_in.legs
        ));
        done = Done::InPart;
    }
    if then.fan_out.legs > bounds.fan_out {
        note(format_args!(
            "{} would still serve {} subscribers: all that want the same channels read the same \
             publisher, and a wide producer is read by every republisher that it overlaps",
            then.fan_out.name, then.fan_out.legs
        ));
        done = Done::InPart;
    }
    if done == Done::Fully && proposals.is_empty() {
        note("the grid is within these bounds as it is");
    }
    done
}

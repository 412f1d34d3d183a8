//! `topology`: who reads from whom.

mod dot;
mod json;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use tree::tree;

use anyhow::Result;
use clap::{Args, ValueEnum};
use streamgrid_proto::v1::{Counters, GetTopologyResponse, PublisherKind, PublisherState};

use crate::{
    output::{print, printable},
    remote::Remote,
    server::Server,
};

type Counter = (&'static str, fn(&Counters) -> u64);

/// Every counter, under the name that users see.
pub(crate) const COUNTERS: [Counter; 14] = [
    ("rows", |it| it.rows),
    ("received", |it| it.received),
    ("rejected", |it| it.rejected),
    ("duplicates", |it| it.duplicates),
    ("held", |it| it.held),
    ("repaired", |it| it.repaired),
    ("gaps", |it| it.gaps),
    ("lag", |it| it.lag),
    ("forwarded", |it| it.forwarded),
    ("filtered", |it| it.filtered),
    ("retained", |it| it.retained),
    ("expired", |it| it.expired),
    ("recovered", |it| it.recovered),
    ("agents", |it| it.agents),
];

#[derive(Debug, Args)]
pub(crate) struct Topology {
    /// How to print it
    #[arg(long, default_value = "tree")]
    format: Format,
    /// Also ask every node what has become of its rows, and how far its subscribers lag
    #[arg(long)]
    counters: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    #[value(alias = "text", alias = "table")]
    Tree,
    #[value(alias = "jsonl")]
    Json,
    Dot,
}

impl Topology {
    pub(crate) async fn run(self, server: &Server) -> Result<()> {
        let grid = Remote::connect(server).await?.topology(self.counters).await?;
        match self.format {
            Format::Tree => print(format_args!("{}\n{}", nodes(&grid), tree(&grid))),
            Format::Json => print(format_args!("{}\n", json::json(&grid))),
            Format::Dot => print(dot::dot(&grid)),
        }
    }
}

fn nodes(grid: &GetTopologyResponse) -> String {
    let lines = grid.nodes.iter().map(|node| {
        let mut line = format!("node {}", node.name);
        if node.address != node.name {
            line += &format!(" at {}", node.address);
        }
        if !node.alive {
            line += " (unreachable)";
        }
        printable(&line).into_owned() + "\n"
    });
    lines.collect()
}

fn kind_name(kind: PublisherKind) -> &'static str {
    match kind {
        PublisherKind::Producer => "producer",
        PublisherKind::Republisher => "republisher",
        PublisherKind::Unspecified => "unknown",
    }
}

pub(crate) fn state_name(state: PublisherState) -> &'static str {
    match state {
        PublisherState::Serving => "serving",
        PublisherState::Starting => "starting",
        PublisherState::Stopping => "stopping",
        PublisherState::Unreachable => "unreachable",
        PublisherState::Unspecified => "unknown",
    }
}

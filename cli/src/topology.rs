//! `topology`: who reads from whom.

mod dot;
mod json;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use tree::tree;

use anyhow::Result;
use clap::{Args, ValueEnum};
use streamgrid_proto::v1::{GetTopologyResponse, PublisherKind, PublisherState};

use crate::{
    output::{print, printable},
    remote::Remote,
};

#[derive(Debug, Args)]
pub(crate) struct Topology {
    /// How to print it
    #[arg(long, default_value = "tree")]
    format: Format,
    /// Also ask every node how many rows it has handled, and from which sources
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
    pub(crate) async fn run(self, server: &str) -> Result<()> {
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

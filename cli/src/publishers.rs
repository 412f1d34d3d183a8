//! `republisher` and `producer`.

mod preview;
mod suggest;

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use streamgrid_model::{DataType, Field, Value};
use streamgrid_proto::v1::{
    AddRepublisherRequest, Publisher, PublisherKind, PublisherState, RemoveRepublisherRequest,
    preview_republisher_request::Change, remove_producers_request::Producers,
};

use crate::{
    Done,
    output::{RowOptions, note},
    remote::Remote,
    server::Server,
    topology::{COUNTERS, state_name},
};

#[derive(Debug, Subcommand)]
pub(crate) enum Republisher {
    /// Start a republisher, and wait until it is in the plans
    Add {
        /// A name that no other republisher has
        name: String,
        /// Its view, as "SELECT * FROM table WHERE condition"
        sql: String,
        /// The node to run on [default: the registry picks one, and another if that one dies]
        #[arg(long, value_name = "NODE")]
        on: Option<String>,
        /// Only print which plans would change
        #[arg(long)]
        dry_run: bool,
    },
    /// Stop a republisher, and wait until it is out of the plans
    Remove {
        /// The republisher's name
        name: String,
        /// Only print which plans would change
        #[arg(long)]
        dry_run: bool,
    },
    /// Propose the republishers that keep fan-in and fan-out within bounds, and predict their effect
    Suggest(suggest::Suggest),
    /// List the republishers
    List(List),
}

#[derive(Debug, Subcommand)]
pub(crate) enum Producer {
    /// List the producers, with the closed ones that still hold rows
    List(List),
    /// Give up on producers that will not come back, so that nobody waits for them
    #[command(group = ArgGroup::new("which").args(["name", "node"]).required(true))]
    Remove {
        /// The producer's name, in any table
        name: Option<String>,
        /// All the producers of this node
        #[arg(long)]
        node: Option<String>,
    },
}

#[derive(Debug, Args)]
pub(crate) struct List {
    /// Show every counter, and not only rows, retained and a republisher's lag
    #[arg(long)]
    counters: bool,
    #[command(flatten)]
    rows: RowOptions,
}

impl Republisher {
    pub(crate) async fn run(self, server: &Server) -> Result<Done> {
        let remote = Remote::connect(server).await?;
        match self {
            Self::Suggest(command) => return command.run(&remote).await,
            Self::Add { name, sql, on, dry_run: true } => {
                let request = AddRepublisherRequest { name, sql, node: on.unwrap_or_default() };
                preview::run(&remote, Change::Add(request)).await?;
            }
            Self::Remove { name, dry_run: true } => {
                preview::run(&remote, Change::Remove(RemoveRepublisherRequest { name })).await?;
            }
            Self::Add { name, sql, on, dry_run: false } => {
                let node = remote.add_republisher(&name, &sql, on.as_deref()).await?;
                note(format_args!("added republisher {name} on {node}"));
            }
            Self::Remove { name, dry_run: false } => {
                remote.remove_republisher(&name).await?;
                note(format_args!("removed republisher {name}"));
            }
            Self::List(list) => list.print(&remote, PublisherKind::Republisher).await?,
        }
        Ok(Done::Fully)
    }
}

impl Producer {
    pub(crate) async fn run(self, server: &Server) -> Result<()> {
        let remote = Remote::connect(server).await?;
        let (name, node) = match self {
            Self::List(list) => return list.print(&remote, PublisherKind::Producer).await,
            Self::Remove { name, node } => (name, node),
        };
        let which = node.map_or_else(|| Producers::Name(name.unwrap_or_default()), Producers::Node);
        let names = remote.remove_producers(which).await?;
        if names.is_empty() {
            note("there was no producer to remove");
        }
        names.iter().for_each(|name| note(format_args!("removed producer {name}")));
        Ok(())
    }
}

impl List {
    async fn print(self, remote: &Remote, kind: PublisherKind) -> Result<()> {
        let publishers = remote.topology(true).await?.publishers;
        let shown: &[_] = match kind {
            PublisherKind::Producer => &["rows", "retained"],
            _ => &["rows", "retained", "lag"],
        };
        let counters = COUNTERS.iter().filter(|(name, _)| self.counters || shown.contains(name));

        let texts = ["name", "table", "node", "state", "view"];
        let texts = texts.into_iter().map(|name| Field::new(name, DataType::Text));
        let counts = counters.clone().map(|&(name, _)| Field::new(name, DataType::BigInt));
        let rows = publishers.iter().filter(|publisher| publisher.kind() == kind).map(|it| {
            let texts = [&*it.name, &it.table, &it.node, state(it), &it.view].map(Value::from);
            let counts = counters.clone().map(|(_, read)| it.counters.as_ref().map(read));
            texts.into_iter().chain(counts.map(|count| count.map(u64::cast_signed).into()))
        });
        self.rows.print(&Vec::from_iter(texts.chain(counts)), rows)
    }
}

/// Only a producer's node knows whether an agent has it open.
fn state(publisher: &Publisher) -> &'static str {
    match (publisher.kind(), publisher.state(), publisher.counters) {
        (PublisherKind::Producer, PublisherState::Serving, None) if !publisher.veiled => {
            "unreachable"
        }
        (PublisherKind::Producer, PublisherState::Serving, Some(counters)) => {
            if counters.agents > 0 { "open" } else { "closed" }
        }
        (_, state, _) => state_name(state),
    }
}

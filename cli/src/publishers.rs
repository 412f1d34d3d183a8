//! `republisher` and `producer`.

use anyhow::Result;
use clap::Subcommand;
use streamgrid_model::{DataType, Field, Value};
use streamgrid_proto::v1::PublisherKind;

use crate::{
    output::{RowOptions, note},
    remote::Remote,
    topology::state_name,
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
    },
    /// Stop a republisher, and wait until it is out of the plans
    Remove {
        /// The republisher's name
        name: String,
    },
    /// List the republishers
    List(RowOptions),
}

#[derive(Debug, Subcommand)]
pub(crate) enum Producer {
    /// List the producers, with the closed ones that still hold rows
    List(RowOptions),
}

impl Republisher {
    pub(crate) async fn run(self, server: &str) -> Result<()> {
        let remote = Remote::connect(server).await?;
        match self {
            Self::Add { name, sql, on } => {
                let node = remote.add_republisher(&name, &sql, on.as_deref()).await?;
                note(format_args!("added republisher {name} on {node}"));
            }
            Self::Remove { name } => {
                remote.remove_republisher(&name).await?;
                note(format_args!("removed republisher {name}"));
            }
            Self::List(rows) => list(&remote, PublisherKind::Republisher, rows).await?,
        }
        Ok(())
    }
}

impl Producer {
    pub(crate) async fn run(self, server: &str) -> Result<()> {
        let Self::List(rows) = self;
        list(&Remote::connect(server).await?, PublisherKind::Producer, rows).await
    }
}

async fn list(remote: &Remote, kind: PublisherKind, options: RowOptions) -> Result<()> {
    let publishers = remote.topology(false).await?.publishers;
    let columns = ["name", "table", "node", "state", "view"];
    let rows = publishers.iter().filter(|publisher| publisher.kind() == kind).map(|it| {
        [&*it.name, &it.table, &it.node, state_name(it.state()), &it.view].map(Value::from)
    });
    options.print(&columns.map(|name| Field::new(name, DataType::Text)), rows)
}

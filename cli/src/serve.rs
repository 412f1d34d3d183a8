//! `up`, `registry` and `node`, and `check` of each.

mod launch;
mod security;
mod storage;
mod tuning;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use clap::{Args, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use streamgrid_model::sql::MAX_NAME_BYTES;
use streamgrid_node::{NodeConfig, RegistryConfig, Security};

use crate::{
    logs::Logs,
    output::{note, print},
    server::{self, DEFAULT_NODE},
    settings::Settings,
    signals::Signals,
};
use launch::Launch;
use security::{NodeSecurity, RegistrySecurity};
use storage::{CatalogStorage, Storage};
use tuning::Tuning;

#[derive(Debug, Subcommand)]
pub(crate) enum Role {
    /// Run a registry and a node in one process
    Up(Up),
    /// Run a registry, which holds the schema and makes the plans
    Registry(Registry),
    /// Run a node, which hosts producers, republishers and consumers
    Node(Node),
}

#[derive(Debug, Args)]
pub(crate) struct Up {
    #[command(flatten)]
    node: NodeOptions,
    #[command(flatten)]
    security: RegistrySecurity,
    #[command(flatten)]
    logs: Logs,
}

#[derive(Debug, Args)]
pub(crate) struct Registry {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7655")]
    listen: String,
    #[command(flatten)]
    names: Names,
    #[command(flatten)]
    storage: CatalogStorage,
    #[command(flatten)]
    security: RegistrySecurity,
    #[command(flatten)]
    logs: Logs,
}

#[derive(Debug, Args)]
pub(crate) struct Node {
    /// The registry to join, or several addresses of it
    #[arg(long, value_name = "ADDR,…", required = true, value_delimiter = ',')]
    registry: Vec<String>,
    #[command(flatten)]
    node: NodeOptions,
    #[command(flatten)]
    security: NodeSecurity,
    #[command(flatten)]
    logs: Logs,
}

#[derive(Debug, Args)]
struct NodeOptions {
    /// The node's name in the grid [default: as at its last start, or else its advertised address]
    #[arg(long, value_parser = node_name)]
    name: Option<String>,
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_NODE)]
    listen: String,
    /// Where other nodes reach this one [default: where it listens]
    #[arg(long, value_name = "ADDR")]
    advertise: Option<String>,
    /// The most memory that one query or subscription may hold, such as 64MiB or 2GiB
    #[arg(long, value_name = "SIZE", value_parser = query_memory, default_value = "512MiB")]
    query_memory: usize,
    /// Let line protocol and Prometheus remote write create the tables and columns that they need
    #[arg(long)]
    auto_create: bool,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    names: Names,
    #[command(flatten)]
    storage: Storage,
}

#[derive(Debug, Args)]
struct Names {
    /// A DNS name by which browsers and Prometheus reach this server. IP addresses, localhost and the
    /// names in --listen and --advertise need none
    #[arg(long, value_name = "NAME,…", value_delimiter = ',', value_parser = host_name)]
    allow_host: Vec<String>,
}

fn node_name(text: &str) -> Result<String, String> {
    if !(1..=MAX_NAME_BYTES).contains(&text.len()) || text.contains(char::is_control) {
        return Err(format!("a name has 1 to {MAX_NAME_BYTES} bytes, and no control characters"));
    }
    Ok(text.into())
}

fn host_name(text: &str) -> Result<String, &'static str> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    if text.is_empty() || !text.chars().all(fits) {
        return Err("write a name such as grid.example.com, with no scheme, port or wildcard");
    }
    Ok(text.into())
}

fn query_memory(text: &str) -> Result<usize, String> {
    let size: ByteSize = text.parse().map_err(|_| "write a size, such as 64MiB or 2GiB")?;
    if size < ByteSize::mib(1) {
        return Err("the least is 1MiB".into());
    }
    Ok(size.as_u64().try_into().unwrap_or(usize::MAX))
}

impl Role {
    pub(crate) fn logs(&self) -> Logs {
        match self {
            Self::Up(Up { logs, .. })
            | Self::Registry(Registry { logs, .. })
            | Self::Node(Node { logs, .. }) => *logs,
        }
    }

    pub(crate) async fn run(self, common: &server::Server, settings: &Settings) -> Result<()> {
        settings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        serve(self.prepare(common)?).await
    }

    /// The settings come first, since they help most when one is wrong.
    pub(crate) fn check(self, common: &server::Server, settings: &Settings) -> Result<()> {
        let printed = print(settings.table());
        settings.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
        self.prepare(common)?;
        note("the settings are valid");
        printed
    }

    /// All of a start that changes nothing, which is all that `check` does.
    fn prepare(self, common: &server::Server) -> Result<Launch> {
        let launch = match self {
            Self::Up(Up { node, security, .. }) => {
                Launch::Up(node.into_config(security.into_config(common)?))
            }
            Self::Registry(Registry { listen, names, storage, security, .. }) => {
                let (allowed_hosts, security) = (names.allow_host, security.into_config(common)?);
                let stored = storage.into_config()?;
                Launch::Registry(RegistryConfig { listen, allowed_hosts, security, ..stored })
            }
            Self::Node(Node { registry, node, security, .. }) => {
                let config = node.into_config(security.into_config(common)?);
                Launch::Node { config, registries: registry }
            }
        };
        launch.check()?;
        Ok(launch)
    }
}

impl NodeOptions {
    fn into_config(self, security: Security) -> NodeConfig {
        let Self { name, listen, advertise, query_memory, auto_create, tuning, names, storage } =
            self;
        NodeConfig {
            name,
            listen,
            advertise,
            data: storage.directory(),
            query_memory,
            memory_budget: tuning.memory_budget,
            max_subscriptions: tuning.max_subscriptions,
            techniques: tuning.techniques(),
            allowed_hosts: names.allow_host,
            auto_create,
            security,
            ..NodeConfig::default()
        }
    }
}

async fn serve(launch: Launch) -> Result<()> {
    // Each agent is a socket, and the usual soft limit is 1,024. If this fails, that limit stays.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let mut signals = Signals::install()?;
    let server = tokio::select! {
        server = launch.start() => server?,
        () = signals.next() => return Ok(()),
    };
    if let Err(error) = print(format_args!("listening on {}\n", server.address())) {
        tracing::warn!("listening on {}, but cannot say so on stdout: {error:#}", server.address());
    }
    tokio::select! {
        () = signals.next() => {}
        error = server.ousted() => return Err(error.into()),
    }
    tokio::select! {
        () = server.shutdown() => Ok(()),
        () = signals.next() => bail!("stopped by a second signal before it had drained"),
    }
}

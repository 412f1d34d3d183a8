//! `up`, `registry` and `node`.

mod security;
mod storage;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use streamgrid_node::{NodeConfig, RegistryConfig, Security, Server, StartError};

use crate::{
    logs::Logs,
    output::print,
    server::{self, DEFAULT_NODE},
    signals::Signals,
};
use security::{NodeSecurity, RegistrySecurity};
use storage::{CatalogStorage, Storage};

#[derive(Debug, Args)]
pub(crate) struct Up {
    #[command(flatten)]
    node: NodeOptions,
    #[command(flatten)]
    security: RegistrySecurity,
    #[command(flatten)]
    pub(crate) logs: Logs,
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
    pub(crate) logs: Logs,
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
    pub(crate) logs: Logs,
}

#[derive(Debug, Args)]
struct NodeOptions {
    /// The node's name in the grid [default: as at its last start, or else its advertised address]
    #[arg(long)]
    name: Option<String>,
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_NODE)]
    listen: String,
    /// Where other nodes reach this one [default: where it listens]
    #[arg(long, value_name = "ADDR")]
    advertise: Option<String>,
    /// The most memory that one query or subscription may hold, such as 64MiB or 2GiB [default: 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = query_memory)]
    query_memory: Option<usize>,
    /// Let line protocol and Prometheus remote write create the tables and columns that they need
    #[arg(long)]
    auto_create: bool,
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

impl Up {
    pub(crate) async fn run(self, common: &server::Server) -> Result<()> {
        let security = self.security.into_config(common)?;
        serve(Server::up(self.node.into_config(security))).await
    }
}

impl Registry {
    pub(crate) async fn run(self, common: &server::Server) -> Result<()> {
        let Self { listen, names, storage, security, .. } = self;
        let (allowed_hosts, security) = (names.allow_host, security.into_config(common)?);
        let config = RegistryConfig { listen, allowed_hosts, security, ..storage.into_config()? };
        serve(Server::registry(config)).await
    }
}

impl Node {
    pub(crate) async fn run(self, common: &server::Server) -> Result<()> {
        let security = self.security.into_config(common)?;
        serve(Server::node(self.node.into_config(security), self.registry)).await
    }
}

impl NodeOptions {
    fn into_config(self, security: Security) -> NodeConfig {
        let Self { name, listen, advertise, query_memory, auto_create, names, storage } = self;
        let default = NodeConfig::default();
        NodeConfig {
            name,
            listen,
            advertise,
            data: storage.directory(),
            query_memory: query_memory.unwrap_or(default.query_memory),
            allowed_hosts: names.allow_host,
            auto_create,
            security,
            ..default
        }
    }
}

async fn serve(start: impl Future<Output = Result<Server, StartError>>) -> Result<()> {
    // Each agent is a socket, and the usual soft limit is 1,024. If this fails, that limit stays.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let mut signals = Signals::install()?;
    let server = tokio::select! {
        server = start => server?,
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

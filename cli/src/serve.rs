//! `up`, `registry` and `node`.

use anyhow::{Result, bail};
use clap::Args;
use streamgrid_node::{NodeConfig, Server, StartError};

use crate::{args::DEFAULT_NODE, output::print, signals::Signals};

#[derive(Debug, Args)]
pub(crate) struct Up {
    #[command(flatten)]
    node: NodeOptions,
}

#[derive(Debug, Args)]
pub(crate) struct Registry {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7655")]
    listen: String,
}

#[derive(Debug, Args)]
pub(crate) struct Node {
    /// The registry to join, or several addresses of it
    #[arg(long, value_name = "ADDR,…", required = true, value_delimiter = ',')]
    registry: Vec<String>,
    #[command(flatten)]
    node: NodeOptions,
}

#[derive(Debug, Args)]
struct NodeOptions {
    /// The node's name in the grid [default: its advertised address]
    #[arg(long)]
    name: Option<String>,
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_NODE)]
    listen: String,
    /// Where other nodes reach this one [default: where it listens]
    #[arg(long, value_name = "ADDR")]
    advertise: Option<String>,
    /// Keep everything in memory, without a warning that it is lost on exit
    #[arg(long)]
    memory: bool,
}

impl Up {
    pub(crate) async fn run(self) -> Result<()> {
        serve(Server::up(self.node.into_config())).await
    }
}

impl Registry {
    pub(crate) async fn run(self) -> Result<()> {
        serve(Server::registry(&self.listen)).await
    }
}

impl Node {
    pub(crate) async fn run(self) -> Result<()> {
        serve(Server::node(self.node.into_config(), self.registry)).await
    }
}

impl NodeOptions {
    fn into_config(self) -> NodeConfig {
        let Self { name, listen, advertise, memory } = self;
        if !memory {
            tracing::warn!(
                "nothing is kept on disk, so all is lost on exit; --memory accepts that"
            );
        }
        NodeConfig { name, listen, advertise }
    }
}

async fn serve(start: impl Future<Output = Result<Server, StartError>>) -> Result<()> {
    let mut signals = Signals::install()?;
    let server = tokio::select! {
        server = start => server?,
        () = signals.next() => return Ok(()),
    };
    if let Err(error) = print(format_args!("listening on {}\n", server.address())) {
        tracing::warn!("listening on {}, but cannot say so on stdout: {error:#}", server.address());
    }
    signals.next().await;
    tokio::select! {
        () = server.shutdown() => Ok(()),
        () = signals.next() => bail!("stopped by a second signal before it had drained"),
    }
}

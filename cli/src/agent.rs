//! `agent`: this host's CPU, memory, disks and network.

mod host;

use anyhow::{Context, Result};
use clap::Args;
use streamgrid_formats::Syntax;
use tokio::task::spawn_blocking;

use crate::{
    Done,
    collect::{Collect, Destination, host_name},
    server::Server,
};
use host::{Host, TABLES};

#[derive(Debug, Args)]
#[command(after_help = "The label `host` is this host's name, unless it is given.")]
pub(crate) struct Agent {
    /// What comes before cpu, memory, disk and network in the tables' names
    #[arg(long, default_value = "host_")]
    prefix: String,
    #[command(flatten)]
    collect: Collect,
}

impl Agent {
    pub(crate) async fn run(self, server: &Server) -> Result<Done> {
        let Self { prefix, mut collect } = self;
        collect.label_by_default("host", || host_name("host"))?;
        let destinations = TABLES.map(|(name, keys, measurements)| Destination {
            table: format!("{prefix}{name}"),
            keys,
            measurements,
            syntax: Syntax::JsonLines,
        });
        // A file system may hang, and signals must still be heard.
        let mut idle = None;
        let read = async || {
            let host = idle.take();
            let reading = spawn_blocking(move || {
                let mut host = host.map_or_else(Host::open, Ok)?;
                Ok::<_, sysinfo::Error>((host.read(), host))
            });
            let (readings, host) = reading.await?.context("cannot measure this host")?;
            idle = Some(host);
            Ok(readings)
        };
        collect.run(server, destinations.into(), read).await
    }
}

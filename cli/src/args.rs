//! The command line. Each command's own options are declared beside its code.

use std::ffi::OsString;

use clap::{
    Arg, CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind, parser::ValueSource,
};

use crate::{
    agent, catalog, completions, demo, explain, publish, publishers, query, scrape, serve,
    server::Server, sql, status, subscribe, topology, why,
};

/// The commands that are no node's client.
const SERVERS: [&str; 4] = ["demo", "up", "registry", "node"];

/// A publish/subscribe grid for monitoring data
#[derive(Debug, Parser)]
#[command(
    name = "streamgrid",
    version,
    after_help = "Exit status: 0 done, 1 failed, 2 wrong usage, 3 done in part"
)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) server: Server,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Watch a small grid re-plan itself under load
    Demo(demo::Demo),
    /// Run a registry and a node in one process
    Up(serve::Up),
    /// Run a registry, which holds the schema and makes the plans
    Registry(serve::Registry),
    /// Run a node, which hosts producers, republishers and consumers
    Node(serve::Node),
    /// Create, alter, drop, show or describe tables
    Sql(sql::Sql),
    /// Publish rows from a file or from stdin
    Publish(publish::Publish),
    /// Publish this host's CPU, memory, disk and network
    Agent(agent::Agent),
    /// Publish the samples of a Prometheus exporter
    Scrape(scrape::Scrape),
    /// Print the rows of a continuous query
    Subscribe(subscribe::Subscribe),
    /// Run a query once, over history or the latest row of each channel
    Query(query::Query),
    /// Show a query's operators, and where it would get its rows
    Explain(explain::Explain),
    /// Find the first reason that a query's rows do not arrive
    Why(why::Why),
    /// Show the nodes, how fast rows flow, and who lags
    Status(status::Status),
    /// Show who reads from whom
    Topology(topology::Topology),
    /// Add, remove or list republishers
    #[command(subcommand)]
    Republisher(publishers::Republisher),
    /// List producers, or give up on those that will not come back
    #[command(subcommand)]
    Producer(publishers::Producer),
    /// Copy the catalog to a file, or from one
    #[command(subcommand)]
    Catalog(catalog::Catalog),
    /// Print the script that completes these commands in a shell
    Completions(completions::Completions),
}

impl Args {
    /// Exits with status 2 on wrong usage.
    pub(crate) fn from_command_line() -> Self {
        Self::read(std::env::args_os()).unwrap_or_else(|error| error.exit())
    }

    /// `--server` goes anywhere on a client's line, and would do nothing on a server's.
    fn read(line: impl IntoIterator<Item: Into<OsString> + Clone>) -> Result<Self, clap::Error> {
        let hidden = Arg::new("server").long("server").hide(true);
        let mut parser = Self::command().mut_subcommands(|command| {
            if SERVERS.contains(&command.get_name()) { command.arg(&hidden) } else { command }
        });
        let matches = parser.try_get_matches_from_mut(line)?;
        if let Some(name) = matches.subcommand_name().filter(|name| SERVERS.contains(name))
            && matches.value_source("server") == Some(ValueSource::CommandLine)
        {
            let message = format!("--server is for clients; see `streamgrid {name} --help`");
            return Err(parser.error(ErrorKind::ArgumentConflict, message));
        }
        Self::from_arg_matches(&matches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Args, clap::Error> {
        Args::read(line.split(' '))
    }

    #[test]
    fn the_server_is_named_before_or_after_the_command() {
        for line in [
            "streamgrid --server a:1 republisher list",
            "streamgrid republisher --server a:1 list",
            "streamgrid republisher list --server a:1",
        ] {
            assert_eq!(read(line).unwrap().server.address, "a:1");
        }
    }

    #[test]
    fn a_server_refuses_the_clients_option() {
        assert!(read("streamgrid up --memory").is_ok());
        for line in ["streamgrid up --server a:1", "streamgrid --server a:1 demo"] {
            assert_eq!(read(line).unwrap_err().exit_code(), 2);
        }
    }
}

//! The command line. Each command's own options are declared beside its code.

use std::{env, ffi::OsString};

use clap::{
    Arg, ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind,
    parser::ValueSource,
};

use crate::{
    agent, apply, catalog, completions, demo, explain,
    output::printable,
    publish, publishers, query, scrape, serve,
    server::Server,
    settings::{self, Environment, Settings},
    sql, status, subscribe, token, topology, why,
};

/// The commands that are no node's client.
const SERVERS: [&str; 5] = ["demo", "up", "registry", "node", "check"];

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
    /// A server's, with where each came from.
    #[arg(skip)]
    pub(crate) settings: Settings,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Watch a small grid re-plan itself under load
    Demo(demo::Demo),
    #[command(flatten)]
    Serve(serve::Role),
    /// Show a server's settings and check them, without starting it
    #[command(subcommand)]
    Check(serve::Role),
    /// Create, alter, drop or show tables, streams and republishers
    Sql(sql::Sql),
    /// Make the grid have the tables, streams and republishers in a file
    Apply(apply::Apply),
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
    /// Create, revoke or list tokens
    #[command(subcommand)]
    Token(token::Token),
    /// Copy the catalog to a file, or from one
    #[command(subcommand)]
    Catalog(catalog::Catalog),
    /// Print the script that completes these commands in a shell
    Completions(completions::Completions),
}

impl Args {
    /// Exits with status 2 on wrong usage, be it in a flag, a variable or a file of settings.
    pub(crate) fn from_command_line() -> Self {
        Self::read(env::args_os().collect(), &env::vars_os().collect())
            .unwrap_or_else(|error| error.exit())
    }

    pub(crate) fn parser() -> clap::Command {
        fn adapt(command: clap::Command) -> clap::Command {
            let name = command.get_name().to_owned();
            let command = match &*name {
                "check" => command.mut_subcommands(|role| {
                    let about = format!("Check the settings of `{}`", role.get_name());
                    adapt(role).about(about)
                }),
                name if serve::Role::has_subcommand(name) => settings::configurable(command),
                _ => command,
            };
            let hidden = Arg::new("server").long("server").hide(true);
            if SERVERS.contains(&&*name) { command.arg(hidden) } else { command }
        }
        Self::command().mut_subcommands(adapt)
    }

    pub(crate) fn read(
        mut line: Vec<OsString>,
        environment: &Environment,
    ) -> Result<Self, clap::Error> {
        // Clap would put variables on a level with flags, so a server's are left to its settings.
        let mut layered = Self::parser().mut_args(|option| option.env(None));
        // What a server's line lacks may be in its other layers.
        let given = layered.clone().ignore_errors(true).try_get_matches_from(&line);
        layered.build();
        let Some((server, given)) = given.as_ref().ok().and_then(|it| find_server(&layered, it))
        else {
            return Self::parse_with(Self::parser(), line);
        };
        if server.get_name() != "node" && given.contains_id("token_file") {
            let message =
                "--token-file is for nodes and clients; a registry has --admin-token-file\n";
            return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
        }
        let settings = Settings::gather(server, given, environment).map_err(|error| {
            let message = printable(&format!("{error:#}")).into_owned();
            clap::Error::raw(ErrorKind::InvalidValue, message + "\n")
        })?;
        line.extend(settings.flags());
        Ok(Self { settings, ..Self::parse_with(layered, line)? })
    }

    /// `--server` goes anywhere on a client's line, and would do nothing on a server's.
    fn parse_with(mut parser: clap::Command, line: Vec<OsString>) -> Result<Self, clap::Error> {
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

/// The server that a line starts or checks, if any, and the flags that it is given.
fn find_server<'a>(
    parser: &'a clap::Command,
    matches: &'a ArgMatches,
) -> Option<(&'a clap::Command, &'a ArgMatches)> {
    let (name, matches) = matches.subcommand()?;
    let command = parser.find_subcommand(name)?;
    match name {
        "check" => find_server(command, matches),
        _ => serve::Role::has_subcommand(name).then_some((command, matches)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Args, clap::Error> {
        Args::read(line.split(' ').map(Into::into).collect(), &Environment::default())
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
        for line in [
            "streamgrid up --server a:1",
            "streamgrid --server a:1 demo",
            "streamgrid registry --token-file t",
            "streamgrid check up --server a:1",
        ] {
            assert_eq!(read(line).unwrap_err().exit_code(), 2);
        }
    }
}

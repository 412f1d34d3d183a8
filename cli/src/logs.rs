//! Logs, which go to stderr.

use std::io::{self, IsTerminal};

use clap::{Args, ValueEnum};
use streamgrid_access::AUDIT;
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

#[derive(Clone, Copy, Debug, Args)]
pub(crate) struct Logs {
    /// How to write the log. RUST_LOG sets its level
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    /// One object on each line
    Json,
}

/// A `server` tells what it does. A client's stderr is for its user, so it logs only errors.
pub(crate) fn install(server: Option<Logs>) {
    let level = if server.is_some() { LevelFilter::INFO } else { LevelFilter::ERROR };
    let mut filter = EnvFilter::builder().with_default_directive(level.into()).from_env_lossy();
    // Asking for a quieter log must not lose who did what, unless that is asked for by name.
    if server.is_some() && !filter.to_string().contains(AUDIT) {
        filter = filter.add_directive(format!("{AUDIT}=info").parse().expect("it is a directive"));
    }
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .log_internal_errors(false);
    if server.is_some_and(|it| it.log_format == LogFormat::Json) {
        logs.json().flatten_event(true).init();
    } else {
        let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        logs.with_ansi(colour).with_target(false).init();
    }
}

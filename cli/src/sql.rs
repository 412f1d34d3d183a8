//! `sql`: statements from the command line, from a pipe, or from a shell.

mod history;
mod statements;

use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::{Context, Result, ensure};
use clap::Args;
use rustyline::error::ReadlineError;
use streamgrid_client::Client;

use crate::output::{RowOptions, note};
use crate::server::Server;
use history::History;
pub(crate) use statements::{Statement, Statements};

/// Bounds the memory for a statement that never ends.
const MAX_STATEMENT_BYTES: usize = 4 << 20;

#[derive(Debug, Args)]
pub(crate) struct Sql {
    /// CREATE or DROP of a TABLE, STREAM or REPUBLISHER, ALTER TABLE, SHOW TABLES, SHOW STREAMS,
    /// SHOW PARTITIONS, SHOW REPUBLISHERS or DESCRIBE, with `;` between statements
    /// [default: read stdin, as a shell on a terminal]
    sql: Option<String>,
    #[command(flatten)]
    rows: RowOptions,
}

impl Sql {
    pub(crate) async fn run(self, server: &Server) -> Result<()> {
        let client = server.connect().await?;
        match &self.sql {
            Some(sql) => self.script(&client, sql.as_bytes()).await,
            None if io::stdin().is_terminal() => self.shell(&client, server).await,
            None => self.script(&client, io::stdin().lock()).await,
        }
    }

    /// Stops at the first error, since later statements may count on earlier ones.
    async fn script(&self, client: &Client, mut input: impl BufRead) -> Result<()> {
        let mut statements = Statements::default();
        loop {
            let mut line = String::new();
            let read = input.by_ref().take(MAX_STATEMENT_BYTES as u64).read_line(&mut line);
            if read.context("cannot read the statements")? == 0 {
                break;
            }
            for statement in statements.feed(line.trim_start_matches('\u{feff}')) {
                self.execute(client, &statement.sql).await?;
            }
            ensure!(statements.pending() < MAX_STATEMENT_BYTES, "a statement is over 4 MiB long");
        }
        match statements.finish() {
            Some(statement) => self.execute(client, &statement.sql).await,
            None => Ok(()),
        }
    }

    async fn shell(&self, client: &Client, server: &Server) -> Result<()> {
        note(format_args!("Connected to {server}. End each statement with `;`. Ctrl-D leaves."));
        let (mut history, mut editor) = History::open()?;
        let mut statements = Statements::default();
        loop {
            let fresh = statements.pending() == 0;
            let line = match editor.readline(if fresh { "streamgrid> " } else { "        ... " }) {
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => {
                    statements = Statements::default();
                    continue;
                }
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(error).context("cannot read the terminal"),
            };
            if fresh && matches!(line.trim().trim_end_matches(';'), "exit" | "quit" | "\\q") {
                return Ok(());
            }
            for statement in statements.feed(&format!("{line}\n")) {
                history.add(&mut editor, &statement.sql);
                if let Err(error) = self.execute(client, &statement.sql).await {
                    note(format_args!("error: {error:#}"));
                }
            }
        }
    }

    async fn execute(&self, client: &Client, statement: &str) -> Result<()> {
        let outcome = client.execute(statement).await?;
        note(&outcome.summary);
        match &outcome.rows {
            Some(rows) => self.rows.print(rows.columns(), rows.iter().map(|row| row.values())),
            None => Ok(()),
        }
    }
}

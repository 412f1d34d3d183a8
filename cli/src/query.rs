//! `query`: a one-time query, to stdout or a file.

mod parquet;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use streamgrid_client::{Answer, Rows};

use crate::{
    Done,
    output::{ClosedPipe, Printer, RowOptions, note, print, printable},
    server::Server,
};

/// How many rows a table measures at a time, so that a short answer is aligned throughout.
const MEASURED_ROWS: usize = 1000;

#[derive(Debug, Args)]
pub(crate) struct Query {
    /// Such as "SELECT host, max(load) AS peak FROM cpu GROUP BY host ORDER BY peak DESC LIMIT 5"
    sql: String,
    /// Ask about the latest row of each channel, instead of all that are retained
    #[arg(long)]
    latest: bool,
    #[command(flatten)]
    rows: RowOptions,
    /// Write the answer to this Parquet file, instead of printing it
    #[arg(long, value_name = "FILE", conflicts_with = "format")]
    parquet: Option<PathBuf>,
    /// Keep the file's times in nanoseconds, which Spark does not read [default: microseconds]
    #[arg(long, requires = "parquet")]
    nanoseconds: bool,
}

impl Query {
    pub(crate) async fn run(self, server: &Server) -> Result<Done> {
        let client = server.connect().await?;
        let mut answer = match self.latest {
            true => client.query_latest(&self.sql).await?,
            false => client.query(&self.sql).await?,
        };
        let printed = match &self.parquet {
            Some(path) => parquet::write(&mut answer, path, self.nanoseconds).await,
            None => self.print(&mut answer).await,
        };
        for notice in answer.notices() {
            note(format_args!("notice: {}", printable(&notice.to_string())));
        }
        match printed {
            Err(error) if !error.is::<ClosedPipe>() => return Err(error),
            _ if answer.notices().is_empty() => return Ok(Done::Fully),
            _ => {}
        }
        match Vec::from_iter(answer.missing()).join(", ") {
            names if names.is_empty() => note("the answer is incomplete"),
            names => note(format_args!("the answer is incomplete: it may lack rows of {names}")),
        }
        Ok(Done::InPart)
    }

    async fn print(&self, answer: &mut Answer) -> Result<()> {
        let (mut printer, mut text) = (self.rows.printer(answer.columns()), Vec::new());
        printer.begin(&mut text)?;
        let enough = if matches!(printer, Printer::Table(_)) { MEASURED_ROWS } else { 0 };
        let (mut parts, mut held) = (Vec::new(), 0);
        loop {
            let next = answer.next().await?;
            let last = next.is_none();
            held += next.as_ref().map_or(0, Rows::len);
            parts.extend(next);
            if last || held >= enough {
                printer.rows(&mut text, parts.iter().flat_map(Rows::iter).map(|it| it.values()))?;
                print(String::from_utf8_lossy(&text))?;
                text.clear();
                parts.clear();
                held = 0;
            }
            if last {
                return Ok(());
            }
        }
    }
}

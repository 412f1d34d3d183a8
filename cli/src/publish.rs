//! `publish`: a file or stdin, as one producer.

mod constants;
mod create;
mod dry_run;
mod input;
mod options;
mod source;

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use indicatif::ProgressBar;
use streamgrid_client::Publisher;
use streamgrid_formats::{Reader, Rejection, Row, Syntax};
use streamgrid_model::sql;

use crate::{
    Done,
    output::{count, note, printable},
    reconnect::Reconnect,
    remote::Remote,
    server::Server,
    signals::Signals,
};
use constants::Constants;
use input::Input;
use options::InputOptions;
use source::Source;

#[derive(Debug, Args)]
pub(crate) struct Publish {
    /// The table that the rows belong to
    table: String,
    /// Rows whose header or keys name the table's columns [default: stdin]
    file: Option<PathBuf>,
    /// The producer's name; the same name and view continue an earlier producer
    #[arg(long)]
    name: Option<String>,
    /// A condition on key columns that every row satisfies, such as "site = 'a'" [default: TRUE]
    #[arg(long, value_name = "CONDITION")]
    view: Option<String>,
    /// If there is no such table, infer it from the input, create it and print its definition
    #[arg(long)]
    create: bool,
    /// The key of the table that is created [default: the short text columns that are never empty]
    #[arg(long, requires = "create", value_name = "COLUMN,…", value_delimiter = ',')]
    key: Option<Vec<String>>,
    /// Only report what would be created, published and rejected
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reconnect: Reconnect,
    #[command(flatten)]
    input: InputOptions,
}

impl Publish {
    pub(crate) async fn run(self, server: &Server) -> Result<Done> {
        let mut input = Input::open(self.file.as_deref()).await?;
        let remote = Remote::connect(server).await?;
        let syntax = self.input.syntax(self.file.as_deref(), input.is_file)?;
        let mut options = self.input.for_reader();
        input.has_lines = !matches!(syntax, Syntax::Wav(_));
        let table = self.table(&remote, &mut input, syntax, &mut options).await?;
        let view = sql::producer_view(self.view(), &table)?;
        let source =
            Source::new(input, Reader::with_options(syntax, &table, &view.condition, options));
        if self.dry_run {
            return dry_run::run(source, &table, view).await;
        }

        let [for_changes, for_hints, for_rejections] =
            [(); 3].map(|()| source.input.progress.clone());
        let publisher = remote
            .client
            .retry_for(self.reconnect.retry_for)
            .publisher(&table.name)
            .name(self.name.as_deref().unwrap_or_default())
            .view(self.view())
            .columns(table.columns.iter().map(|field| &field.name))
            .on_connection(move |change| for_changes.suspend(|| note(change)))
            .on_hint(move |hint| {
                for_hints.suspend(|| note(format_args!("hint: {}", printable(&hint))))
            })
            .on_rejection(move |rejection| report(&for_rejections, &by_line(rejection)));
        let mut job =
            Job { publisher: publisher.open().await?, constants: Constants::new(&table), source };

        let mut signals = Signals::install()?;
        let read = tokio::select! {
            read = job.pump() => Some(read),
            () = signals.next() => None,
        };
        let flushed = tokio::select! {
            flushed = job.publisher.flush() => flushed,
            () = signals.next() => bail!("stopped before all rows were acknowledged"),
        };
        let Job { publisher, source, constants } = job;
        source.close();
        let Source { input, rows, .. } = source;

        let accepted = publisher.accepted();
        let finished = read.transpose().and_then(|read| Ok(flushed.map(|()| read.is_some())?));
        let finished = finished.map_err(|error| match accepted {
            0 => error,
            _ => error.context(format!("stopped after publishing {}", count(accepted, "row"))),
        })?;
        let name = publisher.name().to_owned();
        publisher.close().await?;

        // A signal is the usual end of a stream, but it leaves a file unfinished.
        let cut_short = !finished && input.is_file;
        let mut summary =
            format!("published {} to {} as {name}", count(accepted, "row"), table.name);
        if rows > accepted {
            summary += &format!("; rejected {}", rows - accepted);
        }
        if cut_short {
            summary += "; stopped before the end of the file";
        }
        note(summary);
        if rows > accepted && !input.has_lines && !input.is_file {
            note(
                "sound from a pipe begins now; for a finished recording, give --start or the file",
            );
        }
        if let Some(hint) = constants.hint(&table).filter(|_| self.view.is_none() && accepted > 1) {
            note(hint);
        }
        Ok(if rows > accepted || cut_short { Done::InPart } else { Done::Fully })
    }

    fn view(&self) -> &str {
        self.view.as_deref().unwrap_or_default()
    }
}

struct Job {
    source: Source,
    publisher: Publisher,
    constants: Constants,
}

impl Job {
    /// Queues each row as it comes, until the input ends.
    async fn pump(&mut self) -> Result<()> {
        let Self { source, publisher, constants } = self;
        loop {
            let ended = tokio::select! {
                biased;
                ended = source.read() => ended?,
                error = publisher.failed() => return Err(error.into()),
            };
            let queue = async |row: &Row<'_>| {
                let Err(error) = publisher.publish_numbered(row.line, &row.values).await else {
                    constants.observe(&row.values);
                    return Ok(None);
                };
                let rejection = error.rejection().cloned().ok_or(error)?;
                Ok(Some(by_line(rejection)))
            };
            source.drain(queue).await?;
            if ended {
                return Ok(());
            }
        }
    }
}

/// Rows are published under the numbers of their lines.
pub(crate) fn by_line(rejection: streamgrid_client::Rejection) -> Rejection {
    Rejection { line: rejection.row, column: rejection.column, reason: rejection.reason }
}

fn report(progress: &ProgressBar, rejection: &Rejection) {
    progress.suspend(|| note(format_args!("rejected {}", printable(&rejection.to_string()))));
}

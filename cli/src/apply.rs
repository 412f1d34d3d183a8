//! `apply`: makes a grid have the tables, streams and republishers that a file declares.
//!
//! The whole file is [planned](plan) against [what exists](existing) before anything is changed. The
//! changes are then ordinary statements. If another caller gets in first with one, the file is planned
//! again, so that theirs is accepted only if it is what the file asks for.

mod existing;
mod plan;
mod script;
mod step;
mod table;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::Args;
use streamgrid_client::{Client, Error, ErrorKind};
use tokio::time::{Instant, sleep};

use crate::{
    output::{count, note, print, printable},
    remote::Remote,
    server::Server,
};
use existing::Existing;
use plan::plan;
use script::Script;
use step::{Change, Step};

/// For how long another caller may be in the way of one step, or an object may be starting.
const PATIENCE: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, Args)]
pub(crate) struct Apply {
    /// CREATE TABLE, CREATE STREAM and CREATE REPUBLISHER statements; - for stdin
    file: PathBuf,
    /// Only check the file, and print what would change
    #[arg(long)]
    dry_run: bool,
}

impl Apply {
    pub(crate) async fn run(self, server: &Server) -> Result<()> {
        let script = Script::read(&self.file)?;
        let remote = Remote::connect(server).await?;
        let mut steps = plan(&script, &Existing::read(&remote).await?)?;
        if self.dry_run {
            print(String::from_iter(
                steps.iter().map(|it| format!("{}\n", printable(&it.intent()))),
            ))?;
            note(format_args!("a dry run: {} would change", count(changes(&steps), "object")));
            return Ok(());
        }

        // A reader of stdout that has gone must not leave the grid half changed.
        let mut printed = Ok(());
        for (index, statement) in script.statements.iter().enumerate() {
            let deadline = Instant::now() + PATIENCE;
            let report = loop {
                match carry_out(&steps[index], &remote.client).await {
                    Err(error) if is_race(&error) && Instant::now() < deadline => {
                        sleep(PAUSE).await;
                        steps = plan(&script, &Existing::read(&remote).await?)?;
                    }
                    outcome => break outcome.with_context(|| script.place(statement.line))?,
                }
            };
            let (line, hints) = report.split_once('\n').unwrap_or((&report, ""));
            printed = printed.and_then(|()| print(format_args!("{}\n", printable(line))));
            note(hints);
        }
        await_running(&steps, &remote).await?;
        match changes(&steps) {
            0 => note("nothing changed"),
            changed => note(format_args!("changed {}", count(changed, "object"))),
        }
        printed
    }
}

/// Returns a line that says what was done, and perhaps hints below it.
async fn carry_out(step: &Step, client: &Client) -> Result<String, Error> {
    match &step.change {
        // The registry's own words tell what it chose, such as the node.
        Change::Create(sql) => return Ok(client.execute(sql).await?.summary),
        Change::Alter(statements) => {
            for sql in statements {
                client.execute(sql).await?;
            }
        }
        Change::None => {}
    }
    Ok(step.outcome())
}

fn is_race(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound)
}

fn changes(steps: &[Step]) -> u64 {
    steps.iter().filter(|step| step.change != Change::None).count() as u64
}

/// What another caller has just created may still be starting, and ours is about to count on it.
async fn await_running(steps: &[Step], remote: &Remote) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let mut idle = existing::not_running(&remote.client).await?;
        idle.retain(|(object, _)| steps.iter().any(|step| step.object == *object));
        if idle.iter().all(|(_, state)| state != "starting") || Instant::now() >= deadline {
            for (object, state) in idle {
                note(format_args!("warning: the state of {object} is `{state}`"));
            }
            return Ok(());
        }
        sleep(PAUSE).await;
    }
}

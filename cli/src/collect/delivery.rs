//! Publishes the rounds of one table, for as long as there are any.

use std::{
    fmt::Display,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use streamgrid_client::{Error, ErrorKind, Publisher};
use streamgrid_formats::Syntax;
use streamgrid_model::{DataType, Table, sql, sql::quoted};
use tokio::{
    sync::mpsc::Receiver,
    time::{Instant, sleep},
};

use super::{Destination, Identity, Round, rows::Rows};
use crate::{
    output::{count, note, printable},
    publish::by_line,
    remote::Remote,
    server::Server,
};

/// The wait before an attempt to open doubles from the one to the other, less up to half for jitter.
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Delivery {
    server: Server,
    retry_for: Duration,
    identity: Arc<Identity>,
    destination: Destination,
    tally: Tally,
    /// How many rows of the last round were rejected.
    rejected: u64,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) stored: u64,
    pub(super) failed: u64,
}

/// A producer that is open.
struct Session {
    publisher: Publisher,
    rows: Rows,
    /// Why the first row of this round was rejected.
    reason: Arc<Mutex<Option<String>>>,
}

impl Delivery {
    pub(super) fn new(
        server: &Server,
        retry_for: Duration,
        identity: Arc<Identity>,
        destination: Destination,
    ) -> Self {
        let (server, tally) = (server.clone(), Tally::default());
        Self { server, retry_for, identity, destination, tally, rejected: 0 }
    }

    /// The publisher rides out a restart by itself. This begins anew after what ends a publisher
    /// and can pass: a full disk, or a table that is gone, as from a server without a disk.
    pub(super) async fn run(mut self, mut rounds: Receiver<Round>) -> Result<Tally> {
        loop {
            let session = self.open_patiently().await?;
            match self.carry(session, &mut rounds).await {
                Ok(()) => return Ok(self.tally),
                Err(error) if is(&error, &[ErrorKind::NotFound, ErrorKind::ResourceExhausted]) => {
                    self.say(format_args!("starting again: {error}"));
                    sleep(LONGEST_WAIT / 2).await;
                }
                Err(error) => return Err(error.context(self.destination.table)),
            }
        }
    }

    async fn open_patiently(&self) -> Result<Session> {
        let (began, mut wait) = (Instant::now(), FIRST_WAIT);
        loop {
            match self.open().await {
                Ok(session) => {
                    let Identity { name, .. } = &*self.identity;
                    self.say(format_args!("publishing as {name}, where {}", self.identity.view()));
                    return Ok(session);
                }
                Err(error)
                    if is(&error, &[ErrorKind::Unavailable, ErrorKind::ResourceExhausted])
                        && began.elapsed() < self.retry_for =>
                {
                    if wait == FIRST_WAIT {
                        self.say(format_args!("waiting: {error}"));
                    }
                }
                Err(error) => return Err(error.context(self.destination.table.clone())),
            }
            sleep(rand::random_range(wait / 2..=wait)).await;
            wait = LONGEST_WAIT.min(wait * 2);
        }
    }

    async fn open(&self) -> Result<Session> {
        let remote = Remote::connect(&self.server).await?;
        let table = self.table(&remote).await?;
        self.check(&table)?;
        let view = self.identity.view();
        let condition = sql::producer_view(&view, &table)?.condition;
        let reason = Arc::new(Mutex::new(None));
        let (name, first) = (table.name.clone(), reason.clone());
        let publisher = remote
            .client
            .retry_for(self.retry_for)
            .publisher(&table.name)
            .name(&self.identity.name)
            .view(view)
            .columns(table.columns.iter().map(|field| &field.name))
            .on_connection(move |change| note(format_args!("{name}: {change}")))
            .on_hint(|hint| note(format_args!("hint: {}", printable(&hint))))
            .on_rejection(move |rejection| keep_first(&first, || by_line(rejection).to_string()));
        let rows = Rows::new(self.destination.syntax, table, condition);
        Ok(Session { publisher: publisher.open().await?, rows, reason })
    }

    async fn table(&self, remote: &Remote) -> Result<Table> {
        let Destination { table, keys, measurements, .. } = &self.destination;
        let labels = self.identity.labels.iter().map(|(name, _)| name.as_str());
        let keys =
            Vec::from_iter(labels.chain(keys.iter().copied()).map(|it| quoted(it).to_string()));
        let create = format!(
            "CREATE TABLE IF NOT EXISTS {} ({} TEXT, {measurements}, ts TIMESTAMP, PRIMARY KEY ({}))",
            quoted(table),
            keys.join(" TEXT, "),
            keys.join(", ")
        );
        // A failed look-up does not say whether to try again. The statement does.
        let mut found = remote.table(table).await;
        for _ in 0..2 {
            if found.is_err() {
                remote.client.execute(&create).await?;
                found = remote.table(table).await;
            }
        }
        found
    }

    /// A table that was there before may have more columns, but must tell the channels apart.
    fn check(&self, table: &Table) -> Result<()> {
        let labels = self.identity.labels.iter().map(|(name, _)| name.as_str());
        let filled = Vec::from_iter(labels.chain(self.destination.keys.iter().copied()));
        for &name in &filled {
            let column = table.column(name).filter(|&column| table.is_key(column));
            if column.is_none_or(|column| table.columns[column].data_type != DataType::Text) {
                bail!(
                    "the table has no key column {name} of type TEXT, and a key cannot be changed; \
                     use the labels that it was created with, or another table"
                );
            }
        }
        // Samples may bring further keys as their labels.
        let mut keys = table.key.iter().filter(|_| self.destination.syntax != Syntax::Prom);
        match keys.find(|&&key| filled.iter().all(|name| table.column(name) != Some(key))) {
            Some(&key) => bail!("the table's key needs --label {}=…", table.columns[key].name),
            None => Ok(()),
        }
    }

    async fn carry(&mut self, mut session: Session, rounds: &mut Receiver<Round>) -> Result<()> {
        loop {
            let round = tokio::select! {
                biased;
                error = session.publisher.failed() => return Err(error.into()),
                round = rounds.recv() => round,
            };
            let Some(round) = round else { return Ok(session.publisher.close().await?) };

            let rows = session.rows.read(round.time, &round.text).context("unreadable rows")?;
            let (total, before) = (rows.len() as u64, session.publisher.accepted());
            let sent = session.send(rows).await;
            let stored = session.publisher.accepted() - before;
            self.tally.stored += stored;
            self.tally.failed += total - stored;
            sent?;

            // The same rows are apt to be rejected in every round, which is worth saying once.
            let reason = session.reason.lock().unwrap_or_else(PoisonError::into_inner).take();
            if let Some(reason) = reason.filter(|_| total - stored != self.rejected) {
                let rows = count(total - stored, "row");
                self.say(format_args!("rejected {rows} of {total}, such as {reason}"));
            }
            self.rejected = total - stored;
        }
    }

    fn say(&self, message: impl Display) {
        note(printable(&format!("{}: {message}", self.destination.table)));
    }
}

impl Session {
    async fn send(&mut self, rows: Vec<super::rows::Line>) -> Result<(), Error> {
        for row in rows {
            match row {
                Err(rejection) => keep_first(&self.reason, || rejection.to_string()),
                Ok(row) => {
                    if let Err(error) = self.publisher.publish_numbered(row.line, &row.values).await
                    {
                        let Some(rejection) = error.rejection() else { return Err(error) };
                        keep_first(&self.reason, || by_line(rejection.clone()).to_string());
                    }
                }
            }
        }
        self.publisher.flush().await
    }
}

fn keep_first(first: &Mutex<Option<String>>, reason: impl FnOnce() -> String) {
    first.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(reason);
}

fn is(error: &anyhow::Error, kinds: &[ErrorKind]) -> bool {
    error.downcast_ref::<Error>().is_some_and(|error| kinds.contains(&error.kind()))
}

//! `subscribe`: a continuous query, to stdout.

mod losses;
mod resume;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::Args;
use streamgrid_client::{ErrorKind, Event, Start, Subscription};
use tokio::{
    io::{AsyncWriteExt, Stdout},
    time::{MissedTickBehavior, interval, timeout},
};

use crate::{
    Done,
    output::{ClosedPipe, RowOptions, note, printable, unwritable},
    reconnect::Reconnect,
    server::Server,
    signals::Signals,
};
use losses::Losses;
use resume::ResumeFile;

/// How long a reader has, after a signal, to take the rows that are being written.
const GRACE: Duration = Duration::from_secs(1);

/// How often the resume file is brought up to date.
const SAVE_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, Args)]
pub(crate) struct Subscribe {
    /// Such as "SELECT host, load FROM cpu WHERE load > 0.9", or "SELECT host, window_start, avg(load)
    /// FROM TUMBLE(cpu, ts, INTERVAL '1 minute') GROUP BY host, window_start"
    sql: String,
    /// Where to begin: now, earliest (the oldest retained rows), latest (the last row of each
    /// channel), or an event time such as 2024-03-01T17:36:00Z
    #[arg(long, default_value = "now", value_name = "START", value_parser = start)]
    from: Start,
    /// Exit after this many rows
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Keep the place in this file, and go on from there if it exists, whatever --from says
    #[arg(long, value_name = "FILE")]
    resume: Option<PathBuf>,
    #[command(flatten)]
    rows: RowOptions,
    #[command(flatten)]
    reconnect: Reconnect,
}

pub(crate) fn start(text: &str) -> Result<Start, String> {
    match text {
        "now" => Ok(Start::Now),
        "earliest" => Ok(Start::Earliest),
        "latest" => Ok(Start::Latest),
        _ => {
            text.parse().map(Start::Time).map_err(|it| format!("{it}; or now, earliest or latest"))
        }
    }
}

impl Subscribe {
    pub(crate) async fn run(self, server: &Server) -> Result<Done> {
        let file = self.resume.as_deref().map(ResumeFile::open).transpose()?;
        let subscription = self.open(server, file.as_ref()).await?;
        let mut signals = Signals::install()?;
        if file.is_some() {
            signals = signals.and_hangup()?;
        }
        let out = Out { stdout: tokio::io::stdout(), text: Vec::new(), written: 0 };
        let mut job = Job { subscription, out, file, losses: Losses::default() };
        // From this line on, not even a crash lets a row pass by.
        job.flush().await?;
        job.save()?;
        note(format_args!("subscribed as {}", job.subscription.name()));
        for hint in job.subscription.hints() {
            note(format_args!("hint: {}", printable(hint)));
        }

        let ended = tokio::select! {
            ended = job.follow(self.rows) => ended,
            () = signals.next() => job.stop().await,
        };
        let saved = job.save();
        match ended {
            Err(error) if !error.is::<ClosedPipe>() => Err(error),
            _ => saved.map(|()| job.losses.verdict()),
        }
    }

    async fn open(&self, server: &Server, file: Option<&ResumeFile>) -> Result<Subscription> {
        let client = server.connect().await?.retry_for(self.reconnect.retry_for);
        let mut builder = client.subscription(&self.sql).start(self.from);
        if let Some(limit) = self.limit {
            builder = builder.limit(limit);
        }
        let Some(file) = file.filter(|file| !file.token().is_empty()) else {
            return Ok(builder.open().await?);
        };
        builder.resume(file.token()).open().await.map_err(|error| match error.kind() {
            ErrorKind::Unavailable => error.into(),
            _ => anyhow::Error::new(error).context(format!("cannot resume from {file}")),
        })
    }
}

struct Job {
    subscription: Subscription,
    out: Out,
    file: Option<ResumeFile>,
    losses: Losses,
}

impl Job {
    async fn follow(&mut self, options: RowOptions) -> Result<()> {
        let mut printer = options.printer(self.subscription.columns());
        printer.begin(&mut self.out.text)?;
        let mut saves = interval(SAVE_EVERY);
        saves.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.flush().await?;
            let event = tokio::select! {
                biased;
                _ = saves.tick(), if self.file.is_some() => {
                    // The token also moves without an event, past rows that did not match.
                    self.flush().await?;
                    self.save()?;
                    continue;
                }
                event = self.subscription.next() => event?,
            };
            match event {
                Some(Event::Rows(rows)) => {
                    printer.rows(&mut self.out.text, rows.iter().map(|row| row.values()))?;
                }
                Some(Event::Notice(notice)) => {
                    note(format_args!("notice: {}", printable(&notice.to_string())));
                    self.losses.record(notice.kind, notice.publisher);
                }
                Some(Event::Connection(change)) => {
                    self.losses.connection(&change);
                    note(change);
                }
                Some(_) => {}
                None => return Ok(()),
            }
        }
    }

    async fn stop(&mut self) -> Result<()> {
        timeout(GRACE, self.flush()).await.unwrap_or_else(|_| {
            note("stopped while stdout was not being read; its last line may be cut short");
            self.losses.cut_short();
            Ok(())
        })
    }

    /// The file learns of a token only here, once the rows that it covers have left the process.
    async fn flush(&mut self) -> Result<()> {
        self.out.flush().await?;
        if let Some(file) = &mut self.file {
            file.advance(self.subscription.resume_token());
        }
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        self.file.as_mut().map_or(Ok(()), ResumeFile::save)
    }
}

/// Stdout, written so that a reader that has stopped does not keep a signal from being heard.
struct Out {
    stdout: Stdout,
    text: Vec<u8>,
    written: usize,
}

impl Out {
    /// If this is cancelled, the next call carries on from the same byte.
    async fn flush(&mut self) -> Result<()> {
        while self.written < self.text.len() {
            self.written +=
                self.stdout.write(&self.text[self.written..]).await.map_err(unwritable)?;
        }
        self.text.clear();
        self.written = 0;
        self.stdout.flush().await.map_err(unwritable)
    }
}

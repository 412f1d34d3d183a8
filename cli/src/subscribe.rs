//! `subscribe`: a continuous query, to stdout.

use std::{collections::HashSet, time::Duration};

use anyhow::Result;
use clap::{Args, ValueEnum};
use streamgrid_client::{Client, Event, NoticeKind, Start, Subscription};
use tokio::io::{AsyncWriteExt, Stdout};

use crate::{
    Done,
    output::{ClosedPipe, RowOptions, note, printable, unwritable},
    signals::Signals,
};

/// How long a reader has, after a signal, to take the rows that are being written.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, Args)]
pub(crate) struct Subscribe {
    /// Such as "SELECT host, load FROM cpu WHERE load > 0.9"
    sql: String,
    /// Where in the stream to begin
    #[arg(long, default_value = "now")]
    from: Origin,
    /// Exit after this many rows
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    rows: RowOptions,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Origin {
    /// With the rows published from now on
    Now,
    /// With the oldest rows that are still retained
    Earliest,
}

impl Subscribe {
    pub(crate) async fn run(self, server: &str) -> Result<Done> {
        let start = match self.from {
            Origin::Now => Start::Now,
            Origin::Earliest => Start::Earliest,
        };
        let client = Client::connect(server).await?;
        let subscription = client.subscribe_from(&self.sql, start).await?;
        let mut signals = Signals::install()?;
        note(format_args!("subscribed as {}", subscription.name()));

        let mut out = Out { stdout: tokio::io::stdout(), text: Vec::new(), written: 0 };
        let mut losses = Losses::default();
        let ended = tokio::select! {
            ended = self.follow(subscription, &mut out, &mut losses) => ended,
            () = signals.next() => tokio::time::timeout(GRACE, out.flush()).await.unwrap_or(Ok(())),
        };
        match ended {
            Err(error) if !error.is::<ClosedPipe>() => Err(error),
            _ => Ok(losses.verdict()),
        }
    }

    async fn follow(
        &self,
        mut subscription: Subscription,
        out: &mut Out,
        losses: &mut Losses,
    ) -> Result<()> {
        let mut printer = self.rows.printer(subscription.columns());
        printer.begin(&mut out.text)?;
        out.flush().await?;
        let mut wanted = self.limit;
        while wanted != Some(0) {
            match subscription.next().await? {
                Event::Rows(rows) => {
                    let rows = rows.iter().take(wanted.unwrap_or(usize::MAX));
                    wanted = wanted.map(|wanted| wanted - rows.len());
                    printer.rows(&mut out.text, rows.map(|row| row.values()))?;
                    out.flush().await?;
                }
                Event::Notice(notice) => {
                    note(format_args!("notice: {}", printable(&notice.to_string())));
                    losses.record(notice.kind, notice.publisher);
                }
                _ => {}
            }
        }
        Ok(())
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

/// What the notices so far say is missing from the output.
#[derive(Default)]
struct Losses {
    gap: bool,
    stalled: HashSet<String>,
}

impl Losses {
    fn record(&mut self, kind: NoticeKind, publisher: String) {
        match kind {
            NoticeKind::Gap => self.gap = true,
            NoticeKind::Stalled => _ = self.stalled.insert(publisher),
            NoticeKind::Resumed => _ = self.stalled.remove(&publisher),
            _ => {}
        }
    }

    fn verdict(&self) -> Done {
        if self.gap || !self.stalled.is_empty() { Done::InPart } else { Done::Fully }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_can_be_made_good_and_a_gap_cannot() {
        use NoticeKind::{Gap, Resumed, Stalled};
        let mut losses = Losses::default();
        let notices = [
            (Stalled, "a"),
            (Stalled, "b"),
            (Resumed, "a"),
            (Resumed, "b"),
            (Gap, "a"),
            (Resumed, "a"),
        ];
        let whole = notices.map(|(kind, publisher)| {
            losses.record(kind, publisher.to_owned());
            losses.verdict() == Done::Fully
        });
        assert_eq!(whole, [false, false, false, true, false, false]);
    }
}

//! What `agent` and `scrape` share: readings at an interval, which wait while the node is away.
//!
//! The one side takes *rounds* of readings, and never waits for the node. For each table, a task on
//! the other side publishes them in order. Between the two is a backlog of bounded size.

mod delivery;
mod rows;

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail};
use clap::Args;
use streamgrid_formats::Syntax;
use streamgrid_model::{
    Timestamp,
    sql::{quoted, quoted_text},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    task::JoinSet,
    time::{MissedTickBehavior, interval, sleep},
};

use crate::{
    Done,
    output::{count, note},
    reconnect::duration,
    server::Server,
    signals::Signals,
};
use delivery::Delivery;

/// The most text that waits for the node, over all tables.
const BACKLOG_BYTES: usize = 64 << 20;
/// What a round costs beside its text.
const ROUND_BYTES: usize = 256;

/// How long the backlog has to reach the node after a signal.
const GRACE: Duration = Duration::from_secs(5);

const SHORTEST_INTERVAL: Duration = Duration::from_millis(200);
const LONGEST_INTERVAL: Duration = Duration::from_hours(24);

#[derive(Debug, Args)]
pub(crate) struct Collect {
    /// The time from one reading to the next
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = period)]
    pub(crate) interval: Duration,
    /// Stop after this many readings [default: at a signal]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// A key column and its value in every row, such as site=a; may be repeated
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// The producer's name [default: the values of the labels, joined by /]
    #[arg(long)]
    name: Option<String>,
    /// How long to wait for a node that is out of reach, such as 30s or 1h; also 0
    #[arg(long, value_name = "DURATION", default_value = "forever", value_parser = duration)]
    retry_for: Duration,
}

/// A table that readings go to, without the labels, which come first, and the time.
pub(crate) struct Destination {
    pub(crate) table: String,
    /// Of type `TEXT`.
    pub(crate) keys: &'static [&'static str],
    /// As in `CREATE TABLE`.
    pub(crate) measurements: &'static str,
    pub(crate) syntax: Syntax,
}

/// What was read at one time.
pub(crate) struct Readings {
    pub(crate) time: Timestamp,
    /// The rows for each destination, in its format.
    pub(crate) texts: Vec<Vec<u8>>,
    /// Whether all could be read.
    pub(crate) done: Done,
}

/// One destination's share of that.
struct Round {
    time: Timestamp,
    text: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

/// The producer, which is the same in each table.
struct Identity {
    name: String,
    labels: Vec<(String, String)>,
}

impl Collect {
    /// Adds a label, unless the user has given it.
    pub(crate) fn label_by_default(
        &mut self,
        name: &str,
        value: impl FnOnce() -> Result<String>,
    ) -> Result<()> {
        if !self.labels.iter().any(|(given, _)| given == name) {
            self.labels.push((name.to_owned(), value()?));
        }
        Ok(())
    }

    pub(crate) async fn run(
        self,
        server: &Server,
        destinations: Vec<Destination>,
        read: impl AsyncFnMut() -> Result<Readings>,
    ) -> Result<Done> {
        let identity = Arc::new(self.identity(&destinations)?);
        let mut signals = Signals::install()?;
        let (mut deliveries, mut queues) = (JoinSet::new(), Vec::new());
        for destination in destinations {
            let (queue, rounds) = mpsc::channel(BACKLOG_BYTES / ROUND_BYTES);
            let delivery = Delivery::new(server, self.retry_for, identity.clone(), destination);
            deliveries.spawn(delivery.run(rounds));
            queues.push(queue);
        }

        let mut backlog = Backlog::new(queues, BACKLOG_BYTES);
        let mut done = Done::Fully;
        let signalled = tokio::select! {
            ended = self.take_readings(read, &mut backlog, &mut done) => ended.map(|()| false)?,
            () = signals.next() => true,
            // A delivery whose queue is open ends only by failing.
            Some(ended) = deliveries.join_next() => return ended?.map(|_| Done::InPart),
        };
        backlog.queues.clear();

        let impatience = async {
            if !signalled {
                signals.next().await;
            }
            tokio::select! { () = sleep(GRACE) => {}, () = signals.next() => {} }
        };
        let drained = async {
            let (mut stored, mut failed) = (0, 0);
            while let Some(tally) = deliveries.join_next().await {
                let tally = tally??;
                (stored, failed) = (stored + tally.stored, failed + tally.failed);
            }
            anyhow::Ok((stored, failed))
        };
        let (stored, failed) = tokio::select! {
            tallies = drained => tallies?,
            () = impatience => bail!("stopped before all rows were acknowledged"),
        };

        let mut summary = format!("published {} as {}", count(stored, "row"), identity.name);
        if failed > 0 {
            summary += &format!("; {failed} rejected or lost");
        }
        if backlog.dropped > 0 {
            summary += &format!("; dropped {}", count(backlog.dropped, "reading"));
        }
        note(summary);
        Ok(if failed + backlog.dropped > 0 { Done::InPart } else { done })
    }

    async fn take_readings(
        &self,
        mut read: impl AsyncFnMut() -> Result<Readings>,
        backlog: &mut Backlog,
        done: &mut Done,
    ) -> Result<()> {
        let mut ticks = interval(self.interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for _ in 0..self.count.unwrap_or(u64::MAX) {
            ticks.tick().await;
            let readings = read().await?;
            *done = readings.done;
            backlog.push(readings);
        }
        Ok(())
    }

    fn identity(&self, destinations: &[Destination]) -> Result<Identity> {
        for (place, (name, _)) in self.labels.iter().enumerate() {
            if self.labels[..place].iter().any(|(earlier, _)| earlier == name) {
                bail!("the label {name} is given twice");
            }
            if let Some(taken) = destinations.iter().find(|it| it.keys.contains(&name.as_str())) {
                bail!("{name} cannot be a label: {} has a column of that name", taken.table);
            }
        }
        let values = Vec::from_iter(self.labels.iter().map(|(_, value)| value.as_str()));
        let name = self.name.clone().unwrap_or_else(|| values.join("/"));
        Ok(Identity { name, labels: self.labels.clone() })
    }
}

impl Identity {
    fn view(&self) -> String {
        let pin =
            |(name, value): &(String, String)| format!("{} = {}", quoted(name), quoted_text(value));
        Vec::from_iter(self.labels.iter().map(pin)).join(" AND ")
    }
}

/// Takes readings while there is room, and counts the rest.
struct Backlog {
    queues: Vec<mpsc::Sender<Round>>,
    room: Arc<Semaphore>,
    dropped: u64,
    dropping: bool,
}

impl Backlog {
    fn new(queues: Vec<mpsc::Sender<Round>>, bytes: usize) -> Self {
        Self { queues, room: Arc::new(Semaphore::new(bytes)), dropped: 0, dropping: false }
    }

    fn push(&mut self, Readings { time, texts, .. }: Readings) {
        let mut whole = true;
        for (queue, mut text) in self.queues.iter().zip(texts) {
            text.shrink_to_fit();
            let bytes = u32::try_from(text.len() + ROUND_BYTES).unwrap_or(u32::MAX);
            let room = self.room.clone().try_acquire_many_owned(bytes);
            whole &= room.is_ok_and(|_room| queue.try_send(Round { time, text, _room }).is_ok());
        }
        if !whole && !self.dropping {
            note("the backlog is full, so readings are dropped until the node takes some");
        }
        self.dropped += u64::from(!whole);
        self.dropping = !whole;
    }
}

pub(crate) fn host_name(label: &str) -> Result<String> {
    sysinfo::System::host_name()
        .map_err(|error| anyhow!("cannot tell this host's name ({error}); give --label {label}=…"))
}

pub(crate) fn period(text: &str) -> Result<Duration, &'static str> {
    let period = duration(text).ok();
    let period = period.filter(|period| (SHORTEST_INTERVAL..=LONGEST_INTERVAL).contains(period));
    period.ok_or("expected a duration from 200ms to 24h, such as 10s or 1m")
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() && !value.is_empty() => {
            Ok((name.to_lowercase(), value.to_owned()))
        }
        _ => Err("expected NAME=VALUE, such as site=a"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_backlog_drops_readings_until_some_are_taken() {
        let (queue, mut rounds) = mpsc::channel(100);
        let mut backlog = Backlog::new(vec![queue], 2 * (ROUND_BYTES + 1000));
        let mut push = |byte| {
            let (time, texts) = (Timestamp::from_nanos(0), vec![vec![byte; 1000]]);
            backlog.push(Readings { time, texts, done: Done::Fully });
            backlog.dropped
        };
        assert_eq!([1, 2, 3].map(&mut push), [0, 0, 1]);
        assert_eq!(rounds.try_recv().unwrap().text[0], 1);
        assert_eq!([4, 5].map(&mut push), [1, 2]);
        assert_eq!([(); 2].map(|()| rounds.try_recv().unwrap().text[0]), [2, 4]);
    }
}

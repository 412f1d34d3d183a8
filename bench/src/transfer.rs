//! Carrying numbered probes from one publisher to one subscriber, which checks every field of every
//! row, in order. The time runs from the first call to the last row received.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use streamgrid_client::{
    Event, Notice, NoticeKind, Publisher, Row, Rows, Subscription, Timestamp, Value,
};
use tokio::{task::spawn_blocking, time::timeout};

use crate::{nats::Connection, probe::Probe};

/// How long a subscriber waits for its next rows.
const PATIENCE: Duration = Duration::from_secs(30);

/// Publishes these probes, one per call.
pub(crate) async fn publish(publisher: &mut Publisher, probes: Range<u64>) -> Result<()> {
    for n in probes {
        publisher.publish(&Probe::nth(n).values()).await?;
    }
    Ok(())
}

/// Publishes the first probes, one per call, and closes.
pub(crate) async fn publish_singly(mut publisher: Publisher, rows: u64) -> Result<()> {
    publish(&mut publisher, 0..rows).await?;
    Ok(publisher.close().await?)
}

/// Receives the first probes, and returns the longest wait for any but the very first.
pub(crate) async fn receive(subscription: &mut Subscription, rows: u64) -> Result<Duration> {
    let (mut n, mut last, mut longest) = (0, None, Duration::ZERO);
    while n < rows {
        let batch = next_rows(subscription).await?;
        longest = longest.max(last.replace(Instant::now()).map_or(longest, |at| at.elapsed()));
        for row in batch.iter() {
            Probe::nth(n).check_row(row)?;
            n += 1;
        }
    }
    Ok(longest)
}

/// The rate in rows per second, and the subscription, which is still open.
pub(crate) async fn ours(
    publish: impl Future<Output = Result<()>> + Send + 'static,
    mut subscription: Subscription,
    rows: u64,
) -> Result<(f64, Subscription)> {
    let start = Instant::now();
    let publishing = tokio::spawn(publish);
    let receiving = tokio::spawn(async move {
        receive(&mut subscription, rows).await?;
        Ok((rows as f64 / start.elapsed().as_secs_f64(), subscription))
    });
    publishing.await??;
    receiving.await?
}

/// The rate in rows per second, where `publish` sends the probes that `subscriber` is waiting for.
pub(crate) async fn peer(
    publish: impl FnOnce() -> Result<()> + Send + 'static,
    mut subscriber: Connection,
    rows: u64,
) -> Result<f64> {
    let start = Instant::now();
    let publishing = spawn_blocking(publish);
    let receiving = spawn_blocking(move || {
        receive_messages(&mut subscriber, rows)?;
        Ok(rows as f64 / start.elapsed().as_secs_f64())
    });
    publishing.await??;
    receiving.await?
}

/// Receives the first probes, however many are in a message.
pub(crate) fn receive_messages(subscriber: &mut Connection, rows: u64) -> Result<()> {
    let (mut n, mut payload) = (0, Vec::new());
    while n < rows {
        subscriber.receive(&mut payload)?;
        let mut rest = &payload[..];
        while !rest.is_empty() {
            Probe::nth(n).check_message(&mut rest)?;
            n += 1;
        }
    }
    Ok(())
}

/// The subscription's next rows.
pub(crate) async fn next_rows(subscription: &mut Subscription) -> Result<Rows> {
    loop {
        match timeout(PATIENCE, subscription.next()).await.context("rows are missing")?? {
            Some(Event::Rows(rows)) => return Ok(rows),
            Some(Event::Notice(notice)) if is_of_delay(&notice) => eprintln!("notice: {notice}"),
            other => bail!("expected rows, received {other:?}"),
        }
    }
}

/// Any other notice is a loss, or a false alarm.
pub(crate) fn is_of_delay(notice: &Notice) -> bool {
    matches!(notice.kind, NoticeKind::Stalled | NoticeKind::Resumed)
}

impl<'a> Probe<'a> {
    #[inline]
    pub(crate) fn values(&self) -> [Value<'a>; 7] {
        let Self { from, to, tool, psize, latency, n, ts } = *self;
        let ts = Timestamp::from_nanos(ts);
        [from.into(), to.into(), tool.into(), psize.into(), latency.into(), n.into(), ts.into()]
    }

    /// Checks that a row is this one, in every field.
    pub(crate) fn check_row(&self, row: Row<'_>) -> Result<()> {
        let is_same = row.values().len() == 7
            && row.text(0) == Some(self.from)
            && row.text(1) == Some(self.to)
            && row.text(2) == Some(self.tool)
            && row.bigint(3) == Some(self.psize)
            && row.double(4) == Some(self.latency)
            && row.bigint(5) == Some(self.n)
            && row.timestamp(6) == Some(Timestamp::from_nanos(self.ts));
        ensure!(is_same, "expected {self:?}, received {row:?}");
        Ok(())
    }
}

//! Carrying numbered probes from one publisher to one subscriber, which checks every field of every
//! row, in order. The time runs from the first call to the last row received.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use streamgrid_client::{Event, Publisher, Subscription};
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

/// Receives the first probes, and returns the longest wait for any but the very first.
pub(crate) async fn receive(subscription: &mut Subscription, rows: u64) -> Result<Duration> {
    let (mut n, mut last, mut longest) = (0, None, Duration::ZERO);
    while n < rows {
        match timeout(PATIENCE, subscription.next()).await.context("rows are missing")?? {
            Some(Event::Rows(batch)) => {
                longest =
                    longest.max(last.replace(Instant::now()).map_or(longest, |at| at.elapsed()));
                for row in batch.iter() {
                    Probe::nth(n).check_row(row)?;
                    n += 1;
                }
            }
            // A delay may be announced. A gap would show in the rows.
            Some(Event::Notice(notice)) => eprintln!("notice: {notice}"),
            other => bail!("expected rows, received {other:?}"),
        }
    }
    Ok(longest)
}

/// The rate in rows per second, and the subscription, which is still open.
pub(crate) async fn ours(
    mut publisher: Publisher,
    mut subscription: Subscription,
    rows: u64,
) -> Result<(f64, Subscription)> {
    let start = Instant::now();
    let publishing = tokio::spawn(async move {
        publish(&mut publisher, 0..rows).await?;
        anyhow::Ok(publisher.close().await?)
    });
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
        let (mut payload, mut expected) = (Vec::new(), Vec::new());
        for probe in (0..rows).map(Probe::nth) {
            subscriber.receive(&mut payload)?;
            expected.clear();
            probe.encode(&mut expected)?;
            ensure!(payload == expected, "expected {probe:?}, received {}", payload.escape_ascii());
        }
        Ok(rows as f64 / start.elapsed().as_secs_f64())
    });
    publishing.await??;
    receiving.await?
}

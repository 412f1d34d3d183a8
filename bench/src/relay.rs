//! One publisher, one row per call, to one subscriber.
//!
//! The time runs from the first call to the last row received. The subscriber checks every field of
//! every row, in order.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use streamgrid_client::{Client, Event};
use tokio::{task::spawn_blocking, time::timeout};

use crate::{
    nats::{self, Connection},
    probe::{Probe, TABLE},
    process::Server,
};

/// How long a subscriber waits for its next rows.
const PATIENCE: Duration = Duration::from_secs(30);

/// Agent → first node → republisher on the second node → consumer on that node → application.
pub(crate) async fn ours(binary: &Path, rows: u64) -> Result<f64> {
    let first = Server::streamgrid(binary, &["up", "--memory", "--name", "first"])?;
    let second = Server::streamgrid(
        binary,
        &["node", "--memory", "--name", "second", "--registry", &first.address],
    )?;
    first.run(binary, &["sql", TABLE])?;
    first.run(binary, &["republisher", "add", "relay", "SELECT * FROM ntp", "--on", "second"])?;
    let mut subscription =
        Client::connect(&second.address).await?.subscribe("SELECT * FROM ntp").await?;
    let mut publisher = Client::connect(&first.address).await?.publisher("ntp").open().await?;

    let start = Instant::now();
    let publishing = tokio::spawn(async move {
        for n in 0..rows {
            publisher.publish(&Probe::nth(n).values()).await?;
        }
        publisher.close().await
    });
    let receiving = tokio::spawn(async move {
        let mut n = 0;
        while n < rows {
            let batch =
                match timeout(PATIENCE, subscription.next()).await.context("rows are missing")?? {
                    Some(Event::Rows(batch)) => batch,
                    other => bail!("expected rows, received {other:?}"),
                };
            for row in batch.iter() {
                Probe::nth(n).check_row(row)?;
                n += 1;
            }
        }
        Ok((start.elapsed(), subscription))
    });
    publishing.await??;
    let (elapsed, _still_subscribed) = receiving.await??;

    let topology = first.run(binary, &["topology", "--counters", "--format", "json"])?;
    let topology: serde_json::Value = serde_json::from_slice(&topology)?;
    let leg = &topology["consumers"][0]["sources"][0];
    ensure!(
        leg["name"] == "relay" && leg["rows"] == rows,
        "the rows went round the republisher: {topology}"
    );
    Ok(rows as f64 / elapsed.as_secs_f64())
}

/// Publisher → one server → subscriber, on twelve subjects: NATS is faster with few.
pub(crate) async fn peer(rows: u64) -> Result<f64> {
    let server = nats::start()?;
    let (mut publisher, mut subscriber) =
        (Connection::open(&server.address)?, Connection::open(&server.address)?);
    subscriber.subscribe("ntp.>")?;

    let start = Instant::now();
    let publishing = spawn_blocking(move || {
        let mut payload = Vec::new();
        for probe in (0..rows).map(Probe::nth) {
            payload.clear();
            probe.encode(&mut payload)?;
            publisher.publish(&["ntp", probe.from, probe.tool], &payload)?;
        }
        publisher.sync()
    });
    let receiving = spawn_blocking(move || {
        let (mut payload, mut expected) = (Vec::new(), Vec::new());
        for probe in (0..rows).map(Probe::nth) {
            subscriber.receive(&mut payload)?;
            expected.clear();
            probe.encode(&mut expected)?;
            ensure!(payload == expected, "expected {probe:?}, received {}", payload.escape_ascii());
        }
        Ok(start.elapsed())
    });
    publishing.await??;
    Ok(rows as f64 / receiving.await??.as_secs_f64())
}

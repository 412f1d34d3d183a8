//! One publisher, one row per call, to 1,000 subscriptions that each want a range of latencies.
//!
//! The ranges divide the values evenly. The time runs from the first call until every subscription has had
//! its last row, and each checks every field of its rows, in order.

mod matching;

use std::{
    path::Path,
    sync::LazyLock,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use streamgrid_client::{Client, Event, Subscription};
use tokio::{task::JoinSet, time::timeout};

use crate::{
    nats::{self, Connection},
    probe::{MAX_LATENCY, Probe, TABLE},
    process::Server,
    report::{Report, Unit, median},
    transfer,
};

const SUBSCRIPTIONS: usize = 1000;
const CONNECTIONS: usize = 4;

/// For the second peer, whose publisher puts the latency into the subject as one of so many values.
const BUCKETS: usize = 100;

/// How long a subscription waits for its next rows.
const PATIENCE: Duration = Duration::from_secs(30);

/// Subscription `n` wants the latencies from bound `n` up to the next.
static BOUNDS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    (0..=SUBSCRIPTIONS).map(|n| n as f64 * MAX_LATENCY / SUBSCRIPTIONS as f64).collect()
});

pub(crate) async fn run(binary: &Path, rows: u64, runs: u32, json: bool) -> Result<()> {
    matching::run(rows, runs)?;
    let mut report = Report::new("subscribers", Unit::RowsPerSecond, nats::version()?);
    let (mut all_ours, mut bucketed) = (Vec::new(), Vec::new());
    for _ in 0..runs {
        let ours = ours(binary, rows).await?;
        // Each sends about as many messages, which is what its time depends on.
        report.add(ours, peer(rows / 200, 1).await?);
        bucketed.push(peer(rows * BUCKETS as u64 / 400, BUCKETS).await?);
        all_ours.push(ours);
    }
    let (ours, bucketed) = (median(&mut all_ours), median(&mut bucketed));
    println!(
        "with the latency in its subjects as one of {BUCKETS} buckets, the peer takes {bucketed:.0} \
         rows/s: {:.2}x",
        ours / bucketed
    );
    report.print(json);
    Ok(())
}

fn subscription_of(probe: &Probe<'_>) -> usize {
    BOUNDS.partition_point(|&bound| bound <= probe.latency) - 1
}

/// The numbers of the probes that are due to each subscription.
fn dues(rows: u64) -> Vec<Vec<u64>> {
    let mut dues = vec![Vec::new(); SUBSCRIPTIONS];
    (0..rows).for_each(|n| dues[subscription_of(&Probe::nth(n))].push(n));
    dues
}

/// Agent → one node → applications.
async fn ours(binary: &Path, rows: u64) -> Result<f64> {
    let node = Server::streamgrid(binary, &["up", "--memory"])?;
    node.run(binary, &["sql", &format!("{TABLE} WITH (retention_bytes = '4 GiB')")])?;
    let mut clients = Vec::new();
    for _ in 0..CONNECTIONS {
        clients.push(Client::connect(&node.address).await?);
    }
    let mut publisher = Client::connect(&node.address).await?.publisher("ntp").open().await?;
    let mut subscriptions = Vec::new();
    for (range, client) in BOUNDS.windows(2).zip(clients.iter().cycle()) {
        let sql = format!(
            "SELECT * FROM ntp WHERE latency >= {:?} AND latency < {:?}",
            range[0], range[1]
        );
        subscriptions.push(client.subscribe(&sql).await?);
    }
    let receivers = subscriptions.into_iter().zip(dues(rows)).map(|(it, due)| receive(it, due));
    let (receivers, start) = (JoinSet::from_iter(receivers), Instant::now());
    let publishing = tokio::spawn(async move {
        transfer::publish(&mut publisher, 0..rows).await?;
        anyhow::Ok(publisher.close().await?)
    });
    publishing.await??;
    let _still_subscribed = receivers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(rows as f64 / start.elapsed().as_secs_f64())
}

async fn receive(mut subscription: Subscription, due: Vec<u64>) -> Result<Subscription> {
    let mut due = due.into_iter();
    while due.len() > 0 {
        match timeout(PATIENCE, subscription.next()).await.context("rows are missing")?? {
            Some(Event::Rows(batch)) => batch.iter().try_for_each(|row| {
                Probe::nth(due.next().context("a row too many")?).check_row(row)
            })?,
            other => bail!("expected rows, received {other:?}"),
        }
    }
    Ok(subscription)
}

/// Publisher → one server → subscriptions, which each get the rows of one of the `buckets` and filter them.
async fn peer(rows: u64, buckets: usize) -> Result<f64> {
    let server = nats::start(nats::ROOMY)?;
    let (per_bucket, dues) = (SUBSCRIPTIONS / buckets, dues(rows));
    let in_bucket =
        Vec::from_iter(dues.chunks(per_bucket).map(|it| it.iter().map(Vec::len).sum::<usize>()));
    let mut connections = Vec::new();
    for first in 0..CONNECTIONS {
        let (mut connection, mut messages) = (Connection::open(&server.address)?, 0);
        for id in (first..SUBSCRIPTIONS).step_by(CONNECTIONS) {
            connection.subscribe_as(&format!("ntp.*.*.{}", id / per_bucket), id)?;
            messages += in_bucket[id / per_bucket];
        }
        connections.push((connection, messages, dues.clone()));
    }
    let mut publisher = Connection::open(&server.address)?;
    let suffixes = Vec::from_iter((0..buckets).map(|bucket| format!(".{bucket}")));

    let (mut tasks, start) = (JoinSet::new(), Instant::now());
    tasks.spawn_blocking(move || {
        let suffix = |n| &suffixes[subscription_of(&Probe::nth(n)) / per_bucket];
        (0..rows).try_for_each(|n| publisher.publish(n, suffix(n)))?;
        publisher.sync().map(|()| 0)
    });
    for (connection, messages, dues) in connections {
        tasks.spawn_blocking(move || filter(connection, messages, dues));
    }
    let kept = tasks.join_all().await.into_iter().sum::<Result<u64>>()?;
    ensure!(kept == rows, "the subscriptions kept {kept} of {rows} rows");
    Ok(rows as f64 / start.elapsed().as_secs_f64())
}

/// Receives so many `messages`, and returns how many were in their subscriptions' ranges.
fn filter(mut connection: Connection, messages: usize, dues: Vec<Vec<u64>>) -> Result<u64> {
    let mut dues = Vec::from_iter(dues.into_iter().map(Vec::into_iter));
    let (mut payload, mut expected, mut kept, bounds) = (Vec::new(), Vec::new(), 0, &*BOUNDS);
    for _ in 0..messages {
        let id = connection.receive_for(&mut payload)?;
        if (bounds[id]..bounds[id + 1]).contains(&Probe::latency_in(&payload)?) {
            let probe = Probe::nth(dues[id].next().context("a row too many")?);
            expected.clear();
            probe.encode(&mut expected)?;
            ensure!(payload == expected, "expected {probe:?}, received {}", payload.escape_ascii());
            kept += 1;
        }
    }
    Ok(kept)
}

//! A thousand producers, each on a connection of its own, through two levels to one subscriber.

use std::{path::Path, time::Instant};

use anyhow::{Context, Result, bail, ensure};
use streamgrid_client::{Client, Value};
use tokio::task::JoinSet;

use crate::{
    nats::{self, Connection},
    probe::{Probe, SITES, TABLE},
    process::Pair,
    report::{Report, Unit},
    transfer::next_rows,
};

const PRODUCERS: u64 = 1000;

/// When clients gather rows, there are so many times more.
const GATHERED_SHARE: u64 = 10;

#[derive(Clone, Copy, PartialEq)]
enum Sending {
    /// Each row is written to its socket before the next is made. Our producers also wait for its
    /// acknowledgement, or the client would gather the next ones.
    Singly,
    /// One row per call, and the client sends what it has when it can.
    Gathered,
}

pub(crate) async fn run(binary: &Path, rows: u64, runs: u32, json: bool) -> Result<()> {
    let ways = [
        ("fan-in, gathered by the clients", Sending::Gathered, rows * GATHERED_SHARE),
        ("fan-in", Sending::Singly, rows),
    ];
    for (name, sending, rows) in ways {
        let run = async || Ok((ours(binary, rows, sending).await?, peer(rows, sending).await?));
        let report = Report::new(name, Unit::RowsPerSecond, nats::version()?);
        report.of(runs, run).await?.print(json && sending == Sending::Singly);
    }
    Ok(())
}

/// Probe `n` is that of producer `n % PRODUCERS`, which has a site and a `psize` of its own.
fn probe(n: u64) -> Probe<'static> {
    let producer = n % PRODUCERS;
    Probe { from: SITES[producer as usize % 4], psize: producer.cast_signed(), ..Probe::nth(n) }
}

fn numbers(producer: u64, rows: u64) -> impl Iterator<Item = u64> {
    (producer..rows).step_by(PRODUCERS as usize)
}

/// The number of each producer's next probe.
struct Dues(Vec<u64>);

impl Dues {
    fn new() -> Self {
        Self((0..PRODUCERS).collect())
    }

    fn next(&mut self, producer: i64) -> Result<Probe<'static>> {
        let due = self.0.get_mut(producer as usize).context("no such producer")?;
        Ok(probe(std::mem::replace(due, *due + PRODUCERS)))
    }
}

/// Agents → a republisher for each site on their node → one of everything on a second node → application.
async fn ours(binary: &Path, rows: u64, sending: Sending) -> Result<f64> {
    let Pair { first, second } = Pair::start(binary, TABLE, "ntp")?;
    for site in SITES {
        let view = format!("SELECT * FROM ntp WHERE \"from\" = '{site}'");
        first.run(binary, &["republisher", "add", site, &view, "--on", "first"])?;
    }
    let mut publishers = Vec::new();
    for Probe { from, psize, .. } in (0..PRODUCERS).map(probe) {
        let view = format!("\"from\" = '{from}' AND psize = {psize}");
        publishers
            .push(Client::connect(&first.address).await?.publisher("ntp").view(view).open().await?);
    }
    let mut all = Client::connect(&second.address).await?.subscribe("SELECT * FROM ntp").await?;

    let (mut tasks, start) = (JoinSet::new(), Instant::now());
    for (producer, mut publisher) in (0..).zip(publishers) {
        tasks.spawn(async move {
            for n in numbers(producer, rows) {
                publisher.publish(&probe(n).values()).await?;
                if sending == Sending::Singly {
                    publisher.flush().await?;
                }
            }
            publisher.flush().await.map(|()| publisher)
        });
    }
    let (mut dues, mut received) = (Dues::new(), 0);
    while received < rows {
        for row in next_rows(&mut all).await?.iter() {
            let Some(Value::BigInt(producer)) = row.get(3) else {
                bail!("{row:?} has no producer")
            };
            dues.next(producer)?.check_row(row)?;
            received += 1;
        }
    }
    let rate = rows as f64 / start.elapsed().as_secs_f64();
    let _still_open = tasks.join_all().await.into_iter().collect::<Result<Vec<_>, _>>()?;
    ensure!(first.rows_from(binary, "relay")? == rows, "the rows went round the republisher");
    ensure!(rows_from_sites(&first.topology(binary)?) == rows, "the rows skipped a level");
    Ok(rate)
}

/// How many rows the upper republisher has had from those of the sites.
fn rows_from_sites(topology: &serde_json::Value) -> u64 {
    let publishers = topology["publishers"].as_array().into_iter().flatten();
    let legs =
        publishers.filter(|it| it["name"] == "relay").flat_map(|it| it["sources"].as_array());
    let from_sites = legs.flatten().filter(|leg| SITES.iter().any(|site| leg["name"] == *site));
    from_sites.filter_map(|leg| leg["rows"].as_u64()).sum()
}

/// Publishers → a leaf node → the hub → subscriber.
async fn peer(rows: u64, sending: Sending) -> Result<f64> {
    let (hub, leaf) = nats::start_hub_and_leaf()?;
    let mut subscriber = Connection::open(&hub.address)?;
    subscriber.subscribe("ntp.>")?;
    let publishers = (0..PRODUCERS).map(|_| Connection::open(&leaf.address));
    let mut publishers = publishers.collect::<Result<Vec<_>>>()?;

    // Until the leaf has heard of the subscription, it drops messages. Empty ones find out when that is.
    let heard = tokio::task::spawn_blocking(move || {
        subscriber.receive(&mut Vec::new()).map(|()| subscriber)
    });
    while !heard.is_finished() {
        publishers[0].send("ntp.hello", "", "")?;
        publishers[0].sync()?;
    }
    let (mut subscriber, start) = (heard.await??, Instant::now());
    let publishing = tokio::task::spawn_blocking(move || {
        for n in 0..rows {
            let (publisher, probe) = (&mut publishers[(n % PRODUCERS) as usize], probe(n));
            publisher.publish_packed([probe], &[probe.from, ".", probe.tool])?;
            if sending == Sending::Singly {
                publisher.flush()?;
            }
        }
        publishers.iter_mut().try_for_each(Connection::flush).map(|()| publishers)
    });
    let receiving = tokio::task::spawn_blocking(move || {
        let (mut dues, mut received, mut payload) = (Dues::new(), 0, Vec::new());
        while received < rows {
            subscriber.receive(&mut payload)?;
            if let Some(found) = Probe::decode(&mut &payload[..]) {
                ensure!(found == dues.next(found.psize)?, "{found:?} is out of turn");
                received += 1;
            }
        }
        Ok(rows as f64 / start.elapsed().as_secs_f64())
    });
    let _still_open = publishing.await??;
    receiving.await?
}

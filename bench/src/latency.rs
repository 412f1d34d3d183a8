//! The time from a publisher's call until a subscriber has the row, through one server. In every system,
//! each of the two has a thread of its own.

use std::{path::Path, thread, time::Instant};

use anyhow::{Result, anyhow};
use streamgrid_client::Client;
use tokio::{runtime::Runtime, task::yield_now};

use crate::{
    nats::{self, Connection},
    pace::{percentiles, ticks},
    probe::{Probe, TABLE},
    process::Server,
    report::{Report, Unit},
    transfer::next_rows,
    zenoh::Zenoh,
};

pub(crate) async fn run(
    binary: &Path,
    zenoh: Option<Zenoh>,
    rows: u64,
    runs: u32,
    json: bool,
) -> Result<()> {
    let name = zenoh.as_ref().map_or_else(nats::version, Zenoh::version)?;
    let [mut median, mut tail] =
        ["latency", "latency, p99"].map(|it| Report::new(it, Unit::Microseconds, name.clone()));
    for _ in 0..runs {
        let ours = tokio::task::block_in_place(|| ours(binary, rows))?;
        let peer = zenoh.as_ref().map_or_else(|| peer(rows), |zenoh| zenoh.latency(rows))?;
        median.add(ours[0], peer[0]);
        tail.add(ours[1], peer[1]);
    }
    tail.print(false);
    median.print(json);
    Ok(())
}

fn ours(binary: &Path, rows: u64) -> Result<[f64; 2]> {
    let node = Server::streamgrid(binary, &["up", "--memory"])?;
    node.run(binary, &["sql", TABLE])?;
    let (sender, receiver) = (runtime()?, runtime()?);
    let connect = || Client::connect(&node.address);
    let mut all =
        receiver.block_on(async { connect().await?.subscribe("SELECT * FROM ntp").await })?;
    let mut publisher =
        sender.block_on(async { connect().await?.publisher("ntp").open().await })?;
    let publish = async move {
        let mut sent = Vec::with_capacity(rows as usize);
        for n in ticks(rows) {
            // Acknowledgements have come while this thread slept: one turn finds them, and one reads them.
            yield_now().await;
            yield_now().await;
            sent.push(Instant::now());
            publisher.publish(&Probe::nth(n).values()).await?;
            yield_now().await;
        }
        publisher.close().await?;
        Ok(sent)
    };
    let receive = async move {
        let mut received = Vec::with_capacity(rows as usize);
        while received.len() < rows as usize {
            for row in next_rows(&mut all).await?.iter() {
                Probe::nth(received.len() as u64).check_row(row)?;
                received.push(Instant::now());
            }
        }
        Ok(received)
    };
    measure(|| sender.block_on(publish), || receiver.block_on(receive))
}

fn peer(rows: u64) -> Result<[f64; 2]> {
    let server = nats::start("")?;
    let (mut publisher, mut subscriber) =
        (Connection::open(&server.address)?, Connection::open(&server.address)?);
    subscriber.subscribe("ntp.>")?;
    let publish = |n| {
        let sent = Instant::now();
        publisher.publish(n, "")?;
        publisher.flush().map(|()| sent)
    };
    let mut payload = Vec::new();
    let receive = |n| {
        subscriber.receive(&mut payload)?;
        Probe::nth(n).check_message(&mut &payload[..]).map(|()| Instant::now())
    };
    measure(|| ticks(rows).map(publish).collect(), || (0..rows).map(receive).collect())
}

fn runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

/// Each side returns when it had each row.
fn measure(
    publish: impl FnOnce() -> Result<Vec<Instant>>,
    receive: impl FnOnce() -> Result<Vec<Instant>> + Send,
) -> Result<[f64; 2]> {
    thread::scope(|scope| {
        let (receiving, sent) = (scope.spawn(receive), publish()?);
        let received = receiving.join().map_err(|_| anyhow!("the subscriber has panicked"))??;
        Ok(percentiles(&sent, &received))
    })
}

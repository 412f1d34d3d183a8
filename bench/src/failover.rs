//! The longest pause that a subscriber sees, in milliseconds, when the relay between it and its
//! publisher fails a fifth of the way through a steady flow.

use std::{net::TcpListener, path::Path, time::Duration};

use anyhow::{Result, ensure};
use streamgrid_client::Client;
use tokio::{
    task::spawn_blocking,
    time::{Instant, interval, sleep_until},
};

use crate::{
    nats::{self, Connection},
    probe::TABLE,
    process::{Server, Signal},
    transfer,
};

/// 20,000 rows a second.
const BURST: u64 = 20;
const INTERVAL: Duration = Duration::from_millis(1);

pub(crate) enum Fault {
    /// `kill -9`, which closes its connections.
    Crash,
    /// SIGSTOP, which is what a dead machine or a cut cable looks like.
    Silence,
}

/// Three nodes, with the republisher on the middle one, which stays down. No row may be lost.
pub(crate) async fn ours(binary: &Path, rows: u64, fault: Fault) -> Result<f64> {
    let first = Server::streamgrid(binary, &["up", "--name", "first"])?;
    let node =
        |name| Server::streamgrid(binary, &["node", "--name", name, "--registry", &first.address]);
    let (middle, last) = (node("middle")?, node("last")?);
    first.run(binary, &["sql", TABLE])?;
    first.run(binary, &["republisher", "add", "relay", "SELECT * FROM ntp", "--on", "middle"])?;
    let mut subscription =
        Client::connect(&last.address).await?.subscribe("SELECT * FROM ntp").await?;
    let mut publisher = Client::connect(&first.address).await?.publisher("ntp").open().await?;
    transfer::publish(&mut publisher, 0..BURST).await?;
    publisher.flush().await?;
    let deadline = Instant::now() + Duration::from_secs(10);
    while first.rows_from(binary, "relay")? < BURST {
        ensure!(Instant::now() < deadline, "the rows went round the republisher");
    }

    let receiving = tokio::spawn(async move { transfer::receive(&mut subscription, rows).await });
    let mut ticks = interval(INTERVAL);
    for burst in 1..rows.div_ceil(BURST) {
        ticks.tick().await;
        if burst == rows / BURST / 5 {
            middle.signal(if let Fault::Crash = fault { Signal::KILL } else { Signal::STOP })?;
        }
        transfer::publish(&mut publisher, burst * BURST..rows.min((burst + 1) * BURST)).await?;
    }
    publisher.close().await?;
    Ok(receiving.await??.as_secs_f64() * 1e3)
}

/// Two leaf nodes and a hub. They have no other way, so the hub is started again at once.
pub(crate) async fn peer(rows: u64) -> Result<f64> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let start_hub = move || nats::start(&format!("leafnodes {{ listen: \"{address}\" }}"));
    let leaf =
        || nats::start(&format!("leafnodes {{ remotes: [{{ url: \"nats://{address}\" }}] }}"));
    let (hub, first, last) = (start_hub()?, leaf()?, leaf()?);
    let (mut publisher, mut subscriber) =
        (Connection::open(&first.address)?, Connection::open(&last.address)?);
    subscriber.subscribe("ntp.>")?;

    let receiving = spawn_blocking(move || {
        let (mut payload, mut received, mut longest) = (Vec::new(), 0, Duration::ZERO);
        subscriber.receive(&mut payload)?;
        while !payload.is_empty() {
            let waiting = Instant::now();
            subscriber.receive(&mut payload)?;
            (received, longest) = (received + 1, longest.max(waiting.elapsed()));
        }
        anyhow::Ok((received, longest))
    });
    let fault = Instant::now() + INTERVAL * (rows / BURST / 5) as u32;
    let restarting = tokio::spawn(async move {
        sleep_until(fault).await;
        drop(hub);
        spawn_blocking(start_hub).await?
    });
    let (mut ticks, mut probes) = (interval(INTERVAL), 0..rows);
    while !receiving.is_finished() {
        ticks.tick().await;
        if probes.is_empty() {
            publisher.send("ntp.end", "", "")?;
        }
        probes.by_ref().take(BURST as usize).try_for_each(|n| publisher.publish(n, ""))?;
        publisher.flush()?;
    }
    restarting.await??;
    let (received, longest) = receiving.await??;
    eprintln!("the peer lost {} of {rows} rows", rows - received);
    Ok(longest.as_secs_f64() * 1e3)
}

//! One publisher, one row per call, to subscribers that each have a connection and want everything.
//! The rates count deliveries.

use std::{path::Path, time::Instant};

use anyhow::Result;
use streamgrid_client::Client;
use tokio::task::JoinSet;

use crate::{
    nats::{self, Connection},
    probe::TABLE,
    process::Server,
    transfer,
};

const SUBSCRIBERS: u64 = 16;

pub(crate) async fn ours(binary: &Path, rows: u64) -> Result<f64> {
    let node = Server::streamgrid(binary, &["up", "--memory"])?;
    node.run(binary, &["sql", TABLE])?;
    let mut tasks = JoinSet::new();
    for _ in 0..SUBSCRIBERS {
        let mut all = Client::connect(&node.address).await?.subscribe("SELECT * FROM ntp").await?;
        tasks.spawn(async move { transfer::receive(&mut all, rows).await.map(drop) });
    }
    let publisher = Client::connect(&node.address).await?.publisher("ntp").open().await?;
    let start = Instant::now();
    tasks.spawn(transfer::publish_singly(publisher, rows));
    rate(tasks, start, rows).await
}

pub(crate) async fn peer(rows: u64) -> Result<f64> {
    let (server, mut tasks) = (nats::start(nats::ROOMY)?, JoinSet::new());
    for _ in 0..SUBSCRIBERS {
        let mut subscriber = Connection::open(&server.address)?;
        subscriber.subscribe("ntp.>")?;
        tasks.spawn_blocking(move || transfer::receive_messages(&mut subscriber, rows));
    }
    let (mut publisher, start) = (Connection::open(&server.address)?, Instant::now());
    tasks.spawn_blocking(move || {
        (0..rows).try_for_each(|n| publisher.publish(n, ""))?;
        publisher.sync()
    });
    rate(tasks, start, rows).await
}

async fn rate(tasks: JoinSet<Result<()>>, start: Instant, rows: u64) -> Result<f64> {
    tasks.join_all().await.into_iter().collect::<Result<()>>()?;
    Ok((rows * SUBSCRIBERS) as f64 / start.elapsed().as_secs_f64())
}

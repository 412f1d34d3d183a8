//! One publisher, one row per call, to one subscriber, with nothing kept on disk.

use std::path::Path;

use anyhow::{Result, ensure};
use streamgrid_client::Client;

use crate::{
    nats::{self, Connection},
    probe::TABLE,
    process::Pair,
    transfer,
};

/// Agent → first node → republisher on the second node → consumer on that node → application.
pub(crate) async fn ours(binary: &Path, rows: u64) -> Result<f64> {
    let Pair { first, second } = Pair::start(binary, TABLE, "ntp")?;
    let subscription =
        Client::connect(&second.address).await?.subscribe("SELECT * FROM ntp").await?;
    let publisher = Client::connect(&first.address).await?.publisher("ntp").open().await?;
    let (rate, _still_subscribed) =
        transfer::ours(transfer::publish_singly(publisher, rows), subscription, rows).await?;
    ensure!(first.rows_from(binary, "relay")? == rows, "the rows went round the republisher");
    Ok(rate)
}

/// Publisher → one server → subscriber.
pub(crate) async fn peer(rows: u64) -> Result<f64> {
    let server = nats::start(nats::ROOMY)?;
    let (mut publisher, mut subscriber) =
        (Connection::open(&server.address)?, Connection::open(&server.address)?);
    subscriber.subscribe("ntp.>")?;
    let publish = move || {
        (0..rows).try_for_each(|n| publisher.publish(n, ""))?;
        publisher.sync()
    };
    transfer::peer(publish, subscriber, rows).await
}

//! Many rows per call, through one server that keeps nothing on disk.

use std::{ops::Range, path::Path};

use anyhow::Result;
use streamgrid_client::Client;

use crate::{
    nats::{self, Connection},
    probe::{Probe, TABLE},
    process::Server,
    transfer,
};

const PER_CALL: u64 = 256;

fn calls(rows: u64) -> impl Iterator<Item = Range<u64>> {
    (0..rows).step_by(PER_CALL as usize).map(move |first| first..rows.min(first + PER_CALL))
}

pub(crate) async fn ours(binary: &Path, rows: u64) -> Result<f64> {
    let node = Server::streamgrid(binary, &["up", "--memory"])?;
    node.run(binary, &["sql", TABLE])?;
    let subscription = Client::connect(&node.address).await?.subscribe("SELECT * FROM ntp").await?;
    let mut publisher = Client::connect(&node.address).await?.publisher("ntp").open().await?;
    let publish = async move {
        let mut batch = Vec::new();
        for call in calls(rows) {
            batch.clear();
            batch.extend(call.map(|n| Probe::nth(n).values()));
            publisher.publish_all(&batch).await?;
        }
        Ok(publisher.close().await?)
    };
    Ok(transfer::ours(publish, subscription, rows).await?.0)
}

/// The application packs each call's rows into one message, and the subscriber decodes them.
pub(crate) async fn peer(rows: u64) -> Result<f64> {
    let server = nats::start(nats::ROOMY)?;
    let (mut publisher, mut subscriber) =
        (Connection::open(&server.address)?, Connection::open(&server.address)?);
    subscriber.subscribe("ntp.>")?;
    let publish = move || {
        calls(rows).try_for_each(|it| publisher.publish_packed(it.map(Probe::nth), &["all"]))?;
        publisher.sync()
    };
    transfer::peer(publish, subscriber, rows).await
}

//! One row per call to disk, acknowledged, and on to one subscriber.
//!
//! Both systems run as they come: they write each row before they acknowledge it, and force it onto
//! the disk on a timer. Ours is the stricter, at half a second against JetStream's two minutes.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;
use streamgrid_client::Client;

use crate::{
    nats::{self, Connection},
    probe::TABLE,
    process::Server,
    transfer,
};

/// JetStream's publisher waits for a burst's acknowledgements only after it has sent the next.
const BURST: u64 = 2000;

pub(crate) async fn ours(binary: &Path, rows: u64) -> Result<f64> {
    let node = Server::streamgrid(binary, &["up"])?;
    node.run(binary, &["sql", TABLE])?;
    let subscription = Client::connect(&node.address).await?.subscribe("SELECT * FROM ntp").await?;
    let publisher = Client::connect(&node.address).await?.publisher("ntp").open().await?;
    Ok(transfer::ours(transfer::publish_singly(publisher, rows), subscription, rows).await?.0)
}

/// The consumer is the cheapest kind: pushed to, without acknowledgements, its state in memory.
pub(crate) async fn peer(rows: u64) -> Result<f64> {
    let server = nats::start("jetstream { store_dir: \"store\" }")?;
    let (mut publisher, mut subscriber) =
        (Connection::open(&server.address)?, Connection::open(&server.address)?);
    subscriber.subscribe("out")?;
    publisher.subscribe("r")?;
    let stream = json!({ "name": "ntp", "subjects": ["ntp.>"], "storage": "file" });
    publisher.request("$JS.API.STREAM.CREATE.ntp", "r", &stream)?;
    let consumer = json!({ "deliver_subject": "out", "ack_policy": "none", "mem_storage": true });
    let consumer = json!({ "stream_name": "ntp", "config": consumer });
    publisher.request("$JS.API.CONSUMER.CREATE.ntp", "r", &consumer)?;

    let publish = move || {
        let (mut sent, mut ack) = (0, Vec::new());
        for acknowledged in 0..rows {
            if acknowledged % BURST == 0 {
                let end = rows.min(acknowledged + 2 * BURST);
                (sent..end).try_for_each(|n| publisher.publish(n, " r"))?;
                publisher.flush()?;
                sent = end;
            }
            publisher.receive(&mut ack)?;
            ensure!(ack.starts_with(b"{\"stream\""), "JetStream: {}", ack.escape_ascii());
        }
        Ok(())
    };
    transfer::peer(publish, subscriber, rows).await
}

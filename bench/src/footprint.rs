//! What a node takes for itself and for each idle producer, and whether all come back after its crash.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use streamgrid_client::{Client, Publisher, Value};
use tokio::{task::JoinSet, time::sleep};

use crate::{process::Server, report::conclude};

const TABLE: &str = "CREATE TABLE up (host BIGINT PRIMARY KEY, round BIGINT)";

/// How many producers open at a time.
const WAVE: usize = 250;

/// Long enough for the allocator to give back what is free.
const REST: Duration = Duration::from_secs(3);

const TARGET_KIBIBYTES: f64 = 20.0;

pub(crate) async fn run(binary: &Path, producers: u64, json: bool) -> Result<()> {
    let registry = Server::streamgrid(binary, &["registry"])?;
    let args = ["node", "--name", "node", "--registry", &registry.address];
    let node = Server::streamgrid(binary, &args)?;
    node.run(binary, &["sql", TABLE])?;
    let measure = async |node: &Server| {
        sleep(REST).await;
        anyhow::Ok([node.mebibytes()?, registry.mebibytes()?])
    };
    let idle = measure(&node).await?;
    println!("idle: a node has {:.1} MiB, and a registry {:.1}", idle[0], idle[1]);

    let (hosts, mut publishers) = (Vec::from_iter(0..producers), Vec::new());
    for wave in hosts.chunks(WAVE) {
        let opening = JoinSet::from_iter(wave.iter().map(|&host| open(node.address.clone(), host)));
        let opened = opening.join_all().await.into_iter().collect::<Result<_>>()?;
        publishers.extend(report(opened, 0).await?);
    }
    let busy = measure(&node).await?;
    let [at_node, at_registry] = [0, 1].map(|it| (busy[it] - idle[it]) * 1024.0 / producers as f64);
    println!(
        "each of {producers} producers on its own connection: {at_node:.1} KiB at its node, and \
         {at_registry:.1} at the registry"
    );

    let start = Instant::now();
    let node = tokio::task::block_in_place(|| node.restart(binary, &args))?;
    let _still_open = report(publishers, 1).await?;
    println!("after kill -9, all had stored a row again in {:.1} s", start.elapsed().as_secs_f64());
    let client = Client::connect(&node.address).await?;
    let mut answer =
        client.query("SELECT count(*), count(DISTINCT 2 * host + round) FROM up").await?;
    let counts = answer.next().await?.context("the query has no answer")?;
    let all = Value::from(2 * producers.cast_signed());
    ensure!(
        counts.iter().flat_map(|it| it.values()).all(|it| it == all),
        "the node has {counts:?}"
    );
    conclude("footprint", at_node, TARGET_KIBIBYTES, TARGET_KIBIBYTES / at_node, json);
    Ok(())
}

async fn open(address: String, host: u64) -> Result<Publisher> {
    let client = Client::connect(address).await?;
    let publisher = client.publisher("up").view(format!("host = {host}")).columns(["round"]);
    // Thousands would each log that they reconnect.
    Ok(publisher.on_connection(drop).open().await?)
}

/// All store a row at once.
async fn report(publishers: Vec<Publisher>, round: i64) -> Result<Vec<Publisher>> {
    let report = async move |mut publisher: Publisher| {
        publisher.publish(&[round.into()]).await?;
        publisher.flush().await?;
        Ok(publisher)
    };
    let reports =
        JoinSet::from_iter(publishers.into_iter().map(|it| async move { report(it).await }));
    reports.join_all().await.into_iter().collect()
}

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

    // Those that share a connection go first, so that they find no memory that the others have freed.
    let (shared, mut before, mut each) = (Client::connect(&node.address).await?, idle, [0.0; 2]);
    let mut publishers = Vec::new();
    for (first, shared, how) in
        [(0, Some(shared), "one connection"), (producers, None, "their own connections")]
    {
        for wave in Vec::from_iter(first..first + producers).chunks(WAVE) {
            let opening = wave.iter().map(|&host| open(shared.clone(), node.address.clone(), host));
            let opened = JoinSet::from_iter(opening).join_all().await;
            publishers.extend(report(opened.into_iter().collect::<Result<_>>()?, 0).await?);
        }
        let after = measure(&node).await?;
        each = [0, 1].map(|it| (after[it] - before[it]) * 1024.0 / producers as f64);
        println!(
            "{producers} producers on {how}: {:.1} KiB each at their node, and {:.1} at the registry",
            each[0], each[1]
        );
        before = after;
    }

    let start = Instant::now();
    let node = tokio::task::block_in_place(|| node.restart(binary, &args))?;
    let _still_open = report(publishers, 1).await?;
    println!(
        "after kill -9, all of them had stored a row again in {:.1} s",
        start.elapsed().as_secs_f64()
    );
    let client = Client::connect(&node.address).await?;
    let mut answer =
        client.query("SELECT count(*), count(DISTINCT 2 * host + round) FROM up").await?;
    let counts = answer.next().await?.context("the query has no answer")?;
    let all = Value::from(4 * producers.cast_signed());
    ensure!(
        counts.iter().flat_map(|it| it.values()).eq([all.clone(), all]),
        "the node has {counts:?}"
    );
    conclude("footprint", each[0], TARGET_KIBIBYTES, TARGET_KIBIBYTES / each[0], json);
    Ok(())
}

async fn open(shared: Option<Client>, address: String, host: u64) -> Result<Publisher> {
    let client = match shared {
        Some(client) => client,
        None => Client::connect(address).await?,
    };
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

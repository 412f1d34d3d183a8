//! Whether memory stays flat while producers, consumers and republishers come and go.
//!
//! Each second, twenty new producers connect, publish and close, five subscriptions take the place of five
//! others, and a republisher is added or removed. One subscriber stays, and must get every row once.

use std::{path::Path, time::Duration};

use anyhow::{Result, bail, ensure};
use streamgrid_client::{Client, Subscription, Value};
use tokio::{task::JoinSet, time::interval};

use crate::{process::Server, report::conclude, transfer::next_rows};

const TABLE: &str =
    "CREATE TABLE cpu (site BIGINT, host BIGINT, n BIGINT, PRIMARY KEY (site, host))
    WITH (retention = '20 seconds')";

const PRODUCERS: u64 = 20;
const ROWS_EACH: u64 = 100;
const SITES: u64 = 5;

/// Peaks are given for so many equal parts of the run.
const PARTS: u64 = 10;

pub(crate) async fn run(binary: &Path, rows: u64, json: bool) -> Result<()> {
    let registry = Server::streamgrid(binary, &["registry"])?;
    let node = |name| {
        Server::streamgrid(binary, &["node", "--name", name, "--registry", &registry.address])
    };
    let (near, far) = (node("near")?, node("far")?);
    let client = Client::connect(&far.address).await?;
    client.execute(TABLE).await?;
    let per_part = (rows / (PRODUCERS * ROWS_EACH * PARTS)).max(1);
    let all = client.subscribe("SELECT host, n FROM cpu").await?;
    let auditing = tokio::spawn(audit(all, per_part * PARTS * PRODUCERS));

    println!(
        "{:>8} {:>10} {:>10} {:>10}  peak MiB",
        "seconds", "registry", "producers", "consumers"
    );
    let (mut ticks, mut totals, mut visitors) =
        (interval(Duration::from_secs(1)), Vec::new(), JoinSet::new());
    for part in 0..PARTS {
        let mut peaks = [0.0_f64; 3];
        for second in part * per_part..(part + 1) * per_part {
            ticks.tick().await;
            visitors.shutdown().await;
            for site in 0..SITES {
                visitors.spawn(visit(far.address.clone(), site, second));
            }
            client.execute(&rearrangement(second)).await?;
            for host in second * PRODUCERS..(second + 1) * PRODUCERS {
                publish(&near.address, host).await?;
            }
            visitors.try_join_next().transpose()?.transpose()?;
            for (peak, server) in peaks.iter_mut().zip([&registry, &near, &far]) {
                *peak = peak.max(server.mebibytes()?);
            }
        }
        println!(
            "{:>8} {:>10.1} {:>10.1} {:>10.1}",
            (part + 1) * per_part,
            peaks[0],
            peaks[1],
            peaks[2]
        );
        totals.push(peaks.iter().sum::<f64>());
    }
    auditing.await??;
    let (halfway, last) = (totals[PARTS as usize / 2 - 1], totals[PARTS as usize - 1]);
    conclude("churn", last, halfway, halfway / last, json);
    Ok(())
}

/// Adds a republisher for each site in turn, and then removes them in turn.
fn rearrangement(second: u64) -> String {
    let (site, node) = (second % SITES, ["near", "far"][second as usize % 2]);
    match second / SITES % 2 {
        0 => format!(
            "CREATE REPUBLISHER s{site} WITH (node = '{node}') AS SELECT * FROM cpu WHERE site = {site}"
        ),
        _ => format!("DROP REPUBLISHER s{site}"),
    }
}

async fn publish(address: &str, host: u64) -> Result<()> {
    let view = format!("site = {} AND host = {host}", host % SITES);
    let publisher = Client::connect(address).await?.publisher("cpu").view(view).columns(["n"]);
    let mut publisher = publisher.open().await?;
    for n in 0..ROWS_EACH.cast_signed() {
        publisher.publish(&[n.into()]).await?;
    }
    Ok(publisher.close().await?)
}

/// Reads a query of its own until it is dropped.
async fn visit(address: String, site: u64, second: u64) -> Result<()> {
    let wanted = format!("WHERE site = {site} AND n > {}", second % ROWS_EACH);
    let query = match second % 2 {
        0 => format!("SELECT * FROM cpu {wanted}"),
        _ => format!(
            "SELECT host, count(*) FROM TUMBLE(cpu, ts, '1s') {wanted} GROUP BY host, window_end"
        ),
    };
    let mut subscription = Client::connect(address).await?.subscribe(&query).await?;
    while subscription.next().await?.is_some() {}
    bail!("a subscription has ended")
}

async fn audit(mut all: Subscription, hosts: u64) -> Result<()> {
    let (mut dues, mut received) = (vec![0; hosts as usize], 0);
    while received < hosts * ROWS_EACH {
        for row in next_rows(&mut all).await?.iter() {
            let Some(Value::BigInt(host)) = row.get(0) else { bail!("{row:?} has no host") };
            let due = &mut dues[host as usize];
            ensure!(row.get(1) == Some(Value::BigInt(*due)), "expected {due}, received {row:?}");
            (*due, received) = (*due + 1, received + 1);
        }
    }
    Ok(())
}

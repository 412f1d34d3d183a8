//! Per-site averages over 1,000 producers on other nodes, and the bytes that they bring to the consumer's.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use streamgrid_client::{Client, Event, Subscription, Timestamp, Value};
use tokio::time::timeout;

use crate::{meter::Metered, process::Server};

const TABLE: &str = "CREATE TABLE cpu (site BIGINT, host BIGINT, load DOUBLE, ts TIMESTAMP,
    PRIMARY KEY (site, host)) WITH (lateness = '0', idle_timeout = '1 hour', retention = '1 day')";

const QUERY: &str = "SELECT window_start, site, avg(load) AS mean
    FROM TUMBLE(cpu, ts, INTERVAL '1 minute') GROUP BY window_start, site";

const PRODUCERS: u64 = 1000;
const SITES: u64 = 10;
const NODES: u64 = 2;
const SECOND: i64 = 1_000_000_000;

/// What the producers' nodes send to the consumer's, framing included, while each producer reports once
/// a second of event time. The count begins once the first window has come, so that it leaves out the plan.
pub(crate) async fn kibibytes(binary: &Path, rows: u64, pushes_down: bool) -> Result<f64> {
    let registry = Server::streamgrid(binary, &["registry"])?;
    let more: &[_] = if pushes_down { &[] } else { &["--disable", "pushdown"] };
    let node = ["node", "--memory", "--registry", &registry.address];
    let consumer = Server::streamgrid(binary, &[&node, more].concat())?;
    let client = Client::connect(&consumer.address).await?;
    client.execute(TABLE).await?;

    let (mut sources, mut publishers) = (Vec::new(), Vec::new());
    for _ in 0..NODES {
        let source = Metered::start(binary, &node).await?;
        sources.push((Client::connect(&source.server.address).await?, source));
    }
    let sent = || sources.iter().flat_map(|(_, source)| source.sent()).sum::<u64>();
    for host in 0..PRODUCERS {
        let view = format!("site = {} AND host = {host}", host % SITES);
        let (client, _) = &sources[(host % SITES % NODES) as usize];
        publishers.push(client.publisher("cpu").view(view).open().await?);
    }
    let mut subscription = client.subscribe(QUERY).await?;

    let mut before = 0;
    for second in 0..=60 * (1 + (rows / (60 * PRODUCERS)).max(1)) {
        for (host, publisher) in (0..).zip(&mut publishers) {
            let [site, id] = [host % SITES, host].map(|it| Value::from(it.cast_signed()));
            let time = Timestamp::from_nanos(second.cast_signed() * SECOND);
            publisher.publish(&[site, id, load(second, host).into(), time.into()]).await?;
        }
        // Rows that are a second apart never share a batch.
        for publisher in &mut publishers {
            publisher.flush().await?;
        }
        if second > 0 && second % 60 == 0 {
            check(&mut subscription, second / 60 - 1).await?;
            before = if second == 60 { sent() } else { before };
        }
    }
    Ok((sent() - before) as f64 / 1024.0)
}

/// Multiples of 1/1024, whose sums are exact in any order.
fn load(second: u64, host: u64) -> f64 {
    ((second * PRODUCERS + host).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as f64 / 1024.0
}

async fn check(subscription: &mut Subscription, minute: u64) -> Result<()> {
    let mut site = 0;
    while site < SITES {
        let event = timeout(Duration::from_mins(2), subscription.next()).await;
        let event = event.context("a window is missing")??;
        let Some(Event::Rows(rows)) = event else { bail!("expected rows, received {event:?}") };
        for row in rows.iter() {
            let hosts = (site..PRODUCERS).step_by(SITES as usize);
            let loads = hosts.flat_map(|host| (0..60).map(move |it| load(60 * minute + it, host)));
            let mean = loads.sum::<f64>() / (60 * PRODUCERS / SITES) as f64;
            let start = Timestamp::from_nanos(60 * minute.cast_signed() * SECOND);
            let wanted = [start.into(), site.cast_signed().into(), mean.into()];
            ensure!(row.values().eq(wanted.clone()), "expected {wanted:?}, received {row:?}");
            site += 1;
        }
    }
    Ok(())
}

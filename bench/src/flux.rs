//! A grouped stream in four partitions on four nodes, one of which is killed, beside the same on one node.

use std::{collections::HashSet, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use streamgrid_client::{
    Client, Event, NoticeKind, Publisher, Start, Subscription, Timestamp, Value,
};
use tokio::time::{Instant, interval, timeout};

use crate::{
    process::{Server, Signal},
    report::{conclude, median},
};

const TABLE: &str = "CREATE TABLE t (k BIGINT PRIMARY KEY, n BIGINT, ts TIMESTAMP) \
                     WITH (lateness = '0', idle_timeout = '1 minute')";

/// An exact median has no partial form, so the rows themselves reach the query.
const QUERY: &str = "SELECT k, window_start, sum(n) AS total, median(n) AS middle \
                     FROM TUMBLE(t, ts, INTERVAL '1 second') GROUP BY k, window_start";

const NODES: [&str; 4] = ["n1", "n2", "n3", "n4"];
const KEYS: u64 = 250;

/// A window has four rows of each key, and is published in two halves.
const WINDOW: u64 = 4 * KEYS;
const INTERVAL: Duration = Duration::from_millis(25);

struct Figures {
    /// Input rows at the plain stream's node, and at the busiest of the partitions' nodes.
    rows: [f64; 2],
    /// The longest wait for a whole window, in milliseconds.
    pause: f64,
}

pub(crate) async fn run(binary: &Path, rows: u64, runs: u32, json: bool) -> Result<()> {
    let (mut single, mut busiest, mut pauses) = (Vec::new(), Vec::new(), Vec::new());
    for run in 1..=runs {
        let Figures { rows: [one, most], pause } = measure(binary, (rows / WINDOW).max(4)).await?;
        eprintln!(
            "run {run}: {most} of {one} rows on the busiest node, and a pause of {pause:.0} ms"
        );
        single.push(one);
        busiest.push(most);
        pauses.push(pause);
    }
    let [single, busiest, pause] = [single, busiest, pauses].map(|mut it| median(&mut it));
    println!("share of the input on the busiest of 4 nodes: {:.1}%", 100.0 * busiest / single);
    println!("longest pause when an owner is killed: {pause:.0} ms");
    conclude("flux", busiest, single, single / busiest, json);
    Ok(())
}

async fn measure(binary: &Path, windows: u64) -> Result<Figures> {
    let registry = Server::streamgrid(binary, &["registry"])?;
    let node = |name| {
        Server::streamgrid(binary, &["node", "--name", name, "--registry", &registry.address])
    };
    let nodes = NODES.map(node).into_iter().collect::<Result<Vec<_>>>()?;
    let client = Client::connect(&nodes[0].address).await?;
    client.execute(TABLE).await?;
    let mut readers = Vec::new();
    for (stream, with) in [("single", "node = 'n1'"), ("split", "partitions = 4")] {
        client.execute(&format!("CREATE STREAM {stream} WITH ({with}) AS {QUERY}")).await?;
        let subscription = client.subscription(format!("SELECT * FROM {stream}"));
        readers.push(Reader::new(subscription.start(Start::Earliest).open().await?));
    }
    let mut publisher = client.publisher("t").open().await?;

    // Up to the middle of a window.
    let half = windows / 2 * WINDOW + WINDOW / 2;
    publish(&mut publisher, 0, half).await?;
    for reader in &mut readers {
        reader.read_until(windows / 2).await?;
    }
    let rows = input_rows(binary, &nodes[0])?;
    nodes[3].signal(Signal::KILL)?;
    let rest = publish(&mut publisher, half, windows * WINDOW + 1);
    let ((), pause) = tokio::try_join!(rest, readers[1].read_until(windows))?;
    readers[0].read_until(windows).await?;
    Ok(Figures { rows, pause: pause.as_secs_f64() * 1e3 })
}

async fn publish(publisher: &mut Publisher, from: u64, to: u64) -> Result<()> {
    let mut ticks = interval(INTERVAL);
    for n in from..to {
        if n % (WINDOW / 2) == 0 {
            ticks.tick().await;
        }
        let time = Timestamp::from_nanos((n * 1_000_000_000 / WINDOW).cast_signed());
        let [k, n] = [n % KEYS, n].map(|it| Value::from(it.cast_signed()));
        publisher.publish(&[k, n, time.into()]).await?;
    }
    publisher.flush().await?;
    Ok(())
}

/// What the plain stream has read, and the most that the partitions of one node have.
fn input_rows(binary: &Path, server: &Server) -> Result<[f64; 2]> {
    let topology = server.run(binary, &["topology", "--counters", "--format", "json"])?;
    let topology: serde_json::Value = serde_json::from_slice(&topology)?;
    let consumers = topology["consumers"].as_array().context("no consumers")?;
    let read = |stream: &str, node: &str| {
        let is_its = |it: &&serde_json::Value| {
            it["node"] == node && it["name"].as_str().is_some_and(|name| name.starts_with(stream))
        };
        consumers.iter().filter(is_its).filter_map(|it| it["counters"]["rows"].as_f64()).sum()
    };
    let busiest = NODES.map(|node| read("stream-split", node)).into_iter().fold(0.0, f64::max);
    ensure!(busiest > 0.0, "the partitions have counted no rows");
    Ok([read("stream-single", NODES[0]), busiest])
}

/// Checks that each group comes once, with the right sum.
struct Reader {
    subscription: Subscription,
    /// The keys so far, of each window.
    windows: Vec<HashSet<u64>>,
    whole: u64,
}

impl Reader {
    fn new(subscription: Subscription) -> Self {
        Self { subscription, windows: Vec::new(), whole: 0 }
    }

    /// Returns the longest time between two whole windows.
    async fn read_until(&mut self, windows: u64) -> Result<Duration> {
        let (mut last, mut longest) = (Instant::now(), Duration::ZERO);
        while self.whole < windows {
            match timeout(Duration::from_mins(1), self.subscription.next()).await?? {
                Some(Event::Rows(rows)) => rows.iter().try_for_each(|row| self.check(row))?,
                Some(Event::Notice(it))
                    if matches!(it.kind, NoticeKind::Stalled | NoticeKind::Resumed) => {}
                other => bail!("a reader got {other:?}"),
            }
            while self.windows.get(self.whole as usize).is_some_and(|it| it.len() as u64 == KEYS) {
                (self.whole, longest, last) =
                    (self.whole + 1, longest.max(last.elapsed()), Instant::now());
            }
        }
        Ok(longest)
    }

    fn check(&mut self, row: streamgrid_client::Row<'_>) -> Result<()> {
        let [Value::BigInt(k), Value::Timestamp(start), Value::BigInt(total), _] =
            Vec::from_iter(row.values())[..]
        else {
            bail!("{row:?} has other columns")
        };
        let (k, window) = (k.cast_unsigned(), start.as_nanos().cast_unsigned() / 1_000_000_000);
        let wanted: u64 = (0..WINDOW / KEYS).map(|lap| window * WINDOW + lap * KEYS + k).sum();
        ensure!(total.cast_unsigned() == wanted, "{row:?} should have the sum {wanted}");
        self.windows.resize(self.windows.len().max(window as usize + 1), HashSet::new());
        ensure!(self.windows[window as usize].insert(k), "{row:?} came twice");
        Ok(())
    }
}

//! A hundred overlapping window queries on one node, with and without shared state.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use streamgrid_client::{Client, Event, Subscription, Timestamp, Value};
use tokio::time::{sleep, timeout};

use crate::{
    process::Server,
    report::{Report, Unit},
};

const TABLE: &str =
    "CREATE TABLE cpu (host BIGINT PRIMARY KEY, load BIGINT, heat BIGINT, ts TIMESTAMP)
    WITH (lateness = '0 seconds', idle_timeout = '1 hour', retention = '1 day')";

const HOSTS: u64 = 20;
const MINUTE: i64 = 60_000_000_000;
const FUNCTIONS: [&str; 5] = ["count", "sum", "avg", "min", "max"];
const COLUMNS: [&str; 2] = ["load", "heat"];
/// Each window moves by a minute.
const LONGEST_MINUTES: usize = 10;

const PATIENCE: Duration = Duration::from_secs(120);

/// The rows of a run: every host reports so many times a minute.
#[derive(Clone, Copy)]
struct Readings {
    minutes: usize,
    per_minute: u64,
}

/// The window's end in minutes, the host and the value.
type Answer = (i64, i64, f64);

#[derive(Clone, Copy)]
struct Query {
    function: &'static str,
    column: usize,
    minutes: usize,
}

/// The headline is for ten readings a second from each host. The gain falls with the rows in a pane, so
/// the figure for one a second comes first.
pub(crate) async fn run(binary: &Path, rows: u64, runs: u32, json: bool) -> Result<()> {
    for (name, per_minute, json) in [("sharing, 1 Hz", 60, false), ("sharing", 600, json)] {
        let minutes = (rows / (HOSTS * 600)).max(2) as usize;
        let readings = Readings { minutes, per_minute };
        let mut report = Report::new(name, Unit::RowsPerSecond, "unshared".into());
        for _ in 0..runs {
            report.add(rate(binary, readings, true).await?, rate(binary, readings, false).await?);
        }
        report.print(json);
    }
    Ok(())
}

/// Rows a second, from the first that is published to the last result of the last query.
async fn rate(binary: &Path, readings: Readings, shares: bool) -> Result<f64> {
    let disable = if shares { &[][..] } else { &["--disable", "shared-state"] };
    let node = Server::streamgrid(binary, &[&["up", "--memory"], disable].concat())?;
    node.run(binary, &["sql", TABLE])?;
    let (client, mut subscriptions) = (Client::connect(&node.address).await?, Vec::new());
    for query in Query::all() {
        subscriptions.push((client.subscribe(&query.sql()).await?, query.answers(readings)));
    }
    if shares {
        timeout(PATIENCE, until_shared(&node, binary))
            .await
            .context("the queries do not share")??;
    }
    let mut publisher = Client::connect(&node.address).await?.publisher("cpu").open().await?;

    let start = Instant::now();
    let checks = subscriptions.into_iter().map(|(it, answers)| tokio::spawn(check(it, answers)));
    let checks = Vec::from_iter(checks);
    let ticks = readings.minutes as u64 * readings.per_minute;
    // The last tick closes the last window.
    for (tick, host) in (0..=ticks).flat_map(|tick| (0..HOSTS).map(move |host| (tick, host))) {
        let time = Timestamp::from_nanos(tick as i64 * (MINUTE / readings.per_minute as i64));
        let [load, heat] = [0, 1].map(|column| value(tick, host, column).into());
        publisher.publish(&[(host as i64).into(), load, heat, time.into()]).await?;
    }
    publisher.flush().await?;
    for check in checks {
        check.await??;
    }
    Ok((ticks * HOSTS) as f64 / start.elapsed().as_secs_f64())
}

async fn until_shared(node: &Server, binary: &Path) -> Result<()> {
    for query in Query::all() {
        let args = ["explain", "--analyze", &query.sql()];
        while !String::from_utf8(node.run(binary, &args)?)?.contains("shared panes with 99 more") {
            sleep(Duration::from_millis(50)).await;
        }
    }
    Ok(())
}

async fn check(mut subscription: Subscription, answers: Vec<Answer>) -> Result<()> {
    let mut answers = answers.into_iter();
    while answers.len() > 0 {
        let event =
            timeout(PATIENCE, subscription.next()).await.context("results are missing")??;
        let Some(Event::Rows(rows)) = event else { bail!("expected rows, received {event:?}") };
        for row in rows.iter() {
            let found = match [0, 1, 2].map(|column| row.get(column)) {
                [
                    Some(Value::Timestamp(end)),
                    Some(Value::BigInt(host)),
                    Some(Value::Double(x)),
                ] => (end.as_nanos() / MINUTE, host, x),
                other => bail!("a result has other types: {other:?}"),
            };
            let wanted = answers.next();
            ensure!(Some(found) == wanted, "expected {wanted:?}, received {found:?}");
        }
    }
    Ok(())
}

fn value(tick: u64, host: u64, column: usize) -> i64 {
    ((tick * HOSTS + host).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (40 + 8 * column)) as i64
}

impl Query {
    fn all() -> impl Iterator<Item = Self> {
        let of = |minutes, column| FUNCTIONS.map(|function| Self { function, column, minutes });
        (1..=LONGEST_MINUTES).flat_map(move |minutes| [of(minutes, 0), of(minutes, 1)]).flatten()
    }

    fn sql(self) -> String {
        let (Self { function, minutes, .. }, column) = (self, COLUMNS[self.column]);
        format!(
            "SELECT window_end, host, CAST({function}({column}) AS DOUBLE) AS x \
             FROM HOP(cpu, ts, '1 minute', '{minutes} minutes') GROUP BY host, window_end"
        )
    }

    /// By going through each window's rows.
    fn answers(self, Readings { minutes, per_minute }: Readings) -> Vec<Answer> {
        let answer = |end: usize, host: u64| {
            let ticks =
                end.saturating_sub(self.minutes) as u64 * per_minute..end as u64 * per_minute;
            let (count, values) =
                (ticks.end - ticks.start, ticks.map(|it| value(it, host, self.column)));
            let x = match self.function {
                "count" => count as f64,
                "sum" => values.sum::<i64>() as f64,
                "avg" => values.sum::<i64>() as f64 / count as f64,
                "min" => values.fold(i64::MAX, i64::min) as f64,
                _ => values.fold(i64::MIN, i64::max) as f64,
            };
            (end as i64, host as i64, x)
        };
        (1..=minutes).flat_map(|end| (0..HOSTS).map(move |host| answer(end, host))).collect()
    }
}

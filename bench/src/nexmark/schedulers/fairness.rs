//! How long a light query's steps take on a node's threads, alone and beside heavy queries.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use streamgrid_engine::{Graph, Mode, Program, QueryError, Scheduler};
use streamgrid_model::{Batch, Schema, sql};
use streamgrid_stream::{TIMEKEEPER, Tenant, compute};
use tokio::{sync::oneshot, time::sleep};

use super::{Standing, are_same, events};

const LIGHT: &str = "SELECT channel, count(*) FROM bid [RANGE 1 SECOND] GROUP BY channel";
const HEAVY: &str = "SELECT count(*) FROM bid a, bid b";

const HEAVY_QUERIES: usize = 64;

/// The light query's steps, the events in each, and the pause between them.
const STEPS: u64 = 200;
const EVENTS: u64 = 16;
const PAUSE: Duration = Duration::from_millis(5);

pub(super) async fn print(schema: &Schema) -> Result<()> {
    let (alone, expected) = light(schema).await?;

    let program = Program::new(&sql::query(HEAVY, schema)?, Mode::Once)?;
    let slice = events::generate(schema, 4096).next().context("there are no events")?;
    let bids = schema.iter().position(|table| table.name == "bid").context("there are no bids")?;
    let mut heavy = Vec::new();
    for _ in 0..HEAVY_QUERIES {
        let mut graph = Graph::new(&program, usize::MAX).kept_by(TIMEKEEPER);
        let rows = program.sources().iter().map(|it| slice.batches[bids].project(&it.columns));
        let (rows, (begin, begun)) = (Vec::from_iter(rows), oneshot::channel());
        let interrupter = graph.interrupter();
        // One step, which only an interruption ends.
        let step = move || {
            _ = begin.send(());
            let mut turns = rows.iter().enumerate().cycle();
            turns.try_for_each(|(source, rows)| graph.push(source, rows, &[("p", rows.len())]))
        };
        heavy.push((interrupter, tokio::spawn(compute(step))));
        begun.await?;
    }
    let crowded = light(schema).await;
    heavy.iter().for_each(|(interrupter, _)| interrupter.interrupt());
    for (_, step) in heavy {
        ensure!(step.await? == Err(QueryError::Interrupted), "a heavy query ended early");
    }
    let (crowded, results) = crowded?;
    ensure!(are_same(&expected, &results), "the light query differs beside heavy ones");

    let beside = format!("beside {HEAVY_QUERIES} heavy ones");
    for (times, company) in [(alone, "alone"), (crowded, &beside)] {
        let [median, high] = [50, 99].map(|percent| times[times.len() * percent / 100]);
        println!(
            "a light query's step, {company}: median {median:.2?}, 99th percentile {high:.2?}"
        );
    }
    Ok(())
}

/// How long each step took from asking for a turn, ascending, and the results.
async fn light(schema: &Schema) -> Result<(Vec<Duration>, Vec<Batch>)> {
    let mut state = (Standing::with(LIGHT, schema, Scheduler::default(), usize::MAX)?, Vec::new());
    let (mut tenant, mut times) = (Tenant::default(), Vec::new());
    for slice in events::generate_by(schema, STEPS * EVENTS, EVENTS) {
        sleep(PAUSE).await;
        let (start, (mut standing, mut results)) = (Instant::now(), state);
        let step =
            move || standing.feed(&slice, |it| results.push(it)).map(|()| (standing, results));
        state = tenant.compute(step).await?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok((times, state.1))
}

//! The four schedulers side by side, on NEXMark's events. Then what fair turns and shedding come to.

mod fairness;
mod shedding;

use std::time::Instant;

use anyhow::{Result, ensure};
use streamgrid_engine::Scheduler;
use streamgrid_model::{Batch, Schema};

use super::{
    events, geometric_mean,
    queries::{QUERIES, Query},
};
use crate::report::{conclude, median};
use crate::standing::{Slice, Standing};

/// How many events come at a time.
const BATCHES: [u64; 2] = [16, 4096];

const OWN: [Query; 2] = [
    // Six operators with state, one above another.
    Query {
        name: "deep",
        sql: "SELECT bidders, count(*) AS counts
              FROM (SELECT most, count(*) AS bidders
                    FROM (SELECT bidder, max(bids) AS most
                          FROM (SELECT bidder, auction, count(*) AS bids
                                FROM bid [RANGE 2 SECONDS] GROUP BY bidder, auction)
                          GROUP BY bidder)
                    GROUP BY most)
              GROUP BY bidders",
    },
    // One window feeds three aggregates, whose results meet again.
    Query {
        name: "branch",
        sql: "WITH recent AS (SELECT auction, bidder, price FROM bid [RANGE 2 SECONDS])
              SELECT auction AS id, count(*) AS n FROM recent GROUP BY auction
              UNION ALL SELECT bidder, count(*) FROM recent GROUP BY bidder
              UNION ALL SELECT auction, max(price) FROM recent GROUP BY auction",
    },
];

pub(crate) async fn run(events: u64, runs: u32, json: bool) -> Result<()> {
    let schema = events::schema()?;
    println!("{events} events; millions a second, and depth-first over the best of the others");
    print!("query  batch");
    Scheduler::ALL.iter().for_each(|scheduler| print!(" {:>17}", scheduler.name()));
    println!("   ratio");
    let mut pairs = Vec::new();
    for batch in BATCHES {
        let slices = Vec::from_iter(events::generate_by(&schema, events, batch));
        for query in QUERIES.iter().filter(|query| query.has_state()).chain(&OWN) {
            let rates = seconds(query, &schema, &slices, runs)?.map(|it| events as f64 / it);
            let [depth_first, others @ ..] = rates;
            let best = others.into_iter().fold(0.0, f64::max);
            print!("{:<6} {batch:>5}", query.name);
            rates.iter().for_each(|rate| print!(" {:>17.2}", rate / 1e6));
            println!(" {:>7.2}", depth_first / best);
            pairs.push((depth_first, best));
        }
    }
    fairness::print(&schema).await?;
    shedding::print(&schema, events)?;
    let ours = geometric_mean(pairs.iter().map(|&(depth_first, _)| depth_first));
    let others = geometric_mean(pairs.iter().map(|&(_, best)| best));
    conclude("schedulers", ours, others, ours / others, json);
    Ok(())
}

/// The median under each scheduler. Fails unless every run gives the same rows in the same order.
fn seconds(query: &Query, schema: &Schema, slices: &[Slice], runs: u32) -> Result<[f64; 4]> {
    let (mut times, mut first) = (Scheduler::ALL.map(|_| Vec::new()), None);
    for run in 0..runs as usize {
        // None is always the first, with its cold caches.
        for index in (run..run + times.len()).map(|it| it % Scheduler::ALL.len()) {
            let scheduler = Scheduler::ALL[index];
            let mut standing = Standing::with(query.sql, schema, scheduler, usize::MAX)?;
            let start = Instant::now();
            let results = standing.results(slices)?;
            times[index].push(start.elapsed().as_secs_f64());
            let first = first.get_or_insert_with(|| results.clone());
            ensure!(are_same(first, &results), "{} differs under {scheduler}", query.name);
        }
    }
    Ok(times.map(|mut times| median(&mut times)))
}

fn are_same(one: &[Batch], other: &[Batch]) -> bool {
    let [one, other] = [one, other]
        .map(|all| all.iter().flat_map(|batch| (0..batch.len()).flat_map(|row| batch.row(row))));
    one.eq(other)
}

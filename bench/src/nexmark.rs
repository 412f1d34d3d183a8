//! NEXMark (Tucker, Tufte, Papadimos and Maier) as continuous queries, beside DuckDB.
//!
//! DuckDB sees all the events at once and gives only the final answer, so it is a ceiling.

mod duckdb;
mod events;
pub(crate) mod flink;
mod python;
mod queries;
pub(crate) mod schedulers;

use std::{hint::black_box, time::Instant};

use anyhow::{Context, Result};
use streamgrid_model::Schema;

use self::{
    duckdb::DuckDb,
    queries::{QUERIES, Query},
};
use crate::report::{conclude, median};
use crate::standing::{Slice, Standing};

pub(crate) fn run(events: u64, runs: u32, json: bool) -> Result<()> {
    let schema = events::schema()?;
    let slices = Vec::from_iter(events::generate(&schema, events));
    let mut peer = DuckDb::start()?;
    peer.load(&schema, &slices)?;

    println!("{events} events; millions a second, against DuckDB {}", peer.version()?);
    print_heading("DuckDB");
    let mut rates = Vec::new();
    for query in &QUERIES {
        let rows = check(query, &schema, &slices, &mut peer).context(query.name)?;
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..runs {
            ours.push(events as f64 / seconds(query, &schema, &slices)?);
            theirs.push(events as f64 / peer.seconds(&query.for_duckdb())?);
        }
        let (ours, theirs) = print_rates(query, rows, &mut ours, &mut theirs);
        rates.push((query, ours, theirs));
    }
    drop((peer, slices));
    print_state(&schema, events)?;

    let stateful = rates.iter().filter(|(query, ..)| query.has_state());
    let stateful = geometric_mean(stateful.map(|(_, ours, theirs)| ours / theirs));
    println!("the queries that join or group: {stateful:.2}x");
    let ours = geometric_mean(rates.iter().map(|&(_, ours, _)| ours));
    let theirs = geometric_mean(rates.iter().map(|&(.., theirs)| theirs));
    conclude("nexmark", ours, theirs, ours / theirs, json);
    Ok(())
}

fn print_heading(peer: &str) {
    println!("query {:>24} {peer:>24} {:>7} {:>12}", "streamgrid", "ratio", "result rows");
}

/// Prints the medians with their ranges, and returns them.
fn print_rates(query: &Query, rows: u64, ours: &mut [f64], theirs: &mut [f64]) -> (f64, f64) {
    let [(ours, our_text), (theirs, their_text)] = [ours, theirs].map(|rates| {
        let middle = median(rates);
        let [it, least, most] = [middle, rates[0], rates[rates.len() - 1]].map(|it| it / 1e6);
        (middle, format!("{it:.2} ({least:.2}-{most:.2})"))
    });
    println!("{:<5} {our_text:>24} {their_text:>24} {:>7.3} {rows:>12}", query.name, ours / theirs);
    (ours, theirs)
}

/// Fails unless the query's results add up to DuckDB's answer. Returns how many rows that has.
fn check(query: &Query, schema: &Schema, slices: &[Slice], peer: &mut DuckDb) -> Result<u64> {
    let mut standing = Standing::new(query.sql, schema)?;
    let results = standing.results(slices)?;
    peer.check(&query.for_duckdb(), standing.program(), &results)
}

/// From the query's text to its last result.
fn seconds(query: &Query, schema: &Schema, slices: &[Slice]) -> Result<f64> {
    let start = Instant::now();
    let mut standing = Standing::new(query.sql, schema)?;
    for slice in slices {
        standing.feed(slice, |batch| drop(black_box(batch)))?;
    }
    standing.finish(|batch| drop(black_box(batch)))?;
    Ok(start.elapsed().as_secs_f64())
}

/// The peak state of the windowed queries, and the same over ten times the events.
fn print_state(schema: &Schema, events: u64) -> Result<()> {
    let windowed = || QUERIES.iter().filter(|query| query.is_windowed());
    let peaks = |events| -> Result<Vec<usize>> {
        let all = windowed().map(|query| Standing::new(query.sql, schema));
        let mut all = all.collect::<Result<Vec<_>>>()?;
        for slice in events::generate(schema, events) {
            all.iter_mut().try_for_each(|standing| standing.feed(&slice, drop))?;
        }
        Ok(all.iter().map(Standing::peak_bytes).collect())
    };
    let (short, long) = (peaks(events)?, peaks(events.saturating_mul(10))?);
    for ((query, short), long) in windowed().zip(short).zip(long) {
        let (name, growth) = (query.name, long as f64 / short as f64);
        let (short, long) = (short >> 10, long >> 10);
        println!("{name} holds {short} KiB, and {long} KiB on a tenfold run ({growth:.2}x)");
    }
    Ok(())
}

fn geometric_mean(values: impl Iterator<Item = f64>) -> f64 {
    let logarithms = Vec::from_iter(values.map(f64::ln));
    (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()
}

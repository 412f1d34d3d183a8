//! Eddies against the best of all fixed orders, in the engine, on one core.

mod workloads;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use streamgrid_engine::{Filter, Graph, Late, Mode, Program, QueryError, Techniques};
use streamgrid_model::{Batch, Schema, Values, sql};

use self::workloads::Workload;
use crate::{
    report::{conclude, median},
    standing::Slice,
};

/// Far more than a sensible order needs. It stops a cross product.
const MEMORY: usize = 512 << 20;

/// A fixed order is given up once it has taken this many times as long as the best so far.
const PATIENCE: f64 = 1.5;

/// How many of the fixed orders are run again, in case the first run of one was unlucky.
const FINALISTS: usize = 3;

pub(crate) fn run(rows: u64, runs: u32, json: bool) -> Result<()> {
    println!("{rows} rows; millions a second");
    println!(
        "{:<24} {:>7} {:>11} {:>7} {:>7} {:>9}",
        "", "eddy", "best fixed", "ratio", "target", "results"
    );
    let mut shifting = Vec::new();
    for workload in workloads::all() {
        let schema = workload.schema()?;
        for &(name, phases) in workload.streams {
            let name = format!("{}, {name}", workload.name);
            let slices = workload.generate(&schema, rows, phases)?;
            let (ours, fixed, results) =
                race(&workload, &schema, &slices, runs).context(name.clone())?;
            let (ours, fixed) = (rows as f64 / ours, rows as f64 / fixed);
            let (ratio, target) = (ours / fixed, if phases > 1 { 1.5 } else { 0.9 });
            println!(
                "{name:<24} {:>7.2} {:>11.2} {ratio:>7.2} {target:>7.2} {results:>9}",
                ours / 1e6,
                fixed / 1e6
            );
            shifting.extend((phases > 1).then_some([ours, fixed]));
        }
    }
    let [ours, fixed] = [0, 1].map(|side| {
        (shifting.iter().map(|rates| rates[side].ln()).sum::<f64>() / shifting.len() as f64).exp()
    });
    conclude("adaptive", ours, fixed, ours / fixed, json);
    Ok(())
}

/// The median seconds of the eddy and of the best fixed order, and how many results they give.
fn race(
    workload: &Workload,
    schema: &Schema,
    slices: &[Slice],
    runs: u32,
) -> Result<(f64, f64, u64)> {
    let mut answer = None;
    let mut time = |text: &str, eddies: bool, limit: f64| -> Result<f64> {
        let Some((seconds, own)) = measure(text, schema, slices, eddies, limit)? else {
            return Ok(f64::INFINITY);
        };
        ensure!(
            *answer.get_or_insert(own) == own,
            "the answers differ, with eddies {eddies}: {text}"
        );
        Ok(seconds)
    };
    let (mut heats, mut best) = (Vec::new(), f64::INFINITY);
    for text in &workload.orders {
        let seconds = time(text, false, best * PATIENCE)?;
        best = best.min(seconds);
        heats.extend(seconds.is_finite().then_some((seconds, text)));
    }
    heats.sort_by(|x, y| x.0.total_cmp(&y.0));
    heats.retain(|&(seconds, _)| seconds <= best * PATIENCE);
    heats.truncate(FINALISTS);

    let (mut ours, mut fixed) = (Vec::new(), vec![Vec::new(); heats.len()]);
    for _ in 0..runs {
        ours.push(time(&workload.orders[0], true, f64::INFINITY)?);
        for (times, (_, text)) in fixed.iter_mut().zip(&heats) {
            times.push(time(text, false, f64::INFINITY)?);
        }
    }
    let fixed = fixed.iter_mut().map(|times| median(times)).fold(f64::INFINITY, f64::min);
    let (ours, results) = (median(&mut ours), answer.map_or(0, |answer| answer.rows));
    ensure!(ours.is_finite() && fixed.is_finite(), "the query ran out of memory");
    Ok((ours, fixed, results))
}

/// Stands for all the results, with their order.
#[derive(Clone, Copy, Default, PartialEq)]
struct Answer {
    rows: u64,
    digest: i64,
}

impl Answer {
    fn add(&mut self, batch: &Batch, instants: &[i64]) {
        for (row, &instant) in instants.iter().enumerate() {
            let cells = batch.columns().iter().map(|column| match column.values() {
                Values::BigInt(ids) => ids[row],
                Values::Text(signs, codes) => (signs.get(codes[row]) == "+").into(),
                _ => 0,
            });
            let mix = |digest: i64, cell| digest.wrapping_mul(1_000_003).wrapping_add(cell);
            self.digest = cells.chain([instant]).fold(self.digest, mix);
        }
        self.rows += batch.len() as u64;
    }
}

/// Runs a query as its sources and its consumer would. `None` if it passes `limit` seconds, or [`MEMORY`].
fn measure(
    text: &str,
    schema: &Schema,
    slices: &[Slice],
    eddies: bool,
    limit: f64,
) -> Result<Option<(f64, Answer)>> {
    let techniques = Techniques { eddies, ..Techniques::default() };
    let program = Program::with(&sql::query(text, schema)?, Mode::Continuous, techniques)?;
    let mut legs = Vec::new();
    for source in program.sources() {
        let table = schema.iter().position(|table| *table == source.table);
        let filter = match eddies {
            true => Filter::adaptive(&source.filter, &source.table.columns),
            false => Filter::new(&source.filter),
        };
        legs.push((table.context("a source has no table")?, filter, &source.columns));
    }
    let (mut graph, mut answer) = (Graph::new(&program, MEMORY), Answer::default());
    let mut feed = |slice: &Slice| {
        for (source, (table, filter, columns)) in legs.iter().enumerate() {
            let batch = &slice.batches[*table];
            let mut selection = Vec::from_iter(0..batch.len() as u32);
            filter.admit(batch, &mut selection);
            let rows = batch.project(columns).take(&selection);
            graph.push(source, &rows, &[("generator", rows.len())])?;
        }
        loop {
            let is_short = graph.advance(slice.watermark)?;
            while let Some(output) = graph.take() {
                answer.add(&output.batch, &output.instants);
            }
            if !is_short {
                return Ok(());
            }
        }
    };
    let start = Instant::now();
    for slice in slices {
        match feed(slice) {
            Err(QueryError::Memory { .. }) => return Ok(None),
            _ if start.elapsed().as_secs_f64() > limit => return Ok(None),
            outcome => outcome?,
        }
    }
    let seconds = start.elapsed().as_secs_f64();
    ensure!(graph.take_late() == Late::default(), "some rows were late");
    Ok(Some((seconds, answer)))
}

//! Signals, synopses and large joins, on a table whose rows come in random batches.

mod batches;
mod signals;
mod synopses;

use std::sync::Arc;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use streamgrid_engine::{Filter, Graph, Late, Mode, Program, QueryError, Scheduler};
use streamgrid_model::{BatchBuilder, Schema, Timestamp, Value, sql};

const TABLE: &str = "CREATE TABLE t (k BIGINT PRIMARY KEY, x DOUBLE, s SIGNAL, until TIMESTAMP,
    accept BOOLEAN, ts TIMESTAMP) WITH (time_column = 'ts')";

const MILLISECOND: i64 = 1_000_000;

/// A row of `t`, whose time is last.
type Row = [Value<'static>; 6];

/// A result, with its instant.
type Output = (i64, Vec<Value<'static>>);

fn at(nanos: i64) -> Value<'static> {
    Timestamp::from_nanos(nanos).into()
}

fn nanos(value: &Value<'_>) -> i64 {
    let Value::Timestamp(time) = value else { panic!("{value:?} is no time") };
    time.as_nanos()
}

fn compile(query: &str, mode: Mode) -> Result<Program, String> {
    let mut schema = Schema::default();
    let Ok(sql::Statement::CreateTable { table, .. }) = sql::statement(TABLE, &schema) else {
        panic!()
    };
    schema.insert(Arc::new(table));
    let query = sql::query(query, &schema).map_err(|error| error.to_string())?;
    Program::new(&query, mode).map_err(|error| error.to_string())
}

struct Run {
    program: Program,
    graph: Graph,
    random: StdRng,
    batch_rows: std::ops::Range<usize>,
    results: Vec<Output>,
    peak_bytes: usize,
}

impl Run {
    #[track_caller]
    fn new(query: &str, mode: Mode, seed: u64) -> Self {
        let program = compile(query, mode).unwrap_or_else(|error| panic!("{error}"));
        let program = program.scheduled(Scheduler::ALL[seed as usize % 4]);
        let (graph, random) = (Graph::new(&program, 1 << 28), StdRng::seed_from_u64(seed));
        Self { program, graph, random, batch_rows: 1..40, results: Vec::new(), peak_bytes: 0 }
    }

    /// Takes in rows that are in the order of their times. Within a batch, they are shuffled.
    fn feed(&mut self, mut rows: &[Row]) -> Result<(), QueryError> {
        while let Some(some) =
            rows.split_off(..self.random.random_range(self.batch_rows.clone()).min(rows.len()))
        {
            let Some(last) = some.last() else { break };
            let mut shuffled = some.to_vec();
            shuffled.shuffle(&mut self.random);
            for (index, source) in self.program.sources().iter().enumerate() {
                let mut batch = BatchBuilder::new(source.table.types());
                shuffled.iter().for_each(|row| batch.push(row).expect("it fits"));
                let (batch, mut selection) = (batch.finish(), Vec::from_iter(0..some.len() as u32));
                Filter::new(&source.filter).admit(&batch, &mut selection);
                let batch = batch.project(&source.columns).take(&selection);
                self.graph.push(index, &batch, &[("p", batch.len())])?;
            }
            self.advance(nanos(&last[5]))?;
        }
        Ok(())
    }

    fn advance(&mut self, watermark: i64) -> Result<(), QueryError> {
        let (from, given) = (self.graph.frontier(), self.results.len());
        while self.graph.advance(watermark)? {
            self.take();
        }
        self.take();
        assert!(
            self.results[given..].iter().all(|(instant, _)| (from..watermark).contains(instant))
        );
        self.peak_bytes = self.peak_bytes.max(self.graph.bytes());
        Ok(())
    }

    fn take(&mut self) {
        while let Some(output) = self.graph.take() {
            let row = |row| output.batch.row(row).map(Value::into_owned).collect();
            self.results.extend(output.instants.iter().copied().zip((0..).map(row)));
        }
    }

    #[track_caller]
    fn finish(mut self, rows: &[Row]) -> Vec<Output> {
        self.feed(rows)
            .and_then(|()| self.graph.finish())
            .unwrap_or_else(|error| panic!("{error}"));
        self.take();
        assert_eq!(self.graph.take_late(), Late::default());
        self.results
    }
}

/// The rows of a subscription, which must not depend on batches and schedulers, must go on after a replay
/// of what the graph needs, and must be those of the query run once.
#[track_caller]
fn answer(query: &str, rows: &[Row], seed: u64) -> Vec<Vec<Value<'static>>> {
    let results = Run::new(query, Mode::Continuous, seed).finish(rows);
    assert_eq!(Run::new(query, Mode::Continuous, seed + 1).finish(rows), results, "seed {seed}");

    let mut first = Run::new(query, Mode::Continuous, seed + 2);
    first.feed(&rows[..rows.len() * 3 / 4]).expect("it has run before");
    let needs = (0..first.program.sources().len()).map(|it| first.graph.needs_since(it)).min();
    let needed = rows.partition_point(|row| Some(nanos(&row[5])) < needs);
    assert!(needed > 0, "a replay needs every row: seed {seed}");
    let rest =
        |all: &[Output]| all[all.partition_point(|it| it.0 < first.graph.frontier())..].to_vec();
    let replayed = Run::new(query, Mode::Continuous, seed + 3).finish(&rows[needed..]);
    assert_eq!(rest(&replayed), rest(&results), "after a replay: seed {seed}");

    let results = Vec::from_iter(results.into_iter().map(|(_, row)| row));
    if !query.contains("heavy_hitters") {
        let once = Run::new(query, Mode::Once, seed).finish(rows);
        assert_eq!(sorted(once.iter().map(|(_, row)| row)), sorted(&results), "once: seed {seed}");
    }
    results
}

fn sorted<'a>(rows: impl IntoIterator<Item = &'a Vec<Value<'static>>>) -> Vec<String> {
    let line = |row: &Vec<Value<'_>>| Vec::from_iter(row.iter().map(Value::to_string)).join(" ");
    let mut lines = Vec::from_iter(rows.into_iter().map(line));
    lines.sort();
    lines
}

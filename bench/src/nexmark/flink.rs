//! NEXMark beside Flink in local mode, in events for each second of one core.
//!
//! Flink has no way to be handed events in memory from here, so both sides read the same CSV files.

use std::{fs::File, io::Read, path::Path, time::Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use streamgrid_formats::{Format, Reader, Writer};
use streamgrid_model::{BatchBuilder, Condition, Schema, Table};

use super::{
    check,
    duckdb::{DuckDb, write_csv},
    events, geometric_mean, print_heading, print_rates,
    python::Python,
    queries::{QUERIES, Query},
    seconds,
};
use crate::{process::scratch, report::conclude, standing::Standing};

const CHUNK_BYTES: u64 = 1 << 18;

pub(crate) fn run(events: u64, runs: u32, json: bool) -> Result<()> {
    let (schema, directory) = (events::schema()?, scratch()?);
    let slices = Vec::from_iter(events::generate(&schema, events));
    for (index, table) in schema.iter().enumerate() {
        let batches = slices.iter().map(|it| &it.batches[index]);
        write_csv(&directory.path().join(&table.name), &table.columns, batches)?;
    }
    let mut judge = DuckDb::start()?;
    judge.load(&schema, &slices)?;
    let mut flink = Python::start(include_str!("flink.py"))?;
    let loaded = flink.ask(json!(["load", directory.path()]));
    let (_, version) =
        loaded.context("this benchmark needs Java and `pip install apache-flink`")?;

    println!("{events} events; millions a second of one core, against Flink {version}");
    print_heading("Flink");
    let mut rates = Vec::new();
    for query in &QUERIES {
        let rows = check(query, &schema, &slices, &mut judge).context(query.name)?;
        let (_, counted) = flink.ask(json!(["count", query.name]))?;
        ensure!(counted.parse() == Ok(rows), "{}: Flink has {counted} of {rows} rows", query.name);
        let _warming_up = flink.ask(json!(["time", query.name]))?;
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..runs {
            let both =
                reading(query, &schema, directory.path())? + seconds(query, &schema, &slices)?;
            ours.push(events as f64 / both);
            theirs.push(events as f64 / flink.ask(json!(["time", query.name]))?.0);
        }
        rates.push(print_rates(query, rows, &mut ours, &mut theirs));
    }
    let ours = geometric_mean(rates.iter().map(|&(ours, _)| ours));
    let theirs = geometric_mean(rates.iter().map(|&(_, theirs)| theirs));
    conclude("nexmark", ours, theirs, ours / theirs, json);
    Ok(())
}

/// How long it takes to turn the files of the query's tables into batches.
fn reading(query: &Query, schema: &Schema, directory: &Path) -> Result<f64> {
    let (standing, start) = (Standing::new(query.sql, schema)?, Instant::now());
    let sources = standing.program().sources();
    for table in schema.iter().filter(|&table| sources.iter().any(|it| it.table == *table)) {
        read(table, File::open(directory.join(&table.name))?)?;
    }
    Ok(start.elapsed().as_secs_f64())
}

fn read(table: &Table, mut csv: File) -> Result<()> {
    let mut reader = Reader::new(Format::Csv, table, &Condition::always());
    let (mut chunk, mut batch) = (Vec::new(), BatchBuilder::new(table.types()));
    Writer::new(Format::Csv, &table.columns).header(&mut chunk)?;
    while csv.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
        reader.feed(&chunk);
        chunk.clear();
        while let Some(row) = reader.next_row()? {
            let row = row.map_err(|rejection| anyhow::anyhow!("{rejection}"))?;
            batch.push(&row.values).map_err(|(_, mismatch)| mismatch)?;
        }
        std::hint::black_box(batch.finish());
    }
    Ok(())
}

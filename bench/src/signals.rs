//! XStream's two claims, against other ways to ask the same of the same engine, on one core.

mod sound;
mod wire;

use std::{path::Path, sync::Arc, time::Instant};

use anyhow::{Result, bail, ensure};
use streamgrid_model::{DataType, Functions, Schema, SigSeg, Value};

use self::sound::{Form, MICS, RANGE};
use crate::{
    report::{Report, Unit},
    standing::{self, Slice, Standing},
};

/// A query, with input in its form and the results that it must give.
struct Way {
    sql: String,
    slices: Vec<Slice>,
    samples: u64,
    answers: Vec<f64>,
}

/// A row for each sample is so much slower that it is given this share of the samples.
const ROWS_SHARE: u64 = 8;

/// The loudness of windows of 40 ms, one every 10 ms.
pub(crate) async fn sigseg(binary: &Path, samples: u64, runs: u32, json: bool) -> Result<()> {
    let schema = schema()?;
    let way = |sql: &str, form, samples| {
        let (sql, slices) = (sql.to_owned(), sound::slices(&schema, form, samples)?);
        anyhow::Ok(Way { sql, slices, samples, answers: sound::loudness(samples) })
    };
    let windows = "FROM REWINDOW(segments, ts, sound, '10ms', '40ms')";
    let whole = "window_start >= '1970-01-01'";
    let shared =
        way(&format!("SELECT mic, rms(sound) {windows} WHERE {whole}"), Form::Segments, samples)?;
    let copied = way(
        &format!("SELECT mic, rms(copied(sound)) {windows} WHERE {whole}"),
        Form::Segments,
        samples,
    )?;
    let rows = format!(
        "SELECT mic, sqrt(avg(x * x)) FROM HOP(samples, ts, '10ms', '40ms') GROUP BY mic, window_start HAVING {whole}"
    );
    let rows = way(&rows, Form::Rows, samples / ROWS_SHARE)?;

    let report = Report::new("sigseg, two nodes", Unit::SamplesPerSecond, "raw TCP".into());
    report
        .of(runs, async || Ok((wire::ours(binary, samples).await?, wire::peer(samples)?)))
        .await?
        .print(false);
    race("sigseg, copied", &schema, [&shared, &copied], "copied windows", runs)?.print(false);
    race("sigseg", &schema, [&shared, &rows], "a row for each sample", runs)?.print(json);
    Ok(())
}

/// The loudness of four microphones, in the tenth of all ranges of 20 ms that a control stream accepts.
pub(crate) fn sync(samples: u64, runs: u32, json: bool) -> Result<()> {
    let schema = schema()?;
    let way = |sql: String, form, samples| {
        let slices = sound::slices(&schema, form, samples)?;
        anyhow::Ok(Way { sql, slices, samples, answers: sound::accepted(samples) })
    };
    let each =
        |part: &dyn Fn(u64) -> String, between| Vec::from_iter((0..MICS).map(part)).join(between);
    let total = each(&|mic| format!("rms(m{mic})"), " + ");
    let lanes = each(
        &|mic| format!("(SELECT * FROM segments WHERE mic = {mic}) (ts, sound) AS m{mic}"),
        ", ",
    );
    let sync =
        format!("SELECT {total} FROM SYNC(control (ts, until, accept), {lanes}, '{RANGE}ms')");

    let join = |mic| {
        format!(
            "JOIN (SELECT window_start AS t{mic}, sound AS m{mic} FROM REWINDOW(segments, ts, sound, '{RANGE}ms') \
             WHERE mic = {mic}) ON t{mic} = ts"
        )
    };
    let windows = format!("SELECT {total} FROM control {} WHERE accept", each(&join, " "));

    let total = each(&|mic| format!("sqrt(avg(s{mic}.x * s{mic}.x))"), " + ");
    let join = |mic| match mic {
        0 => format!(
            "JOIN samples s0 ON s0.mic = 0 AND s0.ts >= c.ts AND s0.ts < c.ts + INTERVAL '{RANGE}ms'"
        ),
        _ => format!("JOIN samples s{mic} ON s{mic}.mic = {mic} AND s{mic}.ts = s0.ts"),
    };
    let rows =
        format!("SELECT {total} FROM control c {} WHERE accept GROUP BY c.ts", each(&join, " "));

    let sync = way(sync, Form::Segments, samples)?;
    let (windows, rows) =
        (way(windows, Form::Segments, samples)?, way(rows, Form::Rows, samples / ROWS_SHARE)?);
    race("sync, rows", &schema, [&sync, &rows], "a join of samples", runs)?.print(false);
    race("sync", &schema, [&sync, &windows], "a join of windows", runs)?.print(json);
    Ok(())
}

fn schema() -> Result<Schema> {
    let mut functions = Functions::default();
    functions.add_scalar("copied", &[DataType::Signal], DataType::Signal, |arguments| {
        let [Value::Signal(it)] = arguments else { return Ok(Value::Null) };
        let copy = SigSeg::new(it.start(), it.rate(), Arc::from(&*it.materialise()));
        copy.map(Value::Signal).map_err(|why| why.to_string())
    })?;
    let mut schema = Schema::with_functions(functions);
    standing::create(&mut schema, sound::TABLES.map(String::from))?;
    Ok(schema)
}

fn race(
    name: &'static str,
    schema: &Schema,
    ways: [&Way; 2],
    peer: &str,
    runs: u32,
) -> Result<Report> {
    let mut report = Report::new(name, Unit::SamplesPerSecond, peer.into());
    for _ in 0..runs {
        report.add(rate(schema, ways[0])?, rate(schema, ways[1])?);
    }
    Ok(report)
}

fn rate(schema: &Schema, Way { sql, slices, samples, answers }: &Way) -> Result<f64> {
    let (start, mut standing, mut results) =
        (Instant::now(), Standing::new(sql, schema)?, Vec::new());
    slices.iter().try_for_each(|slice| standing.feed(slice, |batch| results.push(batch)))?;
    let seconds = start.elapsed().as_secs_f64();

    let rows = results.iter().flat_map(|batch| (0..batch.len()).map(|row| batch.row(row).last()));
    let found = Vec::from_iter(rows);
    ensure!(
        found.len() == answers.len(),
        "{} results in place of {}: {sql}",
        found.len(),
        answers.len()
    );
    for (found, wanted) in found.iter().zip(answers) {
        if !matches!(found, Some(Value::Double(x)) if (x - wanted).abs() < 1e-12) {
            bail!("expected {wanted}, found {found:?}: {sql}");
        }
    }
    Ok(sound::rounded(*samples) as f64 / seconds)
}

//! From the rows of a result to Prometheus's series.

use std::{collections::BTreeMap, sync::Arc};

use streamgrid_formats::prom::parse_labels;
use streamgrid_model::{Batch, DataType, Field, Table, Timestamp, Value};

use crate::http::{
    Error,
    exposition::{Exposition, labels},
};

/// The most that an export may hold, and what a sample counts for besides its text.
const MAX_BYTES: usize = 64 << 20;
const SAMPLE_BYTES: usize = 64;

const COMPLETE: &str = "streamgrid_export_complete";

/// A column that gives samples.
struct Metric {
    /// Absent if the result has no number, and each row is a 1.
    column: Option<usize>,
    suffix: String,
    help: String,
}

#[derive(Default)]
pub(super) struct Series {
    prefix: String,
    /// Their columns, by name.
    labels: BTreeMap<String, usize>,
    metrics: Vec<Metric>,
    /// For Prometheus's own samples: the columns `name` and `labels`.
    name: Option<usize>,
    packed: Option<usize>,
    /// The column of the event time, and the least one that is wanted.
    since: Option<(usize, Timestamp)>,
    exposition: Exposition,
    bytes: usize,
}

impl Series {
    /// For a result with these `columns`, of a query over these `tables`.
    pub(super) fn new(
        columns: &[Field],
        tables: &[Arc<Table>],
        prefix: Option<String>,
        since: Option<Timestamp>,
    ) -> Result<Self, Error> {
        let has_key =
            |table: &Table, name: &str| table.key.iter().any(|&it| table.columns[it].name == name);
        let of_samples = tables.iter().any(|it| has_key(it, "name") && has_key(it, "labels"));
        let (mut series, mut time, mut suffixes) = (Self::default(), None, BTreeMap::new());
        for (index, Field { name, data_type, .. }) in columns.iter().enumerate() {
            let is_key = tables.iter().any(|table| has_key(table, name));
            let is_time = tables.iter().any(|table| table.columns[table.time].name == *name);
            match (data_type, name.as_str()) {
                (DataType::Text, "name") if of_samples => series.name = Some(index),
                (DataType::Text, "labels") if of_samples => series.packed = Some(index),
                (DataType::Timestamp, _) if is_time => time = Some(index),
                (DataType::Signal, _) => {
                    let message = format!(
                        "{name} is a SIGNAL, which is no metric; select a number, such as rms({name})"
                    );
                    return Err(Error::invalid(message));
                }
                _ if is_key || *data_type == DataType::Text => {
                    if let Some(other) = series.labels.insert(label_name(name), index) {
                        return Err(clash(&columns[other].name, name, "label"));
                    }
                }
                _ => {
                    let unit = if *data_type == DataType::Timestamp { "_seconds" } else { "" };
                    let (suffix, help) = (format!("{name}{unit}"), format!("The latest {name}."));
                    if let Some(other) = suffixes.insert(valid_name(&suffix, ":"), name) {
                        return Err(clash(other, name, "metric"));
                    }
                    series.metrics.push(Metric { column: Some(index), suffix, help });
                }
            }
        }
        if series.metrics.is_empty() {
            let help = "1 for each row of the query.".into();
            series.metrics.push(Metric { column: None, suffix: "info".into(), help });
        }
        let table = tables.first().filter(|_| series.name.is_none());
        series.prefix = prefix.or(table.map(|it| it.name.clone())).unwrap_or_default();
        series.since =
            since.map(|since| time.zip(Some(since)).ok_or_else(|| no_time(tables))).transpose()?;
        Ok(series)
    }

    pub(super) fn add(&mut self, batch: &Batch) -> Result<(), Error> {
        (0..batch.len()).try_for_each(|row| self.add_row(&Vec::from_iter(batch.row(row))))
    }

    /// The export, which is incomplete if there is a `notice`.
    pub(super) fn finish(mut self, notice: Option<&str>) -> Exposition {
        let help = format!("1 if the export is complete, else 0. {}", notice.unwrap_or_default());
        self.exposition
            .family(COMPLETE, "gauge", help.trim_end())
            .add("", u8::from(notice.is_none()));
        self.exposition
    }

    fn add_row(&mut self, row: &[Value<'_>]) -> Result<(), Error> {
        if let Some((time, since)) = self.since
            && !matches!(row[time], Value::Timestamp(time) if time >= since)
        {
            return Ok(());
        }
        let (labels, own_name) = (self.labels_of(row), self.name.map(|it| text(&row[it])));
        for Metric { column, suffix, help } in &self.metrics {
            let Some(value) = number(column.map_or(&Value::BigInt(1), |it| &row[it])) else {
                continue;
            };
            let suffix = if own_name.is_some() && suffix == "value" { "" } else { suffix };
            let parts = [&self.prefix, own_name.as_deref().unwrap_or_default(), suffix];
            let name = Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join("_");
            let name = valid_name(&name, ":");
            // That of an export that was itself scraped into the table.
            if name == COMPLETE {
                continue;
            }
            self.bytes += name.len() + labels.len() + value.len() + SAMPLE_BYTES;
            if self.bytes > MAX_BYTES {
                return Err(Error::invalid(format!(
                    "an export may hold at most {} MiB; select fewer channels or columns",
                    MAX_BYTES >> 20
                )));
            }
            // Nothing says whether a column is a counter or a gauge.
            if !self.exposition.family(&name, "untyped", help).add(&labels, value) {
                return Err(Error::invalid(format!(
                    "the series {name}{labels} comes twice; select every key column, or aggregate with \
                     GROUP BY; a number is a label only if it is a key column or is cast to TEXT"
                )));
            }
        }
        Ok(())
    }

    fn labels_of(&self, row: &[Value<'_>]) -> String {
        let own = self.labels.iter().map(|(name, &column)| (name.clone(), text(&row[column])));
        let mut all = BTreeMap::from_iter(own.filter(|(_, value)| !value.is_empty()));
        let packed = self.packed.map(|it| text(&row[it])).unwrap_or_default();
        match unpack(&packed).filter(|more| more.keys().all(|name| !all.contains_key(name))) {
            Some(more) => all.extend(more),
            // Any publisher can write that column, and one odd row must not spoil the scrape.
            None => _ = all.insert("labels".into(), packed),
        }
        labels(all.iter().map(|(name, value)| (name.as_str(), value.as_str())))
    }
}

/// The labels in the column `labels`, unless they are malformed or their names clash.
fn unpack(packed: &str) -> Option<BTreeMap<String, String>> {
    let pairs = parse_labels(packed)?;
    let labels = BTreeMap::from_iter(
        pairs.iter().map(|(name, value)| (label_name(name), value.to_string())),
    );
    (labels.len() == pairs.len()).then_some(labels)
}

fn clash(one: &str, other: &str, kind: &str) -> Error {
    Error::invalid(format!(
        "the columns {one:?} and {other:?} give the same {kind}; rename one with AS"
    ))
}

fn no_time(tables: &[Arc<Table>]) -> Error {
    let time = tables.first().map_or("ts", |table| &table.columns[table.time].name);
    Error::invalid(format!("max_age needs the event time; select {time}, or max({time}) AS {time}"))
}

fn text(value: &Value<'_>) -> String {
    if *value == Value::Null { String::new() } else { value.to_string() }
}

fn number(value: &Value<'_>) -> Option<String> {
    Some(match *value {
        Value::Null | Value::Text(_) | Value::Signal(_) => return None,
        Value::Double(f64::INFINITY) => "+Inf".into(),
        Value::Double(f64::NEG_INFINITY) => "-Inf".into(),
        Value::BigInt(_) | Value::Double(_) => value.to_string(),
        Value::Boolean(it) => u8::from(it).to_string(),
        Value::Timestamp(time) => {
            let (sign, nanos) =
                (if time.as_nanos() < 0 { "-" } else { "" }, time.as_nanos().unsigned_abs());
            format!("{sign}{}.{:09}", nanos / 1_000_000_000, nanos % 1_000_000_000)
        }
    })
}

/// Prometheus keeps the labels that begin with `__` for itself.
fn label_name(name: &str) -> String {
    let name = valid_name(name, "");
    if name.starts_with("__") { format!("label{name}") } else { name }
}

/// Joins with `_` the runs of letters, digits, `_` and what is `also` allowed.
fn valid_name(name: &str, also: &str) -> String {
    let runs = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && !also.contains(c));
    let name = Vec::from_iter(runs.filter(|run| !run.is_empty())).join("_");
    if name.chars().next().is_none_or(|c| c.is_ascii_digit()) { format!("_{name}") } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_becomes_a_valid_one() {
        for (name, metric, label) in [
            ("cpu_max(load)", "cpu_max_load", "cpu_max_load"),
            ("job:up:sum", "job:up:sum", "job_up_sum"),
            ("9 lives\n", "_9_lives", "_9_lives"),
            ("温度", "_", "_"),
            ("__name__", "__name__", "label__name__"),
        ] {
            assert_eq!([valid_name(name, ":"), label_name(name)], [metric, label]);
        }
    }

    #[test]
    fn a_time_is_exact_on_both_sides_of_the_epoch() {
        let seconds = |nanos| number(&Timestamp::from_nanos(nanos).into()).unwrap();
        assert_eq!(seconds(1_700_000_000_000_000_001), "1700000000.000000001");
        assert_eq!(seconds(-500_000_000), "-0.500000000");
    }
}

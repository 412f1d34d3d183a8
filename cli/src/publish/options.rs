//! The options that say how the input is written.

use std::{path::Path, time::SystemTime};

use anyhow::{Result, ensure};
use clap::{
    Args, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use jiff::tz::TimeZone;
use streamgrid_formats::{DateOrder, Decimal, EpochUnit, ReadOptions, Recorded, Syntax};
use streamgrid_model::Timestamp;

#[derive(Debug, Args)]
#[command(next_help_heading = "How the input is written")]
pub(super) struct InputOptions {
    /// The format [default: by the file's extension, else csv]
    #[arg(long)]
    format: Option<InputFormat>,
    /// Leave out the columns that the table lacks
    #[arg(long)]
    skip_unknown: bool,
    /// The line of the CSV header [default: search the first 20 rows]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    header_line: Option<u64>,
    /// The decimal mark in CSV, for numbers such as 1,234
    #[arg(long, value_name = "MARK")]
    #[arg(value_parser = one_of(&[("point", Decimal::Point), ("comma", Decimal::Comma)]))]
    decimal: Option<Decimal>,
    /// The order of day, month and year, for dates such as 01/02/2024
    #[arg(long, value_name = "ORDER", value_parser = one_of(&ORDERS))]
    date_order: Option<DateOrder>,
    /// The unit of times that are numbers [default for line protocol: ns]
    #[arg(long, visible_alias = "precision", value_name = "UNIT", value_parser = one_of(&UNITS))]
    epoch: Option<EpochUnit>,
    /// The zone of times without an offset, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get)]
    time_zone: Option<TimeZone>,
    /// Text that stands for a missing value, such as N/A; may be repeated
    #[arg(long, value_name = "TEXT", allow_negative_numbers = true)]
    null: Vec<String>,
    /// The time of a WAV file's first sample [default: so that a file ends now; for a pipe, now]
    #[arg(long, value_name = "TIME")]
    start: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum InputFormat {
    #[value(alias = "tsv")]
    Csv,
    #[value(alias = "ndjson", alias = "json")]
    Jsonl,
    /// InfluxDB line protocol
    #[value(alias = "lp")]
    Line,
    /// Prometheus text
    Prom,
    /// Sound, or any other samples
    #[value(alias = "wave")]
    Wav,
}

const ORDERS: [(&str, DateOrder); 3] =
    [("dmy", DateOrder::Dmy), ("mdy", DateOrder::Mdy), ("ymd", DateOrder::Ymd)];

const UNITS: [(&str, EpochUnit); 4] = [
    ("s", EpochUnit::Seconds),
    ("ms", EpochUnit::Millis),
    ("us", EpochUnit::Micros),
    ("ns", EpochUnit::Nanos),
];

/// For the enums of a crate that knows nothing of clap.
fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|choice| choice.0)).try_map(|name| {
        choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or("no such value")
    })
}

impl InputOptions {
    pub(super) fn syntax(&self, file: Option<&Path>, is_file: bool) -> Result<Syntax> {
        let by_extension = || InputFormat::from_str(file?.extension()?.to_str()?, true).ok();
        let (format, now) = (self.format.or_else(by_extension), SystemTime::now().into());
        let is_wav = matches!(format, Some(InputFormat::Wav));
        ensure!(
            is_wav || self.start.is_none(),
            "--start is for WAV files; other rows bring their own times"
        );
        Ok(match format {
            Some(InputFormat::Wav) if is_file && self.start.is_none() => {
                Syntax::Wav(Recorded::Until(now))
            }
            Some(InputFormat::Wav) => Syntax::Wav(Recorded::From(self.start.unwrap_or(now))),
            Some(InputFormat::Jsonl) => Syntax::JsonLines,
            Some(InputFormat::Line) => Syntax::Line(self.epoch.map(Into::into).unwrap_or_default()),
            Some(InputFormat::Prom) => Syntax::Prom,
            Some(InputFormat::Csv) | None => Syntax::Csv,
        })
    }

    pub(super) fn for_reader(&self) -> ReadOptions {
        ReadOptions {
            skip_unknown: self.skip_unknown,
            header_line: self.header_line,
            decimal: self.decimal,
            date_order: self.date_order,
            epoch: self.epoch,
            time_zone: self.time_zone.clone(),
            nulls: self.null.clone(),
            ..ReadOptions::default()
        }
    }
}

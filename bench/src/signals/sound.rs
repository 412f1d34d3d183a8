//! Four microphones of 16 bits at 48 kHz, and what is true of them.

use std::ops::Range;

use anyhow::Result;
use streamgrid_model::{BatchBuilder, Schema, SigSeg, Timestamp, Value};

use crate::standing::Slice;

pub(super) const TABLES: [&str; 3] = [
    "CREATE TABLE segments (mic BIGINT PRIMARY KEY, sound SIGNAL, ts TIMESTAMP)",
    "CREATE TABLE samples (mic BIGINT PRIMARY KEY, x DOUBLE, ts TIMESTAMP)",
    "CREATE TABLE control (ts TIMESTAMP, until TIMESTAMP, accept BOOLEAN)",
];

pub(super) const MICS: u64 = 4;
const PER_MILLISECOND: u64 = 48;

/// In milliseconds: a segment, and a range of the control stream.
const SEGMENT: u64 = 100;
pub(super) const RANGE: u64 = 20;

pub(super) const SEGMENT_SAMPLES: u64 = SEGMENT * PER_MILLISECOND;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Segments,
    Rows,
}

/// How many segments of each microphone make about so many samples.
pub(super) fn segments(samples: u64) -> u64 {
    (samples / (MICS * SEGMENT_SAMPLES)).max(1)
}

/// How many samples those have.
pub(super) fn rounded(samples: u64) -> u64 {
    segments(samples) * MICS * SEGMENT_SAMPLES
}

pub(super) fn sample(mic: u64, index: u64) -> f64 {
    let noise = (index * MICS + mic).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48;
    noise as f64 / 32768.0 - 1.0
}

pub(super) fn time(index: u64) -> Timestamp {
    Timestamp::from_nanos((index * 1_000_000 / PER_MILLISECOND).cast_signed())
}

pub(super) fn segment(mic: u64, number: u64) -> Result<SigSeg> {
    let first = number * SEGMENT_SAMPLES;
    let samples = Vec::from_iter((first..first + SEGMENT_SAMPLES).map(|index| sample(mic, index)));
    Ok(SigSeg::new(time(first), (1000 * PER_MILLISECOND) as f64, samples)?)
}

fn is_accepted(range: u64) -> bool {
    range % 50 < 5
}

/// One for each segment's time.
pub(super) fn slices(schema: &Schema, form: Form, samples: u64) -> Result<Vec<Slice>> {
    let slice = |number: u64| {
        let mut tables = Vec::from_iter(
            schema.iter().map(|table| (&*table.name, BatchBuilder::new(table.types()))),
        );
        let mut push = |name, row: [Value<'_>; 3]| {
            let mut tables = tables.iter_mut().filter(|(table, _)| *table == name);
            tables.try_for_each(|(_, batch)| batch.push(&row)).map_err(|(_, mismatch)| mismatch)
        };
        let indexes = number * SEGMENT_SAMPLES..(number + 1) * SEGMENT_SAMPLES;
        for mic in 0..MICS {
            let key = || Value::from(mic.cast_signed());
            match form {
                Form::Segments => push(
                    "segments",
                    [key(), segment(mic, number)?.into(), time(indexes.start).into()],
                )?,
                Form::Rows => indexes.clone().try_for_each(|it| {
                    push("samples", [key(), sample(mic, it).into(), time(it).into()])
                })?,
            }
        }
        for range in number * SEGMENT / RANGE..(number + 1) * SEGMENT / RANGE {
            let [start, end] =
                [range, range + 1].map(|it| time(it * RANGE * PER_MILLISECOND).into());
            push("control", [start, end, is_accepted(range).into()])?;
        }
        let batches = tables.iter_mut().map(|(_, batch)| batch.finish()).collect();
        // A range is due once the watermark has passed its end.
        let is_last = number + 1 == segments(samples);
        Ok(Slice { batches, watermark: time(indexes.end).as_nanos() + i64::from(is_last) })
    };
    (0..segments(samples)).map(slice).collect()
}

fn rms(mic: u64, millis: Range<u64>) -> f64 {
    let indexes = millis.start * PER_MILLISECOND..millis.end * PER_MILLISECOND;
    let count = (indexes.end - indexes.start) as f64;
    (indexes.map(|index| sample(mic, index).powi(2)).sum::<f64>() / count).sqrt()
}

/// Of each whole window of 40 ms at a multiple of 10, for each microphone.
pub(super) fn loudness(samples: u64) -> Vec<f64> {
    let starts = (0..=segments(samples) * SEGMENT - 40).step_by(10);
    starts.flat_map(|start| (0..MICS).map(move |mic| rms(mic, start..start + 40))).collect()
}

/// The sum of the microphones' loudness, for each accepted range.
pub(super) fn accepted(samples: u64) -> Vec<f64> {
    let ranges = (0..segments(samples) * SEGMENT / RANGE).filter(|&range| is_accepted(range));
    ranges.map(|it| (0..MICS).map(|mic| rms(mic, it * RANGE..(it + 1) * RANGE)).sum()).collect()
}

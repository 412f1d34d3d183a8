//! WAV files: each stretch of about a tenth of a second becomes a row, or a row for each channel.

mod header;
#[cfg(test)]
mod tests;

use std::{collections::VecDeque, sync::Arc};

use streamgrid_model::{DataType, SigSeg, Timestamp, Value};

use self::header::Header;
use super::{Next, ReadError, Rejection, Row, target::Target};
use crate::Shape;

/// The column that numbers the channels, from 0.
const CHANNEL: &str = "channel";

/// The fewest samples in a segment, and the most in a row.
const LEAST_SAMPLES: usize = 256;
const ROW_SAMPLES: usize = 1 << 16;

/// When a recording was made. A WAV file does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recorded {
    /// The time of its first sample.
    From(Timestamp),
    /// It ends at this time; or begins there, if its length is not known.
    Until(Timestamp),
}

/// The table for any WAV file.
pub(super) fn shape(sample: &[u8]) -> Result<Option<Shape>, ReadError> {
    let mut shape = Shape::default();
    shape.add(CHANNEL, DataType::BigInt, true);
    shape.add("sound", DataType::Signal, false);
    Ok(Header::read(sample).map_err(ReadError::Wav)?.map(|_| shape))
}

/// Where a file's channels go in a table.
#[derive(Debug)]
struct Layout {
    header: Header,
    start: Timestamp,
    /// The SIGNAL columns: one for each channel, or one for all.
    signals: Vec<usize>,
    /// In that case, the column that tells them apart.
    channel: Option<usize>,
}

#[derive(Debug)]
pub(super) struct Decoder {
    recorded: Recorded,
    layout: Option<Layout>,
    buffer: Vec<u8>,
    /// How much of the buffer has been read.
    taken: usize,
    /// The samples of each channel so far.
    frames: usize,
    /// Of the last stretch, those that have yet to go into rows, with their channels.
    segments: VecDeque<(usize, SigSeg)>,
    rows: u64,
    has_ended: bool,
    is_done: bool,
}

impl Decoder {
    pub(super) fn new(recorded: Recorded) -> Self {
        let (layout, buffer, segments) = Default::default();
        Self {
            recorded,
            layout,
            buffer,
            taken: 0,
            frames: 0,
            segments,
            rows: 0,
            has_ended: false,
            is_done: false,
        }
    }

    pub(super) fn feed(&mut self, chunk: &[u8]) {
        if !self.is_done {
            self.buffer.drain(..std::mem::take(&mut self.taken));
            self.buffer.extend_from_slice(chunk);
        }
    }

    pub(super) fn finish(&mut self) {
        self.has_ended = true;
    }

    /// A row's number stands in for its line.
    pub(super) fn next_row<'a>(&mut self, target: &'a Target) -> Result<Next<'a>, ReadError> {
        if self.layout.is_none() {
            match Header::read(&self.buffer).map_err(ReadError::Wav)? {
                Some(header) => {
                    (self.layout, self.taken) =
                        (Some(Layout::new(header, self.recorded, target)?), header.offset);
                }
                None if self.has_ended => {
                    return Err(ReadError::Wav(
                        "the input ends before the samples of a WAV file begin".into(),
                    ));
                }
                None => {}
            }
        }
        if self.segments.is_empty()
            && let Err(reason) = self.cut()
        {
            self.is_done = true;
            return Ok(Some(Err(Rejection::of_row(self.rows + 1, reason))));
        }
        let (Some(layout), Some((channel, first))) = (&self.layout, self.segments.front()) else {
            return Ok(None);
        };
        let mut values = target.defaults();
        values[target.table.time] = first.start().into();
        layout.channel.inspect(|&column| values[column] = Value::BigInt(*channel as i64));
        for (&column, (_, signal)) in
            layout.signals.iter().zip(self.segments.drain(..layout.signals.len()))
        {
            values[column] = signal.into();
        }
        self.rows += 1;
        Ok(Some(Ok(Row { line: self.rows, values })))
    }

    /// Makes the segments of the next stretch, if it is all there.
    fn cut(&mut self) -> Result<(), String> {
        let Some(Layout { header, start, signals, .. }) =
            self.layout.as_ref().filter(|_| !self.is_done)
        else {
            return Ok(());
        };
        let bytes = &self.buffer[self.taken..];
        let declared = header.length.map(|it| it / header.frame());
        let usual = (header.rate as usize / 10).max(LEAST_SAMPLES).min(ROW_SAMPLES / signals.len());
        let wanted = declared.map_or(usual, |all| usual.min(all - self.frames));
        let frames = wanted.min(bytes.len() / header.frame());
        self.is_done = wanted == 0;
        if self.is_done || frames < wanted && !self.has_ended {
            return Ok(());
        }
        if frames == 0 {
            return declared.map_or(Ok(()), |all| {
                Err(format!(
                    "the file is cut short: it has {} of its {all} samples for each channel",
                    self.frames
                ))
            });
        }
        let start =
            Timestamp::from_nanos(start.as_nanos().saturating_add(nanos(self.frames, header.rate)));
        for channel in 0..header.channels {
            let frames = bytes.chunks_exact(header.frame()).take(frames);
            let samples =
                frames.map(|it| header.sample(&it[channel * header.width..][..header.width]));
            let signal = SigSeg::new(start, header.rate.into(), samples.collect::<Arc<[f64]>>());
            self.segments.push_back((channel, signal.map_err(|why| why.to_string())?));
        }
        (self.taken, self.frames) = (self.taken + frames * header.frame(), self.frames + frames);
        Ok(())
    }
}

impl Layout {
    fn new(header: Header, recorded: Recorded, target: &Target) -> Result<Self, ReadError> {
        let (table, channels) = (&target.table, header.channels);
        let has_type = |column: usize, wanted| table.columns[column].data_type == wanted;
        let signals =
            Vec::from_iter((0..table.columns.len()).filter(|&it| has_type(it, DataType::Signal)));
        // A mono file leaves the channel to the view, if that pins it.
        let channel = table
            .column(CHANNEL)
            .filter(|&it| has_type(it, DataType::BigInt) && signals.len() == 1);
        let channel = channel.filter(|&it| channels > 1 || target.defaults()[it] == Value::Null);
        if signals.len() != channels && channel.is_none() {
            return Err(ReadError::Table(format!(
                "the file's channels number {channels}, and the SIGNAL columns of table {} {}; it needs one \
                 for each channel, or just one and a BIGINT column called {CHANNEL}",
                table.name,
                signals.len(),
            )));
        }
        if let Some(key) = target.missing_key(|column| Some(column) == channel) {
            let name = &table.columns[key].name;
            return Err(ReadError::Table(format!(
                "a WAV file has no {name}; give --view that pins this key column to one value"
            )));
        }
        let start = match recorded {
            Recorded::From(start) => start,
            Recorded::Until(end) => {
                let length = nanos(header.length.unwrap_or(0) / header.frame(), header.rate);
                Timestamp::from_nanos(end.as_nanos().saturating_sub(length))
            }
        };
        Ok(Self { header, start, signals, channel })
    }
}

/// How long so many samples last, to the nearest nanosecond.
fn nanos(frames: usize, rate: u32) -> i64 {
    let nanos = (frames as u128 * 1_000_000_000 + u128::from(rate / 2)) / u128::from(rate);
    nanos.try_into().unwrap_or(i64::MAX)
}

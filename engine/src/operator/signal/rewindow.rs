//! `REWINDOW`: a signal's segments, cut anew into windows that share their samples.

use std::{collections::BTreeSet, ops::Range};

use streamgrid_model::{DataType, Timestamp, plan::Rewindow};

use super::{Due, grid::Grid, stretch, tape::Tape};
use crate::{
    changes::{CHUNK, Changes},
    operator::{Coupling, Map, Operator, Outcome, Outlet, Writer},
    row::{self, Row},
};

/// About how many samples the windows of one step hold.
const STEP_SAMPLES: usize = 1 << 20;

struct Channel {
    tape: Tape,
    /// The first window that has some of the tape, and has not been given.
    next: Range<i64>,
}

/// Takes segments in any order, and gives each window when it closes.
pub(crate) struct Rewindowing {
    windows: Rewindow,
    due: Due,
    channels: Map<Row, Channel>,
    /// Each channel, by the end of its next window.
    agenda: BTreeSet<(i64, Row)>,
    overhang: i64,
    /// So much time makes a handy number of windows.
    stride: i64,
    bytes: usize,
    writer: Writer,
}

impl Rewindowing {
    /// `types` are those of the result.
    pub(crate) fn new(windows: Rewindow, due: Due, types: &[DataType]) -> Self {
        let (channels, agenda, writer) = (Map::default(), BTreeSet::new(), Writer::new(types));
        Self { windows, due, channels, agenda, overhang: 0, stride: 0, bytes: 0, writer }
    }
}

impl Operator for Rewindowing {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        let (track, passed) = (self.windows.track, self.due.passed(outlet.watermark()));
        let (keys, mut key) = (Vec::from_iter(0..track.keys), Vec::new());
        for row in 0..changes.len() {
            let columns = [track.time(), track.signal()];
            let Some((time, signal)) = stretch(changes, columns, row, "REWINDOW")? else {
                continue;
            };
            let grid = Grid::new(self.windows, signal);
            let [size, slide] = grid.lengths();
            let reach = signal.end().as_nanos().saturating_sub(time).saturating_add(size);
            self.overhang = self.overhang.max(reach);
            let samples = (size as f64 * signal.rate() / 1e9) as usize;
            let windows = (STEP_SAMPLES / samples.max(1)).min(CHUNK) / self.channels.len().max(1);
            self.stride = slide.saturating_mul(windows as i64);

            let next = grid.next(signal, passed);
            if next != grid.next(signal, i64::MIN) {
                outlet.miss();
            }
            let Some(next) = next else { continue };
            key.clear();
            row::put_key(&mut key, &changes.batch, &keys, row);
            let key = Row::from_slice(&key);
            let channel = self.channels.entry(key.clone()).or_insert_with(|| {
                self.bytes += footprint(&key);
                Channel { tape: Tape::default(), next: i64::MAX..i64::MAX }
            });
            self.bytes -= channel.tape.bytes();
            channel.tape.insert(signal);
            self.bytes += channel.tape.bytes();
            if order(&next) < order(&channel.next) {
                self.agenda.remove(&(channel.next.end, key.clone()));
                self.agenda.insert((next.end, key));
                channel.next = next;
            }
        }
        Ok(())
    }

    fn advance(&mut self, to: i64, outlet: &mut Outlet<'_>) -> Outcome {
        while self.agenda.first().is_some_and(|&(end, _)| self.due.of(end) < to)
            && let Some((end, key)) = self.agenda.pop_first()
        {
            let Channel { tape, next } = &mut self.channels[&key];
            let writer = self.writer.encoded(&key).value(&tape.cut(next.clone()).into());
            let bounds = [next.start, end].map(|it| Timestamp::from_nanos(it).into());
            bounds.iter().fold(writer, Writer::value).emit(self.due.of(end), false, outlet)?;

            let after = |segment: &_| Grid::new(self.windows, segment).next(segment, end);
            self.bytes -= tape.bytes();
            tape.release(|segment| after(segment).is_none());
            self.bytes += tape.bytes();
            *next = i64::MAX..i64::MAX;
            for segment in tape.segments() {
                if segment.start().as_nanos() >= next.end {
                    break;
                }
                if let Some(window) = after(segment).filter(|it| order(it) < order(next)) {
                    *next = window;
                }
            }
            if tape.is_empty() {
                self.bytes -= footprint(&key);
                self.channels.swap_remove(&key);
            } else {
                self.agenda.insert((next.end, key));
            }
        }
        self.writer.flush(outlet)
    }

    fn bytes(&self) -> usize {
        self.bytes
    }

    fn horizon(&self) -> Option<i64> {
        self.agenda.first().map(|&(end, _)| self.due.of(end.saturating_add(self.stride)) + 1)
    }

    fn overhang(&self) -> i64 {
        self.overhang
    }

    fn coupling(&self) -> Coupling {
        Coupling::Pull
    }
}

fn order(window: &Range<i64>) -> (i64, i64) {
    (window.end, window.start)
}

fn footprint(key: &[u8]) -> usize {
    2 * row::footprint(key) + size_of::<Channel>()
}

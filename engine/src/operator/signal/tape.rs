//! XStream's accumulator: the segments of one channel that are still wanted.

use std::{collections::VecDeque, ops::Range};

use smallvec::SmallVec;
use streamgrid_model::{SigSeg, Timestamp};

/// What a segment takes beside its samples.
const SEGMENT_BYTES: usize = 128;

/// A range is found by its offset in time. What is cut depends only on the segments that it touches, and
/// not on the order in which they came.
#[derive(Default)]
pub(super) struct Tape {
    /// Sorted. None is empty.
    segments: VecDeque<SigSeg>,
    /// No segment lasts longer.
    longest: i64,
    bytes: usize,
}

impl Tape {
    pub(super) fn insert(&mut self, segment: &SigSeg) {
        let [start, end] = [segment.start(), segment.end()].map(Timestamp::as_nanos);
        self.longest = self.longest.max(end.saturating_sub(start));
        self.bytes += bytes(segment);
        self.segments.insert(self.segments.partition_point(|it| it <= segment), segment.clone());
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = &SigSeg> {
        self.segments.iter()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Lets go of the oldest segments, as long as they are `unwanted`.
    pub(super) fn release(&mut self, unwanted: impl Fn(&SigSeg) -> bool) {
        while let Some(segment) = self.segments.pop_front_if(|it| unwanted(it)) {
            self.bytes -= bytes(&segment);
        }
    }

    /// The samples in a range of time, if they fill it at one rate. Where segments overlap, the one that
    /// starts first counts.
    pub(super) fn cut(&self, range: Range<i64>) -> Option<SigSeg> {
        let [start, end] = [range.start, range.end].map(Timestamp::from_nanos);
        let earliest = range.start.saturating_sub(self.longest);
        let first = self.segments.partition_point(|it| it.start().as_nanos() < earliest);
        let (mut parts, mut last) = (SmallVec::<[SigSeg; 2]>::new(), None::<&SigSeg>);
        // The samples of the parts, and those of the last segment that come after them.
        let (mut len, mut unread) = (0, 0);
        for segment in self.segments.range(first..).take_while(|it| it.start() < end) {
            let from = match last {
                None if segment.index_of(start) == segment.len() => continue,
                None => {
                    let second = range.start.saturating_add((1e9 / segment.rate()).round() as i64);
                    let has_first = segment.index_of(Timestamp::from_nanos(second)) > 0;
                    has_first.then(|| segment.index_of(start))?
                }
                Some(last) if segment.end() <= last.end() => continue,
                Some(last) => {
                    // On the timebase of the first part, so that small slips do not add up.
                    let offset = segment.position(parts[0].time_of(len + unread));
                    if offset < -0.5 || segment.rate() != last.rate() {
                        break;
                    }
                    offset.round() as usize
                }
            };
            let part = segment.subseg(from..segment.index_of(end));
            (len, unread) = (len + part.len(), segment.len().saturating_sub(from + part.len()));
            parts.push(part);
            last = Some(segment);
        }
        // With a little jitter, the next sample may be stamped just inside the next range.
        last.filter(|last| last.position(end) <= last.len() as f64 + 0.25)?;
        match &parts[..] {
            [first, rest @ ..] if !rest.is_empty() => Some(SigSeg::joined(first, rest)),
            _ => parts.pop(),
        }
    }
}

fn bytes(segment: &SigSeg) -> usize {
    SEGMENT_BYTES + 8 * segment.len()
}

//! SigSegs, after XStream (Girod and others): stretches of a regularly sampled signal.
//!
//! A [`SigSeg`] is a timebase and references to buffers of samples. Buffers never change, so any number of
//! segments can share one, and it is freed with the last of them.

use std::{
    borrow::Cow,
    cmp::Ordering,
    fmt,
    ops::{Range, RangeInclusive},
    sync::{Arc, LazyLock},
};

use smallvec::{SmallVec, smallvec};

use crate::{Timestamp, Value};

/// From one sample in eleven days to one in each nanosecond.
const RATES: RangeInclusive<f64> = 1e-6..=1e9;

/// A `SIGNAL`: samples at equal distances in time, with no gap. Clones and parts share the samples.
///
/// ```
/// use streamgrid_model::{SigSeg, Timestamp};
///
/// let first = SigSeg::new(Timestamp::from_nanos(0), 4.0, vec![1.0, 2.0, 3.0, 4.0])?;
/// let second = SigSeg::new(first.end(), 4.0, vec![5.0, 6.0])?;
/// let window = first.append(&second).unwrap().subseg(2..5);
/// assert_eq!(window.start().as_nanos(), 500_000_000);
/// assert_eq!(*window.materialise(), [3.0, 4.0, 5.0]);
/// # Ok::<(), streamgrid_model::InvalidSignal>(())
/// ```
#[derive(Clone)]
pub struct SigSeg(Arc<Segment>);

struct Segment {
    start: Timestamp,
    rate: f64,
    len: usize,
    /// None is empty.
    pieces: SmallVec<[Piece; 2]>,
}

#[derive(Clone)]
struct Piece {
    buffer: Arc<[f64]>,
    range: Range<usize>,
}

/// Why samples are no [`SigSeg`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidSignal {
    /// The rate is not from 1e-6 to 1e9.
    #[error("a signal's rate is from 1e-6 to 1e9 samples a second, not {0}")]
    Rate(f64),
    /// Its end is no `TIMESTAMP`.
    #[error("the signal would end after the year 2261")]
    End,
}

impl SigSeg {
    /// Samples of which the first is at `start`, and there are `rate` in a second.
    pub fn new(
        start: Timestamp,
        rate: f64,
        samples: impl Into<Arc<[f64]>>,
    ) -> Result<Self, InvalidSignal> {
        if !RATES.contains(&rate) {
            return Err(InvalidSignal::Rate(rate));
        }
        let buffer = samples.into();
        let len = buffer.len();
        let pieces =
            if len == 0 { smallvec![] } else { smallvec![Piece { buffer, range: 0..len }] };
        let span = nanos(len, rate);
        if span == i64::MAX || start.as_nanos().checked_add(span).is_none() {
            return Err(InvalidSignal::End);
        }
        Ok(Self(Arc::new(Segment { start, rate, len, pieces })))
    }

    /// What stands in for a NULL in a column.
    #[doc(hidden)]
    pub fn placeholder() -> Self {
        static EMPTY: LazyLock<SigSeg> = LazyLock::new(|| {
            let start = Timestamp::from_nanos(0);
            SigSeg(Arc::new(Segment { start, rate: 1.0, len: 0, pieces: smallvec![] }))
        });
        EMPTY.clone()
    }

    /// The time of the first sample.
    pub fn start(&self) -> Timestamp {
        self.0.start
    }

    /// The time of the sample that would come after the last.
    pub fn end(&self) -> Timestamp {
        self.time_of(self.len())
    }

    /// Samples per second.
    pub fn rate(&self) -> f64 {
        self.0.rate
    }

    /// The number of samples.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// The time of the sample with this index, to the nearest nanosecond.
    pub fn time_of(&self, index: usize) -> Timestamp {
        Timestamp::from_nanos(self.start().as_nanos().saturating_add(nanos(index, self.rate())))
    }

    /// The index of the first sample at or after `time`, or the length if there is none. A sample that
    /// is early by a microsecond, or by a quarter of the distance between samples if that is less, counts
    /// as on time: its stamp has been rounded.
    pub fn index_of(&self, time: Timestamp) -> usize {
        let time = Timestamp::from_nanos(time.as_nanos().saturating_sub(self.slack()));
        (self.position(time).ceil() as usize).min(self.len())
    }

    /// That allowance, in nanoseconds.
    #[doc(hidden)]
    pub fn slack(&self) -> i64 {
        (0.25e9 / self.rate()).min(1000.0) as i64
    }

    /// How many samples `time` is after the start.
    #[doc(hidden)]
    pub fn position(&self, time: Timestamp) -> f64 {
        time.as_nanos().saturating_sub(self.start().as_nanos()) as f64 * self.rate() / 1e9
    }

    /// The samples with these indexes, as far as it has them. None is copied.
    pub fn subseg(&self, range: Range<usize>) -> Self {
        let end = range.end.min(self.len());
        let start = range.start.min(end);
        if end - start == self.len() {
            return self.clone();
        }
        let (mut pieces, mut offset) = (SmallVec::new(), 0);
        for Piece { buffer, range } in &self.0.pieces {
            let place = |index: usize| range.start + index.saturating_sub(offset).min(range.len());
            let part = place(start)..place(end);
            if !part.is_empty() {
                pieces.push(Piece { buffer: buffer.clone(), range: part });
            }
            offset += range.len();
        }
        let (len, rate) = (end - start, self.rate());
        Self(Arc::new(Segment { start: self.time_of(start), rate, len, pieces }))
    }

    /// Its samples and then those of `next`, if that has its rate and starts within half a sample of its
    /// end. None is copied.
    pub fn append(&self, next: &Self) -> Option<Self> {
        let continues = self.rate() == next.rate() && next.position(self.end()).abs() <= 0.5;
        continues.then(|| Self::joined(self, [next]))
    }

    /// Parts that [continue](Self::append) one another, on the timebase of the `first`.
    #[doc(hidden)]
    pub fn joined<'a>(first: &Self, rest: impl IntoIterator<Item = &'a Self>) -> Self {
        let (mut pieces, mut len) = (first.0.pieces.clone(), first.len());
        for part in rest {
            pieces.extend(part.0.pieces.iter().cloned());
            len += part.len();
        }
        Self(Arc::new(Segment { start: first.start(), rate: first.rate(), len, pieces }))
    }

    /// The samples as one slice. They are copied only if they lie in several buffers.
    pub fn materialise(&self) -> Cow<'_, [f64]> {
        match &self.0.pieces[..] {
            [only] => only.samples().into(),
            _ => Vec::from_iter(self.chunks()).concat().into(),
        }
    }

    /// The samples, in order.
    pub fn samples(&self) -> impl Iterator<Item = f64> + Clone {
        self.chunks().flatten().copied()
    }

    /// The samples, in the runs that lie together in memory.
    pub fn chunks(&self) -> impl Iterator<Item = &[f64]> + Clone {
        self.0.pieces.iter().map(Piece::samples)
    }

    /// What it would take if it shared nothing.
    pub(crate) fn bytes(&self) -> usize {
        size_of::<Segment>() + 8 * self.len()
    }
}

/// How long so many samples last. It saturates.
fn nanos(samples: usize, rate: f64) -> i64 {
    (samples as f64 * 1e9 / rate).round() as i64
}

impl Piece {
    fn samples(&self) -> &[f64] {
        &self.buffer[self.range.clone()]
    }
}

/// By start, rate and length, and only then by the bits of the samples.
impl Ord for SigSeg {
    fn cmp(&self, other: &Self) -> Ordering {
        let head = |it: &Self| (it.start(), it.rate().to_bits(), it.len());
        let [own, theirs] = [self, other].map(|it| it.samples().map(f64::to_bits));
        head(self).cmp(&head(other)).then_with(|| own.cmp(theirs))
    }
}

impl PartialOrd for SigSeg {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for SigSeg {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for SigSeg {}

/// As JSON: `{"start":"1970-01-01T00:00:00Z","rate":4.0,"samples":[1.0,"NaN"]}`.
impl fmt::Display for SigSeg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#"{{"start":"{}","rate":{:?},"samples":["#, self.start(), self.rate())?;
        for (index, x) in self.samples().enumerate() {
            let (comma, quote) =
                (if index > 0 { "," } else { "" }, if x.is_finite() { "" } else { "\"" });
            write!(f, "{comma}{quote}{}{quote}", Value::Double(x))?;
        }
        f.write_str("]}")
    }
}

/// Without the samples: `4 samples at 4 Hz from 1970-01-01T00:00:00Z`.
impl fmt::Debug for SigSeg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} samples at {} Hz from {}", self.len(), self.rate(), self.start())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ramp(start: i64, rate: f64, samples: Range<i32>) -> SigSeg {
        let samples = Vec::from_iter(samples.map(f64::from));
        SigSeg::new(Timestamp::from_nanos(start), rate, samples).unwrap()
    }

    #[test]
    fn every_part_of_appended_segments_has_its_samples_and_its_time() {
        let mut whole = ramp(7, 44_100.0, 0..3);
        for next in [3..4, 4..4, 4..9] {
            whole = whole.append(&ramp(whole.end().as_nanos(), 44_100.0, next)).unwrap();
        }
        for (from, to) in (0..=9).flat_map(|from| (from..12).map(move |to| (from, to))) {
            let part = whole.subseg(from as usize..to as usize);
            assert_eq!(
                part,
                ramp(whole.time_of(from as usize).as_nanos(), 44_100.0, from..to.min(9))
            );
            assert!(part.samples().eq(part.materialise().iter().copied()));
            assert_eq!(whole.index_of(part.start()), from as usize);
        }
    }

    #[test]
    fn a_gap_an_overlap_or_another_rate_cannot_be_appended() {
        let first = ramp(0, 1000.0, 0..4);
        let appends = |micros: i64, rate| first.append(&ramp(1000 * micros, rate, 0..1)).is_some();
        assert!(appends(4000, 1000.0) && appends(4400, 1000.0) && appends(3600, 1000.0));
        assert!(!appends(4600, 1000.0) && !appends(3400, 1000.0) && !appends(4000, 1001.0));
    }

    #[test]
    fn windows_share_a_buffer_and_the_last_of_them_frees_it() {
        let buffer = Arc::<[f64]>::from(vec![0.0; 100]);
        let (witness, address) = (Arc::downgrade(&buffer), buffer[10..].as_ptr());
        let first = SigSeg::new(Timestamp::from_nanos(0), 1.0, buffer).unwrap();
        let whole = first.append(&ramp(100_000_000_000, 1.0, 0..9)).unwrap();
        let [inside, across, beyond] = [10..60, 50..105, 100..109].map(|it| whole.subseg(it));
        drop((first, whole));
        assert_eq!(inside.materialise().as_ptr(), address);
        drop(inside);
        assert!(witness.upgrade().is_some());
        drop(across);
        assert!(witness.upgrade().is_none());
        assert_eq!(beyond.len(), 9);
    }

    #[test]
    fn a_timebase_must_be_sound() {
        let new = |start, rate| SigSeg::new(Timestamp::from_nanos(start), rate, vec![0.0; 20_000]);
        for rate in [0.0, -1.0, f64::NAN, 2e9] {
            assert!(matches!(new(0, rate), Err(InvalidSignal::Rate(_))));
        }
        assert_eq!(new(i64::MAX - 5, 1.0), Err(InvalidSignal::End));
        assert_eq!(new(i64::MIN, 1e-6), Err(InvalidSignal::End));
    }
}

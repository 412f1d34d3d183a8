//! Where the windows of `REWINDOW` lie.
//!
//! They are counted from the epoch, and not from a signal's first sample, so that they are the same for
//! every channel, and wherever a subscription or a replay begins.

use std::ops::Range;

use num_integer::Integer;
use streamgrid_model::{
    SigSeg, Timestamp,
    plan::{Rewindow, Unit},
};

use crate::changes::END;

/// The windows for signals of one rate. Doubles would be hundreds of nanoseconds off.
pub(super) struct Grid {
    slide: i128,
    size: i128,
    /// So many nanoseconds make so many units.
    nanos: i128,
    units: i128,
}

impl Grid {
    pub(super) fn new(Rewindow { slide, size, unit, .. }: Rewindow, signal: &SigSeg) -> Self {
        let (nanos, units) = match unit {
            Unit::Nanos => (1, 1),
            Unit::Samples => {
                // A rate is below 2^30 and above 2^-20, so all products here stay below 2^127.
                let (fraction, exponent) = libm::frexp(signal.rate());
                (1_000_000_000 << (53 - exponent), libm::scalbn(fraction, 53) as i128)
            }
        };
        Self { slide: slide.into(), size: size.into(), nanos, units }
    }

    /// The first window that has samples of the `signal` and ends after `passed`.
    pub(super) fn next(&self, signal: &SigSeg, passed: i64) -> Option<Range<i64>> {
        let mut index = 0;
        while index < signal.len() {
            let time = i128::from(signal.time_of(index).as_nanos()) + i128::from(signal.slack());
            let window = self.ending_after(time.max(passed.into()))?;
            let inside = signal.index_of(Timestamp::from_nanos(window.start));
            if inside < signal.index_of(Timestamp::from_nanos(window.end)) {
                return Some(window);
            }
            index = inside.max(index + 1);
        }
        None
    }

    fn ending_after(&self, time: i128) -> Option<Range<i64>> {
        let end = Integer::div_ceil(&((time + 1) * self.units), &self.nanos);
        let start = Integer::div_ceil(&(end - self.size), &self.slide) * self.slide;
        let [start, end] = [start, start + self.size].map(|it| i64::try_from(self.time(it)).ok());
        Some(start?..end.filter(|&end| end <= END)?)
    }

    /// How long a window lasts, and how far apart two are, in nanoseconds.
    pub(super) fn lengths(&self) -> [i64; 2] {
        [self.size, self.slide].map(|it| i64::try_from(self.time(it) + 1).unwrap_or(i64::MAX))
    }

    fn time(&self, units: i128) -> i128 {
        (units * self.nanos).div_euclid(self.units)
    }
}

//! What the density estimators keep: the finest dyadic histogram that fits their budget.
//!
//! Bin `i` counts the values in `[i, i + 1) * 2^exponent`, and only bins with values are kept, so an outlier
//! costs one bin and no resolution. When there are too many, neighbours merge in pairs. The exponent is the
//! least at which the values fit, and so does not depend on their order.

use streamgrid_model::plan::Synopsis;

use crate::summary::codec::{
    put_count, put_signed, put_unsigned, take_list, take_signed, take_unsigned,
};

/// With narrower bins, a density could be infinite.
const FINEST: i32 = -500;

/// The indexes stay within this many bits, and so are exact as doubles.
const INDEX_BITS: i32 = 52;

#[derive(Clone)]
pub(in crate::aggregate) struct Bins {
    capacity: usize,
    pub(super) exponent: i32,
    /// Each index with its count, ascending.
    pub(super) counts: Vec<(i64, u64)>,
}

impl Bins {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, exponent: FINEST, counts: Vec::new() }
    }

    pub(super) fn add(&mut self, x: f64) {
        if !x.is_finite() {
            return;
        }
        if x != 0.0 {
            self.coarsen(libm::frexp(x).1 - INDEX_BITS);
        }
        let index = libm::scalbn(x, -self.exponent).floor() as i64;
        // Scaling can round a tiny negative value to zero.
        self.count(if x < 0.0 { index.min(-1) } else { index }, self.exponent, 1);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.coarsen(other.exponent);
        other.counts.iter().for_each(|&(index, count)| self.count(index, other.exponent, count));
    }

    /// Adds to the bin that holds one of an `exponent` no greater than its own.
    fn count(&mut self, index: i64, exponent: i32, count: u64) {
        loop {
            let index = index >> (self.exponent - exponent).min(63);
            match self.counts.binary_search_by_key(&index, |&(index, _)| index) {
                Ok(place) => return self.counts[place].1 += count,
                Err(_) if self.counts.len() == self.capacity => self.coarsen(self.exponent + 1),
                Err(place) => return self.counts.insert(place, (index, count)),
            }
        }
    }

    /// Makes the bins at least this wide.
    pub(super) fn coarsen(&mut self, exponent: i32) {
        if exponent <= self.exponent {
            return;
        }
        let shift = (exponent - std::mem::replace(&mut self.exponent, exponent)).min(63);
        self.counts.iter_mut().for_each(|(index, _)| *index >>= shift);
        self.counts.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
            next.0 == kept.0
        });
    }

    /// What so many bins' widths come to.
    pub(super) fn scaled(&self, bins: f64) -> f64 {
        libm::scalbn(bins, self.exponent).clamp(f64::MIN, f64::MAX)
    }

    pub(super) fn bytes(&self) -> usize {
        self.counts.len() * Synopsis::BIN_BYTES
    }

    pub(super) fn put(&self, bytes: &mut Vec<u8>) {
        put_signed(bytes, self.exponent.into());
        put_count(bytes, self.counts.len());
        for &(index, count) in &self.counts {
            put_signed(bytes, index.into());
            put_unsigned(bytes, count.into());
        }
    }

    pub(super) fn take(&mut self, bytes: &mut &[u8], rows: u64) -> Option<()> {
        self.exponent = take_signed(bytes).filter(|it| (FINEST..=f64::MAX_EXP).contains(it))?;
        let bin = |bytes: &mut &[u8]| {
            let index =
                take_signed::<i64>(bytes).filter(|it| it.unsigned_abs() <= 1 << INDEX_BITS)?;
            Some((index, take_unsigned::<u32>(bytes).filter(|&it| it > 0)?.into()))
        };
        self.counts = take_list(bytes, bin)?;
        let is_sound = self.counts.len() <= self.capacity
            && self.counts.is_sorted_by(|x, y| x.0 < y.0)
            && self.counts.iter().map(|&(_, count)| count).sum::<u64>() <= rows;
        is_sound.then_some(())
    }
}

//! Places in a producer's stream.

use std::ops::Range;

use crate::rows::Series;

/// A place in one producer's stream, just after the row with this sequence number.
///
/// Incarnations follow one another in a single order, so one cursor per producer reads them oldest
/// first, and a lost tail is an ordinary range that ends where the next incarnation begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// Grows with each start of the producer's node.
    pub incarnation: u64,
    /// Counts the rows of an incarnation, from 1.
    pub sequence: u64,
}

impl Position {
    /// Before everything.
    pub const ZERO: Self = Self::start_of(0);

    /// After everything.
    pub(crate) const MAX: Self = Self::start_of(u64::MAX);

    /// Before the first row of `incarnation`, and after every row of earlier ones.
    pub const fn start_of(incarnation: u64) -> Self {
        Self { incarnation, sequence: 0 }
    }

    /// How many of these `rows`, which ascend within `incarnation`, lie at or before this position.
    pub(crate) fn rank(self, incarnation: u64, sequences: &Series, rows: Range<usize>) -> usize {
        sequences
            .partition_point(rows, |n| Self { incarnation, sequence: n.cast_unsigned() } <= self)
    }
}

//! Rows that have been reduced.

use std::sync::Arc;

use super::Summary;
use crate::{
    QueryError,
    aggregate::{Packed, Places},
};

/// The states of some rows, by pane and group.
#[derive(Clone, Debug)]
pub struct Partials {
    pub(super) summary: Arc<Summary>,
    pub(super) extent: Extent,
    /// Each with its number, counted from the epoch. They ascend.
    pub(super) panes: Vec<(i64, Packed)>,
}

/// How many rows there are, and between which event times.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub(super) rows: u64,
    pub(super) least: i64,
    pub(super) greatest: i64,
}

impl Extent {
    pub(super) const EMPTY: Self = Self { rows: 0, least: i64::MAX, greatest: i64::MIN };

    pub(super) fn add(&mut self, other: Self) {
        self.rows += other.rows;
        self.least = self.least.min(other.least);
        self.greatest = self.greatest.max(other.greatest);
    }
}

impl Partials {
    /// How they were made.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// How many rows they stand for.
    pub fn rows(&self) -> u64 {
        self.extent.rows
    }

    /// The number of groups, over all panes.
    pub fn len(&self) -> usize {
        self.panes.iter().map(|(_, groups)| groups.len()).sum()
    }

    /// Whether there is no group.
    pub fn is_empty(&self) -> bool {
        self.panes.is_empty()
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.panes.iter().map(|(_, groups)| groups.bytes()).sum::<usize>()
    }

    /// The least event time of their rows; `i64::MAX` if there is none.
    pub fn least(&self) -> i64 {
        self.extent.least
    }

    /// The greatest event time of their rows; `i64::MIN` if there is none.
    pub fn greatest(&self) -> i64 {
        self.extent.greatest
    }

    /// Where they have the keys and states of `wanted`.
    pub(crate) fn places_of(&self, wanted: &Summary) -> Result<Places, QueryError> {
        self.summary.places_of(wanted).ok_or(QueryError::Malformed)
    }

    /// The groups of each pane, with an instant of that pane.
    pub(crate) fn panes(&self) -> impl Iterator<Item = (i64, &Packed)> {
        self.panes.iter().map(|(number, groups)| (number.saturating_mul(self.summary.pane), groups))
    }
}

//! A log's counters.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What has become of the rows of a log, or of one producer in it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// Rows that were there when it was opened.
    pub recovered: u64,
    /// Rows added since.
    pub appended: u64,
    /// Rows that are there now.
    pub retained: u64,
    /// Rows that it has dropped.
    pub expired: u64,
    /// Rows that legs have read and not sent.
    pub filtered: u64,
    /// Rows that legs have sent.
    pub forwarded: u64,
}

impl Tally {
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            recovered: self.recovered.saturating_add(other.recovered),
            appended: self.appended + other.appended,
            retained: self.retained.saturating_add(other.retained),
            expired: self.expired.saturating_add(other.expired),
            filtered: self.filtered + other.filtered,
            forwarded: self.forwarded + other.forwarded,
        }
    }
}

/// The part of a tally that readers keep, outside the log's lock.
#[derive(Debug, Default)]
pub(crate) struct Traffic {
    filtered: AtomicU64,
    forwarded: AtomicU64,
}

impl Traffic {
    pub(crate) fn count(&self, read: usize, sent: usize) {
        self.filtered.fetch_add((read - sent) as u64, Relaxed);
        self.forwarded.fetch_add(sent as u64, Relaxed);
    }

    /// Counts rows as sent, once it is settled that they are.
    pub(crate) fn forward(&self, rows: usize) {
        self.forwarded.fetch_add(rows as u64, Relaxed);
    }

    pub(super) fn tally(&self) -> Tally {
        Tally {
            filtered: self.filtered.load(Relaxed),
            forwarded: self.forwarded.load(Relaxed),
            ..Tally::default()
        }
    }
}

//! A query's event time.
//!
//! The watermark is the least of those of its producers, over all its tables, and never falls. A
//! producer is left out while it is *quiet*, which only its own node can declare, or once it has been
//! *abandoned*: out of reach for so long that a notice has named it. When none is left, time goes on
//! from the greatest watermark at the speed of the clock, so that the last window closes.

mod source;
#[cfg(test)]
mod tests;
mod twins;

use std::{sync::Arc, time::Duration};

use streamgrid_model::{Table, Timestamp};

use crate::{Notice, Release, Scan};
use source::{Hold, Source};
use twins::Twins;

/// For how many `idle_timeout`s a stalled producer holds time back.
const PATIENCE: u32 = 3;

/// The most that counts of the time between two polls. A driver that was held up for longer has not been
/// reading either, and must not take that for silence.
const LONGEST_STEP: Duration = Duration::from_millis(500);

/// How one of a query's sources bears on its time.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// Absent if the source takes no part in the watermark.
    lateness: Option<Duration>,
    /// How long a stalled producer is waited for.
    pub(crate) patience: Duration,
}

impl Timing {
    /// For a stream of this table's rows.
    pub fn of(table: &Table) -> Self {
        Self { lateness: Some(table.options.lateness), ..Self::timeless(table) }
    }

    /// For a lookup table, of which only the backlog is waited for.
    pub fn timeless(table: &Table) -> Self {
        Self { lateness: None, patience: table.options.idle_timeout.saturating_mul(PATIENCE) }
    }
}

/// Follows the releases of a query's [timed](crate::Scan::timed) scans, and tells its watermark.
#[derive(Debug)]
pub struct EventTime {
    sources: Vec<Source>,
    twins: Vec<Twins>,
    watermark: Option<Timestamp>,
    /// What the watermark would be if no twin had ever pinned it.
    unpinned: Option<Timestamp>,
    /// When it was last polled, if anything has depended on the clock since.
    polled: Option<Timestamp>,
    /// Nothing has held time back since the last poll.
    coasting: bool,
    notices: Vec<Notice>,
}

impl EventTime {
    /// Sources are named by their places in this list.
    pub fn new(sources: impl IntoIterator<Item = Timing>) -> Self {
        Self {
            sources: sources.into_iter().map(Source::new).collect(),
            twins: Vec::new(),
            watermark: None,
            unpinned: None,
            polled: None,
            coasting: false,
            notices: Vec::new(),
        }
    }

    /// The same, for a query that may read a table twice. `scans` are those of its sources, in order.
    pub fn of_scans(mut self, scans: impl IntoIterator<Item = Arc<Scan>>) -> Self {
        let scans = scans.into_iter().enumerate();
        self.twins = Twins::among(scans.filter(|&(source, _)| self.sources[source].is_timed()));
        self
    }

    /// Takes a source's next release, once the query has been given its rows.
    pub fn handle(&mut self, source: usize, release: &Release) {
        self.sources[source].handle(release);
        self.twins.iter_mut().for_each(|twins| twins.handle(source, release, self.unpinned));
    }

    /// No more rows are expected with an event time before this one.
    pub fn poll(&mut self, now: Timestamp) -> Option<Timestamp> {
        let step = self.polled.filter(|&before| before < now).map_or(Duration::ZERO, |before| {
            Duration::from_nanos(now.as_nanos().abs_diff(before.as_nanos())).min(LONGEST_STEP)
        });
        for source in &mut self.sources {
            source.wait(step, &mut self.notices);
        }
        self.twins.iter_mut().for_each(|twins| twins.wait(step));
        let hold = self.hold();
        let next = match hold {
            Hold::Everything => None,
            Hold::At(least) => Some(least),
            Hold::Nothing => {
                let coasted = self.unpinned.filter(|_| self.coasting);
                let greatest = self.sources.iter().filter_map(Source::greatest).max();
                greatest.max(coasted.map(|watermark| watermark.saturating_add(step)))
            }
        };
        self.unpinned = self.unpinned.max(next);
        self.watermark = self.watermark.max(match hold.min(self.pin()) {
            Hold::Everything => None,
            Hold::At(least) => self.unpinned.min(Some(least)),
            Hold::Nothing => self.unpinned,
        });
        self.coasting = hold == Hold::Nothing;
        self.polled = self.needs_ticks().then_some(now);
        self.watermark
    }

    /// Has time go on from `watermark`, if it has not come so far.
    pub fn raise(&mut self, watermark: Timestamp) {
        self.watermark = self.watermark.max(Some(watermark));
        self.unpinned = self.unpinned.max(self.watermark);
    }

    /// How far the clock has moved it beyond the greatest watermark that a producer has had.
    pub fn lead(&self) -> Duration {
        let greatest = self.sources.iter().filter_map(Source::greatest).max();
        let ahead = self.unpinned.zip(greatest).filter(|(own, greatest)| own > greatest);
        ahead.map_or(Duration::ZERO, |(x, y)| {
            Duration::from_nanos(x.as_nanos().abs_diff(y.as_nanos()))
        })
    }

    /// Whether every producer is known, and none holds time back.
    pub fn is_quiet(&self) -> bool {
        self.hold().min(self.pin()) == Hold::Nothing
    }

    /// What has to be reported before any result that depends on the last [`Self::poll`].
    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// Whether it has to be polled every [`TICK`](crate::TICK), even if no release comes.
    pub fn needs_ticks(&self) -> bool {
        (self.coasting && self.watermark.is_some())
            || self.sources.iter().any(Source::is_waiting)
            || self.pin() != Hold::Nothing
    }

    /// Whether a source has released all that its publishers held when it met them, except for
    /// abandoned ones.
    pub fn has_read_backlog(&self, source: usize) -> bool {
        self.sources[source].has_read_backlog()
    }

    /// Whether time is held back by another source, so that this one's rows would only pile up.
    pub fn is_ahead(&self, source: usize) -> bool {
        let own = self.sources[source].hold();
        matches!(own, Hold::At(least) if Some(least) > self.watermark) && own > self.hold()
    }

    fn pin(&self) -> Hold {
        self.twins.iter().map(Twins::hold).min().unwrap_or(Hold::Nothing)
    }

    fn hold(&self) -> Hold {
        self.sources.iter().map(Source::hold).min().unwrap_or(Hold::Nothing)
    }
}

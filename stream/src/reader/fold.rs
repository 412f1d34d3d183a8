//! Aggregation at the source: partials in place of rows.
//!
//! The rows of all *folding* feeds go into one [`Summariser`], and their spans are held back with them.
//! A *flush* sends both. The subscriber's time cannot pass a row that is held, since the mark beyond it is
//! held too; and a flush comes as soon as those marks would close a window.
//!
//! A feed folds only while its spans continue one another. After anything else it sends rows, until the
//! subscriber invites it again.

use std::{mem, sync::Arc, time::Duration};

use foldhash::HashMap;
use streamgrid_engine::{QueryError, Summariser};
use streamgrid_model::Timestamp;

use super::sieve::DraftSpan;
use crate::{
    Map, Mark, Position, Rows, Scan, Set, Span, SpanKind,
    frame::{FeedId, LegId, Summarised},
    log::Traffic,
};

/// The most state that is held for one link.
const HELD_BYTES: usize = 4 << 20;

/// Well below what a span can count.
const HELD_ROWS: u64 = 1 << 30;

/// The longest that anything is held, whatever the retention.
const LONGEST_HOLD: Duration = Duration::from_mins(2);

/// Rows with more text are not folded. A dictionary has a long text once, but groups have it once each.
const TEXT_BYTES: usize = 1 << 20;

/// Folding is judged after so many rows. It has to halve them at least.
const TRIAL_ROWS: u64 = 1024;

/// For each row of a trial that has failed, so many are sent as they are before the next.
const REST: u64 = 32;

/// How far a folding feed has been read.
#[derive(Debug)]
struct Folding {
    read: Position,
    mark: Mark,
}

#[derive(Debug)]
pub(super) struct Fold {
    summariser: Summariser,
    /// The places of the summary's columns among the scan's.
    columns: Vec<usize>,
    pane: i64,
    lateness: Duration,
    /// The legs whose feeds fold from the start, unless they go on from a cursor.
    legs: Set<LegId>,
    feeds: HashMap<FeedId, Folding>,
    /// Each span counts the rows that have been folded.
    held: Map<FeedId, (Span, Arc<Traffic>)>,
    held_rows: u64,
    /// Of the log, since the last flush.
    read_bytes: u64,
    /// The mark at which the subscriber's next window can close.
    due: Timestamp,
    /// How many feeds keep it open.
    holding: usize,
    /// Earlier rows are likely to be late, which the subscriber is to hear of at once.
    closed: i64,
    is_urgent: bool,
    /// Until then, a subscriber cannot tell a query that matches nothing from one whose rows are held.
    has_sent_rows: bool,
    /// The rows of the present trial, and the groups that they have made.
    trial: (u64, u64),
    /// How many more rows are not to be folded.
    rest: u64,
}

impl Fold {
    /// `None` unless the subscriber is on another node, and has asked for partials.
    pub(super) fn new(scan: &Scan) -> Option<Self> {
        let (summary, projection) = (scan.summary.as_ref()?, scan.projection.as_ref()?);
        let place = |column| projection.partition_point(|&it| it < column);
        Some(Self {
            lateness: scan.remote_lateness?,
            summariser: Summariser::new(summary),
            columns: summary.columns().into_iter().map(place).collect(),
            pane: summary.pane(),
            legs: Set::default(),
            feeds: HashMap::default(),
            held: Map::default(),
            held_rows: 0,
            read_bytes: 0,
            due: Mark::NONE.reached,
            holding: 0,
            closed: i64::MIN,
            is_urgent: false,
            has_sent_rows: false,
            trial: (0, 0),
            rest: 0,
        })
    }

    /// Takes note of the legs that are `closed`, and of those among the new that may fold.
    pub(super) fn plan(&mut self, closed: &[LegId], folding: impl Iterator<Item = LegId>) {
        closed.iter().for_each(|leg| _ = self.legs.swap_remove(leg));
        self.legs.extend(folding);
    }

    pub(super) fn has_leg(&self, leg: LegId) -> bool {
        self.legs.contains(&leg)
    }

    /// Has a feed fold what follows `read`. It may be behind all the others, so the next flush is now.
    pub(super) fn admit(&mut self, feed: FeedId, read: Position, mark: Mark) {
        self.is_urgent |= self.feeds.insert(feed, Folding { read, mark }).is_none();
    }

    /// The others must not wait for a feed that has stopped folding.
    pub(super) fn dismiss(&mut self, feed: FeedId) {
        self.is_urgent |= self.feeds.remove(&feed).is_some();
    }

    /// Has the next [`Self::flush`] send all that is held.
    pub(super) fn hurry(&mut self) {
        self.is_urgent = true;
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.is_urgent && self.is_holding()
    }

    pub(super) fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// How long it may hold anything. The subscriber reads it again if the link breaks meanwhile.
    pub(super) fn patience(retention: Duration) -> Duration {
        LONGEST_HOLD.min(retention / 4)
    }

    /// Takes the spans that fold out of `spans`, and their rows out of `rows`. A feed's `owed` span goes
    /// with them. Whatever it leaves of a feed comes after whatever it takes.
    pub(super) fn take(
        &mut self,
        spans: &mut Vec<DraftSpan>,
        rows: &mut Arc<Rows>,
        owed: &mut Map<FeedId, Span>,
    ) -> Result<(), QueryError> {
        let batch =
            if rows.len() > 0 { rows.batch.project(&self.columns) } else { Default::default() };
        let is_resting = self.rest > 0 || batch.has_more_payload_than(TEXT_BYTES);
        self.rest = self.rest.saturating_sub(rows.len() as u64);

        let (mut folded, mut left, mut next) = (Vec::new(), Vec::new(), 0..0);
        spans.retain(|drafted| {
            next = next.end..next.end + drafted.span.rows as u32;
            let folds = self.follow(drafted.feed, drafted.span) && !is_resting;
            if folds {
                self.hold(drafted, owed.swap_remove(&drafted.feed));
            } else {
                self.is_urgent |= self.held.contains_key(&drafted.feed);
            }
            if folds { &mut folded } else { &mut left }.extend(next.clone());
            !folds
        });
        if folded.is_empty() {
            return Ok(());
        }
        self.held_rows += folded.len() as u64;
        if left.is_empty() {
            *rows = Arc::default();
            return self.summariser.add(&batch);
        }
        *rows = Arc::new(rows.take(&rows.batch, &left));
        self.summariser.add(&batch.take(&folded))
    }

    /// All that is held, if it is time for that, now that so many more `bytes` have been read. It must be out
    /// well before a log of this `capacity` drops the rows.
    pub(super) fn flush(
        &mut self,
        bytes: u64,
        capacity: u64,
        is_awaited: bool,
    ) -> Option<Summarised> {
        self.read_bytes += bytes;
        let is_due = mem::take(&mut self.is_urgent)
            || is_awaited
            || self.read_bytes >= capacity / 16
            || (self.holding == 0 && self.is_holding())
            || self.summariser.least() < self.closed
            || self.summariser.bytes() >= HELD_BYTES
            || self.held_rows >= if self.has_sent_rows { HELD_ROWS } else { 1 };
        if !is_due {
            return None;
        }
        self.read_bytes = 0;
        self.aim();
        if !self.is_holding() {
            return None;
        }
        let partials = self.summariser.take();
        self.has_sent_rows |= mem::take(&mut self.held_rows) > 0;
        self.judge(partials.rows(), partials.len() as u64);
        let spans = self.held.drain(..).map(|(feed, (span, traffic))| {
            traffic.forward(span.rows);
            (feed, span)
        });
        Some(Summarised { spans: spans.collect(), partials: Arc::new(partials) })
    }

    /// Returns whether the span continues a folding feed.
    fn follow(&mut self, id: FeedId, span: Span) -> bool {
        let Some(feed) = self.feeds.get_mut(&id) else { return false };
        if (span.kind, span.after) != (SpanKind::Rows, feed.read) {
            self.dismiss(id);
            return false;
        }
        self.holding = self.holding.saturating_sub(holds(feed.mark, self.due).into());
        *feed = Folding { read: span.through, mark: feed.mark.then(span.mark) };
        self.holding += usize::from(holds(feed.mark, self.due));
        true
    }

    fn hold(&mut self, DraftSpan { feed, span, tag, prompt }: &DraftSpan, owed: Option<Span>) {
        let before = owed.unwrap_or(Span::at(SpanKind::Rows, span.after));
        let (held, _) = self.held.entry(*feed).or_insert_with(|| (before, tag.traffic.clone()));
        // Folded rows have no positions, so they can be of any incarnations.
        held.through = span.through;
        held.rows += span.rows;
        held.mark = held.mark.then(span.mark);
        self.is_urgent |= prompt;
    }

    /// Finds the next end of a pane that the subscriber's time has to reach, as far as these feeds go.
    fn aim(&mut self) {
        let marks = self.feeds.values().map(|feed| feed.mark);
        let least = marks.clone().filter(|mark| !mark.quiet).map(|mark| mark.reached).min();
        let watermark =
            least.unwrap_or(Mark::NONE.reached).saturating_sub(self.lateness).as_nanos();
        let past = watermark.rem_euclid(self.pane);
        self.closed = watermark.saturating_sub(past);
        let end = Timestamp::from_nanos(watermark.saturating_add(self.pane - past));
        self.due = end.saturating_add(self.lateness);
        self.holding = marks.filter(|&mark| holds(mark, self.due)).count();
    }

    fn judge(&mut self, rows: u64, groups: u64) {
        self.trial = (self.trial.0 + rows, self.trial.1 + groups);
        if self.trial.0 >= TRIAL_ROWS {
            let (rows, groups) = mem::take(&mut self.trial);
            self.rest = if 2 * groups > rows { REST * rows } else { 0 };
        }
    }
}

fn holds(mark: Mark, due: Timestamp) -> bool {
    !mark.quiet && mark.reached < due
}

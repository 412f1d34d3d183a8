//! What the two ends of a link say to each other.
//!
//! A *link* joins one subscriber to one log. It carries *legs*, and a leg has a *feed* for each
//! producer that can match it.

use std::{sync::Arc, time::Duration};

use streamgrid_engine::{Partials, Summary};
use streamgrid_model::{Channels, Condition, DataType, Expr, Table, Timestamp};
use uuid::Uuid;

use crate::{Mark, Position, Producer, Rows};

/// How far a producer's clock may be behind a subscriber's, when a start is found by arrival.
const SKEW: Duration = Duration::from_secs(5);

pub(crate) type LegId = u64;
pub(crate) type FeedId = u64;

/// The log at the far end of a link.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    /// The name of its node.
    pub node: String,
    /// Absent for the log that the node's producers share.
    pub republisher: Option<Uuid>,
}

/// What a subscriber wants of a table, on every leg.
#[derive(Debug)]
pub struct Scan {
    /// The id of the subscriber.
    pub subscriber: Uuid,
    /// The table.
    pub table: Arc<Table>,
    /// The whole condition, residuals included.
    pub filter: Expr,
    /// What planning knows of `filter`.
    pub(crate) condition: Condition,
    /// A consumer's columns. A republisher takes all.
    pub(crate) projection: Option<Vec<usize>>,
    /// Whether only the latest stored row of each channel is wanted. The filter then applies before that
    /// choice, and the projection has the key and the event time.
    pub(crate) latest: bool,
    /// Whether its spans have [`Mark`]s.
    pub(crate) timed: bool,
    /// The part of `filter` outside which rows do not exist for this subscriber, so that none of those
    /// can be a channel's latest.
    pub(crate) fence: Option<Expr>,
    /// Whether it has a fence, which is all that a source is told of that.
    pub(crate) is_fenced: bool,
    /// How its rows may be reduced.
    pub(crate) summary: Option<Arc<Summary>>,
    /// If it has come from another node: the `lateness` that holds there. Within a node,
    /// partials would save nothing.
    pub(crate) remote_lateness: Option<Duration>,
}

impl Scan {
    /// A consumer's scan if there is a `projection`, else a republisher's.
    pub fn new(
        subscriber: Uuid,
        table: Arc<Table>,
        filter: Expr,
        projection: Option<Vec<usize>>,
    ) -> Self {
        Self {
            subscriber,
            condition: Condition::covering(&filter, &table),
            table,
            filter,
            projection,
            latest: false,
            timed: false,
            fence: None,
            is_fenced: false,
            summary: None,
            remote_lateness: None,
        }
    }

    /// The same, for a subscriber that follows event time or passes it on.
    pub fn timed(self) -> Self {
        Self { timed: true, ..self }
    }

    /// The same, for a subscriber that may see only some rows. The filter must entail the `fence`.
    pub fn fenced(self, fence: Option<Expr>) -> Self {
        Self { is_fenced: fence.is_some(), fence, ..self }
    }

    /// The same, for a [timed](Self::timed) consumer that takes [partials](crate::Release::partials) in place
    /// of rows, and needs the watermark only as it passes the end of a pane. It must have the summary's columns.
    pub fn summarised(self, summary: Option<&Summary>) -> Self {
        let has = |column| self.projection.as_ref().is_some_and(|it| it.contains(&column));
        let fits = |it: &&Summary| self.timed && !self.latest && it.columns().into_iter().all(has);
        Self { summary: summary.filter(fits).cloned().map(Arc::new), ..self }
    }

    /// Whether it is [summarised](Self::summarised).
    pub fn is_summarised(&self) -> bool {
        self.summary.is_some()
    }

    /// Whether it is [timed](Self::timed).
    pub fn is_timed(&self) -> bool {
        self.timed
    }

    /// Whether a row of this producer may be wanted.
    pub fn can_match(&self, producer: &Producer) -> bool {
        producer.view.overlaps(&self.condition)
    }

    pub(crate) fn types(&self) -> Vec<DataType> {
        match &self.projection {
            Some(columns) => columns.iter().map(|&c| self.table.columns[c].data_type).collect(),
            None => self.table.types().collect(),
        }
    }
}

/// Where a subscription begins, for a producer that it has no cursor for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Start {
    /// Producers born after this revision are read from their first row.
    pub(crate) revision: u64,
    /// Of older ones, no row that arrived from this time on may be missed without a notice.
    pub(crate) arrival: Timestamp,
    /// Whether the rows that they retain from before that time are wanted too.
    pub(crate) backlog: bool,
    /// Whether the subscription is waiting for this leg to open. Then no clock is needed: it begins at
    /// the heads of the producers that the source holds, or with `backlog` at their oldest rows.
    pub(crate) heads: bool,
}

impl Start {
    /// With the oldest rows that the producers retain `now`.
    pub fn earliest(now: Timestamp) -> Self {
        Self { backlog: true, ..Self::now(now) }
    }

    /// With the oldest rows that a source retains when the leg opens. Nothing older is a gap.
    pub(crate) fn stored() -> Self {
        let arrival = Timestamp::from_nanos(i64::MAX);
        Self { revision: u64::MAX, arrival, backlog: true, heads: false }
    }

    /// With the rows that are published from about `now` on.
    pub fn now(now: Timestamp) -> Self {
        Self { revision: 0, arrival: now.saturating_sub(SKEW), backlog: false, heads: true }
    }

    /// The same, as of this revision of the registry in place of that of the first plan.
    pub fn at(self, revision: u64) -> Self {
        Self { revision, ..self }
    }

    /// The revision of the registry at which the subscription began; 0 until that is known.
    pub fn revision(self) -> u64 {
        self.revision
    }
}

/// From a subscriber to a source.
#[derive(Debug, Default)]
pub struct Commands {
    pub(crate) close: Vec<LegId>,
    pub(crate) open: Vec<OpenLeg>,
    /// For the latest rows: legs on which those after some position do not count.
    pub(crate) bounds: Vec<(LegId, Position)>,
    /// The event time of the subscriber's slowest producer.
    pub(crate) floor: Option<Timestamp>,
    /// The legs in `open` whose feeds may fold from the start, unless they go on from a cursor.
    pub(crate) folding: Vec<LegId>,
    /// Open feeds that may fold from now on, by leg and producer.
    pub(crate) invitations: Vec<(LegId, Uuid)>,
}

#[derive(Debug)]
pub(crate) struct OpenLeg {
    pub(crate) leg: LegId,
    /// The id and birth of the one producer to carry; otherwise all that can match.
    pub(crate) producer: Option<(Uuid, u64)>,
    pub(crate) channels: Channels,
    pub(crate) cursors: Vec<(Uuid, Position)>,
    pub(crate) start: Start,
}

/// From a source to a subscriber. Applied in the order of its fields.
#[derive(Debug, Default)]
pub struct Frame {
    pub(crate) announcements: Vec<Announcement>,
    /// Legs that have now announced every producer that the source knows.
    pub(crate) listed: Vec<LegId>,
    pub(crate) refusals: Vec<Refusal>,
    pub(crate) summarised: Option<Summarised>,
    pub(crate) spans: Vec<(FeedId, Span)>,
    /// The rows of the spans, end to end.
    pub(crate) rows: Arc<Rows>,
    /// Some feeds go no further until the subscriber sends such a floor.
    pub(crate) wanted_floor: Option<Timestamp>,
}

impl Frame {
    pub(crate) fn is_empty(&self) -> bool {
        self.spans.is_empty()
            && self.summarised.is_none()
            && self.announcements.is_empty()
            && self.listed.is_empty()
            && self.refusals.is_empty()
            && self.wanted_floor.is_none()
    }
}

/// Spans whose rows have been reduced together.
#[derive(Debug)]
pub(crate) struct Summarised {
    /// At most one for each feed. Their rows can be of any incarnations.
    pub(crate) spans: Vec<(FeedId, Span)>,
    pub(crate) partials: Arc<Partials>,
}

/// Opens a feed.
#[derive(Debug)]
pub(crate) struct Announcement {
    pub(crate) feed: FeedId,
    pub(crate) leg: LegId,
    pub(crate) producer: Arc<Producer>,
    /// Where a subscriber without a cursor should start. Absent if only the producer can tell.
    pub(crate) start: Option<Position>,
    pub(crate) head: Position,
}

/// Ends a leg whose one producer the source does not have.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) leg: LegId,
    /// Whether the producer has left, rather than not been heard of yet.
    pub(crate) gone: bool,
}

/// A statement about the range `(after, through]` of one producer's stream.
///
/// Its rows all belong to the incarnation of `through`. A span that starts past the one before it
/// leaves a hole: the source says nothing about that range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    /// What is stated.
    pub kind: SpanKind,
    /// Not in the range.
    pub after: Position,
    /// In the range.
    pub through: Position,
    /// How many rows go with it.
    pub rows: usize,
    /// As of `through`.
    pub mark: Mark,
}

/// What a span states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanKind {
    /// These are all the matching rows.
    Rows,
    /// The producer no longer has the range.
    Lost,
    /// The source cannot get any further for now. The next span ends the stall.
    Stalled,
    /// The producer has left, and there is nothing further.
    End,
}

impl Span {
    /// A span without rows.
    pub fn empty(kind: SpanKind, after: Position, through: Position) -> Self {
        Self { kind, after, through, rows: 0, mark: Mark::NONE }
    }

    /// A span with this many rows.
    pub fn of_rows(after: Position, through: Position, rows: usize) -> Self {
        Self { rows, ..Self::empty(SpanKind::Rows, after, through) }
    }

    /// The same span with this mark.
    pub fn marked(self, mark: Mark) -> Self {
        Self { mark, ..self }
    }

    /// A span of no length.
    pub fn at(kind: SpanKind, position: Position) -> Self {
        Self::empty(kind, position, position)
    }

    /// Extends this span by `next`, if one span can state both.
    pub fn absorb(&mut self, next: Self) -> bool {
        let fits = (self.kind, next.kind) == (SpanKind::Rows, SpanKind::Rows)
            && self.through == next.after
            && (self.rows == 0 || self.through.incarnation == next.through.incarnation);
        if fits {
            self.through = next.through;
            self.rows += next.rows;
            self.mark = self.mark.then(next.mark);
        }
        fits
    }
}

/// Why a link ended.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LinkError {
    /// The node did not answer, or made no sense.
    #[error("{0}")]
    Unreachable(String),
    /// The node answered, but does not have that log, or cannot serve that condition from it.
    #[error("{0}")]
    Refused(String),
    /// The query is past a limit. Every other source would fail alike, so this ends it.
    #[error("{0}")]
    Query(String),
}

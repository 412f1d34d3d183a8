//! One producer's part of a log.

use std::{collections::VecDeque, sync::Arc};

use streamgrid_model::Timestamp;

use super::{Blocks, ReaderId, blocks::Place};
use crate::{Position, Producer, Set, Span, SpanKind, Start};

/// Rows that were appended together, or a gap.
#[derive(Debug)]
pub(super) struct Chunk {
    /// The position of the last row, or the end of the gap.
    pub(super) last: Position,
    /// Of the last row.
    pub(super) arrival: Timestamp,
    pub(super) content: Content,
}

#[derive(Debug)]
pub(super) enum Content {
    Rows(Place),
    /// A gap that begins after this position.
    Lost(Position),
}

/// Accounts for `(low, high]`: whatever in that range no chunk holds had no row of the log's view.
#[derive(Debug)]
pub(crate) struct Track {
    pub(crate) producer: Arc<Producer>,
    pub(crate) low: Position,
    /// Zero while nothing is known but that the producer exists.
    pub(crate) high: Position,
    /// `Stalled` or `End`, if that is the last word on the producer.
    pub(crate) status: Option<SpanKind>,
    pub(crate) watchers: Set<ReaderId>,
    chunks: VecDeque<Chunk>,
    /// When the last row up to `low` arrived, if this log had it.
    horizon: Option<Timestamp>,
    /// When the producer left.
    pub(super) ended: Option<Timestamp>,
}

impl Track {
    pub(super) fn new(producer: Arc<Producer>) -> Self {
        Self {
            producer,
            low: Position::ZERO,
            high: Position::ZERO,
            status: None,
            watchers: Set::default(),
            chunks: VecDeque::new(),
            horizon: None,
            ended: None,
        }
    }

    pub(super) fn append(&mut self, span: &Span, chunk: Option<Chunk>) {
        if self.high == Position::ZERO {
            self.low = span.after;
        } else {
            debug_assert_eq!(span.after, self.high, "a track has no holes");
        }
        self.high = span.through;
        self.status = matches!(span.kind, SpanKind::Stalled | SpanKind::End).then_some(span.kind);
        self.chunks.extend(chunk);
    }

    pub(super) fn is_in_use(&self) -> bool {
        !self.chunks.is_empty() || !self.watchers.is_empty()
    }

    pub(super) fn oldest_arrival(&self) -> Option<Timestamp> {
        self.chunks.front().map(|chunk| chunk.arrival)
    }

    pub(super) fn drop_oldest(&mut self) -> Option<Content> {
        let chunk = self.chunks.pop_front()?;
        self.low = chunk.last;
        self.horizon = Some(chunk.arrival);
        Some(chunk.content)
    }

    /// The span that follows `after`, which lies in `[low, high)`, with at most `limit` rows.
    pub(crate) fn read(
        &self,
        after: Position,
        limit: impl FnOnce(&Place) -> usize,
        blocks: &Blocks,
    ) -> (Span, Option<Place>) {
        let next = self.chunks.partition_point(|chunk| chunk.last <= after);
        let Some(chunk) = self.chunks.get(next) else {
            return (Span::empty(SpanKind::Rows, after, self.high), None);
        };
        match &chunk.content {
            &Content::Lost(from) if after < from => {
                (Span::empty(SpanKind::Rows, after, from), None)
            }
            Content::Lost(_) => (Span::empty(SpanKind::Lost, after, chunk.last), None),
            Content::Rows(place) => {
                let sequences = blocks.sequences(place);
                let mut place = place.clone();
                place.split_front(after.rank(
                    chunk.last.incarnation,
                    sequences,
                    place.rows.clone(),
                ));
                let rows = place.rows.len().min(limit(&place).max(1));
                let sequence = sequences.get(place.rows.start + rows - 1).cast_unsigned();
                let through = Position { sequence, ..chunk.last };
                (Span { kind: SpanKind::Rows, after, through, rows }, Some(place.split_front(rows)))
            }
        }
    }

    /// Where a subscriber without a cursor should begin. The producer's `own` log can always tell; a
    /// republisher's cannot when the answer may lie before its `low`.
    pub(crate) fn start(&self, start: Start, own: bool, blocks: &Blocks) -> Option<Position> {
        if self.producer.born > start.revision {
            return Some(Position::ZERO);
        }
        if self.high == Position::ZERO {
            return None;
        }
        if start.heads || self.ended.is_some_and(|ended| ended < start.arrival) {
            return Some(self.high);
        }
        let complete = self.low == Position::ZERO;
        let found = if start.backlog {
            (own && self.dropped_only_before(start.arrival)).then_some(self.low)
        } else {
            self.last_before(start.arrival, blocks)
        };
        found.or((own || complete).then_some(Position::ZERO))
    }

    fn dropped_only_before(&self, time: Timestamp) -> bool {
        self.horizon.is_some_and(|horizon| horizon < time)
    }

    /// The position of the last row that arrived before `time`, if this log had it.
    fn last_before(&self, time: Timestamp, blocks: &Blocks) -> Option<Position> {
        let older = self.chunks.partition_point(|chunk| chunk.arrival < time);
        if let Some(Chunk { last, content: Content::Rows(place), .. }) = self.chunks.get(older) {
            let early = |arrival| arrival < time.as_nanos();
            let rows = blocks.arrivals(place).partition_point(place.rows.clone(), early);
            if rows > 0 {
                let sequence = blocks.sequences(place).get(place.rows.start + rows - 1);
                return Some(Position { sequence: sequence.cast_unsigned(), ..*last });
            }
        }
        match older.checked_sub(1) {
            Some(before) => Some(self.chunks[before].last),
            None => self.dropped_only_before(time).then_some(self.low),
        }
    }
}

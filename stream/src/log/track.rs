//! One producer's part of a log.
//!
//! ```text
//!        low              hot               last      high
//!  ───────┼────────────────┼─────────────────┼─────────┼──▶
//!  expired   extents only     chunks, too      no rows
//! ```

mod ordinals;
mod start;

use std::{collections::VecDeque, sync::Arc};

use streamgrid_model::Timestamp;

use super::{Blocks, Extent, ReaderId, Tally, Traffic, blocks::Place};
use crate::{Map, Mark, Position, Producer, Set, Span, SpanKind};

/// Rows that were appended together, or a gap.
#[derive(Debug)]
pub(super) struct Chunk {
    /// The position of the last row, or the end of the gap.
    pub(super) last: Position,
    /// Of the last row.
    pub(super) arrival: Timestamp,
    /// That of the mark as of `last`.
    pub(super) reached: Timestamp,
    pub(super) content: Content,
    /// That of the last row up to `last`.
    pub(super) ordinal: u64,
    /// Its rows are on disk too, and are counted with their extent.
    pub(super) archived: bool,
}

impl Chunk {
    fn rows_only_in_memory(&self) -> u64 {
        match &self.content {
            Content::Rows(place) if !self.archived => place.rows.len() as u64,
            _ => 0,
        }
    }
}

#[derive(Debug)]
pub(super) enum Content {
    Rows(Place),
    /// A gap that begins after this position.
    Lost(Position),
}

/// Accounts for `(low, high]`. Up to `hot`, whatever no extent covers is a gap. Beyond it, whatever no
/// chunk holds had no row of the log's view.
#[derive(Debug)]
pub(crate) struct Track {
    pub(crate) producer: Arc<Producer>,
    pub(crate) low: Position,
    pub(crate) hot: Position,
    /// Of the last row or gap. The next extent begins here.
    pub(crate) last: Position,
    /// Zero while nothing is known but that the producer exists.
    pub(crate) high: Position,
    /// As of `high`.
    pub(crate) mark: Mark,
    /// `Stalled` or `End`, if that is the last word on the producer.
    pub(crate) status: Option<SpanKind>,
    /// Its readers, and how far each has got.
    pub(crate) watchers: Map<ReaderId, Position>,
    /// Those of them that have not been told of a change since they last looked.
    pub(crate) alert: Set<ReaderId>,
    pub(crate) extents: VecDeque<Extent>,
    /// When the last row up to `low` arrived, if this log had it.
    pub(crate) horizon: Option<Timestamp>,
    /// A restarted republisher has not heard of the producer again, and shows it only to repairs.
    pub(crate) dormant: bool,
    /// A restarted republisher has not got beyond its old rows, so `high` is not the present.
    pub(super) stale: bool,
    pub(crate) traffic: Arc<Traffic>,
    chunks: VecDeque<Chunk>,
    /// When the producer left.
    pub(super) ended: Option<Timestamp>,
    counts: Tally,
}

impl Track {
    pub(super) fn new(producer: Arc<Producer>) -> Self {
        Self::at(producer, Position::ZERO, Position::ZERO)
    }

    /// A track that has nothing in memory.
    pub(crate) fn at(producer: Arc<Producer>, low: Position, last: Position) -> Self {
        Self {
            producer,
            low,
            hot: last,
            last,
            high: last,
            mark: Mark::NONE,
            status: None,
            watchers: Map::default(),
            alert: Set::default(),
            extents: VecDeque::new(),
            horizon: None,
            dormant: false,
            stale: false,
            traffic: Arc::default(),
            chunks: VecDeque::new(),
            ended: None,
            counts: Tally::default(),
        }
    }

    /// Takes in an extent that was found on disk, if it follows those before.
    pub(crate) fn recover(&mut self, extent: Extent) {
        if extent.after >= self.extents.back().map_or(self.low, |before| before.last) {
            self.add_extent(extent);
            self.last = self.last.max(extent.last);
            (self.hot, self.high) = (self.last, self.last);
            self.mark = self.mark.then(Mark::at(extent.reached));
            self.counts.recovered = self.counts.recovered.saturating_add(extent.rows);
        }
    }

    pub(crate) fn add_extent(&mut self, extent: Extent) {
        if !self.extents.back_mut().is_some_and(|before| before.absorb(&extent)) {
            self.extents.push_back(extent);
        }
    }

    /// Whether a span says no more than that the producer's rows go on, in the same incarnation.
    pub(super) fn is_continued_by(&self, span: &Span) -> bool {
        (span.kind, self.status, self.stale) == (SpanKind::Rows, None, false)
            && span.after == self.high
            && span.through.incarnation == self.high.incarnation
    }

    pub(super) fn append(&mut self, span: &Span, chunk: Option<Chunk>) {
        self.status = matches!(span.kind, SpanKind::Stalled | SpanKind::End).then_some(span.kind);
        if span.through < self.high {
            debug_assert!(self.stale && chunk.is_none(), "a track never goes back");
            return;
        }
        if span.after > self.high {
            debug_assert!(self.stale || self.high == Position::ZERO, "a track has no holes");
            (self.hot, self.last) = (span.after, span.after);
            if self.extents.is_empty() {
                (self.low, self.horizon) = (span.after, None);
            }
        }
        (self.high, self.stale) = (span.through, false);
        self.mark = self.mark.then(span.mark);
        self.counts.appended += span.rows as u64;
        self.last = chunk.as_ref().map_or(self.last, |chunk| chunk.last);
        self.chunks.extend(chunk);
    }

    pub(super) fn is_in_use(&self) -> bool {
        !self.chunks.is_empty() || !self.extents.is_empty() || !self.watchers.is_empty()
    }

    /// The position after which it has the newer half of its chunks, or all if it has dropped none.
    pub(crate) fn middle(&self) -> Position {
        let older = (self.chunks.len() / 2).checked_sub(1).filter(|_| self.horizon.is_some());
        older.map_or(self.hot, |last| self.chunks[last].last)
    }

    pub(super) fn oldest_arrival(&self) -> Option<Timestamp> {
        self.chunks.front().map(|chunk| chunk.arrival)
    }

    /// Drops the oldest chunk from memory.
    pub(super) fn drop_oldest(&mut self) -> Option<Content> {
        let chunk = self.chunks.pop_front()?;
        self.counts.expired += chunk.rows_only_in_memory();
        self.hot = chunk.last;
        if self.extents.is_empty() && self.low < chunk.last {
            (self.low, self.horizon) = (chunk.last, Some(chunk.arrival));
        }
        self.free_spare_room();
        Some(chunk.content)
    }

    /// Drops the extents of the segments before `first`.
    pub(crate) fn drop_extents(&mut self, first: u64) {
        while let Some(extent) = self.extents.pop_front_if(|extent| extent.segment < first) {
            (self.low, self.horizon) = (extent.last, Some(extent.arrival));
            self.counts.expired = self.counts.expired.saturating_add(extent.rows);
        }
        self.free_spare_room();
    }

    /// A quiet producer's track, and a tombstone, can long outlast the rows.
    fn free_spare_room(&mut self) {
        if self.chunks.is_empty() {
            self.chunks.shrink_to_fit();
        }
        if self.extents.is_empty() {
            self.extents.shrink_to_fit();
        }
    }

    /// The first extent that goes beyond `position`.
    pub(crate) fn extent_after(&self, position: Position) -> Option<&Extent> {
        self.extents.get(self.extents.partition_point(|extent| extent.last <= position))
    }

    /// If a subscriber has had a row at `cursor` that the producer's own disk does not have, as after
    /// a restore: the start of the next incarnation that it does have.
    pub(crate) fn forgotten(&self, cursor: Position) -> Option<Position> {
        let next = self.extents.get(self.extents.partition_point(|extent| extent.last < cursor));
        let incarnation = next.map_or(self.high, |extent| extent.last).incarnation;
        (cursor > self.low && cursor.sequence > 0 && incarnation > cursor.incarnation)
            .then(|| Position::start_of(incarnation))
    }

    /// The span that follows `after`, which lies in `[hot, high)`, with at most `limit` rows.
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
                let (mut place, sequences) = (place.clone(), blocks.sequences(place));
                place.split_front(after.rank(
                    chunk.last.incarnation,
                    sequences,
                    place.rows.clone(),
                ));
                let rows = place.rows.len().min(limit(&place).max(1));
                let sequence = sequences.get(place.rows.start + rows - 1).cast_unsigned();
                let through = Position { sequence, ..chunk.last };
                let mark = if through == chunk.last { Mark::at(chunk.reached) } else { Mark::NONE };
                (Span::of_rows(after, through, rows).marked(mark), Some(place.split_front(rows)))
            }
        }
    }

    /// About how many of the producer's rows lie between `read` and `high`.
    pub(super) fn lag(&self, read: Position) -> u64 {
        let read = read.max(self.low);
        let beyond = |end: Position| match end.incarnation == read.incarnation {
            true => end.sequence.saturating_sub(read.sequence),
            false if end > read => end.sequence,
            false => 0,
        };
        let earlier = self.extents.iter().filter(|e| e.last.incarnation < self.high.incarnation);
        earlier
            .map(|extent| beyond(extent.last).min(extent.rows))
            .fold(beyond(self.high), u64::saturating_add)
    }

    pub(super) fn tally(&self) -> Tally {
        let on_disk = self.extents.iter().map(|extent| extent.rows);
        let in_memory = self.chunks.iter().map(Chunk::rows_only_in_memory);
        let retained = on_disk.chain(in_memory).fold(0, u64::saturating_add);
        Tally { retained, ..self.counts }.plus(self.traffic.tally())
    }
}

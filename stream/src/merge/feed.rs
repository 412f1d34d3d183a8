//! What one leg has said about one producer, and is not released yet.

use std::collections::VecDeque;

use super::legs::Legs;
use crate::{Mark, Position, Span, SpanKind, frame::LegId, rows::Slice};

/// What holding a span costs beside its rows.
const PIECE_BYTES: usize = size_of::<Piece>();

#[derive(Debug)]
struct Piece {
    span: Span,
    rows: Option<Slice>,
    /// What it counts against the merge's buffer; nothing until it has to wait.
    bytes: usize,
}

/// Whether a feed's source is speaking.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Contact {
    /// It has not announced the producer yet.
    Awaited,
    /// It has, and its log then went this far.
    Open { head: Position },
    /// It answered, but does not have the producer.
    Refused,
    /// It did not answer.
    Unreachable,
}

/// What a feed has for the position after a cursor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Next {
    /// All rows up to here.
    Rows(Position),
    /// Word that the producer has lost the rows up to here.
    Lost(Position),
    /// Nothing, though it has gone on from here.
    Hole(Position),
    /// Nothing yet.
    Pending,
}

#[derive(Debug)]
pub(super) struct Feed {
    pub(super) leg: LegId,
    pub(super) contact: Contact,
    /// The end of the last span received.
    pub(super) progress: Position,
    /// As of `progress`.
    latest: Mark,
    /// As of the last piece that was cut off.
    passed: Mark,
    /// The source said that it cannot get any further.
    pub(super) stalled: bool,
    /// The source has been asked for partials, and has sent nothing since after which it would stop.
    pub(super) invited: bool,
    pub(super) bytes: usize,
    /// Where a span was first dropped, as for want of room.
    overflow: Option<Position>,
    pieces: VecDeque<Piece>,
}

impl Feed {
    pub(super) fn new(leg: LegId, contact: Contact) -> Self {
        Self {
            leg,
            contact,
            progress: Position::ZERO,
            latest: Mark::NONE,
            passed: Mark::NONE,
            stalled: false,
            invited: false,
            overflow: None,
            bytes: 0,
            pieces: VecDeque::new(),
        }
    }

    /// Forgets all that its source has said.
    pub(super) fn reset(&mut self, contact: Contact, legs: &mut Legs) {
        std::mem::replace(self, Self::new(self.leg, contact)).discard(legs);
    }

    pub(super) fn discard(self, legs: &mut Legs) {
        legs.dropped += self.rows() as u64;
    }

    /// How many rows it holds.
    pub(super) fn rows(&self) -> usize {
        self.pieces
            .iter()
            .filter_map(|piece| piece.rows.as_ref())
            .map(|rows| rows.range.len())
            .sum()
    }

    pub(super) fn is_down(&self) -> bool {
        matches!(self.contact, Contact::Refused | Contact::Unreachable)
    }

    pub(super) fn receive(&mut self, span: Span, rows: Option<Slice>) {
        self.stalled = span.kind == SpanKind::Stalled;
        self.invited &= span.kind == SpanKind::Rows && span.after <= self.progress;
        if span.through >= self.progress {
            (self.progress, self.latest) = (span.through, self.latest.then(span.mark));
        }
        if span.after == span.through {
            return;
        }
        let absorbed =
            rows.is_none() && self.pieces.back_mut().is_some_and(|last| last.span.absorb(span));
        if !absorbed {
            self.pieces.push_back(Piece { span, rows, bytes: 0 });
        }
    }

    /// Takes it that all up to `start` was dropped, since the source could send it if it were asked again.
    pub(super) fn skip_to(&mut self, start: Position) {
        (self.progress, self.overflow) = (start, Some(Position::ZERO));
    }

    /// Accounts for the span last received if it has to wait, or drops it if there is no `room`.
    ///
    /// It is the newest that goes, so the rows nearest to the cursor can always be released.
    pub(super) fn hold(&mut self, room: bool, legs: &mut Legs) {
        let Some(mut piece) = self.pieces.pop_back_if(|piece| piece.bytes == 0) else { return };
        if !room {
            self.overflow.get_or_insert(piece.span.after);
            legs.dropped += piece.rows.map_or(0, |rows| rows.range.len() as u64);
            return;
        }
        // A few rows must not keep a whole frame alive.
        piece.rows = piece.rows.map(Slice::detach);
        piece.bytes = PIECE_BYTES + piece.rows.as_ref().map_or(0, |slice| slice.rows.bytes());
        self.bytes += piece.bytes;
        self.pieces.push_back(piece);
    }

    /// Whether what follows `cursor` may have come on this feed, and been dropped.
    pub(super) fn has_dropped(&self, cursor: Position) -> bool {
        self.overflow.is_some_and(|from| from <= cursor)
            && matches!(self.next(cursor), Next::Hole(_))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// What comes after `cursor`, up to which the feed has been [cut](Self::cut).
    pub(super) fn next(&self, cursor: Position) -> Next {
        match self.pieces.front().map(|piece| piece.span) {
            Some(span) if span.after > cursor => Next::Hole(span.after),
            Some(Span { kind: SpanKind::Lost, through, .. }) => Next::Lost(through),
            Some(span) => Next::Rows(span.through),
            None if self.progress > cursor => Next::Hole(self.progress),
            None => Next::Pending,
        }
    }

    /// What it says of its rows beyond `cursor`, up to which it has been [cut](Self::cut).
    pub(super) fn mark(&self, cursor: Position) -> Mark {
        if self.progress <= cursor {
            return Mark { quiet: self.latest.quiet && self.progress == cursor, ..self.latest };
        }
        // A feed that is far ahead of the others, with no rows, must not hold back their time.
        let clear = self.pieces.front().filter(|Piece { span, rows, .. }| {
            (span.kind, span.after <= cursor) == (SpanKind::Rows, true)
                && rows.as_ref().is_none_or(|rows| rows.range.is_empty())
        });
        Mark::at(clear.map_or(self.passed, |piece| self.passed.then(piece.span.mark)).reached)
    }

    /// Removes everything up to `position`, and hands over the rows that were there.
    pub(super) fn cut(&mut self, position: Position, mut take: impl FnMut(Slice)) {
        while let Some(piece) = self.pieces.pop_front_if(|piece| piece.span.through <= position) {
            self.bytes -= piece.bytes;
            self.passed = self.passed.then(piece.span.mark);
            piece.rows.into_iter().for_each(&mut take);
        }
        if let Some(Piece { span, rows, .. }) = self.pieces.front_mut()
            && span.after < position
        {
            span.after = position;
            if let Some(rows) = rows {
                take(rows.split_front(rows.rank(position, span.through.incarnation)));
            }
        }
    }
}

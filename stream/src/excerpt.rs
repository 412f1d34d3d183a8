//! Copying one producer's track from one log to another, so that no reader can tell the two apart.

use std::{
    sync::Arc,
    task::{Context, Waker},
};

use streamgrid_model::{Channels, Expr, MAX_BATCH_ROWS, Table, Timestamp, wire::Malformed};
use streamgrid_proto::peer;
use uuid::Uuid;

use crate::{
    Commands, Frame, LinkError, Log, Mark, Position, Producer, Reader, Rows, Scan, SharedLog, Span,
    SpanKind, Start,
    frame::OpenLeg,
    rows::{Gather, Slice},
};

/// An excerpt takes no more once it has this much. That is more than a query gives in one message.
const ENOUGH_BYTES: usize = 8 << 20;
const ENOUGH_ROWS: usize = MAX_BATCH_ROWS / 2;

/// A stretch of a track: rows and gaps without a hole between them.
#[derive(Clone, Debug)]
pub struct Excerpt {
    after: Position,
    /// If the rows at its start have expired: up to where, and when the last of them arrived.
    expired: Option<(Position, Option<Timestamp>)>,
    spans: Vec<Span>,
    rows: Arc<Rows>,
}

impl Excerpt {
    /// Of no length.
    pub fn at(after: Position) -> Self {
        Self { after, expired: None, spans: Vec::new(), rows: Arc::default() }
    }

    /// Of one span, which has these rows.
    pub fn of(span: Span, rows: Rows) -> Self {
        Self { spans: vec![span], rows: rows.into(), ..Self::at(span.after) }
    }

    /// What follows `after` in the producer's own log, or the first part of that. This may block.
    pub fn read(log: &SharedLog, producer: &Producer, after: Position) -> Result<Self, LinkError> {
        let (table, head, expired) = {
            let log = log.lock();
            let track = log.tracks.get(&producer.id).filter(|track| after <= track.high);
            let track = track.ok_or_else(|| LinkError::Refused("the log is not so long".into()))?;
            (
                log.table.clone(),
                track.high,
                (after < track.low).then_some((track.low, track.horizon)),
            )
        };
        let mut excerpt = Self { expired, ..Self::at(after) };
        let mut reader = Reader::new(log.clone(), Arc::new(everything(table)));
        let leg = OpenLeg {
            leg: 0,
            producer: Some((producer.id, 0)),
            channels: Channels::all(),
            cursors: vec![(producer.id, excerpt.through())],
            start: Start::stored(),
        };
        reader.handle(Commands { open: vec![leg], ..Commands::default() })?;
        let (mut rows, mut bytes) = (Gather::default(), 0);
        while excerpt.through() < head
            && (bytes < ENOUGH_BYTES && rows.len() < ENOUGH_ROWS)
            && reader.poll_ready(&Context::from_waker(Waker::noop())).is_ready()
        {
            reader.report_progress();
            let Some(frame) = reader.read()? else { continue };
            let spans = frame.spans.into_iter().filter(|(_, span)| span.after < span.through);
            excerpt.spans.extend(spans.map(|(_, span)| span.marked(Mark::at(span.mark.reached))));
            bytes += frame.rows.bytes();
            rows.push(Slice { range: 0..frame.rows.len(), rows: frame.rows });
        }
        Ok(Self { rows: rows.finish(), ..excerpt })
    }

    /// Where it begins.
    pub fn after(&self) -> Position {
        self.after
    }

    /// Where it ends.
    pub fn through(&self) -> Position {
        self.spans.last().map_or(self.start(), |span| span.through)
    }

    /// The rows of its spans, end to end.
    pub fn rows(&self) -> &Arc<Rows> {
        &self.rows
    }

    /// Readies a log whose track goes up to its beginning, and returns the spans to append.
    ///
    /// Rows that expired before the copy was begun are no gap, to it or to its readers.
    pub fn graft(&self, log: &mut Log, producer: &Arc<Producer>) -> Vec<(Arc<Producer>, Span)> {
        let mut lost = None;
        if let (Some((low, horizon)), Some(track)) =
            (self.expired, log.tracks.get_mut(&producer.id))
        {
            if track.low == track.last {
                (track.low, track.hot, track.last, track.high) = (low, low, low, low);
                track.horizon = horizon;
            } else {
                lost = Some(Span::empty(SpanKind::Lost, self.after, low));
            }
        }
        lost.iter().chain(&self.spans).map(|&span| (producer.clone(), span)).collect()
    }

    /// Reads one of this table's.
    pub fn decode(excerpt: peer::Excerpt, table: Arc<Table>) -> Result<Self, Malformed> {
        let frame = Frame::decode(excerpt.frame.unwrap_or_default(), &everything(table))?;
        let horizon = excerpt.horizon.map(Timestamp::from_nanos);
        let excerpt = Self {
            after: excerpt.after.unwrap_or_default().into(),
            expired: excerpt.low.map(|low| (low.into(), horizon)),
            spans: frame.spans.into_iter().map(|(_, span)| span).collect(),
            rows: frame.rows,
        };
        let follows = |at: Position, span: &Span| {
            (span.after == at && span.after < span.through).then_some(span.through)
        };
        let end = excerpt.spans.iter().try_fold(excerpt.start(), follows);
        match end.is_some_and(|end| end.sequence < 1 << 62) && excerpt.after <= excerpt.start() {
            true => Ok(excerpt),
            false => Err(Malformed("an excerpt's spans do not follow one another")),
        }
    }

    /// Where its first span begins.
    fn start(&self) -> Position {
        self.expired.map_or(self.after, |(low, _)| low)
    }
}

impl From<&Excerpt> for peer::Excerpt {
    fn from(Excerpt { after, expired, spans, rows }: &Excerpt) -> Self {
        let spans = spans.iter().map(|&span| (0, span)).collect();
        Self {
            after: Some((*after).into()),
            low: expired.map(|(low, _)| low.into()),
            horizon: expired.and_then(|(_, horizon)| horizon).map(Timestamp::as_nanos),
            frame: Some(Frame { spans, rows: rows.clone(), ..Frame::default() }.into()),
        }
    }
}

/// With marks, so that time moves while a backlog is read from the copy.
fn everything(table: Arc<Table>) -> Scan {
    Scan::new(Uuid::nil(), table, Expr::Literal(true.into()), None).timed()
}

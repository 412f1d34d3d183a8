//! What a source sends on a link.

use std::{ops::Range, sync::Arc};

use streamgrid_model::{Timestamp, wire::Malformed};
use streamgrid_proto::peer;

use super::{required, rows::encode_steps};
use crate::{
    Frame, Mark, Position, Producer, Rows, Scan, Span, SpanKind,
    frame::{Announcement, FeedId, Refusal, Summarised},
};

const MISFIT: Malformed = Malformed("a span's rows do not fit its range");

impl From<Frame> for peer::Frame {
    fn from(frame: Frame) -> Self {
        let announce = |Announcement { feed, leg, producer, start, head }| peer::Announcement {
            feed,
            leg,
            producer: Some(producer.as_ref().into()),
            start: start.map(Into::into),
            head: Some(head.into()),
        };
        let rows = &frame.rows;
        Self {
            announcements: frame.announcements.into_iter().map(announce).collect(),
            listed: frame.listed,
            refusals: frame
                .refusals
                .into_iter()
                .map(|Refusal { leg, gone }| peer::Refusal { leg, gone })
                .collect(),
            summarised: frame.summarised.map(Into::into),
            spans: frame.spans.into_iter().map(encode_span).collect(),
            batch: (rows.len() > 0).then(|| (&rows.batch).into()),
            sequences: encode_steps(&rows.sequences),
            arrivals: encode_steps(&rows.arrivals),
            wanted_floor: frame.wanted_floor.map(Timestamp::as_nanos),
        }
    }
}

impl Frame {
    /// Reads a frame that answers this scan.
    pub fn decode(frame: peer::Frame, scan: &Scan) -> Result<Self, Malformed> {
        let rows = Rows::decode(frame.batch, &frame.sequences, &frame.arrivals)?;
        // A republisher takes rows as they are, from before or after a column was added.
        let fits = match scan.projection {
            Some(_) => rows.batch.types().eq(scan.types()),
            None => {
                let is_sent = |&column: &usize| column < rows.batch.columns().len();
                scan.table.key.iter().chain([&scan.table.time]).all(is_sent)
                    && rows.batch.types().zip(scan.types()).all(|(sent, asked)| sent == asked)
            }
        };
        if rows.len() > 0 && !fits {
            return Err(Malformed("a frame's columns are not those that were asked for"));
        }
        let mut rest = 0..rows.len();
        let spans = frame.spans.into_iter().map(|span| decode_span(span, &rows, &mut rest));
        let spans = spans.collect::<Result<_, _>>()?;
        if !rest.is_empty() {
            return Err(Malformed("a frame has rows outside its spans"));
        }
        let announcement = |peer::Announcement { feed, leg, producer, start, head }| {
            let producer = Arc::new(Producer::decode(required(producer)?, &scan.table)?);
            Ok(Announcement {
                feed,
                leg,
                producer,
                start: start.map(Into::into),
                head: required(head)?.into(),
            })
        };
        Ok(Self {
            announcements: frame
                .announcements
                .into_iter()
                .map(announcement)
                .collect::<Result<_, _>>()?,
            listed: frame.listed,
            refusals: frame
                .refusals
                .into_iter()
                .map(|peer::Refusal { leg, gone }| Refusal { leg, gone })
                .collect(),
            summarised: frame.summarised.map(|it| Summarised::decode(it, scan)).transpose()?,
            spans,
            rows: Arc::new(rows),
            wanted_floor: frame.wanted_floor.map(Timestamp::from_nanos),
        })
    }
}

pub(super) fn encode_span(
    (feed, Span { kind, after, through, rows, mark }): (FeedId, Span),
) -> peer::Span {
    let kind = match kind {
        SpanKind::Rows => peer::SpanKind::Rows,
        SpanKind::Lost => peer::SpanKind::Lost,
        SpanKind::Stalled => peer::SpanKind::Stalled,
        SpanKind::End => peer::SpanKind::End,
    };
    peer::Span {
        feed,
        kind: kind.into(),
        incarnation: through.incarnation,
        after_incarnation: Some(after.incarnation).filter(|&after| after != through.incarnation),
        after: after.sequence,
        through: through.sequence,
        rows: rows as u32,
        reached: mark.time().map(Timestamp::as_nanos),
        quiet: mark.quiet,
    }
}

/// Reads a span, and takes its rows off the front of `rest`.
fn decode_span(
    span: peer::Span,
    rows: &Rows,
    rest: &mut Range<usize>,
) -> Result<(FeedId, Span), Malformed> {
    let (feed, span) = decode_bounds(&span)?;
    if !rows.fill(span, rest.start) {
        return Err(MISFIT);
    }
    rest.start += span.rows;
    Ok((feed, span))
}

/// Reads a span without regard to its rows.
pub(super) fn decode_bounds(span: &peer::Span) -> Result<(FeedId, Span), Malformed> {
    let through = Position { incarnation: span.incarnation, sequence: span.through };
    let after = Position {
        incarnation: span.after_incarnation.unwrap_or(span.incarnation),
        sequence: span.after,
    };
    let (kind, fits) =
        match span.kind.try_into().map_err(|_| Malformed("a span is of an unknown kind"))? {
            peer::SpanKind::Rows => (SpanKind::Rows, true),
            peer::SpanKind::Lost => (SpanKind::Lost, span.rows == 0),
            peer::SpanKind::Stalled => (SpanKind::Stalled, after == through),
            peer::SpanKind::End => (SpanKind::End, after == through),
        };
    let reached = span.reached.map_or(Mark::NONE.reached, Timestamp::from_nanos);
    let mark = Mark { reached, quiet: span.quiet };
    let decoded = Span { kind, after, through, rows: span.rows as usize, mark };
    if fits { Ok((span.feed, decoded)) } else { Err(MISFIT) }
}

#[cfg(test)]
mod tests {
    use streamgrid_model::{BatchBuilder, Schema, Value, sql};
    use uuid::Uuid;

    use super::*;

    #[test]
    fn a_republisher_takes_rows_without_a_later_column_but_not_without_key_and_time() {
        let create = "CREATE TABLE t (ts TIMESTAMP, k BIGINT PRIMARY KEY, later BIGINT)";
        let Ok(sql::Statement::CreateTable { table, .. }) =
            sql::statement(create, &Schema::default())
        else {
            panic!()
        };
        let all = sql::filter("TRUE", &table).unwrap();
        let scan = Scan::new(Uuid::nil(), Arc::new(table), all, None);
        let is_taken = |columns| {
            let mut batch = BatchBuilder::new(scan.table.types().take(columns));
            batch.push(vec![Value::Null; columns]).unwrap();
            let rows = Arc::new(Rows::numbered(batch.finish(), 1, Timestamp::default()));
            let through = Position { incarnation: 0, sequence: 1 };
            let span = Span::of_rows(Position::ZERO, through, 1);
            let frame = Frame { spans: vec![(1, span)], rows, ..Frame::default() };
            Frame::decode(frame.into(), &scan).is_ok()
        };
        assert_eq!([0, 1, 2, 3].map(is_taken), [false, false, true, true]);
    }
}

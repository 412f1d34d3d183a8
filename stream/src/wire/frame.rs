//! What a source sends on a link.

use std::sync::Arc;

use streamgrid_model::{Batch, wire::Malformed};
use streamgrid_proto::peer;

use super::required;
use crate::{
    Frame, Position, Producer, Rows, Scan, Span, SpanKind,
    frame::{Announcement, FeedId, Refusal},
};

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
            spans: frame.spans.into_iter().map(encode_span).collect(),
            batch: (rows.len() > 0).then(|| (&rows.batch).into()),
            sequences: encode_steps(rows.sequences.iter().map(|sequence| sequence.cast_signed())),
            arrivals: encode_steps(rows.arrivals.iter().copied()),
        }
    }
}

impl Frame {
    /// Reads a frame that answers this scan.
    pub fn decode(frame: peer::Frame, scan: &Scan) -> Result<Self, Malformed> {
        let batch = frame.batch.map(Batch::try_from).transpose()?.unwrap_or_default();
        let rows = Rows {
            sequences: decode_steps(&frame.sequences, batch.len(), i64::cast_unsigned)?,
            arrivals: decode_steps(&frame.arrivals, batch.len(), |nanos| nanos)?,
            batch,
        };
        if rows.len() > 0 && !rows.batch.types().eq(scan.types()) {
            return Err(Malformed("a frame's columns are not those that were asked for"));
        }
        let mut sequences = &*rows.sequences;
        let spans = frame.spans.into_iter().map(|span| decode_span(span, &mut sequences));
        let spans = spans.collect::<Result<_, _>>()?;
        if !sequences.is_empty() {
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
            spans,
            rows: Arc::new(rows),
        })
    }
}

fn encode_span((feed, Span { kind, after, through, rows }): (FeedId, Span)) -> peer::Span {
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
    }
}

/// Reads a span, and takes its rows' numbers off the front of `sequences`.
fn decode_span(span: peer::Span, sequences: &mut &[u64]) -> Result<(FeedId, Span), Malformed> {
    let position = |sequence| Position { incarnation: span.incarnation, sequence };
    let after = Position {
        incarnation: span.after_incarnation.unwrap_or(span.incarnation),
        sequence: span.after,
    };
    let through = position(span.through);
    let own = sequences
        .split_off(..span.rows as usize)
        .ok_or(Malformed("a span has more rows than its frame"))?;
    let (kind, fits) =
        match span.kind.try_into().map_err(|_| Malformed("a span is of an unknown kind"))? {
            peer::SpanKind::Rows => {
                let inside =
                    |&sequence| after < position(sequence) && position(sequence) <= through;
                (
                    SpanKind::Rows,
                    own.is_sorted_by(|a, b| a < b)
                        && own.first().into_iter().chain(own.last()).all(inside),
                )
            }
            peer::SpanKind::Lost => (SpanKind::Lost, own.is_empty()),
            peer::SpanKind::Stalled => (SpanKind::Stalled, own.is_empty() && after == through),
            peer::SpanKind::End => (SpanKind::End, own.is_empty() && after == through),
        };
    if !fits || through < after {
        return Err(Malformed("a span's rows do not fit its range"));
    }
    Ok((span.feed, Span { kind, after, through, rows: own.len() }))
}

/// Pairs of a step and a count. The numbers and arrivals of one batch take two or three.
fn encode_steps(values: impl Iterator<Item = i64>) -> Vec<i64> {
    let mut runs = Vec::new();
    let (mut last, mut step, mut count) = (0, 0, 0);
    for value in values {
        let next = value.wrapping_sub(std::mem::replace(&mut last, value));
        if next != step {
            runs.extend((count > 0).then_some([step, count]));
            (step, count) = (next, 0);
        }
        count += 1;
    }
    runs.extend((count > 0).then_some([step, count]));
    runs.into_flattened()
}

fn decode_steps<T>(
    runs: &[i64],
    rows: usize,
    cast: impl Fn(i64) -> T,
) -> Result<Vec<T>, Malformed> {
    const MISFIT: Malformed = Malformed("a frame's rows, sequences and arrivals differ in number");
    let (mut values, mut last) = (Vec::with_capacity(rows), 0_i64);
    for &[step, count] in runs.as_chunks().0 {
        if count.cast_unsigned() > (rows - values.len()) as u64 {
            return Err(MISFIT);
        }
        values.extend((0..count).map(|_| {
            last = last.wrapping_add(step);
            cast(last)
        }));
    }
    if values.len() == rows { Ok(values) } else { Err(MISFIT) }
}

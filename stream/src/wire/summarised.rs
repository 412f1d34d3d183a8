//! Partials and their spans. A thousand producers can share one group, so the spans are most of the bytes.

use std::sync::Arc;

use streamgrid_engine::Partials;
use streamgrid_model::{Timestamp, wire::Malformed};
use streamgrid_proto::peer;

use super::frame::{decode_bounds, encode_span};
use crate::{
    Mark, Position, Scan, Set, Span, SpanKind,
    frame::{FeedId, Summarised},
};

/// See `Summarised.steps` in `link.proto`.
type Numbers = [i64; 6];

fn numbers((feed, Span { after, through, rows, mark, .. }): (FeedId, Span)) -> Numbers {
    let length = through.sequence.wrapping_sub(after.sequence);
    let [feed, incarnation, after, length, rows] =
        [feed, after.incarnation, after.sequence, length, rows as u64].map(u64::cast_signed);
    [feed, incarnation, after, length, rows, mark.reached.as_nanos()]
}

fn span([feed, incarnation, after, length, rows, reached]: Numbers) -> (FeedId, Span) {
    let at = |sequence: i64| Position {
        incarnation: incarnation.cast_unsigned(),
        sequence: sequence.cast_unsigned(),
    };
    let span = Span::of_rows(at(after), at(after.wrapping_add(length)), rows as u32 as usize);
    (feed.cast_unsigned(), span.marked(Mark::at(Timestamp::from_nanos(reached))))
}

impl From<Summarised> for peer::Summarised {
    fn from(Summarised { spans, partials }: Summarised) -> Self {
        let (mut usual, others): (Vec<_>, Vec<_>) =
            spans.into_iter().partition(|&it| span(numbers(it)) == it);
        // The producers of one node have the same incarnation.
        usual.sort_unstable_by_key(|(feed, span)| (span.after.incarnation, *feed));
        let (mut steps, mut last) = (Vec::new(), Numbers::default());
        for next in usual.into_iter().map(numbers) {
            steps.extend(next.iter().zip(last).map(|(next, last)| next.wrapping_sub(last)));
            last = next;
        }
        let spans = others.into_iter().map(encode_span).collect();
        Self { partials: partials.encode(), steps, spans }
    }
}

impl Summarised {
    pub(super) fn decode(sent: peer::Summarised, scan: &Scan) -> Result<Self, Malformed> {
        let summary = scan.summary.as_ref().ok_or(Malformed("partials were not asked for"))?;
        let partials = Arc::new(Partials::decode(&sent.partials, summary)?);
        let ((steps, rest), mut last) = (sent.steps.as_chunks(), Numbers::default());
        let usual = steps.iter().map(|step: &Numbers| {
            last = std::array::from_fn(|index| last[index].wrapping_add(step[index]));
            Ok(span(last))
        });
        let spans = usual.chain(sent.spans.iter().map(decode_bounds));
        let spans = spans.collect::<Result<Vec<_>, _>>()?;

        let mut feeds = Set::default();
        let is_sound = |&(feed, Span { kind, after, through, rows, .. }): &(FeedId, Span)| {
            let fits = after < through || (after == through && rows == 0);
            kind == SpanKind::Rows && fits && feeds.insert(feed)
        };
        let rows = spans.iter().map(|(_, span)| span.rows as u64).sum::<u64>();
        if !rest.is_empty() || !spans.iter().all(is_sound) || rows != partials.rows() {
            return Err(Malformed("partials do not fit their spans"));
        }
        Ok(Self { spans, partials })
    }
}

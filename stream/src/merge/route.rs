//! Feeds that together carry all that a subscriber wants of one producer.

use super::{
    feed::{Contact, Feed, Next},
    output::Output,
};
use crate::{Position, Span, SpanKind};

/// The feeds are disjoint, so the producer's order is that of their rows' sequence numbers.
#[derive(Debug, Default)]
pub(super) struct Route {
    pub(super) feeds: Vec<Feed>,
}

impl Route {
    /// Releases the rows from `cursor` up to the least progress of the feeds, or the first part of
    /// them, and returns the span that they fill.
    pub(super) fn release(&mut self, cursor: Position, output: &mut Output) -> Option<Span> {
        let ends = self.feeds.iter().map(|feed| match feed.next(cursor) {
            Next::Rows(through) => Some(through),
            _ => None,
        });
        // `None` is the least, so one feed without rows holds back the rest.
        let through = ends.min()??;
        let start = output.rows.len();
        let mut runs = 0;
        for feed in &mut self.feeds {
            feed.cut(through, |slice| {
                runs += usize::from(!slice.range.is_empty());
                output.rows.push(slice);
            });
        }
        if runs > 1 {
            output.rows.interleave_from(start);
        }
        Some(Span { kind: SpanKind::Rows, after: cursor, through, rows: output.rows.len() - start })
    }

    /// If the route lacks what follows `cursor`: where it may have rows again.
    pub(super) fn resumes(&self, cursor: Position) -> Option<Position> {
        let ends = self.feeds.iter().filter_map(|feed| match feed.next(cursor) {
            Next::Lost(through) | Next::Hole(through) => Some(through),
            Next::Rows(_) | Next::Pending => None,
        });
        ends.max()
    }

    /// Whether the route has shown that it does not hold what follows `cursor`. Once out of
    /// `patience`, a source that does not answer is taken not to.
    pub(super) fn is_spent(&self, cursor: Position, patience: bool) -> bool {
        self.resumes(cursor).is_some()
            || self.feeds.iter().any(|feed| match feed.contact {
                Contact::Open { head } => head <= cursor,
                Contact::Refused => true,
                Contact::Awaited | Contact::Unreachable => !patience,
            })
    }

    /// Whether every source is speaking, and has all that follows `cursor`.
    pub(super) fn is_flowing(&self, cursor: Position) -> bool {
        let open = |feed: &Feed| matches!(feed.contact, Contact::Open { .. }) && !feed.stalled;
        self.feeds.iter().all(open) && self.resumes(cursor).is_none()
    }
}

//! When a lane can do without its rows.

use super::Lane;
use crate::{Position, Span, frame::LegId};

impl Lane {
    pub(in crate::merge) fn want_rows_through(&mut self, position: Position) {
        self.rows_through = self.rows_through.max(position);
    }

    /// Whether the plan has all its rows come on this leg.
    pub(in crate::merge) fn is_fed_only_by(&self, leg: LegId) -> bool {
        self.covered && matches!(&self.planned.feeds[..], [only] if only.leg == leg)
    }

    /// Whether this span of the leg would be released at once, and whole.
    pub(in crate::merge) fn takes_partials(&self, leg: LegId, span: Span) -> bool {
        self.is_fed_only_by(leg)
            && self.cursor == Some(span.after)
            && self.rows_through <= span.after
            && self.planned.feeds[0].progress <= span.after
            && self.end.is_none_or(|end| span.through <= end)
    }

    /// Whether to tell the leg's source that it would take the next such span. It is told once.
    pub(in crate::merge) fn invites(&mut self, leg: LegId) -> bool {
        let Some(feed) = self.planned.feeds.first().filter(|feed| !feed.invited) else {
            return false;
        };
        let next = Span::of_rows(feed.progress, feed.progress, 0);
        let invites = self.repair.is_none() && self.takes_partials(leg, next);
        self.planned.feeds[0].invited = invites;
        invites
    }
}

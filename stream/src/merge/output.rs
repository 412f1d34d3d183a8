//! What leaves a merge.

use std::sync::Arc;

use streamgrid_engine::{Partials, Summariser};
use uuid::Uuid;

use crate::{Notice, Position, Producer, Roster, Rows, Span, SpanKind, Start, rows::Gather};

/// The next part of a subscriber's answer. For each producer, its spans continue the ones before.
#[derive(Debug, Default)]
pub struct Release {
    /// What a republisher logs.
    pub spans: Vec<(Arc<Producer>, Span)>,
    /// The rows of the spans, end to end.
    pub rows: Arc<Rows>,
    /// They stand for the matching rows of the spans that are not among `rows`.
    pub partials: Option<Arc<Partials>>,
    /// Each with the number of rows that come before it. There is a gap for each lost span, in order.
    pub notices: Vec<(usize, Notice)>,
    /// In a merge's first release: where it begins for a producer that it meets later.
    pub start: Option<Start>,
    /// Holds once all the rest has been passed on.
    pub departed: Option<Departed>,
    /// For [`EventTime`](crate::EventTime).
    pub roster: Roster,
}

impl Release {
    /// A release of nothing but notices, none of them a gap.
    pub fn of_notices(notices: Vec<Notice>) -> Self {
        Self { notices: notices.into_iter().map(|notice| (0, notice)).collect(), ..Self::default() }
    }
}

/// Nothing more will come of the producers that left the grid up to some revision.
#[derive(Clone, Debug, Default)]
pub struct Departed {
    /// That revision.
    pub revision: u64,
    /// Those that no earlier release has named.
    pub producers: Vec<Uuid>,
}

impl Departed {
    /// Adds those of a `later` release.
    pub fn extend(&mut self, later: &Self) {
        self.revision = self.revision.max(later.revision);
        self.producers.extend(&later.producers);
    }
}

/// A release in the making.
#[derive(Debug, Default)]
pub(crate) struct Output {
    pub(crate) rows: Gather,
    /// All of one summary.
    pub(super) partials: Vec<Arc<Partials>>,
    pub(super) start: Option<Start>,
    pub(super) caught_up: Vec<Uuid>,
    spans: Vec<(Arc<Producer>, Span)>,
    notices: Vec<(usize, Notice)>,
}

impl Output {
    pub(crate) fn span(&mut self, producer: &Arc<Producer>, span: Span) {
        let last = self.spans.last_mut().filter(|(last, _)| Arc::ptr_eq(last, producer));
        if !last.is_some_and(|(_, last)| last.absorb(span)) {
            self.spans.push((producer.clone(), span));
        }
    }

    /// Reports that the rows of `producer` in `(after, through]` are lost.
    pub(crate) fn gap(&mut self, producer: &Arc<Producer>, after: Position, through: Position) {
        self.notice(Notice::Gap { producer: producer.name.clone(), after, through });
        self.span(producer, Span::empty(SpanKind::Lost, after, through));
    }

    pub(crate) fn notice(&mut self, notice: Notice) {
        self.notices.push((self.rows.len(), notice));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.spans.is_empty() && self.notices.is_empty() && self.start.is_none()
    }

    pub(crate) fn finish(self) -> Release {
        let Self { rows, partials, start, spans, notices, .. } = self;
        let partials = joined(partials);
        Release { spans, rows: rows.finish(), partials, notices, start, ..Release::default() }
    }

    pub(super) fn summarised_rows(&self) -> u64 {
        self.partials.iter().map(|partials| partials.rows()).sum()
    }
}

fn joined(mut all: Vec<Arc<Partials>>) -> Option<Arc<Partials>> {
    let [first, _, ..] = &all[..] else { return all.pop() };
    let mut summariser = Summariser::new(first.summary());
    all.iter().for_each(|it| summariser.merge(it).expect("a summary covers itself"));
    Some(Arc::new(summariser.take()))
}

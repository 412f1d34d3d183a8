//! What leaves a merge.

use std::sync::Arc;

use crate::{Notice, Producer, Rows, Span, rows::Gather};

/// The next part of a subscriber's answer. For each producer, its spans continue the ones before.
#[derive(Debug)]
pub struct Release {
    /// What a republisher logs.
    pub spans: Vec<(Arc<Producer>, Span)>,
    /// The rows of the spans, end to end.
    pub rows: Arc<Rows>,
    /// Each with the number of rows that come before it.
    pub notices: Vec<(usize, Notice)>,
}

/// A release in the making.
#[derive(Debug, Default)]
pub(super) struct Output {
    pub(super) rows: Gather,
    spans: Vec<(Arc<Producer>, Span)>,
    notices: Vec<(usize, Notice)>,
}

impl Output {
    pub(super) fn span(&mut self, producer: &Arc<Producer>, span: Span) {
        let last = self.spans.last_mut().filter(|(last, _)| Arc::ptr_eq(last, producer));
        if !last.is_some_and(|(_, last)| last.absorb(span)) {
            self.spans.push((producer.clone(), span));
        }
    }

    pub(super) fn notice(&mut self, notice: Notice) {
        self.notices.push((self.rows.len(), notice));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.spans.is_empty() && self.notices.is_empty()
    }

    pub(super) fn finish(self) -> Release {
        Release { spans: self.spans, rows: self.rows.finish(), notices: self.notices }
    }
}

//! The filters of a log's readers, which put their conjuncts in order as they go.

use std::sync::Arc;

use streamgrid_engine::Filter;
use uuid::Uuid;

use super::{Log, SharedLog};
use crate::Scan;

/// The filter for a new reader. One with a fence keeps its order: no other conjunct is to see the rows
/// outside, and an eddy's figures would tell of them.
pub(crate) fn filter_of(log: &SharedLog, scan: &Scan) -> Arc<Filter> {
    let adapts = log.lock().has_eddies && !scan.is_fenced;
    Arc::new(match adapts {
        true => Filter::adaptive(&scan.filter, &scan.table.columns),
        false => Filter::new(&scan.filter),
    })
}

impl Log {
    /// Has each reader that comes from now on try its conjuncts in their written order.
    pub fn disable_eddies(&mut self) {
        self.has_eddies = false;
    }

    /// The filters of this subscriber's links. One may be busy, so let go of the log before asking it.
    pub fn filters(&self, subscriber: Uuid) -> Vec<Arc<Filter>> {
        let own = self.inboxes.values().filter(|inbox| inbox.subscriber == subscriber);
        own.filter_map(|inbox| inbox.filter.clone()).collect()
    }
}

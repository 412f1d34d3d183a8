//! This node's counters, summed so that their number does not grow with the producers'.

use std::collections::BTreeMap;

use streamgrid_stream::{SharedLog, Tally};

use super::{Host, Role};

/// What a node holds of one table.
#[derive(Debug, Default)]
pub(crate) struct Totals {
    pub(crate) producers: u64,
    pub(crate) republishers: u64,
    /// A join counts once for each scan.
    pub(crate) consumers: u64,
    /// Of all the producers, those that have left included.
    pub(crate) published: streamgrid_producer::Tally,
    /// In the logs of the producers and of the republishers.
    pub(crate) retained: u64,
    /// How many rows the reader of any of those logs that is furthest behind has yet to look at.
    pub(crate) lag: u64,
}

impl Host {
    /// By the table's name.
    pub(crate) fn totals(&self) -> BTreeMap<String, Totals> {
        let (state, mut tables) = (self.state.lock(), BTreeMap::<String, Totals>::new());
        for producers in state.producers.values() {
            let totals = tables.entry(producers.table().name.clone()).or_default();
            totals.producers = producers.hosted().count() as u64;
            totals.published = producers.total();
            totals.add_log(producers.log());
        }
        for subscriber in state.subscribers.values() {
            let totals = tables.entry(subscriber.table.name.clone()).or_default();
            match &subscriber.role {
                Role::Republisher(republisher) => {
                    totals.republishers += 1;
                    totals.add_log(republisher.log());
                }
                Role::Shared(_) => {}
                Role::Consumer { .. } => totals.consumers += 1,
            }
        }
        tables
    }
}

impl Totals {
    fn add_log(&mut self, log: &SharedLog) {
        let log = log.lock();
        let Tally { retained, .. } = log.tally(None);
        self.retained = self.retained.saturating_add(retained);
        self.lag = log.lags().into_iter().map(|(_, rows)| rows).fold(self.lag, u64::max);
    }
}

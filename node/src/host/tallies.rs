//! This node's counters, as the registry asks for them.

use streamgrid_producer::Producers;
use streamgrid_proto::{peer, v1};
use streamgrid_stream::{Counters, Tally};

use super::{Host, Role};

impl Host {
    pub(super) async fn poll(&self, id: u64) -> peer::Poll {
        let (mut tallies, subscribers, logs) = {
            let state = self.state.lock();
            let producers =
                state.producers.values().flat_map(Producers::tallies).map(|(id, tally)| {
                    let streamgrid_producer::Tally { received, rejected, duplicates, agents, log } =
                        tally;
                    let counters =
                        v1::Counters { received, rejected, duplicates, agents, ..of_log(log) };
                    peer::Tally { id: id.into(), counters: Some(counters), sources: Vec::new() }
                });
            let subscribers = state.subscribers.iter().map(|(&id, subscriber)| {
                let log = match &subscriber.role {
                    Role::Republisher(republisher) => Some(republisher.log().clone()),
                    Role::Consumer { .. } => None,
                };
                (id, subscriber.handle.clone(), log)
            });
            (Vec::from_iter(producers), Vec::from_iter(subscribers), state.logs())
        };
        for (id, handle, log) in subscribers {
            // First, so that the log cannot have rows that the merge had not counted.
            let log = log.map(|log| of_log(log.lock().tally(None)));
            let Some(counters) = handle.counters().await else { continue };
            let Counters { received, duplicates, held, rows, repaired, gaps, sources } = counters;
            // Rows on their way from the merge to the log count as held.
            let log = log.unwrap_or(v1::Counters { rows, ..Default::default() });
            let held = held + rows.saturating_sub(log.rows);
            let source =
                |(id, rows): (uuid::Uuid, u64)| peer::SourceTally { source: id.into(), rows };
            tallies.push(peer::Tally {
                id: id.into(),
                counters: Some(v1::Counters { received, duplicates, held, repaired, gaps, ..log }),
                sources: sources.into_iter().map(source).collect(),
            });
        }
        let lags = logs.iter().flat_map(|log| log.lock().lags());
        let lags = lags.map(|(subscriber, rows)| peer::Lag { subscriber: subscriber.into(), rows });
        peer::Poll { id, tallies, lags: lags.collect() }
    }
}

fn of_log(tally: Tally) -> v1::Counters {
    let Tally { recovered, appended, retained, expired, filtered, forwarded } = tally;
    v1::Counters {
        rows: appended,
        recovered,
        retained,
        expired,
        filtered,
        forwarded,
        ..Default::default()
    }
}

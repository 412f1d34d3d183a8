//! This node's counters and health, as the registry asks for them.

use streamgrid_model::Timestamp;
use streamgrid_producer::{Health, Producers, Replica};
use streamgrid_proto::{peer, v1};
use streamgrid_stream::{Counters, Tally, now};

use super::{Host, Role, clipped};

impl Host {
    pub(super) async fn poll(&self, id: u64) -> peer::Poll {
        let (mut tallies, subscribers, logs) = {
            let state = self.state.lock();
            let producers = state.producers.values().flat_map(of_producers);
            let owned = state.seats.values().filter(|seat| seat.is_owner());
            let producers = producers.chain(owned.map(|seat| of_partition(&seat.replica)));
            let subscribers = state.subscribers.iter().map(|(&id, subscriber)| {
                let (log, consumer) = match &subscriber.role {
                    Role::Republisher(republisher) => (Some(republisher.log().clone()), None),
                    Role::Shared(shared) => (Some(shared.leg.log().clone()), None),
                    Role::Consumer { delivery, .. } => (None, Some(delivery.health())),
                };
                (id, subscriber.handle.clone(), log, consumer)
            });
            (Vec::from_iter(producers), Vec::from_iter(subscribers), state.logs())
        };
        for (id, handle, log, consumer) in subscribers {
            // First, so that the log cannot have rows that the merge had not counted.
            let log = log.map(|log| of_log(log.lock().tally(None)));
            let Some(counters) = handle.counters().await else { continue };
            let Counters {
                received,
                duplicates,
                held,
                rows,
                repaired,
                gaps,
                sources,
                outages,
                shared_leg,
                ..
            } = counters;
            // Rows on their way from the merge to the log count as held.
            let log = log.unwrap_or(v1::Counters { rows, ..Default::default() });
            let held = held + rows.saturating_sub(log.rows);
            let shared_leg = shared_leg.unwrap_or_default();
            let consumer = consumer.map(|health| v1::ConsumerHealth { shared_leg, ..health });
            let source =
                |(id, rows): (uuid::Uuid, u64)| peer::SourceTally { source: id.into(), rows };
            let outages =
                outages.into_iter().map(|(publisher, cause)| v1::Outage { publisher, cause });
            tallies.push(peer::Tally {
                id: id.into(),
                counters: Some(v1::Counters { received, duplicates, held, repaired, gaps, ..log }),
                sources: sources.into_iter().map(source).collect(),
                health: Some(v1::Health { producer: None, outages: outages.collect(), consumer }),
            });
        }
        let lags = logs.iter().flat_map(|log| log.lock().lags());
        let lags = lags.map(|(subscriber, rows)| peer::Lag { subscriber: subscriber.into(), rows });
        let health = v1::NodeHealth { clock: now().as_nanos(), refused: self.refusals.list() };
        peer::Poll { id, tallies, lags: lags.collect(), health: Some(health) }
    }
}

fn of_producers(producers: &Producers) -> impl Iterator<Item = peer::Tally> {
    producers.tallies().zip(producers.health(now())).map(|((id, tally), health)| {
        let streamgrid_producer::Tally { received, rejected, duplicates, agents, log } = tally;
        peer::Tally {
            id: id.into(),
            counters: Some(v1::Counters { received, rejected, duplicates, agents, ..of_log(log) }),
            sources: Vec::new(),
            health: Some(v1::Health { producer: Some(of_health(health)), ..Default::default() }),
        }
    })
}

fn of_partition(replica: &Replica) -> peer::Tally {
    // Two statements, since `health` locks the log too.
    let log = of_log(replica.log().lock().tally(None));
    let health = of_health(replica.health());
    peer::Tally {
        id: replica.producer().id.into(),
        counters: Some(v1::Counters { received: log.rows, agents: 1, ..log }),
        sources: Vec::new(),
        health: Some(v1::Health { producer: Some(health), ..Default::default() }),
    }
}

fn of_health(health: Health) -> v1::ProducerHealth {
    let (rejection_time, rejection) = health.rejection.unzip();
    v1::ProducerHealth {
        last_arrival: health.last_arrival.map(Timestamp::as_nanos),
        last_event_time: health.last_event_time.map(Timestamp::as_nanos),
        unit_hint: health.unit_hint.unwrap_or_default(),
        reached: health.mark.time().map(Timestamp::as_nanos),
        silent_since: health.silent_since.as_nanos(),
        quiet: health.mark.quiet,
        closed: health.closed,
        rejection_time: rejection_time.map(Timestamp::as_nanos),
        rejection: clipped(&rejection.unwrap_or_default()),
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

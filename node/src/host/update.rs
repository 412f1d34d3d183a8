//! Acting on what the registry says.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use streamgrid_model::{
    Schema, Table, sql,
    wire::{Malformed, decode_id},
};
use streamgrid_producer::Producers;
use streamgrid_proto::{peer, v1};
use streamgrid_republisher::Republisher;
use streamgrid_stream::{PlanUpdate, Producer, Standing, SubscriberHandle};

use super::{Host, Role, State, Subscriber, dropped};

/// After this many departures every consumer is told, whatever its table, so that its resume token does
/// not fall behind what the registry remembers.
const UNTOLD_DEPARTURES: usize = 256;

type Departed = Arc<[Arc<Producer>]>;

impl Host {
    pub(crate) async fn apply(self: &Arc<Self>, mut update: peer::Update) -> Result<(), Malformed> {
        let (revision, poll) = (update.revision, update.poll);
        for (consumer, departed) in self.sort_departures(&mut update)? {
            consumer.departures(revision, departed, !update.departures_forgotten).await;
        }
        for (subscriber, plan) in self.change_state(update)? {
            subscriber.plan(plan).await;
        }
        let poll = if poll == 0 {
            None
        } else {
            Some(peer::Poll { id: poll, lags: Vec::new(), tallies: self.tallies().await })
        };
        self.state.lock().revision = revision;
        self.outbox.applied(revision, poll);
        Ok(())
    }

    /// Takes the departures out of an update, and returns them with the consumers that they concern.
    fn sort_departures(
        &self,
        update: &mut peer::Update,
    ) -> Result<Vec<(SubscriberHandle, Departed)>, Malformed> {
        if update.departures.is_empty() && !update.departures_forgotten {
            return Ok(Vec::new());
        }
        let mut state = self.state.lock();
        state.departures += update.departures.len();
        let tell_all = update.departures_forgotten || state.departures >= UNTOLD_DEPARTURES;
        if tell_all {
            state.departures = 0;
        }
        let mut by_table = HashMap::<_, Vec<_>>::new();
        for peer::Departure { table, producer } in update.departures.drain(..) {
            if let (Some(table), Some(producer)) = (state.schema.get(decode_id(&table)?), producer)
            {
                by_table
                    .entry(table.id)
                    .or_default()
                    .push(Arc::new(Producer::decode(producer, table)?));
            }
        }
        let by_table: HashMap<_, Departed> =
            by_table.into_iter().map(|(table, departed)| (table, departed.into())).collect();
        let consumers = state
            .subscribers
            .values()
            .filter(|subscriber| matches!(subscriber.role, Role::Consumer { .. }));
        let concerned = consumers.filter_map(|Subscriber { table, handle, .. }| {
            let departed = by_table.get(&table.id).cloned();
            Some((handle.clone(), departed.or(tell_all.then(Arc::default))?))
        });
        Ok(concerned.collect())
    }

    /// Applies all of an update but its plans, which it returns with their subscribers.
    fn change_state(
        self: &Arc<Self>,
        update: peer::Update,
    ) -> Result<Vec<(SubscriberHandle, PlanUpdate)>, Malformed> {
        let mut state = self.state.lock();
        if state.stopped {
            return Ok(Vec::new());
        }
        state.incarnation = state.incarnation.or(update.incarnation);
        if let Some(directory) = update.directory {
            self.peers.update(directory.addresses);
            state.set_tables(&directory.tables)?;
        }
        if let Some(assignment) = update.assignment {
            self.set_republishers(&mut state, assignment.duties)?;
        }
        for hosted in update.producers {
            state.adopt(hosted)?;
        }
        for producers in state.producers.values() {
            producers.log().lock().reach_revision(update.revision);
        }
        let mut plans = Vec::new();
        for plan in update.plans {
            if let Some(Subscriber { handle, table, .. }) =
                state.subscribers.get(&decode_id(&plan.subscriber)?)
            {
                plans.push((handle.clone(), PlanUpdate::decode(plan, update.revision, table)?));
            }
        }
        Ok(plans)
    }

    fn set_republishers(
        self: &Arc<Self>,
        state: &mut State,
        duties: Vec<peer::Duty>,
    ) -> Result<(), Malformed> {
        let mut assigned = HashSet::new();
        for duty in duties {
            let id = decode_id(&duty.id)?;
            assigned.insert(id);
            if state.subscribers.contains_key(&id) {
                continue;
            }
            let table = state
                .schema
                .get(decode_id(&duty.table)?)
                .ok_or(Malformed("a duty names no table"))?
                .clone();
            let view = sql::view(&duty.view, &table)
                .map_err(|_| Malformed("a view does not fit its table"))?;
            tracing::info!(
                republisher = duty.name,
                table = table.name,
                view = duty.view,
                "starting"
            );
            let (republisher, handle) =
                Republisher::start(id, duty.name, table.clone(), view, self.clone());
            let subscriber = Subscriber {
                table,
                handle,
                standing: Standing::default(),
                role: Role::Republisher(republisher),
            };
            state.subscribers.insert(id, subscriber);
        }
        state.subscribers.retain(|id, subscriber| {
            assigned.contains(id) || matches!(subscriber.role, Role::Consumer { .. })
        });
        Ok(())
    }

    async fn tallies(&self) -> Vec<peer::Tally> {
        let (mut tallies, subscribers) = {
            let state = self.state.lock();
            let producers =
                state.producers.values().flat_map(Producers::tallies).map(|(id, tally)| {
                    peer::Tally {
                        id: id.into(),
                        counters: Some(v1::Counters {
                            rows: tally.accepted,
                            rejected: tally.rejected,
                            ..Default::default()
                        }),
                        sources: Vec::new(),
                    }
                });
            let subscribers =
                state.subscribers.iter().map(|(&id, subscriber)| (id, subscriber.handle.clone()));
            (Vec::from_iter(producers), Vec::from_iter(subscribers))
        };
        for (id, handle) in subscribers {
            let Some(counters) = handle.counters().await else { continue };
            let streamgrid_stream::Counters {
                received,
                duplicates,
                held,
                rows,
                repaired,
                gaps,
                sources,
            } = counters;
            tallies.push(peer::Tally {
                id: id.into(),
                counters: Some(v1::Counters {
                    received,
                    duplicates,
                    held,
                    rows,
                    repaired,
                    gaps,
                    ..Default::default()
                }),
                sources: sources
                    .into_iter()
                    .map(|(id, rows)| peer::SourceTally { source: id.into(), rows })
                    .collect(),
            });
        }
        tallies
    }
}

impl State {
    /// Takes the directory's tables, and ends all that runs on others.
    fn set_tables(&mut self, tables: &[v1::Table]) -> Result<(), Malformed> {
        let incarnation =
            self.incarnation.ok_or(Malformed("the first update has no incarnation"))?;
        let mut schema = Schema::default();
        for table in tables {
            let table = Arc::new(Table::try_from(table)?);
            let producers = self
                .producers
                .entry(table.id)
                .or_insert_with(|| Producers::new(table, incarnation));
            schema.insert(producers.table().clone());
        }
        self.producers.retain(|&id, _| schema.get(id).is_some());
        for (_, subscriber) in
            self.subscribers.extract_if(|_, subscriber| schema.get(subscriber.table.id).is_none())
        {
            subscriber.end(dropped);
        }
        self.tables_in_use.retain(|&id, _| schema.get(id).is_some());
        self.schema = schema;
        Ok(())
    }
}

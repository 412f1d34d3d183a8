//! Acting on what the registry says.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use streamgrid_model::{
    sql,
    wire::{Malformed, decode_id},
};

use streamgrid_proto::peer;
use streamgrid_republisher::Republisher;
use streamgrid_stream::{
    Departure, OpenError, PlanUpdate, Producer, Standing, SubscriberHandle, blocking,
};

use super::{Host, Role, State, Subscriber};

/// After this many departures every consumer is told, whatever its table, so that its resume token does
/// not fall behind what the registry remembers.
const UNTOLD_DEPARTURES: usize = 256;

type Departed = Arc<[Departure]>;

/// Why an update was not applied.
#[derive(Debug, thiserror::Error)]
pub(crate) enum UpdateError {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// Going on without the log would lose rows that an admin can still save.
    #[error(transparent)]
    Log(#[from] OpenError),
}

impl Host {
    pub(crate) async fn apply(
        self: &Arc<Self>,
        mut update: peer::Update,
    ) -> Result<(), UpdateError> {
        let (revision, poll) = (update.revision, update.poll);
        if let Some(peer::Tokens { tokens }) = update.tokens.take() {
            let named =
                tokens.into_iter().filter_map(|it| Some((it.token.as_ref()?.name.clone(), it)));
            self.peers.keyring.follow(&Arc::new(named.collect()));
        }
        for (consumer, departed) in self.sort_departures(&mut update)? {
            consumer.departures(revision, departed, !update.departures_forgotten).await;
        }
        for (subscriber, plan) in blocking(|| self.change_state(update))? {
            subscriber.plan(plan).await;
        }
        let poll = if poll == 0 { None } else { Some(self.poll(poll).await) };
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
        for departure in update.departures.drain(..) {
            if let Some(table) = state.schema.get(decode_id(&departure.table)?) {
                by_table.entry(table.id).or_default().push(Departure::decode(departure, table)?);
            }
        }
        let by_table: HashMap<_, Departed> =
            by_table.into_iter().map(|(table, departed)| (table, departed.into())).collect();
        let consumers = state
            .subscribers
            .values()
            .filter(|subscriber| !matches!(subscriber.role, Role::Republisher(_)));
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
    ) -> Result<Vec<(SubscriberHandle, PlanUpdate)>, UpdateError> {
        let mut state = self.state.lock();
        if state.stopped {
            return Ok(Vec::new());
        }
        let starting = state.incarnation.is_none();
        state.incarnation = state.incarnation.or(update.incarnation);
        let store = self.store.as_ref().filter(|_| starting);
        let trust = store.map(|store| store.trust(update.previous_incarnation));
        if let Some(directory) = update.directory {
            self.set_tables(&mut state, &directory, trust)?;
            self.peers.update(directory.addresses, directory.tokens);
            self.peers.rehome(directory.homes);
        }
        let mut streams = None;
        if let Some(assignment) = update.assignment {
            self.set_republishers(&mut state, assignment.duties)?;
            self.set_partitions(&mut state, assignment.partitions, &assignment.streams, trust)?;
            streams = Some(assignment.streams);
        }
        let mut listed = HashSet::new();
        for hosted in update.producers {
            listed.insert(state.adopt(hosted)?);
        }
        let removed = update.removed.iter().map(|id| decode_id(id));
        let removed = removed.collect::<Result<HashSet<_>, _>>()?;
        if update.incarnation.is_some() {
            // A session's first update lists all but those that registered while it was on its way.
            let due = |producer: &Producer| starting || producer.born <= update.revision;
            state.end_producers(|producer| due(producer) && !listed.contains(&producer.id));
        }
        if !removed.is_empty() {
            state.end_producers(|producer| removed.contains(&producer.id));
        }
        if starting {
            self.record_start(&state);
        }
        if let Some(streams) = streams {
            self.set_streams(&mut state, streams)?;
        }
        for producers in state.producers.values() {
            producers.log().lock().reach_revision(update.revision);
        }
        for peer::RefusedConsumer { id, code, message } in update.refused {
            if let Some(consumer) = state.subscribers.remove(&decode_id(&id)?) {
                consumer.end(|_| tonic::Status::new(code.into(), message));
            }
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
    ) -> Result<(), UpdateError> {
        let mut assigned = HashSet::new();
        for duty in duties {
            let id = decode_id(&duty.id)?;
            assigned.insert(id);
            if state.subscribers.contains_key(&id) {
                continue;
            }
            // The node may have refused the table.
            let Some(table) = state.schema.get(decode_id(&duty.table)?).cloned() else { continue };
            let view = sql::view(&duty.view, &table)
                .map_err(|_| Malformed("a view does not fit its table"))?;
            tracing::info!(
                republisher = duty.name,
                table = table.name,
                view = duty.view,
                "starting"
            );
            let path = self.store.as_ref().map(|store| store.log(table.id, Some(id)));
            let (republisher, handle) = Republisher::start(
                id,
                duty.name,
                table.clone(),
                view,
                path.as_deref(),
                self.clone(),
            )?;
            self.tune(republisher.log());
            let subscriber = Subscriber {
                table,
                handle,
                standing: Standing::default(),
                role: Role::Republisher(republisher),
            };
            state.subscribers.insert(id, subscriber);
        }
        state.subscribers.retain(|id, subscriber| {
            assigned.contains(id) || !matches!(subscriber.role, Role::Republisher(_))
        });
        if let Some(store) = &self.store {
            for table in state.schema.iter() {
                store.delete_republishers(table.id, |id| !assigned.contains(&id));
            }
        }
        Ok(())
    }
}

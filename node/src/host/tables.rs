//! Following the schema, and opening and closing the logs of its tables.

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::Arc,
};

use streamgrid_model::{
    Schema, Table,
    wire::{Malformed, decode_id},
};
use streamgrid_producer::Producers;
use streamgrid_proto::peer;
use streamgrid_stream::{OpenError, Trust, now};
use tonic::Status;

use super::{Host, Role, State, dropped, update::UpdateError};

/// For how many tables that have gone the reason is kept, for the calls that have yet to notice.
const GONE_TABLES: usize = 64;

impl Host {
    /// Takes the directory's tables, and ends all that runs on others. Only the tables that are there
    /// at the start can have earlier rows, and a `trust` in them.
    pub(super) fn set_tables(
        &self,
        state: &mut State,
        directory: &peer::Directory,
        trust: Option<Trust>,
    ) -> Result<(), UpdateError> {
        let incarnation =
            state.incarnation.ok_or(Malformed("the first update has no incarnation"))?;
        let mut schema = Schema::with_functions(state.schema.functions().clone());
        let mut conflicts = HashMap::new();
        for table in &directory.tables {
            let table = Arc::new(Table::try_from(table)?);
            if let Some(known) = state.schema.get(table.id).filter(|&known| *known == table) {
                schema.insert(known.clone());
                continue;
            }
            match self.follow(state, &table, incarnation, trust) {
                Err(OpenError::Conflict(conflict)) => {
                    let reason =
                        format!("node {} cannot serve table {}: {conflict}", self.name, table.name);
                    tracing::error!("{reason}");
                    conflicts.insert(table.id, Status::failed_precondition(reason));
                    continue;
                }
                followed => followed?,
            }
            schema.insert(table);
        }

        let gone = directory.dropped.iter().map(|id| decode_id(id));
        let gone = gone.collect::<Result<HashSet<_>, _>>()?;
        let mut reasons = self.gone_tables.lock();
        for table in state.schema.iter().filter(|table| schema.get(table.id).is_none()) {
            let reason = if gone.contains(&table.id) { dropped(table) } else { unknown(table) };
            reasons.push_front((table.id, conflicts.remove(&table.id).unwrap_or(reason)));
        }
        reasons.truncate(GONE_TABLES);
        drop(reasons);
        state.producers.retain(|&id, _| schema.get(id).is_some());
        state.seats.retain(|_, seat| schema.get(seat.replica.table().id).is_some());
        let orphans = state.subscribers.extract_if(.., |_, s| schema.get(s.table.id).is_none());
        orphans.for_each(|(_, subscriber)| subscriber.end(|table| self.table_is_gone(table)));
        state.tables_in_use.retain(|&id, _| schema.get(id).is_some());
        state.schema = schema;
        if let Some(store) = &self.store {
            store.delete_tables(|table| gone.contains(&table));
        }
        Ok(())
    }

    /// Opens a table's log, or has its logs follow a change.
    fn follow(
        &self,
        state: &mut State,
        table: &Arc<Table>,
        incarnation: u64,
        trust: Option<Trust>,
    ) -> Result<(), OpenError> {
        if let Some(producers) = state.producers.get_mut(&table.id) {
            producers.set_table(table.clone(), now())?;
        } else {
            let path = self.store.as_ref().map(|store| store.log(table.id, None));
            let opened = Producers::open(
                table.clone(),
                incarnation,
                path.as_deref(),
                trust.unwrap_or_default(),
                now(),
            )?;
            if trust.is_none() {
                _ = opened.writer().lock().checkpoint(now());
            }
            self.tune(opened.log());
            state.producers.insert(table.id, opened);
        }
        for seat in state.seats.values().filter(|seat| seat.replica.table().id == table.id) {
            seat.replica.set_table(table.clone(), now())?;
        }
        for subscriber in state.subscribers.values_mut().filter(|s| s.table.id == table.id) {
            subscriber.table = table.clone();
            if let Role::Republisher(republisher) = &subscriber.role {
                republisher.writer().lock().set_table(table.clone(), now())?;
            }
        }
        Ok(())
    }

    /// How a call ends whose table has gone from this node.
    pub(crate) fn table_is_gone(&self, table: &Table) -> Status {
        if self.draining.is_cancelled() {
            return self.stopping();
        }
        let reasons = self.gone_tables.lock();
        let known = reasons.iter().find(|(id, _)| *id == table.id);
        known.map_or_else(|| dropped(table), |(_, reason)| reason.clone())
    }

    /// Puts on disk what the logs have noted of the earlier starts, and then that this one has begun.
    /// If that fails, the next start knows no more than this one did, and less than the registry.
    pub(super) fn record_start(&self, state: &State) {
        let mut writers = state.producers.values().map(Producers::writer);
        let saved = writers.try_for_each(|writer| writer.lock().checkpoint(now()));
        self.record(state, saved, false);
    }

    /// Closes the logs in good order, so that the directory can be moved or the machine turned off.
    pub(super) fn close_logs(&self, state: &State) {
        let closed = state.writers().into_iter().map(|writer| writer.lock().close(now()));
        self.record(state, closed.fold(Ok(()), Result::and), true);
    }

    fn record(&self, state: &State, logs_saved: io::Result<()>, clean: bool) {
        if let (Some(store), Some(incarnation)) = (&self.store, state.incarnation)
            && let Err(error) =
                logs_saved.and_then(|()| store.record(&self.name, incarnation, clean))
        {
            tracing::warn!(%error, "the data directory is not up to date, so the next start may report gaps");
        }
    }
}

fn unknown(table: &Table) -> Status {
    let name = &table.name;
    Status::not_found(format!(
        "the registry no longer knows table {name}; it may have lost its data"
    ))
}

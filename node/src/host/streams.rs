//! Starting and ending this node's streams.

mod health;
mod run;
mod sink;
mod source;

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use streamgrid_model::{
    Condition, Table,
    wire::{Malformed, decode_id},
};
use streamgrid_producer::Outlet;
use streamgrid_proto::peer;
use streamgrid_stream::now;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use super::{Host, State};
pub(super) use run::Run;
pub(super) use sink::Sink;

/// A stream that this node hosts. Dropping it stops it.
#[derive(Debug)]
pub(super) struct Stream {
    definition: peer::Stream,
    /// No other lock is taken under this one.
    status: Arc<Mutex<peer::StreamStatus>>,
    /// Outlives the task, so that the producer of a stream that has stopped is never taken for quiet.
    _outlet: Arc<Outlet>,
    _task: AbortOnDropHandle<()>,
}

impl Stream {
    pub(super) fn status(&self) -> peer::StreamStatus {
        self.status.lock().clone()
    }
}

impl Host {
    /// Runs these streams and no others, partitioned ones aside. Their producers must have been adopted.
    pub(super) fn set_streams(
        self: &Arc<Self>,
        state: &mut State,
        streams: Vec<peer::Stream>,
    ) -> Result<(), Malformed> {
        let mut assigned = BTreeSet::new();
        for definition in streams.into_iter().filter(|stream| stream.partitions == 0) {
            let id = decode_id(&definition.table)?;
            assigned.insert(id);
            if state.streams.get(&id).is_some_and(|known| known.definition == definition) {
                continue;
            }
            // The node may have refused the table.
            let Some(producers) = state.producers.get(&id) else { continue };
            let table = producers.table();
            let session = producers.session(&table.name, &Condition::always(), now());
            let session = session.ok_or(Malformed("a stream has no producer"))?;
            tracing::info!(stream = table.name, "starting");

            let outlet = Arc::new(Outlet::new(session));
            let status = peer::StreamStatus { table: id.into(), ..Default::default() };
            let status = Arc::new(Mutex::new(status));
            let run = Run::new(self, table, &definition, Sink::Producer(outlet.clone()), &status);
            let run = run.ok_or(Malformed("a table takes no rows"))?;
            let draining = self.draining.clone();
            let task =
                tokio::spawn(async move { _ = draining.run_until_cancelled(run.run()).await });
            let stream =
                Stream { definition, status, _outlet: outlet, _task: AbortOnDropHandle::new(task) };
            state.streams.insert(id, stream);
        }
        state.streams.retain(|id, _| assigned.contains(id));
        Ok(())
    }

    /// Refuses an agent that would continue a stream's producer. The registry refuses new ones.
    pub(super) fn check_no_stream(&self, table: &Table) -> Result<(), Status> {
        match self.state.lock().streams.contains_key(&table.id) {
            true => Err(Status::failed_precondition(format!(
                "{} is a stream; only its query can add rows to it",
                table.name
            ))),
            false => Ok(()),
        }
    }
}

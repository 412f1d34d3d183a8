//! The partitions of streams in which this node has seats: a copy of the log of each, and the query of
//! those that it owns.

mod owner;
mod pair;
mod remote;
mod route;

use std::{collections::BTreeSet, sync::Arc};

use streamgrid_model::wire::{Malformed, decode_id};
use streamgrid_producer::{Replica, ReplicaError, Tip};
use streamgrid_proto::peer;
use streamgrid_stream::{Producer, Trust, blocking, now};
use tonic::Status;

use super::{Host, State, update::UpdateError};
use owner::Owner;
pub(super) use pair::Pair;
use remote::{decode_entry, encode_entry, encode_tip};
pub(crate) use route::while_served;

/// One seat. Dropping it stops its query, and closes its copy.
#[derive(Debug)]
pub(super) struct Seat {
    record: peer::Partition,
    /// The epoch in which it was given.
    since: u64,
    pub(super) replica: Arc<Replica>,
    owner: Option<Owner>,
}

impl Seat {
    pub(super) fn status(&self) -> peer::PartitionStatus {
        peer::PartitionStatus {
            producer: self.replica.producer().id.into(),
            epoch: self.record.epoch,
            whole: self.replica.tip().whole,
            owner: self.owner.as_ref().map(Owner::status),
        }
    }

    pub(super) fn is_owner(&self) -> bool {
        self.owner.is_some()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.owner = None;
        self.replica.writer().lock().abandon();
    }
}

impl Host {
    /// Takes these seats and no others. Only those that it has at its start can have earlier rows, and a
    /// `trust` in them.
    pub(super) fn set_partitions(
        self: &Arc<Self>,
        state: &mut State,
        records: Vec<peer::Partition>,
        streams: &[peer::Stream],
        trust: Option<Trust>,
    ) -> Result<(), UpdateError> {
        let mut assigned = BTreeSet::new();
        for record in records {
            // The node may have refused the table.
            let Some(table) = state.schema.get(decode_id(&record.table)?).cloned() else {
                continue;
            };
            let producer = record.producer.clone().ok_or(Malformed("the producer is missing"))?;
            let producer = Arc::new(Producer::decode(producer, &table)?);
            let stream = streams.iter().find(|stream| stream.table == record.table);
            let stream = stream.ok_or(Malformed("a partition has no stream"))?;
            let place = record.seats.iter().position(|seat| seat.node == self.name);
            let place = place.ok_or(Malformed("a partition has no seat for this node"))?;
            let (id, since) = (producer.id, record.seats[place].since);
            assigned.insert(id);

            let mut seat = match state.seats.remove(&id).filter(|seat| seat.since == since) {
                Some(seat) => seat,
                None => {
                    // No row can have been shown without this copy, if this is the first word of it.
                    let is_new = since == 1 && state.revision > 0 && producer.born > state.revision;
                    let path =
                        self.store.as_ref().map(|it| it.replica(table.id, record.index, since));
                    let trust = trust.unwrap_or_default();
                    let replica =
                        Replica::open(table, producer, path.as_deref(), trust, is_new, now())?;
                    self.tune(replica.log());
                    Seat { record: Default::default(), since, replica: replica.into(), owner: None }
                }
            };
            seat.owner.take_if(|owner| place > 0 || !owner.runs(stream));
            seat.replica.fence(record.epoch);
            match &seat.owner {
                Some(owner) => owner.follow(&record),
                None if place == 0 => {
                    seat.owner = Owner::start(self, &seat.replica, &record, stream)
                }
                None => {}
            }
            seat.record = record;
            state.seats.insert(id, seat);
            self.outbox.stream_changed(id, true);
        }
        state.seats.retain(|id, _| assigned.contains(id));
        if let Some(store) = &self.store {
            for table in state.schema.iter() {
                let seats = state.seats.values().filter(|it| it.replica.table().id == table.id);
                store.delete_replicas(table.id, seats.map(|it| (it.record.index, it.since)));
            }
        }
        Ok(())
    }

    pub(crate) fn join_replica(&self, request: &peer::JoinRequest) -> Result<peer::Tip, Status> {
        let (replica, session) = (self.replica(&request.producer)?, decode_id(&request.session)?);
        self.answer_owner(&replica, || replica.join(request.epoch, session))
    }

    pub(crate) fn append_to_replica(
        &self,
        request: peer::AppendRequest,
    ) -> Result<peer::Tip, Status> {
        let (replica, session) = (self.replica(&request.producer)?, decode_id(&request.session)?);
        let entry = decode_entry(request.entry.unwrap_or_default(), replica.table())?;
        self.answer_owner(&replica, || replica.append(session, &entry, now()))
    }

    pub(crate) fn read_replica(&self, request: &peer::ReadRequest) -> Result<peer::Entry, Status> {
        let (replica, session) = (self.replica(&request.producer)?, decode_id(&request.session)?);
        let entry = blocking(|| replica.read(session, request.after.unwrap_or_default().into()));
        Ok(encode_entry(&entry.map_err(refusal)?))
    }

    fn replica(&self, producer: &[u8]) -> Result<Arc<Replica>, Status> {
        let id = decode_id(producer)?;
        let replica = self.state.lock().seats.get(&id).map(|seat| seat.replica.clone());
        replica.ok_or_else(|| Status::failed_precondition("it has no copy of the partition"))
    }

    /// Tells the registry too, if the copy is whole only before or only after.
    fn answer_owner(
        &self,
        replica: &Replica,
        act: impl FnOnce() -> Result<Tip, ReplicaError>,
    ) -> Result<peer::Tip, Status> {
        let (was_whole, outcome) = (replica.tip().whole, blocking(act));
        if replica.tip().whole != was_whole {
            self.outbox.stream_changed(replica.producer().id, true);
        }
        outcome.map(encode_tip).map_err(refusal)
    }
}

fn refusal(error: ReplicaError) -> Status {
    Status::failed_precondition(error.to_string())
}

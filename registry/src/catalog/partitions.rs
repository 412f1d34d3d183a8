//! The partitions of streams: which node owns each, and which have copies of its log.
//!
//! Every change to a partition's seats is a new *epoch*, stored before any node hears of it. Copies take
//! entries only from the owner of the epoch that they know, so the catalog alone orders owners. Leases only
//! decide when to choose another: a wrong guess costs a move, and never a row.
//!
//! [`succession`] keeps two copies of each partition, and [`balance`] chooses what to move.

mod balance;
mod show;
mod succession;

use std::{collections::BTreeMap, time::Duration};

use streamgrid_model::{
    Condition, Table,
    wire::{Malformed, decode_id},
};
use streamgrid_proto::{
    peer::{self, stream::Start},
    store::{CatalogStream, catalog_record::Record},
};
use uuid::Uuid;

use super::{Catalog, Draft, Producer, records::Key};
use crate::error::{Error, abridged};
use balance::{Move, Share};
use succession::{Nodes, Presence, Reports};

/// How long a node must have run hot before a partition moves off it. A replay heats it for a moment.
const HEAT: Duration = Duration::from_secs(15);

/// How long a partition does not move to a node that its owner could not reach.
const SHUNNING: Duration = Duration::from_mins(1);

/// The longest token from which a stream's partitions can begin.
pub const MAX_ORIGIN_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Partition {
    record: peer::Partition,
    table: Uuid,
    reports: Reports,
    /// By node: the tick until which it is shunned.
    shunned: BTreeMap<String, u64>,
}

impl Partition {
    fn owner(&self) -> &str {
        &self.record.seats[0].node
    }

    fn seats(&self, node: &str) -> bool {
        self.record.seats.iter().any(|seat| seat.node == node)
    }

    /// What its owner last said, in this epoch or an earlier one.
    fn status(&self) -> Option<&peer::OwnerStatus> {
        self.reports.get(self.owner())?.owner.as_ref()
    }
}

impl Catalog {
    /// Decides on the partitions of a new stream, and returns how many nodes own them.
    pub(super) fn create_partitions(
        &self,
        table: &Table,
        count: u32,
        draft: &mut Draft,
    ) -> Result<usize, Error> {
        let all = self.partitions.len() + count as usize;
        Error::check_limit(all, self.limits.partitions, "partitions in a grid")?;
        let mut nodes = self.seating();
        let mut owners = Vec::from_iter(nodes.attached().map(str::to_owned));
        let owned =
            |node: &String| self.partitions.values().filter(|it| it.owner() == node).count();
        owners.sort_by_cached_key(owned);
        owners.truncate(count as usize);
        let turns = || (0..count).zip(owners.iter().cycle());
        turns().for_each(|(_, owner)| nodes.seat(owner));
        for (index, owner) in turns() {
            // The table's id is random, so ids next to it are as good as new ones.
            let id = Uuid::from_u128(table.id.as_u128() ^ (u128::from(index + 1) << 32));
            let name = format!("{}/{index}", table.name);
            let node = format!("{}{name}", streamgrid_stream::Producer::MOVING);
            let (view, born) = (Condition::always(), draft.marks.revision);
            let producer = streamgrid_stream::Producer { id, name, view, node, born };
            let record = peer::Partition {
                table: table.id.into(),
                index,
                producer: Some((&producer).into()),
                ..succession::found(owner, &mut nodes)
            };
            draft.put(Key::Partition(id), Record::Partition(record));
        }
        if owners.is_empty() { Err(Error::NoNodes) } else { Ok(owners.len()) }
    }

    pub(super) fn drop_partitions(&self, table: Uuid, draft: &mut Draft) {
        for (&id, _) in self.partitions.iter().filter(|(_, it)| it.table == table) {
            draft.delete(Key::Partition(id));
        }
    }

    /// Takes each partition a step towards two copies and its heir. If none needs one, may begin a move.
    pub(super) fn tend_partitions(&self, draft: &mut Draft) {
        if self.partitions.is_empty() {
            return;
        }
        let (mut nodes, mut is_calm) = (self.seating(), true);
        for (&id, partition) in &self.partitions {
            self.fix_origin(partition, draft);
            let Partition { record, reports, .. } = partition;
            let is_shunned = |node: &str| self.is_shunned(partition, node);
            if let Some(next) = succession::next(record, reports, &mut nodes, is_shunned) {
                if next.moves > record.moves {
                    let (from, to) = (partition.owner(), &next.seats[0].node);
                    tracing::info!(partition = self.publisher_name(id), from, to, "moved");
                }
                draft.put(Key::Partition(id), Record::Partition(next));
                is_calm = false;
            }
        }
        let is_hot = self.hot_until.is_some_and(|tick| tick <= self.ticks);
        let chosen = self.choose(|shares, nodes| {
            balance::spread(shares, nodes)
                .or_else(|| is_hot.then(|| balance::cool(shares, nodes))?)
        });
        if let Some((id, to)) = chosen.filter(|_| is_calm) {
            let next = succession::bequeath(&self.partitions[&id].record, &to);
            draft.put(Key::Partition(id), Record::Partition(next));
        }
    }

    /// Has every node show that it has outlived this one, before it is left with the only copy of anything.
    /// It may have failed first, and its lease have yet to end.
    pub(super) fn call_roll(&mut self, lost: &str) {
        if self.partitions_on(lost).next().is_some() {
            self.broadcast(|_| {});
            self.roll_call = self.revision;
        }
    }

    /// Notes for how long some node has run hot.
    pub(super) fn feel_heat(&mut self) {
        let is_hot = self.choose(balance::cool).is_some();
        self.hot_until = is_hot.then(|| self.hot_until.unwrap_or(self.after(HEAT)));
    }

    /// The partition that a `rule` would move and its heir, unless one is moving already.
    fn choose(
        &self,
        rule: impl for<'a> FnOnce(&[Share<'a>], &[&'a str]) -> Option<Move<'a>>,
    ) -> Option<(Uuid, String)> {
        let nodes = (!self.partitions.is_empty()).then(|| self.seating())?;
        let nodes = Vec::from_iter(nodes.attached());
        let mut shares = Vec::new();
        for (&id, partition) in &self.partitions {
            let (owner, load) = (partition.owner(), partition.status().map_or(0, |it| it.load));
            if !partition.record.heir.is_empty() && self.is_alive(owner) {
                return None;
            }
            let shunned = partition.shunned.keys().filter(|it| self.is_shunned(partition, it));
            let is_settled = succession::is_settled(&partition.record, &partition.reports);
            let shunned = shunned.map(String::as_str).collect();
            shares.push(Share { id, stream: partition.table, owner, load, is_settled, shunned });
        }
        rule(&shares, &nodes).map(|Move { partition, to }| (partition, to.to_owned()))
    }

    fn is_shunned(&self, partition: &Partition, node: &str) -> bool {
        partition.shunned.get(node).is_some_and(|&until| self.ticks < until)
    }

    fn seating(&self) -> Nodes<'_> {
        let mut nodes = Nodes::new(self.nodes.iter().map(|(name, node)| {
            let presence = match (node.lease, &node.session) {
                (Some(_), Some(session)) if session.applied >= self.roll_call => Presence::Attached,
                (Some(_), _) => Presence::Leased,
                (None, _) => Presence::Away,
            };
            (name.as_str(), presence)
        }));
        let seats = self.partitions.values().flat_map(|partition| &partition.record.seats);
        seats.for_each(|seat| nodes.seat(&seat.node));
        nodes
    }

    /// Stores where a stream from `now` begins, once its first partition has found that out.
    fn fix_origin(&self, partition: &Partition, draft: &mut Draft) {
        if let Some(peer::OwnerStatus { origin, .. }) = partition.status()
            && let Some(stream) = self.streams.get(&partition.table).map(|it| &it.definition)
            && (partition.record.index, stream.start()) == (0, Start::Now)
            && stream.origin.is_empty()
            && (1..=MAX_ORIGIN_BYTES).contains(&origin.len())
        {
            let stream = Some(peer::Stream { origin: origin.clone(), ..stream.clone() });
            draft.put(Key::Stream(partition.table), Record::Stream(CatalogStream { stream }));
        }
    }

    /// Its producer has no record of its own, and no node.
    pub(super) fn put_partition(&mut self, record: peer::Partition) -> Result<(), Error> {
        let table = self.table(&record.table)?;
        let identity = record.producer.clone().ok_or(Malformed("the producer is missing"))?;
        let identity = streamgrid_stream::Producer::decode(identity, table)?;
        let (id, table) = (identity.id, table.id);
        let owner = record.seats.first().ok_or(Malformed("a partition has no owner"))?;
        let known = self.partitions.remove(&id);
        if known.as_ref().is_none_or(|known| known.owner() != owner.node) {
            self.broadcast(|outbox| outbox.directory = true);
        }
        let earlier = known.iter().flat_map(|known| &known.record.seats);
        for seat in earlier.chain(&record.seats) {
            self.post(&seat.node, |outbox| outbox.assignment = true);
        }
        if known.is_none() {
            self.list_producer(Producer::unhosted(identity, table));
        }
        let (mut reports, shunned) = known.map(|it| (it.reports, it.shunned)).unwrap_or_default();
        reports.retain(|node, _| record.seats.iter().any(|seat| seat.node == *node));
        self.partitions.insert(id, Partition { record, table, reports, shunned });
        (self.hot_until, self.hurried) = (None, true);
        Ok(())
    }

    pub(super) fn delete_partition(&mut self, id: Uuid) {
        for seat in self.partitions.remove(&id).into_iter().flat_map(|it| it.record.seats) {
            self.post(&seat.node, |outbox| outbox.assignment = true);
        }
    }

    pub(super) fn note_partition(
        &mut self,
        node: &str,
        mut status: peer::PartitionStatus,
    ) -> Result<(), Malformed> {
        let until = self.after(SHUNNING);
        let partition = self.partitions.get_mut(&decode_id(&status.producer)?);
        let Some(partition) = partition.filter(|it| it.seats(node)) else { return Ok(()) };
        if let Some(owner) = &mut status.owner {
            owner.unreachable.retain(|node| partition.seats(node));
            partition.shunned.retain(|_, until| self.ticks < *until);
            partition.shunned.extend(owner.unreachable.iter().map(|node| (node.clone(), until)));
            if let Some(run) = &mut owner.run {
                [run.cause, run.last_gap] = [&run.cause, &run.last_gap].map(|it| abridged(it));
            }
        }
        partition.reports.insert(node.to_owned(), status);
        self.hurried |= !succession::is_settled(&partition.record, &partition.reports);
        Ok(())
    }

    /// Forgets what a node has said of its copies, as it begins a session.
    pub(super) fn reset_partitions(&mut self, node: &str) {
        self.partitions.values_mut().for_each(|partition| _ = partition.reports.remove(node));
    }

    /// Those in which a node has seats.
    pub(super) fn partitions_on(&self, node: &str) -> impl Iterator<Item = &peer::Partition> {
        self.partitions.values().filter(move |it| it.seats(node)).map(|it| &it.record)
    }

    /// The nodes that have seats in a stream's partitions, or in any, each once for every seat.
    pub(super) fn seated(&self, stream: Option<Uuid>) -> impl Iterator<Item = &String> {
        let partitions = self.partitions.values();
        let partitions = partitions.filter(move |it| stream.is_none_or(|table| it.table == table));
        partitions.flat_map(|it| &it.record.seats).map(|seat| &seat.node)
    }

    /// The owner of each partition, by what its producer has for a node.
    pub(super) fn homes(&self) -> BTreeMap<String, String> {
        let home = |it: &Partition| Some((it.record.producer.clone()?.node, it.owner().into()));
        self.partitions.values().filter_map(home).collect()
    }

    /// The node that serves a producer's rows.
    pub(super) fn home_of<'a>(&'a self, producer: &'a Producer) -> &'a str {
        self.partitions.get(&producer.identity.id).map_or(&producer.identity.node, Partition::owner)
    }
}

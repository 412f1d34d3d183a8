//! Producers that join and leave.

use prost::Message;
use streamgrid_access::may_continue;
use streamgrid_model::{
    Condition, Table, sql,
    wire::{Malformed, decode_id},
};
use streamgrid_proto::{
    peer,
    store::{CatalogDeparture, CatalogProducer, catalog_record::Record},
    v1::{Position, remove_producers_request::Producers},
};
use uuid::Uuid;

use super::{Catalog, Draft, TokenError, departures::KEPT, records::Key};
use crate::error::Error;

/// How many names are searched for one that is near a misspelt one.
const MAX_COMPARED: usize = 20_000;

#[derive(Debug)]
pub(super) struct Producer {
    pub(super) identity: streamgrid_stream::Producer,
    pub(super) table: Uuid,
    /// The view as it was declared, in SQL.
    pub(super) view: String,
    first_incarnation: u64,
    /// The name of the token that created it, or empty.
    owner: String,
}

impl Producer {
    /// That of a partition, which no one node hosts.
    pub(super) fn unhosted(identity: streamgrid_stream::Producer, table: Uuid) -> Self {
        Self { identity, table, view: "TRUE".into(), first_incarnation: 0, owner: String::new() }
    }

    pub(super) fn hosted(&self) -> peer::Hosted {
        peer::Hosted {
            table: self.table.into(),
            producer: Some((&self.identity).into()),
            first_incarnation: self.first_incarnation,
            owner: self.owner.clone(),
        }
    }

    pub(super) fn name_is_taken(&self) -> Error {
        let (name, node) = (self.identity.name.clone(), self.identity.node.clone());
        Error::ProducerExists { name, node, view: self.view.clone() }
    }
}

/// A request for a producer, whose view has been read. That needs no catalog, and so holds up nobody.
#[derive(Debug)]
pub(crate) struct Registration {
    request: peer::RegisterRequest,
    condition: Condition,
}

impl Registration {
    pub(crate) fn new(request: peer::RegisterRequest, table: &Table) -> Result<Self, Error> {
        Error::check_name(&request.name)?;
        let sql::View { expr, condition } = sql::producer_view(&request.view, table)?;
        let view = expr.sql(table).to_string();
        Ok(Self { request: peer::RegisterRequest { view, ..request }, condition })
    }
}

impl Catalog {
    /// Decides to record a producer under `new_id`, unless the same one is there already.
    pub(crate) fn register(
        &self,
        registration: Registration,
        new_id: Uuid,
        draft: &mut Draft,
    ) -> Result<peer::Hosted, Error> {
        let Registration { request, condition } = registration;
        let peer::RegisterRequest { node, instance, table, name, view, owner } = request;
        let host = self.nodes.get(&node).filter(|host| host.start.instance == instance);
        host.ok_or_else(|| Error::NodeAway(node.clone()))?;
        let table = self.table(&table)?;
        self.check_no_stream(table, "only its query can add rows to it")?;
        let table = table.id;

        let stored = self.producer_named(table, &name);
        let stored = stored.filter(|known| !draft.departed.contains(&known.identity.id));
        if let Some(known) = draft.born.get(&(table, name.clone())).or(stored) {
            if !may_continue(&known.owner, &owner) {
                return Err(Error::Token(TokenError::NotOwner(name)));
            }
            let same = known.identity.node == node && known.identity.view.is_equivalent(&condition);
            return if same { Ok(known.hosted()) } else { Err(known.name_is_taken()) };
        }
        if self.republisher_named(&name).is_some_and(|(_, known)| known.table == table) {
            return Err(Error::RepublisherExists(name));
        }

        let born = draft.marks.revision;
        let identity =
            streamgrid_stream::Producer { id: new_id, name, view: condition, node, born };
        self.add_producer(identity, table, view, owner, draft)
    }

    /// Decides to record a producer whose name is free, if the limits allow.
    pub(super) fn add_producer(
        &self,
        identity: streamgrid_stream::Producer,
        table: Uuid,
        view: String,
        owner: String,
        draft: &mut Draft,
    ) -> Result<peer::Hosted, Error> {
        let host = self.nodes.get(&identity.node);
        let host = host.ok_or_else(|| Error::NodeAway(identity.node.clone()))?;
        let first_incarnation = host.start.incarnation;
        let producer = Producer { identity, table, view, first_incarnation, owner };
        let hosted = producer.hosted();

        let limits = &self.limits;
        let in_grid = self.producers.len() + draft.born.len() + 1;
        Error::check_limit(in_grid, limits.producers, "producers in a grid")?;
        let added = draft.added.entry(producer.identity.node.clone()).or_default();
        let (count, bytes) = (added.0 + 1, added.1 + hosted.encoded_len());
        let on_node = host.producers.len() + count;
        Error::check_limit(on_node, limits.node_producers, "producers on a node")?;
        let what = "bytes in the names and views of a node's producers";
        Error::check_limit(host.bytes + bytes, limits.node_bytes, what)?;
        *added = (count, bytes);

        let record = CatalogProducer {
            table: table.into(),
            producer: hosted.producer.clone(),
            view: producer.view.clone(),
            first_incarnation,
            owner: producer.owner.clone(),
        };
        draft.put(Key::Producer(producer.identity.id), Record::Producer(record));
        draft.born.insert((table, producer.identity.name.clone()), producer);
        Ok(hosted)
    }

    /// Decides to forget a producer that its node has ended.
    pub(crate) fn retire(&self, request: &peer::RetireRequest, draft: &mut Draft) {
        if let Some(producer) =
            decode_id(&request.producer).ok().and_then(|id| self.producers.get(&id))
        {
            // A request can outlive its process, and the next one may have added rows.
            let host = self.nodes.get(&producer.identity.node);
            let current = host.is_some_and(|host| host.start.instance == request.instance);
            self.depart(producer, false, request.end.filter(|_| current), draft);
        }
    }

    /// Decides to give up on some producers, and returns their names.
    pub(crate) fn remove_producers(
        &self,
        which: &Producers,
        draft: &mut Draft,
    ) -> Result<Vec<String>, Error> {
        let (mut found, dead_node) = match which {
            Producers::Name(name) => {
                let found = self.schema.iter().filter_map(|it| self.producer_named(it.id, name));
                (Vec::from_iter(found), None)
            }
            Producers::Node(name) => {
                let node = self.nodes.get(name).ok_or_else(|| self.unknown_node(name))?;
                let found = node.producers.iter().map(|id| &self.producers[id]);
                (found.collect(), node.lease.is_none().then_some(node))
            }
        };
        // A stream's producer goes only with the stream, or with its node.
        let is_a_streams = |producer: &mut &Producer| self.streams.contains_key(&producer.table);
        if dead_node.is_none()
            && let Some(spared) = found.extract_if(.., is_a_streams).last()
            && found.is_empty()
        {
            let name = self.table_name(spared.table);
            return Err(Error::IsAStream { name, instead: "use DROP STREAM" });
        }
        if found.is_empty() && dead_node.is_none() {
            let names = self.producers.values().map(|known| known.identity.name.as_str());
            return Err(match which {
                Producers::Name(name) => Error::unknown("producer", name, names.take(MAX_COMPARED)),
                Producers::Node(name) => Error::NoProducers(name.clone()),
            });
        }
        found.iter().for_each(|producer| self.depart(producer, true, None, draft));
        if let Some(node) = dead_node {
            node.forget(draft);
        }
        let mut names = Vec::from_iter(found.iter().map(|known| known.identity.name.clone()));
        names.sort();
        Ok(names)
    }

    fn depart(
        &self,
        Producer { identity, table, .. }: &Producer,
        removed: bool,
        end: Option<Position>,
        draft: &mut Draft,
    ) {
        let number = self.departures.count + draft.departed.len() as u64;
        if !draft.departed.insert(identity.id) {
            return;
        }
        let (revision, producer) = (draft.marks.revision, Some(identity.into()));
        let record =
            CatalogDeparture { number, revision, table: (*table).into(), producer, removed, end };
        draft.delete(Key::Producer(identity.id));
        draft.put(Key::Departure(number), Record::Departure(record));
        // One more is stored than is remembered, to tell up to which revision they are forgotten.
        if let Some(oldest) = number.checked_sub(KEPT as u64 + 1) {
            draft.delete(Key::Departure(oldest));
        }
    }

    pub(super) fn put_producer(&mut self, record: CatalogProducer) -> Result<(), Error> {
        let CatalogProducer { table, producer, view, first_incarnation, owner } = record;
        let table = self.table(&table)?;
        let identity = producer.ok_or(Malformed("the producer is missing"))?;
        let identity = streamgrid_stream::Producer::decode(identity, table)?;
        let producer = Producer { identity, table: table.id, view, first_incarnation, owner };
        let (id, node) = (producer.identity.id, &producer.identity.node);
        let host = self.nodes.get_mut(node).ok_or(Malformed("a producer's node is unknown"))?;
        host.producers.insert(id);
        host.bytes += producer.hosted().encoded_len();
        self.post(node, |outbox| _ = outbox.producers.insert(id));
        self.list_producer(producer);
        Ok(())
    }

    /// Puts a producer into the plans.
    pub(super) fn list_producer(&mut self, producer: Producer) {
        let (id, table, condition) =
            (producer.identity.id, producer.table, producer.identity.view.clone());
        self.producer_names.insert((table, producer.identity.name.clone()), id);
        self.producers.insert(id, producer);
        self.replan(table, |planner| planner.add_producer(id, condition));
    }

    pub(super) fn delete_producer(&mut self, id: Uuid) {
        let Some(producer) = self.producers.remove(&id) else { return };
        if let Some(host) = self.nodes.get_mut(&producer.identity.node) {
            host.producers.remove(&id);
            host.bytes -= producer.hosted().encoded_len();
        }
        self.producer_names.remove(&(producer.table, producer.identity.name));
        self.replan(producer.table, |planner| planner.remove_producer(id));
    }

    pub(super) fn put_departure(&mut self, record: CatalogDeparture) -> Result<(), Error> {
        let CatalogDeparture { number, revision, table, producer, removed, end } = record;
        if let Some(producer) = producer.as_ref().filter(|_| removed) {
            let id = decode_id(&producer.id)?;
            self.post(&producer.node, |outbox| _ = outbox.removed.insert(id));
        }
        // Those of one draft share a revision, and need wake the nodes just once.
        if self.departures.latest() != Some(revision) {
            self.broadcast(|_| {});
        }
        self.departures.count = number.saturating_add(1);
        self.departures.record(revision, peer::Departure { table, producer, end });
        Ok(())
    }

    pub(crate) fn find_producers(
        &self,
        request: &peer::FindProducersRequest,
    ) -> Result<peer::FindProducersResponse, Error> {
        let table = self.table(&request.table)?;
        let condition = Condition::covering(&sql::filter(&request.filter, table)?, table);
        let found = self.planners[&table.id].producers(&condition).into_iter();
        let producers = found.map(|id| (&self.producers[id].identity).into()).collect();
        let (departures, departures_forgotten) =
            request.since.map(|since| self.departures.since(since)).unwrap_or_default();
        let departures = departures.into_iter().filter(|left| left.table == request.table);
        Ok(peer::FindProducersResponse {
            revision: self.revision,
            producers,
            departed: departures.collect(),
            departures_forgotten,
        })
    }

    pub(super) fn producer_named(&self, table: Uuid, name: &str) -> Option<&Producer> {
        self.producers.get(self.producer_names.get(&(table, name.to_owned()))?)
    }
}

//! The life of a stream: a standing query, the table of its result, and that table's one producer.
//!
//! A stream runs where its producer is, since the producer's log has its rows and its checkpoint. So it
//! waits for a node that is away, and moves only once an admin has given that node up. One that has
//! [partitions](super::partitions) has a producer for each instead, and none of that applies to it.
//!
//! Invariant: a stream's inputs are older than it and outlive it, so streams form no cycle.

mod foresee;
mod functions;
mod shape;
mod show;

use std::{collections::BTreeSet, time::Duration};

use streamgrid_model::{
    Condition, Table, sql,
    wire::{Malformed, decode_id},
};
use streamgrid_proto::{
    peer::{self, stream::Start},
    store::{CatalogStream, catalog_record::Record},
};
use uuid::Uuid;

use super::{Catalog, Draft, records::Key};
use crate::error::{Error, abridged};
pub use foresee::foresee_stream;
use shape::Shape;
pub(crate) use shape::Unfit;
pub(super) use show::{Shown, count, text};

#[derive(Debug)]
pub(super) struct Stream {
    pub(super) definition: peer::Stream,
    inputs: BTreeSet<Uuid>,
    /// Absent if it has partitions.
    producer: Option<Uuid>,
    /// As its node last reported it.
    status: peer::StreamStatus,
}

impl Catalog {
    /// Decides on `CREATE STREAM`. Its table gets `new_id`, and so does its first producer.
    pub(super) fn create_stream(
        &self,
        stream: &sql::Stream,
        if_not_exists: bool,
        new_id: Uuid,
        draft: &mut Draft,
    ) -> Result<String, Error> {
        let (name, mut inputs) = (&stream.name, stream.query.plan.tables());
        inputs.sort_by_key(|table| table.id);
        inputs.dedup();
        if let Some(known) = self.schema.named(name) {
            return match self.streams.contains_key(&known.id) {
                false => Err(Error::TableExists(name.clone())),
                true if if_not_exists => Ok(format!("stream {name} already exists")),
                true if self.upstream(inputs.iter().map(|it| it.id)).contains(&known.id) => {
                    Err(Error::Cycle(name.clone()))
                }
                true => Err(Error::StreamExists(name.clone())),
            };
        }
        let shape = Shape::new(new_id, stream)?;
        Error::check_limit(self.streams.len() + 1, self.limits.streams, "streams in a grid")?;
        let others: usize = self.streams.values().map(|it| it.definition.sql.len()).sum();
        let what = "bytes in all streams' queries";
        Error::check_limit(others + shape.sql.len(), self.limits.stream_bytes, what)?;
        let node = self.choose_node(stream.node.as_deref())?;

        self.define(&shape.table, "created", draft)?;
        let input = |table: &Table| peer::StreamInput {
            table: table.id.into(),
            columns: table.columns.len() as u32,
            forever: table.options.retention == Duration::MAX,
        };
        let definition = peer::Stream {
            table: new_id.into(),
            sql: shape.sql.clone(),
            inputs: inputs.into_iter().map(|table| input(table)).collect(),
            producer: Vec::new(),
            start: if stream.from_now { Start::Now } else { Start::Earliest }.into(),
            lag: shape.lag,
            partitions: stream.partitions.unwrap_or(0),
            origin: Vec::new(),
        };
        if let Some(count) = stream.partitions {
            draft.put(
                Key::Stream(new_id),
                Record::Stream(CatalogStream { stream: Some(definition) }),
            );
            let nodes = self.create_partitions(&shape.table, count, draft)?;
            let [partitions, nodes] = [(count as usize, "partition"), (nodes, "node")]
                .map(|(n, noun)| format!("{n} {noun}{}", if n == 1 { "" } else { "s" }));
            let summary = shape.summary();
            return Ok(format!("created stream {name} in {partitions} on {nodes}, with {summary}"));
        }
        self.place_stream(definition, &shape.table, node, new_id, draft)?;
        Ok(format!("created stream {name} on node {node}, with {}", shape.summary()))
    }

    /// Decides that a stream is to run on `node`, through a new producer.
    fn place_stream(
        &self,
        definition: peer::Stream,
        table: &Table,
        node: &str,
        producer: Uuid,
        draft: &mut Draft,
    ) -> Result<(), Error> {
        let identity = streamgrid_stream::Producer {
            id: producer,
            name: table.name.clone(),
            view: Condition::always(),
            node: node.to_owned(),
            born: draft.marks.revision,
        };
        self.add_producer(identity, table.id, "TRUE".into(), String::new(), draft)?;
        let stream = Some(peer::Stream { producer: producer.into(), ..definition });
        draft.put(Key::Stream(table.id), Record::Stream(CatalogStream { stream }));
        Ok(())
    }

    pub(super) fn drop_stream(
        &self,
        name: &str,
        table: Option<&Table>,
        if_exists: bool,
        draft: &mut Draft,
    ) -> Result<String, Error> {
        match table {
            Some(table) if self.streams.contains_key(&table.id) => {
                self.check_unread(table)?;
                // While it still has its producer, which tells what node to tell.
                draft.delete(Key::Stream(table.id));
                self.drop_partitions(table.id, draft);
                self.drop_table(table, draft);
                Ok(format!("dropped stream {}", table.name))
            }
            Some(table) => Err(Error::NotAStream(table.name.clone())),
            None if if_exists => Ok(format!("there is no stream {name}")),
            None => Err(Error::unknown("stream", name, self.named_streams().map(|(name, _)| name))),
        }
    }

    /// Refuses to do something to a stream's table, with a word on what to do `instead`.
    pub(super) fn check_no_stream(
        &self,
        table: &Table,
        instead: &'static str,
    ) -> Result<(), Error> {
        match self.streams.contains_key(&table.id) {
            true => Err(Error::IsAStream { name: table.name.clone(), instead }),
            false => Ok(()),
        }
    }

    /// Refuses to drop a table that a stream reads.
    pub(super) fn check_unread(&self, table: &Table) -> Result<(), Error> {
        let readers = self.named_streams().filter(|(_, stream)| stream.inputs.contains(&table.id));
        match Vec::from_iter(readers.map(|(name, _)| name)) {
            readers if readers.is_empty() => Ok(()),
            readers => Err(Error::InUse { table: table.name.clone(), readers: readers.join(", ") }),
        }
    }

    /// These tables, and all that they are derived from.
    fn upstream(&self, tables: impl Iterator<Item = Uuid>) -> BTreeSet<Uuid> {
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(tables));
        while let Some(table) = pending.pop() {
            if found.insert(table) {
                pending.extend(self.streams.get(&table).into_iter().flat_map(|it| &it.inputs));
            }
        }
        found
    }

    /// Finds other nodes for the streams whose producers were removed with theirs.
    pub(super) fn tend_streams(&self, mut new_id: impl FnMut() -> Uuid, draft: &mut Draft) {
        let mut loads = None;
        let is_homeless = |it: &Stream| it.producer.is_some() && self.node_of(it).is_none();
        for (&id, stream) in self.streams.iter().filter(|(_, it)| is_homeless(it)) {
            if let Some(table) = self.schema.get(id)
                && let Some(to) = loads.get_or_insert_with(|| self.loads()).pick()
            {
                let start = Start::AfterLoss.into();
                let definition = peer::Stream { start, ..stream.definition.clone() };
                // Past a limit on producers, it waits for room.
                if self.place_stream(definition, table, to, new_id(), draft).is_ok() {
                    tracing::info!(stream = table.name, to, "moving");
                }
            }
        }
    }

    pub(super) fn put_stream(&mut self, record: CatalogStream) -> Result<(), Error> {
        let definition = record.stream.ok_or(Malformed("the stream is missing"))?;
        let id = self.table(&definition.table)?.id;
        let producer =
            (definition.partitions == 0).then(|| decode_id(&definition.producer)).transpose()?;
        let inputs = definition.inputs.iter().map(|input| Ok(self.table(&input.table)?.id));
        let inputs = inputs.collect::<Result<_, Error>>()?;
        let stream = Stream { definition, inputs, producer, status: Default::default() };
        self.reassign(id, &stream);
        self.streams.insert(id, stream);
        Ok(())
    }

    pub(super) fn delete_stream(&mut self, id: Uuid) {
        if let Some(stream) = self.streams.remove(&id) {
            self.reassign(id, &stream);
        }
    }

    fn reassign(&mut self, id: Uuid, stream: &Stream) {
        let nodes = self.seated(Some(id)).cloned().chain(self.node_of(stream).map(str::to_owned));
        for node in BTreeSet::from_iter(nodes) {
            self.post(&node, |outbox| outbox.assignment = true);
        }
    }

    pub(super) fn node_of(&self, stream: &Stream) -> Option<&str> {
        Some(&self.producers.get(&stream.producer?)?.identity.node)
    }

    pub(super) fn streams_on(&self, node: &str) -> Vec<peer::Stream> {
        let seated = BTreeSet::from_iter(self.partitions_on(node).map(|it| &it.table));
        let hosted = self.streams.values().filter(|stream| {
            self.node_of(stream) == Some(node) || seated.contains(&stream.definition.table)
        });
        hosted.map(|stream| stream.definition.clone()).collect()
    }

    /// Forgets what a node has said of its streams, as it begins a session.
    pub(super) fn reset_streams(&mut self, node: &str) {
        for stream in self.streams.values_mut() {
            let producer = stream.producer.and_then(|id| self.producers.get(&id));
            if producer.is_some_and(|it| it.identity.node == node) {
                stream.status = Default::default();
            }
        }
    }

    pub(super) fn note_stream(
        &mut self,
        node: &str,
        status: peer::StreamStatus,
    ) -> Result<(), Malformed> {
        let id = decode_id(&status.table)?;
        if self.streams.get(&id).is_some_and(|stream| self.node_of(stream) == Some(node)) {
            let [cause, last_gap] = [&status.cause, &status.last_gap].map(|it| abridged(it));
            let status = peer::StreamStatus { cause, last_gap, ..status };
            self.streams.entry(id).and_modify(|stream| stream.status = status);
        }
        Ok(())
    }

    /// In the order of their names.
    fn named_streams(&self) -> impl Iterator<Item = (&str, &Stream)> {
        self.schema.iter().filter_map(|table| Some((&*table.name, self.streams.get(&table.id)?)))
    }
}

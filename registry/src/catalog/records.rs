//! The catalog as records: drafts of changes, and how records are applied.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use prost::Message;
use streamgrid_model::{
    Table, Timestamp,
    wire::{Malformed, decode_id},
};
use streamgrid_proto::store::{CatalogMarks, CatalogRecord, catalog_record::Record};
use uuid::Uuid;

use super::{Catalog, Producer};
use crate::{error::Error, store::Write};

/// More revisions than pass between two writes, which do not record those in between.
const LEAP: u64 = 1 << 32;

#[derive(Debug)]
pub(super) enum Key {
    Marks,
    Table(Uuid),
    Drop(u64),
    Node(String),
    Republisher(Uuid),
    Producer(Uuid),
    Departure(u64),
    Stream(Uuid),
    Token(String),
    Partition(Uuid),
}

impl Key {
    fn encode(&self) -> Vec<u8> {
        let key = |kind: u8, rest: &[u8]| [&[kind], rest].concat();
        match self {
            Self::Marks => key(1, &[]),
            Self::Table(id) => key(2, id.as_bytes()),
            Self::Drop(number) => key(3, &number.to_be_bytes()),
            Self::Node(name) => key(4, name.as_bytes()),
            Self::Republisher(id) => key(5, id.as_bytes()),
            Self::Producer(id) => key(6, id.as_bytes()),
            Self::Departure(number) => key(7, &number.to_be_bytes()),
            Self::Stream(table) => key(8, table.as_bytes()),
            Self::Token(name) => key(9, name.as_bytes()),
            Self::Partition(producer) => key(10, producer.as_bytes()),
        }
    }
}

/// Changes that are decided, and not yet stored or applied.
///
/// Any number of registrations and retirements can share one. Other decisions need their own.
#[derive(Debug, Default)]
pub(crate) struct Draft {
    edits: Vec<(Key, Option<CatalogRecord>)>,
    pub(super) marks: CatalogMarks,
    /// The producers that it adds, by table and name.
    pub(super) born: HashMap<(Uuid, String), Producer>,
    /// How many those are on each node, and their bytes.
    pub(super) added: HashMap<String, (usize, usize)>,
    pub(super) departed: HashSet<Uuid>,
}

impl Draft {
    pub(crate) fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    /// What has to be stored before it is applied.
    pub(crate) fn writes(&self) -> Vec<Write> {
        let marks = CatalogRecord { record: Some(Record::Marks(self.marks)) };
        let edits = self.edits.iter().map(|(key, record)| (key, record.as_ref()));
        let all = edits.chain([(&Key::Marks, Some(&marks))]);
        all.map(|(key, record)| (key.encode(), record.map(Message::encode_to_vec))).collect()
    }

    pub(super) fn put(&mut self, key: Key, record: Record) {
        self.edits.push((key, Some(CatalogRecord { record: Some(record) })));
    }

    pub(super) fn delete(&mut self, key: Key) {
        self.edits.push((key, None));
    }
}

impl Catalog {
    pub(crate) fn draft(&self) -> Draft {
        let (revision, incarnation) = (self.revision + 1, self.forgotten_incarnation);
        Draft { marks: CatalogMarks { revision, incarnation }, ..Draft::default() }
    }

    /// Makes the changes of a draft that has been stored.
    pub(crate) fn apply(&mut self, draft: Draft) {
        self.put_marks(draft.marks);
        for (key, record) in draft.edits {
            match record.map(|record| self.put(record)) {
                Some(Ok(())) => {}
                Some(Err(error)) => tracing::error!(?key, %error, "a new record does not fit"),
                None => self.delete(key),
            }
        }
    }

    /// Takes in a stored value. They must come in the order of their keys.
    pub(crate) fn load(&mut self, value: &[u8]) -> Result<(), Error> {
        self.put(CatalogRecord::decode(value).map_err(|_| Malformed("a record is not protobuf"))?)
    }

    /// Ends the loading.
    ///
    /// Revisions go on from the clock, in nanoseconds, which they never overtake. So they do not go back
    /// even if the records are an old copy, or gone. If the clock has gone back, the records serve.
    pub(crate) fn start(&mut self, now: Timestamp) {
        let clock = now.as_nanos().max(0).cast_unsigned();
        self.revision = if clock > self.revision { clock } else { self.revision + LEAP };
        self.started = true;
        self.plan_republishers();
        self.grant_grace();
    }

    fn put(&mut self, record: CatalogRecord) -> Result<(), Error> {
        match record.record.ok_or(Malformed("a record is of no known kind"))? {
            Record::Marks(marks) => self.put_marks(marks),
            Record::Table(table) => self.put_table(Arc::new(Table::try_from(&table)?)),
            Record::Drop(drop) => _ = self.dropped.insert(drop.number, decode_id(&drop.table)?),
            Record::Node(start) => self.put_node(start),
            Record::Republisher(republisher) => self.put_republisher(republisher)?,
            Record::Producer(producer) => self.put_producer(producer)?,
            Record::Departure(departure) => self.put_departure(departure)?,
            Record::Stream(stream) => self.put_stream(stream)?,
            Record::Token(token) => self.put_token(token)?,
            Record::Partition(partition) => self.put_partition(partition)?,
        }
        Ok(())
    }

    fn put_marks(&mut self, marks: CatalogMarks) {
        self.revision = self.revision.max(marks.revision);
        self.forgotten_incarnation = marks.incarnation;
    }

    fn delete(&mut self, key: Key) {
        match key {
            Key::Table(id) => self.delete_table(id),
            Key::Drop(number) => _ = self.dropped.remove(&number),
            Key::Node(name) => self.delete_node(&name),
            Key::Republisher(id) => self.delete_republisher(id),
            Key::Producer(id) => self.delete_producer(id),
            Key::Stream(table) => self.delete_stream(table),
            Key::Token(name) => self.delete_token(&name),
            Key::Partition(id) => self.delete_partition(id),
            // Departures make way for later ones by themselves.
            Key::Departure(_) | Key::Marks => {}
        }
    }
}

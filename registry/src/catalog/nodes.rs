//! Nodes and their incarnations.

use std::collections::{BTreeSet, HashSet};

use streamgrid_model::wire::{Malformed, decode_id};
use streamgrid_proto::{
    peer,
    store::{CatalogNode, catalog_record::Record},
};
use uuid::Uuid;

use super::{Catalog, Draft, outbox::Session, records::Key};
use crate::error::Error;

/// More than a host name and a port can take.
const MAX_ADDRESS_BYTES: usize = 512;

const MAX_FUNCTIONS: usize = 1_000;

#[derive(Debug, Default)]
pub(super) struct Node {
    pub(super) start: CatalogNode,
    /// It has confirmed its incarnation, whether or not that is stored yet.
    pub(super) confirmed: bool,
    /// The tick at which its lease ends. The lease outlives a broken session.
    pub(super) lease: Option<u64>,
    pub(super) session: Option<Session>,
    pub(super) producers: BTreeSet<Uuid>,
    /// What its producers take up in an update.
    pub(super) bytes: usize,
    pub(super) consumers: BTreeSet<Uuid>,
    /// Its own, as of its last session.
    pub(super) functions: Vec<peer::Signature>,
}

/// The first report of a session, which states all that the node runs.
#[derive(Debug)]
pub(crate) struct Arrival {
    pub(super) hello: peer::Hello,
    pub(super) running: HashSet<Uuid>,
    pub(super) report: peer::Report,
    /// The hash of the token that it has come with, if any.
    pub(crate) token: Vec<u8>,
}

impl Arrival {
    pub(crate) fn new(mut report: peer::Report) -> Result<Self, Error> {
        let hello = report.hello.take().ok_or(Malformed("a session must begin with a hello"))?;
        decode_id(&hello.instance)?;
        Error::check_name(&hello.name)?;
        if hello.name.starts_with(streamgrid_stream::Producer::MOVING) {
            return Err(Malformed("a node's name cannot begin with the word partition").into());
        }
        Error::check_limit(hello.address.len(), MAX_ADDRESS_BYTES, "bytes in a node's address")?;
        Error::check_limit(hello.functions.len(), MAX_FUNCTIONS, "functions of a node")?;
        // Both come from clocks, and have to leave room for counting on.
        if i64::try_from(hello.incarnation.max(hello.applied)).is_err() {
            return Err(Malformed("a revision or incarnation is out of range").into());
        }
        let running = report.subscribers.iter().map(|subscriber| decode_id(&subscriber.id));
        Ok(Self { hello, running: running.collect::<Result<_, _>>()?, report, token: Vec::new() })
    }
}

impl Catalog {
    /// Decides whether to take a node in, and with which incarnation. One that is on record as it is
    /// costs no write.
    pub(crate) fn admit(&self, arrival: &Arrival, draft: &mut Draft) -> Result<(), Error> {
        let peer::Hello { name, address, instance, returning, .. } = arrival.hello.clone();
        let asked = arrival.hello.incarnation;
        let known = self.nodes.get(&name);
        let (incarnation, previous_incarnation) = match known {
            Some(Node { start, .. }) if start.instance == instance => {
                (start.incarnation, start.previous_incarnation)
            }
            Some(known) if returning && asked <= known.start.incarnation => {
                return Err(Error::NodeReplaced(name));
            }
            Some(Node { session: Some(_), start, .. }) if !returning => {
                return Err(Error::NodeExists { name, address: start.address.clone() });
            }
            // A new start, or one that records restored from an older copy have not heard of.
            Some(Node { start, confirmed, .. }) => {
                let previous =
                    if *confirmed { start.incarnation } else { start.previous_incarnation };
                (asked.max(start.incarnation.saturating_add(1)), previous)
            }
            None => {
                Error::check_limit(self.nodes.len() + 1, self.limits.nodes, "nodes in a grid")?;
                let least =
                    if returning { 0 } else { self.forgotten_incarnation.saturating_add(1) };
                (asked.max(least), 0)
            }
        };
        let confirmed = (returning && arrival.hello.applied > 0)
            || known.is_some_and(|known| known.confirmed && known.start.instance == instance);
        let token = arrival.token.clone();
        let start = CatalogNode {
            name,
            address,
            instance,
            incarnation,
            confirmed,
            previous_incarnation,
            token,
        };
        if known.is_none_or(|known| known.start != start) {
            draft.put(Key::Node(start.name.clone()), Record::Node(start));
        }
        Ok(())
    }

    /// Stores confirmations, and forgets the nodes that have no lease and that no publisher waits for.
    pub(super) fn tend_nodes(&self, draft: &mut Draft) {
        let hosts = self.republishers.values().map(|known| &known.node).chain(self.seated(None));
        let hosts = HashSet::<_>::from_iter(hosts);
        for (name, node) in &self.nodes {
            if node.lease.is_none() && node.producers.is_empty() && !hosts.contains(name) {
                node.forget(draft);
            } else if node.confirmed && !node.start.confirmed {
                let start = CatalogNode { confirmed: true, ..node.start.clone() };
                draft.put(Key::Node(name.clone()), Record::Node(start));
            }
        }
    }

    pub(super) fn put_node(&mut self, start: CatalogNode) {
        let node = self.nodes.entry(start.name.clone()).or_default();
        let has_moved = node.start.address != start.address || node.start.token != start.token;
        if node.start.instance != start.instance {
            (node.confirmed, node.session) = (false, None);
        }
        node.confirmed |= start.confirmed;
        node.start = start;
        if has_moved {
            self.broadcast(|outbox| outbox.directory = true);
        }
    }

    pub(super) fn delete_node(&mut self, name: &str) {
        self.nodes.remove(name);
        self.broadcast(|outbox| outbox.directory = true);
    }

    pub(super) fn unknown_node(&self, name: &str) -> Error {
        Error::unknown("node", name, self.nodes.keys().map(String::as_str))
    }
}

impl Node {
    pub(super) fn forget(&self, draft: &mut Draft) {
        draft.marks.incarnation = draft.marks.incarnation.max(self.start.incarnation);
        draft.delete(Key::Node(self.start.name.clone()));
    }
}

//! Nodes, their sessions and their leases.

use std::collections::HashSet;

use streamgrid_model::wire::{Malformed, decode_id};
use streamgrid_proto::peer;
use uuid::Uuid;

use super::{Catalog, LEASE, outbox::Session};
use crate::error::Error;

#[derive(Debug, Default)]
pub(super) struct Node {
    pub(super) address: String,
    /// Tells one start of the node from another.
    pub(super) instance: Uuid,
    pub(super) incarnation: u64,
    /// The tick at which its lease ends. The lease outlives a broken session.
    pub(super) lease: Option<u64>,
    pub(super) session: Option<Session>,
}

/// Names one session of one node. What comes through an older session is ignored.
#[derive(Clone, Debug)]
pub(crate) struct SessionId {
    pub(crate) node: String,
    number: u64,
}

impl Catalog {
    /// Begins a session with the first report of a node, which states all that it runs.
    pub(crate) fn attach(&mut self, mut report: peer::Report) -> Result<SessionId, Error> {
        let hello = report.hello.take().ok_or(Malformed("a session must begin with a hello"))?;
        let (name, instance) = (hello.name, decode_id(&hello.instance)?);
        Error::check_name(&name)?;
        let running = report.subscribers.iter().map(|subscriber| decode_id(&subscriber.id));
        let running = running.collect::<Result<HashSet<_>, _>>()?;

        let mut incarnation = hello.incarnation;
        match self.nodes.get(&name) {
            Some(known) if known.instance == instance => incarnation = known.incarnation,
            Some(_) if hello.returning => return Err(Error::NodeReplaced(name)),
            Some(Node { session: Some(_), address, .. }) => {
                return Err(Error::NodeExists { name, address: address.clone() });
            }
            Some(earlier) => incarnation = incarnation.max(earlier.incarnation.saturating_add(1)),
            None => {}
        }
        self.suspend_subscribers(&name, &running);

        self.revision += 1;
        let id = SessionId { node: name.clone(), number: self.revision };
        let told = if hello.returning { hello.applied } else { self.revision };
        let session = Some(Session::new(id.number, told));
        let node = Node { address: hello.address, instance, incarnation, lease: None, session };
        self.nodes.insert(name.clone(), node);
        self.broadcast(|outbox| outbox.directory = true);

        let producers =
            self.producers.iter().filter(|(_, producer)| producer.identity.node == name);
        let producers = producers.map(|(&id, _)| id).collect();
        let republishers =
            self.republishers.iter().filter(|(_, republisher)| republisher.node == name);
        let plans = republishers.map(|(&id, _)| id).chain(running).map(|id| (id, None)).collect();
        self.post(&name, |outbox| {
            (outbox.first, outbox.assignment) = (true, true);
            (outbox.producers, outbox.plans) = (producers, plans);
        });
        self.report(&id, report)?;
        Ok(id)
    }

    /// Takes in a report, which renews the node's lease.
    pub(crate) fn report(&mut self, id: &SessionId, report: peer::Report) -> Result<(), Error> {
        let lease = self.after(LEASE);
        let Some(session) = self.session_mut(id) else {
            return Err(Error::NodeAway(id.node.clone()));
        };
        session.applied = report.applied;
        if let Some(poll) = report.poll {
            session.poll = poll;
        }
        self.nodes.entry(id.node.clone()).and_modify(|node| node.lease = Some(lease));
        for subscriber in report.subscribers {
            self.update_subscriber(&id.node, subscriber)?;
        }
        for ended in report.ended {
            self.remove_consumer(decode_id(&ended)?);
        }
        if report.leaving {
            self.end_lease(&id.node);
        }
        self.finish_removals();
        Ok(())
    }

    /// Ends a session whose connection has closed.
    pub(crate) fn detach(&mut self, id: &SessionId) {
        if let Some(node) = self.nodes.get_mut(&id.node) {
            node.session.take_if(|session| session.number == id.number);
        }
    }

    /// Ends every session, as the registry stops.
    pub(crate) fn detach_all(&mut self) {
        self.nodes.values_mut().for_each(|node| node.session = None);
    }

    pub(super) fn session_mut(&mut self, id: &SessionId) -> Option<&mut Session> {
        self.nodes.get_mut(&id.node)?.session.as_mut().filter(|session| session.number == id.number)
    }

    pub(super) fn is_alive(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| node.lease.is_some())
    }

    pub(super) fn expire_leases(&mut self) {
        let expired =
            self.nodes.iter().filter(|(_, node)| node.lease.is_some_and(|end| end <= self.ticks));
        for name in Vec::from_iter(expired.map(|(name, _)| name.clone())) {
            tracing::warn!(node = name, "the lease has ended");
            self.end_lease(&name);
        }
    }

    /// Its producers stay in the plans: their rows are still wanted, and their absence is reported.
    fn end_lease(&mut self, name: &str) {
        if let Some(node) = self.nodes.get_mut(name) {
            (node.lease, node.session) = (None, None);
        }
        self.suspend_subscribers(name, &HashSet::new());
    }

    /// Forgets the nodes that have no lease and that no publisher is waiting for.
    pub(super) fn forget_empty_nodes(&mut self) {
        if self.nodes.values().all(|node| node.lease.is_some()) {
            return;
        }
        let producers = self.producers.values().map(|producer| &producer.identity.node);
        let hosts: HashSet<_> =
            producers.chain(self.republishers.values().map(|r| &r.node)).collect();
        let before = self.nodes.len();
        self.nodes.retain(|name, node| node.lease.is_some() || hosts.contains(name));
        if self.nodes.len() < before {
            self.broadcast(|outbox| outbox.directory = true);
        }
    }
}

//! Nodes' sessions and leases. None of this is stored.

use std::{collections::HashSet, time::Duration};

use streamgrid_model::wire::decode_id;
use streamgrid_proto::peer;

use super::{Arrival, Catalog, LEASE, outbox::Session};
use crate::error::Error;

/// The lease of every node when the registry starts. It is longer than others, since a node may have to
/// give up on a silent connection before it dials again.
pub(super) const GRACE: Duration = LEASE.saturating_mul(2);

/// Names one session of one node. What comes through an older session is ignored.
#[derive(Clone, Debug)]
pub(crate) struct SessionId {
    pub(crate) node: String,
    number: u64,
}

impl Catalog {
    /// Begins the session of a node that has just been [admitted](Self::admit).
    pub(crate) fn attach(&mut self, arrival: Arrival) -> Result<SessionId, Error> {
        let Arrival { hello, running, report, .. } = arrival;
        let name = hello.name;
        self.suspend_subscribers(&name, &running);
        self.reset_streams(&name);
        self.reset_partitions(&name);

        // If the records are gone and the clock has gone back too, only nodes know how far revisions got.
        self.revision = self.revision.max(hello.applied) + 1;
        let id = SessionId { node: name.clone(), number: self.revision };
        let told = if hello.returning { hello.applied } else { self.revision };
        let node = self.nodes.get_mut(&name).ok_or_else(|| Error::NodeAway(name.clone()))?;
        node.session = Some(Session::new(id.number, told));
        node.functions = hello.functions;

        let producers = node.producers.clone();
        let republishers =
            self.republishers.iter().filter(|(_, republisher)| republisher.node == name);
        let plans = republishers.map(|(&id, _)| id).chain(running).map(|id| (id, None)).collect();
        self.post(&name, |outbox| {
            (outbox.first, outbox.directory) = (true, true);
            (outbox.assignment, outbox.tokens) = (true, true);
            (outbox.producers, outbox.plans) = (producers, plans);
        });
        self.report(&id, report).inspect_err(|_| self.detach(&id))?;
        Ok(id)
    }

    /// Takes in a report, which renews the node's lease.
    pub(crate) fn report(&mut self, id: &SessionId, report: peer::Report) -> Result<(), Error> {
        let (lease, roll_call) = (self.after(LEASE), self.roll_call);
        let Some(session) = self.session_mut(id) else {
            return Err(Error::NodeAway(id.node.clone()));
        };
        let answers_roll_call = session.applied < roll_call && roll_call <= report.applied;
        session.applied = report.applied;
        if let Some(poll) = report.poll {
            session.poll = poll;
        }
        if let Some(node) = self.nodes.get_mut(&id.node) {
            node.lease = Some(lease);
            if report.applied >= id.number && !node.confirmed {
                (node.confirmed, self.hurried) = (true, true);
            }
        }
        // Those that have ended go first, to make room.
        for ended in report.ended {
            self.remove_consumer(decode_id(&ended)?);
        }
        for subscriber in report.subscribers {
            self.update_subscriber(&id.node, subscriber)?;
        }
        for status in report.streams {
            self.note_stream(&id.node, status)?;
        }
        for status in report.partitions {
            self.note_partition(&id.node, status)?;
        }
        if report.leaving {
            self.end_lease(&id.node);
        }
        self.hurried |= answers_roll_call || !self.stopping.is_empty();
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

    pub(super) fn grant_grace(&mut self) {
        let lease = self.after(GRACE);
        self.nodes.values_mut().for_each(|node| node.lease = Some(lease));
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
        self.call_roll(name);
        self.hurried = true;
    }
}

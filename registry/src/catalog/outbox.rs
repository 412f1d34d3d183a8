//! What each node has yet to be told.
//!
//! An outbox lists what has changed, not how, and an update is made from the catalog as it is when
//! the node is ready for one. So a slow node costs no more than a whole update.

use std::{
    collections::{BTreeMap, BTreeSet},
    task::{Context, Poll, Waker},
};

use streamgrid_proto::peer;
use tonic::Status;
use uuid::Uuid;

use super::{Catalog, SessionId};
use crate::planner::Change;

#[derive(Debug, Default)]
pub(super) struct Outbox {
    pub(super) first: bool,
    pub(super) directory: bool,
    pub(super) tokens: bool,
    pub(super) assignment: bool,
    pub(super) producers: BTreeSet<Uuid>,
    pub(super) removed: BTreeSet<Uuid>,
    pub(super) refused: BTreeMap<Uuid, Status>,
    /// By subscriber: the sources whose legs have changed, or `None` for the whole plan.
    pub(super) plans: BTreeMap<Uuid, Option<BTreeSet<Uuid>>>,
    pub(super) poll: u64,
}

/// A node's connection.
#[derive(Debug, Default)]
pub(super) struct Session {
    /// Tells it from the node's other sessions.
    pub(super) number: u64,
    pub(super) outbox: Option<Outbox>,
    waker: Option<Waker>,
    /// The revision of the last change that concerned the node.
    owed: u64,
    /// The revision of the last update that it was sent.
    pub(super) told: u64,
    pub(super) applied: u64,
    /// The node's counters, as last polled.
    pub(super) poll: peer::Poll,
}

impl Session {
    pub(super) fn new(number: u64, told: u64) -> Self {
        let poll = peer::Poll::default();
        Self { number, outbox: None, waker: None, owed: 0, told, applied: 0, poll }
    }

    fn post(&mut self, revision: u64, note: impl FnOnce(&mut Outbox)) {
        note(self.outbox.get_or_insert_default());
        self.owed = revision;
        self.wake();
    }

    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// The stream of updates has to learn that its session is over.
impl Drop for Session {
    fn drop(&mut self) {
        self.wake();
    }
}

impl Catalog {
    /// Notes a change for one node. One that is away is told everything when it returns.
    pub(super) fn post(&mut self, node: &str, note: impl FnOnce(&mut Outbox)) {
        self.revision += 1;
        if let Some(session) = self.nodes.get_mut(node).and_then(|node| node.session.as_mut()) {
            session.post(self.revision, note);
        }
    }

    pub(super) fn broadcast(&mut self, note: impl Fn(&mut Outbox)) {
        self.revision += 1;
        for session in self.nodes.values_mut().filter_map(|node| node.session.as_mut()) {
            session.post(self.revision, &note);
        }
    }

    pub(super) fn post_changes(&mut self, changes: Vec<Change>) {
        for Change { subscriber, source } in changes {
            let Some(node) = self.subscriber(subscriber).map(|(_, node)| node.to_owned()) else {
                continue;
            };
            self.post(&node, |outbox| {
                if let Some(sources) =
                    outbox.plans.entry(subscriber).or_insert(Some(BTreeSet::new()))
                {
                    sources.insert(source);
                }
            });
        }
    }

    /// Whether every attached node has acted on the changes up to `revision`.
    pub(crate) fn has_settled(&self, revision: u64) -> bool {
        self.sessions().all(|session| session.applied >= session.owed.min(revision))
    }

    /// The nodes that have not, be they attached or not.
    pub(crate) fn unsettled(&self, revision: u64) -> Vec<String> {
        let is_behind = |session: &Session| session.applied < session.owed.min(revision);
        let nodes =
            self.nodes.iter().filter(|(_, node)| node.session.as_ref().is_none_or(is_behind));
        nodes.map(|(name, _)| name.clone()).collect()
    }

    /// Asks every node for its counters, and returns the number of the poll.
    pub(crate) fn begin_poll(&mut self) -> u64 {
        let poll = self.revision + 1;
        self.broadcast(|outbox| outbox.poll = poll);
        poll
    }

    pub(crate) fn has_answers(&self, poll: u64) -> bool {
        self.sessions().all(|session| session.poll.id >= poll)
    }

    pub(super) fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.nodes.values().filter_map(|node| node.session.as_ref())
    }

    /// Ready once there is an update for a node, or its session is over.
    pub(crate) fn poll_news(&mut self, id: &SessionId, context: &Context<'_>) -> Poll<()> {
        match self.session_mut(id) {
            Some(session) if session.outbox.is_none() => {
                session.waker = Some(context.waker().clone());
                Poll::Pending
            }
            _ => Poll::Ready(()),
        }
    }
}

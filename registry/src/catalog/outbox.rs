//! What each node has yet to be told.
//!
//! An outbox lists what has changed, not how, and an update is made from the catalog as it is when
//! the node is ready for one. So a slow node costs no more than a whole update.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    task::{Context, Poll, Waker},
};

use streamgrid_proto::peer;
use tonic::Status;
use uuid::Uuid;

use super::{Catalog, Producer, SessionId};
use crate::planner::{Change, Leg};

#[derive(Debug, Default)]
pub(super) struct Outbox {
    pub(super) first: bool,
    pub(super) directory: bool,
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
    outbox: Option<Outbox>,
    waker: Option<Waker>,
    /// The revision of the last change that concerned the node.
    owed: u64,
    /// The revision of the last update that it was sent.
    told: u64,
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

    /// The next update for a node, or `None` if its session is over.
    pub(crate) fn take_update(&mut self, id: &SessionId) -> Option<peer::Update> {
        let revision = self.revision;
        let session = self.session_mut(id)?;
        let outbox = session.outbox.take().unwrap_or_default();
        let told = mem::replace(&mut session.told, revision);
        let (departures, departures_forgotten) = self.departures.since(told);
        let start = outbox.first.then(|| &self.nodes[&id.node].start);
        let producers = outbox.producers.iter().filter_map(|id| self.producers.get(id));
        let plans =
            outbox.plans.into_iter().filter_map(|(id, sources)| self.plan_update(id, sources));
        let refused = outbox.refused.into_iter().map(|(id, why)| peer::RefusedConsumer {
            id: id.into(),
            code: why.code().into(),
            message: why.message().into(),
        });
        Some(peer::Update {
            revision,
            incarnation: start.map(|start| start.incarnation),
            previous_incarnation: start.map_or(0, |start| start.previous_incarnation),
            directory: outbox.directory.then(|| self.directory()),
            assignment: outbox.assignment.then(|| self.assignment(&id.node)),
            producers: producers.map(Producer::hosted).collect(),
            removed: outbox.removed.into_iter().map(Into::into).collect(),
            departures,
            departures_forgotten,
            plans: plans.collect(),
            refused: refused.collect(),
            poll: outbox.poll,
        })
    }

    fn directory(&self) -> peer::Directory {
        let addresses =
            self.nodes.iter().map(|(name, node)| (name.clone(), node.start.address.clone()));
        peer::Directory {
            tables: self.schema.iter().map(|table| table.as_ref().into()).collect(),
            addresses: addresses.collect(),
            dropped: self.dropped.values().map(|&id| id.into()).collect(),
        }
    }

    fn plan_update(
        &self,
        subscriber: Uuid,
        sources: Option<BTreeSet<Uuid>>,
    ) -> Option<peer::PlanUpdate> {
        let (table, _) = self.subscriber(subscriber)?;
        let plan = self.planners.get(&table)?.plan(subscriber)?;
        let mut update = peer::PlanUpdate {
            subscriber: subscriber.into(),
            whole: sources.is_none(),
            ..Default::default()
        };
        match sources {
            None => update.legs.extend(plan.legs().filter_map(|leg| self.encode_leg(leg))),
            Some(sources) => {
                for source in sources {
                    match plan.leg(source).and_then(|leg| self.encode_leg(leg)) {
                        Some(leg) => update.legs.push(leg),
                        None => update.dropped.push(source.into()),
                    }
                }
            }
        }
        Some(update)
    }

    pub(super) fn encode_leg(&self, leg: &Leg) -> Option<peer::Leg> {
        let source = match self.producers.get(&leg.source) {
            Some(producer) => peer::leg::Source::Producer((&producer.identity).into()),
            None => {
                let republisher = self.republishers.get(&leg.source)?;
                let (name, node) = (republisher.name.clone(), republisher.node.clone());
                peer::leg::Source::Republisher(peer::Republisher {
                    id: leg.source.into(),
                    name,
                    node,
                })
            }
        };
        Some(peer::Leg { source: Some(source), channels: Some((&leg.channels).into()) })
    }
}

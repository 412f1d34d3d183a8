//! What the node has yet to tell the registry.

use std::{collections::BTreeSet, mem};

use parking_lot::Mutex;
use streamgrid_proto::peer;
use streamgrid_stream::now;
use tokio::sync::{Notify, watch};
use uuid::Uuid;

use super::{Host, Role, Seat, Stream, Subscriber};
use crate::data::Store;

#[derive(Debug, Default)]
struct Unsent {
    /// Counts sessions. Only the latest reports.
    session: u64,
    /// Subscribers that have begun, changed or ended.
    subscribers: BTreeSet<Uuid>,
    /// Streams and partitions whose status has changed.
    streams: BTreeSet<Uuid>,
    applied: u64,
    poll: Option<peer::Poll>,
    leaving: bool,
    /// Whether a report is worth sending before the next heartbeat.
    due: bool,
}

/// It lists what has changed, not how, so it cannot outgrow the node's state.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    unsent: Mutex<Unsent>,
    changed: Notify,
    attached: watch::Sender<bool>,
}

impl Outbox {
    fn post(&self, note: impl FnOnce(&mut Unsent)) {
        let mut unsent = self.unsent.lock();
        note(&mut unsent);
        unsent.due = true;
        self.changed.notify_waiters();
    }

    pub(super) fn subscriber_changed(&self, id: Uuid) {
        self.post(|unsent| _ = unsent.subscribers.insert(id));
    }

    /// Unless it is `urgent`, the change waits for the next report.
    pub(super) fn stream_changed(&self, id: Uuid, urgent: bool) {
        self.unsent.lock().streams.insert(id);
        if urgent {
            self.post(|_| {});
        }
    }

    pub(super) fn applied(&self, revision: u64, poll: Option<peer::Poll>) {
        self.post(|unsent| {
            unsent.applied = revision;
            unsent.poll = poll.or(unsent.poll.take());
        });
    }

    pub(super) fn leave(&self) {
        self.post(|unsent| unsent.leaving = true);
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.unsent.lock().leaving
    }

    /// Waits until `session` has something to report, or is over.
    pub(crate) async fn changed(&self, session: u64) {
        let changed = self.changed.notified();
        let idle = {
            let unsent = self.unsent.lock();
            unsent.session == session && !unsent.due
        };
        if idle {
            changed.await;
        }
    }

    pub(crate) fn attach(&self) {
        self.attached.send_replace(true);
    }

    /// Notes that the session has ended, and returns whether the node meant it to.
    pub(crate) fn detach(&self) -> bool {
        self.attached.send_replace(false);
        self.is_leaving()
    }

    pub(crate) fn is_attached(&self) -> bool {
        *self.attached.borrow()
    }

    pub(super) async fn attached(&self) {
        _ = self.attached.subscribe().wait_for(|attached| *attached).await;
    }

    pub(crate) async fn detached(&self) {
        _ = self.attached.subscribe().wait_for(|attached| !attached).await;
    }
}

impl Host {
    /// Begins a session: its number, and a report of all that the node runs.
    pub(crate) fn first_report(&self) -> (u64, peer::Report) {
        let state = self.state.lock();
        let mut unsent = self.outbox.unsent.lock();
        *unsent =
            Unsent { session: unsent.session + 1, leaving: unsent.leaving, ..Unsent::default() };
        let hello = peer::Hello {
            name: self.name.clone(),
            address: self.address.clone(),
            instance: self.instance.into(),
            // The clock tells this start from earlier ones even if the registry has forgotten them.
            incarnation: state.incarnation.unwrap_or_else(|| {
                let last = self.store.as_ref().map_or(0, Store::incarnation);
                now().as_nanos().max(0).cast_unsigned().max(last.saturating_add(1))
            }),
            returning: state.incarnation.is_some(),
            applied: state.revision,
            functions: state.schema.functions().signatures(),
        };
        let subscribers =
            state.subscribers.iter().map(|(&id, subscriber)| describe(id, subscriber)).collect();
        let streams = state.streams.values().map(Stream::status).collect();
        let partitions = state.seats.values().map(Seat::status).collect();
        let report = peer::Report {
            hello: Some(hello),
            subscribers,
            streams,
            partitions,
            ..Default::default()
        };
        (unsent.session, report)
    }

    /// What has changed since the last report, unless `session` is over.
    pub(crate) fn next_report(&self, session: u64) -> Option<peer::Report> {
        let state = self.state.lock();
        let mut unsent = self.outbox.unsent.lock();
        if unsent.session != session {
            return None;
        }
        unsent.due = false;
        let mut report = peer::Report {
            applied: unsent.applied,
            poll: unsent.poll.take(),
            leaving: unsent.leaving,
            ..Default::default()
        };
        for id in mem::take(&mut unsent.subscribers) {
            match state.subscribers.get(&id) {
                Some(subscriber) => report.subscribers.push(describe(id, subscriber)),
                None => report.ended.push(id.into()),
            }
        }
        for id in mem::take(&mut unsent.streams) {
            report.streams.extend(state.streams.get(&id).map(Stream::status));
            report.partitions.extend(state.seats.get(&id).map(Seat::status));
        }
        Some(report)
    }
}

fn describe(id: Uuid, subscriber: &Subscriber) -> peer::Subscriber {
    peer::Subscriber {
        id: id.into(),
        consumer: match &subscriber.role {
            Role::Consumer { description, .. } => Some(description.clone()),
            Role::Shared(shared) => Some(shared.description.clone()),
            Role::Republisher(_) => None,
        },
        open: subscriber.standing.open,
        avoid: subscriber.standing.avoid.iter().map(|&id| id.into()).collect(),
    }
}

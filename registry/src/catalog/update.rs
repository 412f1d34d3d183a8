//! From an outbox to the message that a node is sent.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use prost::Message;
use streamgrid_proto::peer;
use uuid::Uuid;

use super::{Catalog, Producer, SessionId};
use crate::planner::Leg;

impl Catalog {
    /// The next update for a node, or `None` if its session is over.
    pub(crate) fn take_update(&mut self, id: &SessionId) -> Option<peer::Update> {
        let revision = self.revision;
        let session = self.session_mut(id)?;
        let outbox = session.outbox.take().unwrap_or_default();
        let told = mem::replace(&mut session.told, revision);
        let (departures, departures_forgotten) = self.departures.since(told);
        let start = outbox.first.then(|| &self.nodes[&id.node].start);
        let producers = outbox.producers.iter().filter_map(|id| self.producers.get(id));
        let refused = outbox.refused.into_iter().map(|(id, why)| peer::RefusedConsumer {
            id: id.into(),
            code: why.code().into(),
            message: why.message().into(),
        });
        let mut update = peer::Update {
            revision,
            incarnation: start.map(|start| start.incarnation),
            previous_incarnation: start.map_or(0, |start| start.previous_incarnation),
            directory: outbox.directory.then(|| self.directory()),
            assignment: outbox.assignment.then(|| self.assignment(&id.node)),
            producers: producers.map(Producer::hosted).collect(),
            removed: outbox.removed.into_iter().map(Into::into).collect(),
            departures,
            departures_forgotten,
            plans: Vec::new(),
            refused: refused.collect(),
            poll: outbox.poll,
            tokens: outbox
                .tokens
                .then(|| peer::Tokens { tokens: self.tokens.values().cloned().collect() }),
        };

        let mut room = self.limits.update_bytes.saturating_sub(update.encoded_len());
        let mut unsent = BTreeMap::new();
        for (subscriber, sources) in outbox.plans {
            if room == 0 {
                unsent.insert(subscriber, sources);
            } else if let Some((plan, later)) = self.plan_update(subscriber, sources, &mut room) {
                update.plans.push(plan);
                unsent.extend((!later.is_empty()).then_some((subscriber, Some(later))));
            }
        }
        if !unsent.is_empty() {
            self.post(&id.node, |outbox| outbox.plans = unsent);
        }
        Some(update)
    }

    fn directory(&self) -> peer::Directory {
        let addresses =
            self.nodes.iter().map(|(name, node)| (name.clone(), node.start.address.clone()));
        let tokens = self.nodes.iter().filter(|(_, node)| !node.start.token.is_empty());
        peer::Directory {
            tables: self.schema.iter().map(|table| table.as_ref().into()).collect(),
            addresses: addresses.collect(),
            tokens: tokens.map(|(name, node)| (name.clone(), node.start.token.clone())).collect(),
            homes: self.homes(),
            dropped: self.dropped.values().map(|&id| id.into()).collect(),
        }
    }

    /// The legs that fit into `room`, and the sources of the others. Those count as dropped until they
    /// follow, so that a node never holds legs of two plans, which might overlap.
    fn plan_update(
        &self,
        subscriber: Uuid,
        sources: Option<BTreeSet<Uuid>>,
        room: &mut usize,
    ) -> Option<(peer::PlanUpdate, BTreeSet<Uuid>)> {
        let (table, _) = self.subscriber(subscriber)?;
        let plan = self.planners.get(&table)?.plan(subscriber)?;
        let whole = sources.is_none();
        let mut update =
            peer::PlanUpdate { subscriber: subscriber.into(), whole, ..Default::default() };
        let mut later = BTreeSet::new();
        let all = plan.legs().map(|leg| leg.source).take_while(|_| whole);
        for source in all.chain(sources.into_iter().flatten()) {
            let leg = plan.leg(source);
            if leg.is_some() && *room == 0 {
                later.insert(source);
            } else if let Some(leg) = leg.and_then(|leg| self.encode_leg(leg)) {
                *room = room.saturating_sub(leg.encoded_len());
                update.legs.push(leg);
                continue;
            }
            update.dropped.extend((!whole).then(|| source.into()));
        }
        Some((update, later))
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

//! Consumers and republishers, as those who have plans.

use std::collections::HashSet;

use streamgrid_model::{
    Condition, Expr, sql,
    wire::{Malformed, decode_id},
};
use streamgrid_proto::peer;
use uuid::Uuid;

use super::Catalog;
use crate::{
    error::Error,
    planner::{Change, Leg, Planner, Role},
};

/// The most routes offered for one repair, since the subscriber reads them all at once.
const MAX_HOLDERS: usize = 16;

#[derive(Debug)]
pub(super) struct Consumer {
    pub(super) name: String,
    pub(super) table: Uuid,
    pub(super) filter: Expr,
    /// The filter, as its node wrote it.
    pub(super) sql: String,
    pub(super) node: String,
    pub(super) owner: String,
}

impl Catalog {
    /// The table and the node of a subscriber.
    pub(super) fn subscriber(&self, id: Uuid) -> Option<(Uuid, &str)> {
        let consumer = self.consumers.get(&id).map(|consumer| (consumer.table, &*consumer.node));
        consumer.or_else(|| {
            self.republishers.get(&id).map(|republisher| (republisher.table, &*republisher.node))
        })
    }

    /// Takes in what a node says of one of its subscribers.
    pub(super) fn update_subscriber(
        &mut self,
        node: &str,
        subscriber: peer::Subscriber,
    ) -> Result<(), Error> {
        let id = decode_id(&subscriber.id)?;
        let avoid = subscriber.avoid.iter().map(|id| decode_id(id)).collect::<Result<_, _>>()?;
        if let (Some(consumer), None) = (subscriber.consumer, self.subscriber(id))
            && let Err(error) = self.add_consumer(id, node, consumer)
        {
            // One consumer must not cost its node the session.
            self.post(node, |outbox| _ = outbox.refused.insert(id, error.into()));
        }
        // The node may be behind: its table may be gone, or its republisher elsewhere.
        let Some((table, _)) = self.subscriber(id).filter(|&(_, host)| host == node) else {
            return Ok(());
        };
        self.replan(table, |planner| planner.avoid(id, avoid));
        if subscriber.open {
            self.set_open(id, true);
        }
        Ok(())
    }

    fn add_consumer(
        &mut self,
        id: Uuid,
        node: &str,
        consumer: peer::Consumer,
    ) -> Result<(), Error> {
        let Some(table) = self.schema.get(decode_id(&consumer.table)?).cloned() else {
            return Ok(());
        };
        let peer::Consumer { name, filter: sql, owner, .. } = consumer;
        Error::check_name(&name)?;
        let count = self.consumers.len() + 1;
        Error::check_limit(count, self.limits.subscriptions, "subscriptions in a grid")?;
        let filter = sql::filter(&sql, &table)?;
        self.subscribe(id, table.id, node, Role::Consumer, Condition::covering(&filter, &table));
        if let Some(host) = self.nodes.get_mut(node) {
            host.consumers.insert(id);
        }
        let node = node.to_owned();
        self.consumers.insert(id, Consumer { name, table: table.id, filter, sql, node, owner });
        Ok(())
    }

    pub(super) fn remove_consumer(&mut self, id: Uuid) {
        if let Some(consumer) = self.consumers.remove(&id) {
            self.unsubscribe(id, consumer.table);
            self.nodes.entry(consumer.node).and_modify(|host| _ = host.consumers.remove(&id));
        }
    }

    /// Forgets a node's consumers and takes its republishers for closed, but for those still `running`.
    pub(super) fn suspend_subscribers(&mut self, node: &str, running: &HashSet<Uuid>) {
        let consumers = self.nodes.get(node).into_iter().flat_map(|host| &host.consumers);
        let republishers = self.republishers.iter().filter(|(_, known)| known.node == node);
        let hosted = consumers.chain(republishers.map(|(id, _)| id)).copied();
        for id in Vec::from_iter(hosted.filter(|id| !running.contains(id))) {
            self.remove_consumer(id);
            self.set_open(id, false);
        }
    }

    pub(crate) fn find_holders(
        &self,
        request: &peer::FindHoldersRequest,
    ) -> Result<peer::FindHoldersResponse, Error> {
        let id = decode_id(&request.subscriber)?;
        let table = self.schema.get(decode_id(&request.table)?).ok_or(Error::TableDropped)?;
        let producer = request.producer.clone().ok_or(Malformed("the producer is missing"))?;
        let streamgrid_stream::Producer { id: producer, view, .. } =
            streamgrid_stream::Producer::decode(producer, table)?;
        let encode =
            |legs: &Vec<Leg>| legs.iter().map(|leg| self.encode_leg(leg)).collect::<Option<_>>();
        let planner = &self.planners[&table.id];
        let routes = if request.filter.is_empty() {
            planner.holders(id, &view)
        } else {
            let wanted = Condition::covering(&sql::filter(&request.filter, table)?, table);
            planner.holders_for(id, &wanted, &view)
        };
        let routes = routes.iter().filter_map(encode).map(|legs| peer::Route { legs });
        Ok(peer::FindHoldersResponse {
            routes: routes.take(MAX_HOLDERS).collect(),
            gone: !self.producers.contains_key(&producer),
        })
    }

    pub(super) fn subscribe(
        &mut self,
        id: Uuid,
        table: Uuid,
        node: &str,
        role: Role,
        condition: Condition,
    ) {
        self.planners
            .entry(table)
            .and_modify(|planner| planner.add_subscriber(id, role, condition));
        self.post(node, |outbox| _ = outbox.plans.insert(id, None));
    }

    pub(super) fn unsubscribe(&mut self, id: Uuid, table: Uuid) {
        self.planners.entry(table).and_modify(|planner| planner.remove_subscriber(id));
    }

    /// Changes a table's planner, and tells the nodes whose plans that changes.
    pub(super) fn replan(&mut self, table: Uuid, change: impl FnOnce(&mut Planner) -> Vec<Change>) {
        let changes = self.planners.get_mut(&table).map(change).unwrap_or_default();
        self.post_changes(changes);
    }
}

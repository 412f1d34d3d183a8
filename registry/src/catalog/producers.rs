//! Producers that join and leave.

use std::sync::Arc;

use streamgrid_model::{Condition, Expr, Table, sql, wire::decode_id};
use streamgrid_proto::peer;
use uuid::Uuid;

use super::Catalog;
use crate::error::Error;

#[derive(Debug)]
pub(super) struct Producer {
    pub(super) identity: streamgrid_stream::Producer,
    pub(super) table: Arc<Table>,
    /// The view, as it was declared.
    pub(super) view: Expr,
    first_incarnation: u64,
}

impl Producer {
    pub(super) fn hosted(&self) -> peer::Hosted {
        peer::Hosted {
            table: self.table.id.into(),
            producer: Some((&self.identity).into()),
            first_incarnation: self.first_incarnation,
        }
    }

    pub(super) fn name_is_taken(&self) -> Error {
        let (name, node) = (self.identity.name.clone(), self.identity.node.clone());
        Error::ProducerExists { name, node, view: self.view.sql(&self.table).to_string() }
    }
}

impl Catalog {
    /// Records a producer under `new_id`, unless the same one is there already.
    pub(crate) fn register(
        &mut self,
        request: peer::RegisterRequest,
        new_id: Uuid,
    ) -> Result<peer::Hosted, Error> {
        let peer::RegisterRequest { node, instance, table, name, view } = request;
        let instance = decode_id(&instance)?;
        let host = self.nodes.get(&node).filter(|host| host.instance == instance);
        let first_incarnation = host.ok_or_else(|| Error::NodeAway(node.clone()))?.incarnation;
        let table = self.schema.get(decode_id(&table)?).ok_or(Error::TableDropped)?.clone();
        Error::check_name(&name)?;
        let sql::View { expr, condition } = sql::producer_view(&view, &table)?;

        if let Some(known) = self.producer_named(table.id, &name) {
            let same = known.identity.node == node && known.identity.view.is_equivalent(&condition);
            return if same { Ok(known.hosted()) } else { Err(known.name_is_taken()) };
        }
        if self.republishers.values().any(|known| known.name == name && known.table.id == table.id)
        {
            return Err(Error::RepublisherExists(name));
        }

        self.post(&node, |outbox| _ = outbox.producers.insert(new_id));
        self.producer_names.insert((table.id, name.clone()), new_id);
        let identity = streamgrid_stream::Producer {
            id: new_id,
            name,
            view: condition.clone(),
            node,
            born: self.revision,
        };
        let table_id = table.id;
        let producer = Producer { identity, table, view: expr, first_incarnation };
        let hosted = producer.hosted();
        self.producers.insert(new_id, producer);
        self.replan(table_id, |planner| planner.add_producer(new_id, condition));
        Ok(hosted)
    }

    pub(crate) fn retire(&mut self, id: Uuid) {
        if let Some(Producer { identity, table, .. }) = self.producers.remove(&id) {
            self.revision += 1;
            let departure =
                peer::Departure { table: table.id.into(), producer: Some((&identity).into()) };
            self.departures.record(self.revision, departure);
            self.broadcast(|_| {});
            self.producer_names.remove(&(table.id, identity.name));
            self.replan(table.id, |planner| planner.remove_producer(id));
        }
    }

    pub(crate) fn find_producers(
        &self,
        request: &peer::FindProducersRequest,
    ) -> Result<peer::FindProducersResponse, Error> {
        let table = self.schema.get(decode_id(&request.table)?).ok_or(Error::TableDropped)?;
        let condition = Condition::covering(&sql::filter(&request.filter, table)?, table);
        let found = self.producers.values().filter(|producer| {
            producer.table.id == table.id && producer.identity.view.overlaps(&condition)
        });
        let producers = found.map(|producer| (&producer.identity).into()).collect();
        Ok(peer::FindProducersResponse { revision: self.revision, producers })
    }

    pub(super) fn producer_named(&self, table: Uuid, name: &str) -> Option<&Producer> {
        self.producers.get(self.producer_names.get(&(table, name.to_owned()))?)
    }
}

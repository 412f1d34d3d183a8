//! How much of the topology, and of a notice, a caller is shown.
//!
//! A view names channels, a counter tells how many rows there are, and a reason may quote one. So each is
//! shown only if it is about nothing but what the caller may read.

use std::collections::HashSet;

use streamgrid_model::{Condition, Schema, sql::View};
use streamgrid_proto::v1;
use uuid::Uuid;

use crate::{Caller, Need};

/// In place of why a row was rejected. It may have been sent to the wrong producer.
const WITHHELD: &str = "the reason is shown only to those who may read the whole table";

/// Takes the range out of a gap, for a query with a fence. It may count rows on either side of that.
pub fn veil_notice(notice: &mut v1::Notice) {
    if notice.kind() == v1::NoticeKind::Gap {
        notice.message = format!("some rows of {} expired or were lost unread", notice.publisher);
        (notice.after, notice.through) = (None, None);
    }
}

/// One caller's look at the grid.
#[derive(Debug)]
pub struct Sight<'a> {
    caller: &'a Caller,
    readable: Schema,
}

impl<'a> Sight<'a> {
    /// With the grid's whole `schema`.
    pub fn new(caller: &'a Caller, schema: &Schema) -> Self {
        Self { caller, readable: caller.readable(schema.clone()) }
    }

    /// What the conditions of legs are to be clipped to.
    pub fn fence(&self, table: Uuid) -> Option<&View> {
        self.readable.fence(table)
    }

    /// What is shown of a publisher with this `view`, whose `whole` description is made only if need be.
    pub fn publisher(
        &self,
        table: Uuid,
        view: &Condition,
        whole: impl FnOnce() -> v1::Publisher,
    ) -> Option<v1::Publisher> {
        let table = self.readable.get(table)?;
        let Some(fence) = self.fence(table.id) else { return Some(whole()) };
        let mut publisher = view.overlaps(&fence.condition).then(whole)?;
        if view.entails(&fence.condition) {
            let health = publisher.health.iter_mut().flat_map(|it| &mut it.producer);
            health
                .filter(|it| it.rejection_time.is_some())
                .for_each(|it| it.rejection = WITHHELD.into());
            return Some(publisher);
        }
        let part = view.and(&fence.condition).unwrap_or_else(|| fence.condition.clone());
        Some(v1::Publisher {
            view: part.to_expr(table).sql(table).to_string(),
            veiled: true,
            sources: Vec::new(),
            counters: None,
            health: None,
            ..publisher
        })
    }

    /// Whether a consumer of this `owner` is shown. Its condition may have been made from any rows.
    pub fn shows_consumer(&self, table: Uuid, owner: &str) -> bool {
        self.caller.has(Need::Admin)
            || (owner == self.caller.name() && self.readable.get(table).is_some())
    }

    /// Keeps the nodes that host something which is shown, and the lags that count only what may be read.
    pub fn finish(&self, mut grid: v1::GetTopologyResponse) -> v1::GetTopologyResponse {
        if !self.caller.has(Need::Admin) {
            let mixed = grid
                .publishers
                .iter()
                .filter(|it| it.veiled && it.kind() == v1::PublisherKind::Producer);
            let mixed: HashSet<_> = mixed.map(|it| it.table.clone()).collect();
            let publishers = grid.publishers.iter_mut().map(|it| (&it.table, &mut it.counters));
            let all =
                publishers.chain(grid.consumers.iter_mut().map(|it| (&it.table, &mut it.counters)));
            let behind_mixed = all.filter(|(table, _)| mixed.contains(*table));
            behind_mixed.flat_map(|(_, counters)| counters).for_each(|it| it.lag = 0);

            let hosts = grid.publishers.iter().map(|it| &it.node);
            let hosts: HashSet<_> = hosts.chain(grid.consumers.iter().map(|it| &it.node)).collect();
            grid.nodes.retain(|node| hosts.contains(&node.name));
            // Nobody knows which rows those agents had.
            grid.nodes
                .iter_mut()
                .flat_map(|node| &mut node.health)
                .for_each(|it| it.refused.clear());
        }
        grid
    }
}

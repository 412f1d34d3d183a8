//! Plans and the topology, for people.

use std::{collections::HashMap, sync::Arc};

use streamgrid_access::{Caller, Sight};
use streamgrid_model::{Condition, Expr, Table, sql::View};
use streamgrid_proto::{peer, v1};
use uuid::Uuid;

use super::{
    Catalog, Republisher,
    republishers::Stage,
    wording::{Leg, Legs, Topology, Wordings},
};
use crate::{
    Outline,
    error::Error,
    planner::{Plan, Role},
};

impl Catalog {
    pub(crate) fn explain(&self, sql: &str, caller: &Caller) -> Result<v1::ExplainResponse, Error> {
        let schema = caller.readable(self.schema.clone());
        let Outline { explanation, scans } = Outline::draw(sql, &schema)?;
        let scans =
            scans.iter().map(|(table, it)| self.plan_scan(table, it, schema.fence(table.id)));
        Ok(v1::ExplainResponse { scans: scans.collect(), ..explanation })
    }

    fn plan_scan(&self, table: &Arc<Table>, filter: &Expr, fence: Option<&View>) -> v1::Scan {
        let condition = Condition::covering(filter, table);
        let plan = self.planners[&table.id].plan_afresh(Role::Consumer, &condition);
        let class = |members: &Vec<Uuid>| {
            let mut members = Vec::from_iter(members.iter().map(|&id| self.publisher_name(id)));
            members.sort();
            v1::RepublisherClass { members }
        };
        v1::Scan {
            table: table.name.clone(),
            classes: plan.classes.iter().map(class).collect(),
            sources: Wordings::default().sources(self.legs(&plan, filter, table, fence, None)),
        }
    }

    /// What the caller may see, with the counters of the nodes that have answered `poll`, if there is one.
    pub(crate) fn topology(&self, poll: Option<u64>, caller: &Caller) -> Topology {
        let sight = Sight::new(caller, &self.schema);
        let is_fresh = |answer: &&peer::Poll| poll.is_some_and(|poll| answer.id >= poll);
        let answers = self.sessions().map(|session| &session.poll).filter(is_fresh);
        let answers = Vec::from_iter(answers);
        let mut lags = HashMap::<&[u8], u64>::new();
        for lag in answers.iter().flat_map(|answer| &answer.lags) {
            let sum = lags.entry(&lag.subscriber).or_default();
            *sum = sum.saturating_add(lag.rows);
        }
        let tallies: HashMap<_, _> = answers
            .iter()
            .flat_map(|answer| &answer.tallies)
            .map(|tally| (&*tally.id, tally))
            .collect();
        let tally = |id: &Uuid| tallies.get(id.as_bytes().as_slice()).copied();
        let counters = |id: &Uuid| {
            let lag = lags.get(id.as_bytes().as_slice()).copied().unwrap_or(0);
            Some(v1::Counters { lag, ..tally(id)?.counters? })
        };
        let health = |id: &Uuid| tally(id)?.health.clone();
        let legs = |id: &Uuid, filter, table: Uuid| {
            let (plan, table) = self.planners[&table].plan(*id).zip(self.schema.get(table))?;
            Some(self.legs(plan, filter, table, sight.fence(table.id), tally(id)))
        };
        let publisher = |id,
                         name: &str,
                         table: Uuid,
                         view: &str,
                         node: &str,
                         state: v1::PublisherState| v1::Publisher {
            name: name.to_owned(),
            kind: v1::PublisherKind::Producer.into(),
            table: self.table_name(table),
            view: view.to_owned(),
            node: node.to_owned(),
            state: if self.is_alive(node) { state } else { v1::PublisherState::Unreachable }.into(),
            sources: Vec::new(),
            counters: counters(id),
            health: health(id),
            veiled: false,
        };

        let producers = self.producers.iter().filter_map(|(id, producer)| {
            let (name, node) = (&producer.identity.name, self.home_of(producer));
            let (table, state) = (producer.table, v1::PublisherState::Serving);
            let whole = || publisher(id, name, table, &producer.view, node, state);
            Some((sight.publisher(table, &producer.identity.view, whole)?, None))
        });
        let republishers = self.republishers.iter().filter_map(|(id, republisher)| {
            let state = match republisher.stage {
                Stage::Starting => v1::PublisherState::Starting,
                Stage::Serving(_) => v1::PublisherState::Serving,
                Stage::Stopping { .. } => v1::PublisherState::Stopping,
            };
            let Republisher { name, table, view, sql, node, .. } = republisher;
            let shown = sight.publisher(*table, &view.condition, || v1::Publisher {
                kind: v1::PublisherKind::Republisher.into(),
                ..publisher(id, name, *table, sql, node, state)
            })?;
            let legs = if shown.veiled { None } else { legs(id, &view.expr, *table) };
            Some((shown, legs))
        });
        let mut publishers = Vec::from_iter(producers.chain(republishers));
        publishers.sort_by(|(a, _), (b, _)| (&a.name, &a.table).cmp(&(&b.name, &b.table)));
        let (publishers, mut plans): (Vec<_>, Vec<_>) = publishers.into_iter().unzip();

        let consumers =
            self.consumers.iter().filter(|(_, it)| sight.shows_consumer(it.table, &it.owner));
        let mut consumers = Vec::from_iter(consumers);
        consumers.sort_by_key(|&(_, consumer)| &consumer.name);
        plans.extend(consumers.iter().map(|&(id, it)| legs(id, &it.filter, it.table)));
        let consumers = Vec::from_iter(consumers.into_iter().map(|(id, consumer)| v1::Consumer {
            name: consumer.name.clone(),
            table: self.table_name(consumer.table),
            r#where: consumer.sql.clone(),
            node: consumer.node.clone(),
            sources: Vec::new(),
            counters: counters(id),
            health: health(id),
        }));

        let nodes = self.nodes.iter().map(|(name, node)| v1::Node {
            name: name.clone(),
            address: node.start.address.clone(),
            alive: node.lease.is_some(),
            health: node
                .session
                .iter()
                .map(|session| &session.poll)
                .find(is_fresh)
                .and_then(|answer| answer.health.clone()),
        });
        let grid = v1::GetTopologyResponse { nodes: nodes.collect(), publishers, consumers };
        Topology { grid: sight.finish(grid), plans }
    }

    fn legs(
        &self,
        plan: &Plan,
        filter: &Expr,
        table: &Arc<Table>,
        fence: Option<&View>,
        tally: Option<&peer::Tally>,
    ) -> Legs {
        let rows: HashMap<_, _> = tally
            .iter()
            .flat_map(|tally| &tally.sources)
            .map(|source| (&*source.source, source.rows))
            .collect();
        let legs = plan.legs().map(|leg| Leg {
            source: self.publisher_name(leg.source),
            is_producer: plan.producers.contains_key(&leg.source),
            channels: leg.channels.clone(),
            rows: rows.get(leg.source.as_bytes().as_slice()).copied().unwrap_or(0),
        });
        let fence = fence.map(|it| it.condition.clone());
        Legs { table: table.clone(), filter: filter.clone(), fence, legs: legs.collect() }
    }

    pub(super) fn table_name(&self, id: Uuid) -> String {
        self.schema.get(id).map(|table| table.name.clone()).unwrap_or_default()
    }

    pub(super) fn publisher_name(&self, id: Uuid) -> String {
        let producer = self.producers.get(&id).map(|producer| &producer.identity.name);
        producer.or_else(|| Some(&self.republishers.get(&id)?.name)).cloned().unwrap_or_default()
    }
}

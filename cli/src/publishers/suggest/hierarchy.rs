//! One table's publishers and subscribers, planned by the registry's own rules, and the republishers
//! that would keep them within bounds.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use streamgrid_model::{Condition, Expr, Table};
use streamgrid_registry::planner::{Planner, Role};
use uuid::Uuid;

use super::{load::Load, tiles::tiles};

/// The most legs into one subscriber, and out of one publisher.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub(super) fan_in: usize,
    pub(super) fan_out: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Producer,
    Republisher,
    /// A republisher that reads, and is in no plan.
    Idle,
    Consumer,
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) node: String,
    /// Its view, or what it asks for.
    pub(super) condition: Condition,
    /// The rows that it takes in each second.
    pub(super) rate: f64,
}

/// A republisher to add.
#[derive(Debug)]
pub(super) struct Suggestion {
    pub(super) name: String,
    pub(super) node: String,
    pub(super) view: Expr,
    pub(super) rate: f64,
}

pub(super) struct Hierarchy {
    table: Arc<Table>,
    planner: Planner,
    members: BTreeMap<Uuid, Member>,
}

impl Hierarchy {
    /// Consumers are best given last, so that each is planned once.
    pub(super) fn new(table: Arc<Table>, members: impl IntoIterator<Item = Member>) -> Self {
        let mut all =
            Self { planner: Planner::new(table.clone()), table, members: BTreeMap::new() };
        (0..).zip(members).for_each(|(id, member)| all.add(Uuid::from_u128(id), member));
        all
    }

    /// Adds the republishers that take most legs off those over the `bounds`, and returns them, the
    /// widest first. None could be left out without putting a leg back.
    ///
    /// `names` gives the name with an index. `place` chooses a node, given the one that has all the
    /// producers under the view, if one does, and the legs that the republisher will have.
    pub(super) fn improve(
        &mut self,
        bounds: Bounds,
        mut names: impl FnMut(usize) -> String,
        mut place: impl FnMut(Option<&str>, usize) -> String,
    ) -> Vec<Suggestion> {
        let before = self.excess(bounds);
        if before == 0 {
            return Vec::new();
        }
        let mut candidates = Vec::new();
        for (number, (view, condition)) in (0..).zip(self.candidates(bounds)) {
            let (id, node) = (Uuid::from_u64_pair(1, number), String::new());
            let name = names(number as usize);
            let rate = self.under(&condition).map(|producer| producer.rate).sum();
            self.add(id, Member { kind: Kind::Republisher, name, node, condition, rate });
            candidates.push((id, view));
        }
        if self.prune(&mut candidates, bounds) >= before {
            candidates.drain(..).for_each(|(id, _)| _ = self.remove(id));
        }

        // Plans follow from names too, so those that stay are planned under their final ones.
        for (index, &(id, _)) in candidates.iter().enumerate() {
            if let Some(member) = self.remove(id) {
                self.add(id, Member { name: names(index), ..member });
            }
        }
        let readers = self.readers();
        let suggestions = candidates.into_iter().filter_map(|(id, view)| {
            let below = self.under(&self.members[&id].condition);
            let nodes = BTreeSet::from_iter(below.map(|producer| &*producer.node));
            let legs = self.sources(id).count() + readers.get(&id).unwrap_or(&0);
            let node = place(nodes.first().copied().filter(|_| nodes.len() == 1), legs);
            let member = self.members.get_mut(&id)?;
            member.node.clone_from(&node);
            Some(Suggestion { name: member.name.clone(), node, view, rate: member.rate })
        });
        suggestions.collect()
    }

    /// Adds what the plans come to. A subscriber's rows are put down to its sources by their rates.
    pub(super) fn weigh(&self, load: &mut Load) {
        for (&id, subscriber) in &self.members {
            let sources = Vec::from_iter(self.sources(id).map(|source| &self.members[&source]));
            let offered: f64 = sources.iter().map(|source| source.rate).sum();
            let share = if offered > 0.0 { subscriber.rate / offered } else { 0.0 };
            load.fan_in.raise(sources.len(), &subscriber.name);
            sources.iter().for_each(|it| load.add_leg(&it.node, &subscriber.node, it.rate * share));
        }
        for (id, legs) in self.readers() {
            let Member { kind, name, .. } = &self.members[&id];
            load.fan_out.raise(legs, name);
            if *kind == Kind::Producer {
                load.producer_fan_out.raise(legs, name);
            }
        }
    }

    /// The views worth a try, the widest first: one of everything, those that part the consumers, and
    /// those that gather the producers.
    fn candidates(&self, bounds: Bounds) -> Vec<(Expr, Condition)> {
        let of = |kind| self.members.values().filter(move |it| it.kind == kind);
        let tiles = |kind, bound| {
            tiles(&Vec::from_iter(of(kind).map(|it| &it.condition)), &self.table, bound)
        };
        let views = [
            self.relief(bounds.fan_in),
            tiles(Kind::Producer, bounds.fan_in),
            tiles(Kind::Consumer, bounds.fan_out),
            vec![Expr::Literal(true.into())],
        ];
        let mut known = Vec::from_iter(of(Kind::Republisher).map(|it| it.condition.clone()));
        let fresh = views.into_iter().flatten().rev().filter_map(|view| {
            let condition = Condition::exact(&view, &self.table).ok()?;
            let is_new =
                !known.iter().any(|it| it.overlaps(&condition) && it.is_equivalent(&condition));
            known.push(condition.clone());
            is_new.then_some((view, condition))
        });
        fresh.collect()
    }

    /// Tiles within each republisher that reads too many. It can read none that reaches outside its view.
    fn relief(&self, fan_in: usize) -> Vec<Expr> {
        let republishers = self.members.iter().filter(|(_, it)| it.kind == Kind::Republisher);
        let crowded = republishers.filter(|&(&id, _)| self.sources(id).count() > fan_in);
        let views = crowded.flat_map(|(_, Member { condition, .. })| {
            let below = Vec::from_iter(self.under(condition).map(|it| &it.condition));
            let tiles = tiles(&below, &self.table, fan_in).into_iter();
            tiles.map(|tile| Expr::And(vec![condition.to_expr(&self.table), tile]))
        });
        views.collect()
    }

    /// Drops candidates for as long as that makes nothing worse. Returns the excess that is left.
    fn prune(&mut self, candidates: &mut Vec<(Uuid, Expr)>, bounds: Bounds) -> usize {
        let mut excess = self.excess(bounds);
        loop {
            let count = candidates.len();
            candidates.retain(|&(id, _)| {
                let Some(member) = self.remove(id) else { return false };
                let without = self.excess(bounds);
                let is_needed = without > excess;
                if is_needed {
                    self.add(id, member)
                } else {
                    excess = without
                }
                is_needed
            });
            if candidates.len() == count {
                return excess;
            }
        }
    }

    /// How many legs are over the bounds, in all.
    fn excess(&self, Bounds { fan_in, fan_out }: Bounds) -> usize {
        let inward = self.members.keys().map(|&id| self.sources(id).count().saturating_sub(fan_in));
        inward.chain(self.readers().into_values().map(|legs| legs.saturating_sub(fan_out))).sum()
    }

    fn sources(&self, subscriber: Uuid) -> impl Iterator<Item = Uuid> {
        self.planner.plan(subscriber).into_iter().flat_map(|plan| plan.legs()).map(|leg| leg.source)
    }

    /// How many subscribers read each publisher that has any.
    fn readers(&self) -> BTreeMap<Uuid, usize> {
        let mut readers = BTreeMap::new();
        for source in self.members.keys().flat_map(|&id| self.sources(id)) {
            *readers.entry(source).or_default() += 1;
        }
        readers
    }

    fn under(&self, view: &Condition) -> impl Iterator<Item = &Member> {
        self.members.values().filter(|it| it.kind == Kind::Producer && it.condition.overlaps(view))
    }

    fn add(&mut self, id: Uuid, member: Member) {
        let (planner, condition) = (&mut self.planner, || member.condition.clone());
        match member.kind {
            Kind::Producer => _ = planner.add_producer(id, condition()),
            Kind::Consumer => planner.add_subscriber(id, Role::Consumer, condition()),
            Kind::Idle => planner.add_subscriber(id, Role::Republisher, condition()),
            Kind::Republisher => {
                planner.add_subscriber(id, Role::Republisher, condition());
                planner.add_republisher(id, &member.name, condition());
            }
        }
        self.members.insert(id, member);
    }

    fn remove(&mut self, republisher: Uuid) -> Option<Member> {
        self.planner.remove_subscriber(republisher);
        self.planner.remove_republisher(republisher);
        self.members.remove(&republisher)
    }
}

#[cfg(test)]
mod tests;

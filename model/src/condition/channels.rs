//! The channels that a leg carries.

use std::slice;

use super::{
    Condition,
    render::all_of,
    satisfiable,
    search::{Effort, search},
};
use crate::{Batch, Expr, Table};

/// The channels in `within` and in none of `except`. All are conditions on key columns only.
///
/// The difference is never multiplied out, since that could take exponentially many boxes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Channels {
    /// The channels of the source.
    pub within: Condition,
    /// Those that other legs carry.
    pub except: Vec<Condition>,
}

impl Channels {
    /// Every channel.
    pub fn all() -> Self {
        Self { within: Condition::always(), except: Vec::new() }
    }

    /// Whether some row [may](satisfiable) satisfy `all` and lie in these channels.
    pub fn meets(&self, all: &[&Condition]) -> bool {
        satisfiable(&[all, &[&self.within]].concat(), &Vec::from_iter(&self.except))
    }

    /// Whether every row that satisfies `all` is known to lie in these channels.
    pub fn contains(&self, all: &[&Condition]) -> bool {
        Self::cover(&[self], all)
    }

    /// Whether every row that satisfies `all` is known to lie in one of `legs`.
    pub fn cover(legs: &[&Self], all: &[&Condition]) -> bool {
        // A row misses a leg by lying outside its `within`, or inside one of its exceptions. Each
        // branch has settled on one of those ways for each leg before `pending`.
        let mut legs: Vec<_> = legs.iter().filter(|leg| leg.meets(all)).collect();
        legs.sort_by_key(|leg| leg.except.len());
        let parts = legs.iter().flat_map(|leg| leg.except.iter().chain([&leg.within]));
        let mut effort = Effort::of(parts.chain(all.iter().copied()), legs.len() + 1);
        let mut branches = vec![(all.to_vec(), Vec::new(), legs.as_slice())];
        while let Some((inside, mut outside, pending)) = branches.pop() {
            match search(&inside, &outside, &mut effort) {
                Some(true) => {}
                Some(false) => continue,
                None => return false,
            }
            let Some((leg, pending)) = pending.split_first() else { return false };
            // The ways are kept disjoint, so that no row is looked at twice.
            branches.push((inside.clone(), [&outside[..], &[&leg.within]].concat(), pending));
            for exception in &leg.except {
                let inside = [&inside[..], &[&leg.within, exception]].concat();
                branches.push((inside, outside.clone(), pending));
                outside.push(exception);
            }
        }
        true
    }

    /// Keeps the selected rows that lie in these channels. The batch has all the table's columns.
    pub fn retain(&self, batch: &Batch, selection: &mut Vec<u32>) {
        self.within.retain(batch, selection);
        for exception in &self.except {
            exception.exclude(batch, selection);
        }
    }

    /// Those among them on which `fence` can hold, in words that tell of no others. Past the size limit,
    /// more of the fence's.
    pub fn clipped(&self, fence: &Condition, table: &Table) -> Self {
        let keys = fence.keys(table);
        let except = self.except.iter().filter_map(|it| it.and(&keys)).collect();
        Self { within: self.within.and(&keys).unwrap_or(keys), except }
    }

    /// The whole condition of a leg, for people: `filter AND within AND NOT (…)`, less TRUE and
    /// what the rest implies.
    pub fn to_expr(&self, filter: &Expr, table: &Table) -> Expr {
        let wanted = Condition::covering(filter, table);
        let mut except = Vec::from_iter(&self.except);
        for at in (0..except.len()).rev() {
            let exception = except.remove(at);
            if satisfiable(&[&wanted, &self.within, exception], &except) {
                except.insert(at, exception);
            }
        }
        let implies = |premise: &Condition, conclusion: &Condition| {
            !satisfiable(&[premise], &[&except[..], &[conclusion]].concat())
        };
        let conjuncts = match filter {
            Expr::And(conjuncts) => conjuncts,
            _ => slice::from_ref(filter),
        };
        let mut parts = conjuncts.to_vec();
        if !implies(&wanted, &self.within) {
            parts.retain(|part| {
                !Condition::exact(part, table).is_ok_and(|part| implies(&self.within, &part))
            });
            parts.push(self.within.to_expr(table));
        }
        parts.extend(except.iter().map(|exception| Expr::Not(exception.to_expr(table).into())));
        all_of(parts)
    }
}

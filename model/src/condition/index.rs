//! Finding, among many conditions, those that overlap one.
//!
//! A box *pins* a column if it lists the values allowed there. Boxes that pin the same columns share
//! a *shelf*, where each is filed under every value of every such column. On each shelf, a search
//! reads only the column that offers the fewest candidates. It reads a whole shelf only if it
//! constrains none of the shelf's columns, as with the shelf of boxes that have nothing but ranges.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter,
    ops::Bound,
};

use super::{Condition, Conjunction, Point, ValueSet};

/// The longest interval that counts as a list of values, since `IN (1, 2, 3)` becomes an interval.
const MAX_RUN: usize = 16;

/// Conditions on one table, each under a key.
#[derive(Clone, Debug)]
pub struct ConditionIndex<K> {
    conditions: BTreeMap<K, Condition>,
    /// By the columns that their boxes pin.
    shelves: BTreeMap<Vec<usize>, Shelf<K>>,
}

#[derive(Clone, Debug)]
struct Shelf<K> {
    keys: BTreeSet<K>,
    /// For each column of the shelf, the keys by value.
    columns: Vec<BTreeMap<Point, BTreeSet<K>>>,
}

impl<K> Default for ConditionIndex<K> {
    fn default() -> Self {
        Self { conditions: BTreeMap::new(), shelves: BTreeMap::new() }
    }
}

impl<K: Clone + Ord> ConditionIndex<K> {
    /// The condition under `key`.
    pub fn get(&self, key: &K) -> Option<&Condition> {
        self.conditions.get(key)
    }

    /// Files `condition` under `key`, in place of any that was there.
    pub fn insert(&mut self, key: K, condition: Condition) {
        self.remove(&key);
        for (columns, lists) in condition.boxes().iter().map(pins) {
            let shelf = self.shelves.entry(columns).or_insert_with(|| Shelf {
                keys: BTreeSet::new(),
                columns: vec![BTreeMap::new(); lists.len()],
            });
            shelf.keys.insert(key.clone());
            for (by_value, list) in shelf.columns.iter_mut().zip(lists) {
                for point in list {
                    by_value.entry(point).or_default().insert(key.clone());
                }
            }
        }
        self.conditions.insert(key, condition);
    }

    /// Takes out the condition under `key`.
    pub fn remove(&mut self, key: &K) -> Option<Condition> {
        let condition = self.conditions.remove(key)?;
        for (columns, lists) in condition.boxes().iter().map(pins) {
            let Some(shelf) = self.shelves.get_mut(&columns) else { continue };
            shelf.keys.remove(key);
            for (by_value, list) in shelf.columns.iter_mut().zip(lists) {
                for point in list {
                    let Some(keys) = by_value.get_mut(&point) else { continue };
                    keys.remove(key);
                    if keys.is_empty() {
                        by_value.remove(&point);
                    }
                }
            }
            if shelf.keys.is_empty() {
                self.shelves.remove(&columns);
            }
        }
        Some(condition)
    }

    /// The keys of the conditions that overlap `condition`, in ascending order.
    pub fn overlapping(&self, condition: &Condition) -> Vec<&K> {
        let mut keys = Vec::new();
        for sought in condition.boxes() {
            for (columns, shelf) in &self.shelves {
                shelf.candidates(columns, sought, &mut keys);
            }
        }
        keys.sort();
        keys.dedup();
        keys.retain(|key| self.conditions[*key].overlaps(condition));
        keys
    }
}

impl<K> Shelf<K> {
    fn candidates<'a>(&'a self, columns: &[usize], sought: &Conjunction, found: &mut Vec<&'a K>) {
        let offers = columns.iter().zip(&self.columns).filter_map(|(&column, by_value)| {
            let buckets = sought.get(column)?.intervals().flat_map(|(start, end)| {
                let end = end.map_or(Bound::Unbounded, Bound::Excluded);
                by_value.range::<Point, _>((Bound::Included(start), end))
            });
            Some(buckets.flat_map(|(_, keys)| keys))
        });
        let offers: Vec<_> = offers.collect();
        if offers.is_empty() {
            return found.extend(&self.keys);
        }
        // Reading them in step finds the shortest at a cost that the longer ones do not raise.
        let mut race = offers.clone();
        loop {
            if let Some(shortest) = race.iter_mut().position(|offer| offer.next().is_none()) {
                return found.extend(offers[shortest].clone());
            }
        }
    }
}

/// The columns that a box pins, and the values of each.
fn pins(conjunction: &Conjunction) -> (Vec<usize>, Vec<Vec<Point>>) {
    let constraints = conjunction.constraints().iter();
    constraints.filter_map(|each| Some((each.column, list(&each.values)?))).unzip()
}

fn list(values: &ValueSet) -> Option<Vec<Point>> {
    let mut points = Vec::new();
    for (start, end) in values.intervals() {
        let run = iter::successors(Some(start.clone()), |point| values.domain().after(point));
        let before = points.len();
        points.extend(run.take_while(|point| Some(point) != end).take(MAX_RUN + 1));
        if points.len() - before > MAX_RUN {
            return None;
        }
    }
    (!values.has_null()).then_some(points)
}

//! One small condition around any number of others.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    Condition, Conjunction, Constraint, Point, ValueSet,
    boxes::{self, Budget},
};

/// The most boxes in the result. A row is tested against each.
const BOXES: usize = 8;

/// The most intervals for one column of a box. A row is tested against each.
const RANGES: usize = 16;

/// The same if they are all single values, which are looked up at once.
const POINTS: usize = 256;

impl Condition {
    /// Holds wherever one of `conditions` does, and is cheap to test however many they are: it is their
    /// union if that is small, and else wider.
    pub fn around<'a>(conditions: impl IntoIterator<Item = &'a Self>) -> Self {
        let all = conditions.into_iter().flat_map(Self::boxes).cloned().collect();
        let mut union = boxes::merge(all, &mut Budget::default());
        if union.len() > BOXES {
            // A hull says nothing of a column that one of its boxes leaves free.
            let mut alike = BTreeMap::<_, Vec<_>>::new();
            for each in union {
                alike.entry(boxes::columns(std::slice::from_ref(&each))).or_default().push(each);
            }
            union = alike.values().filter_map(|group| boxes::hull(group)).collect();
        }
        if union.len() > BOXES {
            union = Vec::from_iter(boxes::hull(&union));
        }
        let coarse = |each: &Conjunction| {
            each.constraints().iter().try_fold(Conjunction::default(), |all, it| {
                all.and(&Constraint { column: it.column, values: coarsen(&it.values) })
            })
        };
        Self::tidy(union.iter().filter_map(coarse).collect())
    }
}

/// Fills the narrowest gaps of a set that has too many intervals.
fn coarsen(values: &ValueSet) -> ValueSet {
    let intervals = Vec::from_iter(values.intervals());
    let is_list = || intervals.iter().all(|&each| values.is_point(each));
    if intervals.len() <= RANGES || (intervals.len() <= POINTS && is_list()) {
        return values.clone();
    }
    let mut gaps = Vec::from_iter(values.cuts()[1..].chunks_exact(2).map(|it| (&it[0], &it[1])));
    gaps.sort_by_cached_key(|&(start, end)| Reverse(distance(start, end)));
    let filled = gaps[RANGES - 1..].iter().map(|&(start, end)| (start, Some(end)));
    ValueSet::of(values.domain(), intervals.into_iter().chain(filled)).with_null(values.has_null())
}

/// Texts are the further apart the sooner they differ.
fn distance(a: &Point, b: &Point) -> u64 {
    match (a, b) {
        (Point::Ordinal(a), Point::Ordinal(b)) => a.abs_diff(*b),
        (Point::Text(a), Point::Text(b)) => {
            u64::MAX - a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count() as u64
        }
        _ => 0,
    }
}

//! SweepAreas (Dittrich et al.; Krämer and Seeger): the rows that a join keeps of one input, arranged
//! for the probes of the other.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    hash::Hash,
    ops::RangeInclusive,
};

use super::Map;
use crate::row::{self, Row};

/// What an area keeps of a row: the row itself, or a SteM's number for it.
pub(crate) trait Content: Default + Hash + Ord {
    fn footprint(&self) -> usize;
}

impl Content for Row {
    fn footprint(&self) -> usize {
        row::footprint(self)
    }
}

impl Content for u32 {
    fn footprint(&self) -> usize {
        8
    }
}

/// A row as a join keeps it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Element<T = Row> {
    /// What must be equal in its partners.
    pub(crate) key: Row,
    /// The ordinal of the value that its partners' must be near.
    pub(crate) position: i64,
    pub(crate) row: T,
    /// From when it is valid, where that is not known from the order of changes.
    pub(crate) since: i64,
}

impl<T: Content> Element<T> {
    /// One that no other with this key and position comes before.
    fn first(key: &[u8], position: i64) -> Self {
        Self { key: Row::from_slice(key), position, row: T::default(), since: i64::MIN }
    }

    pub(crate) fn footprint(&self) -> usize {
        row::footprint(&self.key) + self.row.footprint() + 16 + size_of::<Tally>()
    }
}

/// What is known of equal elements.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) copies: u64,
    /// How many partners each has.
    pub(crate) partners: u64,
}

/// What a key costs in a hash area beside its rows.
const BUCKET: usize = 192;

pub(crate) struct SweepArea<T = Row> {
    index: Index<T>,
    bytes: usize,
}

enum Index<T> {
    Hash(Map<Row, Map<(T, i64), Tally>>),
    Sorted(BTreeMap<Element<T>, Tally>),
}

impl<T: Content> SweepArea<T> {
    /// An area that finds rows by key, and if it `is_sorted` by position too.
    pub(crate) fn new(is_sorted: bool) -> Self {
        let index =
            if is_sorted { Index::Sorted(BTreeMap::new()) } else { Index::Hash(Map::default()) };
        Self { index, bytes: 0 }
    }

    pub(crate) fn insert(&mut self, element: Element<T>, partners: u64) {
        let footprint = element.footprint();
        let tally = match &mut self.index {
            Index::Sorted(elements) => elements.entry(element).or_default(),
            Index::Hash(buckets) => {
                let bucket = buckets.entry(element.key).or_default();
                self.bytes += if bucket.is_empty() { BUCKET } else { 0 };
                bucket.entry((element.row, element.since)).or_default()
            }
        };
        self.bytes += if tally.copies == 0 { footprint } else { 0 };
        *tally = Tally { copies: tally.copies + 1, partners };
    }

    /// Takes out one copy, and tells how many partners it had.
    pub(crate) fn remove(&mut self, element: Element<T>) -> Option<u64> {
        let footprint = element.footprint();
        let take_one = |tally: &mut Tally| {
            tally.copies -= 1;
            *tally
        };
        let left = match &mut self.index {
            Index::Sorted(elements) => {
                let Entry::Occupied(mut entry) = elements.entry(element) else { return None };
                let left = take_one(entry.get_mut());
                if left.copies == 0 {
                    entry.remove();
                }
                left
            }
            Index::Hash(buckets) => {
                let (place, _, bucket) = buckets.get_full_mut(&element.key)?;
                let (index, _, tally) = bucket.get_full_mut(&(element.row, element.since))?;
                let left = take_one(tally);
                if left.copies == 0 {
                    bucket.swap_remove_index(index);
                }
                if bucket.is_empty() {
                    buckets.swap_remove_index(place);
                    self.bytes -= BUCKET;
                }
                left
            }
        };
        self.bytes -= if left.copies == 0 { footprint } else { 0 };
        Some(left.partners)
    }

    /// Visits each row with this key, and in a sorted area with one of these positions.
    pub(crate) fn find<E>(
        &self,
        key: &[u8],
        positions: &RangeInclusive<i64>,
        mut visit: impl FnMut(&T) -> Result<(), E>,
    ) -> Result<(), E> {
        match &self.index {
            Index::Hash(buckets) => {
                buckets.get(key).into_iter().flatten().try_for_each(|((row, _), _)| visit(row))
            }
            Index::Sorted(elements) => {
                let first = Element::first(key, *positions.start());
                elements
                    .range(&first..)
                    .take_while(|(it, _)| it.key == first.key && it.position <= *positions.end())
                    .try_for_each(|(it, _)| visit(&it.row))
            }
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl SweepArea {
    /// Like [`Self::find`], with each row's `since` and tally. While the area is unchanged, the order is
    /// the same.
    pub(crate) fn query<E>(
        &mut self,
        key: &[u8],
        positions: &RangeInclusive<i64>,
        mut visit: impl FnMut(&[u8], i64, &mut Tally) -> Result<(), E>,
    ) -> Result<(), E> {
        match &mut self.index {
            Index::Hash(buckets) => buckets
                .get_mut(key)
                .into_iter()
                .flatten()
                .try_for_each(|((row, since), tally)| visit(row, *since, tally)),
            Index::Sorted(elements) => {
                let first = Element::first(key, *positions.start());
                elements
                    .range_mut(&first..)
                    .take_while(|(it, _)| it.key == first.key && it.position <= *positions.end())
                    .try_for_each(|(it, tally)| visit(&it.row, it.since, tally))
            }
        }
    }

    /// Drops the rows whose key is not `wanted`.
    pub(crate) fn retain(&mut self, wanted: impl Fn(&[u8]) -> bool) {
        match &mut self.index {
            Index::Hash(buckets) => {
                for (key, bucket) in buckets.extract_if(.., |key, _| !wanted(key)) {
                    let element =
                        |(row, since)| Element { key: key.clone(), position: 0, row, since };
                    let rows = bucket.into_keys().map(|it| element(it).footprint());
                    self.bytes -= BUCKET + rows.sum::<usize>();
                }
                buckets.shrink_to_fit();
            }
            Index::Sorted(elements) => {
                let dropped = elements.extract_if(.., |element, _| !wanted(&element.key));
                self.bytes -= dropped.map(|(element, _)| element.footprint()).sum::<usize>();
            }
        }
    }

    /// Empties the area, and visits what it held.
    pub(crate) fn drain<E>(
        &mut self,
        mut visit: impl FnMut(&[u8], Tally) -> Result<(), E>,
    ) -> Result<(), E> {
        self.bytes = 0;
        match &mut self.index {
            Index::Hash(buckets) => std::mem::take(buckets)
                .into_values()
                .flatten()
                .try_for_each(|((row, _), tally)| visit(&row, tally)),
            Index::Sorted(elements) => std::mem::take(elements)
                .into_iter()
                .try_for_each(|(it, tally)| visit(&it.row, tally)),
        }
    }
}

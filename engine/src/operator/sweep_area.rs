//! SweepAreas (Dittrich et al.; Krämer and Seeger): the rows that a join keeps of one input, arranged
//! for the probes of the other.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    ops::RangeInclusive,
};

use super::Map;
use crate::row::{self, Row};

/// A row as a join keeps it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Element {
    /// What must be equal in its partners.
    pub(crate) key: Row,
    /// The ordinal of the value that its partners' must be near.
    pub(crate) position: i64,
    pub(crate) row: Row,
    /// From when it is valid, where that is not known from the order of changes.
    pub(crate) since: i64,
}

impl Element {
    pub(crate) fn footprint(&self) -> usize {
        row::footprint(&self.key) + footprint(&self.row)
    }
}

fn footprint(row: &[u8]) -> usize {
    row::footprint(row) + 16 + size_of::<Tally>()
}

/// What is known of equal elements.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) copies: u64,
    /// How many partners each has.
    pub(crate) partners: u64,
}

/// What a key costs beside its rows.
const HASHED_BUCKET: usize = 192;
const SORTED_BUCKET: usize = 800;

/// Rows are found by key first, so that a search among them compares only numbers.
pub(crate) struct SweepArea {
    is_sorted: bool,
    buckets: Map<Row, Bucket>,
    bytes: usize,
}

/// The rows of one key, each with its `since`.
enum Bucket {
    Hashed(Map<(Row, i64), Tally>),
    /// By position.
    Sorted(BTreeMap<(i64, Row, i64), Tally>),
}

impl Bucket {
    fn is_empty(&self) -> bool {
        match self {
            Self::Hashed(rows) => rows.is_empty(),
            Self::Sorted(rows) => rows.is_empty(),
        }
    }

    /// Its rows, without their order.
    fn into_rows(self) -> Vec<(Row, Tally)> {
        match self {
            Self::Hashed(rows) => rows.into_iter().map(|((row, _), tally)| (row, tally)).collect(),
            Self::Sorted(rows) => {
                rows.into_iter().map(|((_, row, _), tally)| (row, tally)).collect()
            }
        }
    }
}

impl SweepArea {
    /// An area that finds rows by key, and if it `is_sorted` by position too.
    pub(crate) fn new(is_sorted: bool) -> Self {
        Self { is_sorted, buckets: Map::default(), bytes: 0 }
    }

    fn overhead(&self, key: &[u8]) -> usize {
        row::footprint(key) + if self.is_sorted { SORTED_BUCKET } else { HASHED_BUCKET }
    }

    pub(crate) fn insert(&mut self, Element { key, position, row, since }: Element, partners: u64) {
        let (footprint, overhead) = (footprint(&row), self.overhead(&key));
        let bucket = self.buckets.entry(key).or_insert_with(|| {
            self.bytes += overhead;
            if self.is_sorted {
                Bucket::Sorted(BTreeMap::new())
            } else {
                Bucket::Hashed(Map::default())
            }
        });
        let tally = match bucket {
            Bucket::Hashed(rows) => rows.entry((row, since)).or_default(),
            Bucket::Sorted(rows) => rows.entry((position, row, since)).or_default(),
        };
        self.bytes += if tally.copies == 0 { footprint } else { 0 };
        *tally = Tally { copies: tally.copies + 1, partners };
    }

    /// Takes out one copy, and tells how many partners it had.
    pub(crate) fn remove(&mut self, Element { key, position, row, since }: Element) -> Option<u64> {
        let footprint = footprint(&row);
        let take_one = |tally: &mut Tally| {
            tally.copies -= 1;
            *tally
        };
        let (place, _, bucket) = self.buckets.get_full_mut(&key)?;
        let left = match bucket {
            Bucket::Sorted(rows) => {
                let Entry::Occupied(mut entry) = rows.entry((position, row, since)) else {
                    return None;
                };
                let left = take_one(entry.get_mut());
                if left.copies == 0 {
                    entry.remove();
                }
                left
            }
            Bucket::Hashed(rows) => {
                let (index, _, tally) = rows.get_full_mut(&(row, since))?;
                let left = take_one(tally);
                if left.copies == 0 {
                    rows.swap_remove_index(index);
                }
                left
            }
        };
        if bucket.is_empty() {
            self.buckets.swap_remove_index(place);
            self.bytes -= self.overhead(&key);
        }
        self.bytes -= if left.copies == 0 { footprint } else { 0 };
        Some(left.partners)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Visits each row with this key, and in a sorted area with one of these positions, with its `since`
    /// and its tally. While the area is unchanged, the order is the same.
    pub(crate) fn query<E>(
        &mut self,
        key: &[u8],
        positions: &RangeInclusive<i64>,
        mut visit: impl FnMut(&[u8], i64, &mut Tally) -> Result<(), E>,
    ) -> Result<(), E> {
        match self.buckets.get_mut(key) {
            None => Ok(()),
            Some(Bucket::Hashed(rows)) => {
                rows.iter_mut().try_for_each(|((row, since), tally)| visit(row, *since, tally))
            }
            Some(Bucket::Sorted(rows)) => rows
                .range_mut((*positions.start(), Row::new(), i64::MIN)..)
                .take_while(|((position, ..), _)| position <= positions.end())
                .try_for_each(|((_, row, since), tally)| visit(row, *since, tally)),
        }
    }

    /// Drops the rows whose key is not `wanted`.
    pub(crate) fn retain(&mut self, wanted: impl Fn(&[u8]) -> bool) {
        for (key, bucket) in Vec::from_iter(self.buckets.extract_if(.., |key, _| !wanted(key))) {
            let rows = bucket.into_rows().into_iter().map(|(row, _)| footprint(&row));
            self.bytes -= self.overhead(&key) + rows.sum::<usize>();
        }
        self.buckets.shrink_to_fit();
    }

    /// Empties the area, and visits what it held.
    pub(crate) fn drain<E>(
        &mut self,
        mut visit: impl FnMut(&[u8], Tally) -> Result<(), E>,
    ) -> Result<(), E> {
        self.bytes = 0;
        let mut rows = std::mem::take(&mut self.buckets).into_values().flat_map(Bucket::into_rows);
        rows.try_for_each(|(row, tally)| visit(&row, tally))
    }
}

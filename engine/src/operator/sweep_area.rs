//! SweepAreas (Dittrich et al.; Krämer and Seeger): the rows that a join keeps of one input, arranged
//! for the probes of the other.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::RangeInclusive,
};

use super::Map;
use crate::row::{self, Row};

/// A row as a join keeps it.
#[derive(Clone, Debug, Default)]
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
const BUCKET_BYTES: usize = 192;

/// Up to so many rows of a key, moving them costs less than a tree does.
const FEW: usize = 256;

/// Rows are hashed by key, and those of a key are sorted by position. Without a band, that is 0.
#[derive(Default)]
pub(crate) struct SweepArea {
    buckets: Map<Row, Bucket>,
    bytes: usize,
}

/// A row's position, the row, and its `since`.
type Place = (i64, Row, i64);

/// The rows of one key, in order. Most keys have one, and most rows come last and leave first.
enum Bucket {
    Few(VecDeque<(Place, Tally)>),
    Many(BTreeMap<Place, Tally>),
}

impl Bucket {
    fn entry(&mut self, place: Place) -> &mut Tally {
        if let Self::Few(rows) = self
            && rows.len() == FEW
        {
            *self = Self::Many(std::mem::take(rows).into_iter().collect());
        }
        match self {
            Self::Many(rows) => rows.entry(place).or_default(),
            Self::Few(rows) => {
                let found = match rows.back() {
                    Some((last, _)) if *last >= place => {
                        rows.binary_search_by(|it| it.0.cmp(&place))
                    }
                    _ => Err(rows.len()),
                };
                let index = found.unwrap_or_else(|index| {
                    rows.insert(index, (place, Tally::default()));
                    index
                });
                &mut rows[index].1
            }
        }
    }

    /// Takes out one copy, and returns what is left.
    fn take(&mut self, place: &Place) -> Option<Tally> {
        let take_one = |tally: &mut Tally| {
            tally.copies -= 1;
            *tally
        };
        match self {
            Self::Many(rows) => {
                let left = take_one(rows.get_mut(place)?);
                (left.copies == 0).then(|| rows.remove(place));
                Some(left)
            }
            Self::Few(rows) => {
                let is_first = rows.front()?.0 == *place;
                let index =
                    if is_first { 0 } else { rows.binary_search_by(|it| it.0.cmp(place)).ok()? };
                let left = take_one(&mut rows[index].1);
                (left.copies == 0).then(|| rows.remove(index));
                if rows.len() < rows.capacity() / 4 {
                    rows.shrink_to(2 * rows.len());
                }
                Some(left)
            }
        }
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Few(rows) => rows.is_empty(),
            Self::Many(rows) => rows.is_empty(),
        }
    }

    fn into_rows(self) -> Vec<(Row, Tally)> {
        let row = |((_, row, _), tally): (Place, Tally)| (row, tally);
        match self {
            Self::Few(rows) => rows.into_iter().map(row).collect(),
            Self::Many(rows) => rows.into_iter().map(row).collect(),
        }
    }
}

fn overhead(key: &[u8]) -> usize {
    row::footprint(key) + BUCKET_BYTES
}

impl SweepArea {
    pub(crate) fn insert(&mut self, Element { key, position, row, since }: Element, partners: u64) {
        let (footprint, overhead) = (footprint(&row), overhead(&key));
        let bucket = self.buckets.entry(key).or_insert_with(|| {
            self.bytes += overhead;
            Bucket::Few(VecDeque::with_capacity(1))
        });
        let tally = bucket.entry((position, row, since));
        self.bytes += if tally.copies == 0 { footprint } else { 0 };
        *tally = Tally { copies: tally.copies + 1, partners };
    }

    /// Takes out one copy, and tells how many partners it had.
    pub(crate) fn remove(&mut self, Element { key, position, row, since }: Element) -> Option<u64> {
        let footprint = footprint(&row);
        let (index, _, bucket) = self.buckets.get_full_mut(&key)?;
        let left = bucket.take(&(position, row, since))?;
        if bucket.is_empty() {
            self.buckets.swap_remove_index(index);
            self.bytes -= overhead(&key);
        }
        self.bytes -= if left.copies == 0 { footprint } else { 0 };
        Some(left.partners)
    }

    pub(crate) fn has(&self, key: &[u8]) -> bool {
        self.buckets.contains_key(key)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Visits each row with this key and one of these positions, with its `since`
    /// and its tally. While the area is unchanged, the order is the same.
    pub(crate) fn query<E>(
        &mut self,
        key: &[u8],
        positions: &RangeInclusive<i64>,
        mut visit: impl FnMut(&[u8], i64, &mut Tally) -> Result<(), E>,
    ) -> Result<(), E> {
        match self.buckets.get_mut(key) {
            None => Ok(()),
            Some(Bucket::Few(rows)) => rows
                .range_mut(
                    rows.partition_point(|((position, ..), _)| position < positions.start())..,
                )
                .take_while(|((position, ..), _)| position <= positions.end())
                .try_for_each(|((_, row, since), tally)| visit(row, *since, tally)),
            Some(Bucket::Many(rows)) => rows
                .range_mut((*positions.start(), Row::new(), i64::MIN)..)
                .take_while(|((position, ..), _)| position <= positions.end())
                .try_for_each(|((_, row, since), tally)| visit(row, *since, tally)),
        }
    }

    /// Drops the rows whose key is not `wanted`.
    pub(crate) fn retain(&mut self, wanted: impl Fn(&[u8]) -> bool) {
        for (key, bucket) in Vec::from_iter(self.buckets.extract_if(.., |key, _| !wanted(key))) {
            let rows = bucket.into_rows().into_iter().map(|(row, _)| footprint(&row));
            self.bytes -= overhead(&key) + rows.sum::<usize>();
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

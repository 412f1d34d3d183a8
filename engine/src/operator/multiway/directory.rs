//! One index of a SteM: its slots by key, and perhaps by position.

use std::{collections::BTreeSet, ops::RangeInclusive};

use super::stem::Slot;
use crate::{
    operator::Map,
    row::{self, Row},
};

/// What a key and a slot cost.
const KEY_BYTES: usize = 160;
const SLOT_BYTES: usize = 32;

/// A row as one index sees it.
#[derive(Clone, Default)]
pub(super) struct Entry {
    pub(super) key: Row,
    pub(super) position: i64,
}

/// It holds only numbers, so that it stays in the cache while the rows do not.
#[derive(Default)]
pub(super) struct Directory {
    /// An index that is not sorted has 0 for every position.
    buckets: Map<Row, BTreeSet<(i64, Slot)>>,
    bytes: usize,
}

impl Directory {
    pub(super) fn insert(&mut self, Entry { key, position }: &Entry, slot: Slot) {
        let index = self.buckets.get_index_of(&key[..]).unwrap_or_else(|| {
            self.bytes += KEY_BYTES + row::footprint(key);
            self.buckets.insert_full(key.clone(), BTreeSet::new()).0
        });
        self.buckets[index].insert((*position, slot));
        self.bytes += SLOT_BYTES;
    }

    pub(super) fn remove(&mut self, Entry { key, position }: &Entry, slot: Slot) {
        let Some((index, _, bucket)) = self.buckets.get_full_mut(&key[..]) else { return };
        bucket.remove(&(*position, slot));
        self.bytes -= SLOT_BYTES;
        if bucket.is_empty() {
            self.buckets.swap_remove_index(index);
            self.bytes -= KEY_BYTES + row::footprint(key);
        }
    }

    /// The slots that have this key, and one of these positions.
    #[inline]
    pub(super) fn find(
        &self,
        key: &[u8],
        positions: RangeInclusive<i64>,
    ) -> impl Iterator<Item = Slot> {
        let (first, last) = positions.into_inner();
        let near = self.buckets.get(key).into_iter().flat_map(move |it| it.range((first, 0)..));
        near.take_while(move |&&(position, _)| position <= last).map(|&(_, slot)| slot)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

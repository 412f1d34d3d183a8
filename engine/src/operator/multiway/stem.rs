//! State modules: the rows of one input, with an index for each way in which others look for them.

use std::{cmp::Reverse, collections::BinaryHeap, hash::BuildHasher, ops::RangeInclusive};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use streamgrid_model::Batch;

use super::{
    Input,
    directory::{Directory, Entry},
};
use crate::{
    aggregate::ordinal,
    operator::{Deadline, join::Keep},
    row::{self, Row},
};

/// Where a row is kept in its SteM. It stays there until it is evicted.
pub(super) type Slot = u32;

#[derive(Default)]
pub(super) struct Kept {
    pub(super) row: Row,
    /// From when it is valid, where that is not known from the order of changes.
    pub(super) since: i64,
    pub(super) copies: u64,
    /// Of the row, if equal ones share a slot.
    hash: u64,
}

pub(super) struct SteM {
    input: Input,
    rows: Vec<Kept>,
    /// For each slot, one for each index.
    entries: Vec<Entry>,
    free: Vec<Slot>,
    /// None if its rows are not kept.
    directories: Vec<Directory>,
    /// If rows can be taken back. Equal ones then share a slot.
    slots: Option<HashTable<Slot>>,
    hasher: RandomState,
    /// When each row ends, if that differs between them.
    agenda: BinaryHeap<Reverse<(i64, Slot)>>,
    /// Without the directories.
    bytes: usize,
    buffer: Vec<u8>,
}

impl SteM {
    pub(super) fn new(input: &Input, can_change: bool) -> Self {
        let indexes = input.indexes.iter().filter(|_| input.keep != Keep::Never);
        Self {
            input: input.clone(),
            rows: Vec::new(),
            entries: Vec::new(),
            free: Vec::new(),
            directories: indexes.map(|_| Directory::default()).collect(),
            slots: can_change.then(HashTable::new),
            hasher: RandomState::default(),
            agenda: BinaryHeap::new(),
            bytes: 0,
            buffer: Vec::new(),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.input.name
    }

    pub(super) fn keep(&self) -> Keep {
        self.input.keep
    }

    pub(super) fn is_sorted(&self, index: usize) -> bool {
        self.input.indexes[index].sorted_by.is_some()
    }

    #[inline]
    pub(super) fn get(&self, slot: Slot) -> &Kept {
        &self.rows[slot as usize]
    }

    #[inline]
    pub(super) fn entry(&self, slot: Slot, index: usize) -> &Entry {
        &self.entries[slot as usize * self.input.indexes.len() + index]
    }

    /// Encodes a row, and tells where its equal is.
    pub(super) fn find(&mut self, batch: &Batch, row: usize) -> Option<Slot> {
        self.buffer.clear();
        row::put_row(&mut self.buffer, batch, self.input.columns.len(), row);
        let is_equal = |&slot: &Slot| self.rows[slot as usize].row[..] == self.buffer[..];
        self.slots.as_ref()?.find(self.hasher.hash_one(&self.buffer[..]), is_equal).copied()
    }

    /// Takes a row in, unless it has NULL where a partner would need a value.
    pub(super) fn build(&mut self, batch: &Batch, row: usize, since: i64) -> Option<Slot> {
        let mut read = self.input.indexes.iter().flat_map(|it| it.keys.iter().chain(&it.sorted_by));
        if read.any(|&column| batch.columns()[column].is_null(row)) {
            return None;
        }
        if let Some(slot) = self.find(batch, row) {
            self.rows[slot as usize].copies += 1;
            return Some(slot);
        }
        let indexes = &self.input.indexes;
        let slot = self.free.pop().unwrap_or_else(|| {
            self.rows.push(Kept::default());
            self.entries.resize(self.rows.len() * indexes.len(), Entry::default());
            self.rows.len() as Slot - 1
        });
        let hash = if self.slots.is_some() { self.hasher.hash_one(&self.buffer[..]) } else { 0 };
        self.rows[slot as usize] =
            Kept { row: Row::from_slice(&self.buffer), since, copies: 1, hash };
        if let Some(slots) = &mut self.slots {
            slots.insert_unique(hash, slot, |&it| self.rows[it as usize].hash);
        }
        for (place, index) in indexes.iter().enumerate() {
            self.buffer.clear();
            row::put_key(&mut self.buffer, batch, &index.keys, row);
            let position = index.sorted_by.map_or(0, |it| ordinal(&batch.columns()[it], row));
            let entry = Entry { key: Row::from_slice(&self.buffer), position };
            if let Some(directory) = self.directories.get_mut(place) {
                directory.insert(&entry, slot);
            }
            self.entries[slot as usize * indexes.len() + place] = entry;
        }
        if let Keep::Until(deadline @ Deadline::After { .. }) = self.input.keep {
            self.agenda.push(Reverse((deadline.of(batch, row).max(since), slot)));
        }
        self.bytes += self.footprint(slot);
        Some(slot)
    }

    /// Visits the rows that have this key in an index, and if it is sorted one of these positions.
    #[inline]
    pub(super) fn probe<E>(
        &self,
        index: usize,
        key: &[u8],
        positions: &RangeInclusive<i64>,
        visit: impl FnMut(Slot) -> Result<(), E>,
    ) -> Result<(), E> {
        let positions = if self.is_sorted(index) { positions.clone() } else { 0..=0 };
        self.directories[index].find(key, positions).try_for_each(visit)
    }

    /// Takes out one copy of a row.
    pub(super) fn evict(&mut self, slot: Slot) {
        self.rows[slot as usize].copies -= 1;
        if self.get(slot).copies > 0 {
            return;
        }
        self.bytes -= self.footprint(slot);
        let Kept { hash, .. } = std::mem::take(&mut self.rows[slot as usize]);
        if let Some(Ok(entry)) = self.slots.as_mut().map(|it| it.find_entry(hash, |&it| it == slot))
        {
            entry.remove();
        }
        let count = self.input.indexes.len();
        for (place, entry) in self.entries[slot as usize * count..][..count].iter_mut().enumerate()
        {
            let entry = std::mem::take(entry);
            if let Some(directory) = self.directories.get_mut(place) {
                directory.remove(&entry, slot);
            }
        }
        self.free.push(slot);
    }

    /// Drops the rows that can be in no result from `to` on.
    pub(super) fn purge(&mut self, to: i64) {
        while let Some(&Reverse((_, slot))) = self.agenda.peek().filter(|it| it.0.0 < to) {
            self.agenda.pop();
            self.evict(slot);
        }
        if matches!(self.input.keep, Keep::Until(Deadline::At(due)) if due < to) {
            *self = Self::new(&self.input, self.slots.is_some());
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let indexes = self.directories.iter().map(Directory::bytes).sum::<usize>();
        self.bytes + indexes + self.agenda.len() * size_of::<(i64, Slot)>()
    }

    fn footprint(&self, slot: Slot) -> usize {
        let keys =
            (0..self.input.indexes.len()).map(|it| row::footprint(&self.entry(slot, it).key));
        row::footprint(&self.get(slot).row) + size_of::<[u64; 2]>() + keys.sum::<usize>()
    }
}

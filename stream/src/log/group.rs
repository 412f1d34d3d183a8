//! The readers of a log whose conditions share one [`GroupedFilter`].
//!
//! The index cannot be changed, only built anew. So it is built when the readers that are missing from it,
//! or linger in it, have cost about as much as building does.

use streamgrid_model::{Batch, Broad, Condition, GroupedFilter, Matches};

use super::ReaderId;
use crate::Map;

/// The most ends of intervals in a condition that is indexed. The index is built under the log's lock.
const MAX_CUTS: usize = 1024;

/// What an append costs a reader outside the index, beside its rows; and what building costs for each end
/// of an interval. Both are in rows.
const APPEND_COST: usize = 256;
const BUILD_COST: usize = 64;

/// After how many rows the conditions that were too broad are tried again.
const RETRY_ROWS: u64 = 1 << 22;

/// The most hits that wait for all of a log's readers together, and for any one.
const LOG_HITS: usize = 1 << 22;
const READER_HITS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Waiting,
    Indexed,
    Broad,
}

#[derive(Debug, Default)]
pub(crate) struct Group {
    pub(super) disabled: bool,
    members: Map<ReaderId, (Condition, Place)>,
    filter: GroupedFilter,
    /// The reader of each of the filter's conditions.
    slots: Vec<ReaderId>,
    /// Of all the members' conditions.
    cuts: usize,
    /// How many members have come or gone since it was built, and what that has cost.
    changes: usize,
    debt: usize,
    /// How many rows it has been shown, and at how many the broad members are due.
    rows: u64,
    retry: Option<u64>,
}

impl Group {
    pub(crate) fn join(&mut self, reader: ReaderId, condition: &Condition) {
        if !self.disabled && *condition != Condition::always() && condition.count_cuts() <= MAX_CUTS
        {
            self.members.insert(reader, (condition.clone(), Place::Waiting));
            self.cuts += condition.count_cuts();
            self.changes += 1;
        }
    }

    pub(super) fn leave(&mut self, reader: ReaderId) {
        let Some((condition, place)) = self.members.swap_remove(&reader) else { return };
        self.cuts -= condition.count_cuts();
        match place {
            _ if self.members.is_empty() => *self = Self::default(),
            Place::Waiting => self.changes -= 1,
            Place::Indexed => self.changes += 1,
            Place::Broad => {}
        }
    }

    pub(crate) fn is_indexed(&self, reader: ReaderId) -> bool {
        self.place(reader) == Some(Place::Indexed)
    }

    pub(super) fn is_broad(&self, reader: ReaderId) -> bool {
        self.place(reader) == Some(Place::Broad)
    }

    fn place(&self, reader: ReaderId) -> Option<Place> {
        self.members.get(&reader).map(|&(_, place)| place)
    }

    /// The readers in the index, by the numbers that [`Matches`] have for them. Some may have left.
    pub(super) fn slots(&self) -> &[ReaderId] {
        &self.slots
    }

    /// How many hits may wait for one reader.
    pub(super) fn limit(&self) -> usize {
        READER_HITS.min(LOG_HITS / self.slots.len().max(1))
    }

    /// The hits of every indexed reader, unless they were too many. The broad readers are then no longer
    /// indexed.
    pub(super) fn apply(&mut self, batch: &Batch) -> Option<Matches> {
        if batch.is_empty() || self.members.is_empty() {
            return Some(Matches::default());
        }
        self.rows += batch.len() as u64;
        if self.retry.take_if(|due| *due <= self.rows).is_some() {
            for (_, place) in self.members.values_mut().filter(|it| it.1 == Place::Broad) {
                *place = Place::Waiting;
                self.changes += 1;
            }
        }
        self.debt = self.debt.saturating_add(self.changes * (batch.len() + APPEND_COST));
        // A lone reader has nobody to share with.
        if self.members.len() + self.slots.len() > 1 && self.debt > BUILD_COST * self.cuts {
            self.build();
        }
        if self.slots.is_empty() {
            return Some(Matches::default());
        }
        self.filter.apply(batch).map_err(|broad| self.dismiss(broad)).ok()
    }

    fn dismiss(&mut self, Broad(slots): Broad) {
        for slot in slots {
            self.members.entry(self.slots[slot]).and_modify(|(_, place)| *place = Place::Broad);
        }
        self.retry.get_or_insert(self.rows + RETRY_ROWS);
        self.build();
    }

    fn build(&mut self) {
        self.slots.clear();
        let narrow = self.members.iter_mut().filter(|(_, (_, place))| *place != Place::Broad);
        self.filter = GroupedFilter::new(narrow.map(|(&reader, (condition, place))| {
            self.slots.push(reader);
            *place = Place::Indexed;
            &*condition
        }));
        (self.changes, self.debt) = (0, 0);
    }
}

//! Rule 6: what is left to producers.
//!
//! A subscriber's legs to producers depend only on its remainder. So subscribers with equal
//! remainders are filed as one group, however they differ on measurements, and those with nothing
//! left are not filed at all.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::{Hash, Hasher},
    sync::Arc,
};

use streamgrid_model::{Condition, ConditionIndex, satisfiable};
use uuid::Uuid;

use super::{
    Leg,
    republishers::{Republisher, leg},
};

/// The channels that a subscriber wants, less those of the republishers that it reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Remainder {
    wanted: Condition,
    read: BTreeSet<Arc<Republisher>>,
    is_empty: bool,
}

impl Hash for Remainder {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.wanted.hash(state);
        self.read.iter().for_each(|republisher| republisher.id.hash(state));
    }
}

impl Remainder {
    pub(super) fn new(wanted: Condition, read: BTreeSet<Arc<Republisher>>) -> Self {
        let taken: Vec<_> = read.iter().map(|republisher| &republisher.keys).collect();
        Self { is_empty: !satisfiable(&[&wanted], &taken), wanted, read }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// The republishers that one of the two reads and the other does not.
    pub(super) fn legs_not_shared<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = &'a Arc<Republisher>> {
        self.read.symmetric_difference(&other.read)
    }

    /// The leg to a producer, if it needs one. `above` are all republishers that overlap its view.
    pub(super) fn leg(
        &self,
        producer: Uuid,
        view: &Condition,
        above: &[&Arc<Republisher>],
    ) -> Option<Leg> {
        let read = above.iter().filter(|republisher| self.read.contains(**republisher));
        leg(producer, view, &self.wanted, read.map(|republisher| &republisher.keys))
    }
}

/// The subscribers that have something left, grouped by what.
#[derive(Debug, Default)]
pub(super) struct Remainders {
    /// A group goes by a number, which is quicker to compare than its remainder.
    numbers: HashMap<Remainder, u64>,
    next_number: u64,
    groups: BTreeMap<u64, (Remainder, BTreeSet<Uuid>)>,
    by_wanted: ConditionIndex<u64>,
}

impl Remainders {
    pub(super) fn insert(&mut self, subscriber: Uuid, remainder: &Remainder) {
        if remainder.is_empty() {
            return;
        }
        let number = *self.numbers.entry(remainder.clone()).or_insert(self.next_number);
        let (_, members) = self.groups.entry(number).or_insert_with(|| {
            self.next_number += 1;
            self.by_wanted.insert(number, remainder.wanted.clone());
            (remainder.clone(), BTreeSet::new())
        });
        members.insert(subscriber);
    }

    pub(super) fn remove(&mut self, subscriber: Uuid, remainder: &Remainder) {
        let Some(&number) = self.numbers.get(remainder) else { return };
        let Some((_, members)) = self.groups.get_mut(&number) else { return };
        members.remove(&subscriber);
        if members.is_empty() {
            self.groups.remove(&number);
            self.by_wanted.remove(&number);
            self.numbers.remove(remainder);
        }
    }

    /// The groups that want any of these channels, from a republisher or not.
    pub(super) fn overlapping(
        &self,
        channels: &Condition,
    ) -> impl Iterator<Item = &(Remainder, BTreeSet<Uuid>)> {
        self.by_wanted.overlapping(channels).into_iter().map(|number| &self.groups[number])
    }
}

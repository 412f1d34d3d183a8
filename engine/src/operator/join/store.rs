//! What a join keeps of one input: its SweepArea, and when each row leaves that.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::{
    Side,
    deferred::{Deferred, Due},
};
use crate::{
    changes::Changes,
    operator::{
        Cut, Map, Outcome,
        sweep_area::{Element, SweepArea},
    },
    row::{self, Row},
};

#[derive(Default)]
pub(super) struct Store {
    pub(super) entered: Entered,
    /// Never rows of an outer side, whose partners have to be counted.
    pub(super) deferred: Deferred,
}

#[derive(Default)]
pub(super) struct Entered {
    pub(super) area: SweepArea,
    /// The elements by when they end, if that differs between them.
    agenda: BTreeMap<i64, SmallVec<[Element; 1]>>,
    agenda_bytes: usize,
    buffer: Vec<u8>,
}

impl Entered {
    pub(super) fn insert_until(&mut self, due: i64, element: Element, partners: u64) {
        self.agenda_bytes += element.footprint();
        self.agenda.entry(due).or_default().push(element.clone());
        self.area.insert(element, partners);
    }

    fn enter(&mut self, side: &Side, changes: &Changes, (row, due): Due) {
        self.buffer.clear();
        row::put_key(&mut self.buffer, &changes.batch, &side.keys, row);
        let length = self.buffer.len();
        row::put_row(&mut self.buffer, &changes.batch, side.width, row);
        let (position, since) = (side.position(changes, row), changes.instants[row]);
        let (key, row) = self.buffer.split_at(length);
        let element =
            Element { key: Row::from_slice(key), position, row: Row::from_slice(row), since };
        self.insert_until(due, element, 0);
    }
}

impl Store {
    /// Makes sure that the area has every row that `probes`, with these `keys`, could find.
    pub(super) fn prepare(&mut self, side: &Side, probes: &Changes, keys: &[usize]) {
        let enter = |changes: &Changes, row| self.entered.enter(side, changes, row);
        if self.deferred.len() <= probes.len() {
            return self.deferred.release(|_, _| true, enter);
        }
        let (mut asked, mut key) = (Map::<Row, ()>::default(), Vec::new());
        for row in 0..probes.len() {
            key.clear();
            row::put_key(&mut key, &probes.batch, keys, row);
            asked.insert(Row::from_slice(&key), ());
        }
        let is_asked = |changes: &Changes, row| {
            key.clear();
            row::put_key(&mut key, &changes.batch, &side.keys, row);
            asked.contains_key(&key[..])
        };
        self.deferred.release(is_asked, enter);
    }

    /// Drops the rows that end before `to`. Those of an outer side that had no partner are `alone`.
    pub(super) fn purge(
        &mut self,
        side: &Side,
        to: i64,
        mut alone: impl FnMut(&[u8], i64) -> Outcome,
    ) -> Outcome {
        self.deferred.purge(to, |changes, row| self.entered.enter(side, changes, row));
        let Entered { area, agenda, agenda_bytes, .. } = &mut self.entered;
        while let Some(entry) = agenda.first_entry().filter(|entry| *entry.key() < to) {
            let (due, mut elements) = entry.remove_entry();
            if side.is_outer {
                // What is given must not depend on the order of arrival.
                elements.sort_unstable_by(|x, y| x.row.cmp(&y.row));
            }
            for element in elements {
                *agenda_bytes -= element.footprint();
                let outer = side.is_outer.then(|| element.row.clone());
                if let (Some(0), Some(row)) = (area.remove(element), outer) {
                    alone(&row, due)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn cut(&mut self, side: &Side, cut: &Cut) {
        let mut key = Vec::new();
        let enter = |changes: &Changes, due: Due| {
            key.clear();
            row::put_key(&mut key, &changes.batch, &side.keys, due.0);
            if cut.keeps(&key) {
                self.entered.enter(side, changes, due);
            }
        };
        self.deferred.release(|_, _| true, enter);
        let Entered { area, agenda, agenda_bytes, .. } = &mut self.entered;
        area.retain(|key| cut.keeps(key));
        agenda.retain(|_, elements| {
            elements.retain(|element| cut.keeps(&element.key));
            !elements.is_empty()
        });
        *agenda_bytes = agenda.values().flatten().map(Element::footprint).sum();
    }

    pub(super) fn bytes(&self) -> usize {
        self.entered.area.bytes() + self.entered.agenda_bytes + self.deferred.bytes()
    }
}

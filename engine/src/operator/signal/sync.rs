//! `SYNC`: several signals, cut to the ranges that a control stream accepts.
//!
//! Each lane has a tape, in which a range is found by its offset: there is no index, and samples that no
//! range accepts are never looked at. A tape reaches back to the start of the last range that was
//! discarded, and at most as far as the longest range.

use std::ops::Range;

use streamgrid_model::{Column, ColumnBuilder, DataType, Value, plan::Sync};

use super::{Due, stretch, tape::Tape};
use crate::{
    changes::{Changes, integers},
    operator::{
        Coupling, Map, Operator, Outcome, Outlet,
        backlog::{Backlog, Lateness},
    },
    row::{self, Row},
};

/// The lanes of one key.
struct Deck {
    tapes: Vec<Tape>,
    /// The samples before this time have been discarded.
    floor: i64,
}

impl Deck {
    fn release(&mut self, before: i64) {
        self.tapes.iter_mut().for_each(|tape| tape.release(|it| it.end().as_nanos() <= before));
    }

    fn bytes(&self, key: &[u8]) -> usize {
        row::footprint(key)
            + self.tapes.iter().map(|it| size_of::<Tape>() + it.bytes()).sum::<usize>()
    }
}

/// Takes control rows and segments in any order. It acts on a range once its samples have all come.
pub(crate) struct Syncing {
    sync: Sync,
    lanes: usize,
    due: Due,
    /// Whether a range that is too long can be given as early as the longest would be.
    is_led_by_start: bool,
    control: Backlog,
    decks: Map<Row, Deck>,
    /// When to look for samples that no range can reach any more.
    next_sweep: i64,
    overhang: i64,
    bytes: usize,
}

impl Syncing {
    pub(crate) fn new(sync: &Sync, lanes: usize, due: Due, is_led_by_start: bool) -> Self {
        Self {
            sync: sync.clone(),
            lanes,
            due,
            is_led_by_start,
            control: Backlog::default(),
            decks: Map::default(),
            next_sweep: i64::MIN,
            overhang: 0,
            bytes: 0,
        }
    }

    fn range(&self, control: &Changes, row: usize) -> Range<i64> {
        let [start, end] = self.sync.range.map(|column| integers(control.column(column))[row]);
        start..end
    }

    fn fits(&self, range: &Range<i64>) -> bool {
        range.end <= range.start.saturating_add(self.sync.longest)
    }

    fn change(&mut self, key: &[u8], change: impl FnOnce(&mut Deck)) {
        let deck = self.decks.entry(Row::from_slice(key)).or_insert_with(|| {
            let tapes = (0..self.lanes).map(|_| Tape::default()).collect();
            let deck = Deck { tapes, floor: i64::MIN };
            self.bytes += deck.bytes(key);
            deck
        });
        self.bytes -= deck.bytes(key);
        change(deck);
        self.bytes += deck.bytes(key);
    }

    fn record(&mut self, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        let track = self.sync.track();
        let (keys, mut key) = (Vec::from_iter(0..track.keys), Vec::new());
        for (row, &lane) in integers(changes.column(track.lane())).iter().enumerate() {
            let columns = [track.time(), track.signal()];
            let Some((time, signal)) = stretch(changes, columns, row, "SYNC")? else { continue };
            if signal.start().as_nanos()
                < self.due.passed(outlet.watermark()).saturating_sub(signal.slack())
            {
                outlet.miss();
            }
            self.overhang = self.overhang.max(signal.end().as_nanos().saturating_sub(time));
            key.clear();
            row::put_key(&mut key, &changes.batch, &keys, row);
            self.change(&key, |deck| deck.tapes[lane as usize].insert(signal));
        }
        Ok(())
    }

    /// The control rows that accept, each with its lanes' signals.
    fn obey(&mut self, control: &Changes) -> Changes {
        let accepts = |row| {
            self.sync.accept.is_none_or(|it| control.column(it).get(row) == Value::Boolean(true))
        };
        // A discard bears only on the ranges that end after its own.
        let place = |row| (control.instants[row], self.range(control, row).end, !accepts(row), row);
        let mut order = Vec::from_iter((0..control.len()).map(place));
        order.sort_unstable();

        let mut lanes =
            Vec::from_iter((0..self.lanes).map(|_| ColumnBuilder::new(DataType::Signal)));
        let (mut accepted, mut key) = (Vec::new(), Vec::new());
        for (.., discards, row) in order {
            key.clear();
            row::put_key(&mut key, &control.batch, &self.sync.keys, row);
            let range = Some(self.range(control, row)).filter(|range| self.fits(range));
            if !discards {
                let found = self
                    .decks
                    .get(&key[..])
                    .zip(range)
                    .filter(|(it, range)| range.start >= it.floor);
                for (lane, column) in lanes.iter_mut().enumerate() {
                    let signal =
                        found.clone().and_then(|(deck, range)| deck.tapes[lane].cut(range));
                    column.push(&signal.into()).expect("the column is of signals");
                }
                accepted.push(row as u32);
            } else if let Some(range) = range {
                self.change(&key, |deck| {
                    deck.floor = deck.floor.max(range.start);
                    deck.release(deck.floor);
                });
            }
        }
        let lanes = lanes.iter_mut().map(ColumnBuilder::finish);
        control.take(&accepted).with_columns(Vec::<Column>::from_iter(lanes))
    }
}

impl Operator for Syncing {
    fn push(&mut self, side: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        if side > 0 {
            return self.record(changes, outlet);
        }
        let instants = (0..changes.len()).map(|row| {
            let Range { start, end } = self.range(changes, row);
            let limit =
                if self.is_led_by_start { start.saturating_add(self.sync.longest) } else { end };
            self.due.of(end.min(limit))
        });
        let waiting = Changes::appended(changes.batch.clone(), instants.collect());
        self.control.receive(waiting, outlet.watermark(), Lateness::Miss, outlet);
        Ok(())
    }

    fn advance(&mut self, to: i64, outlet: &mut Outlet<'_>) -> Outcome {
        let control = self.control.release(to);
        if !control.is_empty() {
            outlet.emit(&self.obey(&control))?;
        }
        if to >= self.next_sweep {
            self.next_sweep = to.saturating_add(self.sync.longest / 8);
            let reach = self.due.passed(to).saturating_sub(self.sync.longest);
            self.decks.retain(|_, deck| {
                deck.release(reach);
                deck.floor > reach || !deck.tapes.iter().all(Tape::is_empty)
            });
            self.bytes = self.decks.iter().map(|(key, deck)| deck.bytes(key)).sum();
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.bytes + self.control.bytes()
    }

    fn horizon(&self) -> Option<i64> {
        self.control.horizon().map(|last| last + 1)
    }

    fn overhang(&self) -> i64 {
        self.overhang
    }

    fn coupling(&self) -> Coupling {
        Coupling::Pull
    }
}

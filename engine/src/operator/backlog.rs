//! Changes that wait for their instant.

use std::collections::BTreeMap;

use super::Outlet;
use crate::changes::{CHUNK, Changes};

/// What happens to a row that comes after its instant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lateness {
    /// It is left out, since what it belongs to has been given.
    Miss,
    /// It takes effect at the watermark.
    Admit,
}

/// Holds batches as they came, each sorted, so that a release costs only what it releases.
#[derive(Debug, Default)]
pub(crate) struct Backlog {
    /// By the first instant still held, and then by arrival. Each has the number of rows released.
    batches: BTreeMap<(i64, u64), (Changes, usize)>,
    arrivals: u64,
    bytes: usize,
}

impl Backlog {
    pub(crate) fn hold(&mut self, changes: Changes) {
        if !changes.is_empty() {
            let changes = changes.ordered();
            self.arrivals += 1;
            self.bytes += changes.bytes();
            self.batches.insert((changes.instants[0], self.arrivals), (changes, 0));
        }
    }

    /// Holds changes of which those before `due` are late.
    pub(crate) fn receive(
        &mut self,
        mut changes: Changes,
        due: i64,
        lateness: Lateness,
        outlet: &mut Outlet<'_>,
    ) {
        let late = changes.instants.iter().filter(|&&instant| instant < due).count() as u64;
        match lateness {
            _ if late == 0 => {}
            Lateness::Miss => {
                outlet.context.late.missed += late;
                changes = changes.filtered(|changes, row| changes.instants[row] >= due);
            }
            Lateness::Admit => {
                outlet.context.late.admitted += late;
                changes.instants.iter_mut().for_each(|instant| *instant = due.max(*instant));
            }
        }
        self.hold(changes);
    }

    /// The changes before `to`, ordered. If they came ordered, ties keep their order.
    pub(crate) fn release(&mut self, to: i64) -> Changes {
        let mut parts = Vec::new();
        while let Some(entry) = self.batches.first_entry().filter(|entry| entry.key().0 < to) {
            let ((_, arrival), (changes, start)) = entry.remove_entry();
            let end = changes.instants.partition_point(|&instant| instant < to);
            parts.push((arrival, changes, start..end));
        }
        let released = Changes::concat(parts.iter().map(|(_, it, rows)| (it, rows.clone())));
        for (arrival, mut changes, mut rows) in parts {
            self.bytes -= changes.bytes();
            if let Some(&next) = changes.instants.get(rows.end) {
                // A few rows from the future must not keep their whole batch alive.
                if rows.end > changes.len() / 4 * 3 {
                    changes = Changes::concat([(&changes, rows.end..changes.len())]);
                    rows.end = 0;
                }
                self.bytes += changes.bytes();
                self.batches.insert((next, arrival), (changes, rows.end));
            }
        }
        released.ordered()
    }

    /// Takes out the changes that are `unwanted`, ordered, and frees all that has been released.
    pub(crate) fn extract(&mut self, mut unwanted: impl FnMut(&Changes, usize) -> bool) -> Changes {
        let mut parts = Vec::new();
        for (changes, start) in std::mem::take(self).batches.into_values() {
            let rows = start as u32..changes.len() as u32;
            let (gone, kept): (Vec<_>, Vec<_>) =
                rows.partition(|&row| unwanted(&changes, row as usize));
            self.hold(changes.take(&kept));
            parts.push(changes.take(&gone));
        }
        Changes::concat(parts.iter().map(|part| (part, 0..part.len()))).ordered()
    }

    /// If more than a few chunks are held, the last instant of the first few.
    pub(crate) fn horizon(&self) -> Option<i64> {
        let (mut rows, mut last) = (0, i64::MIN);
        // Bounded, as it is asked at every step.
        for (changes, start) in self.batches.values().take(64) {
            if rows >= 4 * CHUNK {
                return Some(last);
            }
            rows += changes.len() - start;
            last = last.max(changes.instants[changes.len() - 1]);
        }
        None
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

/// The changes of two inputs, which wait to be gone through as one ordered stream.
#[derive(Debug, Default)]
pub(crate) struct Interleaving([Backlog; 2]);

impl Interleaving {
    pub(crate) fn receive(&mut self, side: usize, changes: &Changes, outlet: &mut Outlet<'_>) {
        self.0[side].receive(changes.clone(), outlet.watermark(), Lateness::Admit, outlet);
    }

    /// The changes before `to`. Where they tie, the right input's come first.
    pub(crate) fn release<E>(
        &mut self,
        to: i64,
        mut visit: impl FnMut(usize, &Changes, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let sides = self.0.each_mut().map(|backlog| backlog.release(to));
        let mut next = [0, 0];
        loop {
            let place = |side: usize| {
                (next[side] < sides[side].len()).then(|| sides[side].place(next[side]))
            };
            let side = match (place(0), place(1)) {
                (None, None) => return Ok(()),
                (Some(left), Some(right)) => usize::from(right <= left),
                (left, _) => usize::from(left.is_none()),
            };
            visit(side, &sides[side], next[side])?;
            next[side] += 1;
        }
    }

    pub(crate) fn horizon(&self) -> Option<i64> {
        self.0.iter().filter_map(Backlog::horizon).min().map(|last| last + 1)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.iter().map(Backlog::bytes).sum()
    }
}

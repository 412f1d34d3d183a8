//! Rebuilding a resumed query's state.
//!
//! The checkpoint has, for each producer, a cursor before the rows that the state was made of and one
//! after them. Until all have been read that far, time stays short of the first result that is owed. It
//! then jumps to the checkpoint's watermark. A newer row that lies before the watermark would have been
//! late, so it is held until then, and is late now. Partials must stand for newer rows only. They
//! may have such a row among them, so all are held.

use std::sync::Arc;

use foldhash::HashMap;
use streamgrid_engine::Partials;
use streamgrid_model::Batch;
use streamgrid_stream::{Notice, Position, Producer, Release, SpanKind};
use uuid::Uuid;

use super::trail::end_of;
use crate::{opening::Opening, token::Positions};

#[derive(Debug)]
pub(super) enum Part {
    /// Of one source, with the number that come from each producer in turn.
    Rows {
        source: usize,
        rows: Batch,
        runs: Vec<(Arc<Producer>, usize)>,
    },
    Partials(Arc<Partials>),
}

impl Part {
    fn bytes(&self) -> usize {
        match self {
            Self::Rows { rows, .. } => rows.bytes(),
            Self::Partials(partials) => partials.bytes(),
        }
    }
}

#[derive(Debug)]
pub(super) struct Replay {
    /// For each source, how far it had been read.
    read: Vec<Positions>,
    /// The names of the producers that have yet to get there, by source and id.
    behind: HashMap<(usize, Uuid), String>,
    pub(super) held: Vec<Part>,
    pub(super) held_bytes: usize,
    /// Some of the rows that the state was made of are not to be had.
    pub(super) incomplete: bool,
}

impl Replay {
    /// The `openings` are at the earlier cursors, and have to reach those in `read`.
    pub(super) fn new(openings: &[Opening], read: &[Positions]) -> Self {
        let mut behind = HashMap::default();
        for (source, (opening, read)) in openings.iter().zip(read).enumerate() {
            for producer in &opening.unread {
                if read.get(&producer.id) > opening.bookmark.cursors.get(&producer.id) {
                    behind.insert((source, producer.id), producer.name.clone());
                }
            }
        }
        Self { read: read.to_vec(), behind, held: Vec::new(), held_bytes: 0, incomplete: false }
    }

    pub(super) fn has_caught_up(&self) -> bool {
        self.behind.is_empty()
    }

    /// Whether some producer of this source has yet to get as far as it had been read.
    pub(super) fn awaits(&self, source: usize) -> bool {
        self.behind.keys().any(|&(other, _)| other == source)
    }

    /// Stops waiting for a producer that event time no longer waits for.
    pub(super) fn heed(&mut self, notice: &Notice) {
        match notice {
            Notice::Abandoned { publisher } => {
                let before = self.behind.len();
                self.behind.retain(|_, name| name != publisher);
                self.incomplete |= self.behind.len() < before;
            }
            Notice::Away => self.incomplete = true,
            _ => {}
        }
    }

    /// Follows a release, whose `rows` are given in the graph's shape. It holds the newer ones for which
    /// `is_late`, and returns the others.
    pub(super) fn sift(
        &mut self,
        source: usize,
        release: &Release,
        rows: &Batch,
        is_late: impl Fn(usize) -> bool,
    ) -> Part {
        let (mut passed, mut held) = (Sieved::default(), Sieved::default());
        let mut start = 0;
        for (producer, span) in &release.spans {
            let read = self.read[source].get(&producer.id).copied().unwrap_or_default();
            for row in start..start + span.rows {
                let position = Position { sequence: release.rows.sequence(row), ..span.through };
                let side = if position > read && is_late(row) { &mut held } else { &mut passed };
                side.add(producer, row);
            }
            start += span.rows;
            self.incomplete |= span.kind == SpanKind::Lost && span.after < read;
            if end_of(span) >= Some(read) {
                self.behind.remove(&(source, producer.id));
            }
        }
        let held = (!held.rows.is_empty()).then(|| held.of(source, rows));
        for part in held.into_iter().chain(release.partials.clone().map(Part::Partials)) {
            self.held_bytes += part.bytes();
            self.held.push(part);
        }
        passed.of(source, rows)
    }
}

#[derive(Default)]
struct Sieved {
    rows: Vec<u32>,
    runs: Vec<(Arc<Producer>, usize)>,
}

impl Sieved {
    fn add(&mut self, producer: &Arc<Producer>, row: usize) {
        self.rows.push(row as u32);
        match self.runs.last_mut() {
            Some((last, count)) if last.id == producer.id => *count += 1,
            _ => self.runs.push((producer.clone(), 1)),
        }
    }

    fn of(self, source: usize, all: &Batch) -> Part {
        let rows = if self.rows.len() == all.len() { all.clone() } else { all.take(&self.rows) };
        Part::Rows { source, rows, runs: self.runs }
    }
}

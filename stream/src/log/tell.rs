//! Telling a log's readers what has changed.
//!
//! An append visits the readers that it has hits for, and those that are *alert*: that have looked at the
//! track since it last changed. So its cost does not grow with the readers that it has nothing for. Those
//! doze, and hear of the rows when their timers have them report progress.

use std::time::Duration;

use streamgrid_engine::Finding;
use streamgrid_model::Matches;
use uuid::Uuid;

use super::Log;

/// How long progress over filtered rows may go unreported: with few readers, for each of many, and at most.
const LEAST_DELAY: Duration = Duration::from_millis(200);
const DELAY_PER_READER: Duration = Duration::from_micros(100);
const MOST_DELAY: Duration = Duration::from_secs(1);

/// A reader that wants more than half of so many rows in a span is better off with the span itself, which
/// it may not even have to copy.
const DENSE_ROWS: usize = 64;

/// Where the rows of one span are in their batch, and in their track.
#[derive(Debug)]
pub(super) struct Run {
    pub(super) producer: Uuid,
    pub(super) start: u32,
    pub(super) end: u32,
    /// That of the first.
    pub(super) ordinal: u64,
}

impl Log {
    /// Has each reader that comes from now on test every row for itself.
    pub fn disable_grouped_filter(&mut self) {
        self.group.disabled = true;
    }

    /// What the grouped filter does for this subscriber's links, for `explain --analyze`.
    pub fn findings(&self, subscriber: Uuid) -> Vec<Finding> {
        let own = self.inboxes.iter().filter(|(_, inbox)| inbox.subscriber == subscriber);
        let texts = own.filter_map(|(&reader, inbox)| {
            if self.group.is_broad(reader) {
                return Some(
                    "it wants too many rows to gain from the index, and tests them itself".into(),
                );
            }
            self.group.is_indexed(reader).then(|| {
                let (readers, hits) = (self.group.slots().len(), inbox.hits);
                format!(
                    "one of {readers} conditions in a log's index, which has found it {hits} rows"
                )
            })
        });
        texts.map(|text| Finding { technique: "grouped-filters", text }).collect()
    }

    /// How long a reader may keep its progress to itself.
    pub(crate) fn progress_delay(&self) -> Duration {
        let spread = DELAY_PER_READER.saturating_mul(self.inboxes.len() as u32);
        spread.min(MOST_DELAY).min(self.table.options.retention / 4).max(LEAST_DELAY)
    }

    /// Leaves each reader its hits among the `runs`, which ascend.
    pub(super) fn tell_hits(&mut self, matches: &Matches, runs: &[Run]) {
        let limit = self.group.limit();
        for (slot, mut rows) in matches.iter() {
            let Some(inbox) = self.inboxes.get_mut(&self.group.slots()[slot]) else { continue };
            while let Some(&first) = rows.first()
                && let Some(run) = runs.get(runs.partition_point(|run| run.end <= first))
            {
                let hits;
                (hits, rows) = rows.split_at(rows.partition_point(|&row| row < run.end));
                let is_dense = hits.len() > DENSE_ROWS.max((run.end - run.start) as usize / 2);
                let ordinals = hits.iter().map(|row| run.ordinal + u64::from(row - run.start));
                if inbox.lineages.add(run.producer, ordinals, if is_dense { 0 } else { limit }) {
                    inbox.hits += hits.len() as u64;
                    inbox.notify(run.producer);
                }
            }
        }
    }

    /// Tells of a change that can wait for the timers of those who doze.
    pub(super) fn tell_alert(&mut self, producer: Uuid) {
        for reader in self.tracks[&producer].alert.drain(..) {
            match &mut self.inboxes[&reader] {
                inbox if inbox.lineages.dozes(producer) => inbox.defer(producer),
                inbox => inbox.notify(producer),
            }
        }
    }

    /// Tells of a change that cannot wait. If it `breaks` the track's run of rows, no lineage outlasts it.
    pub(super) fn tell_all(&mut self, producer: Uuid, breaks: bool) {
        for reader in self.tracks[&producer].watchers.keys() {
            let inbox = &mut self.inboxes[reader];
            if breaks {
                inbox.lineages.take(producer);
            }
            inbox.notify(producer);
        }
    }

    /// Counts the `bytes` of an append. Progress must be out well before the log drops the range, or a
    /// subscriber that reopens its leg would take rows that it never wanted for lost.
    pub(super) fn rouse_if_due(&mut self, bytes: usize) {
        self.unreported += bytes as u64;
        if self.unreported >= self.capacity() / 16 {
            self.unreported = 0;
            for reader in self.group.slots() {
                self.inboxes.entry(*reader).and_modify(|inbox| inbox.rouse());
            }
        }
    }
}

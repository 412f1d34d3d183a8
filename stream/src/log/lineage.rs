//! Which rows of a track the log's grouped filter has found for a reader.
//!
//! CACQ calls it *lineage* when a row carries the queries that want it. Here each reader has the list,
//! and it names rows by their *ordinals* in the track, so it keeps none of them in memory.
//!
//! Invariant: in `(since, high]` a track has nothing but rows of one incarnation, and each of those that
//! matches the reader's condition, and that the reader has not passed, is among the hits. A lineage that
//! would break this is dropped, and its reader then looks at every row, as one outside the index does.

use std::collections::VecDeque;

use foldhash::HashMap;
use uuid::Uuid;

use super::Track;
use crate::Position;

#[derive(Debug)]
pub(crate) struct Lineage {
    pub(crate) since: Position,
    /// Where the reader last left off, and the ordinal of the last row up to there. The track cannot tell
    /// that once the row has left memory.
    pub(crate) passed: (Position, u64),
    pub(crate) hits: VecDeque<u64>,
    /// Whether the reader can wait for its timer to hear of rows that are not hits.
    pub(crate) dozes: bool,
}

impl Lineage {
    /// For the rows that are yet to come.
    pub(crate) fn at_head_of(track: &Track) -> Self {
        let passed = (track.high, track.ordinal());
        Self { since: track.high, passed, hits: VecDeque::new(), dozes: false }
    }
}

/// Those of one reader, by producer.
#[derive(Debug, Default)]
pub(crate) struct Lineages {
    lineages: HashMap<Uuid, Lineage>,
    /// In all of them.
    hits: usize,
}

impl Lineages {
    pub(crate) fn take(&mut self, producer: Uuid) -> Option<Lineage> {
        self.lineages.remove(&producer).inspect(|lineage| self.hits -= lineage.hits.len())
    }

    /// Puts back what was taken.
    pub(crate) fn put(&mut self, producer: Uuid, mut lineage: Lineage) {
        self.hits += lineage.hits.len();
        lineage.hits.shrink_to(2 * lineage.hits.len() + 4);
        self.lineages.insert(producer, lineage);
    }

    pub(super) fn dozes(&self, producer: Uuid) -> bool {
        self.lineages.get(&producer).is_some_and(|lineage| lineage.dozes)
    }

    /// Adds hits to a producer's lineage, or drops it if the reader would then have more than `limit`.
    /// Returns whether there was one.
    pub(super) fn add(
        &mut self,
        producer: Uuid,
        hits: impl ExactSizeIterator<Item = u64>,
        limit: usize,
    ) -> bool {
        if self.hits + hits.len() > limit {
            return self.take(producer).is_some();
        }
        let Some(lineage) = self.lineages.get_mut(&producer) else { return false };
        self.hits += hits.len();
        lineage.hits.extend(hits);
        true
    }
}

//! A track's rows by their *ordinals*, which count those appended since the log was opened, from 1.

use streamgrid_model::Timestamp;

use super::{Content, Place, Track};
use crate::{Mark, Position, log::Blocks};

/// The rows of one chunk.
#[derive(Debug)]
pub(crate) struct Stretch<'a> {
    pub(crate) place: &'a Place,
    /// The ordinal of the last.
    pub(crate) last: u64,
    /// That of the mark as of the chunk before.
    pub(crate) reached: Timestamp,
}

impl Stretch<'_> {
    /// The place of so many of its rows, from this one on.
    pub(crate) fn part(&self, ordinal: u64, count: usize) -> Place {
        let mut place = self.place.clone();
        place.split_front(place.rows.len() - 1 - (self.last - ordinal) as usize);
        place.split_front(count)
    }

    pub(crate) fn sequence(&self, ordinal: u64, blocks: &Blocks) -> u64 {
        blocks.sequences(self.place).get(self.part(ordinal, 1).rows.start).cast_unsigned()
    }
}

impl Track {
    /// That of its last row.
    pub(crate) fn ordinal(&self) -> u64 {
        self.counts.appended
    }

    /// That of the last row up to `position`, unless what follows has left memory.
    pub(crate) fn ordinal_at(&self, position: Position, blocks: &Blocks) -> Option<u64> {
        let next = self.chunks.get(self.chunks.partition_point(|chunk| chunk.last <= position));
        let ordinal = next.map_or(self.ordinal(), |chunk| match &chunk.content {
            Content::Lost(_) => chunk.ordinal,
            Content::Rows(place) => {
                let sequences = blocks.sequences(place);
                let passed = position.rank(chunk.last.incarnation, sequences, place.rows.clone());
                chunk.ordinal - (place.rows.len() - passed) as u64
            }
        });
        (position >= self.hot).then_some(ordinal)
    }

    /// The chunk that has this row, unless that has left memory.
    pub(crate) fn stretch(&self, ordinal: u64) -> Option<Stretch<'_>> {
        let index = self.chunks.partition_point(|chunk| chunk.ordinal < ordinal);
        let chunk = self.chunks.get(index)?;
        let Content::Rows(place) = &chunk.content else { return None };
        let reached = index.checked_sub(1).map_or(Mark::NONE.reached, |it| self.chunks[it].reached);
        let stretch = Stretch { place, last: chunk.ordinal, reached };
        (chunk.ordinal - ordinal < place.rows.len() as u64).then_some(stretch)
    }
}

//! Where on a track a subscriber without a cursor begins.

use streamgrid_model::Timestamp;

use super::{Chunk, Content, Track};
use crate::{
    Position, Start,
    log::{Blocks, Extent},
};

impl Track {
    /// The producer's `own` log can always tell; a republisher's cannot when the answer may lie before
    /// its `low`. The rows up to `floor` are known to have arrived before the start.
    pub(crate) fn start(
        &self,
        start: Start,
        own: bool,
        floor: Position,
        blocks: &Blocks,
    ) -> Option<Position> {
        if self.producer.born > start.revision {
            return Some(Position::ZERO);
        }
        if self.high == Position::ZERO || self.stale {
            return None;
        }
        let has_left = self.ended.is_some_and(|ended| start.heads || ended < start.arrival);
        if has_left || (start.heads && !start.backlog) {
            return Some(self.high);
        }
        let complete = self.low == Position::ZERO;
        let found = if start.backlog {
            let in_time = start.heads && self.horizon.is_some();
            (own && (in_time || self.dropped_only_before(start.arrival))).then_some(self.low)
        } else {
            let floor = (floor > Position::ZERO).then_some(floor.min(self.high));
            self.last_before(start.arrival, blocks).max(floor)
        };
        found.or((own || complete).then_some(Position::ZERO))
    }

    /// The extent in which [`Self::start`] would fall, if only the disk can say where in it.
    pub(crate) fn rough_start(&self, start: Start) -> Option<&Extent> {
        let at_head = start.heads && !self.stale;
        let older = self.extents.partition_point(|extent| extent.arrival < start.arrival);
        self.extents.get(older).filter(|extent| {
            !at_head && self.producer.born <= start.revision && extent.after < self.hot
        })
    }

    fn dropped_only_before(&self, time: Timestamp) -> bool {
        self.horizon.is_some_and(|horizon| horizon < time)
    }

    /// The position of the last row that arrived before `time`, if this log had it. On disk, only the
    /// last row of each extent is known.
    fn last_before(&self, time: Timestamp, blocks: &Blocks) -> Option<Position> {
        let older = self.chunks.partition_point(|chunk| chunk.arrival < time);
        if let Some(Chunk { last, content: Content::Rows(place), .. }) = self.chunks.get(older) {
            let early = |arrival| arrival < time.as_nanos();
            let rows = blocks.arrivals(place).partition_point(place.rows.clone(), early);
            if rows > 0 {
                let sequence = blocks.sequences(place).get(place.rows.start + rows - 1);
                return Some(Position { sequence: sequence.cast_unsigned(), ..*last });
            }
        }
        let in_memory = older.checked_sub(1).map(|before| self.chunks[before].last);
        let older = self.extents.partition_point(|extent| extent.arrival < time);
        let on_disk = older.checked_sub(1).map(|before| self.extents[before].last);
        in_memory.max(on_disk).max(self.dropped_only_before(time).then_some(self.low))
    }
}

//! Reading only the rows that the log's grouped filter has found for a feed.

use super::{
    feed::{Drafted, Feed, Setting, draft_feeds},
    sieve::Draft,
};
use crate::{
    Mark, Position, Span,
    log::{Blocks, Lineage, Track},
};

/// [`draft_feeds`] for a reader that is in the index. Also returns the lineage to go on with. A producer has
/// several feeds only where it straddles legs or is being repaired, and then they look at every row.
pub(super) fn draft_hits(
    feeds: &mut [Feed],
    lineage: Option<Lineage>,
    track: &Track,
    blocks: &Blocks,
    setting: Setting,
    draft: &mut Draft,
) -> (Drafted, Option<Lineage>) {
    let [feed] = feeds else { return (draft_feeds(feeds, track, blocks, setting, draft), None) };
    let mut lineage = lineage.unwrap_or_else(|| Lineage::at_head_of(track));
    let stopped = feed.follow(&mut lineage, track, blocks, setting, draft);
    let drafted = stopped.unwrap_or_else(|| draft_feeds(feeds, track, blocks, setting, draft));
    lineage.dozes = drafted == Drafted::All && feeds.iter().all(|feed| feed.can_doze(track));
    (drafted, Some(lineage))
}

impl Feed {
    /// Drafts its hits and jumps over the other rows, as far as the lineage speaks for it and the hits are in
    /// memory. Returns why it has stopped, if it must go no further.
    fn follow(
        &mut self,
        Lineage { since, passed, hits, .. }: &mut Lineage,
        track: &Track,
        blocks: &Blocks,
        setting: Setting,
        draft: &mut Draft,
    ) -> Option<Drafted> {
        // One that is ahead of a republisher has passed rows that have no ordinals yet.
        if !(*since..=track.high).contains(&self.read) || self.goal.is_some() {
            return None;
        }
        if passed.0 != self.read {
            *passed = (self.read, track.ordinal_at(self.read, blocks)?);
            hits.drain(..hits.partition_point(|&hit| hit <= passed.1));
        }
        while self.read < track.high {
            if draft.is_full() {
                return Some(Drafted::Part);
            }
            if let Some(ahead) = self.wait(setting) {
                return Some(ahead);
            }
            let (mut rows, mut mark, mut reach) = (0, track.mark, (track.high, track.ordinal()));
            if let Some(&first) = hits.front() {
                let stretch = track.stretch(first)?;
                let (bytes, mut last) = (blocks.bytes_per_row(stretch.place), first);
                let room = draft.room(bytes).max(1);
                while rows < room
                    && let Some(start) = hits.pop_front_if(|hit| *hit <= stretch.last)
                {
                    (last, rows) = (start, rows + 1);
                    while rows < room && last < stretch.last && hits.front() == Some(&(last + 1)) {
                        (last, rows) = (last + 1, rows + 1);
                        hits.pop_front();
                    }
                    let count = (last - start) as usize + 1;
                    draft.add_rows(count * bytes, |into| {
                        blocks.read(stretch.part(start, count), into)
                    });
                }
                if !hits.is_empty() {
                    let sequence = stretch.sequence(last, blocks);
                    (mark, reach) =
                        (Mark::at(stretch.reached), (Position { sequence, ..track.high }, last));
                }
            }
            self.traffic.count((reach.1 - passed.1) as usize - rows, 0);
            self.send(Span::of_rows(self.read, reach.0, rows).marked(mark), false, draft);
            *passed = reach;
        }
        None
    }

    /// Whether nobody is waiting to hear of rows that it does not want.
    fn can_doze(&self, track: &Track) -> bool {
        !self.prompt && self.read == track.high && self.mark != Some(Mark::NONE)
    }
}

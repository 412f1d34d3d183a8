//! Finds the cursors before the rows that a query still needs.
//!
//! The engine says what it needs as an event time, and logs are read by position. So wherever a producer's
//! time rises it leaves a *step*: a position, and a time that none of the producer's rows up to there exceeds.
//! Once the engine needs nothing of that time, a replay can begin at that position. To keep the steps
//! few, their times are rounded up to a grain, which can only make a replay begin sooner.

use std::{collections::BTreeMap, mem};

use foldhash::HashMap;
use streamgrid_stream::{Departed, Position, Release, Span, SpanKind};
use uuid::Uuid;

use super::origin::Leap;
use crate::token::{ENDED, Place, Positions};

/// How many steps are kept, beside those that each producer is allowed.
const STEPS: usize = 4096;
const STEPS_PER_PRODUCER: usize = 8;

/// What one scan has read.
#[derive(Debug, Default)]
pub(super) struct Trail {
    steps: BTreeMap<(i64, Uuid), Position>,
    /// The low bits that are set in the time of a new step.
    grain: i64,
    /// Each producer's greatest event time.
    greatest: HashMap<Uuid, i64>,
    /// Cursors that the checkpoint does not have yet.
    reached: Positions,
    departed: Departed,
    /// Leave together with the first departures, which come after the notice about them.
    forgotten: Vec<Uuid>,
    /// The greatest event time of the producers that have left.
    expired: Option<i64>,
}

/// Where a span leaves its producer's cursor, if it says that.
pub(super) fn end_of(span: &Span) -> Option<Position> {
    match span.kind {
        SpanKind::End => Some(ENDED),
        _ => Some(span.through).filter(|&through| through > Position::ZERO),
    }
}

impl Trail {
    /// For a scan whose bookmark has producers that the registry has `forgotten`.
    pub(super) fn new(forgotten: Vec<Uuid>) -> Self {
        Self { forgotten, ..Self::default() }
    }

    /// Notes a release whose rows have these event `times`.
    pub(super) fn follow(&mut self, release: &Release, mut times: &[i64], place: &mut Place) {
        let mut rows = 0..0;
        for (producer, span) in &release.spans {
            let times = times.split_off(..span.rows).unwrap_or_default();
            rows = rows.end..rows.end + span.rows;
            let Some(end) = end_of(span) else { continue };
            if !place.from.bookmark().cursors.contains_key(&producer.id) {
                place.from.advance(producer.id, span.after);
            }
            let greatest = self.greatest.entry(producer.id).or_insert(i64::MIN);
            // Partials do not say whose rows they stand for.
            if let Some(partials) = release.partials.as_ref().filter(|_| span.after < span.through)
            {
                *greatest = partials.greatest().max(*greatest);
            }
            for (row, &time) in rows.clone().zip(times) {
                if time > *greatest | self.grain && row > rows.start {
                    let sequence = release.rows.sequence(row - 1);
                    let before = Position { sequence, ..span.through };
                    self.steps.insert((*greatest | self.grain, producer.id), before);
                }
                *greatest = time.max(*greatest);
            }
            self.steps.insert((*greatest | self.grain, producer.id), end);
            self.reached.insert(producer.id, end);
        }
        if let Some(departed) = &release.departed {
            self.departed.extend(departed);
            self.departed.producers.append(&mut self.forgotten);
        }
        self.thin();
    }

    /// Notes rows that another graph has read for this one.
    pub(super) fn leap(&mut self, leap: &Leap, place: &mut Place) {
        for (&producer, &after) in &leap.after {
            if !place.from.bookmark().cursors.contains_key(&producer) {
                place.from.advance(producer, after);
            }
        }
        for (&producer, &end) in &leap.through {
            let greatest = self.greatest.entry(producer).or_insert(i64::MIN);
            *greatest = leap.greatest.unwrap_or(i64::MIN).max(*greatest);
            self.steps.insert((*greatest | self.grain, producer), end);
            self.reached.insert(producer, end);
        }
        self.departed.extend(&leap.departed);
        self.thin();
    }

    /// Has the checkpoint take in all that has been read.
    pub(super) fn commit(&mut self, place: &mut Place) {
        self.reached.drain(..).for_each(|(producer, cursor)| place.read(producer, cursor));
        // A producer leaves when its rows have expired, so no replay can bring them.
        for producer in &self.departed.producers {
            let greatest = self.greatest.remove(producer).filter(|&time| time > i64::MIN);
            self.expired = self.expired.max(greatest);
        }
        place.from.settle(mem::take(&mut self.departed));
    }

    /// Has a replay begin as late as it can and still bring the rows from `needed` on. All that has
    /// been read must have been committed.
    pub(super) fn forget(&mut self, needed: i64, place: &mut Place) {
        while let Some(step) = self.steps.first_entry().filter(|step| step.key().0 < needed) {
            let ((_, producer), position) = step.remove_entry();
            if self.greatest.contains_key(&producer) {
                place.from.advance(producer, position);
            }
        }
        self.expired = self.expired.filter(|&time| time >= needed);
        if self.steps.len() < STEPS / 8 {
            self.grain >>= 1;
        }
    }

    /// Whether some of the rows that are needed have left the grid.
    pub(super) fn has_expired(&self) -> bool {
        self.expired.is_some()
    }

    fn thin(&mut self) {
        let room = STEPS + STEPS_PER_PRODUCER * self.greatest.len();
        if self.steps.len() <= room {
            return;
        }
        self.steps.retain(|(_, producer), _| self.greatest.contains_key(producer));
        // At the coarsest grain a producer has two steps, one on each side of the epoch.
        while self.steps.len() > room / 2 {
            self.grain = (self.grain << 1 | 1) & i64::MAX;
            for ((time, producer), position) in mem::take(&mut self.steps) {
                let step = self.steps.entry((time | self.grain, producer)).or_default();
                *step = position.max(*step);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use streamgrid_model::{Condition, Timestamp};
    use streamgrid_stream::{Producer, Start};

    use super::*;
    use crate::token::Bookmark;

    const SECOND: i64 = 1_000_000_000;

    fn at(sequence: u64) -> Position {
        Position { incarnation: 1, sequence }
    }

    fn place() -> Place {
        let start = Start::earliest(Timestamp::default());
        Place::new(Bookmark::new(Uuid::nil(), start, None), Positions::default())
    }

    /// Reads the row of a producer that has this sequence number.
    fn read(trail: &mut Trail, place: &mut Place, id: Uuid, sequence: u64, time: i64) {
        let (name, node) = (String::new(), String::new());
        let producer = Arc::new(Producer { id, name, view: Condition::always(), node, born: 1 });
        let span = Span { rows: 1, ..Span::empty(SpanKind::Rows, at(sequence - 1), at(sequence)) };
        trail.follow(
            &Release { spans: vec![(producer, span)], ..Release::default() },
            &[time],
            place,
        );
        trail.commit(place);
    }

    #[test]
    fn a_replay_begins_just_before_a_long_window_and_the_steps_stay_few() {
        const WINDOW: u64 = 20_000;
        let (mut trail, mut place) = (Trail::default(), place());
        let [steady, ahead] = [1, 2].map(Uuid::from_u128);
        read(&mut trail, &mut place, ahead, 1, i64::MAX);
        for row in 1..3 * WINDOW {
            read(&mut trail, &mut place, steady, row, row as i64 * SECOND);
            let oldest = row.saturating_sub(WINDOW).max(1);
            trail.forget(oldest as i64 * SECOND, &mut place);

            let cursors = &place.from.bookmark().cursors;
            let from = cursors[&steady].sequence;
            assert!(from < oldest && oldest - from < WINDOW / 100, "{from} for {oldest}");
            assert_eq!(cursors[&ahead], at(0));
            assert!(trail.steps.len() <= STEPS + 2 * STEPS_PER_PRODUCER);
        }
    }

    #[test]
    fn a_producer_that_leaves_is_missed_for_as_long_as_its_rows_are_needed() {
        let (mut trail, mut place, id) = (Trail::default(), place(), Uuid::from_u128(1));
        read(&mut trail, &mut place, id, 1, 5);
        let departed = Some(Departed { revision: 9, producers: vec![id] });
        trail.follow(&Release { departed, ..Release::default() }, &[], &mut place);
        trail.commit(&mut place);
        let missed = [5, 6].map(|needed| {
            trail.forget(needed, &mut place);
            trail.has_expired()
        });
        assert_eq!(missed, [true, false]);
        assert_eq!((place.from.bookmark().seen, place.from.bookmark().cursors[&id]), (9, ENDED));
    }
}

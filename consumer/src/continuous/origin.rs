//! Which rows a graph has had. Two graphs of one query can stand in for each other once their states are
//! made only of rows that both have had.

use foldhash::{HashMap, HashSet};
use streamgrid_stream::{Departed, Notice, Position, Release, SpanKind};
use uuid::Uuid;

use super::trail::end_of;
use crate::token::{ENDED, Place, Positions};

/// How far some releases of one scan have gone, without their rows.
#[derive(Clone, Debug, Default)]
pub(super) struct Leap {
    /// For each producer, where its first span began.
    pub(super) after: Positions,
    /// And where its last one ended.
    pub(super) through: Positions,
    /// The end of its last gap.
    lost: Positions,
    /// No row among them has a later event time.
    pub(super) greatest: Option<i64>,
    pub(super) departed: Departed,
}

impl Leap {
    /// From where a replay of a `place` would begin to where it has been read.
    pub(super) fn over(place: &Place, greatest: Option<i64>) -> Self {
        Self { through: place.cursors_read().clone(), greatest, ..Self::default() }
    }

    /// Goes on over a release whose rows have no later time than `greatest`.
    pub(super) fn extend(&mut self, release: &Release, greatest: Option<i64>) {
        for (producer, span) in &release.spans {
            let Some(end) = end_of(span) else { continue };
            self.after.entry(producer.id).or_insert(span.after);
            self.through.insert(producer.id, end);
            if span.kind == SpanKind::Lost {
                self.lost.insert(producer.id, end);
            }
        }
        self.greatest = self.greatest.max(greatest);
        release.departed.iter().for_each(|departed| self.departed.extend(departed));
    }

    pub(super) fn bytes(&self) -> usize {
        (self.after.len() + self.through.len()) * size_of::<(u64, Uuid, Position)>()
    }
}

/// For one scan: the position of each producer after which no row has been left out.
#[derive(Clone, Debug, Default)]
pub(super) struct Origin(HashMap<Uuid, Position>);

impl Origin {
    pub(super) fn at(cursors: &Positions) -> Self {
        Self(cursors.iter().map(|(&producer, &at)| (producer, at)).collect())
    }

    pub(super) fn follow(&mut self, release: &Release) {
        for (producer, span) in release.spans.iter().filter(|(_, span)| end_of(span).is_some()) {
            let start = self.0.entry(producer.id).or_insert(span.after);
            if span.kind == SpanKind::Lost {
                *start = span.through;
            }
        }
        release.departed.iter().for_each(|departed| self.forget(departed));
    }

    pub(super) fn leap(&mut self, leap: &Leap) {
        leap.after.iter().for_each(|(&producer, &at)| _ = self.0.entry(producer).or_insert(at));
        self.0.extend(&leap.lost);
        self.forget(&leap.departed);
    }

    fn forget(&mut self, departed: &Departed) {
        departed.producers.iter().for_each(|producer| _ = self.0.remove(producer));
    }

    /// Whether it has had, or will have, all the rows that the state of `another` graph is made of.
    pub(super) fn covers(&self, another: &Place) -> bool {
        let mut needed = another.from.bookmark().cursors.iter();
        needed.all(|(producer, at)| *at == ENDED || self.0.get(producer).is_some_and(|it| it <= at))
    }
}

/// The publishers that a graph has been told are delayed.
#[derive(Debug, Default)]
pub(super) struct Stalls(HashSet<String>);

impl Stalls {
    pub(super) fn heed(&mut self, notice: &Notice) {
        match notice {
            Notice::Stalled { publisher, .. } => _ = self.0.insert(publisher.clone()),
            Notice::Resumed { publisher } => _ = self.0.remove(publisher),
            _ => {}
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

//! The subscriber's end: follows a plan, and merges its legs into one exact stream.
//!
//! Each producer has a [lane](lane) with one cursor. Whatever happens to the plan or to a source,
//! legs are opened again from the cursors, and a cursor moves only over a range whose every matching
//! row has been released, or that has been reported as a gap.
//!
//! Inputs enter through `handle_*` and [`Merge::tick`]; outputs leave through `take_*`.

mod departures;
mod detours;
mod feed;
mod lane;
mod lanes;
mod legs;
mod member;
pub(crate) mod output;
mod pace;
mod partials;
mod receive;
mod repair;
mod replan;
mod roster;
mod route;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use streamgrid_engine::Finding;
use uuid::Uuid;

use crate::{
    Interest, LinkError, Map, Position, Producer, Republisher, Scan, Set, Span, SpanKind, Start,
    frame::LegId,
};
use departures::Departures;
use detours::Detours;
use lane::Lane;
use lanes::Lanes;
use legs::Legs;
pub use legs::{Action, LinkId};
use member::Sharing;
use output::Output;
pub use output::{Departed, Release};
pub use repair::Holders;
pub use roster::Roster;

/// How often [`Merge::tick`] is to be called. Time is counted in ticks, and a driver skips them while
/// it is not reading its links, so a slow consumer never takes its sources for slow.
pub const TICK: Duration = Duration::from_millis(100);

/// Ticks after which a leg that has not listed its producers stops holding up the opening.
const OPENING_TICKS: u64 = 30;

/// How many outages the counters name. A node that is down can have any number of producers.
const OUTAGES: usize = 100;

/// What the registry needs to know of a subscriber.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// Its first legs are open, or known to be unreachable. No row published from now on is missed.
    pub open: bool,
    /// Republishers to plan around.
    pub avoid: BTreeSet<Uuid>,
    /// It reads nothing, since another subscriber on its node reads for it.
    pub parked: bool,
    /// For its node, if it is one that can share a leg.
    pub interest: Option<Arc<Interest>>,
}

/// What a subscriber has handled.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    /// Rows that its links have brought: `rows + duplicates + held`.
    pub received: u64,
    /// Rows dropped, since they had come by another way or were to be read again.
    pub duplicates: u64,
    /// Rows that wait for other legs, or to be taken.
    pub held: u64,
    /// Rows released.
    pub rows: u64,
    /// Rows received outside the plan.
    pub repaired: u64,
    /// Gaps reported.
    pub gaps: u64,
    /// Rows received from each source of the plan.
    pub sources: Vec<(Uuid, u64)>,
    /// Some of the publishers that it has failed to reach, each with the cause.
    pub outages: Vec<(String, String)>,
    /// The name of the shared leg that it reads.
    pub shared_leg: Option<String>,
    /// For `explain --analyze`.
    pub findings: Vec<Finding>,
}

#[derive(Debug)]
enum Phase {
    Unplanned,
    /// Waiting for these legs to list their producers. Their heads are where `now` begins.
    Opening(Set<LegId>),
    Open,
}

/// One subscriber's side of all its legs.
#[derive(Debug)]
pub struct Merge {
    scan: Arc<Scan>,
    start: Start,
    phase: Phase,
    paced: bool,
    /// The planned leg to each producer.
    to_producers: Map<Uuid, LegId>,
    /// The planned leg to each republisher.
    to_republishers: Map<Uuid, LegId>,
    legs: Legs,
    lanes: Lanes,
    detours: Detours,
    departures: Departures,
    /// As the last [`Roster`] had them.
    unlisted: Vec<Republisher>,
    sharing: Option<Sharing>,
    output: Output,
    counters: Counters,
    summarised: partials::Figures,
}

impl Merge {
    /// A merge that waits for its first plan.
    pub fn new(scan: Arc<Scan>, start: Start) -> Self {
        Self {
            sharing: Sharing::new(&scan),
            scan,
            start,
            phase: Phase::Unplanned,
            paced: false,
            to_producers: Map::default(),
            to_republishers: Map::default(),
            legs: Legs::default(),
            lanes: Lanes::default(),
            detours: Detours::default(),
            departures: Departures::default(),
            unlisted: Vec::new(),
            output: Output::default(),
            counters: Counters::default(),
            summarised: partials::Figures::default(),
        }
    }

    /// A merge without a plan, which reads from republishers just the span that each producer has lost.
    pub(crate) fn mending(scan: Arc<Scan>, lost: &[(Arc<Producer>, Span)]) -> Self {
        let mut merge = Self { phase: Phase::Open, ..Self::new(scan, Start::stored()) };
        for (producer, span) in lost {
            merge.lanes.meet(producer);
            merge.update(producer.id, |lane, _| lane.mend(*span));
        }
        merge
    }

    /// Goes on from where an earlier subscriber stopped. Of the producers born up to `revision` it reads
    /// just these, each from its cursor if it has one: the others have been dealt with.
    pub fn resume(mut self, revision: u64, unread: Vec<(Arc<Producer>, Option<Position>)>) -> Self {
        self.start.heads = false;
        for (producer, cursor) in unread {
            self.lanes.meet(&producer);
            self.lanes.update(producer.id, |lane| lane.cursor = cursor);
        }
        self.lanes.all_met_through = Some(revision);
        self
    }

    /// Has each of these producers, if it is met without a cursor, start no earlier than its floor.
    pub fn not_before(mut self, floors: Vec<(Uuid, Position)>) -> Self {
        self.lanes.floors.extend(floors);
        self
    }

    /// For tests: sets how many bytes may be held back while legs wait for one another.
    #[doc(hidden)]
    pub fn with_buffer(mut self, bytes: usize) -> Self {
        self.lanes.buffer = bytes;
        self
    }

    /// Takes the answer to [`Action::FindHolders`].
    pub fn handle_holders(&mut self, producer: Uuid, holders: Holders) {
        self.update(producer, |lane, legs| lane.found_holders(holders, legs));
    }

    /// Whether anything depends on the passing of time.
    pub fn needs_ticks(&self) -> bool {
        matches!(self.phase, Phase::Opening(_))
            || self.legs.has_retries()
            || !self.lanes.restless().is_empty()
            || !self.detours.is_empty()
    }

    /// Lets a [`TICK`] pass.
    pub fn tick(&mut self) {
        self.legs.ticks += 1;
        match &self.phase {
            Phase::Opening(waiting) if self.legs.ticks >= OPENING_TICKS => {
                // Their heads would come too late to start from, so they must not come at all.
                for link in Vec::from_iter(waiting.iter().filter_map(|&leg| self.legs.link_of(leg)))
                {
                    self.handle_link_error(
                        link,
                        &LinkError::Unreachable("its node does not answer".into()),
                    );
                }
            }
            Phase::Unplanned | Phase::Opening(_) => {}
            Phase::Open => {
                for producer in self.lanes.restless().clone() {
                    self.lanes.update(producer, |lane| {
                        lane.tick(&self.legs, &mut self.output);
                        lane.advance(&mut self.legs, &mut self.output);
                    });
                }
                let planned = |republisher| self.to_republishers.contains_key(&republisher);
                self.detours.tick(planned, &mut self.legs, &mut self.output);
            }
        }
    }

    /// What the driver has to do.
    pub fn take_actions(&mut self) -> Vec<Action> {
        self.leave_if_behind();
        self.pace();
        self.legs.take_actions(self.scan.is_summarised(), |id, entry| {
            let cursor = |lane: &Lane| Some((lane.producer.id, lane.cursor?));
            let cursors = match entry.producer() {
                Some(producer) => Vec::from_iter(self.lanes.get(producer.id).and_then(cursor)),
                None => self
                    .lanes
                    .iter()
                    .filter(|lane| lane.is_carried_by(id))
                    .filter_map(cursor)
                    .collect(),
            };
            let awaited = matches!(&self.phase, Phase::Opening(waiting) if waiting.contains(&id));
            (cursors, Start { heads: self.start.heads && awaited, ..self.start })
        })
    }

    /// Whether [`Self::take_release`] has anything to give.
    pub fn has_release(&self) -> bool {
        matches!(self.phase, Phase::Open)
            && (!self.output.is_empty()
                || self.departures.has_settled(&self.lanes)
                || self.roster_has_changed())
    }

    /// All that has been released since the last call.
    pub fn take_release(&mut self) -> Release {
        let roster = self.take_roster();
        self.counters.rows += self.output.summarised_rows();
        let mut release = Release { roster, ..std::mem::take(&mut self.output).finish() };
        release.departed = self.departures.take_settled(&self.lanes);
        self.counters.rows += release.rows.len() as u64;
        self.counters.gaps +=
            release.spans.iter().filter(|(_, span)| span.kind == SpanKind::Lost).count() as u64;
        release
    }

    /// What it reads.
    pub fn scan(&self) -> &Arc<Scan> {
        &self.scan
    }

    /// Where it begins for a producer without a cursor.
    pub fn start(&self) -> Start {
        Start { heads: false, ..self.start }
    }

    /// What the registry needs to know.
    pub fn standing(&self) -> Standing {
        Standing {
            open: matches!(self.phase, Phase::Open),
            avoid: self.detours.avoided(),
            parked: false,
            interest: self.sharing.as_ref().map(|sharing| sharing.interest.clone()),
        }
    }

    /// What has been handled so far.
    pub fn counters(&self) -> Counters {
        let sources =
            self.planned().filter_map(|(source, leg)| Some((source, self.legs.get(leg)?.rows)));
        let planned = self.planned().filter_map(|(_, leg)| self.legs.outage(leg));
        let outages = planned.chain(self.detours.outages(&self.legs));
        self.as_member(Counters {
            sources: sources.collect(),
            outages: outages.take(OUTAGES).collect(),
            duplicates: self.legs.dropped,
            held: (self.lanes.iter().map(Lane::rows).sum::<usize>() + self.output.rows.len())
                as u64
                + self.output.summarised_rows(),
            findings: self.pushdown_finding().into_iter().collect(),
            ..self.counters.clone()
        })
    }

    fn stop_waiting_for(&mut self, leg: LegId) {
        if let Phase::Opening(waiting) = &mut self.phase {
            waiting.swap_remove(&leg);
        }
    }

    fn open_if_listed(&mut self) {
        if matches!(&self.phase, Phase::Opening(waiting) if waiting.is_empty()) {
            self.phase = Phase::Open;
            self.output.start = Some(self.start());
            self.lanes.ids().into_iter().for_each(|producer| self.update(producer, |_, _| {}));
        }
    }

    /// Changes a lane, and lets it act on the change.
    fn update(&mut self, producer: Uuid, change: impl FnOnce(&mut Lane, &mut Legs)) {
        self.lanes.update(producer, |lane| {
            change(lane, &mut self.legs);
            if let Phase::Open = self.phase {
                lane.advance(&mut self.legs, &mut self.output);
            }
        });
    }
}

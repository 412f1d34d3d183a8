//! The subscriber's end: follows a plan, and merges its legs into one exact stream.
//!
//! Each producer has a [lane](lane) with one cursor. Whatever happens to the plan or to a source,
//! legs are opened again from the cursors, and a cursor moves only over a range whose every matching
//! row has been released, or that has been reported as a gap.
//!
//! Inputs enter through `handle_*` and [`Merge::tick`]; outputs leave through `take_*`.

mod detours;
mod feed;
mod lane;
mod lanes;
mod legs;
mod output;
mod repair;
mod route;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use streamgrid_model::Channels;
use uuid::Uuid;

use crate::{
    Frame, Leg, LinkError, Map, PlanUpdate, Position, Producer, Scan, Set, Source, Span, SpanKind,
    Start,
    frame::{Announcement, FeedId, LegId, Refusal},
    rows::Slice,
};
use detours::Detours;
use feed::{Contact, Feed};
use lane::Lane;
use lanes::Lanes;
pub use legs::{Action, LinkId};
use legs::{Legs, Purpose};
use output::Output;
pub use output::Release;
pub use repair::Holders;

/// How often [`Merge::tick`] is to be called. Time is counted in ticks, and a driver skips them while
/// it is not reading its links, so a slow consumer never takes its sources for slow.
pub const TICK: Duration = Duration::from_millis(100);

/// Ticks after which a leg that has not listed its producers stops holding up the opening.
const OPENING_TICKS: u64 = 30;

/// What the registry needs to know of a subscriber.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// Its first legs are open, or known to be unreachable. No row published from now on is missed.
    pub open: bool,
    /// Republishers to plan around.
    pub avoid: BTreeSet<Uuid>,
}

/// What a subscriber has handled.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    /// Rows released.
    pub rows: u64,
    /// Rows received outside the plan.
    pub repaired: u64,
    /// Gaps reported.
    pub gaps: u64,
    /// Rows received from each source of the plan.
    pub sources: Vec<(Uuid, u64)>,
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
    /// The planned leg to each producer.
    to_producers: Map<Uuid, LegId>,
    /// The planned leg to each republisher.
    to_republishers: Map<Uuid, LegId>,
    legs: Legs,
    lanes: Lanes,
    detours: Detours,
    output: Output,
    counters: Counters,
}

impl Merge {
    /// A merge that waits for its first plan.
    pub fn new(scan: Arc<Scan>, start: Start) -> Self {
        Self {
            scan,
            start,
            phase: Phase::Unplanned,
            to_producers: Map::default(),
            to_republishers: Map::default(),
            legs: Legs::default(),
            lanes: Lanes::default(),
            detours: Detours::default(),
            output: Output::default(),
            counters: Counters::default(),
        }
    }

    /// Goes on from these cursors. The producers that have `ended` are not read again.
    pub fn resume(mut self, cursors: Vec<(Arc<Producer>, Position)>, ended: Vec<Uuid>) -> Self {
        self.start.heads = false;
        ended.into_iter().for_each(|producer| self.lanes.remember_ended(producer));
        for (producer, cursor) in cursors {
            self.lanes.meet(&producer);
            self.lanes.update(producer.id, |lane| lane.cursor = Some(cursor));
        }
        self
    }

    /// Sets how many bytes may be held back while legs wait for one another.
    pub fn with_buffer(mut self, bytes: usize) -> Self {
        self.lanes.buffer = bytes;
        self
    }

    /// Re-plans. Legs that are the same in both plans keep flowing.
    pub fn handle_plan(&mut self, update: PlanUpdate) {
        if let Phase::Unplanned = self.phase {
            // A resumed subscription keeps the revision at which it first began.
            if self.start.revision == 0 {
                self.start.revision = update.revision;
            }
            self.phase = Phase::Opening(Set::default());
        }
        let mut dropped = update.dropped;
        if update.whole {
            let kept: Set<_> = update.legs.iter().map(|leg| leg.source.id()).collect();
            dropped.extend(
                self.planned().map(|(source, _)| source).filter(|source| !kept.contains(source)),
            );
        }
        let republishers = self.to_republishers.clone();
        let mut changed = Vec::new();
        for source in dropped {
            self.unplan(source);
            changed.push(source);
        }
        for leg in update.legs {
            let source = leg.source.id();
            let old = self.to_producers.get(&source).or(self.to_republishers.get(&source));
            if old.and_then(|&old| self.legs.get(old)).is_none_or(|old| old.leg != leg) {
                self.plan(leg);
                changed.push(source);
            }
        }
        for producer in
            if republishers == self.to_republishers { changed } else { self.lanes.ids() }
        {
            self.reroute(producer);
        }
        self.open_if_listed();
    }

    /// Takes in what a link has brought.
    pub fn handle_frame(&mut self, link: LinkId, frame: Frame) {
        for announcement in frame.announcements {
            self.announce(link, announcement);
        }
        for leg in frame.listed {
            if self.legs.link_of(leg) == Some(link) {
                self.legs.succeed(leg);
                self.stop_waiting_for(leg);
            }
        }
        for refusal in frame.refusals {
            if self.legs.link_of(refusal.leg) == Some(link) {
                self.refuse(&refusal);
            }
        }
        self.open_if_listed();
        let mut rows = Slice { range: 0..frame.rows.len(), rows: frame.rows };
        for (feed, span) in frame.spans {
            self.receive(link, feed, span, (span.rows > 0).then(|| rows.split_front(span.rows)));
        }
    }

    /// Takes note that a link has ended. Its legs are tried again, and read around meanwhile.
    pub fn handle_link_error(&mut self, link: LinkId, error: &LinkError) {
        for leg in self.legs.drop_link(link) {
            self.fail(leg, error.clone());
        }
        self.open_if_listed();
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
        self.legs.take_actions(|id, entry| {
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
        !self.output.is_empty()
    }

    /// All that has been released since the last call.
    pub fn take_release(&mut self) -> Release {
        let release = std::mem::take(&mut self.output).finish();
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
        Standing { open: matches!(self.phase, Phase::Open), avoid: self.detours.avoided() }
    }

    /// What has been handled so far.
    pub fn counters(&self) -> Counters {
        let sources =
            self.planned().filter_map(|(source, leg)| Some((source, self.legs.get(leg)?.rows)));
        Counters { sources: sources.collect(), ..self.counters.clone() }
    }

    fn planned(&self) -> impl Iterator<Item = (Uuid, LegId)> {
        self.to_republishers.iter().chain(&self.to_producers).map(|(&source, &leg)| (source, leg))
    }

    fn plan(&mut self, leg: Leg) {
        let source = leg.source.id();
        let rows = self.unplan(source);
        let planned = match &leg.source {
            Source::Republisher(_) => &mut self.to_republishers,
            Source::Producer(producer) => {
                self.lanes.meet(producer);
                &mut self.to_producers
            }
        };
        let id = self.legs.open(leg, Purpose::Planned);
        planned.insert(source, id);
        if let Some(entry) = self.legs.get_mut(id) {
            entry.rows = rows;
        }
        if let Phase::Opening(waiting) = &mut self.phase {
            waiting.insert(id);
        }
    }

    /// Closes the planned leg to a source, and returns how many rows it has brought.
    fn unplan(&mut self, source: Uuid) -> u64 {
        let leg = self
            .to_producers
            .swap_remove(&source)
            .or_else(|| self.to_republishers.swap_remove(&source));
        let Some(leg) = leg else { return 0 };
        let rows = self.legs.get(leg).map_or(0, |entry| entry.rows);
        self.legs.close(leg);
        self.stop_waiting_for(leg);
        rows
    }

    /// Works out which planned legs carry a producer, and whether together they cover the query on it.
    fn reroute(&mut self, producer: Uuid) {
        let Some(lane) = self.lanes.get(producer) else { return };
        let wanted = [&self.scan.condition, &lane.producer.view];
        let candidates = self.to_republishers.values().chain(self.to_producers.get(&producer));
        let (carriers, channels): (Vec<_>, Vec<_>) = candidates
            .filter_map(|&id| Some((id, &self.legs.get(id)?.leg.channels)))
            .filter(|(_, channels)| channels.meets(&wanted))
            .unzip();
        let covered = Channels::cover(&channels, &wanted);
        self.update(producer, |lane, legs| lane.reroute(&carriers, covered, legs));
    }

    fn announce(&mut self, link: LinkId, announcement: Announcement) {
        let Announcement { feed, leg, producer, start, head } = announcement;
        if self.legs.link_of(leg) != Some(link) {
            return;
        }
        if self.lanes.meet(&producer) {
            self.reroute(producer.id);
        }
        self.update(producer.id, |lane, legs| {
            let Some(known) = lane.feed(leg) else { return };
            *known = Feed::new(leg, Contact::Open { head });
            legs.add_feed(link, feed, leg, producer.id);
            lane.propose(start);
        });
    }

    fn receive(&mut self, link: LinkId, feed: FeedId, span: Span, rows: Option<Slice>) {
        let Some((leg, producer)) = self.legs.feed(link, feed) else { return };
        match self.legs.get_mut(leg) {
            Some(entry) if matches!(entry.purpose, Purpose::Planned) => {
                entry.rows += span.rows as u64
            }
            _ => self.counters.repaired += span.rows as u64,
        }
        if span.kind == SpanKind::End {
            self.legs.remove_feed(link, feed);
        }
        let (room, open) = (self.lanes.has_room(), matches!(self.phase, Phase::Open));
        self.lanes.update(producer, |lane| {
            let Some(feed) = lane.feed(leg) else { return };
            // A feed may always hold one span, or a full buffer could keep every route from moving.
            let room = room || feed.is_empty();
            feed.receive(span, rows);
            if span.kind == SpanKind::End {
                lane.ends_at(span.through);
            }
            if open {
                lane.advance(&mut self.legs, &mut self.output);
            }
            if let Some(feed) = lane.feed(leg) {
                feed.hold(room);
            }
        });
    }

    fn refuse(&mut self, &Refusal { leg, gone }: &Refusal) {
        let producer =
            self.legs.get(leg).and_then(|entry| entry.producer()).map(|producer| producer.id);
        let (true, Some(producer)) = (gone, producer) else {
            return self.fail(leg, LinkError::Refused("its node does not have it yet".into()));
        };
        self.stop_waiting_for(leg);
        self.update(producer, |lane, _| lane.give_up_on(leg));
    }

    fn fail(&mut self, leg: LegId, error: LinkError) {
        self.legs.retry(leg, error);
        self.stop_waiting_for(leg);
        let Some(entry) = self.legs.get(leg) else { return };
        let producers = match (&entry.purpose, entry.producer()) {
            (Purpose::Probe, _) => return,
            (_, Some(producer)) => vec![producer.id],
            (_, None) => {
                self.detours.begin(entry.leg.clone(), &mut self.legs);
                self.lanes.ids()
            }
        };
        for producer in producers {
            self.update(producer, |lane, legs| {
                if let Some(feed) = lane.feed(leg) {
                    *feed = Feed::new(leg, legs.contact(leg));
                }
            });
        }
    }

    fn stop_waiting_for(&mut self, leg: LegId) {
        if let Phase::Opening(waiting) = &mut self.phase {
            waiting.swap_remove(&leg);
        }
    }

    fn open_if_listed(&mut self) {
        if matches!(&self.phase, Phase::Opening(waiting) if waiting.is_empty()) {
            self.phase = Phase::Open;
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

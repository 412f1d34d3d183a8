//! Following the plan.

use streamgrid_model::Channels;
use uuid::Uuid;

use super::{Merge, Phase, legs::Purpose};
use crate::{Leg, PlanUpdate, Set, Source, frame::LegId};

impl Merge {
    /// Re-plans. Legs that are the same in both plans keep flowing.
    pub(super) fn replan(&mut self, update: PlanUpdate) {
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

    pub(super) fn planned(&self) -> impl Iterator<Item = (Uuid, LegId)> {
        self.to_republishers.iter().chain(&self.to_producers).map(|(&source, &leg)| (source, leg))
    }

    pub(super) fn plan(&mut self, leg: Leg) {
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
    pub(super) fn reroute(&mut self, producer: Uuid) {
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
}

//! Reading a [`SharedLeg`] in place of the registry's plan.
//!
//! To join or to leave is a re-plan like any other, from the cursors. The registry's plan is kept up to
//! date meanwhile, and at any trouble with the shared leg itself the merge goes back to it.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use streamgrid_engine::Finding;
use streamgrid_model::Channels;
use uuid::Uuid;

use super::{Counters, Merge, OUTAGES, Phase, lane::Lane};
use crate::{
    Interest, Leg, Map, PlanUpdate, Scan, SharedLeg, Source, Target, frame::LegId, shared::Want,
};

/// What a consumer's merge keeps so that it can share a leg.
#[derive(Debug)]
pub(super) struct Sharing {
    pub(super) interest: Arc<Interest>,
    /// The registry's plan, by source.
    plan: Map<Uuid, Leg>,
    /// How many of its legs go to each log.
    reads: BTreeMap<Target, usize>,
    membership: Option<Membership>,
}

#[derive(Debug)]
struct Membership {
    leg: Arc<SharedLeg>,
    /// The rows that have come by it.
    received: u64,
    /// The rows of each source of the registry's plan, whichever way they came.
    rows: HashMap<Uuid, u64>,
    /// The source to which each producer's rows are put down.
    sources: HashMap<Uuid, Uuid>,
}

impl Sharing {
    pub(super) fn new(scan: &Scan) -> Option<Self> {
        // A shared log holds rows, which are what a summarised scan does without.
        let scan = Some(scan).filter(|it| !it.is_summarised())?;
        let interest = Interest { want: Want::of(scan)?.into(), reads: [].into(), member_of: None };
        let (plan, reads) = Default::default();
        Some(Self { interest: interest.into(), plan, reads, membership: None })
    }

    fn keep(&mut self, PlanUpdate { whole, legs, dropped, .. }: &PlanUpdate) {
        if *whole {
            (self.plan, self.reads) = Default::default();
        }
        for source in dropped.iter().copied().chain(legs.iter().map(|leg| leg.source.id())) {
            if let Some(old) = self.plan.swap_remove(&source) {
                self.reads.entry(old.source.target()).and_modify(|legs| *legs -= 1);
            }
        }
        for leg in legs {
            self.plan.insert(leg.source.id(), leg.clone());
            *self.reads.entry(leg.source.target()).or_default() += 1;
        }
        self.reads.retain(|_, legs| *legs > 0);
        if !self.reads.keys().eq(&self.interest.reads) {
            Arc::make_mut(&mut self.interest).reads = self.reads.keys().cloned().collect();
        }
        if let Some(membership) = &mut self.membership {
            membership.sources.clear();
            dropped.iter().for_each(|source| _ = membership.rows.remove(source));
        }
    }
}

impl Merge {
    /// Takes the registry's plan, or a change to it. Legs that are the same in both plans keep flowing.
    pub fn handle_plan(&mut self, update: PlanUpdate) {
        self.sharing.iter_mut().for_each(|sharing| sharing.keep(&update));
        if self.membership().is_none() {
            return self.replan(update);
        }
        // Event time has to wait for a new producer, even if the shared leg is late to list it.
        for leg in &update.legs {
            if let Source::Producer(producer) = &leg.source
                && self.lanes.meet(producer)
            {
                self.reroute(producer.id);
            }
        }
    }

    /// Moves to a shared leg, if that has all that follows the cursors; or else stays as it is.
    pub(crate) fn join(&mut self, leg: Arc<SharedLeg>) {
        let (Phase::Open, Some(sharing)) = (&self.phase, &self.sharing) else { return };
        let is_level = || {
            let log = leg.log().lock();
            !log.is_closed() && self.lanes.iter().all(|lane| lane.can_go_on_from(&log))
        };
        if sharing.interest.member_of == Some(leg.id())
            || !leg.demand().covers(&sharing.interest)
            || !is_level()
        {
            return;
        }
        let rows = HashMap::from_iter(self.counters().sources);
        let only =
            Leg { source: Source::Republisher(leg.source.clone()), channels: Channels::all() };
        self.switch(
            Some(Membership { leg, received: 0, rows, sources: HashMap::default() }),
            vec![only],
        );
    }

    /// Goes back to the registry's plan.
    pub(crate) fn leave(&mut self) {
        let Some(Membership { rows, .. }) =
            self.sharing.as_mut().and_then(|it| it.membership.take())
        else {
            return;
        };
        self.switch(None, self.planned_legs().cloned().collect());
        for (source, leg) in Vec::from_iter(self.planned()) {
            if let Some(entry) = self.legs.get_mut(leg) {
                entry.rows = rows.get(&source).copied().unwrap_or(0);
            }
        }
    }

    /// The registry's plan.
    pub(crate) fn planned_legs(&self) -> impl Iterator<Item = &Leg> {
        let followed = self.planned().filter_map(|(_, leg)| Some(&self.legs.get(leg)?.leg));
        let kept = self.sharing.iter().flat_map(|sharing| sharing.plan.values());
        kept.chain(followed.filter(|_| self.sharing.is_none()))
    }

    /// Leaves if the shared log has dropped rows that it has yet to read. Its own plan has a better way to
    /// them than a repair from every producer.
    pub(super) fn leave_if_behind(&mut self) {
        let mut restless = self.lanes.restless().iter().filter_map(|&id| self.lanes.get(id));
        if self.membership().is_some() && restless.any(Lane::has_hole) {
            self.leave();
        }
    }

    pub(super) fn is_shared(&self, leg: LegId) -> bool {
        self.membership().is_some_and(|it| self.to_republishers.get(&it.leg.id()) == Some(&leg))
    }

    /// Puts rows that a planned leg has brought down to the source that they would have come from.
    pub(super) fn credit(&mut self, producer: Uuid, rows: usize) {
        let Some(Sharing { plan, membership: Some(membership), .. }) = &mut self.sharing else {
            return;
        };
        let source = membership.sources.entry(producer).or_insert_with(|| {
            let lane = self.lanes.get(producer).filter(|_| !plan.contains_key(&producer));
            let carrier = lane.and_then(|lane| {
                let wanted = [&self.scan.condition, &lane.producer.view];
                let mut republishers =
                    plan.values().filter(|it| matches!(it.source, Source::Republisher(_)));
                republishers.find(|leg| leg.channels.meets(&wanted))
            });
            carrier.map_or(producer, |leg| leg.source.id())
        });
        if plan.contains_key(source) {
            *membership.rows.entry(*source).or_default() += rows as u64;
        }
        membership.received += rows as u64;
        membership.leg.count_taken(rows, self.scan.projection.as_ref().map_or(0, Vec::len));
    }

    /// Has the counters speak of the registry's plan, which is the one that people are shown.
    pub(super) fn as_member(&self, mut counters: Counters) -> Counters {
        let Some(Sharing { plan, membership: Some(membership), .. }) = &self.sharing else {
            return counters;
        };
        let Membership { leg, received, rows, .. } = membership;
        counters.sources =
            plan.keys().map(|id| (*id, rows.get(id).copied().unwrap_or(0))).collect();
        let direct = self.lanes.iter().filter(|lane| plan.contains_key(&lane.producer.id));
        let outages = direct.filter_map(|lane| self.legs.outage(lane.unreachable_producer()?));
        counters.outages = outages.chain(counters.outages).take(OUTAGES).collect();
        let (name, members) = (leg.name(), leg.log().lock().inboxes.len());
        let text = format!(
            "one of {members} scans that read {name}, which has brought it {received} rows"
        );
        counters.findings.push(Finding { technique: "shared-legs", text });
        Counters { shared_leg: Some(name.into()), ..counters }
    }

    fn membership(&self) -> Option<&Membership> {
        self.sharing.as_ref()?.membership.as_ref()
    }

    fn switch(&mut self, membership: Option<Membership>, legs: Vec<Leg>) {
        let Some(sharing) = &mut self.sharing else { return };
        Arc::make_mut(&mut sharing.interest).member_of = membership.as_ref().map(|it| it.leg.id());
        sharing.membership = membership;
        self.replan(PlanUpdate {
            revision: self.start.revision,
            whole: true,
            legs,
            dropped: Vec::new(),
        });
    }
}

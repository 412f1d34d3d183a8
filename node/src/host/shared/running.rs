//! One shared leg as its node judges it: whom it can serve, and whether it does more harm than good.

use std::{collections::BTreeSet, mem, sync::Arc};

use streamgrid_stream::{Interest, Record, SharedLeg, Standing, Target};
use uuid::Uuid;

use super::MOVE_ROUNDS;

/// A leg is judged by what it has done in so many rounds, if it has brought at least so many values.
const TRIAL_ROUNDS: u64 = 10;
const TRIAL_VALUES: u64 = 50_000;

pub(super) struct Running {
    pub(super) leg: Arc<SharedLeg>,
    /// The logs that it reads; until it has a plan, those that its members do.
    pub(super) reads: BTreeSet<Target>,
    /// The republishers that it cannot reach.
    avoid: BTreeSet<Uuid>,
    pub(super) started: u64,
    pub(super) opened: Option<u64>,
    /// Why its members would be better off without it.
    pub(super) harm: Option<&'static str>,
    trial: Record,
}

impl Running {
    pub(super) fn new(leg: Arc<SharedLeg>, reads: BTreeSet<Target>, started: u64) -> Self {
        let (avoid, opened, harm, trial) = Default::default();
        Self { leg, reads, avoid, started, opened, harm, trial }
    }

    /// Is called in every round.
    pub(super) fn follow(&mut self, standing: &Standing, round: u64) {
        self.leg.sweep();
        self.avoid.clone_from(&standing.avoid);
        let Some(interest) = standing.interest.as_ref().filter(|_| standing.open) else { return };
        self.reads.clone_from(&interest.reads);
        let (age, record) = (round - *self.opened.get_or_insert(round), self.leg.take_record());
        // The time that its members have for moving in does not count.
        if age > MOVE_ROUNDS {
            self.trial.brought += record.brought;
            self.trial.stale += record.stale;
            self.trial.taken += record.taken;
        }
        if record.overrun || age % TRIAL_ROUNDS == MOVE_ROUNDS {
            self.harm = harm(Record { overrun: record.overrun, ..mem::take(&mut self.trial) });
        }
    }

    pub(super) fn covers(&self, interest: &Interest) -> bool {
        interest.member_of == Some(self.leg.id()) || self.leg.demand().covers(interest)
    }

    /// A member's rows must come from the sources that its plan names. And a log cannot pass on that a
    /// republisher is out of reach with no way round, so each member has to find that out for itself.
    pub(super) fn serves(&self, interest: &Interest) -> bool {
        let is_avoided = |it: &Target| it.republisher.is_some_and(|id| self.avoid.contains(&id));
        self.opened.is_some()
            && interest.reads.is_subset(&self.reads)
            && !interest.reads.iter().any(is_avoided)
            && self.covers(interest)
    }
}

/// A link that is too slow for what all the members want may be fast enough for most of them.
fn harm(Record { brought, stale, taken, overrun }: Record) -> Option<&'static str> {
    match brought {
        _ if overrun => Some("rows expired before it had read them"),
        ..TRIAL_VALUES => None,
        _ if stale == brought => Some("it does not keep up with its sources"),
        _ if taken < brought / 2 => Some("its members take too little of what it brings"),
        _ => None,
    }
}

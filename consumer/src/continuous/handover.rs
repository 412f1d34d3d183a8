//! Moving a running query to another graph, with no result lost or repeated.
//!
//! The new graph runs beside the old one and its results are dropped, until both would give the same from
//! some instant on. The old one has then given all results before that *split time* and the new one
//! gives the rest, as in PIPES' plan migration. Results have one order whatever made them, so the
//! application sees no seam.

use std::{sync::Arc, time::Duration};

use streamgrid_engine::Allowance;
use streamgrid_model::Timestamp;
use streamgrid_stream::TICK;
use tonic::Status;

use super::{
    beat::{Beat, Stock},
    intake::Intake,
    run::Throttle,
};
use crate::{
    Compiled,
    token::{Journal, Mark},
};

/// While nobody publishes, each graph's time goes on by the clock. They may be this far apart, or one would
/// take rows for late that the other would not.
const DRIFT: Duration = Duration::from_secs(1);

/// For how long the old graph may wait for a trunk that is just behind it, and how often.
const WAIT: Duration = Duration::from_millis(200);
const WAIT_EVERY: Duration = Duration::from_secs(2);

/// Whether the new graph can take over.
#[derive(Debug, PartialEq)]
pub(super) enum Fit {
    Now,
    /// If the old one waits until the trunk has come as far.
    Soon,
    No,
}

/// A branch that is to take over.
pub(super) struct Handover {
    intake: Intake,
    journal: Journal,
    /// The trunk's next beat. It goes past the split time, so its results may be the first to be sent.
    ahead: Option<Arc<Beat>>,
    first_instant: i64,
    /// That of the trunk as of the last beat that was taken in, if the result can change.
    digest: Option<u64>,
    trials: Throttle,
    waits: Throttle,
    waited_since: Option<Timestamp>,
}

impl Handover {
    /// `branch` is what is left of the query of this `journal`.
    pub(super) fn new(
        branch: &Compiled,
        stock: Stock,
        journal: &Journal,
        memory: Allowance,
    ) -> Self {
        let Stock { mut scans, first_instant, digest, pulse } = stock;
        for ((bookmark, ..), place) in scans.iter_mut().zip(&journal.places) {
            bookmark.since = place.from.bookmark().since;
        }
        let (intake, places) = Intake::of_branch(branch, scans, pulse, memory);
        Self {
            intake,
            journal: journal.with(places, Mark::start()),
            ahead: None,
            first_instant,
            digest: branch.program.can_change().then_some(digest),
            trials: Throttle::default(),
            waits: Throttle::default(),
            waited_since: None,
        }
    }

    pub(super) fn wants_beat(&self) -> bool {
        self.ahead.is_none()
    }

    /// Takes a beat that it [wants](Self::wants_beat).
    pub(super) fn receive(&mut self, beat: Arc<Beat>) {
        self.ahead = Some(beat);
    }

    /// Follows the `old` graph, which has given all its results and whose `journal` says so.
    pub(super) fn follow(
        &mut self,
        old: &Intake,
        journal: &Journal,
        now: Timestamp,
    ) -> Result<Fit, Status> {
        let split = old.frontier();
        // The trunk was further when the branch was made, and what lies between is not to be had.
        if self.first_instant > split {
            return Ok(Fit::No);
        }
        self.drop_results()?;
        if let Some(beat) = self.ahead.take_if(|beat| beat.pulse.frontier <= split) {
            self.intake.graft(&beat, &mut self.journal.places)?;
            self.digest = self.digest.map(|it| it.wrapping_add(beat.harvest.digest(i64::MAX)));
            self.drop_results()?;
        }
        let is_waited_for = self.waited_since.is_some_and(|since| now < since.saturating_add(WAIT));
        if !is_waited_for && !self.trials.allows(now, TICK) {
            return Ok(Fit::No);
        }
        self.intake.trim(&mut self.journal);
        self.journal.forget_changes();
        Ok(match if self.has_the_rows_of(old, journal) { self.fit(old) } else { Fit::No } {
            Fit::Soon if is_waited_for => Fit::Soon,
            Fit::Soon if self.waits.allows(now, WAIT_EVERY) => {
                self.waited_since = Some(now);
                Fit::Soon
            }
            Fit::Soon => Fit::No,
            fit => fit,
        })
    }

    fn drop_results(&mut self) -> Result<(), Status> {
        while self.intake.take()?.is_some() {}
        self.intake.notices.clear();
        self.intake.late = 0;
        Ok(())
    }

    /// Whether each state is made only of rows that the other graph has had too.
    fn has_the_rows_of(&self, old: &Intake, journal: &Journal) -> bool {
        let (ours, theirs) = (self.intake.pulse(), old.pulse());
        let is_in_time = journal.places.iter().zip(&ours.needs).all(|(place, &needs)| {
            place.from.bookmark().since.is_none_or(|since| since.as_nanos() <= needs)
        });
        let covers = |intake: &Intake, other: &Journal| {
            intake.origins().zip(&other.places).all(|(origin, place)| origin.covers(place))
        };
        ours.is_regular
            && theirs.is_regular
            && is_in_time
            && ours.lead.abs_diff(theirs.lead) <= DRIFT
            && covers(&self.intake, journal)
            && covers(old, &self.journal)
    }

    /// A row that was late for just one of them must not make the new graph take back what the old one
    /// never gave. Results that stay need no such care.
    fn fit(&self, old: &Intake) -> Fit {
        let (Some(digest), split) = (self.digest, old.frontier()) else { return Fit::Now };
        let rest = match &self.ahead {
            Some(beat) => beat.harvest.digest(split),
            None if self.intake.frontier() == split => 0,
            None => return Fit::Soon,
        };
        if digest.wrapping_add(rest) == old.digest() { Fit::Now } else { Fit::No }
    }

    /// The new graph and its checkpoint, for a query whose results have been sent up to the `mark`. It
    /// may yet give some of those.
    pub(super) fn finish(self, mark: Mark) -> Result<(Intake, Journal), Status> {
        let Self { mut intake, mut journal, ahead, .. } = self;
        let places = std::mem::take(&mut journal.places);
        let mut journal = journal.with(places, mark);
        intake.commit(&mut journal);
        ahead.iter().try_for_each(|beat| intake.graft(beat, &mut journal.places))?;
        Ok((intake, journal))
    }
}

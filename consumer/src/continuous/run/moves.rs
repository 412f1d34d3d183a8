//! A run's moves from one graph to another.

use std::time::Duration;

use streamgrid_model::Timestamp;

use super::{Next, Run, Wants};
use crate::{
    continuous::{handover::Fit, intake::Intake},
    token::{Bookmark, Checkpoint, Journal},
};

impl Run {
    /// With all results sent: moves to the next graph if that can take over, or else waits.
    pub(super) fn wait_or_move(&mut self, mut wants: Wants, now: Timestamp) -> Next {
        let Some(mut handover) = self.handover.take() else { return Next::Wait(wants, false) };
        let mark = self.journal.mark;
        let is_level =
            mark.instant == self.intake.frontier() && self.intake.is_settled(mark.instant);
        match handover.follow(&self.intake, &self.journal, now) {
            Ok(Fit::Now) if is_level => {
                let Ok((mut intake, journal)) = handover.finish(mark) else { return Next::Stayed };
                intake.late = intake.late.saturating_add(self.intake.late);
                self.go_on(intake, journal);
                return Next::Moved(self.intake.interrupter());
            }
            Ok(Fit::Soon) => wants.sources.fill(false),
            Ok(Fit::Now | Fit::No) => {}
            // What has failed there has yet to fail here, or is the price of running both.
            Err(_) => return Next::Stayed,
        }
        let wants_beat = handover.wants_beat();
        self.handover = Some(handover);
        Next::Wait(Wants { tick: true, ..wants }, wants_beat)
    }

    /// Has another graph give the results from the `journal`'s mark on.
    pub(in crate::continuous) fn go_on(&mut self, intake: Intake, journal: Journal) {
        self.repeated = Some((journal.mark.instant, journal.mark.rows));
        (self.intake, self.journal, self.handover) = (intake, journal, None);
        self.moved = true;
    }

    /// With all results sent: where a new graph would have to begin and how far back that is, unless
    /// this one is in no state to hand over.
    pub(in crate::continuous) fn footing(&self) -> Option<(Vec<Bookmark>, Duration)> {
        let pulse = Some(self.intake.pulse()).filter(|pulse| pulse.is_regular)?;
        let least = pulse.needs.iter().copied().fold(pulse.frontier, i64::min);
        let bookmarks = self.journal.places.iter().map(|place| place.from.bookmark().clone());
        Some((bookmarks.collect(), Duration::from_nanos(pulse.frontier.abs_diff(least))))
    }

    /// With all results sent: all that a new graph has to know.
    pub(in crate::continuous) fn checkpoint_now(&mut self) -> Checkpoint {
        self.intake.trim(&mut self.journal);
        self.journal.checkpoint()
    }
}

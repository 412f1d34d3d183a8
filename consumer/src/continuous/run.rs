//! From a graph's results to messages, each of which brings the checkpoint up to its own end.

mod moves;

use std::{mem, sync::Arc, time::Duration};

use streamgrid_engine::{Allowance, Interrupter, Output};
use streamgrid_model::Timestamp;
use streamgrid_proto::v1::{self, NoticeKind};
use streamgrid_stream::{Release, TICK};
use tonic::Status;

use super::{
    beat::{Beat, Stock},
    handover::Handover,
    intake::Intake,
};
use crate::{
    Analysis, Compiled,
    message::{Body, Parcels},
    token::{Journal, Mark},
};

/// The least time between two notices of late rows.
const LATE_EVERY: Duration = Duration::from_secs(1);

/// What a run has waited for.
pub(super) enum Input {
    /// Of this source.
    Release(usize, Box<Release>),
    Tick,
    /// Of the trunk that its graph is a branch of.
    Beat(Arc<Beat>),
    /// It is to move to this branch, when it can.
    Handover(Box<(Compiled, Stock)>, Allowance),
    /// Of that branch's trunk.
    NextBeat(Arc<Beat>),
    /// It is not to move after all.
    Stay,
}

/// What a run does next.
pub(super) enum Next {
    Message(v1::SubscribeResponse),
    /// Also, whether an [`Input::NextBeat`] will do.
    Wait(Wants, bool),
    /// It has moved to the graph that this stops.
    Moved(Interrupter),
    /// It has given up a move.
    Stayed,
    End,
}

/// What a run waits for.
pub(super) struct Wants {
    /// For each source, whether its next release will do.
    pub(super) sources: Vec<bool>,
    /// Whether the passing of a [`TICK`] will.
    pub(super) tick: bool,
}

/// Keeps something from being done too often.
#[derive(Default)]
pub(super) struct Throttle(Option<Timestamp>);

impl Throttle {
    pub(super) fn allows(&mut self, now: Timestamp, pause: Duration) -> bool {
        let allowed = self.0.is_none_or(|last| !(last..last.saturating_add(pause)).contains(&now));
        if allowed {
            self.0 = Some(now);
        }
        allowed
    }
}

pub(super) struct Run {
    intake: Intake,
    journal: Journal,
    handover: Option<Handover>,
    encoding: v1::Encoding,
    /// How many more rows are wanted.
    limit: u64,
    /// The results that are on their way out, and their instants.
    outgoing: (Parcels, Vec<i64>),
    /// An earlier run sent the results before this instant, and so many more of those at it.
    repeated: Option<(i64, u64)>,
    /// Whether there may be news for the checkpoint.
    moved: bool,
    /// The last one that was sent.
    watermark: i64,
    checkpoints: Throttle,
    late_notices: Throttle,
}

impl Run {
    /// Goes on from the `journal`'s mark, for at most `limit` rows unless that is 0.
    pub(super) fn new(
        intake: Intake,
        journal: Journal,
        limit: u64,
        encoding: v1::Encoding,
    ) -> Self {
        Self {
            intake,
            repeated: Some((journal.mark.instant, journal.mark.rows)),
            journal,
            handover: None,
            encoding,
            limit: if limit == 0 { u64::MAX } else { limit },
            outgoing: Default::default(),
            moved: false,
            watermark: i64::MIN,
            checkpoints: Throttle::default(),
            late_notices: Throttle::default(),
        }
    }

    /// The first token, which fixes where each source's `first` release begins.
    pub(super) fn open(&mut self, firsts: &[Release]) -> Option<v1::Progress> {
        self.journal.places.iter_mut().zip(firsts).for_each(|(place, it)| place.from.open(it));
        self.journal.progress(false)
    }

    pub(super) fn analyze(&self) -> Analysis {
        self.intake.analyze()
    }

    /// It takes an `input` just when it has asked for one.
    pub(super) fn next(&mut self, input: Option<Input>, now: Timestamp) -> Result<Next, Status> {
        input.into_iter().try_for_each(|input| self.handle(input, now))?;
        if self.limit == 0 {
            return Ok(Next::End);
        }
        self.fetch()?;
        // The token stays behind these, so a crash can only repeat them.
        if let Some(notice) = self.intake.notices.pop_front() {
            return Ok(message(Some(notice), None));
        }
        let (unsent, is_over) = (self.outgoing.0.unsent() as u64, self.intake.is_over());
        if self.intake.late > 0
            && !self.intake.is_replaying()
            && (is_over || unsent >= self.limit || self.late_notices.allows(now, LATE_EVERY))
        {
            return Ok(self.report_late());
        }
        if let Some(rows) = self.send_rows(now)? {
            return Ok(rows);
        }
        if let Some(progress) = self.checkpoint(is_over, now) {
            return Ok(message(None, Some(progress)));
        }
        if is_over {
            return Ok(Next::End);
        }
        let tick = self.moved || self.intake.late > 0 || self.intake.needs_ticks();
        Ok(self.wait_or_move(Wants { sources: self.intake.wanted(), tick }, now))
    }

    fn handle(&mut self, input: Input, now: Timestamp) -> Result<(), Status> {
        match input {
            Input::Release(source, release) => {
                self.intake.handle(source, &release, &mut self.journal.places[source])?;
            }
            Input::Tick => {}
            Input::Beat(beat) => self.intake.graft(&beat, &mut self.journal.places)?,
            Input::Handover(branch, memory) => {
                self.handover = Some(Handover::new(&branch.0, branch.1, &self.journal, memory));
            }
            Input::NextBeat(beat) => {
                self.handover.iter_mut().for_each(|it| it.receive(beat.clone()))
            }
            Input::Stay => self.handover = None,
        }
        self.intake.tick(now);
        self.moved = true;
        Ok(())
    }

    /// Sees to it that `outgoing` has rows to send, if the graph has any.
    fn fetch(&mut self) -> Result<(), Status> {
        while self.outgoing.0.unsent() == 0 {
            self.outgoing = Default::default();
            let Some(Output { batch, instants }) = self.intake.take()? else { break };
            let mut skipped = 0;
            if let Some((instant, rows)) = &mut self.repeated {
                let earlier = instants.partition_point(|it| it < instant);
                let same = instants[earlier..].partition_point(|it| it == instant) as u64;
                skipped = earlier + same.min(*rows) as usize;
                *rows = rows.saturating_sub(same);
            }
            self.repeated.take_if(|_| skipped < instants.len());
            self.outgoing = (Parcels::new(batch, skipped), instants);
        }
        Ok(())
    }

    fn send_rows(&mut self, now: Timestamp) -> Result<Option<Next>, Status> {
        let (parcels, instants) = &mut self.outgoing;
        let limit = self.limit.try_into().unwrap_or(usize::MAX);
        let Some((body, rows)) = parcels.next(limit, self.encoding)? else { return Ok(None) };
        self.limit -= rows.len() as u64;
        let mark = &mut self.journal.mark;
        for &instant in &instants[rows] {
            if instant > mark.instant {
                (mark.instant, mark.rows) = (instant, 0);
            }
            mark.rows = mark.rows.saturating_add(1);
        }
        self.intake.commit(&mut self.journal);
        // No message follows the limit's last row, so this one has to let go of closed windows.
        let is_last = self.limit == 0 && self.fetch().is_ok() && self.outgoing.0.unsent() == 0;
        let progress = is_last.then(|| self.checkpoint(true, now)).flatten();
        Ok(Some(message(Some(body), progress.or_else(|| self.journal.progress(true)))))
    }

    fn report_late(&mut self) -> Next {
        let rows = mem::take(&mut self.intake.late);
        let text = match rows {
            1 => "1 row came too late, so results that were already sent lack it".into(),
            _ => format!("{rows} rows came too late, so results that were already sent lack them"),
        };
        self.intake.commit(&mut self.journal);
        message(Some(Body::remark(NoticeKind::Late, text, rows)), self.journal.progress(false))
    }

    /// With all results sent: the news of the checkpoint and the watermark, if it is time for that.
    fn checkpoint(&mut self, is_last: bool, now: Timestamp) -> Option<v1::Progress> {
        let (frontier, mark) = (self.intake.frontier(), self.journal.mark);
        if frontier > mark.instant {
            self.journal.mark = Mark { instant: frontier, rows: 0, ..mark };
        }
        let instant = self.journal.mark.instant;
        // Only a release or a tick that is wanted anyway can settle it.
        self.moved &= is_last || self.intake.is_settled(instant);
        if !self.moved || !(is_last || self.checkpoints.allows(now, TICK)) {
            return None;
        }
        self.moved = false;
        self.intake.trim(&mut self.journal);
        let mut progress = self.journal.progress(false);
        if mem::replace(&mut self.watermark, instant) < instant {
            progress.get_or_insert_default().watermark = Some(instant);
        }
        progress
    }
}

fn message(body: Option<Body>, progress: Option<v1::Progress>) -> Next {
    Next::Message(v1::SubscribeResponse { response: body.map(Into::into), progress })
}

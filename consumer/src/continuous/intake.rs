//! Gives a graph its rows and its time.

mod graft;

use std::{collections::VecDeque, mem, sync::Arc, time::Duration};

use streamgrid_engine::{
    Allowance, Begin, Graph, Interrupter, Mode, Output, Program, QueryError, Source,
};
use streamgrid_model::{Timestamp, Values};
use streamgrid_proto::v1::NoticeKind;
use streamgrid_stream::{EventTime, Notice, Release, Timing};
use tonic::Status;

use super::{
    beat::Pulse,
    disorder::Disorder,
    lifetime::End,
    origin::{Origin, Stalls},
    replay::{Part, Replay},
    trail::Trail,
};
use crate::{
    Analysis, Compiled, accuracy, input,
    message::Body,
    opening::Opening,
    token::{Journal, Mark, Place, Positions},
    worker::{self, ended, out_of_memory},
};

/// Past this fraction of its memory, a query leaves unread the sources that are ahead of its time.
const READ_AHEAD: usize = 16;

const EXPIRED: &str = "some of the rows that it was made of are gone or out of reach";
const DISORDERED: &str = "it depended on the moment at which some late rows came";

struct Input {
    /// Where the event time is among the columns of a release.
    time: usize,
    is_lookup: bool,
    trail: Trail,
    origin: Origin,
}

impl Input {
    fn new(source: &Source, opening: &Opening) -> Self {
        Self {
            time: source.columns.partition_point(|&column| column < source.table.time),
            is_lookup: source.begin == Begin::Lookup,
            trail: Trail::new(opening.forgotten.clone()),
            origin: Origin::at(&opening.bookmark.cursors),
        }
    }

    fn times<'a>(&self, release: &'a Release) -> &'a [i64] {
        match release.rows.batch.columns().get(self.time).map(|column| column.values()) {
            Some(Values::Timestamp(times)) => times,
            _ => &[],
        }
    }
}

pub(super) struct Intake {
    program: Arc<Program>,
    graph: Graph,
    memory: usize,
    inputs: Vec<Input>,
    time: EventTime,
    /// If the graph is a branch: how its trunk stands, which has the rows and the time.
    trunk: Option<Pulse>,
    stalls: Stalls,
    /// Where the graph is heading.
    watermark: i64,
    /// The graph has stopped short of it, so that its results are taken before it makes more.
    is_short: bool,
    /// The greatest among the tables.
    lateness: Duration,
    /// The least event time so far.
    oldest: Option<i64>,
    end: End,
    /// Until the state of this mark has been rebuilt.
    replay: Option<(Replay, Mark)>,
    /// After that: the rows that wait for the graph to be back at the mark's watermark, and the event
    /// time that waits for them.
    rejoining: Option<(Vec<Part>, i64)>,
    disorder: Disorder,
    /// Whether the application has been told that the rebuilt state may differ.
    warned: bool,
    /// They come before any further result.
    pub(super) notices: VecDeque<Body>,
    /// Rows that results have missed, and that have not been reported.
    pub(super) late: u64,
}

impl Intake {
    /// Goes on from a `mark`, up to which the `openings` had been `read`.
    pub(super) fn new(
        query: &Compiled,
        openings: &[Opening],
        read: &[Positions],
        mark: Mark,
        end: End,
        memory: Allowance,
    ) -> Self {
        let program = &query.program;
        let sources = program.sources();
        let timing = |Source { table, begin, .. }: &Source| match begin {
            Begin::Lookup => Timing::timeless(table),
            _ => Timing::of(table),
        };
        let scans = openings.iter().map(|opening| opening.merge.scan().clone());
        let lateness = sources.iter().map(|source| source.table.options.lateness).max();
        let mut intake = Self {
            program: program.clone(),
            memory: memory.cap(),
            graph: worker::start(program, memory),
            inputs: sources.iter().zip(openings).map(|(a, b)| Input::new(a, b)).collect(),
            time: EventTime::new(sources.iter().map(timing)).of_scans(scans),
            trunk: None,
            stalls: Stalls::default(),
            watermark: i64::MIN,
            is_short: false,
            lateness: lateness.unwrap_or_default(),
            oldest: None,
            end,
            replay: (mark.watermark > i64::MIN).then(|| (Replay::new(openings, read), mark)),
            rejoining: None,
            disorder: Disorder::new(query),
            warned: false,
            notices: VecDeque::new(),
            late: mark.late,
        };
        end.instant().into_iter().for_each(|end| intake.graph.end_at(end));
        intake.warn_if(mark.expired, EXPIRED);
        intake.warn_if(mark.disordered, DISORDERED);
        if mark.approximate {
            intake.graph.presume_approximate(mark.watermark);
            intake.notices.push_back(accuracy::resumed());
        }
        intake
    }

    pub(super) fn analyze(&self) -> Analysis {
        Analysis { operators: self.graph.analyze(&self.program), findings: self.graph.findings() }
    }

    pub(super) fn interrupter(&self) -> Interrupter {
        self.graph.interrupter()
    }

    /// Takes a source's next release, once all results have been taken. Call [`Self::tick`] afterwards.
    pub(super) fn handle(
        &mut self,
        source: usize,
        release: &Release,
        place: &mut Place,
    ) -> Result<(), Status> {
        release.notices.iter().for_each(|(_, notice)| self.notify(notice.clone()));
        let (input, rows) = (&mut self.inputs[source], &release.rows.batch);
        let times = input.times(release);
        input.trail.follow(release, times, place);
        input.origin.follow(release);
        self.time.handle(source, release);
        if !input.is_lookup && matches!(self.end, End::After { .. }) {
            let summarised =
                release.partials.iter().filter(|it| !it.is_empty()).map(|it| it.least());
            self.oldest = times.iter().copied().chain(summarised).chain(self.oldest).min();
        }
        let pushed = if let Some((replay, mark)) = &mut self.replay {
            let is_late = |row: usize| input.is_lookup || times[row] < mark.watermark;
            let part = replay.sift(source, release, rows, is_late);
            if replay.held_bytes > self.memory {
                return Err(out_of_memory(self.memory, Mode::Continuous));
            }
            self.push(&part)
        } else {
            if input.is_lookup && !rows.is_empty() {
                self.disorder.note_lookup(self.watermark);
            }
            let pushed = release.partials.iter().try_for_each(|it| self.graph.push_partials(it));
            pushed.and_then(|()| self.graph.push(source, rows, &input::runs(release)))
        };
        pushed.map_err(|error| ended(error, self.memory, Mode::Continuous))
    }

    /// The next results, of which there are none until the next tick if it returns none.
    pub(super) fn take(&mut self) -> Result<Option<Output>, Status> {
        let was_replaying = self.is_replaying();
        let output = self.next_output();
        if was_replaying && self.graph.is_approximate() && self.program.can_change() {
            return Err(accuracy::cut_in_replay());
        }
        output.map_err(|error| ended(error, self.memory, Mode::Continuous))
    }

    /// The instants before this have all been taken.
    pub(super) fn frontier(&self) -> i64 {
        self.graph.frontier()
    }

    pub(super) fn is_replaying(&self) -> bool {
        self.replay.is_some() || self.rejoining.is_some()
    }

    pub(super) fn is_over(&self) -> bool {
        !self.is_replaying() && self.graph.is_over()
    }

    /// Whether a checkpoint of this moment would be as good as the last, if the results have been sent
    /// up to this `instant`.
    pub(super) fn is_settled(&self, instant: i64) -> bool {
        !self.is_replaying() && !self.disorder.is_at(instant)
    }

    /// For each source, whether to read on.
    pub(super) fn wanted(&self) -> Vec<bool> {
        if self.trunk.is_some() {
            return vec![false; self.inputs.len()];
        }
        let has_room = self.graph.bytes() < self.graph.share() / READ_AHEAD;
        let holds_up = |source| match &self.replay {
            Some((replay, _)) => replay.awaits(source),
            None => !self.time.is_ahead(source),
        };
        (0..self.inputs.len()).map(|source| has_room || holds_up(source)).collect()
    }

    pub(super) fn needs_ticks(&self) -> bool {
        self.time.needs_ticks() || !matches!(self.end, End::Never) || self.graph.is_large()
    }

    /// Has the checkpoint take in what has been read. Its mark must say what has been sent.
    pub(super) fn commit(&mut self, journal: &mut Journal) {
        journal.mark.approximate = self.graph.is_approximate();
        // The results so far are those of the rows that the checkpoint had already.
        if self.is_replaying() {
            return;
        }
        for (input, place) in self.inputs.iter_mut().zip(&mut journal.places) {
            input.trail.commit(place);
        }
        journal.mark = Mark {
            watermark: self.watermark,
            end: self.end.instant(),
            late: self.late,
            expired: self.has_expired(),
            disordered: self.trunk.as_ref().is_some_and(|it| it.is_disordered)
                || self.disorder.is_in_state()
                || self.disorder.is_at(journal.mark.instant),
            ..journal.mark
        };
    }

    /// The same, once all results have been sent. A replay then needs only the rows of those to come.
    pub(super) fn trim(&mut self, journal: &mut Journal) {
        self.commit(journal);
        let mut least = i64::MAX;
        for (source, place) in journal.places.iter_mut().enumerate() {
            // A lookup table is read anew in any case.
            let needed =
                if self.inputs[source].is_lookup { i64::MAX } else { self.needs_since(source) };
            self.inputs[source].trail.forget(needed, place);
            least = least.min(needed);
        }
        self.disorder.forget(least);
        self.commit(journal);
    }

    /// Moves event time on, as far as the releases so far and the clock allow. The graph follows as its
    /// results are taken.
    pub(super) fn tick(&mut self, now: Timestamp) {
        self.count_late();
        // Event time can be far behind the clock, or not have begun, when nobody publishes.
        if let Some(end) = self.end.instant().map(Timestamp::from_nanos)
            && self.replay.is_none()
            && self.time.is_quiet()
            && now.saturating_sub(self.lateness) >= end
        {
            self.time.raise(end);
        }
        let mut watermark = self.time.poll(now).map_or(i64::MIN, Timestamp::as_nanos);
        self.time.take_notices().into_iter().for_each(|notice| self.notify(notice));

        if let Some((replay, mark)) = self.replay.take_if(|(replay, _)| replay.has_caught_up()) {
            self.warn_if(replay.incomplete, EXPIRED);
            self.time.raise(Timestamp::from_nanos(mark.watermark));
            self.rejoining = Some((replay.held, watermark));
            watermark = mark.watermark;
        }
        if let Some((_, mark)) = &self.replay {
            watermark = watermark.min(mark.instant.saturating_sub(1));
        }
        let is_read = (0..self.inputs.len()).all(|source| self.time.has_read_backlog(source));
        if let Some(end) = self.end.settle(self.oldest, watermark, is_read) {
            self.graph.end_at(end);
        }
        self.raise(watermark);
    }

    fn needs_since(&self, source: usize) -> i64 {
        let own = self.graph.needs_since(source);
        self.trunk.as_ref().map_or(own, |trunk| own.min(trunk.needs[source]))
    }

    fn has_expired(&self) -> bool {
        self.trunk.as_ref().is_some_and(|trunk| trunk.has_expired)
            || self.inputs.iter().any(|input| input.trail.has_expired())
    }

    fn raise(&mut self, watermark: i64) {
        self.is_short |= watermark > self.watermark;
        self.watermark = self.watermark.max(watermark);
    }

    fn next_output(&mut self) -> Result<Option<Output>, QueryError> {
        loop {
            self.graph.heed_budget()?;
            self.notices.extend(self.graph.take_accuracy().map(Body::from));
            if let Some(output) = self.graph.take() {
                return Ok(Some(output));
            }
            if self.is_short {
                self.is_short = self.graph.advance(self.watermark)?;
                continue;
            }
            self.count_late();
            let Some((held, watermark)) = self.rejoining.take() else { return Ok(None) };
            held.iter().try_for_each(|part| self.push(part))?;
            self.count_late();
            self.raise(watermark);
        }
    }

    fn push(&mut self, part: &Part) -> Result<(), QueryError> {
        match part {
            Part::Partials(partials) => self.graph.push_partials(partials),
            Part::Rows { source, rows, runs } => {
                let runs = runs.iter().map(|(producer, rows)| (&*producer.name, *rows));
                self.graph.push(*source, rows, &Vec::from_iter(runs))
            }
        }
    }

    fn count_late(&mut self) {
        let late = self.graph.take_late();
        if !self.is_replaying() {
            self.late = self.late.saturating_add(late.missed);
            self.disorder.note(&late, self.watermark);
        } else {
            // They were reported, or else they were on time.
            self.warn_if(self.disorder.is_changed_by(&late), DISORDERED);
        }
    }

    fn notify(&mut self, notice: Notice) {
        self.stalls.heed(&notice);
        self.replay.iter_mut().for_each(|(replay, _)| replay.heed(&notice));
        self.notices.push_back(notice.into());
    }

    fn warn_if(&mut self, inexact: bool, cause: &str) {
        if inexact && !mem::replace(&mut self.warned, true) {
            let message = format!(
                "the query's state could not be rebuilt exactly, so the next results may be wrong or \
                 not fit those before: {cause}"
            );
            self.notices.push_back(Body::remark(NoticeKind::Inexact, message, 0));
        }
    }
}

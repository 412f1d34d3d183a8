//! A trunk as a state machine: releases in, beats out.

use std::mem;

use streamgrid_engine::Harvest;
use streamgrid_model::Timestamp;
use streamgrid_stream::{Release, TICK};
use tonic::Status;

use crate::{
    Analysis,
    continuous::{
        beat::{Beat, Stock},
        intake::Intake,
        origin::{Leap, Origin},
        run::{Throttle, Wants},
    },
    message::Body,
    token::Journal,
};

/// From how many rows the spacing of a group's rows is measured.
const SAMPLE_ROWS: u64 = 4096;

pub(super) struct Stem {
    intake: Intake,
    journal: Journal,
    /// Whether it gives partials, and so leaves all state to its branches.
    is_panes: bool,
    /// For each source, what has been read and not told.
    leaps: Vec<Leap>,
    /// For each source, the greatest event time that it has had.
    greatest: Vec<Option<i64>>,
    first_instant: i64,
    /// Whether there may be news for the branches.
    moved: bool,
    beats: Throttle,
    /// The rows and partials since the last measurement.
    sample: (u64, u64),
    /// How many changes or partials it has given.
    given: u64,
}

impl Stem {
    pub(super) fn new(intake: Intake, journal: Journal, is_panes: bool) -> Self {
        Self {
            leaps: vec![Leap::default(); journal.places.len()],
            greatest: vec![None; journal.places.len()],
            intake,
            journal,
            is_panes,
            first_instant: i64::MIN,
            moved: false,
            beats: Throttle::default(),
            sample: (0, 0),
            given: 0,
        }
    }

    /// Takes the release that it [wants](Self::wants), or else a tick, and does some work.
    pub(super) fn step(
        &mut self,
        input: Option<(usize, Release)>,
        now: Timestamp,
    ) -> Result<Option<Beat>, Status> {
        if let Some((source, release)) = &input {
            let greatest = self.intake.greatest(*source, release);
            self.leaps[*source].extend(release, greatest);
            self.greatest[*source] = self.greatest[*source].max(greatest);
            self.intake.handle(*source, release, &mut self.journal.places[*source])?;
        }
        let frontier = self.intake.frontier();
        self.intake.tick(now);
        let harvest = self.intake.harvest(false)?;
        self.moved |= input.is_some() || self.intake.frontier() > frontier;
        let is_due = self.moved && self.beats.allows(now, TICK);
        if is_due {
            self.moved = false;
            self.trim();
        }
        let is_urgent = !harvest.is_empty() || !self.intake.notices.is_empty();
        Ok((is_due || is_urgent).then(|| self.beat(harvest)))
    }

    /// What it waits for, unless it has work to do.
    pub(super) fn wants(&self) -> Option<Wants> {
        let tick = self.moved || self.intake.needs_ticks();
        (!self.intake.is_short()).then(|| Wants { sources: self.intake.wanted(), tick })
    }

    /// A last beat for the branches that it has, and what one that begins after that has to know.
    pub(super) fn stock(&mut self) -> Result<(Beat, Stock), Status> {
        let harvest = self.intake.harvest(true)?;
        self.trim();
        let beat = self.beat(harvest);
        let scans = self.journal.places.iter().zip(self.intake.origins()).zip(&self.greatest);
        let scans = scans.map(|((place, origin), &greatest)| {
            let mut bookmark = place.from.bookmark().clone();
            if self.is_panes {
                bookmark.cursors.extend(place.cursors_read());
                let origin = Origin::at(&bookmark.cursors);
                return (bookmark, Leap::over(place, None), origin);
            }
            (bookmark, Leap::over(place, greatest), origin.clone())
        });
        let stock = Stock {
            scans: scans.collect(),
            first_instant: self.first_instant.max(beat.pulse.frontier),
            digest: self.intake.digest(),
            pulse: beat.pulse.clone(),
        };
        Ok((beat, stock))
    }

    /// How many partials a row has made, once there have been enough since the last call.
    pub(super) fn take_selectivity(&mut self) -> Option<f64> {
        let is_enough = self.sample.0 >= SAMPLE_ROWS;
        let (rows, partials) = is_enough.then(|| mem::take(&mut self.sample))?;
        Some(partials as f64 / rows as f64)
    }

    pub(super) fn analyze(&self) -> (Analysis, u64) {
        (self.intake.analyze(), self.given)
    }

    fn beat(&mut self, harvest: Harvest) -> Beat {
        let told = self.leaps.iter_mut().filter(|_| harvest.is_whole());
        let notices = self.intake.notices.drain(..).filter_map(|body| match body {
            Body::Notice(notice) => Some(notice),
            Body::Rows(_) | Body::Batch(_) => None,
        });
        let (leaps, notices) = (told.map(mem::take).collect(), notices.collect());
        let next = harvest.last_instant().map_or(i64::MIN, |last| last.saturating_add(1));
        self.first_instant = self.first_instant.max(next);
        self.given += harvest.len() as u64;
        if let Some(partials) = harvest.partials() {
            self.sample = (self.sample.0 + partials.rows(), self.sample.1 + partials.len() as u64);
        }
        let (late, pulse) = (mem::take(&mut self.intake.late), self.intake.pulse());
        Beat { notices, harvest, leaps, late, pulse }
    }

    fn trim(&mut self) {
        self.intake.trim(&mut self.journal);
        self.journal.forget_changes();
    }
}

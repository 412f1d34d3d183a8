//! The intake of a trunk, whose results are beats, and that of a branch, which has beats for its rows
//! and its time.

use streamgrid_engine::{Allowance, Harvest, Mode};
use streamgrid_stream::Release;
use tonic::Status;

use super::{Input, Intake};
use crate::{
    Compiled,
    continuous::{
        beat::{Beat, Pulse},
        lifetime::End,
        origin::{Leap, Origin},
        trail::Trail,
    },
    message::Body,
    token::{Bookmark, Mark, Place, Positions},
    worker::ended,
};

impl Intake {
    /// For a branch whose trunk has this `pulse`, and these `scans`. Also returns their places.
    pub(in crate::continuous) fn of_branch(
        query: &Compiled,
        scans: Vec<(Bookmark, Leap, Origin)>,
        pulse: Pulse,
        memory: Allowance,
    ) -> (Self, Vec<Place>) {
        let mut intake = Self::new(query, &[], &[], Mark::start(), End::Never, memory);
        let places = scans.into_iter().map(|(bookmark, leap, origin)| {
            let (mut place, mut trail) =
                (Place::new(bookmark, Positions::default()), Trail::default());
            trail.leap(&leap, &mut place);
            intake.inputs.push(Input { time: 0, is_lookup: false, trail, origin });
            place
        });
        let places = places.collect();
        intake.raise(pulse.frontier);
        (Self { trunk: Some(pulse), ..intake }, places)
    }

    /// Takes its trunk's next beat, once all results have been taken.
    pub(in crate::continuous) fn graft(
        &mut self,
        beat: &Beat,
        places: &mut [Place],
    ) -> Result<(), Status> {
        self.notices.extend(beat.notices.iter().cloned().map(Body::Notice));
        for ((input, place), leap) in self.inputs.iter_mut().zip(places).zip(&beat.leaps) {
            input.trail.leap(leap, place);
            input.origin.leap(leap);
        }
        let grafted = self.graph.graft(&beat.harvest);
        grafted.map_err(|error| ended(error, self.memory, Mode::Continuous))?;
        self.late = self.late.saturating_add(beat.late);
        self.count_late();
        self.raise(beat.pulse.frontier);
        self.trunk = Some(beat.pulse.clone());
        Ok(())
    }

    /// For a trunk: goes some way towards its watermark, and takes what its branches need, or else `all`.
    pub(in crate::continuous) fn harvest(&mut self, all: bool) -> Result<Harvest, Status> {
        let mut harvest = || {
            self.graph.heed_budget()?;
            self.is_short = self.is_short && self.graph.advance(self.watermark)?;
            self.count_late();
            self.graph.harvest(all)
        };
        harvest().map_err(|error| ended(error, self.memory, Mode::Continuous))
    }

    /// Whether it has more to do before it takes a release.
    pub(in crate::continuous) fn is_short(&self) -> bool {
        self.is_short
    }

    /// The greatest event time among a release's rows.
    pub(in crate::continuous) fn greatest(&self, source: usize, release: &Release) -> Option<i64> {
        let summarised = release.partials.iter().filter(|it| !it.is_empty());
        let times = self.inputs[source].times(release).iter().copied();
        times.chain(summarised.map(|it| it.greatest())).max()
    }

    pub(in crate::continuous) fn pulse(&self) -> Pulse {
        let sources = 0..self.inputs.len();
        let needs = Vec::from_iter(sources.clone().map(|source| self.needs_since(source)));
        let least = needs.iter().copied().min().unwrap_or(i64::MIN);
        let (frontier, is_disturbed) = (self.frontier(), self.disorder.has_disturbed(least));
        let is_disordered = self.disorder.is_in_state() || self.disorder.is_at(frontier);
        let has_expired = self.has_expired();
        let is_sound = !is_disturbed && !has_expired && !self.is_replaying();
        match &self.trunk {
            Some(trunk) => {
                Pulse { frontier, needs, is_regular: is_sound && trunk.is_regular, ..*trunk }
            }
            None => {
                let is_read = sources.into_iter().all(|it| self.time.has_read_backlog(it));
                let is_regular = is_sound && is_read && self.stalls.is_empty();
                Pulse {
                    frontier,
                    needs,
                    lead: self.time.lead(),
                    is_regular,
                    is_disordered,
                    has_expired,
                }
            }
        }
    }

    pub(in crate::continuous) fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.inputs.iter().map(|input| &input.origin)
    }

    pub(in crate::continuous) fn digest(&self) -> u64 {
        self.graph.digest()
    }
}

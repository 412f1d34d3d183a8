//! Keeping a graph within its share of memory, if its query prefers approximate results to none.
//!
//! Operators give up state only between pushes and steps, where all of them are at rest. Whenever the state
//! has passed three quarters of the share, the [`Valve`] that accounts for the most of it is tightened.

use std::{iter, mem};

use super::{Graph, QueryError, valve::Valve};
use crate::{Program, operator::Outcome, program::Recall};

/// How many rows such a graph takes in at a time.
pub(super) const SIP: usize = 512;

/// A valve that accounts for less than this fraction of the state is let be: it would not help.
const NEGLIGIBLE: usize = 8;

/// A change in what a query's results are worth. It holds for those that are taken after it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Accuracy {
    /// With what is being done to save memory.
    Approximate(String),
    /// They are again what they would be had nothing been given up.
    Exact,
}

#[derive(Debug, Default)]
pub(super) struct Pressure {
    is_approximate: bool,
    /// Whether a valve is tighter than the application has been told.
    has_news: bool,
    /// State that is as good as gone: the next step takes back its rows.
    pub(super) leaving: usize,
}

/// For each step, its valve if it has one.
pub(super) fn valves(program: &Program) -> Vec<Option<Valve>> {
    let Some(relief) = program.relief else { return Vec::new() };
    // Of each step's output, and then of its input. Both have no bound where that is `i64::MAX`.
    let mut reaches = vec![0_i64; program.steps.len()];
    let mut valves = Vec::from_iter(program.steps.iter().enumerate().rev().map(|(index, step)| {
        let mut own = 0;
        for &(input, recall) in &step.inputs {
            let reach = match recall {
                Recall::Span(span) => reaches[index].saturating_add(span),
                // What it holds says nothing of what it would hold, had it been given everything.
                Recall::Held | Recall::Beyond(_) | Recall::All => i64::MAX,
            };
            (own, reaches[input]) = (reach.max(own), reach.max(reaches[input]));
        }
        let lever = (step.start)().lever(relief)?;
        Some(Valve::new(lever, &step.label, relief, (own < i64::MAX).then_some(own)))
    }));
    valves.reverse();
    valves
}

impl Graph {
    /// Gives up state or fails, if others have grown and left it less than it holds.
    pub fn heed_budget(&mut self) -> Result<(), QueryError> {
        if self.context.overdraft_from.is_none() {
            return self.context.check_memory();
        }
        let share = self.context.account.hold(self.context.bytes);
        let mut state = self.state().saturating_sub(self.pressure.leaving);
        if state > share / 4 * 3 {
            state = self.tighten(state, share / 4 * 3)?;
            self.pressure.leaving = self.state().saturating_sub(state);
        }
        if state > share {
            return Err(self.context.account.close(share));
        }
        self.context.overdraft_from = Some(self.context.bytes);
        self.loosen(state, share)
    }

    /// Whether results have been [said](Self::take_accuracy) to be approximate, or are about to be.
    pub fn is_approximate(&self) -> bool {
        self.pressure.is_approximate
    }

    /// Has it count as approximate for as long as input up to this instant bears on its results. That is
    /// for one that takes over from a graph that was approximate.
    pub fn presume_approximate(&mut self, through: i64) {
        self.valves_mut().for_each(|valve| valve.damage(through));
        self.pressure.is_approximate = true;
    }

    /// What the application must be told before the results that are [taken](Self::take) next.
    pub fn take_accuracy(&mut self) -> Option<Accuracy> {
        if mem::take(&mut self.pressure.has_news) {
            return Some(Accuracy::Approximate(self.measures()));
        }
        let frontier = self.frontier();
        let has_recovered = self.pressure.is_approximate
            && self.context.results.is_empty()
            && !self.is_over()
            && self.valves_mut().all(|valve| valve.is_exact(frontier));
        has_recovered.then(|| {
            self.valves_mut().for_each(Valve::forget);
            self.pressure.is_approximate = false;
            Accuracy::Exact
        })
    }

    /// What the valves do now, or else that they have done something.
    pub(super) fn measures(&self) -> String {
        let valves = self.vertices.iter().filter_map(|vertex| vertex.valve.as_ref());
        match Vec::from_iter(valves.filter_map(Valve::describe)).join("; ") {
            none if none.is_empty() => "open windows lack rows that were given up".into(),
            measures => measures,
        }
    }

    /// Its memory, less the results that wait.
    fn state(&self) -> usize {
        self.vertices.iter().map(|vertex| vertex.figures.bytes).sum()
    }

    fn valves_mut(&mut self) -> impl Iterator<Item = &mut Valve> {
        self.vertices.iter_mut().filter_map(|vertex| vertex.valve.as_mut())
    }

    /// Brings the `state` down to `target` if it can, and returns what it is expected to come to.
    fn tighten(&mut self, mut state: usize, target: usize) -> Result<usize, QueryError> {
        let mut weights = self.weights();
        while state > target {
            let can_tighten = |&index: &usize| {
                let vertex = &self.vertices[index];
                vertex.valve.as_ref().is_some_and(Valve::can_tighten)
                    && vertex.spare() > 0
                    && weights[index] >= state / NEGLIGIBLE
            };
            let heaviest = (0..weights.len()).filter(can_tighten).max_by_key(|&it| weights[it]);
            let Some(index) = heaviest else { break };
            let (before, watermark) = (self.vertices[index].spare(), self.frontier());
            let valve = self.vertices[index].valve.as_mut();
            self.pressure.has_news |= valve.is_some_and(|valve| valve.tighten(watermark));
            self.pressure.is_approximate = true;
            self.apply_cut(index)?;

            let kept = self.vertices[index].spare().min(before) as f64 / before as f64;
            let freed = (weights[index] as f64 * (1.0 - kept)) as usize;
            weights[index] = weights[index].saturating_sub(freed);
            state = state.saturating_sub(freed);
        }
        Ok(state)
    }

    fn loosen(&mut self, state: usize, share: usize) -> Outcome {
        let (watermark, is_over) = (self.frontier(), self.is_over());
        for index in 0..self.vertices.len() {
            let valve = self.vertices[index].valve.as_mut().filter(|_| !is_over);
            if valve.is_some_and(|valve| valve.loosen(watermark, state, share)) {
                self.apply_cut(index)?;
            }
        }
        Ok(())
    }

    fn apply_cut(&mut self, index: usize) -> Outcome {
        let Some(Valve { cut, .. }) = self.vertices[index].valve else { return Ok(()) };
        self.enter(index, 0, |operator, outlet| operator.cut(cut, outlet))
    }

    /// For each vertex with a valve, the state that depends on it: what it can spare, and a part of that
    /// of the operators above it that have none.
    fn weights(&self) -> Vec<usize> {
        let mut weights = vec![0; self.vertices.len()];
        for (index, (vertex, inputs)) in iter::zip(&self.vertices, &self.inputs).enumerate().rev() {
            if vertex.valve.is_some() {
                weights[index] += vertex.spare();
            } else {
                let weight = weights[index] + vertex.figures.bytes;
                inputs.iter().for_each(|&(input, _)| weights[input] += weight / inputs.len());
            }
        }
        weights
    }
}

//! Takes the rows of one input through the modules, and keeps looking for a cheaper way.

use std::fmt::Write;

use super::{
    MAX_INPUTS,
    costs::Costs,
    modules::{Done, Module, Modules, Traffic, Tuple},
    results::Seed,
};
use crate::{
    Failure,
    eddy::routing::{Explorer, Routing, figure},
    operator::{Outcome, Outlet},
};

/// How many tuples go on together at most. No more than this wait at each module, whatever its fan-out.
const PARCEL: usize = 256;

/// How many rows are tried on other routes before the route is reconsidered.
const SAMPLE: usize = 32;

/// A trial stops after this many rows of a SteM, which is enough to show that there are many.
const MAX_CANDIDATES: usize = 1024;

/// The work of a trial beside that of its module.
const TRIAL: f64 = 200.0;

/// Takes whole tuples, and whether they have been to every residual.
type Sink<'a> = dyn FnMut(&[Tuple], bool, &mut Outlet<'_>) -> Outcome + 'a;

/// A module on the route.
struct Stop {
    module: Module,
    /// That of the tuples that come to it.
    done: Done,
    /// Since the route was last reconsidered.
    traffic: Traffic,
    given: Vec<Tuple>,
}

pub(super) struct Router {
    input: usize,
    stops: Vec<Stop>,
    is_checked: bool,
    costs: Costs,
    explorer: Explorer,
    /// How many rows have been tried since the route was last reconsidered.
    sampled: usize,
    tuples: Vec<Tuple>,
}

impl Router {
    pub(super) fn new(input: usize, modules: &Modules, routing: Routing) -> Self {
        let mut router = Self {
            input,
            stops: Vec::new(),
            is_checked: false,
            costs: Costs::default(),
            explorer: Explorer::new(routing),
            sampled: 0,
            tuples: Vec::new(),
        };
        let route = walk(modules, 1 << input, |_| 0);
        router.adopt(modules, &route);
        router
    }

    /// Gives the results of these changes to `sink`, in the order of the changes.
    pub(super) fn route(
        &mut self,
        modules: &Modules,
        seeds: &[Seed],
        outlet: &mut Outlet<'_>,
        sink: &mut Sink<'_>,
    ) -> Outcome {
        let tuple = |(seed, it): (u32, &Seed)| Tuple { seed, slots: [it.slot; MAX_INPUTS] };
        for (first, seeds) in (0..).step_by(PARCEL).zip(seeds.chunks(PARCEL)) {
            self.tuples.clear();
            self.tuples.extend((first..).zip(seeds).map(tuple));
            if self.sampled > 0 || self.explorer.is_due() {
                self.explore(modules)?;
            }
            let work = |stops: &[Stop]| stops.iter().map(|stop| stop.traffic.work).sum::<f64>();
            let (before, is_checked) = (work(&self.stops), self.is_checked);
            let mut sink =
                |tuples: &[Tuple], outlet: &mut Outlet<'_>| sink(tuples, is_checked, outlet);
            pass(modules, &mut self.stops, &self.tuples, outlet, &mut sink)?;
            self.explorer.earn(work(&self.stops) - before);
        }
        Ok(())
    }

    /// Takes a sample along a route near the present one, and at each stop tries all that could come
    /// next. Its results are thrown away.
    fn explore(&mut self, modules: &Modules) -> Outcome {
        let mut sample = self.explorer.sample(&self.tuples, SAMPLE - self.sampled);
        self.sampled += sample.len();
        let mut done = 1 << self.input;
        while !sample.is_empty() {
            let mut trials = Vec::new();
            for module in modules.ready(done) {
                let (traffic, given) = trial(modules, module, done, &sample)?;
                self.costs.record(done, module, traffic);
                self.explorer.spend(traffic.work + TRIAL);
                trials.push((module, given));
            }
            let place = |stop: &Stop| trials.iter().position(|(it, _)| *it == stop.module);
            let usual = self.stops.iter().find_map(place).filter(|_| self.explorer.roll(2) == 0);
            let next = usual.unwrap_or_else(|| self.explorer.roll(trials.len()));
            let Some((module, given)) = trials.get(next) else { break };
            (done, sample) = (done | modules.bit(*module), self.explorer.sample(given, SAMPLE));
        }
        if self.sampled == SAMPLE || self.explorer.is_random() {
            self.sampled = 0;
            self.reconsider(modules);
        }
        Ok(())
    }

    fn reconsider(&mut self, modules: &Modules) {
        for Stop { module, done, traffic, .. } in &mut self.stops {
            self.costs.record(*done, *module, std::mem::take(traffic));
        }
        let start = 1 << self.input;
        let (mut best, work) = self.costs.cheapest(modules, start);
        self.explorer.spend(work);
        if self.explorer.is_random() {
            best = walk(modules, start, |count| self.explorer.roll(count));
        }
        let present = Vec::from_iter(self.stops.iter().map(|stop| stop.module));
        let [new, old] = [&best, &present].map(|route| self.costs.of(modules, start, route));
        if best != present && self.explorer.adopts(new, old) {
            self.adopt(modules, &best);
        }
    }

    fn adopt(&mut self, modules: &Modules, route: &[Module]) {
        let mut done = 1 << self.input;
        self.stops.clear();
        for &module in route {
            self.stops.push(Stop { module, done, traffic: Traffic::default(), given: Vec::new() });
            done |= modules.bit(module);
        }
        self.is_checked = modules.outstanding(done).next().is_none();
    }

    pub(super) fn bytes(&self) -> usize {
        self.costs.bytes()
    }

    /// The route of the moment, with what is known of each module.
    pub(super) fn report(&self, modules: &Modules) -> String {
        let (name, changes) = (modules.stems[self.input].name(), self.explorer.changes);
        let mut text = format!("join, for rows of {name}: order changes: {changes}; now");
        let mut between = " ";
        for &Stop { module, done, .. } in &self.stops {
            let _ = write!(text, "{between}{}", modules.name(module));
            if let Some((fan_out, cost)) = self.costs.seen(done, module) {
                let _ = write!(text, " (fan-out {}, cost {})", figure(fan_out), figure(cost));
            }
            between = " → ";
        }
        text
    }
}

/// The route that `choose` makes by picking one of so many modules at each stop.
fn walk(modules: &Modules, mut done: Done, mut choose: impl FnMut(usize) -> usize) -> Vec<Module> {
    let mut route = Vec::new();
    while let Some(module) = modules.ready(done).nth(choose(modules.ready(done).count())) {
        route.push(module);
        done |= modules.bit(module);
    }
    route
}

/// Takes tuples through `stops`, depth first.
fn pass(
    modules: &Modules,
    stops: &mut [Stop],
    tuples: &[Tuple],
    outlet: &mut Outlet<'_>,
    sink: &mut dyn FnMut(&[Tuple], &mut Outlet<'_>) -> Outcome,
) -> Outcome {
    let [Stop { module, done, traffic, given }, rest @ ..] = stops else {
        return sink(tuples, outlet);
    };
    given.clear();
    match *module {
        Module::Residual(residual) => modules.check(residual, tuples, traffic, given)?,
        Module::Probe(link) => {
            for &tuple in tuples {
                outlet.check()?;
                modules.probe((link, *done), tuple, traffic, |longer| {
                    given.extend(longer);
                    if given.len() == PARCEL {
                        pass(modules, rest, given, outlet, sink)?;
                        given.clear();
                    }
                    Outcome::Ok(())
                })?;
            }
        }
    }
    if given.is_empty() { Ok(()) } else { pass(modules, rest, given, outlet, sink) }
}

/// What a module does with a sample.
fn trial(
    modules: &Modules,
    module: Module,
    done: Done,
    sample: &[Tuple],
) -> Result<(Traffic, Vec<Tuple>), Failure> {
    let (mut traffic, mut given, mut candidates) = (Traffic::default(), Vec::new(), 0);
    match module {
        Module::Residual(residual) => modules.check(residual, sample, &mut traffic, &mut given)?,
        Module::Probe(link) => {
            let mut visit = |longer| {
                given.extend(longer);
                candidates += 1;
                if candidates < MAX_CANDIDATES { Ok(()) } else { Err(()) }
            };
            let probe = |&tuple| modules.probe((link, done), tuple, &mut traffic, &mut visit);
            _ = sample.iter().try_for_each(probe);
        }
    }
    Ok((traffic, given))
}

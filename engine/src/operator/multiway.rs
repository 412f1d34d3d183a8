//! The inner join of several inputs, as an eddy over SteMs (Raman, Deshpande and Hellerstein, 2003).
//!
//! A row is built into its input's [`SteM`], and then probes all the others, in the order that its
//! input's [`Router`] has found cheapest. A result is thus made just once, by the last of its rows to
//! come. Partial results are not kept, so the state is the same under every order, and the order can
//! change between any two batches with nothing lost or repeated.
//!
//! Time is as in the [binary join](super::join): insertions are joined as they come, and if rows can be
//! taken back all changes are gone through in the order of their instants.

mod costs;
mod directory;
mod modules;
mod results;
mod router;
mod stem;

use std::ops::{Range, RangeInclusive};

use streamgrid_model::{Expr, Field};

use self::{
    modules::Modules,
    results::{Results, Seed},
    router::Router,
    stem::SteM,
};
use super::{
    Operator, Outcome, Outlet,
    backlog::{Backlog, Lateness},
    join::Keep,
};
use crate::{
    Finding,
    changes::{CHUNK, Changes},
    eddy::routing::Routing,
};

/// The most inputs and residual conditions of one eddy. Its router looks at every subset of them.
pub(crate) const MAX_INPUTS: usize = 8;
pub(crate) const MAX_RESIDUALS: usize = 4;

/// What the rows of an input are found by.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Index {
    pub(crate) keys: Vec<usize>,
    pub(crate) sorted_by: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub(crate) name: String,
    /// Its place among the joined columns. Any that it has beyond those were computed for `indexes`.
    pub(crate) columns: Range<usize>,
    pub(crate) indexes: Vec<Index>,
    pub(crate) keep: Keep,
}

/// One index of one input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct End {
    pub(crate) input: usize,
    pub(crate) index: usize,
}

/// A join predicate, seen from one input: partners have equal keys, and positions within `reach`.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub(crate) from: End,
    pub(crate) to: End,
    pub(crate) reach: RangeInclusive<i128>,
}

#[derive(Clone, Debug)]
pub(crate) struct Shape {
    pub(crate) inputs: Vec<Input>,
    /// Both ways. They connect all the inputs.
    pub(crate) links: Vec<Link>,
    /// Further conditions on the joined columns. None can fail.
    pub(crate) residuals: Vec<Expr>,
    pub(crate) fields: Vec<Field>,
    pub(crate) is_ordered: bool,
    pub(crate) routing: Routing,
}

pub(crate) struct Multiway {
    /// One for each input if the join is ordered, and else none.
    backlogs: Vec<Backlog>,
    modules: Modules,
    /// By input. The rows of a lookup table probe nothing, and have none.
    routers: Vec<Option<Router>>,
    results: Results,
    seeds: Vec<Seed>,
}

impl Multiway {
    pub(crate) fn new(shape: &Shape) -> Self {
        let inputs = || 0..shape.inputs.len();
        let stems = shape.inputs.iter().map(|input| SteM::new(input, shape.is_ordered));
        let modules = Modules::new(shape, stems.collect());
        let stream = shape.inputs.iter().position(|input| input.keep == Keep::Never);
        let router = |input| {
            stream.is_none_or(|it| it == input).then(|| Router::new(input, &modules, shape.routing))
        };
        Self {
            backlogs: inputs().filter(|_| shape.is_ordered).map(|_| Backlog::default()).collect(),
            routers: inputs().map(router).collect(),
            modules,
            results: Results::new(shape),
            seeds: Vec::new(),
        }
    }

    /// Applies changes of one input. No input probes its own SteM, so they are built all at once.
    fn apply(
        &mut self,
        input: usize,
        changes: &Changes,
        rows: Range<usize>,
        outlet: &mut Outlet<'_>,
    ) -> Outcome {
        let stem = &mut self.modules.stems[input];
        let (keep, router) = (stem.keep(), &mut self.routers[input]);
        // The order of changes says when a row is valid, and a lookup table's rows are at all times.
        let is_dated = self.backlogs.is_empty() && router.is_some();
        self.seeds.clear();
        for row in rows {
            let (instant, leaves) = (changes.instants[row], changes.is_retraction(row));
            let slot = match keep {
                // Some of its partners may be gone.
                Keep::Until(_) if instant < outlet.watermark() => {
                    outlet.miss();
                    None
                }
                _ if leaves => stem.find(&changes.batch, row),
                _ => stem.build(&changes.batch, row, if is_dated { instant } else { i64::MIN }),
            };
            self.seeds.extend(slot.map(|slot| Seed { slot, instant, leaves }));
        }
        if let Some(router) = router.as_mut().filter(|_| !self.seeds.is_empty()) {
            let Self { modules, seeds, results, .. } = self;
            router.route(modules, seeds, outlet, &mut |tuples, is_checked, outlet| {
                results.write(modules, (tuples, seeds), is_checked, outlet)
            })?;
        }
        let gone = self.seeds.iter().filter(|seed| seed.leaves || keep == Keep::Never);
        gone.for_each(|seed| self.modules.stems[input].evict(seed.slot));
        Ok(())
    }

    /// Applies the changes before `to` in order, as many of one input at a time as that allows.
    fn release(&mut self, to: i64, outlet: &mut Outlet<'_>) -> Outcome {
        let all = Vec::from_iter(self.backlogs.iter_mut().map(|backlog| backlog.release(to)));
        let mut next = vec![0; all.len()];
        loop {
            let pending = (0..all.len()).filter(|&input| next[input] < all[input].len());
            let heads = pending.map(|input| (all[input].place(next[input]), input));
            let Some((_, input)) = heads.clone().min() else { return Ok(()) };
            let rival = heads.filter(|&(_, other)| other != input).map(|(place, _)| place).min();
            let (changes, start) = (&all[input], next[input]);
            let is_first = |&row: &usize| rival.is_none_or(|rival| changes.place(row) <= rival);
            next[input] += (start..changes.len()).take(CHUNK).take_while(is_first).count();
            self.apply(input, changes, start..next[input], outlet)?;
        }
    }
}

impl Operator for Multiway {
    fn push(&mut self, input: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        if let Some(backlog) = self.backlogs.get_mut(input) {
            backlog.receive(changes.clone(), outlet.watermark(), Lateness::Admit, outlet);
            return Ok(());
        }
        for start in (0..changes.len()).step_by(CHUNK) {
            self.apply(input, changes, start..changes.len().min(start + CHUNK), outlet)?;
        }
        self.results.flush(outlet)
    }

    fn advance(&mut self, to: i64, outlet: &mut Outlet<'_>) -> Outcome {
        self.release(to, outlet)?;
        self.modules.stems.iter_mut().for_each(|stem| stem.purge(to));
        self.results.flush(outlet)
    }

    fn bytes(&self) -> usize {
        let stems = self.modules.stems.iter().map(SteM::bytes);
        let routers = self.routers.iter().flatten().map(Router::bytes);
        stems.chain(routers).chain(self.backlogs.iter().map(Backlog::bytes)).sum()
    }

    fn horizon(&self) -> Option<i64> {
        self.backlogs.iter().filter_map(Backlog::horizon).min().map(|last| last + 1)
    }

    fn findings(&self) -> Vec<Finding> {
        let reports = self.routers.iter().flatten().map(|router| router.report(&self.modules));
        reports.map(|text| Finding { technique: "eddies", text }).collect()
    }
}

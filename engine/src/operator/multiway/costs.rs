//! The cost model of an eddy over SteMs: the cheapest route, from what modules have been seen to do.

use super::modules::{Done, Module, Modules, Traffic};
use crate::operator::Map;

/// How many of the latest tuples a module is judged by.
const HISTORY: f64 = 128.0;

/// The work of weighing one module at one place.
const WEIGHING: f64 = 60.0;

/// Stands for all done bits together.
const ANYWHERE: Done = 0;

/// A module's fan-out depends on where a tuple has been, so its traffic is kept by done bits.
#[derive(Default)]
pub(super) struct Costs(Map<(Done, Module), Traffic>);

/// For some done bits, the least work that is left for a tuple, and where it goes next for that.
type Choices = Map<Done, (f64, Option<Module>)>;

impl Costs {
    pub(super) fn record(&mut self, done: Done, module: Module, new: Traffic) {
        for done in [done, ANYWHERE].into_iter().filter(|_| new.taken > 0.0) {
            let old = self.0.entry((done, module)).or_default();
            let kept = ((HISTORY - new.taken) / old.taken.max(1.0)).clamp(0.0, 1.0);
            *old =
                Traffic { taken: old.taken * kept, given: old.given * kept, work: old.work * kept };
            *old += new;
        }
    }

    /// How many tuples a module gives for each that it takes, and with how much work, if it has had any.
    pub(super) fn seen(&self, done: Done, module: Module) -> Option<(f64, f64)> {
        let traffic = self.0.get(&(done, module)).or_else(|| self.0.get(&(ANYWHERE, module)))?;
        Some((traffic.given / traffic.taken, traffic.work / traffic.taken))
    }

    fn expected(&self, modules: &Modules, done: Done, module: Module) -> (f64, f64) {
        self.seen(done, module).unwrap_or_else(|| modules.guess(module))
    }

    /// The work for each tuple that takes a route.
    pub(super) fn of(&self, modules: &Modules, done: Done, route: &[Module]) -> f64 {
        let [module, rest @ ..] = route else {
            let checks = modules.outstanding(done).map(|it| self.expected(modules, done, it).1);
            // Results have their columns anyway, which is most of what a check on the way costs.
            return modules.writing() + checks.sum::<f64>() / 2.0;
        };
        let (fan_out, work) = self.expected(modules, done, *module);
        work + fan_out * self.of(modules, done | modules.bit(*module), rest)
    }

    /// The cheapest route, by dynamic programming over done bits, and the work of finding it.
    pub(super) fn cheapest(&self, modules: &Modules, mut done: Done) -> (Vec<Module>, f64) {
        let (mut choices, mut route, mut work) = (Choices::default(), Vec::new(), 0.0);
        self.choose(modules, done, &mut choices, &mut work);
        while let (_, Some(module)) = choices[&done] {
            route.push(module);
            done |= modules.bit(module);
        }
        (route, work)
    }

    fn choose(&self, modules: &Modules, done: Done, choices: &mut Choices, spent: &mut f64) -> f64 {
        *spent += WEIGHING;
        if let Some(&(cost, _)) = choices.get(&done) {
            return cost;
        }
        let options = modules.ready(done).map(|module| {
            let (fan_out, work) = self.expected(modules, done, module);
            let rest = self.choose(modules, done | modules.bit(module), choices, spent);
            (work + fan_out * rest, Some(module))
        });
        let best = options.min_by(|x, y| x.0.total_cmp(&y.0));
        let best = best.unwrap_or_else(|| (self.of(modules, done, &[]), None));
        choices.insert(done, best);
        best.0
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.len() * 64
    }
}

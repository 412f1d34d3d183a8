//! Eddies (Avnur and Hellerstein, 2000): the order of a query's modules is chosen while it runs.
//!
//! This one routes batches through the conjuncts of a condition. The one that routes them through SteMs
//! is the [multi-way join](crate::operator::multiway).
//!
//! A conjunct that can fail is a *barrier*: nothing crosses it, so it sees just the rows that it would
//! see in the written order. Between barriers, a few rows are now and then tried on every conjunct, and
//! the order is chosen from that [`Profile`]. No clock is read: cost is counted in [`work`].

mod profile;
pub(crate) mod routing;
pub(crate) mod work;

use std::fmt::Write;

use streamgrid_model::{Batch, EvalError, Expr, Field};

use self::{
    profile::Profile,
    routing::{Explorer, Routing, figure},
};
use crate::{filter::retain, node::Node, optimise::conjuncts, pushdown::can_fail};

/// The most conjuncts that change places among themselves. Ordering them takes quadratic time.
const MAX_STAGE: usize = 32;

/// The work of choosing an order, for each pair of conjuncts.
const CHOICE: f64 = 40.0;

#[derive(Debug)]
pub(crate) struct Eddy {
    stages: Vec<Stage>,
}

/// Conjuncts that may come in any order.
#[derive(Debug)]
struct Stage {
    modules: Vec<Module>,
    order: Vec<usize>,
    profile: Profile,
    explorer: Explorer,
}

#[derive(Debug)]
struct Module {
    node: Node,
    sql: String,
}

impl Eddy {
    /// `None` if there is only one order.
    pub(crate) fn new(condition: &Expr, fields: &[Field], routing: Routing) -> Option<Self> {
        let conjuncts = conjuncts(condition);
        let free = conjuncts.chunk_by(|x, y| !can_fail(x) && !can_fail(y));
        let stages = Vec::from_iter(free.flat_map(|free| free.chunks(MAX_STAGE)));
        if routing == Routing::Fixed || stages.len() == conjuncts.len() {
            return None;
        }
        let module = |conjunct: &Expr| Module {
            node: Node::new(conjunct, &|column| column),
            sql: routing::brief(conjunct.sql_over(fields).to_string()),
        };
        let stage = |conjuncts: &[Expr]| Stage {
            modules: conjuncts.iter().map(module).collect(),
            order: (0..conjuncts.len()).collect(),
            profile: Profile::new(conjuncts.len()),
            explorer: Explorer::new(routing),
        };
        Some(Self { stages: stages.into_iter().map(stage).collect() })
    }

    /// See [`Filter::retain`](crate::Filter::retain).
    pub(crate) fn retain(&mut self, batch: &Batch, rows: &mut Vec<u32>) -> Result<(), EvalError> {
        self.stages.iter_mut().try_for_each(|stage| stage.retain(batch, rows))
    }

    /// The order of the moment, with what is known of each conjunct.
    pub(crate) fn report(&self) -> String {
        let changes: u64 = self.stages.iter().map(|stage| stage.explorer.changes).sum();
        let mut text = format!("order changes: {changes}; now");
        let mut between = " ";
        for Stage { modules, order, profile, .. } in &self.stages {
            for &module in order {
                let _ = write!(text, "{between}{}", modules[module].sql);
                if let Some((passes, cost)) = profile.of(module) {
                    let (passes, cost) = (figure(100.0 * passes), figure(cost));
                    let _ = write!(text, " (passes {passes}%, cost {cost})");
                }
                between = " → ";
            }
        }
        text
    }
}

impl Stage {
    fn retain(&mut self, batch: &Batch, selection: &mut Vec<u32>) -> Result<(), EvalError> {
        if self.modules.len() > 1 && !selection.is_empty() && self.explorer.is_due() {
            self.explore(batch, selection)?;
        }
        for &module in &self.order {
            if selection.is_empty() {
                break;
            }
            let node = &self.modules[module].node;
            self.explorer.earn(work::of(node, batch, selection.len()));
            retain(node, true, batch, selection)?;
        }
        Ok(())
    }

    /// Tries some of the rows on every conjunct, and reconsiders the order.
    fn explore(&mut self, batch: &Batch, selection: &[u32]) -> Result<(), EvalError> {
        let sample = self.explorer.sample(selection, Profile::SAMPLE);
        let mut passed = Vec::with_capacity(sample.len());
        for (module, Module { node, .. }) in self.modules.iter().enumerate() {
            passed.clone_from(&sample);
            retain(node, true, batch, &mut passed)?;
            let mut passed = passed.iter().peekable();
            let outcomes = sample.iter().map(|row| passed.next_if_eq(&row).is_some());
            // The whole batch shows the cost, as rows that share a text share the work on it.
            let work = work::of(node, batch, selection.len());
            self.profile.record(module, outcomes, work, selection.len());
            self.explorer.spend(work::of(node, batch, sample.len()) + 2.0 * sample.len() as f64);
        }
        self.explorer.spend(CHOICE * (self.modules.len() + 1).pow(2) as f64);

        let mut best = self.profile.greedy_order();
        if self.explorer.is_random() {
            self.explorer.shuffle(&mut best);
        }

        let (new, old) = (self.profile.cost(&best), self.profile.cost(&self.order));
        if best != self.order && self.explorer.adopts(new, old) {
            self.order = best;
        }
        Ok(())
    }
}

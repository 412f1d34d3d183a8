//! The rewrite of a tree of inner joins into one eddy over SteMs.
//!
//! The tree is worked out first, with every edge as the binary joins would give it. Joins are merged
//! only where the eddy must give the same changes, count the same rows as late, and need the same replay,
//! so that nothing above can tell the difference.

mod flat;
mod wiring;

use streamgrid_model::{
    Expr, Field,
    plan::{JoinKind, Operator, Plan, Relief},
};

use self::{flat::Flat, wiring::Wiring};
use super::{
    Recall, Refusal,
    compile::{Compiled, Compiler, Reading, below_projection},
    edge::Edge,
    join::{Method, UNBOUNDED, keeps_for_ever, method, readings_of},
    join_condition::JoinCondition,
};
use crate::{
    descend,
    eddy::routing::Routing,
    operator::{
        join::Keep,
        map::Relay,
        multiway::{Multiway, Shape},
    },
    optimise::all_of,
    pushdown::can_fail,
};

/// An input of an inner join.
struct Branch<'a> {
    plan: &'a Plan,
    /// Above a fork, it has no step yet.
    edge: Edge,
    /// If it is itself such a join: that, and the columns of it that are passed on.
    fork: Option<(Box<Fork<'a>>, Outputs)>,
}

type Outputs = Vec<(Field, Expr)>;

/// An inner join for which no step has been added yet.
struct Fork<'a> {
    branches: [Branch<'a>; 2],
    condition: JoinCondition,
    method: Method,
    output: Edge,
}

impl<'a> Compiler<'a> {
    pub(super) fn inner_join(&mut self, plan: &'a Plan, on: &Expr, reading: Reading) -> Compiled {
        let fork = self.fork(plan, on, reading)?;
        Ok(self.add_fork(&fork))
    }

    fn fork(&mut self, plan: &'a Plan, on: &Expr, reading: Reading) -> Result<Fork<'a>, Refusal> {
        let condition = JoinCondition::new(on, &plan.fields, plan.inputs[0].fields.len());
        let readings = readings_of(plan, &condition, reading);
        let branches = [self.branch(plan, 0, readings[0])?, self.branch(plan, 1, readings[1])?];
        let inputs = branches.each_ref().map(|branch| branch.edge.clone());
        let lookups = readings.map(|it| it != reading);
        let (method, output) = method(&inputs, JoinKind::Inner, &condition, lookups);
        Ok(Fork { branches, condition, method, output })
    }

    fn branch(
        &mut self,
        join: &'a Plan,
        side: usize,
        reading: Reading,
    ) -> Result<Branch<'a>, Refusal> {
        let plan = &join.inputs[side];
        let (exprs, below) = below_projection(plan);
        // A join that others read too is computed once, and stays.
        if let Operator::Join { kind: JoinKind::Inner, on, as_of: None } = &below.operator
            && self.routing != Routing::Fixed
            // SteMs cannot shed.
            && self.relief != Some(Relief::Shed)
            && exprs.iter().all(|expr| matches!(expr, Expr::Column(_)))
            && self.root.is_some_and(|root| uses(root, below) == uses(root, join))
        {
            let fork = descend(|| self.fork(below, on, reading))?;
            let outputs = Vec::from_iter(plan.fields.iter().cloned().zip(exprs));
            let edge = fork.output.projected(&outputs);
            return Ok(Branch { plan, edge, fork: Some((fork.into(), outputs)) });
        }
        Ok(Branch { plan, edge: self.plan(plan, reading)?, fork: None })
    }

    fn add_branch(&mut self, branch: &Branch<'a>) -> Edge {
        let Some((fork, outputs)) = &branch.fork else { return branch.edge.clone() };
        let edge = descend(|| self.add_fork(fork));
        self.project(edge, outputs.clone())
    }

    fn add_fork(&mut self, fork: &Fork<'a>) -> Edge {
        if let Some(flat) = Flat::of(fork)
            && let Some(wiring) = Wiring::of(&flat)
        {
            return self.add_eddy(fork, &flat, wiring);
        }
        let inputs = fork.branches.each_ref().map(|branch| self.add_branch(branch));
        self.add_join(inputs, JoinKind::Inner, &fork.condition, fork.method, fork.output.clone())
    }

    fn add_eddy(&mut self, fork: &Fork<'a>, flat: &Flat<'_, 'a>, wiring: Wiring) -> Edge {
        let is_lookup = flat.leaves.iter().any(|leaf| leaf.keep == Keep::Never);
        let mut stems = Vec::new();
        for (place, leaf) in flat.leaves.iter().enumerate() {
            let edge = self.add_branch(leaf.branch);
            let for_ever = !is_lookup && keeps_for_ever(&edge, leaf.keep, [leaf.keep; 2]);
            self.hint = for_ever.then_some(UNBOUNDED).or(self.hint);
            let edge = self.project(edge, wiring.outputs[place].clone());
            // This step only gives the SteM a line of its own.
            let (label, start) =
                (wiring.stem_label(place, for_ever), || Relay { needs_origin: false });
            stems.push(Edge { step: self.add(label, [(&edge, Recall::Span(0))], start), ..edge });
        }
        let (label, fields) = (wiring.label(flat), flat.edge.fields.clone());
        let Wiring { inputs, links, residuals, rest, .. } = wiring;
        let (is_ordered, routing) = (fork.method.is_ordered, self.routing);
        let shape = Shape { inputs, links, residuals, fields, is_ordered, routing };
        let inputs = stems.iter().zip(flat.leaves.iter().map(|leaf| leaf.recall));
        let step = self.add(label, inputs, move || Multiway::new(&shape));
        let edge = self.filter(Edge { step, ..flat.edge.clone() }, &all_of(rest));
        let outputs = edge.outputs(flat.columns.iter().copied());
        let edge = Edge { step: self.project(edge, outputs).step, ..fork.output.clone() };
        let residual = &fork.condition.residual;
        if can_fail(residual) { self.filter(edge, residual) } else { edge }
    }
}

/// How many times `part` occurs in `plan`.
fn uses(plan: &Plan, part: &Plan) -> usize {
    let below = || plan.inputs.iter().map(|input| uses(input, part)).sum();
    if plan == part { 1 } else { descend(below) }
}

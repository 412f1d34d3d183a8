//! Finding out whether a program can take partials in place of rows.

use std::sync::Arc;

use streamgrid_model::{
    Expr, Field,
    plan::{Call, Lifetime, Operator, Plan, Query, Window},
};

use super::{Access, Step};
use crate::{
    Summary,
    operator::hop::Hop,
    summary::{Measure, Operand},
};

/// Where partials enter a program.
#[derive(Clone, Debug)]
pub(crate) struct Inlet {
    /// That of the windows.
    pub(crate) step: usize,
    /// Has that step's keys and calls in its order, repeats and all.
    pub(crate) shape: Arc<Summary>,
}

impl Inlet {
    /// For a `step` that groups the columns which `below` computes from those of `input`.
    pub(super) fn new(
        step: usize,
        (input, below): (&Plan, &[(Field, Expr)]),
        hop: Hop,
        (keys, calls): (&[usize], &[(Field, Call)]),
    ) -> Option<Self> {
        let (access, columns) = match (Access::of(input), &input.operator) {
            (Some(access), _) => (access, None),
            (_, Operator::Project(exprs)) => (Access::of(&input.inputs[0])?, Some(exprs)),
            _ => return None,
        };
        let (table, scanned) = (access.table(), access.columns());
        let of_table = |expr: &Expr| expr.substitute(&|it| Expr::Column(scanned[it]));
        let of_input = |it: usize| of_table(columns.map_or(&Expr::Column(it), |exprs| &exprs[it]));
        let operands: Vec<Operand> = below
            .iter()
            .map(|(field, expr)| (field.data_type, expr.substitute(&of_input)))
            .collect();
        if operands[hop.time].1 != Expr::Column(table.time) {
            return None;
        }
        let keys = keys.iter().map(|&key| operands[key].clone()).collect();
        let measures =
            calls.iter().map(|(_, it)| Measure::of(it, &operands)).collect::<Option<_>>()?;
        Some(Self { step, shape: Summary::new(table.clone(), hop.pane(), keys, measures)?.into() })
    }

    /// Whether the program has one scan, whose rows go nowhere else.
    pub(super) fn takes_all(&self, steps: &[Step], scans: &[usize]) -> bool {
        let readers =
            |step| steps.iter().flat_map(|it| &it.inputs).filter(|it| it.0 == step).count();
        let mut step = self.step;
        while let [(input, _)] = steps[step].inputs[..]
            && readers(input) == 1
        {
            step = input;
        }
        scans == [step]
    }
}

/// Whether the query's windows and its lifetime all end where panes of this length do.
pub(super) fn follows(query: &Query, pane: i64) -> bool {
    let mut pending = vec![&query.plan];
    while let Some(plan) = pending.pop() {
        match plan.operator {
            Operator::Window(Window::Hop { slide, size, .. })
                if slide % pane == 0 && size % pane == 0 => {}
            Operator::Window(_) | Operator::Join { .. } | Operator::Signal(_) => return false,
            _ => {}
        }
        pending.extend(&plan.inputs);
    }
    query.lifetime.is_none_or(|it| matches!(it, Lifetime::Until(end) if end.as_nanos() % pane == 0))
}

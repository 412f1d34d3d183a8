//! The operators for functions with `OVER`.

use streamgrid_model::{
    Comparison, Expr, Value,
    plan::{Analytic, Operator, Plan},
};

use super::{
    Recall, Refusal,
    compile::{Compiled, Compiler, Reading, closing, sort_keys},
    edge::{Edge, Order, Role},
};
use crate::{
    operator::{
        lag::{ChangingLag, Lag, StreamingLag},
        numbering::Numbering,
        rank::{ChangingRank, ClosingOver, Over},
    },
    optimise::conjuncts,
};

impl<'a> Compiler<'a> {
    /// If `plan` ranks rows and `condition` wants only the first few, an operator that drops the rest.
    pub(super) fn top(
        &mut self,
        plan: &'a Plan,
        condition: &Expr,
        reading: Reading,
    ) -> Result<Option<Edge>, Refusal> {
        let Operator::Over { function, .. } = &plan.operator else { return Ok(None) };
        let rank = Expr::Column(plan.fields.len() - 1);
        let limit = conjuncts(condition).iter().filter_map(|it| greatest(it, &rank)).min();
        let limit = limit.filter(|_| !matches!(function, Analytic::Lag { .. }));
        limit.map(|limit| self.over(plan, limit.max(1), reading)).transpose()
    }

    pub(super) fn over(&mut self, plan: &'a Plan, limit: i64, reading: Reading) -> Compiled {
        let Operator::Over { function, partition, order } = plan.operator.clone() else {
            unreachable!("it is called for this operator")
        };
        let input = self.plan(&plan.inputs[0], reading)?;
        let field = plan.fields[input.fields.len()].clone();
        let mut label = match limit {
            i64::MAX => format!("Over {}", field.name),
            _ => format!("Top {limit}"),
        };
        if !order.is_empty() {
            label += &format!(" by {}", sort_keys(&input, &order));
        }
        if !partition.is_empty() {
            label += &format!(" for each {}", input.names(&partition));
        }
        let output = |edge: Edge, step| {
            Edge { step, order: Order::Ordered, ..edge }.extended([(field, Role::default())])
        };
        let types = plan.fields.iter().map(|field| field.data_type).collect();
        let over = Over { function, partition, order, limit, types };

        if let Some((deadline, recall)) = input.deadline(&over.partition) {
            let label = format!("{label}, {}", closing(&input, deadline));
            let step =
                self.add(label, [(&input, recall)], move || ClosingOver::new(&over, deadline));
            return Ok(output(input.at(deadline), step));
        }
        let lag = match over.function.clone() {
            Analytic::Lag { column, offset, default } => Some(Lag { column, offset, default }),
            _ => None,
        };
        if let Some(first) = over.order.first().filter(|key| !key.descending)
            && let Some(clock) = input.clock(first.column)
        {
            let input = self.ordered_by(input, first.column, clock.most);
            let step = match lag {
                Some(lag) => self
                    .add(label, [(&input, Recall::Held)], move || StreamingLag::new(&over, &lag)),
                None => self.add(label, [(&input, Recall::All)], move || Numbering::new(&over)),
            };
            return Ok(output(input, step));
        }
        let input = self.ordered(input);
        let (label, inputs) = (label + ", running", [(&input, input.recall_of_valid())]);
        let is_append_only = input.is_append_only();
        let step = match lag {
            Some(lag) => self.add(label, inputs, move || ChangingLag::new(&over, lag.offset)),
            None => self.add(label, inputs, move || ChangingRank::new(&over, is_append_only)),
        };
        Ok(self.consolidate(output(input.changing(), step)))
    }
}

/// The greatest value of `rank` that the condition can hold for.
fn greatest(condition: &Expr, rank: &Expr) -> Option<i64> {
    let (op, x, y) = match condition {
        Expr::Compare(op, x, y) => (op, x, y),
        Expr::In(x, list) if **x == *rank => {
            return list.iter().try_fold(0, |most, value| match value {
                Value::BigInt(n) => Some(most.max(*n)),
                _ => None,
            });
        }
        Expr::Or(choices) => {
            return choices.iter().try_fold(0, |most, it| Some(most.max(greatest(it, rank)?)));
        }
        _ => return None,
    };
    let (op, bound) = match (&**x, &**y) {
        (x, Expr::Literal(Value::BigInt(bound))) if x == rank => (*op, *bound),
        (Expr::Literal(Value::BigInt(bound)), y) if y == rank => (op.mirrored(), *bound),
        _ => return None,
    };
    match op {
        Comparison::Eq | Comparison::LtEq => Some(bound),
        Comparison::Lt => Some(bound.saturating_sub(1)),
        _ => None,
    }
}

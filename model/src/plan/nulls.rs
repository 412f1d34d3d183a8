//! Which columns of a plan can be NULL.

use super::{Aggregate, Analytic, Operator, Plan, SignalOperator, Synopsis};
use crate::{Expr, Value};

impl Plan {
    /// For each column, whether it may be NULL. Where that is hard to tell, it may.
    pub fn nullable(&self) -> Vec<bool> {
        let mut inputs = self.inputs.iter().map(Self::nullable);
        let [mut left, right] = [(); 2].map(|()| inputs.next().unwrap_or_default());
        match &self.operator {
            Operator::Scan(table) => {
                let stored = (0..table.columns.len()).map(|column| table.is_nullable(column));
                stored.chain(Self::ORIGIN.map(|_| false)).collect()
            }
            Operator::Filter(condition) => {
                exclude_nulls(condition, &mut left);
                left
            }
            Operator::Project(exprs) => exprs.iter().map(|it| is_nullable(it, &left)).collect(),
            Operator::Signal(SignalOperator::Rewindow(rewindow)) => {
                [&left[..rewindow.track.keys], &[true, false, false]].concat()
            }
            Operator::Signal(SignalOperator::Sync(sync)) => {
                sync.range.iter().for_each(|&bound| left[bound] = false);
                left.resize(self.fields.len(), true);
                left
            }
            Operator::Signal(SignalOperator::Samples { signal, .. }) => {
                left[*signal] = true;
                left.resize(self.fields.len(), false);
                left
            }
            Operator::Window(_) => {
                left.resize(self.fields.len(), false);
                left
            }
            Operator::Aggregate { keys, calls } => {
                let results = calls.iter().map(|call| {
                    use Aggregate::{ApproxCount, Count};
                    !matches!(
                        call.function,
                        Count | ApproxCount(_) | Aggregate::Synopsis(Synopsis::Distinct)
                    )
                });
                keys.iter().map(|&key| left[key]).chain(results).collect()
            }
            Operator::Join { kind, .. } => {
                let [keeps_left, keeps_right] = kind.keeps();
                let left = left.into_iter().map(|nullable| nullable || keeps_right);
                left.chain(right.into_iter().map(|nullable| nullable || keeps_left)).collect()
            }
            Operator::Union => left.into_iter().zip(right).map(|(a, b)| a || b).collect(),
            Operator::Except { .. } | Operator::Intersect { .. } => left,
            Operator::Over { function, .. } => {
                left.push(matches!(function, Analytic::Lag { .. }));
                left
            }
        }
    }
}

fn is_nullable(expr: &Expr, columns: &[bool]) -> bool {
    let nullable = |operand| is_nullable(operand, columns);
    match expr {
        Expr::Column(column) => columns[*column],
        Expr::Literal(value) => *value == Value::Null,
        Expr::IsNull(_) => false,
        Expr::Coalesce(operands, _) => operands.iter().all(nullable),
        Expr::Case { branches, otherwise, .. } => {
            branches.iter().map(|(_, result)| result).chain([&**otherwise]).any(nullable)
        }
        Expr::In(_, values) if values.contains(&Value::Null) => true,
        Expr::Call(..) => true,
        _ => expr.operands().any(nullable),
    }
}

/// Clears the columns that cannot be NULL where `condition` is TRUE.
fn exclude_nulls(condition: &Expr, columns: &mut [bool]) {
    let tested = match condition {
        Expr::And(all) => return all.iter().for_each(|each| exclude_nulls(each, columns)),
        Expr::Not(negated) if matches!(**negated, Expr::IsNull(_)) => negated,
        Expr::Compare(..) | Expr::In(..) | Expr::Like(..) => condition,
        _ => return,
    };
    for operand in tested.operands() {
        if let Expr::Column(column) = operand {
            columns[*column] = false;
        }
    }
}

//! Which columns of a plan hold only the bounds of regular windows.

use super::{Operator, Plan, SignalOperator, Window};
use crate::Expr;

/// The times that are `phase` after a multiple of `period`, in nanoseconds from the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cadence {
    period: i64,
    phase: i64,
}

impl Cadence {
    /// The first of them that is not before `time`.
    pub fn ceiling(self, time: i64) -> i64 {
        let ahead = (self.phase - time.rem_euclid(self.period)).rem_euclid(self.period);
        time.saturating_add(ahead)
    }

    fn shifted(self, by: i64) -> Self {
        let phase = (i128::from(self.phase) + i128::from(by)).rem_euclid(self.period.into());
        Self { phase: phase as i64, ..self }
    }
}

impl Plan {
    /// The times that a column can hold, if they are known to be regular.
    pub fn cadence(&self, column: usize) -> Option<Cadence> {
        let (input, second) = (self.inputs.first()?, self.inputs.get(1));
        let added = column.checked_sub(input.fields.len());
        match (&self.operator, added) {
            (Operator::Project(exprs), _) => of_expr(&exprs[column], input),
            (Operator::Aggregate { keys, .. }, _) => input.cadence(*keys.get(column)?),
            (Operator::Union, _) => {
                let other = second?.cadence(column)?;
                input.cadence(column).filter(|&it| it == other)
            }
            (Operator::Signal(SignalOperator::Rewindow(_)), _) => None,
            (_, None) => input.cadence(column),
            (Operator::Join { .. }, Some(column)) => second?.cadence(column),
            (&Operator::Window(Window::Hop { slide, size, .. }), Some(bound)) => {
                let starts = Cadence { period: slide, phase: 0 };
                Some(if bound == 0 { starts } else { starts.shifted(size) })
            }
            _ => None,
        }
    }
}

fn of_expr(expr: &Expr, input: &Plan) -> Option<Cadence> {
    match expr {
        Expr::Column(column) => input.cadence(*column),
        Expr::Shift(time, by) => Some(of_expr(time, input)?.shifted(*by)),
        _ => None,
    }
}

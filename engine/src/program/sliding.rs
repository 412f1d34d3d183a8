//! The rewrite of a sliding window and its approximate counts and sums into one operator without rows.

use streamgrid_model::{
    Expr,
    plan::{Aggregate, Operator, Plan, SortKey, Window},
};

use super::{
    Mode, Recall, Refusal,
    compile::{Compiler, Reading, below_projection},
    edge::{Edge, Order},
    group::Aggregation,
    window::range_label,
};
use crate::operator::{
    dgim::{Dgim, Estimation, Horizon},
    range::Extent,
};

impl<'a> Compiler<'a> {
    /// `None` unless histograms will do for this aggregation of `plan`.
    pub(super) fn estimated(
        &mut self,
        plan: &'a Plan,
        aggregation: &Aggregation,
        reading: Reading,
    ) -> Result<Option<Edge>, Refusal> {
        let Aggregation { keys, calls } = aggregation;
        let calls = Vec::from_iter(calls.iter().map(|(_, call)| call.clone()));
        let is_approximate =
            |it: &Aggregate| matches!(it, Aggregate::ApproxCount(_) | Aggregate::ApproxSum(_));
        if reading.mode == Mode::Once
            || calls.is_empty()
            || !calls.iter().all(|it| is_approximate(&it.function))
        {
            return Ok(None);
        }
        let (exprs, windowed) = below_projection(plan);
        let (horizon, window, order) = match &windowed.operator {
            &Operator::Window(Window::Range { length, slide, .. }) => {
                let extent = Extent { length, slide };
                (Horizon::Time(extent), range_label(extent), &[][..])
            }
            Operator::Window(Window::Rows { partition, count: count @ 2.., order })
                if partition
                    .iter()
                    .all(|&it| keys.iter().any(|&key| exprs[key] == Expr::Column(it)))
                    && keys
                        .iter()
                        .all(|&key| partition.iter().any(|&it| exprs[key] == Expr::Column(it))) =>
            {
                let rows = i64::try_from(*count).unwrap_or(i64::MAX);
                (Horizon::Rows(rows), format!("Window ROWS {count}"), &order[..])
            }
            _ => return Ok(None),
        };
        let rows = self.plan(&windowed.inputs[0], reading)?;
        let mut below = Vec::from_iter(plan.fields.iter().cloned().zip(exprs));
        let width = below.len();
        below.extend(rows.outputs(order.iter().copied()));
        let input = self.project(rows, below);
        let values = calls.iter().flat_map(|call| call.arguments.iter().copied());
        let order = (width..input.fields.len()).chain(values).map(SortKey::ascending).collect();

        let output = aggregation.output(&input).changing();
        let estimation =
            Estimation { horizon, keys: keys.clone(), calls, order, types: output.types() };
        let label = format!("{window} in exponential histograms: {}", aggregation.label(&input));
        // Which buckets there are depends on all the rows so far.
        let step = self.add(label, [(&input, Recall::All)], move || Dgim::new(&estimation));
        Ok(Some(Edge { step, order: Order::Ordered, ..output }))
    }
}

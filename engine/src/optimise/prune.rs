//! Drops the columns that nothing uses, so that legs do not send them and operators do not keep them.

use streamgrid_model::{
    Expr, Field,
    plan::{Analytic, Operator, Plan, SignalOperator, Sync, Window},
};

use super::{columns_of, inlined, renumbered, reordered};
use crate::{descend, program::Access};

/// The columns of a plan that its pruned form still has, ascending.
struct Kept(Vec<usize>);

impl Kept {
    fn new(columns: impl IntoIterator<Item = usize>) -> Self {
        let mut columns = Vec::from_iter(columns);
        columns.sort_unstable();
        columns.dedup();
        Self(columns)
    }

    fn place(&self, column: usize) -> usize {
        self.0.partition_point(|&other| other < column)
    }

    fn places(&self, columns: &[usize]) -> Vec<usize> {
        columns.iter().map(|&column| self.place(column)).collect()
    }

    fn expr(&self, expr: &Expr) -> Expr {
        expr.substitute(&|column| Expr::Column(self.place(column)))
    }

    fn and(&self, more: impl IntoIterator<Item = usize>) -> Self {
        Self::new(self.0.iter().copied().chain(more))
    }

    fn before(&self, width: usize) -> Self {
        Self(self.0[..self.place(width)].to_vec())
    }
}

/// The plan with all its columns, and no more below than they need.
pub(super) fn whole(plan: Plan) -> Plan {
    let all = Vec::from_iter(0..plan.fields.len());
    exactly(plan, &all)
}

/// The plan with just these columns, which ascend.
fn exactly(plan: Plan, needed: &[usize]) -> Plan {
    let (plan, kept) = prune(plan, &Kept(needed.to_vec()));
    if kept.0 == needed {
        return plan;
    }
    let outputs =
        kept.places(needed).into_iter().map(|it| (plan.fields[it].clone(), Expr::Column(it)));
    let outputs = outputs.collect();
    project(plan, outputs)
}

/// The plan with these columns, and any others that it has anyway.
fn prune(plan: Plan, needed: &Kept) -> (Plan, Kept) {
    descend(|| prune_operator(plan, needed))
}

fn prune_operator(mut plan: Plan, needed: &Kept) -> (Plan, Kept) {
    if let Some(access) = Access::of(&plan) {
        let (time, width) = (access.table().time, access.table().columns.len());
        let needs_origin = needed.0.last() >= Some(&width);
        let kept = needed.and([time]).and((width..plan.fields.len()).filter(|_| needs_origin));
        let outputs = kept.0.iter().map(|&it| (plan.fields[it].clone(), Expr::Column(it)));
        let outputs = Vec::from_iter(outputs);
        return (plan.inputs.remove(0).project(outputs), kept);
    }
    let Plan { operator, mut inputs, fields } = plan;
    let input = inputs.remove(0);
    let width = input.fields.len();
    match operator {
        Operator::Scan(_) => unreachable!("every scan has its access"),
        Operator::Filter(condition) => {
            let (input, kept) = prune(input, &needed.and(condition.columns()));
            (input.filter(kept.expr(&condition)), kept)
        }
        Operator::Project(exprs) => {
            let read = Kept::new(needed.0.iter().flat_map(|&it| exprs[it].columns()));
            let (input, kept) = prune(input, &read);
            let outputs = needed.0.iter().map(|&it| (fields[it].clone(), kept.expr(&exprs[it])));
            (project(input, outputs.collect()), needed.and([]))
        }
        Operator::Window(window) => {
            let kept = needed.before(width).and(columns_read(&window));
            let plan = exactly(input, &kept.0).window(moved(window, &kept));
            (plan, kept.and(width..fields.len()))
        }
        Operator::Aggregate { keys, calls } => {
            let kept = needed.and(0..keys.len());
            let calls =
                kept.0[keys.len()..].iter().map(|&it| (&fields[it], &calls[it - keys.len()]));
            let read =
                calls.clone().flat_map(|(_, call)| columns_of(call)).chain(keys.iter().copied());
            let (input, below) = prune(input, &Kept::new(read));
            let place = |column| below.place(column);
            let calls =
                calls.map(|(field, call)| (field.clone(), renumbered(call, &place))).collect();
            (input.aggregate(below.places(&keys), calls), kept)
        }
        Operator::Join { kind, on, as_of } => {
            let kept = needed.and(on.columns()).and(as_of);
            let (left, right) = kept.0.split_at(kept.place(width));
            let right =
                exactly(inputs.remove(0), &Vec::from_iter(right.iter().map(|it| it - width)));
            let as_of = as_of.map(|time| kept.place(time));
            (exactly(input, left).join(right, kind, kept.expr(&on), as_of), kept)
        }
        Operator::Union | Operator::Except { .. } | Operator::Intersect { .. } => {
            let kept = needed.and((0..width).filter(|_| operator != Operator::Union));
            let right = exactly(inputs.remove(0), &kept.0);
            (exactly(input, &kept.0).combine(operator, right), kept)
        }
        Operator::Signal(SignalOperator::Rewindow(it)) => {
            (whole(input).rewindow(it), Kept::new(0..fields.len()))
        }
        Operator::Signal(SignalOperator::Samples { signal, time }) => {
            let kept = needed.before(width).and([signal]).and(time);
            let plan =
                exactly(input, &kept.0).samples(kept.place(signal), time.map(|it| kept.place(it)));
            (plan, kept.and(width..fields.len()))
        }
        Operator::Signal(SignalOperator::Sync(sync)) => {
            let kept = needed.before(width).and(sync.columns());
            let sync = Sync {
                keys: kept.places(&sync.keys),
                range: sync.range.map(|it| kept.place(it)),
                accept: sync.accept.map(|it| kept.place(it)),
                ..sync
            };
            let lanes = fields[width..].iter().map(|field| field.name.clone());
            let plan = exactly(input, &kept.0).sync(whole(inputs.remove(0)), sync, lanes);
            (plan, kept.and(width..fields.len()))
        }
        Operator::Over { .. } if !needed.0.contains(&width) => prune(input, needed),
        Operator::Over { mut function, partition, order } => {
            let read = partition.iter().copied().chain(order.iter().map(|key| key.column));
            let mut kept = needed.before(width).and(read);
            if let Analytic::Lag { column, .. } = &mut function {
                kept = kept.and([*column]);
                *column = kept.place(*column);
            }
            let (partition, order) =
                (kept.places(&partition), reordered(&order, &|it| kept.place(it)));
            let plan =
                exactly(input, &kept.0).over(fields[width].clone(), function, partition, order);
            (plan, kept.and([width]))
        }
    }
}

/// One projection in place of two, if that computes nothing twice.
fn project(mut input: Plan, outputs: Vec<(Field, Expr)>) -> Plan {
    fn count_uses(expr: &Expr, uses: &mut [usize]) {
        match expr {
            Expr::Column(column) => uses[*column] += 1,
            _ => expr.operands().for_each(|operand| count_uses(operand, uses)),
        }
    }
    if let Operator::Project(below) = &input.operator
        && Access::of(&input).is_none()
    {
        let mut uses = vec![0; below.len()];
        outputs.iter().for_each(|(_, expr)| count_uses(expr, &mut uses));
        let is_cheap = |(expr, uses): (&Expr, usize)| uses < 2 || expr.depth() == 0;
        let merged =
            outputs.iter().map(|(field, expr)| Some((field.clone(), inlined(expr, below)?)));
        if below.iter().zip(uses).all(is_cheap)
            && let Some(merged) = merged.collect::<Option<Vec<_>>>()
        {
            return input.inputs.remove(0).project(merged);
        }
    }
    input.project(outputs)
}

fn columns_read(window: &Window) -> Vec<usize> {
    match window {
        Window::Session { time, partition, .. } => [&partition[..], &[*time]].concat(),
        Window::Rows { partition, order, .. } => [&partition[..], order].concat(),
        Window::Hop { time, .. }
        | Window::Range { time, .. }
        | Window::Landmark { time, .. }
        | Window::Snapshot { time, .. } => vec![*time],
    }
}

fn moved(mut window: Window, kept: &Kept) -> Window {
    match &mut window {
        Window::Session { time, partition, .. } => {
            (*time, *partition) = (kept.place(*time), kept.places(partition));
        }
        Window::Rows { partition, order, .. } => {
            (*partition, *order) = (kept.places(partition), kept.places(order));
        }
        Window::Hop { time, .. }
        | Window::Range { time, .. }
        | Window::Landmark { time, .. }
        | Window::Snapshot { time, .. } => *time = kept.place(*time),
    }
    window
}

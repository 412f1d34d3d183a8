//! Moves each conjunct of a condition as far down as it can go without changing the answer.
//!
//! A conjunct that can fail must see no more rows for having moved: it never passes an earlier
//! conjunct, which may guard it, nor a join or a difference.

use streamgrid_model::{
    Comparison, DataType, Expr, Field, Timestamp,
    plan::{JoinKind, Operator, Plan, SignalOperator, Window},
};

use super::{all_of, conjuncts, inlined};
use crate::{Mode, descend, pushdown::can_fail};

/// How many equalities of a join carry conditions to its other side, and how many each one carries.
/// They only save work, and finding them all would take cubic time.
const MAX_IMPLIED: usize = 16;

/// The rows of `plan` on which all of `wanted` hold.
pub(super) fn push(plan: Plan, wanted: Vec<Expr>, mode: Mode) -> Plan {
    descend(|| push_through(plan, wanted, mode))
}

fn push_through(mut plan: Plan, wanted: Vec<Expr>, mode: Mode) -> Plan {
    let fields = &plan.fields;
    let unchanged = |conjunct: &Expr| Some(conjunct.clone());
    let (below, above) = match &plan.operator {
        Operator::Scan(_) => return access(plan, wanted),
        Operator::Join { .. } => return join(plan, wanted, mode),
        Operator::Filter(condition) => {
            let wanted = [conjuncts(condition), wanted].concat();
            return push(plan.inputs.remove(0), wanted, mode);
        }
        Operator::Project(exprs) => split(wanted, |conjunct| inlined(conjunct, exprs)),
        Operator::Union | Operator::Window(Window::Landmark { since: None, .. }) => {
            (wanted, Vec::new())
        }
        Operator::Except { .. } | Operator::Intersect { .. } => {
            let all = Vec::from_iter(0..fields.len());
            split(wanted, |it| on_groups(it, &all, fields).filter(|it| !can_fail(it)))
        }
        // The one group of no keys is there even without rows.
        Operator::Aggregate { keys, .. } if keys.is_empty() => (Vec::new(), wanted),
        Operator::Aggregate { keys, .. } => {
            // A condition on its bounds would come between a window and its aggregation.
            let plain = (0..keys.len()).filter(|&key| fields[key].data_type != DataType::Timestamp);
            let plain = Vec::from_iter(plain);
            let before = |key: usize| Expr::Column(keys[key]);
            split(wanted, |it| Some(on_groups(it, &plain, fields)?.substitute(&before)))
        }
        Operator::Over { partition, .. }
        | Operator::Window(Window::Session { partition, .. } | Window::Rows { partition, .. }) => {
            split(wanted, |conjunct| on_groups(conjunct, partition, fields))
        }
        Operator::Window(Window::Hop { .. }) => {
            let width = plan.inputs[0].fields.len();
            split(wanted, |it| unchanged(it).filter(|it| it.columns().last() < Some(&width)))
        }
        Operator::Signal(SignalOperator::Rewindow(it)) => {
            let keys = Vec::from_iter(0..it.track.keys);
            split(wanted, |conjunct| on_groups(conjunct, &keys, fields).filter(|it| !can_fail(it)))
        }
        Operator::Signal(SignalOperator::Samples { .. }) => {
            let width = plan.inputs[0].fields.len();
            split(wanted, |it| {
                unchanged(it).filter(|it| it.columns().last() < Some(&width) && !can_fail(it))
            })
        }
        // A control row that gives no result may still discard samples.
        Operator::Signal(SignalOperator::Sync(_)) => (Vec::new(), wanted),
        // The last row decides where the window is, whether it is wanted or not.
        Operator::Window(Window::Range { .. }) if mode == Mode::Once => (Vec::new(), wanted),
        Operator::Window(Window::Range { .. }) => (wanted, Vec::new()),
        &Operator::Window(Window::Landmark { time, since: Some(since) }) => {
            ([vec![compare(time, Comparison::GtEq, since)], wanted].concat(), Vec::new())
        }
        &Operator::Window(Window::Snapshot { time, first, last }) => {
            let times =
                vec![compare(time, Comparison::GtEq, first), compare(time, Comparison::LtEq, last)];
            ([times, wanted].concat(), Vec::new())
        }
    };
    let below = conjuncts(&all_of(below));
    plan.inputs = plan.inputs.into_iter().map(|input| push(input, below.clone(), mode)).collect();
    plan.filter(all_of(above))
}

/// The conjuncts that `lower` can rewrite for the input, and those that stay.
fn split(wanted: Vec<Expr>, lower: impl Fn(&Expr) -> Option<Expr>) -> (Vec<Expr>, Vec<Expr>) {
    let (mut below, mut above) = (Vec::new(), Vec::new());
    for conjunct in wanted {
        match lower(&conjunct).filter(|lowered| above.is_empty() || !can_fail(lowered)) {
            Some(lowered) => below.push(lowered),
            None => above.push(conjunct),
        }
    }
    (below, above)
}

/// The conjunct, if it keeps or drops whole groups of rows that agree in `columns`. Doubles that agree
/// can be told apart, as `0.0` and `-0.0`.
fn on_groups(conjunct: &Expr, columns: &[usize], fields: &[Field]) -> Option<Expr> {
    let is_shared = |it: &usize| columns.contains(it) && fields[*it].data_type != DataType::Double;
    conjunct.columns().iter().all(is_shared).then(|| conjunct.clone())
}

fn compare(column: usize, op: Comparison, time: Timestamp) -> Expr {
    Expr::Compare(op, Expr::Column(column).into(), Expr::Literal(time.into()).into())
}

/// The legs take what other nodes can evaluate. They admit a row on which that fails, so the graph
/// then evaluates it all again.
fn access(scan: Plan, wanted: Vec<Expr>) -> Plan {
    let width = scan.fields.len() - Plan::ORIGIN.len();
    let is_portable = |it: &Expr| it.is_portable() && it.columns().last() < Some(&width);
    let (portable, local): (Vec<_>, _) = wanted.iter().cloned().partition(is_portable);
    let (legs, again) = match all_of(portable) {
        legs if !legs.is_portable() => (all_of(Vec::new()), wanted),
        legs if can_fail(&legs) => (legs, wanted),
        legs => (legs, local),
    };
    let all = Vec::from_iter(scan.fields.iter().cloned().zip((0..).map(Expr::Column)));
    scan.filter(legs).project(all).filter(all_of(again))
}

fn join(mut plan: Plan, wanted: Vec<Expr>, mode: Mode) -> Plan {
    let width = plan.inputs[0].fields.len();
    let Operator::Join { kind, on, .. } = &mut plan.operator else { return plan };
    let keeps = kind.keeps();
    let (mut inside, mut above) = match kind {
        JoinKind::Inner => ([conjuncts(on), wanted].concat(), Vec::new()),
        _ => (conjuncts(on), wanted),
    };
    let side_of = |column: usize| usize::from(column >= width);
    let mut below = [0, 1].map(|side| {
        let can_go =
            |it: &mut Expr| !can_fail(it) && it.columns().iter().all(|&it| side_of(it) == side);
        // ON cannot drop the rows of a side that is kept, nor WHERE those of one that can be NULL.
        let mut moved = Vec::from_iter(inside.extract_if(.., |it| !keeps[side] && can_go(it)));
        moved.extend(above.extract_if(.., |it| !keeps[1 - side] && can_go(it)));
        moved
    });

    // What holds for one of two equal columns holds for the other.
    let given = below.clone();
    let equal = inside.iter().filter_map(equated).take(MAX_IMPLIED);
    for [from, to] in equal.flat_map(|[x, y]| [[x, y], [y, x]]) {
        let data_type = plan.fields[from].data_type;
        if keeps[side_of(to)] || data_type != plan.fields[to].data_type {
            continue;
        }
        let on_column =
            given[side_of(from)].iter().filter_map(|it| on_groups(it, &[from], &plan.fields));
        for implied in on_column.take(MAX_IMPLIED).map(|it| it.substitute(&|_| Expr::Column(to))) {
            if !below[side_of(to)].contains(&implied) {
                below[side_of(to)].push(implied);
            }
        }
    }

    *on = all_of(inside);
    below[1].iter_mut().for_each(|it| *it = it.substitute(&|column| Expr::Column(column - width)));
    plan.inputs =
        plan.inputs.into_iter().zip(below).map(|(it, wanted)| push(it, wanted, mode)).collect();
    plan.filter(all_of(above))
}

fn equated(conjunct: &Expr) -> Option<[usize; 2]> {
    match conjunct {
        Expr::Compare(Comparison::Eq, x, y) => match (&**x, &**y) {
            (&Expr::Column(x), &Expr::Column(y)) => Some([x, y]),
            _ => None,
        },
        _ => None,
    }
}

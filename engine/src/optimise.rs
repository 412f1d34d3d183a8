//! Rewrites that keep a plan's answer: conditions go down to the scans, and unused columns go.

mod filters;
mod prune;

use streamgrid_model::{
    Expr,
    plan::{Call, Operator, Plan, Query, SortKey},
    sql::{MAX_DEPTH, Select},
};

use crate::Mode;

/// How many operators a substitution may add. Without a bound, a chain of projections could double
/// an expression at each link.
const MAX_GROWTH: usize = 256;

/// The query's plan, in which every scan has its [`Access`](crate::program::Access).
pub(crate) fn plan(query: &Query, mode: Mode) -> Plan {
    prune::whole(filters::push(query.plan.clone(), Vec::new(), mode))
}

/// The query as one selection and one projection, if it is no more than that.
pub(crate) fn as_select(query: &Query) -> Option<Select> {
    let is_plain = query.order.is_empty() && query.limit.is_none() && query.offset == 0;
    let select = flattened(&query.plan).filter(|_| is_plain && query.lifetime.is_none())?;
    let exprs = select.outputs.iter().map(|(_, expr)| expr).chain([&select.filter]);
    let needs_origin = exprs.flat_map(Expr::columns).any(|it| it >= select.table.columns.len());
    (!needs_origin && select.filter.is_portable()).then_some(select)
}

fn flattened(plan: &Plan) -> Option<Select> {
    let outputs = |exprs: Vec<Expr>| plan.fields.iter().cloned().zip(exprs).collect();
    if let Operator::Scan(table) = &plan.operator {
        let outputs = outputs((0..plan.fields.len()).map(Expr::Column).collect());
        return Some(Select { table: table.clone(), filter: all_of(Vec::new()), outputs });
    }
    let mut select = flattened(&plan.inputs[0])?;
    let below = Vec::from_iter(select.outputs.iter().map(|(_, expr)| expr.clone()));
    match &plan.operator {
        Operator::Filter(it) => select.filter = all_of(vec![select.filter, inlined(it, &below)?]),
        Operator::Project(exprs) => {
            let exprs = exprs.iter().map(|expr| inlined(expr, &below));
            select.outputs = outputs(exprs.collect::<Option<_>>()?);
        }
        _ => return None,
    }
    Some(select)
}

/// An expression over the outputs of a projection as one over its input, unless that is too large.
fn inlined(expr: &Expr, outputs: &[Expr]) -> Option<Expr> {
    fn size(expr: &Expr, of_column: &dyn Fn(usize) -> usize) -> usize {
        match expr {
            Expr::Column(column) => of_column(*column),
            _ => 1 + expr.operands().map(|operand| size(operand, of_column)).sum::<usize>(),
        }
    }
    let (before, after) = (size(expr, &|_| 0), size(expr, &|it| size(&outputs[it], &|_| 0)));
    // A renaming is free, however large what it names.
    let is_small = after == before || after <= MAX_GROWTH || matches!(expr, Expr::Column(_));
    let inlined = is_small.then(|| expr.substitute(&|column| outputs[column].clone()));
    inlined.filter(|expr| expr.depth() <= MAX_DEPTH)
}

/// The parts of a condition that must all hold.
pub(crate) fn conjuncts(condition: &Expr) -> Vec<Expr> {
    match condition {
        Expr::And(operands) => operands.iter().flat_map(conjuncts).collect(),
        _ if *condition == Expr::Literal(true.into()) => Vec::new(),
        _ => vec![condition.clone()],
    }
}

pub(crate) fn all_of(conjuncts: Vec<Expr>) -> Expr {
    Expr::And(conjuncts).map_operands(&mut Expr::clone)
}

/// The columns that a call reads.
pub(crate) fn columns_of(call: &Call) -> impl Iterator<Item = usize> {
    call.arguments.iter().copied().chain(call.filter).chain(call.order.iter().map(|key| key.column))
}

/// The call over columns that have moved.
pub(crate) fn renumbered(call: &Call, place: &dyn Fn(usize) -> usize) -> Call {
    Call {
        arguments: call.arguments.iter().map(|&column| place(column)).collect(),
        filter: call.filter.map(place),
        order: reordered(&call.order, place),
        ..call.clone()
    }
}

fn reordered(order: &[SortKey], place: &dyn Fn(usize) -> usize) -> Vec<SortKey> {
    order.iter().map(|&key| SortKey { column: place(key.column), ..key }).collect()
}

//! Splitting a query by key, as in Flux (Shah and others; see TelegraphCQ, Chandrasekaran and others).
//!
//! A *partition* is the query with `key_hash(key) % count = index` on its scans. Invariant: every operator
//! that relates rows finds all those that it relates in one partition. So the partitions' results are
//! disjoint, and together they are the query's.
//!
//! A running stream works its key out again at every start, so a query's key must never change.

use std::time::Duration;

use super::{JoinKind, Operator, Plan, SignalOperator, Window};
use crate::{Arithmetic, Comparison, Expr, Table, Value, function::hash::key_hash};

/// More columns would spread the rows no better.
const MAX_PARTS: usize = 8;

/// One of the parts into which a query is split.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partition {
    /// Below `count`.
    pub index: u32,
    /// How many there are.
    pub count: u32,
}

/// For each scan of a plan, in order: an expression on its table, or `None` if every partition reads all
/// of it. Rows that meet anywhere in the plan have the same value.
type Part = Vec<Option<Expr>>;

/// Pairs of a plan's columns that are equal in all the rows that the operators above it keep.
type Equal = [[usize; 2]];

impl Plan {
    /// For each scan, in the order of [`Self::tables`]: the expressions that decide a row's partition.
    /// A lookup table may have none. It is `None` if the query cannot be split.
    pub fn partition_key(&self) -> Option<Vec<Vec<Expr>>> {
        key(self, &[])
    }

    /// Leaves out the rows of other partitions, unless it has no key.
    pub(crate) fn restrict(&mut self, Partition { index, count }: Partition) -> Option<()> {
        let number = |n: u32| Box::new(Expr::Literal(i64::from(n).into()));
        let condition = |key: Vec<Expr>| {
            let hash = Expr::Call(key_hash(key.len()), key);
            let place = Expr::Arithmetic(Arithmetic::Remainder, hash.into(), number(count));
            Expr::Compare(Comparison::Eq, place.into(), number(index))
        };
        let keys = if count > 1 { self.partition_key()? } else { Vec::new() };
        let (mut keys, mut pending) = (keys.into_iter(), vec![self]);
        while let Some(plan) = pending.pop() {
            if !plan.inputs.is_empty() {
                pending.extend(plan.inputs.iter_mut().rev());
            } else if let Some(key) = keys.next().filter(|key| !key.is_empty()) {
                *plan = plan.clone().filter(condition(key));
            }
        }
        Some(())
    }
}

/// Goes down to the first operator that relates rows, and takes all its keys that suit those below it.
fn key(plan: &Plan, equal: &Equal) -> Option<Vec<Vec<Expr>>> {
    let of_input = |columns: &[usize]| {
        gather(columns.iter().filter_map(|&it| part(&plan.inputs[0], Expr::Column(it), &[])))
    };
    let all = || (0..plan.fields.len()).filter_map(|it| part(plan, Expr::Column(it), equal));
    deeper(|| match &plan.operator {
        Operator::Scan(table) => gather(table.key.iter().map(|&it| vec![Some(Expr::Column(it))])),
        Operator::Filter(condition) => key(&plan.inputs[0], &with(equal, condition)),
        Operator::Aggregate { keys: columns, .. }
        | Operator::Over { partition: columns, .. }
        | Operator::Window(
            Window::Session { partition: columns, .. } | Window::Rows { partition: columns, .. },
        ) => of_input(columns),
        Operator::Signal(SignalOperator::Rewindow(_) | SignalOperator::Sync(_)) => gather(all()),
        Operator::Project(_) | Operator::Window(_) | Operator::Signal(_) => {
            key(&plan.inputs[0], &[])
        }
        Operator::Union => Some([key(&plan.inputs[0], &[])?, key(&plan.inputs[1], &[])?].concat()),
        Operator::Except { .. } | Operator::Intersect { .. } => gather(all()),
        Operator::Join { .. } => {
            let join = Join::new(plan, equal);
            match [0, 1].into_iter().find(|&side| join.can_share(1 - side)) {
                Some(side) => {
                    let own = key(&plan.inputs[side], &join.within(side))?;
                    Some(join.beside_lookup(side, own, Vec::new()))
                }
                None => gather(join.across().filter_map(|pair| join.on(pair))),
            }
        }
    })
}

/// How to split the scans so that the result is split by `expr`, which is over the plan's columns.
fn part(plan: &Plan, expr: Expr, equal: &Equal) -> Option<Part> {
    let column = if let Expr::Column(column) = expr { Some(column) } else { None };
    let below = |expr| part(&plan.inputs[0], expr, &[]);
    let is_within = |expr: &Expr, width| expr.columns().last().is_some_and(|&it| it < width);
    deeper(|| match &plan.operator {
        Operator::Scan(table) => is_key(&expr, table).then(|| vec![Some(expr)]),
        Operator::Filter(condition) => part(&plan.inputs[0], expr, &with(equal, condition)),
        // Only one of the two may be more than a name, or a chain of projections could double it at each link.
        Operator::Project(exprs) => {
            let is_renamed = |it: &usize| matches!(exprs[*it], Expr::Column(_));
            (column.is_some() || expr.columns().iter().all(is_renamed))
                .then(|| below(expr.substitute(&|it| exprs[it].clone())))?
        }
        Operator::Aggregate { keys, .. } => below(Expr::Column(*keys.get(column?)?)),
        Operator::Over { partition, .. }
        | Operator::Window(Window::Session { partition, .. } | Window::Rows { partition, .. }) => {
            partition.contains(&column?).then(|| below(expr))?
        }
        Operator::Signal(SignalOperator::Rewindow(it)) => {
            (column? < it.track.keys).then(|| below(expr))?
        }
        Operator::Signal(SignalOperator::Sync(sync)) => {
            let key = sync.keys.iter().position(|&it| Some(it) == column)?;
            Some([below(expr)?, part(&plan.inputs[1], Expr::Column(key), &[])?].concat())
        }
        Operator::Window(_) | Operator::Signal(SignalOperator::Samples { .. }) => {
            is_within(&expr, plan.inputs[0].fields.len()).then(|| below(expr))?
        }
        Operator::Except { .. } | Operator::Intersect { .. } if column.is_none() => None,
        Operator::Union | Operator::Except { .. } | Operator::Intersect { .. } => {
            Some([below(expr.clone())?, part(&plan.inputs[1], expr, &[])?].concat())
        }
        Operator::Join { .. } => {
            let join = Join::new(plan, equal);
            let side = usize::from(!is_within(&expr, join.width));
            // The rows that the other side keeps have NULL here, whatever their partition.
            if join.keeps[1 - side] || expr.columns().iter().any(|&it| join.side(it) != side) {
                return None;
            }
            if join.can_share(1 - side) {
                let own = expr.substitute(&|it| Expr::Column(it - side * join.width));
                let own = part(&plan.inputs[side], own, &join.within(side))?;
                return Some(join.beside_lookup(side, own, None));
            }
            join.on(join.across().find(|pair| Some(pair[side]) == column)?)
        }
    })
}

struct Join<'a> {
    plan: &'a Plan,
    /// Of its left input.
    width: usize,
    keeps: [bool; 2],
    /// In the pairs of rows that it joins, and that count.
    equal: Vec<[usize; 2]>,
}

impl<'a> Join<'a> {
    fn new(plan: &'a Plan, above: &Equal) -> Self {
        let (keeps, equal) = match &plan.operator {
            Operator::Join { kind: JoinKind::Inner, on, .. } => ([false; 2], with(above, on)),
            Operator::Join { kind, on, .. } => (kind.keeps(), with(&[], on)),
            _ => Default::default(),
        };
        Self { plan, width: plan.inputs[0].fields.len(), keeps, equal }
    }

    fn side(&self, column: usize) -> usize {
        usize::from(column >= self.width)
    }

    /// The equalities between its two sides. Values of different types hash differently.
    fn across(&self) -> impl Iterator<Item = [usize; 2]> {
        let data_type = |column: usize| self.plan.fields[column].data_type;
        let fits = move |&[x, y]: &[usize; 2]| {
            self.side(x) != self.side(y) && data_type(x) == data_type(y)
        };
        self.equal.iter().copied().filter(fits).take(MAX_PARTS)
    }

    /// The equalities within one side, in its own columns.
    fn within(&self, side: usize) -> Vec<[usize; 2]> {
        let is_own =
            |pair: &&[usize; 2]| !self.keeps[side] && pair.map(|it| self.side(it)) == [side; 2];
        self.equal.iter().filter(is_own).map(|pair| pair.map(|it| it - side * self.width)).collect()
    }

    fn on(&self, pair: [usize; 2]) -> Option<Part> {
        let of = |side: usize| {
            let column = Expr::Column(pair[side] - side * self.width);
            part(&self.plan.inputs[side], column, &self.within(side))
        };
        Some([of(0)?, of(1)?].concat())
    }

    /// Whether every partition can have all of this side: it is a lookup, and gives no rows on its own.
    fn can_share(&self, side: usize) -> bool {
        let is_lookup = |side: usize| {
            self.plan.inputs[side].tables().iter().all(|it| it.options.retention == Duration::MAX)
        };
        !self.keeps[side] && is_lookup(side) && !is_lookup(1 - side)
    }

    /// What one side has for its `own` scans, with `whole` for each of the other's.
    fn beside_lookup<T: Clone>(&self, side: usize, own: Vec<T>, whole: T) -> Vec<T> {
        let mut sides = [own, vec![whole; self.plan.inputs[1 - side].tables().len()]];
        sides.swap(0, side);
        sides.concat()
    }
}

/// The parts as one key, by scan. Only those that split the same scans can be hashed together.
fn gather(mut parts: impl Iterator<Item = Part>) -> Option<Vec<Vec<Expr>>> {
    let mut key = Vec::from_iter(parts.next()?.into_iter().map(Vec::from_iter));
    for part in parts.take(MAX_PARTS - 1) {
        if key.iter().map(Vec::is_empty).eq(part.iter().map(Option::is_none)) {
            key.iter_mut().zip(part).for_each(|(key, expr)| key.extend(expr));
        }
    }
    Some(key)
}

/// The `known` equalities and those of a condition, each with the lesser column first.
fn with(known: &Equal, condition: &Expr) -> Vec<[usize; 2]> {
    let (mut equal, mut pending) = (known.to_vec(), vec![condition]);
    while let Some(conjunct) = pending.pop() {
        match conjunct {
            Expr::And(all) => pending.extend(all.iter().rev()),
            Expr::Compare(Comparison::Eq, x, y) => {
                if let (&Expr::Column(x), &Expr::Column(y)) = (&**x, &**y) {
                    equal.push([x.min(y), x.max(y)]);
                }
            }
            _ => {}
        }
    }
    equal
}

/// Whether a source can compute it on every row, even on those that the query's own conditions keep out.
fn is_key(expr: &Expr, table: &Table) -> bool {
    fn is_total(expr: &Expr) -> bool {
        let is_itself = match expr {
            Expr::Arithmetic(Arithmetic::Divide | Arithmetic::Remainder, _, by) => {
                matches!(**by, Expr::Literal(Value::BigInt(1..)))
            }
            Expr::Arithmetic(..) | Expr::Negate(_) | Expr::Shift(..) => false,
            Expr::Call(function, _) => !function.can_fail(),
            _ => true,
        };
        is_itself && expr.operands().all(is_total)
    }
    let is_stored = expr.columns().last().is_some_and(|&it| it < table.columns.len());
    is_stored && is_total(expr) && expr.is_portable()
}

/// One level of a recursion over a plan. The deepest would not fit a thread's stack.
fn deeper<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(1 << 20, 8 << 20, level)
}

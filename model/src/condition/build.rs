//! From an expression to its normal form.
//!
//! Under three-valued logic, `NOT x` is TRUE where `x` is FALSE, which is less than where `x` is not
//! TRUE. So nothing is ever negated: each part is asked where it has a *wanted* truth value, and
//! `NOT` flips what is wanted. An answer may hold too many rows but never too few, which makes a
//! residual possibly true and possibly false alike.

use super::{
    Conjunction, Constraint, Domain, Inexact, Point, ValueSet,
    boxes::{self, Budget},
};
use crate::{Comparison, Expr, Table, Value};

/// Boxes that hold every row on which `expr` is TRUE, and why they may hold more, if they may.
pub(super) fn normal_form(expr: &Expr, table: &Table) -> (Vec<Conjunction>, Option<Inexact>) {
    let mut builder = Builder { table, budget: Budget::default(), inexact: None };
    let boxes = builder.rows_where(expr, true);
    (boxes, builder.inexact)
}

struct Builder<'a> {
    table: &'a Table,
    budget: Budget,
    inexact: Option<Inexact>,
}

impl Builder<'_> {
    fn rows_where(&mut self, expr: &Expr, wanted: bool) -> Vec<Conjunction> {
        match expr {
            Expr::Not(operand) => self.rows_where(operand, !wanted),
            Expr::And(operands) | Expr::Or(operands) => {
                let mut parts = Vec::with_capacity(operands.len());
                for operand in operands {
                    parts.push(self.rows_where(operand, wanted));
                }
                if matches!(expr, Expr::And(_)) == wanted {
                    self.intersection(parts)
                } else {
                    self.settle(parts.into_iter().flatten().collect())
                }
            }
            _ => self.predicate(expr, wanted),
        }
    }

    fn predicate(&mut self, expr: &Expr, wanted: bool) -> Vec<Conjunction> {
        let everywhere = Conjunction::default();
        match expr {
            Expr::Literal(Value::Boolean(b)) if *b == wanted => vec![everywhere],
            Expr::Literal(Value::Boolean(_) | Value::Null) => Vec::new(),
            Expr::Compare(_, left, right) if is_null(left) || is_null(right) => Vec::new(),
            _ => match constraint(expr, wanted, self.table) {
                Some(constraint) => self.settle(Vec::from_iter(everywhere.and(&constraint))),
                None => {
                    self.inexact.get_or_insert_with(|| Inexact::Residual(expr.clone()));
                    vec![everywhere]
                }
            },
        }
    }

    fn intersection(&mut self, parts: Vec<Vec<Conjunction>>) -> Vec<Conjunction> {
        if parts.iter().any(Vec::is_empty) {
            return Vec::new();
        }
        // Single boxes go first and all at once: they cannot multiply, and they prune the rest.
        let (single, several): (Vec<_>, Vec<_>) = parts.iter().partition(|part| part.len() == 1);
        let common = Conjunction::of(single.iter().flat_map(|part| part[0].constraints()));
        let mut result = self.settle(Vec::from_iter(common));
        for part in several {
            if self.budget.visit(&result, 1).is_none() {
                // Leaving out the other parts only adds rows.
                self.inexact.get_or_insert(Inexact::TooLarge);
                break;
            }
            let product = boxes::product(&result, part, &mut self.budget).unwrap_or_else(|| {
                let hulls = self.widen(&result).zip(self.widen(part));
                Vec::from_iter(hulls.and_then(|(a, b)| a.intersection(&b)))
            });
            result = self.settle(product);
        }
        result
    }

    /// Brings a union within the size limit, exactly if merging is enough.
    fn settle(&mut self, union: Vec<Conjunction>) -> Vec<Conjunction> {
        let merged = boxes::merge(union, &mut self.budget);
        if boxes::fit(&merged) { merged } else { Vec::from_iter(self.widen(&merged)) }
    }

    fn widen(&mut self, union: &[Conjunction]) -> Option<Conjunction> {
        self.inexact.get_or_insert(Inexact::TooLarge);
        // The result can no longer be exact, so it is not worth any more products.
        self.budget.end_products();
        boxes::hull(union)
    }
}

fn is_null(expr: &Expr) -> bool {
    matches!(expr, Expr::Literal(Value::Null))
}

/// Where a test of one column has the wanted truth value. For any other expression, nothing.
fn constraint(expr: &Expr, wanted: bool, table: &Table) -> Option<Constraint> {
    let tested = match expr {
        Expr::Compare(_, left, right) if matches!(**left, Expr::Literal(_)) => right,
        Expr::Compare(_, x, _) | Expr::IsNull(x) | Expr::In(x, _) | Expr::Like(x, _) => x,
        _ => expr,
    };
    let &Expr::Column(column) = tested else { return None };
    let domain = Domain::of(column, table)?;
    let nothing = ValueSet::of(domain, []);
    let where_true = match expr {
        Expr::IsNull(_) => nothing.clone().with_null(true),
        Expr::In(_, list) => listed(domain, list)?,
        Expr::Like(_, pattern) => like(domain, pattern)?,
        Expr::Compare(comparison, left, right) => match (&**left, &**right) {
            (_, Expr::Literal(constant)) => compared(domain, *comparison, constant)?,
            (Expr::Literal(constant), _) => compared(domain, comparison.mirrored(), constant)?,
            _ => return None,
        },
        _ => compared(domain, Comparison::Eq, &true.into())?,
    };
    let values = match expr {
        _ if wanted => where_true,
        // A value that is not in the list might still be its NULL.
        Expr::In(_, list) if list.contains(&Value::Null) => nothing,
        _ => where_true.complement().with_null(false),
    };
    Some(Constraint { column, values })
}

fn compared(domain: Domain, comparison: Comparison, constant: &Value<'_>) -> Option<ValueSet> {
    let place = domain.place(constant)?;
    let (first, at, after) = (domain.first(), place.at.as_ref(), place.after.as_ref());
    let below = Some((&first, at));
    let equal = at.map(|at| (at, after));
    let above = after.map(|after| (after, None));
    let intervals = match comparison {
        Comparison::Eq => [equal, None],
        Comparison::NotEq => [below, above],
        Comparison::Lt => [below, None],
        Comparison::LtEq => [below, equal],
        Comparison::Gt => [above, None],
        Comparison::GtEq => [equal, above],
    };
    Some(ValueSet::of(domain, intervals.into_iter().flatten()))
}

fn listed(domain: Domain, list: &[Value<'_>]) -> Option<ValueSet> {
    let constants = list.iter().filter(|constant| **constant != Value::Null);
    let places: Vec<_> = constants.map(|constant| domain.place(constant)).collect::<Option<_>>()?;
    let points = places.iter().filter_map(|place| Some((place.at.as_ref()?, place.after.as_ref())));
    Some(ValueSet::of(domain, points))
}

/// The texts that match, if the pattern has no wildcard but `%` at its end.
fn like(domain: Domain, pattern: &str) -> Option<ValueSet> {
    let mut literal = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => literal.push(characters.next().unwrap_or(character)),
            '%' if characters.all(|rest| rest == '%') => {
                let end = Point::past_prefix(&literal);
                let start = domain.place(&literal.into())?.at?;
                return Some(ValueSet::of(domain, [(&start, end.as_ref())]));
            }
            '%' | '_' => return None,
            _ => literal.push(character),
        }
    }
    compared(domain, Comparison::Eq, &literal.into())
}

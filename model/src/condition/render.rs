//! From the normal form back to an expression such as a person would write.

use super::{Condition, Constraint, Point, ValueSet, set::Interval};
use crate::{Comparison, DataType, Expr, Table};

impl Condition {
    /// An expression that is TRUE on just these rows.
    pub fn to_expr(&self, table: &Table) -> Expr {
        any_of(self.boxes().iter().map(|each| {
            all_of(each.constraints().iter().map(|Constraint { column, values }| {
                Writer { column: *column, data_type: table.columns[*column].data_type }.set(values)
            }))
        }))
    }
}

/// A flat `AND`, without TRUE among its operands.
pub(super) fn all_of(operands: impl IntoIterator<Item = Expr>) -> Expr {
    let operands = operands.into_iter().flat_map(|operand| match operand {
        Expr::And(operands) => operands,
        operand => vec![operand],
    });
    join(operands, true, Expr::And)
}

fn any_of(operands: impl IntoIterator<Item = Expr>) -> Expr {
    let operands = operands.into_iter().flat_map(|operand| match operand {
        Expr::Or(operands) => operands,
        operand => vec![operand],
    });
    join(operands, false, Expr::Or)
}

fn join(operands: impl Iterator<Item = Expr>, neutral: bool, by: fn(Vec<Expr>) -> Expr) -> Expr {
    let neutral = Expr::Literal(neutral.into());
    let mut operands: Vec<_> = operands.filter(|operand| *operand != neutral).collect();
    if operands.len() > 1 { by(operands) } else { operands.pop().unwrap_or(neutral) }
}

/// Writes tests of one column.
struct Writer {
    column: usize,
    data_type: DataType,
}

impl Writer {
    fn set(&self, values: &ValueSet) -> Expr {
        let is_null = Expr::IsNull(self.operand());
        let others = values.complement();
        if others.cuts().is_empty() {
            return Expr::Not(is_null.into());
        }
        let is_list = |set: &ValueSet| set.intervals().all(|each| set.is_point(each));
        let is_named = |each| others.is_point(each) || self.prefix(each).is_some();
        let points = if !is_list(values) && others.intervals().all(is_named) {
            all_of(self.alternatives(&others).map(|other| match other {
                Expr::Compare(Comparison::Eq, x, y) => Expr::Compare(Comparison::NotEq, x, y),
                other => Expr::Not(other.into()),
            }))
        } else {
            any_of(self.alternatives(values))
        };
        any_of([points].into_iter().chain(values.has_null().then_some(is_null)))
    }

    /// One test for all its single points, and one for each longer interval.
    fn alternatives(&self, values: &ValueSet) -> impl Iterator<Item = Expr> {
        let (points, ranges): (Vec<_>, Vec<_>) =
            values.intervals().partition(|&each| values.is_point(each));
        let list = match points[..] {
            [] => None,
            [(only, _)] => Some(self.compare(Comparison::Eq, only)),
            _ => {
                let list = points.iter().map(|(point, _)| point.value(self.data_type));
                Some(Expr::In(self.operand(), list.collect()))
            }
        };
        let ranges = ranges
            .into_iter()
            .map(move |range| self.prefix(range).unwrap_or_else(|| self.bounds(values, range)));
        list.into_iter().chain(ranges)
    }

    fn prefix(&self, (start, end): Interval<'_>) -> Option<Expr> {
        let Point::Text(prefix) = start else { return None };
        (Point::past_prefix(prefix).as_ref() == end).then(|| {
            let escaped = prefix.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
            Expr::Like(self.operand(), escaped + "%")
        })
    }

    fn bounds(&self, values: &ValueSet, (start, end): Interval<'_>) -> Expr {
        let domain = values.domain();
        // A cut can be told by the point before it, too: `> 0.5`, not `>= 0.5000000000000001`.
        let bound = |cut: &Point, by_cut, by_point_before| {
            let length = |point: &Point| point.value(self.data_type).to_string().len();
            match domain.before(cut) {
                Some(before)
                    if self.data_type != DataType::BigInt && length(&before) < length(cut) =>
                {
                    self.compare(by_point_before, &before)
                }
                _ => self.compare(by_cut, cut),
            }
        };
        let from =
            (*start != domain.first()).then(|| bound(start, Comparison::GtEq, Comparison::Gt));
        all_of(from.into_iter().chain(end.map(|end| bound(end, Comparison::Lt, Comparison::LtEq))))
    }

    fn compare(&self, comparison: Comparison, point: &Point) -> Expr {
        Expr::Compare(comparison, self.operand(), Expr::Literal(point.value(self.data_type)).into())
    }

    fn operand(&self) -> Box<Expr> {
        Expr::Column(self.column).into()
    }
}

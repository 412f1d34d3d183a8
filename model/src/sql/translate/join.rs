//! Joins.

use sqlparser::ast::Ident;

use super::{Relation, Translator, from::time_column, set};
use crate::{
    Comparison, DataType, Expr, Field,
    plan::JoinKind,
    sql::{
        SqlError,
        bind::Clause,
        fold, names,
        syntax::{Constraint, From, Join},
    },
};

impl Translator<'_> {
    pub(super) fn join(&mut self, join: &Join) -> Result<Relation, SqlError> {
        let left = self.from(&join.left)?;
        let (right, as_of) = match &join.right {
            From::Factor(factor)
                if let Some((table, time)) = factor.as_of.as_ref().map(|it| &it.0) =>
            {
                if join.kind.keeps()[1] {
                    let what = "a RIGHT or FULL JOIN with FOR SYSTEM_TIME AS OF";
                    return Err(SqlError::unsupported(join.place, what));
                }
                (self.factor(factor)?, Some(time_column(&left.scope, table.as_ref(), time)?))
            }
            right => (self.right_side(&left, join.place, |this| this.from(right))?, None),
        };
        let offset = left.scope.fields.len();
        let mut scope = left.scope.beside(&right.scope, join.place)?;
        if let Some(time) = as_of {
            // What a row has looked up is part of that row.
            for lineage in &mut scope.lineage[offset..] {
                lineage.order.clone_from(&left.scope.lineage[time].order);
            }
        }
        let mut pairs = Vec::new();
        let on = match &join.constraint {
            Constraint::None => Expr::Literal(true.into()),
            Constraint::On(condition) => {
                let mut binder = self.binder(&scope, Clause::Rows("ON"));
                let (on, _) = binder.condition(condition)?;
                self.size.copied = binder.copied;
                on
            }
            Constraint::Using(names) => {
                for name in names {
                    let pair =
                        [left.scope.column(None, name)?, offset + right.scope.column(None, name)?];
                    if pairs.iter().any(|(other, _)| *other == pair) {
                        let message = format!("USING names {} twice", names::shown(&name.value));
                        return Err(SqlError::new(name.span, message));
                    }
                    pairs.push((pair, shared(name, pair.map(|column| &scope.fields[column]))?));
                }
                fold::and(pairs.iter().map(|&([x, y], _)| {
                    fold::compare(Comparison::Eq, Expr::Column(x), Expr::Column(y))
                }))
            }
        };
        let joined = Relation { plan: left.plan.join(right.plan, join.kind, on, as_of), scope };
        merge(joined, join.kind, pairs).checked(join.place)
    }
}

/// The one column that `USING` makes of two.
fn shared(name: &Ident, [left, right]: [&Field; 2]) -> Result<Field, SqlError> {
    let (x, y) = (left.data_type, right.data_type);
    let data_type = set::common_type(x, y)
        .filter(|&it| it != DataType::Signal)
        .ok_or_else(|| SqlError::new(name.span, format!("cannot compare {x} with {y}")))?;
    Ok(Field::new(&left.name, data_type))
}

/// Each pair of `USING` is visible once, before the other columns, from the side that has a value.
fn merge(mut joined: Relation, kind: JoinKind, pairs: Vec<([usize; 2], Field)>) -> Relation {
    let (mut star, mut added) = (Vec::new(), Vec::new());
    for (pair, field) in pairs {
        joined.scope.star.retain(|column| !pair.contains(column));
        star.push(match kind {
            JoinKind::Inner | JoinKind::Left => pair[0],
            JoinKind::Right => pair[1],
            JoinKind::Full => {
                let sides = pair.map(|column| set::convert(&joined.scope, column, field.data_type));
                let either = fold::coalesce(sides.into(), field.data_type);
                added.push((field, either));
                joined.scope.fields.len() + added.len() - 1
            }
        });
    }
    joined.scope.star.splice(..0, star);
    joined.extend(added)
}

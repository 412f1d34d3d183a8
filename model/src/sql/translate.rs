//! From [`syntax`] to [plans](crate::plan), clause by clause. Nothing is optimised here.

mod from;
mod group;
mod join;
mod relation;
mod select;
mod set;
mod signal;
mod size;

use std::collections::HashSet;

use sqlparser::{ast::Ident, tokenizer::Span};

use self::{relation::Relation, size::Size};
use super::{
    SqlError, fold, names,
    syntax::{self, Body},
};
use crate::{
    Comparison, DataType, Expr, Field, Schema,
    plan::{Analytic, Lifetime, Query, SortKey},
};

/// Translates a whole query, which stands at `whole`.
pub(super) fn query(
    syntax: &syntax::Query,
    lifetime: Option<Lifetime>,
    schema: &Schema,
    whole: Span,
) -> Result<Query, SqlError> {
    let mut translator = Translator { schema, whole, with: Vec::new(), size: Size::default() };
    let (relation, mut order) = translator.sorted(syntax)?;
    let mut outputs = relation.visible();
    let width = outputs.len();
    for key in order.iter_mut().filter(|key| key.column >= width) {
        outputs.push(relation.operand(key.column));
        key.column = outputs.len() - 1;
    }
    make_names_distinct(&mut outputs);
    let Relation { plan, .. } = relation.narrow(outputs).checked(whole)?;
    let syntax::Query { offset, limit, relief, .. } = *syntax;
    Ok(Query { plan, width, order, offset, limit, lifetime, relief })
}

struct Translator<'a> {
    schema: &'a Schema,
    whole: Span,
    /// The `WITH` queries in sight, outermost first.
    with: Vec<(String, Relation)>,
    size: Size,
}

impl Translator<'_> {
    /// A query before its `LIMIT`, and what it is sorted by. Its visible columns are the first.
    fn sorted(&mut self, query: &syntax::Query) -> Result<(Relation, Vec<SortKey>), SqlError> {
        let outer = self.with.len();
        for (alias, query) in &query.with {
            let name = names::declared(&alias.name)?;
            if self.with[outer..].iter().any(|(other, _)| *other == name) {
                let message = format!("WITH names {} twice", names::shown(&name));
                return Err(SqlError::new(alias.name.span, message));
            }
            let mut relation = self.subquery(query)?;
            relation.scope.rename(alias)?;
            self.size.copy(&relation.plan, alias.name.span)?;
            self.with.push((name, relation));
        }
        let sorted = match &query.body {
            Body::Select(select) => self.select(select, &query.order)?,
            body => {
                let relation = self.body(body)?;
                self.sort_result(relation, &query.order)?
            }
        };
        self.with.truncate(outer);
        Ok(sorted)
    }

    fn body(&mut self, body: &Body) -> Result<Relation, SqlError> {
        match body {
            Body::Select(select) => Ok(self.select(select, &[])?.0),
            Body::Nested(query) => self.subquery(query),
            Body::Combine { operator, all, place, sides } => {
                let left = self.body(&sides[0])?;
                let right = self.right_side(&left, *place, |this| this.body(&sides[1]))?;
                set::combine(operator, *all, [left, right], *place)?.checked(*place)
            }
        }
    }

    /// A relation has no order, so here `ORDER BY … LIMIT` picks rows by their number.
    fn subquery(&mut self, query: &syntax::Query) -> Result<Relation, SqlError> {
        let (relation, order) = self.sorted(query)?;
        let Some(place) = query.tail else { return Ok(relation) };
        match (order.is_empty(), query.limit.is_some() || query.offset > 0) {
            (true, false) => return Ok(relation),
            (true, true) => {
                return Err(SqlError::new(place, "in a subquery, LIMIT and OFFSET need ORDER BY"));
            }
            (false, false) => {
                return Err(SqlError::new(place, "in a subquery, ORDER BY needs LIMIT")
                    .hint("sort the whole result, or write first(x ORDER BY …)"));
            }
            (false, true) => {}
        }
        let number = Expr::Column(relation.scope.fields.len());
        let compare = |op, count: u64| {
            let count = i64::try_from(count).unwrap_or(i64::MAX);
            fold::compare(op, number.clone(), Expr::Literal(count.into()))
        };
        let bounds = [
            query.limit.map(|it| compare(Comparison::LtEq, it.saturating_add(query.offset))),
            (query.offset > 0).then(|| compare(Comparison::Gt, query.offset)),
        ];
        let order = relation.scope.break_ties(order, &[]);
        let field = Field::new("row_number()", DataType::BigInt);
        let numbered = relation.over(field, Analytic::RowNumber, Vec::new(), order);
        numbered.filter(fold::and(bounds.into_iter().flatten())).checked(place)
    }

    /// Translates the second input of the operator at `place`, while the first one waits.
    fn right_side(
        &mut self,
        left: &Relation,
        place: Span,
        right: impl FnOnce(&mut Self) -> Result<Relation, SqlError>,
    ) -> Result<Relation, SqlError> {
        self.size.hold(&left.plan, place)?;
        let right = right(self)?;
        self.size.release(&left.plan);
        Ok(right)
    }

    /// The `WITH` query of this name. An inner one hides an outer one.
    fn named(&mut self, name: &Ident) -> Result<Option<Relation>, SqlError> {
        let inward = names::resolve(name, self.with.iter().rev().map(|(name, _)| name.as_str()));
        let Some((_, relation)) = inward.and_then(|it| self.with.iter().rev().nth(it)) else {
            return Ok(None);
        };
        self.size.copy(&relation.plan, name.span)?;
        Ok(Some(relation.clone()))
    }
}

/// Renames the second `x` to `x_2`, or to the next such name that is free.
fn make_names_distinct(outputs: &mut [(Field, Expr)]) {
    let mut taken: HashSet<_> = outputs.iter().map(|(field, _)| field.name.clone()).collect();
    let mut seen = HashSet::new();
    for (field, _) in outputs {
        if !seen.insert(field.name.clone()) {
            let mut numbered = (2..).map(|number| format!("{}_{number}", field.name));
            field.name = numbered.find(|name| taken.insert(name.clone())).unwrap_or_default();
        }
    }
}

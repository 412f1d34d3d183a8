//! Queries, and bare conditions.

use std::{slice, sync::Arc};

use sqlparser::{
    ast,
    keywords::Keyword,
    tokenizer::{Span, TokenWithSpan},
};

use super::{
    SqlError,
    bind::Binder,
    read::Reader,
    scope::Scope,
    screen::{self, keyword},
    source::{self, Source},
    translate,
};
use crate::{
    DataType, Expr, Field, Schema, Table,
    plan::{Operator, Plan, Query},
};

/// A query over one table.
#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    /// `FROM`
    pub table: Arc<Table>,
    /// `WHERE`, or TRUE.
    pub filter: Expr,
    /// The columns of the result. Their names are distinct.
    pub outputs: Vec<(Field, Expr)>,
}

/// Reads a query over the tables and functions of `schema`. Its plan ends in a projection.
pub fn query(sql: &str, schema: &Schema) -> Result<Query, SqlError> {
    source::with_tokens(sql, |tokens| {
        let mut reader = Reader::new(tokens);
        let (syntax, lifetime) = reader.whole()?;
        let mut query = translate::query(&syntax, lifetime, schema, reader.source.whole)?;
        if let Some(partition) = schema.partition {
            query
                .plan
                .restrict(partition)
                .ok_or_else(|| super::stream::unkeyed(reader.source.whole))?;
        }
        fence(&mut query.plan, schema);
        Ok(query)
    })
}

/// Puts each table's fence right above its scans. Conditions are tried in order, and one that can fail
/// never passes an earlier one, so no expression of the user's can fail on a row outside.
fn fence(plan: &mut Plan, schema: &Schema) {
    let fence_of = |plan: &Plan| match &plan.operator {
        Operator::Scan(table) => schema.fence(table.id).map(|fence| &fence.expr),
        _ => None,
    };
    fn conjuncts(condition: &Expr) -> &[Expr] {
        if let Expr::And(all) = condition { all } else { slice::from_ref(condition) }
    }
    let mut pending = vec![plan];
    while let Some(plan) = pending.pop() {
        match (&plan.operator, fence_of(plan), plan.inputs.first().and_then(fence_of)) {
            (_, Some(fence), _) => *plan = plan.clone().filter(fence.clone()),
            // As in a scan's own condition that has come back from `explain`.
            (Operator::Filter(own), _, Some(fence))
                if conjuncts(own).starts_with(conjuncts(fence)) => {}
            _ => pending.extend(&mut plan.inputs),
        }
    }
}

/// Reads a query that only filters and projects one table.
pub fn select(sql: &str, schema: &Schema) -> Result<Select, SqlError> {
    source::with_tokens(sql, |tokens| {
        let mut reader = Reader::new(tokens);
        let (syntax, lifetime) = reader.whole()?;
        let whole = reader.source.whole;
        let mut query = translate::query(&syntax, lifetime, schema, whole)?;
        fence(&mut query.plan, schema);
        let is_bare = syntax.tail.is_none() && syntax.relief.is_none() && lifetime.is_none();
        let select = as_select(query.plan).filter(|_| is_bare);
        select.ok_or_else(|| SqlError::new(whole, "this takes only SELECT … FROM table WHERE …"))
    })
}

fn as_select(Plan { operator, inputs, fields }: Plan) -> Option<Select> {
    let (Operator::Project(exprs), [input]) = (operator, &inputs[..]) else { return None };
    let (filter, input) = match (&input.operator, &input.inputs[..]) {
        (Operator::Filter(filter), [below]) => (filter.clone(), below),
        _ => (Expr::Literal(true.into()), input),
    };
    let Operator::Scan(table) = &input.operator else { return None };
    Some(Select { table: table.clone(), filter, outputs: fields.into_iter().zip(exprs).collect() })
}

/// Reads a condition on the rows of `table`: what could follow `WHERE`.
pub fn filter(sql: &str, table: &Table) -> Result<Expr, SqlError> {
    source::with_tokens(sql, |tokens| {
        let (condition, whole) = parse_condition(tokens)?;
        Ok(Binder::new(&Scope::of(table), None, whole).condition(&condition)?.0)
    })
}

/// Reads an expression on the rows of `table`. A NULL has no type.
pub fn expression(sql: &str, table: &Table) -> Result<(Expr, Option<DataType>), SqlError> {
    source::with_tokens(sql, |tokens| {
        let (syntax, whole) = parse_condition(tokens)?;
        let typed = Binder::new(&Scope::of(table), None, whole).expression(&syntax)?;
        Ok((typed.expr, typed.data_type))
    })
}

pub(super) fn parse_condition(tokens: Vec<TokenWithSpan>) -> Result<(ast::Expr, Span), SqlError> {
    if let Some(first) = tokens.first()
        && matches!(keyword(&first.token), Keyword::SELECT | Keyword::WHERE)
    {
        return Err(source::expected("a condition", &first.token, first.span)
            .hint("give only what would follow WHERE; a column of this name needs double quotes"));
    }
    let mut source = Source::new(tokens);
    let condition = screen::expression(&mut source)?;
    source.finish()?;
    Ok((condition, source.whole))
}

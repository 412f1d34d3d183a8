//! `SELECT`, and bare conditions.
//!
//! sqlparser reads far more than is supported. Screening refuses the well-known clauses by name;
//! the patterns here list every field of its structs, so that nothing else can slip through.

use std::{collections::HashSet, sync::Arc};

use sqlparser::{
    ast::{self, Ident, SelectItem, Spanned},
    keywords::Keyword,
    parser::Parser,
    tokenizer::{Span, TokenWithSpan},
};

use super::{
    MAX_COLUMNS, SqlError,
    bind::Binder,
    names,
    screen::{keyword, screen},
    source::{self, Source},
};
use crate::{DataType, Expr, Field, Schema, Table};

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

/// Reads a query.
pub fn select(sql: &str, schema: &Schema) -> Result<Select, SqlError> {
    source::with_tokens(sql, |tokens| {
        let query = Query::parse(tokens, schema)?;
        let mut binder = query.binder();
        let outputs = query.outputs(&mut binder)?;
        let filter = match &query.selection {
            Some(condition) => binder.condition(condition)?.0,
            None => Expr::Literal(true.into()),
        };
        Ok(Select { table: query.table.clone(), filter, outputs })
    })
}

/// Reads a condition on the rows of `table`: what could follow `WHERE`.
pub fn filter(sql: &str, table: &Table) -> Result<Expr, SqlError> {
    source::with_tokens(sql, |tokens| {
        let (condition, whole) = parse_condition(tokens)?;
        Ok(Binder::new(table, None, whole).condition(&condition)?.0)
    })
}

pub(super) fn parse_condition(
    mut tokens: Vec<TokenWithSpan>,
) -> Result<(ast::Expr, Span), SqlError> {
    if let Some(first) = tokens.first()
        && matches!(keyword(&first.token), Keyword::SELECT | Keyword::WHERE)
    {
        return Err(source::expected("a condition", &first.token, first.span)
            .hint("give only what would follow WHERE; a column of this name needs double quotes"));
    }
    screen(&mut tokens)?;
    let mut source = Source::new(tokens);
    let condition = source.parse(Parser::parse_expr)?;
    source.finish()?;
    Ok((condition, source.whole))
}

/// A query whose table is known, but whose expressions are not yet bound.
pub(super) struct Query {
    pub(super) table: Arc<Table>,
    alias: Option<String>,
    projection: Vec<SelectItem>,
    pub(super) selection: Option<ast::Expr>,
    pub(super) whole: Span,
}

impl Query {
    pub(super) fn parse(mut tokens: Vec<TokenWithSpan>, schema: &Schema) -> Result<Self, SqlError> {
        match tokens.first().map(|first| (keyword(&first.token), first.span)) {
            Some((Keyword::SELECT, _)) => screen(&mut tokens)?,
            Some((Keyword::WITH, place)) => return Err(SqlError::unsupported(place, "WITH")),
            _ => {
                let error = Source::new(tokens).expected("SELECT");
                return Err(error.hint("a query looks like SELECT * FROM cpu WHERE load > 0.5"));
            }
        }
        let mut source = Source::new(tokens);
        let query = source.parse(Parser::parse_query)?;
        source.finish().map_err(|error| hint_at_keyword(error, &source.parser))?;
        let whole = source.whole;
        let unsupported = || {
            SqlError::unsupported(whole, "a clause of this query")
                .hint("a query has only SELECT, FROM with one table, and WHERE")
        };
        let (projection, from, selection) = clauses(*query).ok_or_else(unsupported)?;
        let (name, alias) = match &from[..] {
            [] => return Err(source.expected("FROM")),
            [only] => relation(only).ok_or_else(unsupported)?,
            [_, second, ..] => {
                let place = relation(second).map_or(whole, |(name, _)| name.span());
                return Err(SqlError::unsupported(place, "a JOIN of several tables"));
            }
        };
        let table = names::table(simple_name(name)?, schema)?.clone();
        let alias = alias.map(names::declared).transpose()?;
        Ok(Self { table, alias, projection, selection, whole })
    }

    pub(super) fn is_select_star(&self) -> bool {
        matches!(self.projection[..], [SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)])
    }

    pub(super) fn binder(&self) -> Binder<'_> {
        Binder::new(&self.table, self.alias.clone(), self.whole)
    }

    pub(super) fn outputs(&self, binder: &mut Binder<'_>) -> Result<Vec<(Field, Expr)>, SqlError> {
        let mut outputs = Vec::new();
        for item in &self.projection {
            let place = match item {
                SelectItem::UnnamedExpr(expr) => self.output(binder, expr, None, &mut outputs)?,
                SelectItem::ExprWithAlias { expr, alias } => {
                    self.output(binder, expr, Some(alias), &mut outputs)?
                }
                SelectItem::Wildcard(options) => self.wildcard(options, &mut outputs)?,
                SelectItem::QualifiedWildcard(
                    ast::SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) => {
                    binder.check_qualifier(simple_name(name)?)?;
                    self.wildcard(options, &mut outputs)?
                }
                SelectItem::QualifiedWildcard(..) | SelectItem::ExprWithAliases { .. } => {
                    return Err(SqlError::unsupported(self.whole, names::shown(&item.to_string())));
                }
            };
            if outputs.len() > MAX_COLUMNS {
                let message = format!("a result can have at most {MAX_COLUMNS} columns");
                return Err(SqlError::new(place, message));
            }
        }
        make_names_distinct(&mut outputs);
        Ok(outputs)
    }

    fn output(
        &self,
        binder: &mut Binder<'_>,
        expr: &ast::Expr,
        alias: Option<&Ident>,
        outputs: &mut Vec<(Field, Expr)>,
    ) -> Result<Span, SqlError> {
        let typed = binder.expression(expr)?;
        let name = match (alias, &typed.expr) {
            (Some(alias), _) => names::declared(alias)?,
            (None, Expr::Column(column)) => self.table.columns[*column].name.clone(),
            (None, expr) => names::clipped(&expr.sql(&self.table).to_string()),
        };
        outputs.push((Field::new(name, typed.data_type.unwrap_or(DataType::Text)), typed.expr));
        Ok(typed.place)
    }

    fn wildcard(
        &self,
        options: &ast::WildcardAdditionalOptions,
        outputs: &mut Vec<(Field, Expr)>,
    ) -> Result<Span, SqlError> {
        let place = options.wildcard_token.0.span;
        // Tokens take no part in this comparison.
        if *options != ast::WildcardAdditionalOptions::default() {
            return Err(SqlError::unsupported(place, "an option after `*`"));
        }
        outputs.extend(self.table.columns.iter().cloned().zip((0..).map(Expr::Column)));
        Ok(place)
    }
}

/// The select list, `FROM` and `WHERE`, if there is nothing else.
fn clauses(
    query: ast::Query,
) -> Option<(Vec<SelectItem>, Vec<ast::TableWithJoins>, Option<ast::Expr>)> {
    if let ast::Query {
        with: None,
        body,
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks,
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators,
    } = query
        && let ast::SetExpr::Select(select) = *body
        && let ast::Select {
            select_token: _,
            optimizer_hints: _, // These are comments.
            distinct: None | Some(ast::Distinct::All),
            select_modifiers: None,
            top: None,
            top_before_distinct: _,
            projection,
            exclude: None,
            into: None,
            from,
            lateral_views,
            prewhere: None,
            selection,
            connect_by,
            group_by: ast::GroupByExpr::Expressions(group_by, modifiers),
            cluster_by,
            distribute_by,
            sort_by,
            having: None,
            named_window,
            qualify: None,
            window_before_qualify: _,
            value_table_mode: None,
            flavor: ast::SelectFlavor::Standard,
        } = *select
        && (locks.is_empty() && pipe_operators.is_empty() && lateral_views.is_empty())
        && (connect_by.is_empty() && group_by.is_empty() && modifiers.is_empty())
        && (cluster_by.is_empty() && distribute_by.is_empty() && sort_by.is_empty())
        && named_window.is_empty()
    {
        return Some((projection, from, selection));
    }
    None
}

/// The name and alias of a table, if there is nothing else.
fn relation(from: &ast::TableWithJoins) -> Option<(&ast::ObjectName, Option<&Ident>)> {
    let ast::TableWithJoins { relation, joins } = from;
    let ast::TableFactor::Table {
        name,
        alias,
        args: None,
        with_hints,
        version: None,
        with_ordinality: false,
        partitions,
        json_path: None,
        sample: None,
        index_directives,
        inheritance: None,
    } = relation
    else {
        return None;
    };
    let alias = match alias {
        None => None,
        Some(ast::TableAlias { explicit: _, name, columns, at: None }) if columns.is_empty() => {
            Some(name)
        }
        Some(_) => return None,
    };
    (joins.is_empty()
        && with_hints.is_empty()
        && partitions.is_empty()
        && index_directives.is_empty())
    .then_some((name, alias))
}

fn simple_name(name: &ast::ObjectName) -> Result<&Ident, SqlError> {
    match &name.0[..] {
        [ast::ObjectNamePart::Identifier(ident)] => Ok(ident),
        _ => Err(SqlError::unsupported(name.span(), "a table name of several parts")),
    }
}

/// Adds a hint if the query seems to end early because a keyword is misspelt.
fn hint_at_keyword(error: SqlError, parser: &Parser<'_>) -> SqlError {
    let words = [parser.peek_token_ref(), parser.get_current_token()].map(ToString::to_string);
    match words.iter().find_map(|word| names::nearest(word, ["FROM", "WHERE"].into_iter())) {
        Some(keyword) => error.hint(format!("did you mean {keyword}?")),
        None => error,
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

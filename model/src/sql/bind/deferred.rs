//! Calls that take many rows: aggregates, and functions with `OVER`.
//!
//! An operator of the plan computes each of them. Until that exists, the call stands in its
//! expression as a further column, after those of the scope.

use sqlparser::{
    ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident},
    tokenizer::Span,
};

use super::{Binder, Typed, aggregate, analytic};
use crate::{
    DataType, Expr, Field,
    plan::{Aggregate, Analytic, SortKey},
    sql::{MAX_COLUMNS, SqlError, names},
};

/// An expression, with the name and type that it would have as a column.
pub(in crate::sql) type Operand = (Field, Expr);

#[derive(Clone, PartialEq)]
pub(in crate::sql) struct Deferred {
    pub(in crate::sql) kind: Kind,
    pub(in crate::sql) arguments: Vec<Operand>,
    /// As it was written. The keys do not have their columns yet.
    pub(in crate::sql) order: Vec<(Operand, SortKey)>,
}

#[derive(Clone, PartialEq)]
pub(in crate::sql) enum Kind {
    Aggregate { function: Aggregate, distinct: bool, filter: Option<Operand> },
    Analytic { function: Analytic, partition: Vec<Operand> },
}

/// Where an expression stands, which decides what it can call.
#[derive(Clone, Copy)]
pub(in crate::sql) enum Clause {
    /// In the clause of this name, which sees one row at a time.
    Rows(&'static str),
    /// In the clause of this name, which sees one group at a time.
    Groups(&'static str),
    /// In the select list, `QUALIFY` or `ORDER BY`.
    Results,
}

impl Clause {
    fn admit(self, is_aggregate: bool, name: &str, place: Span) -> Result<(), SqlError> {
        let clause = match self {
            Self::Results => return Ok(()),
            Self::Groups(_) if is_aggregate => return Ok(()),
            Self::Rows(clause) | Self::Groups(clause) => clause,
        };
        let error =
            SqlError::new(place, format!("{} cannot stand in {clause}", names::shown(name)));
        Err(error.hint(match (clause, is_aggregate) {
            ("WHERE", true) => "a condition on groups goes after HAVING",
            ("WHERE" | "HAVING", false) => "a condition on a function with OVER goes after QUALIFY",
            _ => "compute it in a subquery",
        }))
    }
}

/// What a call has between and after its parentheses.
pub(super) struct Written<'a> {
    pub(super) name: String,
    pub(super) place: Span,
    /// `*` is none.
    pub(super) arguments: Vec<&'a ast::Expr>,
    pub(super) has_star: bool,
    pub(super) distinct: bool,
    pub(super) order: &'a [ast::OrderByExpr],
    pub(super) within_group: &'a [ast::OrderByExpr],
    pub(super) filter: Option<&'a ast::Expr>,
}

impl<'a> Written<'a> {
    fn of(name: &Ident, call: &'a ast::Function) -> Result<Self, SqlError> {
        let mut written = Self {
            name: names::folded(name),
            place: name.span,
            arguments: Vec::new(),
            has_star: false,
            distinct: false,
            order: &[],
            within_group: &call.within_group,
            filter: call.filter.as_deref(),
        };
        let (FunctionArguments::List(list), FunctionArguments::None, None) =
            (&call.args, &call.parameters, call.null_treatment)
        else {
            return Err(written.refuse("this kind of arguments"));
        };
        written.distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        let takes_star = !written.distinct
            && (written.name == "count" && list.args.len() == 1 || written.name == "approx_count");
        for (place, argument) in list.args.iter().enumerate() {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => written.arguments.push(expr),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if takes_star && place == 0 => {
                    written.has_star = true
                }
                other => return Err(written.refuse(&names::shown(&other.to_string()))),
            }
        }
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(order) => written.order = order,
                other => return Err(written.refuse(&names::shown(&other.to_string()))),
            }
        }
        Ok(written)
    }

    pub(super) fn shown(&self) -> String {
        names::shown(&self.name)
    }

    pub(super) fn refuse(&self, what: &str) -> SqlError {
        SqlError::unsupported(self.place, format!("{} with {what}", self.shown()))
    }

    /// Says that it should have had these arguments.
    pub(super) fn usage(&self, arguments: &str) -> SqlError {
        SqlError::new(self.place, format!("{} has the wrong number of arguments", self.shown()))
            .hint(format!("write {}({arguments})", self.name))
    }
}

/// The names of the built-in aggregates and functions with `OVER`.
pub(crate) fn row_function_names<'a>() -> impl Iterator<Item = &'a str> + Clone {
    aggregate::names().chain(analytic::NAMES).map(|name| name as _)
}

impl Binder<'_> {
    /// The function's name, if the call is one to defer.
    pub(super) fn deferred_name<'s>(&self, call: &'s ast::Function) -> Option<&'s Ident> {
        let [ast::ObjectNamePart::Identifier(name)] = &call.name.0[..] else { return None };
        let folded = names::folded(name);
        let is_known = row_function_names().any(|known| known == folded);
        (is_known || call.over.is_some() || self.user_aggregate(&folded).is_some()).then_some(name)
    }

    pub(super) fn defer(&mut self, name: &Ident, call: &ast::Function) -> Result<Typed, SqlError> {
        let written = Written::of(name, call)?;
        let is_aggregate = call.over.is_none() && !analytic::NAMES.contains(&&*written.name);
        let outer = self.clause;
        outer.admit(is_aggregate, &written.name, name.span)?;
        let (field, deferred) = if is_aggregate {
            self.clause = Clause::Rows("an aggregate function");
            self.aggregate(&written)?
        } else {
            self.clause = Clause::Groups("a function with OVER");
            self.analytic(&written, call.over.as_ref())?
        };
        self.clause = outer;

        let (place, data_type) = (name.span, Some(field.data_type));
        let known = self
            .deferred()
            .find(|&(column, other, _)| self.fields[column] == field && *other == deferred);
        let column = known.map_or(self.fields.len(), |(column, ..)| column);
        if column == self.fields.len() {
            if self.calls.len() == MAX_COLUMNS {
                let message = format!("a SELECT can have at most {MAX_COLUMNS} aggregates");
                return Err(SqlError::new(place, message));
            }
            self.fields.push(field);
            self.calls.push((deferred, place));
        }
        Ok(Typed { expr: Expr::Column(column), data_type, place })
    }

    /// The calls so far, each with the column that stands for it and its place.
    pub(in crate::sql) fn deferred(&self) -> impl Iterator<Item = (usize, &Deferred, Span)> {
        let columns = self.scope.fields.len()..;
        columns.zip(&self.calls).map(|(column, (call, place))| (column, call, *place))
    }

    /// Checks that what was bound elsewhere can stand in the present clause.
    pub(in crate::sql) fn admit(&self, expr: &Expr, place: Span) -> Result<(), SqlError> {
        for column in expr.columns() {
            if let Some(index) = column.checked_sub(self.scope.fields.len()) {
                let is_aggregate = matches!(self.calls[index].0.kind, Kind::Aggregate { .. });
                self.clause.admit(is_aggregate, &self.fields[column].name, place)?;
            }
        }
        Ok(())
    }

    /// Names an expression after its column, or else its SQL.
    pub(in crate::sql) fn operand(&self, typed: Typed) -> Operand {
        let name = match &typed.expr {
            Expr::Column(column) => self.fields[*column].name.clone(),
            expr => {
                // The printer takes a call for a column with an odd name, and quotes it.
                let calls = expr.columns().into_iter().filter(|&it| it >= self.scope.fields.len());
                let mut sql = expr.sql_over(&self.fields).to_string();
                sql.truncate(sql.floor_char_boundary(1024));
                for name in calls.map(|column| &self.fields[column].name) {
                    sql = sql.replace(&*names::quoted(name), name);
                }
                names::clipped(&sql)
            }
        };
        (Field::new(name, typed.data_type.unwrap_or(DataType::Text)), typed.expr)
    }

    pub(super) fn arguments(&mut self, list: &[&ast::Expr]) -> Result<Vec<Typed>, SqlError> {
        list.iter().map(|argument| self.expression(argument)).collect()
    }

    pub(super) fn order(
        &mut self,
        order: &[ast::OrderByExpr],
    ) -> Result<Vec<(Operand, SortKey)>, SqlError> {
        let bind = |key: &ast::OrderByExpr| {
            let typed = self.key(&key.expr, "ORDER BY")?;
            Ok((self.operand(typed), sort_key(key, 0)))
        };
        order.iter().map(bind).collect()
    }

    /// Binds what rows are sorted or grouped by. A constant there would be a slip that does nothing.
    pub(in crate::sql) fn key(&mut self, key: &ast::Expr, clause: &str) -> Result<Typed, SqlError> {
        if let ast::Expr::Value(value) = key {
            return Err(SqlError::new(value.span, format!("{clause} a constant has no effect"))
                .hint("name a column, without single quotes"));
        }
        self.expression(key)
    }
}

/// NULL comes last in either direction, unless the key says otherwise.
pub(in crate::sql) fn sort_key(written: &ast::OrderByExpr, column: usize) -> SortKey {
    let ast::OrderByOptions { sort, nulls_first } = &written.options;
    let descending = matches!(sort, Some(ast::OrderBySort::Desc));
    SortKey { column, descending, nulls_first: nulls_first.unwrap_or(false) }
}

/// The name of a call's column.
pub(super) fn title<'a>(name: &str, prefix: &str, parts: impl Iterator<Item = &'a str>) -> String {
    names::clipped(&format!("{name}({prefix}{})", Vec::from_iter(parts).join(", ")))
}

//! Binding: from sqlparser's expressions to [`Expr`]s, with names resolved and types checked.

mod aggregate;
mod analytic;
mod call;
mod choice;
mod deferred;
mod form;
mod output;
mod predicate;
mod synopsis;
mod typed;

use sqlparser::{
    ast::{self, BinaryOperator as Binary, Ident, UnaryOperator as Unary},
    tokenizer::Span,
};

pub(crate) use self::deferred::row_function_names;
use self::typed::quote_hint;
pub(super) use self::{
    deferred::{Clause, Deferred, Kind, Operand, sort_key},
    output::Output,
    typed::Typed,
};
use super::{
    MAX_DEPTH, MAX_SQL_BYTES, MAX_TOKENS, SqlError, fold, literal, names,
    scope::Scope,
    source::{self, MAX_SYNTAX_DEPTH},
};
use crate::{Arithmetic, Comparison, DataType, Expr, Field, Schema};

const BOOLEAN: &[DataType] = &[DataType::Boolean];
const NUMBER: &[DataType] = &[DataType::BigInt, DataType::Double];

/// Binds the expressions of one statement.
#[derive(Clone)]
pub(super) struct Binder<'a> {
    scope: &'a Scope,
    /// The scope's columns, and then one for each of the `calls`.
    pub(super) fields: Vec<Field>,
    calls: Vec<(Deferred, Span)>,
    pub(super) clause: Clause,
    /// The select list, once it has been bound.
    pub(super) outputs: Vec<Output>,
    /// If there are groups, the columns that their keys are made from.
    pub(super) grouped: Option<Vec<usize>>,
    /// Where users' functions are. A bare condition has none.
    schema: Option<&'a Schema>,
    /// The place to blame when there is no better one.
    statement: Span,
    depth: usize,
    /// The bytes of SQL that [`Self::copy`] has added.
    pub(super) copied: usize,
}

impl<'a> Binder<'a> {
    pub(super) fn new(scope: &'a Scope, schema: Option<&'a Schema>, statement: Span) -> Self {
        Self {
            scope,
            fields: scope.fields.clone(),
            calls: Vec::new(),
            clause: Clause::Rows("a condition on rows"),
            outputs: Vec::new(),
            grouped: None,
            schema,
            statement,
            depth: 0,
            copied: 0,
        }
    }

    /// Binds a whole expression.
    pub(super) fn expression(&mut self, syntax: &ast::Expr) -> Result<Typed, SqlError> {
        let typed = self.bind(syntax)?;
        if typed.expr.depth() > MAX_DEPTH {
            return Err(SqlError::too_deep(typed.place));
        }
        Ok(typed)
    }

    /// Binds a whole condition, which must stay within the limits when it is written out again.
    pub(super) fn condition(&mut self, syntax: &ast::Expr) -> Result<(Expr, Span), SqlError> {
        let typed = self.expression(syntax)?;
        let place = typed.place;
        let expr = typed.expect(BOOLEAN, "a condition")?;
        source::tokenize(&expr.sql_over(&self.fields).to_string()).map_err(|_| too_large(place))?;
        Ok((expr, place))
    }

    fn bind(&mut self, syntax: &ast::Expr) -> Result<Typed, SqlError> {
        if self.depth == MAX_SYNTAX_DEPTH {
            return Err(SqlError::too_deep(self.start(syntax)));
        }
        self.depth += 1;
        let typed = self.node(syntax);
        self.depth -= 1;
        typed
    }

    fn node(&mut self, syntax: &ast::Expr) -> Result<Typed, SqlError> {
        use ast::Expr as Syntax;
        match syntax {
            Syntax::Nested(inner) => self.bind(inner),
            Syntax::Identifier(name) => match self.aliased(name)? {
                Some(output) => self.reuse(output, name.span),
                None => self.column(None, name),
            },
            Syntax::Function(call) if let Some(name) = self.deferred_name(call) => {
                self.defer(name, call)
            }
            Syntax::CompoundIdentifier(parts) if let [qualifier, name] = &parts[..] => {
                self.column(Some(qualifier), name)
            }
            Syntax::Value(value) => Ok(Typed::constant(literal::plain(value)?, value.span)),
            Syntax::TypedString(ast::TypedString { data_type, value, uses_odbc_syntax: false })
                if let ast::Value::SingleQuotedString(text) = &value.value =>
            {
                let data_type = literal::data_type(data_type, value.span)?;
                Ok(Typed::constant(literal::typed(data_type, text, value.span)?, value.span))
            }
            Syntax::UnaryOp { op: Unary::Not, expr } => {
                let x = self.bind(expr)?;
                let place = x.place;
                Ok(Typed::boolean(fold::not(x.expect(BOOLEAN, "NOT")?), place))
            }
            Syntax::UnaryOp { op: op @ (Unary::Plus | Unary::Minus), expr } => self.sign(*op, expr),
            Syntax::BinaryOp { op: op @ (Binary::And | Binary::Or), .. } => self.chain(op, syntax),
            Syntax::BinaryOp { left, op, right } if let Some(op) = comparison(op) => {
                let x = self.bind(left)?;
                let y = self.bind_beside(&x, right)?;
                compare(op, x, y)
            }
            Syntax::BinaryOp { left, op, right } if let Some(op) = arithmetic(op) => {
                match self.shift(left, op, right)? {
                    Some(shifted) => Ok(shifted),
                    None => calculate(op, self.bind(left)?, self.bind(right)?),
                }
            }
            Syntax::IsNull(x) | Syntax::IsUnknown(x) => self.is_null(x, false),
            Syntax::IsNotNull(x) | Syntax::IsNotUnknown(x) => self.is_null(x, true),
            Syntax::IsTrue(x) => self.is(x, true, false),
            Syntax::IsNotTrue(x) => self.is(x, true, true),
            Syntax::IsFalse(x) => self.is(x, false, false),
            Syntax::IsNotFalse(x) => self.is(x, false, true),
            Syntax::Between { expr, negated, low, high } => {
                Ok(not_if(*negated, self.between(expr, low, high)?))
            }
            Syntax::In { expr, target: ast::InTarget::List(list), negated, global: false } => {
                Ok(not_if(*negated, self.in_list(expr, list)?))
            }
            Syntax::Like { negated, any: false, expr, pattern, escape_char } => {
                Ok(not_if(*negated, self.like(expr, pattern, escape_char.as_deref(), false)?))
            }
            Syntax::Tuple(_) => Err(SqlError::unsupported(self.start(syntax), "a row value")),
            _ => self.scalar(syntax),
        }
    }

    fn column(&self, table: Option<&Ident>, name: &Ident) -> Result<Typed, SqlError> {
        let column = self.scope.column(table, name)?;
        let data_type = Some(self.fields[column].data_type);
        Ok(Typed { expr: Expr::Column(column), data_type, place: name.span })
    }

    /// Binds what is compared with `other`. Beside text, an unknown name is likely to be text too.
    fn bind_beside(&mut self, other: &Typed, syntax: &ast::Expr) -> Result<Typed, SqlError> {
        let is_beside_text = other.data_type == Some(DataType::Text);
        self.bind(syntax).map_err(|error| match syntax {
            ast::Expr::Identifier(name) if is_beside_text => {
                let near = names::nearest(&name.value, self.scope.names(&self.scope.star));
                let or = near.map(|near| {
                    format!("; or did you mean {}?", names::shown(&names::quoted(near)))
                });
                error.hint(quote_hint(&name.value) + &or.unwrap_or_default())
            }
            ast::Expr::BinaryOp { op: Binary::Minus, .. } if is_beside_text => {
                error.hint(quote_hint(&syntax.to_string().replace(" - ", "-")))
            }
            _ => error,
        })
    }

    fn sign(&mut self, op: Unary, operand: &ast::Expr) -> Result<Typed, SqlError> {
        // The least BIGINT has no positive counterpart, so it must be read with its sign.
        if let ast::Expr::Value(value) = operand
            && let (Unary::Minus, ast::Value::Number(digits, false)) = (op, &value.value)
        {
            let number = literal::number(&format!("-{digits}"), value.span)?;
            return Ok(Typed::constant(number, value.span));
        }
        let x = self.bind(operand)?;
        let Typed { data_type, place, .. } = x;
        let mut expr = x.expect(NUMBER, "a sign")?;
        if op == Unary::Minus {
            expr = fold::negate(expr).map_err(|error| SqlError::new(place, error.to_string()))?;
        }
        Ok(Typed { expr, data_type, place })
    }

    /// `a OR b OR …` is as deep as it is long, so it is walked without recursion.
    fn chain(&mut self, connective: &Binary, mut syntax: &ast::Expr) -> Result<Typed, SqlError> {
        let mut rest = Vec::new();
        while let ast::Expr::BinaryOp { left, op, right } = syntax
            && op == connective
        {
            rest.push(&**right);
            syntax = left;
        }
        let name = connective.to_string();
        let mut place = Span::empty();
        let mut operands = Vec::new();
        for syntax in [syntax].into_iter().chain(rest.into_iter().rev()) {
            let operand = self.bind(syntax)?;
            place = place.union(&operand.place);
            operands.push(operand.expect(BOOLEAN, &name)?);
        }
        let expr =
            if *connective == Binary::And { fold::and(operands) } else { fold::or(operands) };
        Ok(Typed::boolean(expr, place))
    }

    /// The first name or constant. sqlparser's own spans are computed by unguarded recursion.
    fn start(&self, mut syntax: &ast::Expr) -> Span {
        use ast::Expr::*;
        loop {
            syntax = match syntax {
                Identifier(name) => return name.span,
                CompoundIdentifier(parts) if let [first, ..] = &parts[..] => return first.span,
                Value(value) => return value.span,
                Function(call)
                    if let Some(name) = call.name.0.first().and_then(|it| it.as_ident()) =>
                {
                    return name.span;
                }
                Case { case_token, .. } => return case_token.0.span,
                Tuple(items) if let [first, ..] = &items[..] => first,
                Nested(x) | IsNull(x) | IsNotNull(x) | IsTrue(x) | IsFalse(x) => x,
                UnaryOp { expr, .. } | In { expr, .. } | Like { expr, .. } => expr,
                Between { expr, .. } | BinaryOp { left: expr, .. } => expr,
                Cast { expr, .. } | Extract { expr, .. } | ILike { expr, .. } => expr,
                Ceil { expr, .. } | Floor { expr, .. } | Position { expr, .. } => expr,
                Substring { expr, .. } | Trim { expr, .. } => expr,
                IsDistinctFrom(x, _) | IsNotDistinctFrom(x, _) => x,
                Interval(interval) => &interval.value,
                TypedString(typed) => return typed.value.span,
                _ => return self.statement,
            };
        }
    }
}

fn too_large(place: Span) -> SqlError {
    let limits = format!("{MAX_SQL_BYTES} bytes, or {MAX_TOKENS} words and symbols");
    SqlError::new(place, format!("written out in full, the expression is longer than {limits}"))
}

fn not_if(negated: bool, x: Typed) -> Typed {
    Typed::boolean(fold::not_if(negated, x.expr), x.place)
}

fn compare(op: Comparison, x: Typed, y: Typed) -> Result<Typed, SqlError> {
    let y = y.coerce(x.data_type)?;
    let x = x.coerce(y.data_type)?;
    x.check_comparable(&y)?;
    Ok(Typed::boolean(fold::compare(op, x.expr, y.expr), x.place.union(&y.place)))
}

fn calculate(op: Arithmetic, x: Typed, y: Typed) -> Result<Typed, SqlError> {
    let place = x.place.union(&y.place);
    let is_double = [x.data_type, y.data_type].contains(&Some(DataType::Double));
    let data_type = Some(if is_double { DataType::Double } else { DataType::BigInt });
    let name = format!("`{op}`");
    if x.data_type == Some(DataType::Timestamp) {
        let message = format!("{name} needs BIGINT or DOUBLE, but this is TIMESTAMP");
        return Err(SqlError::new(x.place, message).hint(
            "write ts + INTERVAL '1 minute', or for seconds between times epoch(b) - epoch(a)",
        ));
    }
    let expr = fold::arithmetic(op, x.expect(NUMBER, &name)?, y.expect(NUMBER, &name)?);
    let expr = expr.map_err(|error| SqlError::new(place, error.to_string()))?;
    Ok(Typed { expr, data_type, place })
}

fn comparison(op: &Binary) -> Option<Comparison> {
    Some(match op {
        Binary::Eq => Comparison::Eq,
        Binary::NotEq => Comparison::NotEq,
        Binary::Lt => Comparison::Lt,
        Binary::LtEq => Comparison::LtEq,
        Binary::Gt => Comparison::Gt,
        Binary::GtEq => Comparison::GtEq,
        _ => return None,
    })
}

fn arithmetic(op: &Binary) -> Option<Arithmetic> {
    Some(match op {
        Binary::Plus => Arithmetic::Add,
        Binary::Minus => Arithmetic::Subtract,
        Binary::Multiply => Arithmetic::Multiply,
        Binary::Divide => Arithmetic::Divide,
        Binary::Modulo => Arithmetic::Remainder,
        _ => return None,
    })
}

//! Scalar functions, and the syntax that stands for them: casts, `||`, `~`, `ILIKE` and `INTERVAL`.

use sqlparser::{
    ast::{self, BinaryOperator as Binary, Expr as Syntax},
    tokenizer::Span,
};

use super::{Binder, Typed, calculate, form::Argument, not_if};
use crate::{
    Arithmetic, DataType, Expr, Function, Value,
    function::{self, text},
    sql::{SqlError, fold, interval, literal, names},
};

impl Binder<'_> {
    /// Binds all that is not a column, a constant, a plain operator or an aggregate.
    pub(super) fn scalar(&mut self, syntax: &Syntax) -> Result<Typed, SqlError> {
        let place = self.start(syntax);
        match syntax {
            Syntax::Function(call) => {
                let (name, arguments) = plain_call(call, place)?;
                self.call(&name, place, arguments)
            }
            Syntax::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), place)
            }
            Syntax::Cast { kind, expr, data_type, format: None } => {
                let x = self.bind(expr)?;
                let to = literal::data_type(data_type, x.place)?;
                cast(x, to, *kind == ast::CastKind::TryCast)
            }
            Syntax::IsDistinctFrom(x, y) => self.is_distinct(x, y),
            Syntax::IsNotDistinctFrom(x, y) => Ok(not_if(true, self.is_distinct(x, y)?)),
            Syntax::BinaryOp { left, op: Binary::StringConcat, right } => {
                let (x, y) = (self.bind(left)?, self.bind(right)?);
                let place = x.place.union(&y.place);
                apply(text::append(), as_texts(vec![x, y])?, place)
            }
            Syntax::BinaryOp { left, op, right } if let Some((negated, options)) = matching(op) => {
                let mut operands = vec![self.argument(left)?, self.argument(right)?];
                operands.extend(options.map(|options| Argument::word(options, place)));
                Ok(not_if(negated, self.resolve("regexp_matches", place, operands)?))
            }
            Syntax::ILike { negated, any: false, expr, pattern, escape_char } => {
                Ok(not_if(*negated, self.like(expr, pattern, escape_char.as_deref(), true)?))
            }
            Syntax::Extract { field, expr, .. } => {
                let operands = vec![Argument::word(&unit_name(field), place), self.argument(expr)?];
                self.resolve("date_part", place, operands)
            }
            Syntax::Ceil { expr, field } if is_plain(field) => self.call("ceil", place, [&**expr]),
            Syntax::Floor { expr, field } if is_plain(field) => {
                self.call("floor", place, [&**expr])
            }
            Syntax::Position { expr, r#in } => self.call("strpos", place, [&**r#in, expr]),
            Syntax::Substring { expr, substring_from, substring_for, .. } => {
                let first = Syntax::value(ast::Value::Number("1".into(), false));
                let from = substring_from.as_deref().or(substring_for.as_ref().map(|_| &first));
                let arguments = [Some(&**expr), from, substring_for.as_deref()];
                self.call("substring", place, arguments.into_iter().flatten())
            }
            Syntax::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(ast::TrimWhereField::Leading) => "ltrim",
                    Some(ast::TrimWhereField::Trailing) => "rtrim",
                    Some(ast::TrimWhereField::Both) | None => "trim",
                };
                let what = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.call(name, place, [&**expr].into_iter().chain(what))
            }
            Syntax::Interval(_) => Err(SqlError::unsupported(place, "an INTERVAL as a value")
                .hint("add it to a time, as in a.ts < b.ts + INTERVAL '1 minute'")),
            _ => Err(SqlError::unsupported(place, names::shown(&syntax.to_string()))),
        }
    }

    /// `time + INTERVAL`, `INTERVAL + time` or `time - INTERVAL`, if it is one of those.
    pub(super) fn shift(
        &mut self,
        left: &Syntax,
        op: Arithmetic,
        right: &Syntax,
    ) -> Result<Option<Typed>, SqlError> {
        let (time, length, sign) = match (as_interval(left), op, as_interval(right)) {
            (None, Arithmetic::Add, Some(length)) => (left, length, 1),
            (None, Arithmetic::Subtract, Some(length)) => (left, length, -1),
            (Some(length), Arithmetic::Add, None) => (right, length, 1),
            _ => return Ok(None),
        };
        let time = self.bind(time)?.coerce(Some(DataType::Timestamp))?;
        let place = time.place.union(&self.start(&length.value));
        let nanos = interval::interval(length, place)?.checked_mul(sign);
        let nanos = nanos.ok_or_else(|| interval::too_long(place))?;
        let time = time.expect(&[DataType::Timestamp], "an INTERVAL")?;
        let expr = fold::again(Expr::Shift(time.into(), nanos))
            .map_err(|error| SqlError::new(place, error.to_string()))?;
        Ok(Some(Typed { expr, data_type: Some(DataType::Timestamp), place }))
    }

    fn call<'s>(
        &mut self,
        name: &str,
        place: Span,
        arguments: impl IntoIterator<Item = &'s Syntax>,
    ) -> Result<Typed, SqlError> {
        let arguments = Vec::from_iter(arguments);
        let count = arguments.len();
        let wrong_count = |wanted| SqlError::new(place, format!("`{name}` takes {wanted}"));
        match (name, &arguments[..]) {
            ("coalesce", [_, ..]) | ("ifnull", [_, _]) => self.coalesce(&arguments, place),
            ("greatest" | "least", [_, ..]) => self.extreme(name == "greatest", &arguments, place),
            ("nullif", [x, y]) => self.null_if(x, y, place),
            ("if", [when, then, otherwise]) => self.if_else(when, then, otherwise, place),
            ("mod", [x, y]) => calculate(Arithmetic::Remainder, self.bind(x)?, self.bind(y)?),
            ("concat", [_, ..]) => {
                apply(text::concat(count), as_texts(self.bind_all(&arguments)?)?, place)
            }
            ("concat_ws", [_, _, ..]) => {
                apply(text::concat_ws(count), as_texts(self.bind_all(&arguments)?)?, place)
            }
            ("key_hash", [_, ..]) => {
                let values = self.bind_all(&arguments)?.into_iter().map(|value| value.expr);
                apply(function::hash::key_hash(count), values.collect(), place)
            }
            ("coalesce" | "greatest" | "least" | "concat" | "key_hash", _) => {
                Err(wrong_count("at least one argument"))
            }
            ("concat_ws", _) => Err(wrong_count("a separator and at least one more argument")),
            ("ifnull" | "nullif" | "mod", _) => Err(wrong_count("two arguments")),
            ("if", _) => Err(wrong_count("a condition and two results")),
            _ => {
                self.check_known(name, place)?;
                let operands = arguments.into_iter().map(|syntax| self.argument(syntax));
                let operands = operands.collect::<Result<_, _>>()?;
                self.resolve(name, place, operands)
            }
        }
    }

    pub(super) fn bind_all(&mut self, all: &[&Syntax]) -> Result<Vec<Typed>, SqlError> {
        all.iter().map(|syntax| self.bind(syntax)).collect()
    }
}

/// The call, or its value if the arguments are constants.
pub(super) fn apply(
    function: Function,
    arguments: Vec<Expr>,
    place: Span,
) -> Result<Typed, SqlError> {
    let data_type = Some(function.result());
    let expr =
        fold::call(function, arguments).map_err(|error| SqlError::new(place, error.to_string()))?;
    Ok(Typed { expr, data_type, place })
}

pub(super) fn as_interval(mut syntax: &Syntax) -> Option<&ast::Interval> {
    while let Syntax::Nested(inner) = syntax {
        syntax = inner;
    }
    if let Syntax::Interval(interval) = syntax { Some(interval) } else { None }
}

fn cast(x: Typed, to: DataType, lenient: bool) -> Result<Typed, SqlError> {
    let Some(from) = x.data_type.filter(|&from| from != to) else {
        return Ok(Typed { data_type: Some(to), ..x });
    };
    let function = function::cast(from, to, lenient).ok_or_else(|| {
        let hint = match [from, to].contains(&DataType::Signal) {
            true => "to_signal(value, time, rate) makes a signal of rows, and SAMPLES(…) rows of a signal",
            false => "epoch(time) gives the seconds since 1970, and to_timestamp(seconds) the time",
        };
        SqlError::new(x.place, format!("cannot cast {from} to {to}")).hint(hint)
    })?;
    apply(function, vec![x.expr], x.place)
}

fn as_texts(values: Vec<Typed>) -> Result<Vec<Expr>, SqlError> {
    values.into_iter().map(|x| Ok(cast(x, DataType::Text, false)?.expr)).collect()
}

/// The name and the arguments of a call that has nothing else.
fn plain_call(call: &ast::Function, place: Span) -> Result<(String, Vec<&Syntax>), SqlError> {
    let name = match &call.name.0[..] {
        [ast::ObjectNamePart::Identifier(name)] => names::folded(name),
        _ => call.name.to_string(),
    };
    let refuse = |what| {
        SqlError::new(
            place,
            format!("{} is no aggregate, so it takes no {what}", names::shown(&name)),
        )
    };
    let ast::FunctionArguments::List(list) = &call.args else {
        return Err(SqlError::unsupported(place, names::shown(&call.to_string())));
    };
    let extras = [
        (call.over.is_some(), "OVER"),
        (call.filter.is_some(), "FILTER"),
        (!call.within_group.is_empty(), "WITHIN GROUP"),
        (list.duplicate_treatment.is_some(), "DISTINCT or ALL"),
        (!list.clauses.is_empty() || call.null_treatment.is_some(), "clause in its parentheses"),
    ];
    let arguments = list.args.iter().map(|argument| match argument {
        ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(expr)) => Ok(expr),
        ast::FunctionArg::Unnamed(_) => Err(refuse("`*`")),
        _ => Err(SqlError::unsupported(place, "a named argument")),
    });
    let arguments = match extras.into_iter().find(|(is_there, _)| *is_there) {
        Some((_, what)) => Err(refuse(what)),
        None => arguments.collect::<Result<_, _>>(),
    }?;
    Ok((name, arguments))
}

/// Whether an operator of regular expressions is negated, and its options.
fn matching(op: &Binary) -> Option<(bool, Option<&'static str>)> {
    Some(match op {
        Binary::PGRegexMatch => (false, None),
        Binary::PGRegexIMatch => (false, Some("i")),
        Binary::PGRegexNotMatch => (true, None),
        Binary::PGRegexNotIMatch => (true, Some("i")),
        _ => return None,
    })
}

fn is_plain(kind: &ast::CeilFloorKind) -> bool {
    matches!(kind, ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime))
}

fn unit_name(field: &ast::DateTimeField) -> String {
    match field {
        ast::DateTimeField::Custom(name) => name.value.to_lowercase(),
        field => field.to_string().to_lowercase(),
    }
}

pub(super) const NULL: Expr = Expr::Literal(Value::Null);

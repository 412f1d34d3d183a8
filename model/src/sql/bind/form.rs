//! Which form of a function a call means.

use sqlparser::{ast, tokenizer::Span};

use super::{
    Binder, Typed,
    call::{NULL, apply, as_interval},
    row_function_names,
};
use crate::{
    DataType::{self, BigInt, Double, Text, Timestamp},
    Expr, Function, Value,
    function::builtin::{self, Constants, Form, Parameter},
    sql::{
        SqlError,
        interval::{self, Interval},
        names,
        print::Literal,
    },
};

/// An argument. An interval can be one, though it is not a value.
pub(super) enum Argument {
    Value(Typed),
    Interval(i64),
}

impl Argument {
    pub(super) fn word(word: &str, place: Span) -> Self {
        Self::Value(Typed::constant(word.to_owned().into(), place))
    }

    fn fits(&self, parameter: Parameter) -> bool {
        let Self::Value(x) = self else { return parameter == Parameter::Interval };
        match (x.data_type, parameter) {
            (_, Parameter::Interval) => matches!(x.expr, Expr::Literal(Value::Text(_))),
            (None, _) | (Some(Text), Parameter::Word) | (Some(BigInt), Parameter::Of(Double)) => {
                true
            }
            (Some(Text), Parameter::Of(Timestamp)) => matches!(x.expr, Expr::Literal(_)),
            (Some(found), parameter) => parameter == Parameter::Of(found),
        }
    }

    fn type_name(&self) -> String {
        match self {
            Self::Value(x) => x.data_type.map_or("NULL".into(), |found| found.to_string()),
            Self::Interval(_) => "INTERVAL".into(),
        }
    }
}

impl Binder<'_> {
    pub(super) fn argument(&mut self, syntax: &ast::Expr) -> Result<Argument, SqlError> {
        match as_interval(syntax) {
            Some(length) => interval::interval(length, self.start(syntax)).map(Argument::Interval),
            None => self.bind(syntax).map(Argument::Value),
        }
    }

    pub(super) fn check_known(&self, name: &str, place: Span) -> Result<(), SqlError> {
        if builtin::forms(name).next().is_some() || self.registered(name).is_some() {
            return Ok(());
        }
        let error = SqlError::new(place, format!("there is no function {}", names::shown(name)));
        let registered = self.schema.into_iter().flat_map(|schema| schema.functions().names());
        let aggregates = row_function_names();
        Err(match names::nearest(name, builtin::names().chain(aggregates).chain(registered)) {
            _ if let Some(advice) = instead_of(name) => error.hint(advice),
            Some(near) => error.hint(format!("did you mean `{near}`?")),
            None => error,
        })
    }

    /// The call of the first form of a known function that fits the operands.
    pub(super) fn resolve(
        &self,
        name: &str,
        place: Span,
        operands: Vec<Argument>,
    ) -> Result<Typed, SqlError> {
        if let Some((types, function)) = self.registered(name) {
            return registered(name, types, function, operands, place);
        }
        let forms = builtin::forms(name);
        match forms.clone().find(|form| fit(&operands, form.parameters, form.optional)) {
            Some(form) => built_in(form, operands, place),
            None => {
                let signatures = forms.map(|form| signature(form.parameters, form.optional));
                Err(misfit(name, &operands, signatures, place))
            }
        }
    }

    fn registered(&self, name: &str) -> Option<(&[DataType], &Function)> {
        self.schema?.functions().scalar_named(name)
    }
}

/// What to write for a function that other systems have.
fn instead_of(name: &str) -> Option<&'static str> {
    Some(match name {
        "now" | "current_timestamp" | "today" => names::NO_CLOCK,
        "random" => "a result depends only on the rows, so that it is the same when read again",
        "average" | "mean" => "write avg(x)",
        "arg_max" | "argmax" | "max_by" => "write last(x ORDER BY y) FILTER (WHERE y IS NOT NULL)",
        "arg_min" | "argmin" | "min_by" => "write first(x ORDER BY y) FILTER (WHERE y IS NOT NULL)",
        "any_value" | "first_value" | "last_value" => "write first(x) or last(x)",
        "quantile" | "approx_quantile" | "p50" | "p90" | "p95" | "p99" => {
            "write percentile(x, 0.95), or in less memory approx_percentile(x, 0.95)"
        }
        "approx_distinct" | "uniq" => {
            "write count(DISTINCT x), or in less memory approx_count_distinct(x)"
        }
        "approx_top_k" | "top_k" | "topk" => "write heavy_hitters(x, 10)",
        "fft" | "psd" => "write spectrum(x)",
        "count_if" | "countif" => "write count(*) FILTER (WHERE condition)",
        "bool_and" | "bool_or" | "every" => "min(x) is TRUE if all are, and max(x) if any is",
        "increase" | "irate" | "derivative" | "non_negative_derivative" => {
            "for a counter, write delta(x), or rate(x) for its growth per second"
        }
        _ => return None,
    })
}

fn fit(operands: &[Argument], parameters: &[Parameter], optional: usize) -> bool {
    (parameters.len() - optional..=parameters.len()).contains(&operands.len())
        && operands.iter().zip(parameters).all(|(operand, &parameter)| operand.fits(parameter))
}

/// The constants become part of the function, and of the SQL around its other arguments.
fn built_in(form: &Form, operands: Vec<Argument>, place: Span) -> Result<Typed, SqlError> {
    let (mut around, mut text) = (Vec::new(), format!("{}(", form.name()));
    let (mut arguments, mut constants) = (Vec::new(), Constants::default());
    let mut first_word = None;
    for (index, (operand, &parameter)) in operands.into_iter().zip(form.parameters).enumerate() {
        text += if index == 0 { "" } else { ", " };
        let operand = match (operand, parameter) {
            (
                Argument::Value(Typed { expr: Expr::Literal(Value::Text(length)), place, .. }),
                Parameter::Interval,
            ) => Argument::Interval(interval::parse(&length, place)?),
            (operand, _) => operand,
        };
        match (operand, parameter) {
            (Argument::Interval(nanos), _) => {
                text += &Interval(nanos).to_string();
                constants.intervals.push(nanos);
            }
            (Argument::Value(x), Parameter::Of(wanted)) => {
                arguments.push(x.coerce(Some(wanted))?.expr);
                around.push(std::mem::take(&mut text));
            }
            (Argument::Value(Typed { expr: Expr::Literal(Value::Text(word)), place, .. }), _) => {
                text += &Literal(&word.as_ref().into()).to_string();
                constants.words.push(word.into_owned());
                first_word.get_or_insert(place);
            }
            (Argument::Value(x), _) => {
                let fault = if x.expr == NULL { "cannot be NULL" } else { "must be a constant" };
                let message = format!("this argument of `{}` {fault}", form.name());
                return Err(SqlError::new(x.place, message));
            }
        }
    }
    around.push(text + ")");
    let function = form.function(around, &constants);
    apply(
        function.map_err(|why| SqlError::new(first_word.unwrap_or(place), why))?,
        arguments,
        place,
    )
}

fn registered(
    name: &str,
    types: &[DataType],
    function: &Function,
    operands: Vec<Argument>,
    place: Span,
) -> Result<Typed, SqlError> {
    let parameters = Vec::from_iter(types.iter().copied().map(Parameter::Of));
    if !fit(&operands, &parameters, 0) {
        return Err(misfit(name, &operands, [signature(&parameters, 0)].into_iter(), place));
    }
    let mut arguments = Vec::new();
    for (operand, &wanted) in operands.into_iter().zip(types) {
        if let Argument::Value(x) = operand {
            arguments.push(x.coerce(Some(wanted))?.widened(wanted));
        }
    }
    apply(function.clone(), arguments, place)
}

fn misfit(
    name: &str,
    operands: &[Argument],
    signatures: impl Iterator<Item = String>,
    place: Span,
) -> SqlError {
    let found = Vec::from_iter(operands.iter().map(Argument::type_name)).join(", ");
    SqlError::new(place, format!("`{name}` does not take ({})", names::clipped(&found)))
        .hint(format!("it takes {}", Vec::from_iter(signatures).join(" or ")))
}

fn signature(parameters: &[Parameter], optional: usize) -> String {
    let shown = parameters.iter().enumerate().map(|(index, parameter)| {
        let name = match parameter {
            Parameter::Of(data_type) => data_type.to_string(),
            Parameter::Word => "constant TEXT".into(),
            Parameter::Interval => "INTERVAL".into(),
        };
        if index + optional < parameters.len() { name } else { format!("[{name}]") }
    });
    format!("({})", Vec::from_iter(shown).join(", "))
}

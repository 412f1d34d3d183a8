//! Scalar functions, built in and registered.
//!
//! Binding picks the form of a function that fits the types of its arguments, and bakes in those that
//! must be constants, such as a pattern or a unit. What is left is a [`Function`].

pub(crate) mod builtin;
mod cast;
mod columns;
pub(crate) mod compare;
mod density;
pub(crate) mod hash;
mod maths;
pub(crate) mod regex;
mod signal;
pub(crate) mod text;
mod time;
mod user;

use std::{fmt, sync::Arc};

pub(crate) use cast::cast;
pub(crate) use columns::MAX_ROOM;
pub use columns::{Argument, Room};
pub use density::Density;
pub use user::{Functions, InvalidFunction};

use crate::{DataType, EvalError, Value};

/// How many bytes longer than its longest argument a function's result can be.
pub(crate) const MAX_TEXT_GROWTH: usize = 64 << 10;

pub(crate) type Outcome<'a> = Result<Value<'a>, EvalError>;
type OnValues = dyn for<'a> Fn(&'a [Value<'a>]) -> Outcome<'a> + Send + Sync;

/// A function whose types are settled. The same arguments always give the same result.
#[derive(Clone)]
pub struct Function(Arc<Definition>);

pub(crate) struct Definition {
    /// The SQL before, between and after the arguments. It reads back as this same function.
    pub(crate) around: Vec<String>,
    pub(crate) result: DataType,
    pub(crate) body: Body,
    pub(crate) can_fail: bool,
    /// Whether a NULL argument makes the result NULL without a call.
    pub(crate) is_strict: bool,
    pub(crate) role: Role,
}

pub(crate) enum Body {
    /// Of one number, to a DOUBLE.
    Double(fn(f64) -> f64),
    Values(Box<OnValues>),
}

/// What planning has to know about a few functions.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Plain,
    /// One SQL text can have only so many.
    Regex,
    /// Only the program that registered it has it.
    User,
}

impl Body {
    pub(crate) fn new(
        body: impl for<'a> Fn(&'a [Value<'a>]) -> Outcome<'a> + Send + Sync + 'static,
    ) -> Self {
        Self::Values(Box::new(body))
    }
}

impl Definition {
    /// A strict function that may fail.
    pub(crate) fn new(around: Vec<String>, result: DataType, body: Body) -> Self {
        Self { around, result, body, can_fail: true, is_strict: true, role: Role::Plain }
    }

    /// A function that may fail, and is called for NULLs too.
    fn on_nulls(name: &str, arguments: usize, result: DataType, body: Body) -> Self {
        Self { is_strict: false, ..Self::new(around_arguments(name, arguments), result, body) }
    }
}

/// The SQL of a plain call with one argument or more.
fn around_arguments(name: &str, arguments: usize) -> Vec<String> {
    let mut around = vec![format!("{name}(")];
    around.resize(arguments, ", ".into());
    around.push(")".into());
    around
}

/// The same value, without a copy of its text.
fn borrowed<'a>(value: &'a Value<'_>) -> Value<'a> {
    match value {
        Value::Text(text) => text.as_ref().into(),
        _ => value.clone(),
    }
}

impl From<Definition> for Function {
    fn from(definition: Definition) -> Self {
        Self(Arc::new(definition))
    }
}

impl Function {
    /// The type of its result.
    pub fn result(&self) -> DataType {
        self.0.result
    }

    /// Whether there may be arguments for which it has no value.
    pub fn can_fail(&self) -> bool {
        self.0.can_fail
    }

    /// Whether it is NULL whenever an argument is.
    pub fn is_strict(&self) -> bool {
        self.0.is_strict
    }

    /// Roughly how many nanoseconds a call takes, if its longest argument has a [payload](Value::payload) of
    /// this many bytes.
    pub fn cost(&self, bytes: f64) -> f64 {
        match (&self.0.body, self.0.role) {
            (Body::Double(_), _) => 8.0,
            (_, Role::Regex) => 50.0 + 1.5 * bytes,
            _ => 25.0 + 0.5 * bytes,
        }
    }

    pub(crate) fn role(&self) -> Role {
        self.0.role
    }

    pub(crate) fn around(&self) -> &[String] {
        &self.0.around
    }

    /// Its value for one row.
    pub fn apply<'a>(&self, arguments: &'a [Value<'a>]) -> Result<Value<'a>, EvalError> {
        if self.0.is_strict && arguments.iter().any(|value| matches!(value, Value::Null)) {
            return Ok(Value::Null);
        }
        match (&self.0.body, arguments) {
            (Body::Values(body), _) => body(arguments),
            (Body::Double(body), &[Value::Double(x)]) => Ok(body(x).into()),
            (Body::Double(body), &[Value::BigInt(n)]) => Ok(body(n as f64).into()),
            (Body::Double(_), _) => Ok(Value::Null),
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.0.around == other.0.around && self.0.result == other.0.result
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.around.join("_"), self.0.result)
    }
}

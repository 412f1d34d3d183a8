//! The table of built-in functions: which arguments each takes, and how a call becomes a [`Function`].

use super::{Body, Definition, Function, Outcome, Role, density, maths, regex, signal, text, time};
use crate::{DataType, SigSeg, Value};

/// What a function takes in one place.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Parameter {
    /// Any expression of this type. A BIGINT will do for a DOUBLE.
    Of(DataType),
    /// Constant text, such as a pattern or a unit.
    Word,
    /// An `INTERVAL`.
    Interval,
}

pub(super) const BIGINT: Parameter = Parameter::Of(DataType::BigInt);
pub(super) const DOUBLE: Parameter = Parameter::Of(DataType::Double);
pub(super) const SIGNAL: Parameter = Parameter::Of(DataType::Signal);
pub(super) const TEXT: Parameter = Parameter::Of(DataType::Text);
pub(super) const TIMESTAMP: Parameter = Parameter::Of(DataType::Timestamp);

/// The arguments of a call that are known when it is bound, each kind in its order.
#[derive(Default)]
pub(crate) struct Constants {
    pub(crate) words: Vec<String>,
    pub(crate) intervals: Vec<i64>,
}

/// The type and the body that some constants call for, or what is wrong with them.
pub(super) type Prepared = Result<(DataType, Body), String>;

type Plain = for<'a> fn(&'a [Value<'a>]) -> Outcome<'a>;

#[derive(Clone, Copy)]
enum Make {
    Double(fn(f64) -> f64),
    Plain(DataType, Plain),
    Prepare(fn(&Constants) -> Prepared),
}

/// One way to call a function. Every form is strict.
#[derive(Clone, Copy)]
pub(crate) struct Form {
    /// Separated by spaces. The first is its own.
    names: &'static str,
    pub(crate) parameters: &'static [Parameter],
    /// How many of the last parameters can be left out.
    pub(crate) optional: usize,
    can_fail: bool,
    make: Make,
}

impl Form {
    pub(super) const fn new(
        names: &'static str,
        parameters: &'static [Parameter],
        result: DataType,
        body: Plain,
    ) -> Self {
        Self { names, parameters, optional: 0, can_fail: false, make: Make::Plain(result, body) }
    }

    pub(super) const fn double(names: &'static str, body: fn(f64) -> f64) -> Self {
        Self {
            names,
            parameters: &[DOUBLE],
            optional: 0,
            can_fail: false,
            make: Make::Double(body),
        }
    }

    pub(super) const fn prepared(
        names: &'static str,
        parameters: &'static [Parameter],
        prepare: fn(&Constants) -> Prepared,
    ) -> Self {
        Self { names, parameters, optional: 0, can_fail: false, make: Make::Prepare(prepare) }
    }

    pub(super) const fn optional(self, optional: usize) -> Self {
        Self { optional, ..self }
    }

    pub(super) const fn fallible(self) -> Self {
        Self { can_fail: true, ..self }
    }

    pub(crate) fn name(&self) -> &'static str {
        self.names.split(' ').next().unwrap_or_default()
    }

    /// The function for these constants, which is written with `around`.
    pub(crate) fn function(
        &self,
        around: Vec<String>,
        constants: &Constants,
    ) -> Result<Function, String> {
        let (result, body) = match self.make {
            Make::Double(body) => (DataType::Double, Body::Double(body)),
            Make::Plain(result, body) => (result, Body::new(body)),
            Make::Prepare(prepare) => prepare(constants)?,
        };
        let role = if self.names.starts_with(regex::PREFIX) { Role::Regex } else { Role::Plain };
        let plain = Definition::new(around, result, body);
        Ok(Definition { can_fail: self.can_fail, role, ..plain }.into())
    }
}

/// The functions that no [`Form`] describes, which the binder knows one by one.
const SPECIAL: &str = "cast try_cast extract coalesce ifnull nullif if greatest least concat \
    concat_ws mod key_hash";

fn all() -> impl Iterator<Item = &'static Form> + Clone {
    [text::FORMS, regex::FORMS, maths::FORMS, time::FORMS, signal::FORMS, density::FORMS]
        .into_iter()
        .flatten()
}

/// The forms with this name. A call takes the first that fits.
pub(crate) fn forms(name: &str) -> impl Iterator<Item = &'static Form> + Clone {
    all().filter(move |form| form.names.split(' ').any(|own| own == name))
}

/// The names of all built-in scalar functions, some more than once.
pub(crate) fn names<'a>() -> impl Iterator<Item = &'a str> + Clone {
    all().flat_map(|form| form.names.split(' ')).chain(SPECIAL.split(' ')).map(|name| name as _)
}

/// The arguments of a body. Binding has checked their number and types, and none is NULL.
pub(super) trait Arguments {
    fn text(&self, place: usize) -> &str;
    /// A BIGINT, or the nanoseconds of a TIMESTAMP. Absent if it was left out.
    fn optional(&self, place: usize) -> Option<i64>;
    fn double(&self, place: usize) -> f64;
    fn signal(&self, place: usize) -> SigSeg;

    fn integer(&self, place: usize) -> i64 {
        self.optional(place).unwrap_or_default()
    }
}

impl Arguments for [Value<'_>] {
    fn text(&self, place: usize) -> &str {
        if let Some(Value::Text(text)) = self.get(place) { text } else { "" }
    }

    fn optional(&self, place: usize) -> Option<i64> {
        match self.get(place)? {
            Value::BigInt(n) => Some(*n),
            Value::Timestamp(t) => Some(t.as_nanos()),
            _ => None,
        }
    }

    fn double(&self, place: usize) -> f64 {
        if let Some(&Value::Double(x)) = self.get(place) { x } else { self.integer(place) as f64 }
    }

    fn signal(&self, place: usize) -> SigSeg {
        if let Some(Value::Signal(it)) = self.get(place) {
            it.clone()
        } else {
            SigSeg::placeholder()
        }
    }
}

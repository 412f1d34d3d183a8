//! What the operators mean on single values. Constant folding and the engine both use these, so a
//! constant means what a column of that value would.

use std::{cmp::Ordering, sync::Arc};

use super::{Arithmetic, Comparison};
use crate::{
    Value,
    function::{MAX_ROOM, MAX_TEXT_GROWTH},
    ordinal_of_double,
};

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EvalError {
    /// The result does not fit a `BIGINT`.
    #[error("integer overflow")]
    Overflow,
    /// A `BIGINT` was divided by zero.
    #[error("division by zero")]
    DivisionByZero,
    /// The result is not a time that a `TIMESTAMP` can hold.
    #[error("a time outside the years 1678 to 2261")]
    TimeOverflow,
    /// One text would be too long.
    #[error("text that grows by more than {MAX_TEXT_GROWTH} bytes")]
    TextTooLong,
    /// The texts or signals of a batch would be too long together. Fewer rows at a time may succeed.
    #[error("more than {MAX_ROOM} bytes of computed text or samples at once")]
    TooMuchText,
    /// A function refused its arguments, for this reason.
    #[error("{0}")]
    Invalid(Arc<str>),
}

impl EvalError {
    pub(crate) fn invalid(why: impl Into<Arc<str>>) -> Self {
        Self::Invalid(why.into())
    }
}

impl Comparison {
    /// Whether it holds between operands in this order.
    #[inline]
    pub fn accepts(self, ordering: Ordering) -> bool {
        match self {
            Self::Eq => ordering.is_eq(),
            Self::NotEq => ordering.is_ne(),
            Self::Lt => ordering.is_lt(),
            Self::LtEq => ordering.is_le(),
            Self::Gt => ordering.is_gt(),
            Self::GtEq => ordering.is_ge(),
        }
    }
}

impl Arithmetic {
    /// Division truncates towards zero, and a remainder has the sign of `x`.
    #[inline]
    pub fn on_bigints(self, x: i64, y: i64) -> Result<i64, EvalError> {
        match self {
            Self::Divide | Self::Remainder if y == 0 => return Err(EvalError::DivisionByZero),
            Self::Add => x.checked_add(y),
            Self::Subtract => x.checked_sub(y),
            Self::Multiply => x.checked_mul(y),
            Self::Divide => x.checked_div(y),
            // The least integer divided by -1 overflows, but leaves a remainder of 0 all the same.
            Self::Remainder => Some(x.wrapping_rem(y)),
        }
        .ok_or(EvalError::Overflow)
    }

    /// As IEEE 754 says, so it never fails.
    #[inline]
    pub fn on_doubles(self, x: f64, y: f64) -> f64 {
        match self {
            Self::Add => x + y,
            Self::Subtract => x - y,
            Self::Multiply => x * y,
            Self::Divide => x / y,
            Self::Remainder => x % y,
        }
    }
}

/// Compares without rounding either number. NaN is above every integer.
#[inline]
pub fn compare_bigint_with_double(n: i64, x: f64) -> Ordering {
    match (n as f64).partial_cmp(&x) {
        // Rounding keeps order, so only a tie is in doubt; and then `x` is a whole number.
        Some(Ordering::Equal) => i128::from(n).cmp(&(x as i128)),
        Some(ordering) => ordering,
        None => Ordering::Less,
    }
}

/// SQL's order, if the values are comparable and neither is NULL.
pub(crate) fn compare_values(x: &Value<'_>, y: &Value<'_>) -> Option<Ordering> {
    Some(match (x, y) {
        (Value::BigInt(x), Value::BigInt(y)) => x.cmp(y),
        (Value::BigInt(x), Value::Double(y)) => compare_bigint_with_double(*x, *y),
        (Value::Double(x), Value::BigInt(y)) => compare_bigint_with_double(*y, *x).reverse(),
        (Value::Double(x), Value::Double(y)) => ordinal_of_double(*x).cmp(&ordinal_of_double(*y)),
        (Value::Text(x), Value::Text(y)) => x.cmp(y),
        (Value::Boolean(x), Value::Boolean(y)) => x.cmp(y),
        (Value::Timestamp(x), Value::Timestamp(y)) => x.cmp(y),
        _ => return None,
    })
}

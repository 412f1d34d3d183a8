//! The rules of types.

use sqlparser::tokenizer::Span;

use crate::{
    DataType::{self, BigInt, Double, Text, Timestamp},
    Expr, Value,
    sql::{SqlError, literal, names, print::Literal},
};

/// An expression with its type and its place in the SQL.
#[derive(Clone)]
pub(in crate::sql) struct Typed {
    pub(in crate::sql) expr: Expr,
    /// A bare NULL has none, and fits anywhere.
    pub(in crate::sql) data_type: Option<DataType>,
    pub(in crate::sql) place: Span,
}

impl Typed {
    pub(super) fn constant(value: Value<'static>, place: Span) -> Self {
        Self { data_type: value.data_type(), expr: Expr::Literal(value), place }
    }

    pub(super) fn boolean(expr: Expr, place: Span) -> Self {
        Self { expr, data_type: Some(DataType::Boolean), place }
    }

    /// The expression, if it has one of the types that `user` needs.
    pub(super) fn expect(self, types: &[DataType], user: &str) -> Result<Expr, SqlError> {
        match self.data_type {
            Some(found) if !types.contains(&found) => {
                let types: Vec<_> = types.iter().map(DataType::to_string).collect();
                let message = format!("{user} needs {}, but this is {found}", types.join(" or "));
                Err(SqlError::new(self.place, message))
            }
            _ => Ok(self.expr),
        }
    }

    /// Makes this comparable with `other`. Text in quotes can stand for what has no constants of its
    /// own: an instant, NaN or an infinity.
    pub(super) fn coerce(self, other: Option<DataType>) -> Result<Self, SqlError> {
        let Expr::Literal(Value::Text(text)) = &self.expr else { return Ok(self) };
        let value = match other {
            Some(Timestamp) => literal::typed(Timestamp, text, self.place)?,
            Some(Double) => match literal::double(text) {
                Some(x) if !x.is_finite() => x.into(),
                _ => return Ok(self),
            },
            _ => return Ok(self),
        };
        Ok(Self::constant(value, self.place))
    }

    /// The expression, as a DOUBLE if that is wanted of a BIGINT.
    pub(super) fn widened(self, wanted: DataType) -> Expr {
        match (self.data_type, wanted) {
            (Some(BigInt), Double) => self.expr.to_double(),
            _ => self.expr,
        }
    }

    /// As a value of just this type, which `user` needs. A BIGINT can become a DOUBLE.
    pub(super) fn convert(self, wanted: DataType, user: &str) -> Result<Self, SqlError> {
        let place = self.place;
        let expr = match self.coerce(Some(wanted))? {
            x if x.data_type == Some(BigInt) && wanted == Double => x.expr.to_double(),
            x => x.expect(&[wanted], user)?,
        };
        Ok(Self { expr, data_type: Some(wanted), place })
    }

    /// Refuses what has no order of its values.
    pub(super) fn check_ordered(&self) -> Result<(), SqlError> {
        if self.data_type == Some(DataType::Signal) {
            return Err(SqlError::new(self.place, "signals cannot be compared")
                .hint("use something of the signal, such as rms(x) or signal_start(x)"));
        }
        Ok(())
    }

    pub(super) fn check_comparable(&self, other: &Self) -> Result<(), SqlError> {
        self.check_ordered().and(other.check_ordered())?;
        let (Some(left), Some(right)) = (self.data_type, other.data_type) else { return Ok(()) };
        if left == right || matches!((left, right), (BigInt, Double) | (Double, BigInt)) {
            return Ok(());
        }
        let message = format!("cannot compare {left} with {right}");
        let error = SqlError::new(self.place.union(&other.place), message);
        Err(match other.respelled(left).or_else(|| self.respelled(right)) {
            Some(hint) => error.hint(hint),
            None => error,
        })
    }

    /// How this constant would be written as a value of the `wanted` type.
    fn respelled(&self, wanted: DataType) -> Option<String> {
        let Expr::Literal(value) = &self.expr else { return None };
        match (value, wanted) {
            (_, Timestamp) => Some("write a time as '2024-03-01 17:36:00'".into()),
            (_, Text) => Some(quote_hint(&value.to_string())),
            (Value::Text(text), _) => {
                let value = literal::typed(wanted, text, self.place).ok()?;
                Some(format!("write it without quotes: {}", Literal(&value)))
            }
            _ => None,
        }
    }
}

pub(super) fn quote_hint(text: &str) -> String {
    format!("text goes in single quotes: {}", Literal(&names::clipped(text).into()))
}

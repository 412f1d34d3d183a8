//! `CASE`, and the other expressions that choose among values or tell NULL from them.

use sqlparser::{
    ast::{self, Expr as Syntax},
    tokenizer::Span,
};

use super::{
    BOOLEAN, Binder, Typed,
    call::{NULL, apply},
    compare,
};
use crate::{
    Comparison,
    DataType::{self, BigInt, Double, Text},
    Expr,
    function::compare::{extreme, is_distinct, null_if},
    sql::{SqlError, fold},
};

impl Binder<'_> {
    /// `CASE x WHEN a …` is `CASE WHEN x = a …`.
    pub(super) fn case(
        &mut self,
        operand: Option<&Syntax>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&Syntax>,
        place: Span,
    ) -> Result<Typed, SqlError> {
        let operand = operand.map(|operand| self.bind(operand)).transpose()?;
        let (mut conditions, mut results) = (Vec::new(), Vec::new());
        for ast::CaseWhen { condition, result } in branches {
            let condition = match &operand {
                Some(x) => compare(Comparison::Eq, self.copy(x)?, self.bind_beside(x, condition)?)?,
                None => self.bind(condition)?,
            };
            conditions.push(condition.expect(BOOLEAN, "WHEN")?);
            results.push(self.bind(result)?);
        }
        results.extend(otherwise.map(|otherwise| self.bind(otherwise)).transpose()?);
        choose(conditions, results, place)
    }

    pub(super) fn if_else(
        &mut self,
        when: &Syntax,
        then: &Syntax,
        otherwise: &Syntax,
        place: Span,
    ) -> Result<Typed, SqlError> {
        let condition = self.bind(when)?.expect(BOOLEAN, "`if`")?;
        choose(vec![condition], self.bind_all(&[then, otherwise])?, place)
    }

    pub(super) fn coalesce(&mut self, all: &[&Syntax], place: Span) -> Result<Typed, SqlError> {
        let (operands, data_type) = unify(self.bind_all(all)?)?;
        let expr = data_type.map_or(NULL, |data_type| fold::coalesce(operands, data_type));
        Ok(Typed { expr, data_type, place })
    }

    pub(super) fn extreme(
        &mut self,
        greatest: bool,
        all: &[&Syntax],
        place: Span,
    ) -> Result<Typed, SqlError> {
        let operands = self.bind_all(all)?;
        operands.iter().try_for_each(Typed::check_ordered)?;
        match unify(operands)? {
            (operands, Some(data_type)) => {
                apply(extreme(greatest, all.len(), data_type), operands, place)
            }
            (_, None) => Ok(Typed { expr: NULL, data_type: None, place }),
        }
    }

    pub(super) fn null_if(
        &mut self,
        x: &Syntax,
        y: &Syntax,
        place: Span,
    ) -> Result<Typed, SqlError> {
        let (x, y) = self.comparable(x, y)?;
        match x.data_type {
            Some(data_type) if x.expr != NULL => {
                apply(null_if(data_type), vec![x.expr, y.expr], place)
            }
            _ => Ok(x),
        }
    }

    pub(super) fn is_distinct(&mut self, x: &Syntax, y: &Syntax) -> Result<Typed, SqlError> {
        let (x, y) = self.comparable(x, y)?;
        let place = x.place.union(&y.place);
        apply(is_distinct(), vec![x.expr, y.expr], place)
    }

    fn comparable(&mut self, x: &Syntax, y: &Syntax) -> Result<(Typed, Typed), SqlError> {
        let x = self.bind(x)?;
        let y = self.bind_beside(&x, y)?.coerce(x.data_type)?;
        let x = x.coerce(y.data_type)?;
        x.check_comparable(&y)?;
        Ok((x, y))
    }
}

/// A result after those of the conditions is the `ELSE`.
fn choose(conditions: Vec<Expr>, results: Vec<Typed>, place: Span) -> Result<Typed, SqlError> {
    let (results, data_type) = unify(results)?;
    let mut results = results.into_iter();
    let branches = conditions.into_iter().zip(&mut results).collect();
    let otherwise = results.next().unwrap_or(NULL);
    let expr = data_type.map_or(NULL, |data_type| fold::case(branches, otherwise, data_type));
    Ok(Typed { expr, data_type, place })
}

/// Brings values to one type, which they lack if all are bare NULLs.
fn unify(values: Vec<Typed>) -> Result<(Vec<Expr>, Option<DataType>), SqlError> {
    // A BIGINT can become a DOUBLE, and text in quotes a time.
    let strength = |data_type: &DataType| match data_type {
        Text => 0,
        BigInt => 1,
        _ => 2,
    };
    let Some(common) = values.iter().rev().filter_map(|x| x.data_type).max_by_key(strength) else {
        return Ok((vec![NULL; values.len()], None));
    };
    let exprs = values.into_iter().map(|x| {
        let x = x.coerce(Some(common))?;
        match x.data_type {
            Some(found) if found != common && (found, common) != (BigInt, Double) => Err(
                SqlError::new(x.place, format!("this is {found}, but another choice is {common}"))
                    .hint("all need one type; convert with CAST(… AS type)"),
            ),
            _ => Ok(x.widened(common)),
        }
    });
    Ok((exprs.collect::<Result<_, _>>()?, Some(common)))
}

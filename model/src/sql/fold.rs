//! Constructors of expressions that fold constants, so that `n > 2 + 3` is as exact as `n > 5`.
//!
//! They take operands whose types have been checked. What they build is a fixed point: built again
//! from its own parts, it comes out the same.

use crate::{Arithmetic, Comparison, EvalError, Expr, Pattern, Value, expr::compare_values};

const NULL: Expr = Expr::Literal(Value::Null);

pub(super) fn and(operands: impl IntoIterator<Item = Expr>) -> Expr {
    connect(operands, false)
}

pub(super) fn or(operands: impl IntoIterator<Item = Expr>) -> Expr {
    connect(operands, true)
}

/// One operand that is `decisive` decides the whole: FALSE for `AND`, TRUE for `OR`.
fn connect(operands: impl IntoIterator<Item = Expr>, decisive: bool) -> Expr {
    let mut kept = Vec::new();
    for operand in operands {
        match operand {
            Expr::Literal(Value::Boolean(b)) if b == decisive => return operand,
            Expr::Literal(Value::Boolean(_)) => {}
            Expr::And(inner) if !decisive => kept.extend(inner),
            Expr::Or(inner) if decisive => kept.extend(inner),
            _ => kept.push(operand),
        }
    }
    match kept.len() {
        0 => Expr::Literal((!decisive).into()),
        1 => kept.remove(0),
        _ if kept.iter().all(|operand| *operand == NULL) => NULL,
        _ if decisive => Expr::Or(kept),
        _ => Expr::And(kept),
    }
}

pub(super) fn not(x: Expr) -> Expr {
    match x {
        Expr::Literal(Value::Null) => NULL,
        Expr::Literal(Value::Boolean(b)) => Expr::Literal((!b).into()),
        Expr::Not(inner) => *inner,
        _ => Expr::Not(x.into()),
    }
}

pub(super) fn not_if(negated: bool, x: Expr) -> Expr {
    if negated { not(x) } else { x }
}

pub(super) fn is_null(x: Expr) -> Expr {
    match x {
        Expr::Literal(value) => Expr::Literal((value == Value::Null).into()),
        // These are NULL just where their operand is, which keeps `(n > 1) IS TRUE` exact.
        Expr::Not(x) | Expr::Like(x, _) => is_null(*x),
        Expr::Compare(_, x, y) if matches!(*y, Expr::Literal(_)) => is_null(*x),
        Expr::Compare(_, x, y) if matches!(*x, Expr::Literal(_)) => is_null(*y),
        Expr::In(x, values) if !values.contains(&Value::Null) => is_null(*x),
        _ => Expr::IsNull(x.into()),
    }
}

pub(super) fn compare(op: Comparison, x: Expr, y: Expr) -> Expr {
    match (&x, &y) {
        (Expr::Literal(x), Expr::Literal(y)) => {
            Expr::Literal(compare_values(x, y).map(|ordering| op.accepts(ordering)).into())
        }
        _ if x == NULL || y == NULL => NULL,
        _ => Expr::Compare(op, x.into(), y.into()),
    }
}

pub(super) fn like(x: Expr, pattern: String) -> Expr {
    match x {
        Expr::Literal(Value::Null) => NULL,
        Expr::Literal(Value::Text(text)) => {
            Expr::Literal(Pattern::new(&pattern).matches(&text).into())
        }
        _ => Expr::Like(x.into(), pattern),
    }
}

pub(super) fn arithmetic(op: Arithmetic, x: Expr, y: Expr) -> Result<Expr, EvalError> {
    use Value::{BigInt, Double};
    let (Expr::Literal(a), Expr::Literal(b)) = (&x, &y) else {
        let is_null = x == NULL || y == NULL;
        return Ok(if is_null { NULL } else { Expr::Arithmetic(op, x.into(), y.into()) });
    };
    Ok(Expr::Literal(match (a, b) {
        (&BigInt(a), &BigInt(b)) => BigInt(op.on_bigints(a, b)?),
        (&BigInt(a), &Double(b)) => Double(op.on_doubles(a as f64, b)),
        (&Double(a), &BigInt(b)) => Double(op.on_doubles(a, b as f64)),
        (&Double(a), &Double(b)) => Double(op.on_doubles(a, b)),
        _ => Value::Null,
    }))
}

pub(super) fn negate(x: Expr) -> Result<Expr, EvalError> {
    Ok(match x {
        Expr::Literal(Value::Null) => NULL,
        Expr::Literal(Value::BigInt(n)) => {
            Expr::Literal(n.checked_neg().ok_or(EvalError::Overflow)?.into())
        }
        Expr::Literal(Value::Double(x)) => Expr::Literal((-x).into()),
        _ => Expr::Negate(x.into()),
    })
}

//! Scalar expressions, bound to the columns of a table and checked for types.

use crate::Value;

/// An expression over one row, under SQL's three-valued logic.
///
/// The operands of a comparison have the same type, or are both numbers, which compare exactly.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// The column with this index.
    Column(usize),
    /// A constant.
    Literal(Value<'static>),
    /// All hold. With no operands, TRUE.
    And(Vec<Expr>),
    /// One holds. With no operands, FALSE.
    Or(Vec<Expr>),
    /// `NOT x`
    Not(Box<Expr>),
    /// `x IS NULL`
    IsNull(Box<Expr>),
    /// `x < y` and the like. `BETWEEN` is bound to two of these.
    Compare(Comparison, Box<Expr>, Box<Expr>),
    /// `x IN (1, 2)`, for constants, of which some may be NULL.
    In(Box<Expr>, Vec<Value<'static>>),
    /// `x LIKE 'pattern'`. A backslash in the pattern escapes the character after it.
    Like(Box<Expr>, String),
    /// `x + y` and the like, on numbers: BIGINT if both are, else DOUBLE.
    Arithmetic(Arithmetic, Box<Expr>, Box<Expr>),
    /// `-x`
    Negate(Box<Expr>),
}

/// How two values are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// `=`
    Eq,
    /// `<>`
    NotEq,
    /// `<`
    Lt,
    /// `<=`
    LtEq,
    /// `>`
    Gt,
    /// `>=`
    GtEq,
}

/// How two numbers are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`
    Divide,
    /// `%`
    Remainder,
}

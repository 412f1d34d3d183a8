//! Scalar expressions, bound to the columns of a table and checked for types.

mod pattern;
mod rewrite;
mod scalar;

pub use pattern::Pattern;
pub(crate) use scalar::compare_values;
pub use scalar::{EvalError, compare_bigint_with_double};

use crate::{DataType, Function, Value};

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
    /// `CASE`. A row evaluates the conditions up to the first that is TRUE, and only that result.
    Case {
        /// Each condition with its result.
        branches: Vec<(Expr, Expr)>,
        /// `ELSE`, or NULL.
        otherwise: Box<Expr>,
        /// The type of every result.
        data_type: DataType,
    },
    /// The first operand that is not NULL. Those after it are not evaluated. All have this type.
    Coalesce(Vec<Expr>, DataType),
    /// A TIMESTAMP plus this many nanoseconds.
    Shift(Box<Expr>, i64),
    /// A scalar function or a cast.
    Call(Function, Vec<Expr>),
}

impl Expr {
    /// The columns that it reads, ascending.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns = Vec::new();
        let mut pending = vec![self];
        while let Some(expr) = pending.pop() {
            if let Self::Column(column) = expr {
                columns.push(*column);
            }
            pending.extend(expr.operands());
        }
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// The number of operators on the longest path to a column or constant.
    pub fn depth(&self) -> usize {
        self.operands().map(|operand| 1 + operand.depth()).max().unwrap_or(0)
    }

    /// The expressions that it is made of.
    pub fn operands(&self) -> impl Iterator<Item = &Self> {
        let pairs = if let Self::Case { branches, .. } = self { &branches[..] } else { &[] };
        let (list, last): (&[Self], Option<&Self>) = match self {
            Self::Column(_) | Self::Literal(_) => (&[], None),
            Self::And(operands) | Self::Or(operands) => (operands, None),
            Self::Not(x) | Self::IsNull(x) | Self::Negate(x) => (&[], Some(x)),
            Self::Coalesce(operands, _) | Self::Call(_, operands) => (operands, None),
            Self::In(x, _) | Self::Like(x, _) | Self::Shift(x, _) => (&[], Some(x)),
            Self::Case { otherwise, .. } => (&[], Some(otherwise)),
            Self::Compare(_, x, y) | Self::Arithmetic(_, x, y) => {
                (std::slice::from_ref(x), Some(y))
            }
        };
        pairs.iter().flat_map(|(when, then)| [when, then]).chain(list).chain(last)
    }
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

impl Comparison {
    /// The one that says the same with the operands swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Eq | Self::NotEq => self,
            Self::Lt => Self::Gt,
            Self::LtEq => Self::GtEq,
            Self::Gt => Self::Lt,
            Self::GtEq => Self::LtEq,
        }
    }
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

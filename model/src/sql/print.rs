//! Expressions as SQL, with only the parentheses and quotes that they need.

use std::fmt::{self, Display, Formatter};

use super::{interval::Interval, names};
use crate::{Arithmetic, Comparison, Expr, Field, Table, Value};

impl Expr {
    /// The expression as plain SQL over the columns of `table`.
    pub fn sql<'a>(&'a self, table: &'a Table) -> impl Display + 'a {
        self.sql_over(&table.columns)
    }

    /// The expression as plain SQL over these columns.
    pub fn sql_over<'a>(&'a self, columns: &'a [Field]) -> impl Display + 'a {
        Sql { expr: self, columns, context: Precedence::Or }
    }
}

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Or,
    And,
    Not,
    /// Comparisons, `IS`, `IN` and `LIKE`. Dialects rank these differently, so they never chain.
    Predicate,
    Sum,
    Product,
    Sign,
    Atom,
}

impl Precedence {
    fn of(expr: &Expr) -> Self {
        match expr {
            Expr::And(operands) | Expr::Or(operands) if operands.is_empty() => Self::Atom,
            Expr::Or(_) => Self::Or,
            Expr::And(_) => Self::And,
            Expr::Not(x) if !has_own_not(x) => Self::Not,
            Expr::Not(_) | Expr::IsNull(_) | Expr::Compare(..) | Expr::In(..) | Expr::Like(..) => {
                Self::Predicate
            }
            Expr::Arithmetic(Arithmetic::Add | Arithmetic::Subtract, ..) | Expr::Shift(..) => {
                Self::Sum
            }
            Expr::Arithmetic(..) => Self::Product,
            // A constant may start with a minus, and two of those would start a comment.
            Expr::Negate(_) | Expr::Literal(_) => Self::Sign,
            Expr::Column(_) | Expr::Case { .. } | Expr::Coalesce(..) | Expr::Call(..) => Self::Atom,
        }
    }
}

/// Whether the negation is written inside, as in `x NOT IN (…)`.
fn has_own_not(expr: &Expr) -> bool {
    matches!(expr, Expr::IsNull(_) | Expr::In(..) | Expr::Like(..))
}

#[derive(Clone, Copy)]
struct Sql<'a> {
    expr: &'a Expr,
    columns: &'a [Field],
    /// The loosest operator that can stand here without parentheses.
    context: Precedence,
}

impl Display for Sql<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        use Precedence::*;
        let sql = |expr, context| Sql { expr, context, ..*self };
        let precedence = Precedence::of(self.expr);
        if precedence < self.context {
            return write!(f, "({})", sql(self.expr, Or));
        }
        let (expr, not) = match self.expr {
            Expr::Not(x) if has_own_not(x) => (&**x, "NOT "),
            expr => (expr, ""),
        };
        match expr {
            Expr::Column(column) => f.write_str(&names::quoted(&self.columns[*column].name)),
            Expr::Literal(value) => Literal(value).fmt(f),
            Expr::And(operands) if operands.is_empty() => f.write_str("TRUE"),
            Expr::Or(operands) if operands.is_empty() => f.write_str("FALSE"),
            Expr::And(operands) => join(f, " AND ", operands.iter().map(|x| sql(x, And))),
            Expr::Or(operands) => join(f, " OR ", operands.iter().map(|x| sql(x, Or))),
            // `NOT a = b` is right, but is misread too easily.
            Expr::Not(x) => write!(f, "NOT {}", sql(x, Sum)),
            Expr::IsNull(x) => write!(f, "{} IS {not}NULL", sql(x, Sum)),
            Expr::Compare(op, x, y) => write!(f, "{} {op} {}", sql(x, Sum), sql(y, Sum)),
            Expr::In(x, values) => {
                write!(f, "{} {not}IN (", sql(x, Sum))?;
                join(f, ", ", values.iter().map(Literal))?;
                f.write_str(")")
            }
            Expr::Like(x, pattern) => {
                write!(f, "{} {not}LIKE {}", sql(x, Sum), Literal(&pattern.into()))
            }
            Expr::Arithmetic(op, x, y) => {
                let tighter = if precedence == Sum { Product } else { Sign };
                write!(f, "{} {op} {}", sql(x, precedence), sql(y, tighter))
            }
            Expr::Negate(x) => write!(f, "-{}", sql(x, Atom)),
            Expr::Shift(x, nanos) => match nanos.checked_neg() {
                Some(back @ 1..) => write!(f, "{} - {}", sql(x, Sum), Interval(back)),
                _ => write!(f, "{} + {}", sql(x, Sum), Interval(*nanos)),
            },
            Expr::Case { branches, otherwise, .. } => {
                f.write_str("CASE")?;
                for (when, then) in branches {
                    write!(f, " WHEN {} THEN {}", sql(when, Or), sql(then, Or))?;
                }
                match **otherwise {
                    Expr::Literal(Value::Null) => f.write_str(" END"),
                    _ => write!(f, " ELSE {} END", sql(otherwise, Or)),
                }
            }
            Expr::Coalesce(operands, _) => {
                f.write_str("coalesce(")?;
                join(f, ", ", operands.iter().map(|x| sql(x, Or)))?;
                f.write_str(")")
            }
            Expr::Call(function, arguments) => {
                // An operator, such as `||`, is written between its operands, all in parentheses.
                let is_operator = function.around().first().is_some_and(|start| start == "(");
                let context = if is_operator { Sign } else { Or };
                let mut arguments = arguments.iter();
                function.around().iter().try_for_each(|text| {
                    f.write_str(text)?;
                    arguments.next().map_or(Ok(()), |x| sql(x, context).fmt(f))
                })
            }
        }
    }
}

fn join(
    f: &mut Formatter<'_>,
    separator: &str,
    items: impl Iterator<Item: Display>,
) -> fmt::Result {
    items.enumerate().try_for_each(|(index, item)| {
        write!(f, "{}{item}", if index == 0 { "" } else { separator })
    })
}

/// A constant as SQL.
pub(super) struct Literal<'a>(pub(super) &'a Value<'a>);

impl Display for Literal<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::Text(text) => write!(f, "'{}'", text.replace('\'', "''")),
            Value::Boolean(b) => f.write_str(if *b { "TRUE" } else { "FALSE" }),
            Value::Timestamp(t) => write!(f, "TIMESTAMP '{t}'"),
            Value::Double(x) if !x.is_finite() => write!(f, "DOUBLE '{}'", self.0),
            Value::Null | Value::BigInt(_) | Value::Double(_) | Value::Signal(_) => self.0.fmt(f),
        }
    }
}

/// A text as a constant of SQL.
pub fn quoted_text(text: &str) -> String {
    Literal(&text.into()).to_string()
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Eq => "=",
            Self::NotEq => "<>",
            Self::Lt => "<",
            Self::LtEq => "<=",
            Self::Gt => ">",
            Self::GtEq => ">=",
        })
    }
}

impl Display for Arithmetic {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        })
    }
}

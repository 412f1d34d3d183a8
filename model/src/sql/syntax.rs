//! A query as it was written. It holds only what is supported, so nothing can be overlooked.

use sqlparser::{
    ast::{Expr, Ident, OrderByExpr},
    tokenizer::Span,
};

use crate::{
    Timestamp,
    plan::{JoinKind, Operator, Relief, Unit},
};

pub(super) struct Query {
    pub(super) with: Vec<(Alias, Query)>,
    pub(super) body: Body,
    pub(super) order: Vec<OrderByExpr>,
    pub(super) limit: Option<u64>,
    pub(super) offset: u64,
    /// Where `ORDER BY`, `LIMIT` and `OFFSET` start, if there are any.
    pub(super) tail: Option<Span>,
    /// Only the outermost can have one.
    pub(super) relief: Option<Relief>,
}

impl Query {
    /// Its `SELECT`, table and alias, if it has no more than those and `WHERE`.
    pub(super) fn plain(&self) -> Option<(&Select, &Ident, Option<&Ident>)> {
        if let Self { with, body: Body::Select(select), tail: None, relief: None, .. } = self
            && let Select {
                distinct: false, group: None, having: None, qualify: None, from, ..
            } = &**select
            && let From::Factor(factor) = from
            && let Factor {
                rows: Rows::Named(name),
                function: None,
                bracket: None,
                as_of: None,
                alias,
                ..
            } = &**factor
            && with.is_empty()
            && alias.iter().all(|alias| alias.columns.is_empty())
        {
            return Some((select, name, alias.as_ref().map(|alias| &alias.name)));
        }
        None
    }
}

pub(super) enum Body {
    Select(Box<Select>),
    /// In parentheses.
    Nested(Box<Query>),
    /// A set operation.
    Combine {
        operator: Operator,
        all: bool,
        place: Span,
        sides: Box<[Body; 2]>,
    },
}

pub(super) struct Select {
    /// That of the word `SELECT`.
    pub(super) place: Span,
    pub(super) distinct: bool,
    pub(super) items: Vec<Item>,
    pub(super) from: From,
    pub(super) filter: Option<Expr>,
    pub(super) group: Option<Group>,
    pub(super) having: Option<Expr>,
    pub(super) qualify: Option<Expr>,
}

pub(super) enum Item {
    /// `*` or `t.*`
    Star(Option<Ident>, Span),
    Expr(Box<Expr>, Option<Ident>),
}

pub(super) enum Group {
    All,
    By(Vec<Expr>),
}

pub(super) struct Alias {
    pub(super) name: Ident,
    /// New names for the first columns.
    pub(super) columns: Vec<Ident>,
}

pub(super) enum From {
    Factor(Box<Factor>),
    Join(Box<Join>),
}

pub(super) struct Join {
    pub(super) left: From,
    pub(super) right: From,
    pub(super) kind: JoinKind,
    pub(super) constraint: Constraint,
    pub(super) place: Span,
}

pub(super) enum Constraint {
    None,
    On(Box<Expr>),
    Using(Vec<Ident>),
}

/// One of the things that are joined.
pub(super) struct Factor {
    pub(super) rows: Rows,
    /// The window function around `rows`.
    pub(super) function: Option<Function>,
    pub(super) bracket: Option<(Bracket, Span)>,
    /// `FOR SYSTEM_TIME AS OF`, with the column that holds the time.
    pub(super) as_of: Option<(ColumnName, Span)>,
    pub(super) alias: Option<Alias>,
    pub(super) place: Span,
}

/// `table.column`, or just `column`.
pub(super) type ColumnName = (Option<Ident>, Ident);

pub(super) enum Rows {
    /// A table, or a query named by `WITH`.
    Named(Ident),
    Subquery(Query),
}

/// A table function. Lengths are in nanoseconds, unless it has a unit.
pub(super) enum Function {
    Hop { time: Ident, slide: i64, size: i64 },
    Session { time: Ident, gap: i64, partition: Option<Vec<Ident>> },
    Rewindow { partition: Option<Vec<Ident>>, track: Track, slide: i64, size: i64, unit: Unit },
    Samples { time: Option<Ident>, signal: Ident },
    Sync(Box<Sync>),
}

/// The columns that hold a time, and a signal that begins there.
pub(super) struct Track {
    pub(super) time: Ident,
    pub(super) signal: Ident,
}

/// What follows the control stream in `SYNC`.
pub(super) struct Sync {
    pub(super) partition: Vec<Ident>,
    pub(super) range: [Ident; 2],
    pub(super) accept: Option<Ident>,
    /// Each with the name of its column in the result.
    pub(super) lanes: Vec<(Rows, Track, Ident)>,
    pub(super) longest: i64,
}

/// A window in brackets.
pub(super) enum Bracket {
    Range { length: i64, slide: i64 },
    Rows { partition: Vec<Ident>, count: usize },
    Latest,
    Since(Option<Timestamp>),
    Between(Timestamp, Timestamp),
}

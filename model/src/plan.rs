//! Queries as trees of relational operators, with names resolved and types checked.
//!
//! A plan says what the result is, and the engine decides how to get it. The meaning is that of PIPES
//! (Krämer and Seeger): each row is valid in an interval of event time, [windows](Window) assign the
//! intervals, and at every instant an operator's result is the relational one over the rows that are
//! valid then. Without a window, a row is valid from its event time on.
//!
//! Operators refer to the columns of their inputs by index. Only filters, projections and joins hold
//! expressions; what the others need is computed by a projection below them.

mod aggregate;
mod cadence;
mod nulls;
mod partition;
mod signal;
mod window;

use std::{sync::Arc, time::Duration};

pub use aggregate::{Accumulator, Aggregate, Call, Synopsis, UserAggregate};
pub use cadence::Cadence;
pub use partition::Partition;
pub use signal::{Rewindow, SignalOperator, Sync, Track, Unit};
pub use window::Window;

use crate::{DataType, Expr, Field, Table, Timestamp, Value};

/// A whole query.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    /// The names of the result's columns are distinct.
    pub plan: Plan,
    /// How many of the plan's columns are the result's. The rest are there to be sorted by.
    pub width: usize,
    /// `ORDER BY`
    pub order: Vec<SortKey>,
    /// `OFFSET`
    pub offset: u64,
    /// `LIMIT`
    pub limit: Option<u64>,
    /// When a subscription to it ends.
    pub lifetime: Option<Lifetime>,
    /// What it may do when it is short of memory, other than fail.
    pub relief: Option<Relief>,
}

/// `WITH (on_low_memory = …)`: how a query trades exact results for memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relief {
    /// `'shed'`: it keeps a sample of its groups or rows.
    Shed,
    /// `'shrink'`: it shortens its `RANGE` windows.
    Shrink,
}

/// How long a query stands, in event time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lifetime {
    /// `FOR`: counted from where the subscription starts.
    For(Duration),
    /// `UNTIL`: the first instant that it does not answer for.
    Until(Timestamp),
}

/// One column of an `ORDER BY`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SortKey {
    /// Which.
    pub column: usize,
    /// `DESC`
    pub descending: bool,
    /// `NULLS FIRST`
    pub nulls_first: bool,
}

impl SortKey {
    /// From the least value up, and then NULL.
    pub fn ascending(column: usize) -> Self {
        Self { column, descending: false, nulls_first: false }
    }
}

/// An operator with its inputs.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// What it does.
    pub operator: Operator,
    /// None for a scan, two for a join, a set operation or `SYNC`, and else one.
    pub inputs: Vec<Plan>,
    /// Its columns. `explain` shows their names, which may repeat.
    pub fields: Vec<Field>,
}

/// What a [`Plan`] does.
#[derive(Clone, Debug, PartialEq)]
pub enum Operator {
    /// A table's columns, and then the two of [`Plan::ORIGIN`].
    Scan(Arc<Table>),
    /// The rows on which the condition is TRUE.
    Filter(Expr),
    /// An expression for each field.
    Project(Vec<Expr>),
    /// The input's rows, which must never leave it, with other intervals.
    Window(Window),
    /// The `keys` and then the `calls`, for each group. Without keys there is one group, be it empty;
    /// without calls this is `DISTINCT`.
    Aggregate {
        /// `GROUP BY`
        keys: Vec<usize>,
        /// The aggregate functions.
        calls: Vec<Call>,
    },
    /// The left columns and then the right.
    Join {
        /// Whose unmatched rows are kept.
        kind: JoinKind,
        /// A condition on the joined columns.
        on: Expr,
        /// `FOR SYSTEM_TIME AS OF`: each left row meets the right input as it was at the time in this
        /// column. The right input is then a table under the window [`Window::latest`], and the join
        /// is inner or left.
        as_of: Option<usize>,
    },
    /// `UNION ALL` of inputs with the same types.
    Union,
    /// `EXCEPT`, likewise.
    Except {
        /// Whether duplicates count.
        all: bool,
    },
    /// `INTERSECT`, likewise.
    Intersect {
        /// Whether duplicates count.
        all: bool,
    },
    /// The input's columns, and then a function of each row's place in its partition.
    Over {
        /// What to compute.
        function: Analytic,
        /// `PARTITION BY`
        partition: Vec<usize>,
        /// Rows that tie are ordered by their other columns.
        order: Vec<SortKey>,
    },
    /// A table function on signals.
    Signal(SignalOperator),
}

/// Whose unmatched rows a join keeps, with NULL in the other side's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// Nobody's.
    Inner,
    /// The left side's.
    Left,
    /// The right side's.
    Right,
    /// Both sides'.
    Full,
}

impl JoinKind {
    /// Whether the unmatched rows of the left and of the right side are kept.
    pub fn keeps(self) -> [bool; 2] {
        [matches!(self, Self::Left | Self::Full), matches!(self, Self::Right | Self::Full)]
    }
}

/// A function with `OVER`.
#[derive(Clone, Debug, PartialEq)]
pub enum Analytic {
    /// `row_number()`
    RowNumber,
    /// `rank()`
    Rank,
    /// `dense_rank()`
    DenseRank,
    /// `lag(column, offset, default)`
    Lag {
        /// Whose value to take.
        column: usize,
        /// How many rows back; at least 1.
        offset: usize,
        /// For rows with too few before them. NULL, or of the column's type.
        default: Value<'static>,
    },
}

impl Plan {
    /// What orders the rows of one event time, whichever way they came: the producer's name, and a
    /// number that grows along its stream. Users cannot name these columns.
    pub const ORIGIN: [(&str, DataType); 2] =
        [("_producer", DataType::Text), ("_position", DataType::BigInt)];

    /// All the rows of a table.
    pub fn scan(table: Arc<Table>) -> Self {
        let origin = Self::ORIGIN.map(|(name, data_type)| Field::new(name, data_type));
        let fields = table.columns.iter().cloned().chain(origin).collect();
        Self { operator: Operator::Scan(table), inputs: Vec::new(), fields }
    }

    /// The order of a scan's rows: by event time, and then by origin.
    pub fn order_of(table: &Table) -> Vec<usize> {
        vec![table.time, table.columns.len(), table.columns.len() + 1]
    }

    /// The rows on which `condition` is TRUE.
    pub fn filter(self, condition: Expr) -> Self {
        if condition == Expr::Literal(true.into()) {
            return self;
        }
        self.extend(Operator::Filter(condition), [])
    }

    /// These columns in place of its own.
    pub fn project(self, outputs: impl IntoIterator<Item = (Field, Expr)>) -> Self {
        let (fields, exprs) = outputs.into_iter().unzip();
        Self { operator: Operator::Project(exprs), inputs: vec![self], fields }
    }

    /// Its rows under a window, with `window_start` and `window_end` if the window adds them.
    pub fn window(self, window: Window) -> Self {
        let bounds = ["window_start", "window_end"].map(|it| Field::new(it, DataType::Timestamp));
        let added = if window.adds_bounds() { bounds.into() } else { Vec::new() };
        self.extend(Operator::Window(window), added)
    }

    /// A row for each group.
    pub fn aggregate(self, keys: Vec<usize>, calls: Vec<(Field, Call)>) -> Self {
        let mut fields = Vec::from_iter(keys.iter().map(|&key| self.fields[key].clone()));
        let (results, calls): (Vec<_>, _) = calls.into_iter().unzip();
        fields.extend(results);
        Self { operator: Operator::Aggregate { keys, calls }, inputs: vec![self], fields }
    }

    /// Each row once.
    pub fn distinct(self) -> Self {
        let all = (0..self.fields.len()).collect();
        self.aggregate(all, Vec::new())
    }

    /// See [`Operator::Join`].
    pub fn join(self, right: Self, kind: JoinKind, on: Expr, as_of: Option<usize>) -> Self {
        let fields = [&self.fields[..], &right.fields].concat();
        Self { operator: Operator::Join { kind, on, as_of }, inputs: vec![self, right], fields }
    }

    /// A set operation, under this plan's names.
    pub fn combine(self, operator: Operator, right: Self) -> Self {
        Self { operator, fields: self.fields.clone(), inputs: vec![self, right] }
    }

    /// See [`Operator::Over`].
    pub fn over(
        self,
        field: Field,
        function: Analytic,
        partition: Vec<usize>,
        order: Vec<SortKey>,
    ) -> Self {
        self.extend(Operator::Over { function, partition, order }, [field])
    }

    /// The tables that it reads, once for each scan.
    pub fn tables(&self) -> Vec<&Arc<Table>> {
        match &self.operator {
            Operator::Scan(table) => vec![table],
            _ => self.inputs.iter().flat_map(Self::tables).collect(),
        }
    }

    fn extend(self, operator: Operator, added: impl IntoIterator<Item = Field>) -> Self {
        let fields = self.fields.iter().cloned().chain(added).collect();
        Self { operator, inputs: vec![self], fields }
    }
}

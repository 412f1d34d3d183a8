//! Aggregation in two parts: rows are reduced wherever they are, and the query merges what is left.
//!
//! A [`Summary`] says how, a [`Summariser`] does it, and [`Partials`] are the result: for each pane and
//! group, the state of each function. States are exact and merging them is associative and commutative,
//! so a query's answer does not depend on which rows were reduced together, or at all.
//!
//! ```
//! use streamgrid_engine::{Graph, Mode, Program, Summariser};
//! use streamgrid_model::{BatchBuilder, DataType, Schema, Timestamp, Value, sql};
//!
//! let mut schema = Schema::default();
//! let sql::Statement::CreateTable { table, .. } =
//!     sql::statement("CREATE TABLE t (v DOUBLE, ts TIMESTAMP)", &schema)?
//! else {
//!     unreachable!()
//! };
//! schema.insert(table.into());
//! let query = sql::query("SELECT avg(v) FROM TUMBLE(t, ts, '1m') GROUP BY window_end", &schema)?;
//! let program = Program::new(&query, Mode::Continuous)?;
//!
//! let mut rows = BatchBuilder::new([DataType::Double, DataType::Timestamp]);
//! for v in [1.0, 2.0, 6.0] {
//!     rows.push([Value::Double(v), Timestamp::from_nanos(0).into()]).unwrap();
//! }
//! let mut summariser = Summariser::new(program.summary().unwrap());
//! summariser.add(&rows.finish())?;
//! let partials = summariser.take();
//! assert_eq!((partials.rows(), partials.len()), (3, 1));
//!
//! let mut graph = Graph::new(&program, 1 << 20);
//! graph.push_partials(&partials)?;
//! graph.finish()?;
//! assert_eq!(graph.take().unwrap().batch.columns()[0].get(0), Value::Double(3.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod codec;
mod measure;
mod partials;
mod summariser;
mod wire;

use std::{fmt, sync::Arc, time::Duration};

use streamgrid_model::{DataType, Expr, Field, Table, plan::Call};

pub(crate) use self::measure::Measure;
pub use self::{partials::Partials, summariser::Summariser};
use crate::{
    aggregate::{Grouping, Places, Regime},
    pushdown::can_fail,
};

/// An expression over the table's columns, with its type.
pub(crate) type Operand = (DataType, Expr);

/// How the rows of a scan can be reduced before they reach a query.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    table: Arc<Table>,
    pane: i64,
    keys: Vec<Operand>,
    measures: Vec<Measure>,
}

impl Summary {
    /// `None` unless every node can compute it for every row. An error would have to reach the query
    /// at the place of its row, which partials do not have.
    pub(crate) fn new(
        table: Arc<Table>,
        pane: i64,
        keys: Vec<Operand>,
        measures: Vec<Measure>,
    ) -> Option<Self> {
        let summary = Self { table, pane, keys, measures };
        let columns = &summary.table.columns;
        // Arithmetic on a DOUBLE cannot fail, but a bare column does not show that it is one.
        let typed = |column: usize| match columns[column].data_type {
            DataType::Double => Expr::Coalesce(vec![Expr::Column(column)], DataType::Double),
            _ => Expr::Column(column),
        };
        let is_safe = |(_, expr): &Operand| {
            expr.columns().last() < Some(&columns.len())
                && expr.is_portable()
                && !can_fail(&expr.substitute(&typed))
        };
        let is_sound = pane > 0
            && summary.keys.iter().all(|(data_type, _)| *data_type != DataType::Signal)
            && summary.measures.iter().all(Measure::is_typed)
            && summary.operands().all(is_safe);
        is_sound.then_some(summary)
    }

    /// The length of a pane in nanoseconds. Panes start at its multiples, and no window's bound cuts one.
    pub fn pane(&self) -> i64 {
        self.pane
    }

    pub(crate) fn keys(&self) -> &[Operand] {
        &self.keys
    }

    /// The table's columns that it needs, ascending. The event time is among them.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns = Vec::from_iter(self.operands().flat_map(|(_, expr)| expr.columns()));
        columns.push(self.table.time);
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// Whether its partials will do for a query of the `other`.
    pub fn covers(&self, other: &Self) -> bool {
        self.places_of(other).is_some()
    }

    /// The least that covers both, if they are of one table.
    pub fn union(&self, other: &Self) -> Option<Self> {
        let is_wider = other.table.columns.len() > self.table.columns.len();
        (self.table.id == other.table.id).then(|| Self {
            table: if is_wider { other.table.clone() } else { self.table.clone() },
            pane: num_integer::gcd(self.pane, other.pane),
            keys: distinct(self.keys.iter().chain(&other.keys)),
            measures: distinct(self.measures.iter().chain(&other.measures)),
        })
    }

    /// The same, with each key and state once.
    pub(crate) fn reduced(&self) -> Self {
        Self { keys: distinct(&self.keys), measures: distinct(&self.measures), ..self.clone() }
    }

    /// If it covers the `other`: where it has that one's keys and states.
    fn places_of(&self, other: &Self) -> Option<Places> {
        fn among<T: PartialEq>(all: &[T], wanted: &[T]) -> Option<Vec<usize>> {
            wanted.iter().map(|one| all.iter().position(|it| it == one)).collect()
        }
        if self.table.id != other.table.id || other.pane % self.pane != 0 {
            return None;
        }
        let keys = among(&self.keys, &other.keys)?;
        Some(Places { keys, states: among(&self.measures, &other.measures)? })
    }

    fn operands(&self) -> impl Iterator<Item = &Operand> {
        let measured = self.measures.iter().flat_map(|it| it.arguments.iter().chain(&it.filter));
        self.keys.iter().chain(measured)
    }

    /// What is computed for each row, and the grouping of that.
    fn grouping(&self) -> (Vec<(Field, Expr)>, Grouping) {
        let operands = distinct(self.operands());
        let place = |operand: &Operand| operands.iter().take_while(|&it| it != operand).count();
        let calls = self.measures.iter().map(|it @ Measure { state, arguments, filter }| {
            let (name, function) = (it.name(), state.clone());
            let (arguments, filter) = (arguments.iter().map(place), filter.as_ref().map(place));
            let call = Call {
                function,
                arguments: arguments.collect(),
                distinct: false,
                filter,
                order: Vec::new(),
            };
            // It is never asked for a result.
            (Field::new(name, DataType::BigInt), call)
        });
        let (keys, calls) = (Vec::from_iter(self.keys.iter().map(place)), Vec::from_iter(calls));
        let (fields, exprs): (Vec<_>, Vec<_>) =
            operands.into_iter().map(|(data_type, expr)| (Field::new("", data_type), expr)).unzip();
        let grouping = Grouping::new(&fields, &keys, &calls, Regime::Closing);
        (fields.into_iter().zip(exprs).collect(), grouping)
    }
}

/// As in `sum(load), count(*) by host in panes of 60s`.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sql = |(_, expr): &Operand| expr.sql(&self.table).to_string();
        let measures = self.measures.iter().map(|it @ Measure { arguments, filter, .. }| {
            let filter = filter.as_ref().map(|it| format!(" FILTER (WHERE {})", sql(it)));
            let argument = arguments.first().map_or("*".into(), sql);
            format!("{}({argument}){}", it.name(), filter.unwrap_or_default())
        });
        match Vec::from_iter(measures).join(", ") {
            none if none.is_empty() => f.write_str("groups")?,
            measures => f.write_str(&measures)?,
        }
        if !self.keys.is_empty() {
            write!(f, " by {}", Vec::from_iter(self.keys.iter().map(sql)).join(", "))?;
        }
        write!(f, " in panes of {:?}", Duration::from_nanos(self.pane.unsigned_abs()))
    }
}

fn distinct<'a, T: Clone + PartialEq + 'a>(all: impl IntoIterator<Item = &'a T>) -> Vec<T> {
    let mut distinct = Vec::new();
    for one in all {
        if !distinct.contains(one) {
            distinct.push(one.clone());
        }
    }
    distinct
}

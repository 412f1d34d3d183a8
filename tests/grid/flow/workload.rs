//! What a run publishes and asks for. Each piece of SQL comes with the plain code that it stands for.

use std::sync::Arc;

use serde_json::Value;

/// A row, as `SELECT *` prints it.
pub(super) type Row = Value;

pub(super) struct Workload {
    pub(super) table: &'static str,
    /// The table's first column tells which producer a row is from.
    pub(super) create: &'static str,
    pub(super) inputs: Vec<Input>,
    /// Disjoint views on the key. They leave out some rows, and some producers straddle them.
    pub(super) leaves: [Filter; 3],
    /// A view on the key that cuts across the leaves.
    pub(super) across: Filter,
    /// A view on a measurement.
    pub(super) high: Filter,
    /// The first is for everything.
    pub(super) queries: Vec<Query>,
}

/// What one producer publishes.
pub(super) struct Input {
    pub(super) name: String,
    pub(super) view: String,
    /// The first line of the CSV. Lines keep their endings.
    pub(super) header: String,
    /// Each further line, and the row that it should become.
    pub(super) lines: Vec<(String, Row)>,
}

#[derive(Clone)]
pub(super) struct Filter {
    pub(super) sql: String,
    test: Arc<dyn Fn(&Row) -> bool + Send + Sync>,
}

pub(super) struct Query {
    /// They start with the table's first column.
    pub(super) outputs: &'static str,
    pub(super) project: fn(&Row) -> Row,
    pub(super) filter: Filter,
}

impl Filter {
    pub(super) fn new(
        sql: impl Into<String>,
        test: impl Fn(&Row) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { sql: sql.into(), test: Arc::new(test) }
    }

    pub(super) fn all() -> Self {
        Self::new("TRUE", |_| true)
    }

    pub(super) fn or(&self, other: &Self) -> Self {
        let (left, right) = (self.clone(), other.clone());
        Self::new(format!("({}) OR ({})", left.sql, right.sql), move |row| {
            left.keeps(row) || right.keeps(row)
        })
    }

    pub(super) fn keeps(&self, row: &Row) -> bool {
        (self.test)(row)
    }
}

impl Query {
    pub(super) fn star(filter: Filter) -> Self {
        Self { outputs: "*", project: Row::clone, filter }
    }
}

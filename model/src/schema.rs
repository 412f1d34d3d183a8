//! The tables of the global schema.

use std::time::Duration;

use uuid::Uuid;

use crate::DataType;

/// The name and type of a column.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// As the table or query spells it.
    pub name: String,
    /// The type of all its values.
    pub data_type: DataType,
}

impl Field {
    /// A column of this name and type.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self { name: name.into(), data_type }
    }
}

/// A relation of the global schema. Everything else refers to its columns by index.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// Tells this table from earlier ones of the same name.
    pub id: Uuid,
    /// The table's name.
    pub name: String,
    /// All columns, in the order of their declaration.
    pub columns: Vec<Field>,
    /// The columns that name a channel.
    pub key: Vec<usize>,
    /// The column that holds the event time.
    pub time: usize,
    /// The `WITH` clause.
    pub options: TableOptions,
}

impl Table {
    /// Whether `column` is part of the key.
    pub fn is_key(&self, column: usize) -> bool {
        self.key.contains(&column)
    }

    /// Whether a stored row can have NULL in `column`: neither a key nor an event time can.
    pub fn is_nullable(&self, column: usize) -> bool {
        column != self.time && !self.is_key(column)
    }
}

/// How a table keeps its rows and treats their times.
#[derive(Clone, Debug, PartialEq)]
pub struct TableOptions {
    /// How long a row is kept, counted from its arrival at its producer's node.
    pub retention: Duration,
    /// How much each log of the table may hold. A node has one for all its producers, and one for
    /// each republisher.
    pub retention_bytes: u64,
    /// How far event times may be out of order.
    pub lateness: Duration,
    /// After how much silence a producer counts as quiet.
    pub idle_timeout: Duration,
    /// How far ahead of its node's clock a row may be stamped.
    pub max_future: Duration,
}

impl Default for TableOptions {
    fn default() -> Self {
        Self {
            retention: Duration::from_hours(1),
            retention_bytes: 256 << 20,
            lateness: Duration::from_secs(5),
            idle_timeout: Duration::from_secs(10),
            max_future: Duration::from_mins(10),
        }
    }
}

//! The tables of the global schema.

mod options;

pub(crate) use options::InvalidOption;
pub(crate) use options::MAX_DURATION;
pub use options::{SyncPolicy, TableOptions};

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use uuid::Uuid;

use crate::{
    Condition, DataType, Expr, Functions,
    plan::Partition,
    sql::{SqlError, View, names},
};

/// The tables, by name and by id, and the functions that this program has registered.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    by_name: BTreeMap<String, Arc<Table>>,
    by_id: HashMap<Uuid, Arc<Table>>,
    functions: Functions,
    /// Present if this is only what one caller may see. A table without an entry is open in full.
    fences: Option<HashMap<Uuid, View>>,
    pub(crate) partition: Option<Partition>,
}

impl Schema {
    /// A schema without tables, whose queries can call these functions.
    pub fn with_functions(functions: Functions) -> Self {
        Self { functions, ..Self::default() }
    }

    /// The part of a schema that one caller may see: these `tables`, and of each the rows within its
    /// *fence*, if it has one. Every query over it has the fence as the first condition of each scan.
    pub fn part(&self, tables: impl IntoIterator<Item = (Arc<Table>, Option<View>)>) -> Self {
        let (mut part, mut fences) = (Self::with_functions(self.functions.clone()), HashMap::new());
        for (table, fence) in tables {
            fences.extend(fence.map(|fence| (table.id, fence)));
            part.insert(table);
        }
        Self { fences: Some(fences), ..part }
    }

    /// The schema as one partition of a stream sees it: a query over it reads only that partition's keys.
    pub fn partitioned(self, partition: Option<Partition>) -> Self {
        Self { partition, ..self }
    }

    /// Whether it is a [part](Self::part).
    pub fn is_part(&self) -> bool {
        self.fences.is_some()
    }

    /// What the rows of a table must satisfy to be seen, unless all can be.
    pub fn fence(&self, table: Uuid) -> Option<&View> {
        self.fences.as_ref()?.get(&table)
    }

    /// Refuses a scan whose legs, with this `filter`, would not keep to the fence. Its rows would still be
    /// fenced by the graph, but its plan, its notices and its watermark would tell of others.
    pub fn check_scan(&self, table: &Table, filter: &Expr) -> Result<(), SqlError> {
        match self.fence(table.id) {
            Some(fence) if !Condition::covering(filter, table).entails(&fence.condition) => {
                Err(SqlError::past_fence(table))
            }
            _ => Ok(()),
        }
    }

    /// The registered functions.
    pub fn functions(&self) -> &Functions {
        &self.functions
    }

    /// Adds a table, in place of any with its name or its id.
    pub fn insert(&mut self, table: Arc<Table>) {
        self.remove(table.id);
        if let Some(namesake) = self.by_name.insert(table.name.clone(), table.clone()) {
            self.by_id.remove(&namesake.id);
        }
        self.by_id.insert(table.id, table);
    }

    /// Takes out the table with this id.
    pub fn remove(&mut self, id: Uuid) -> Option<Arc<Table>> {
        self.by_name.remove(&self.by_id.remove(&id)?.name)
    }

    /// The table with this id.
    pub fn get(&self, id: Uuid) -> Option<&Arc<Table>> {
        self.by_id.get(&id)
    }

    /// The tables, in the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Table>> + Clone {
        self.by_name.values()
    }

    /// The table with exactly this name.
    pub fn named(&self, name: &str) -> Option<&Arc<Table>> {
        self.by_name.get(name)
    }

    /// The table with this name, or else the only one that differs from it just in case.
    pub fn find(&self, name: &str) -> Result<&Arc<Table>, SqlError> {
        self.named(name)
            .or_else(|| self.iter().nth(names::position(name, self.names())?))
            .ok_or_else(|| SqlError::unknown_table(name, self))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.by_name.keys().map(String::as_str)
    }
}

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

    /// The type of each column.
    pub fn types(&self) -> impl Iterator<Item = DataType> {
        self.columns.iter().map(|column| column.data_type)
    }

    /// The column with this name, or else the only one that differs from it just in case.
    pub fn column(&self, name: &str) -> Option<usize> {
        names::position(name, self.names())
    }

    /// The same, or an error that has searched for what may have been meant.
    pub fn find_column(&self, name: &str) -> Result<usize, UnknownColumn> {
        self.column(name).ok_or_else(|| UnknownColumn {
            table: names::shown(&self.name),
            column: names::shown(name),
            hint: names::suggestion(name, "columns", self.names()),
        })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.columns.iter().map(|column| column.name.as_str())
    }
}

/// A name that is none of a table's columns.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("table {table} has no column {column}; {hint}")]
pub struct UnknownColumn {
    table: String,
    column: String,
    hint: String,
}

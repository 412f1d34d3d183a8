//! What every format needs to know of the table that it reads into.

use std::collections::HashMap;

use streamgrid_model::{Condition, Table, Value};

use super::{Rejection, Row};

#[derive(Debug)]
pub(super) struct Target {
    pub(super) table: Table,
    /// For each column, its value where the input leaves it out.
    defaults: Vec<Value<'static>>,
    by_name: HashMap<String, usize>,
}

impl Target {
    pub(super) fn new(table: &Table, view: &Condition) -> Self {
        let columns = 0..table.columns.len();
        let pinned = columns.clone().map(|column| view.pinned(column, table).into());
        let names = table.columns.iter().map(|field| field.name.clone());
        Self {
            table: table.clone(),
            defaults: pinned.collect(),
            by_name: names.zip(columns).collect(),
        }
    }

    /// The column that a header or key names, whatever its case and the spaces around it.
    pub(super) fn find(&self, name: &str) -> Result<usize, String> {
        match self.by_name.get(name) {
            Some(&column) => Ok(column),
            None => self.table.find_column(name.trim()).map_err(|unknown| unknown.to_string()),
        }
    }

    /// A key column that is neither given nor pinned.
    pub(super) fn missing_key(&self, is_given: impl Fn(usize) -> bool) -> Option<usize> {
        let mut keys = self.table.key.iter().copied();
        keys.find(|&key| !is_given(key) && self.defaults[key] == Value::Null)
    }

    /// A row to fill in.
    pub(super) fn defaults(&self) -> Vec<Value<'_>> {
        let borrowed = self.defaults.iter().map(|value| match value {
            Value::Text(text) => Value::from(&**text),
            other => other.clone(),
        });
        borrowed.collect()
    }

    /// The row that was filled in, unless it has no channel.
    pub(super) fn row<'a>(&self, line: u64, values: Vec<Value<'a>>) -> Result<Row<'a>, Rejection> {
        match self.table.key.iter().find(|&&key| matches!(values[key], Value::Null)) {
            Some(&key) => Err(self.reject(line, Some(key), "a key cannot be empty or NULL")),
            None => Ok(Row { line, values }),
        }
    }

    pub(super) fn reject(
        &self,
        line: u64,
        column: Option<usize>,
        reason: impl Into<String>,
    ) -> Rejection {
        let column = column.map(|column| self.table.columns[column].name.clone());
        Rejection { line, column, reason: reason.into() }
    }
}

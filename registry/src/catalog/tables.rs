//! Statements on the schema.

use std::sync::Arc;

use streamgrid_model::{
    DataType, Field, Table, Value,
    sql::Statement,
    wire::{decode_id, encode_row},
};
use streamgrid_proto::{
    store::{CatalogDrop, catalog_record::Record},
    v1,
};
use uuid::Uuid;

use super::{Catalog, Draft, records::Key};
use crate::{error::Error, planner::Planner};

/// How many dropped tables are remembered for nodes that are away.
const DROPS_KEPT: u64 = 1 << 14;

impl Catalog {
    /// Decides on a statement. Whatever it creates gets `new_id`.
    pub(crate) fn execute(
        &self,
        sql: &str,
        new_id: Uuid,
        draft: &mut Draft,
    ) -> Result<v1::ExecuteResponse, Error> {
        let summary = match self.read_statement(sql)? {
            Statement::ShowTables => return Ok(self.show_tables()),
            Statement::ShowStreams => return Ok(self.show_streams()),
            Statement::ShowPartitions => return Ok(self.show_partitions()),
            Statement::ShowRepublishers => return Ok(self.show_republishers()),
            Statement::Describe(table) => return Ok(describe(&table)),
            Statement::CreateTable { table, if_not_exists } => match self.schema.named(&table.name)
            {
                Some(_) if if_not_exists => format!("table {} already exists", table.name),
                Some(_) => return Err(Error::TableExists(table.name)),
                None => self.define(&Table { id: new_id, ..table }, "created", draft)?,
            },
            Statement::AlterTable(table) => match self.schema.get(table.id) {
                Some(known) if **known == table => format!("table {} is unchanged", table.name),
                Some(known) if known.columns != table.columns => {
                    self.check_no_stream(known, "its columns are those of its query")?;
                    self.define(&table, "altered", draft)?
                }
                _ => self.define(&table, "altered", draft)?,
            },
            Statement::DropTable { table: Some(table), .. } => {
                self.check_no_stream(&table, "use DROP STREAM")?;
                self.check_unread(&table)?;
                self.drop_table(&table, draft);
                format!("dropped table {}", table.name)
            }
            Statement::DropTable { name, table: None } => format!("there is no table {name}"),
            Statement::CreateStream { stream, if_not_exists } => {
                self.create_stream(&stream, if_not_exists, new_id, draft)?
            }
            Statement::DropStream { name, table, if_exists } => {
                self.drop_stream(&name, table.as_deref(), if_exists, draft)?
            }
            Statement::CreateRepublisher { republisher, if_not_exists } => {
                self.create_republisher(*republisher, if_not_exists, new_id, draft)?
            }
            Statement::DropRepublisher { name, if_exists } => match self.republisher_named(&name) {
                None if if_exists => format!("there is no republisher {name}"),
                _ => {
                    self.remove_republisher(&name, draft)?;
                    format!("dropped republisher {name}")
                }
            },
        };
        Ok(v1::ExecuteResponse { summary, ..Default::default() })
    }

    pub(crate) fn find_table(&self, name: &str) -> Result<v1::Table, Error> {
        Ok(self.schema.find(name)?.as_ref().into())
    }

    pub(crate) fn table(&self, id: &[u8]) -> Result<&Arc<Table>, Error> {
        self.schema.get(decode_id(id)?).ok_or(Error::TableDropped)
    }

    pub(super) fn define(
        &self,
        table: &Table,
        verb: &str,
        draft: &mut Draft,
    ) -> Result<String, Error> {
        let all = self.schema.iter().map(Arc::as_ref).filter(|other| other.id != table.id);
        let all = all.chain([table]);
        Error::check_limit(all.clone().count(), self.limits.tables, "tables in a grid")?;
        let columns = all.map(|table| table.columns.len()).sum();
        Error::check_limit(columns, self.limits.columns, "columns in all tables together")?;
        draft.put(Key::Table(table.id), Record::Table(table.into()));
        Ok(format!("{verb} table {}", table.name))
    }

    pub(super) fn drop_table(&self, table: &Table, draft: &mut Draft) {
        // First, so that nothing is re-planned as the publishers go.
        draft.delete(Key::Table(table.id));
        for (&id, _) in self.producers.iter().filter(|(_, known)| known.table == table.id) {
            draft.delete(Key::Producer(id));
        }
        for (&id, _) in self.republishers.iter().filter(|(_, known)| known.table == table.id) {
            draft.delete(Key::Republisher(id));
        }
        let number = self.dropped.last_key_value().map_or(0, |(last, _)| last + 1);
        draft.put(Key::Drop(number), Record::Drop(CatalogDrop { number, table: table.id.into() }));
        if let Some(oldest) = number.checked_sub(DROPS_KEPT) {
            draft.delete(Key::Drop(oldest));
        }
    }

    /// An altered table keeps its planner: conditions name columns by index, and those stay.
    pub(super) fn put_table(&mut self, table: Arc<Table>) {
        self.planners.entry(table.id).or_insert_with(|| Planner::new(table.clone()));
        self.schema.insert(table);
        self.broadcast(|outbox| outbox.directory = true);
    }

    /// A node that no longer finds a table in the directory ends all that it runs on it.
    pub(super) fn delete_table(&mut self, id: Uuid) {
        self.schema.remove(id);
        self.planners.remove(&id);
        let readers = self.consumers.iter().filter(|(_, consumer)| consumer.table == id);
        for consumer in Vec::from_iter(readers.map(|(&id, _)| id)) {
            self.remove_consumer(consumer);
        }
        self.broadcast(|outbox| outbox.directory = true);
    }

    pub(super) fn show_tables(&self) -> v1::ExecuteResponse {
        let rows = self.schema.iter().map(|table| {
            let name = |&column: &usize| table.columns[column].name.as_str();
            let key = Vec::from_iter(table.key.iter().map(name)).join(", ");
            let options = table
                .options
                .entries()
                .into_iter()
                .map(|(name, value)| format!("{name} = '{value}'"));
            let options = Vec::from_iter(options).join(", ");
            [Value::from(&table.name), key.into(), name(&table.time).into(), options.into()]
        });
        result(["name", "key", "time_column", "options"].map(|name| (name, DataType::Text)), rows)
    }
}

pub(super) fn describe(table: &Table) -> v1::ExecuteResponse {
    let rows = table.columns.iter().enumerate().map(|(index, column)| {
        let (key, time) = (table.is_key(index), index == table.time);
        [Value::from(&column.name), column.data_type.to_string().into(), key.into(), time.into()]
    });
    let (text, flag) = (DataType::Text, DataType::Boolean);
    result([("name", text), ("type", text), ("key", flag), ("event_time", flag)], rows)
}

pub(super) fn result<'a, const N: usize>(
    columns: [(&str, DataType); N],
    rows: impl Iterator<Item = [Value<'a>; N]>,
) -> v1::ExecuteResponse {
    v1::ExecuteResponse {
        summary: String::new(),
        columns: columns.map(|(name, data_type)| (&Field::new(name, data_type)).into()).into(),
        rows: rows.map(encode_row).collect(),
    }
}

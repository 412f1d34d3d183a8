//! Statements on the schema.

use std::sync::Arc;

use streamgrid_model::{
    DataType, Field, Table, Value,
    sql::{self, Statement},
    wire::encode_row,
};
use streamgrid_proto::v1;
use uuid::Uuid;

use super::Catalog;
use crate::{error::Error, planner::Planner};

impl Catalog {
    /// Runs a statement. A table that it creates gets `new_id`.
    pub(crate) fn execute(
        &mut self,
        sql: &str,
        new_id: Uuid,
    ) -> Result<v1::ExecuteResponse, Error> {
        let summary = match sql::statement(sql, &self.schema)? {
            Statement::ShowTables => return Ok(self.show_tables()),
            Statement::Describe(table) => return Ok(describe(&table)),
            Statement::CreateTable { table, if_not_exists } => match self.schema.named(&table.name)
            {
                Some(_) if if_not_exists => format!("table {} already exists", table.name),
                Some(_) => return Err(Error::TableExists(table.name)),
                None => self.create_table(Arc::new(Table { id: new_id, ..table })),
            },
            Statement::DropTable { table: Some(table), .. } => self.drop_table(&table),
            Statement::DropTable { name, table: None } => format!("there is no table {name}"),
        };
        Ok(v1::ExecuteResponse { summary, ..Default::default() })
    }

    pub(crate) fn find_table(&self, name: &str) -> Result<v1::Table, Error> {
        Ok(self.schema.find(name)?.as_ref().into())
    }

    fn create_table(&mut self, table: Arc<Table>) -> String {
        self.planners.insert(table.id, Planner::new(table.clone()));
        self.schema.insert(table.clone());
        self.broadcast(|outbox| outbox.directory = true);
        format!("created table {}", table.name)
    }

    /// A node that no longer finds a table in the directory ends all that it runs on it.
    fn drop_table(&mut self, table: &Table) -> String {
        self.schema.remove(table.id);
        self.planners.remove(&table.id);
        self.producers.retain(|_, producer| producer.table.id != table.id);
        self.producer_names.retain(|(id, _), _| *id != table.id);
        self.republishers.retain(|_, republisher| republisher.table.id != table.id);
        self.consumers.retain(|_, consumer| consumer.table.id != table.id);
        self.broadcast(|outbox| (outbox.directory, outbox.assignment) = (true, true));
        format!("dropped table {}", table.name)
    }

    fn show_tables(&self) -> v1::ExecuteResponse {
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

fn describe(table: &Table) -> v1::ExecuteResponse {
    let rows = table.columns.iter().enumerate().map(|(index, column)| {
        let (key, time) = (table.is_key(index), index == table.time);
        [Value::from(&column.name), column.data_type.to_string().into(), key.into(), time.into()]
    });
    let (text, flag) = (DataType::Text, DataType::Boolean);
    result([("name", text), ("type", text), ("key", flag), ("event_time", flag)], rows)
}

fn result<'a, const N: usize>(
    columns: [(&str, DataType); N],
    rows: impl Iterator<Item = [Value<'a>; N]>,
) -> v1::ExecuteResponse {
    v1::ExecuteResponse {
        summary: String::new(),
        columns: columns.map(|(name, data_type)| (&Field::new(name, data_type)).into()).into(),
        rows: rows.map(encode_row).collect(),
    }
}

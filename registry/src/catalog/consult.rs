//! What a caller who is no admin gets of statements on the schema.

use streamgrid_access::{Caller, Need};
use streamgrid_model::{
    Schema, Table, Value,
    sql::{self, Statement},
    wire::decode_row,
};
use streamgrid_proto::v1::{self, ExecuteResponse};
use tonic::Status;

use super::{Catalog, tables::describe};

impl Catalog {
    /// Refuses a node's statement unless `--auto-create` could need it.
    pub(crate) fn check_only_adds(&self, sql: &str) -> Result<(), Status> {
        let keeps_options =
            |new: &Table| self.schema.get(new.id).is_some_and(|old| old.options == new.options);
        match sql::statement(sql, &self.schema)? {
            Statement::CreateTable { .. } => Ok(()),
            Statement::AlterTable(table) if keeps_options(&table) => Ok(()),
            _ => Err(Status::permission_denied("a node may only create tables and add columns")),
        }
    }

    pub(crate) fn visible_table(&self, name: &str, caller: &Caller) -> Result<v1::Table, Status> {
        match caller.has(Need::Admin) {
            true => Ok(self.find_table(name)?),
            false => Ok(caller.visible(self.schema.clone()).find(name)?.as_ref().into()),
        }
    }

    /// Answers a statement that only looks, from what the caller may see. It gives `None` if the caller may
    /// have the statement executed as it is, and refuses any other.
    pub(crate) fn consult(
        &self,
        sql: &str,
        caller: &Caller,
    ) -> Result<Option<ExecuteResponse>, Status> {
        if caller.has(Need::Admin) {
            return Ok(None);
        }
        let visible = caller.visible(self.schema.clone());
        let unfenced = |list| {
            let readable = caller.readable(self.schema.clone());
            only(list, &readable, |table| readable.fence(table.id).is_none())
        };
        Ok(Some(match sql::statement(sql, &visible)? {
            Statement::Describe(table) => describe(&table),
            Statement::ShowTables => only(self.show_tables(), &visible, |_| true),
            // A stream's query, counts and causes are about all its rows.
            Statement::ShowStreams => unfenced(self.show_streams()),
            Statement::ShowPartitions => unfenced(self.show_partitions()),
            // Agents begin with this.
            Statement::CreateTable { table, if_not_exists: true }
                if visible.named(&table.name).is_some() =>
            {
                let summary = format!("table {} already exists", table.name);
                ExecuteResponse { summary, ..Default::default() }
            }
            _ => return caller.check(Need::Admin).map(|()| None),
        }))
    }
}

/// The rows whose first column names a table of the `schema` that is to be `shown`.
fn only(
    mut list: ExecuteResponse,
    schema: &Schema,
    shown: impl Fn(&Table) -> bool,
) -> ExecuteResponse {
    list.rows.retain(|row| match decode_row(row).next() {
        Some(Value::Text(name)) => schema.named(&name).is_some_and(|table| shown(table)),
        _ => false,
    });
    list
}

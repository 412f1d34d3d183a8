//! The planner, against a plain reading of its rules and on examples.

mod examples;
mod hard;
mod properties;
mod reference;

use std::sync::Arc;

use streamgrid_model::{
    Condition, Schema, Table,
    sql::{self, Statement},
};

fn table(create: &str) -> Arc<Table> {
    match sql::statement(create, &Schema::default()) {
        Ok(Statement::CreateTable { table, .. }) => table.into(),
        _ => panic!("not a table: {create}"),
    }
}

fn condition(text: &str, table: &Table) -> Condition {
    Condition::covering(&sql::filter(text, table).expect("valid SQL"), table)
}

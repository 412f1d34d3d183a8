//! The SQL front end, through its public API.

mod errors;
mod limits;
mod queries;
mod tables;

use std::sync::Arc;

use streamgrid_model::{
    Schema, Table,
    sql::{self, Statement},
};
use uuid::Uuid;

fn create(sql: &str) -> Table {
    match sql::statement(sql, &Schema::default()) {
        Ok(Statement::CreateTable { table, .. }) => table,
        other => panic!("{sql}: {other:?}"),
    }
}

fn cpu() -> Table {
    create(
        "CREATE TABLE cpu (site TEXT, host TEXT, load DOUBLE, n BIGINT, up BOOLEAN, ts TIMESTAMP,
                           PRIMARY KEY (site, host))",
    )
}

fn schema() -> Schema {
    let ntp = create(r#"CREATE TABLE ntp ("from" TEXT, "to" TEXT, psize INT, "Mixed Case" INT)"#);
    let mut schema = Schema::default();
    for (id, table) in (1..).zip([cpu(), ntp]) {
        schema.insert(Arc::new(Table { id: Uuid::from_u128(id), ..table }));
    }
    schema
}

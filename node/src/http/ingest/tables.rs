//! `--auto-create`: the tables and columns that a write needs.

use streamgrid_access::{AUDIT, Caller};
use streamgrid_model::{
    Field, Schema, Table,
    sql::{self, Statement, quoted},
};
use streamgrid_proto::v1::ExecuteRequest;
use tonic::{Code, Status};

use super::{Demand, Writer, is_final};
use crate::service::Service;

/// Has the table `name` meet the `demand`, as far as it can. Other writers may be doing the same, and
/// whoever is first decides a type. Nothing is changed for a write that the `caller` may not make.
pub(super) async fn provide(
    service: &Service,
    name: &str,
    demand: &Demand,
    writer: &Writer,
    caller: &Caller,
) -> Result<(), Status> {
    let find = || service.host.schema().map(|schema| schema.find(name).ok().cloned());
    // Opening the producer will say why, in words that do not tell whether the table exists.
    if !caller.may_write_to(find()?.as_ref().map_or(name, |table| &table.name)) {
        return Ok(());
    }
    let check = |table: &Table| {
        caller.check_view(table, &sql::producer_view(&writer.view(table)?, table)?.condition)
    };
    let create = async || {
        let create = demand.shape(writer)?.sql(name);
        if let Statement::CreateTable { table, .. } = sql::statement(&create, &Schema::default())? {
            check(&table)?;
        }
        execute(service, create, caller).await
    };
    let table = match find()? {
        Some(table) => table,
        None => match (create().await, find()?) {
            (_, Some(table)) => table,
            (Err(refusal), None) if refusal.code() != Code::AlreadyExists => {
                return Err(refusal);
            }
            _ => return Err(Status::unavailable(format!("table {name} is being created"))),
        },
    };
    let columns = demand.columns();
    let Some(alter) = additions(&table, &columns) else { return Ok(()) };
    // Opening the producer will say why.
    if check(&table).is_err() {
        return Ok(());
    }
    match execute(service, alter, caller).await {
        Err(status) if !is_final(&status) => Err(status),
        // The lines that fit the table as it is are still stored, and the others name what it lacks.
        Err(_) if find()?.is_some_and(|now| now.columns.len() == table.columns.len()) => Ok(()),
        _ if find()?.is_some_and(|now| additions(&now, &columns).is_none()) => Ok(()),
        _ => Err(Status::unavailable(format!("table {name} is being altered"))),
    }
}

/// The statement that adds what the `table` lacks. A tag becomes a measurement, since a key is fixed.
fn additions(table: &Table, columns: &[Field]) -> Option<String> {
    let new = columns.iter().filter(|column| table.column(&column.name).is_none());
    let clauses = new.map(|it| format!("ADD IF NOT EXISTS {} {}", quoted(&it.name), it.data_type));
    let clauses = Vec::from_iter(clauses).join(", ");
    (!clauses.is_empty()).then(|| format!("ALTER TABLE {} {clauses}", quoted(&table.name)))
}

/// With the node's own token, since the writer's cannot change the schema.
async fn execute(service: &Service, sql: String, caller: &Caller) -> Result<(), Status> {
    let registries = &service.host.registries;
    let executed = registries.client().provide(ExecuteRequest { sql: sql.clone() }).await;
    executed.map_err(|status| registries.explain_own(status))?;
    tracing::info!(target: AUDIT, token = caller.name(), sql, "changed the schema for a write");
    Ok(())
}

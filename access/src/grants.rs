//! Grants, which name tables and hold conditions as SQL.
//!
//! They are read against a table each time that they are used, so they outlive a table that is dropped
//! and created again. One that does not fit the table as it is allows nothing.

use std::sync::Arc;

use streamgrid_model::{
    Condition, Expr, Schema, Table,
    sql::{self, MAX_NAME_BYTES, SqlError, View},
};
use streamgrid_proto::v1::{Grant, Rights};

/// Stands for every table.
const ALL: &str = "*";

/// Reads a condition for reading, or for writing.
type Read = fn(&str, &Table) -> Result<View, SqlError>;

/// Reads a condition for writing. Unlike a producer's view, it cannot be blank.
pub(crate) fn on_keys(condition: &str, table: &Table) -> Result<View, SqlError> {
    match sql::producer_view(condition, table)? {
        // A blank reads as TRUE there, and is refused here.
        view if view.expr == Expr::Literal(true.into()) => sql::view(condition, table),
        view => Ok(view),
    }
}

/// Why no token can have these rights.
#[derive(Debug, thiserror::Error)]
pub enum InvalidRights {
    /// It would allow nothing.
    #[error("a token needs at least one right: --admin, --read, --write, --node or --metrics")]
    None,
    /// The others would look like limits, and be none.
    #[error("an admin may do everything, so --admin goes with no other right")]
    AdminAndMore,
    /// A stream's column may have the same name, and values that other rows went into.
    #[error("a grant to read every table cannot have a condition; name the tables")]
    ConditionOnAll,
    /// It is empty or too long.
    #[error("a grant needs the name of a table, or *")]
    NoTable,
    /// A condition is wrong.
    #[error("in the grant on {0}: {1}")]
    Condition(String, SqlError),
    /// Each alone is within the limit.
    #[error("the grants on {0} are together past the limit on the size of a condition")]
    TooLarge(String),
}

/// Checks the rights of a new token, and spells its tables as the `schema` does. Returns those that do
/// not exist, of whose conditions only the syntax can be checked.
pub fn settle(rights: &mut Rights, schema: &Schema) -> Result<Vec<String>, InvalidRights> {
    let Rights { admin, node, metrics, read, write } = rights;
    match (*admin, *node || *metrics || !read.is_empty() || !write.is_empty()) {
        (false, false) => return Err(InvalidRights::None),
        (true, true) => return Err(InvalidRights::AdminAndMore),
        _ if read.iter().any(|it| is_on_all(it) && !it.condition.is_empty()) => {
            return Err(InvalidRights::ConditionOnAll);
        }
        _ => {}
    }
    let mut unknown = Vec::new();
    for (grants, read) in [(read, sql::view as Read), (write, on_keys)] {
        for grant in grants.iter_mut() {
            if !(1..=MAX_NAME_BYTES).contains(&grant.table.len()) {
                return Err(InvalidRights::NoTable);
            }
            let checked = match schema.find(&grant.table) {
                Ok(table) if !is_on_all(grant) => {
                    grant.table.clone_from(&table.name);
                    read(condition(grant), table).map(drop)
                }
                _ => {
                    unknown.extend((!is_on_all(grant)).then(|| grant.table.clone()));
                    sql::view_columns(condition(grant)).map(drop)
                }
            };
            checked.map_err(|error| InvalidRights::Condition(grant.table.clone(), error))?;
        }
        let mut tables = grants.iter().filter_map(|grant| schema.named(&grant.table));
        if let Some(table) = tables.find(|table| union(grants, table, read).is_none()) {
            return Err(InvalidRights::TooLarge(table.name.clone()));
        }
    }
    unknown.sort();
    unknown.dedup();
    Ok(unknown)
}

/// Rights for people, in the words of `token create`.
pub fn describe(rights: &Rights) -> String {
    let Rights { admin, node, metrics, read, write } = rights;
    let flags = [(admin, "--admin"), (node, "--node"), (metrics, "--metrics")];
    let flags = flags.into_iter().filter(|(is_set, _)| **is_set).map(|(_, flag)| flag.to_owned());
    let grants = [("--read", read), ("--write", write)].into_iter().flat_map(|(flag, grants)| {
        grants.iter().map(move |Grant { table, condition }| match &**condition {
            "" => format!("{flag} {table}"),
            _ => format!("{flag} {table}:{condition}"),
        })
    });
    Vec::from_iter(flags.chain(grants)).join(" ")
}

pub(crate) fn is_on_all(grant: &Grant) -> bool {
    grant.table == ALL
}

pub(crate) fn is_on(grant: &Grant, table: &str) -> bool {
    is_on_all(grant) || grant.table == table
}

/// The tables that the grants are on.
pub(crate) fn named<'a>(grants: &[Grant], schema: &'a Schema) -> Vec<&'a Arc<Table>> {
    if grants.iter().any(is_on_all) {
        return schema.iter().collect();
    }
    let mut tables = Vec::from_iter(grants.iter().filter_map(|grant| schema.named(&grant.table)));
    tables.sort_by_key(|table| table.id);
    tables.dedup_by_key(|table| table.id);
    tables
}

/// The rows of a table that any of the grants allows, unless none does.
pub(crate) fn union(grants: &[Grant], table: &Table, read: Read) -> Option<View> {
    let grants = grants.iter().filter(|grant| is_on(grant, &table.name));
    if grants.clone().any(|grant| grant.condition.is_empty()) {
        return Some(View { expr: Expr::Literal(true.into()), condition: Condition::always() });
    }
    let exprs = grants.filter_map(|grant| Some(read(&grant.condition, table).ok()?.expr));
    let expr = Expr::Or(exprs.collect()).map_operands(&mut Expr::clone);
    let condition = Condition::exact(&expr, table).ok().filter(Condition::is_satisfiable)?;
    Some(View { expr, condition })
}

/// Only the empty text means TRUE. Blanks or a comment are a slip, and must not open a whole table.
fn condition(grant: &Grant) -> &str {
    if grant.condition.is_empty() { "TRUE" } else { &grant.condition }
}

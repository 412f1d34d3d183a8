//! Streams that call functions which only some nodes have.

use streamgrid_model::{
    Functions, Schema,
    sql::{self, Statement},
};

use super::Unfit;
use crate::{catalog::Catalog, error::Error};

impl Catalog {
    /// Reads a statement. A stream that calls a node's own functions gets the first node that has them,
    /// unless it names one.
    pub(in crate::catalog) fn read_statement(&self, sql: &str) -> Result<Statement, Error> {
        let mut error = match sql::statement(sql, &self.schema) {
            Ok(statement) => return Ok(statement),
            Err(error) => error,
        };
        // Most nodes run the same program.
        let mut unfit = vec![&[][..]];
        let mut asked = None;
        for (name, node) in self.nodes.iter().filter(|(_, node)| node.session.is_some()) {
            if unfit.contains(&&*node.functions) || asked.as_ref().is_some_and(|it| it != name) {
                continue;
            }
            let mut schema = Schema::with_functions(Functions::declared(&node.functions)?);
            self.schema.iter().for_each(|table| schema.insert(table.clone()));
            match sql::statement(sql, &schema) {
                Ok(Statement::CreateStream { stream, .. }) if stream.partitions.is_some() => {
                    return Err(Unfit::OwnFunctions.into());
                }
                Ok(Statement::CreateStream { mut stream, if_not_exists }) => {
                    if stream.node.get_or_insert_with(|| name.clone()) == name {
                        return Ok(Statement::CreateStream { stream, if_not_exists });
                    }
                    asked = stream.node;
                }
                other => {
                    error = other.err().unwrap_or(error);
                    unfit.push(&node.functions);
                }
            }
        }
        Err(error.into())
    }
}

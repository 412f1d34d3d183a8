//! A query's operators, for people.

use streamgrid_model::{
    Expr,
    sql::{Select, quoted},
};

use crate::Filter;

/// The operators that `select` needs, one to a line, from the result down to the scan.
pub fn explain(select: &Select) -> Vec<String> {
    let Select { table, filter, outputs } = select;
    let mut operators = Vec::new();
    let everything = table.columns.iter().cloned().zip((0..).map(Expr::Column));
    if !everything.eq(outputs.iter().cloned()) {
        let outputs = outputs.iter().map(|(field, expr)| {
            let (sql, name) = (expr.sql(table).to_string(), quoted(&field.name));
            if sql == name || sql == field.name { sql } else { format!("{sql} AS {name}") }
        });
        operators.push(format!("Project {}", outputs.collect::<Vec<_>>().join(", ")));
    }
    if !Filter::new(filter).keeps_all() {
        operators.push(format!("Filter {}", filter.sql(table)));
    }
    operators.push(format!("Scan {}", quoted(&table.name)));
    operators
}

//! The operators, driven by SQL.

mod eddies;
mod functions;
mod generate;
mod graphs;
mod large;
mod pressure;
mod programs;
mod properties;
mod reference;
mod sensors;
mod snapshot;
mod summaries;

use std::sync::Arc;

use streamgrid_engine::{EvalError, Filter, Projection};
use streamgrid_model::{
    Batch, BatchBuilder, DataType, Pattern, Schema, Value,
    sql::{self, Select, Statement},
};

fn select(query: &str) -> Select {
    let mut schema = Schema::default();
    let create = sql::statement("CREATE TABLE t (n BIGINT, x DOUBLE)", &schema);
    let Ok(Statement::CreateTable { table, .. }) = create else { panic!("{create:?}") };
    schema.insert(Arc::new(table));
    sql::select(query, &schema).unwrap_or_else(|error| panic!("{error}"))
}

fn batch(rows: &[(Option<i64>, f64)]) -> Batch {
    let mut batch = BatchBuilder::new([DataType::BigInt, DataType::Double, DataType::Timestamp]);
    for &(n, x) in rows {
        batch.push([n.into(), x.into(), Value::Null]).expect("the types are right");
    }
    batch.finish()
}

/// The result's cells, row by row.
fn run(query: &str, rows: &[(Option<i64>, f64)]) -> Result<String, EvalError> {
    let (select, batch) = (select(query), batch(rows));
    let mut selection = (0..batch.len() as u32).collect();
    Filter::new(&select.filter).retain(&batch, &mut selection)?;
    let projection = Projection::new(&select.outputs);
    let result = projection.apply(&batch.project(projection.inputs()).take(&selection))?;
    let cells = (0..result.len()).flat_map(|row| result.row(row)).map(|cell| cell.to_string());
    Ok(cells.collect::<Vec<_>>().join(" "))
}

#[test]
fn decided_and_null_rows_raise_no_error() {
    let rows = [(Some(0), 0.0), (None, 0.0), (Some(5), 0.0), (Some(20), 0.0)];
    for (query, result) in [
        ("SELECT n FROM t WHERE n <> 0 AND 10 / n > 1", "5"),
        ("SELECT n FROM t WHERE n = 0 OR 10 / n > 1", "0 5"),
        ("SELECT n FROM t WHERE NOT (n = 0 OR 10 / n > 1)", "20"),
        ("SELECT n <> 0 AND 10 / n > 1 FROM t", "false NULL true false"),
        ("SELECT 10 / n FROM t WHERE n IS NULL", "NULL"),
    ] {
        assert_eq!(run(query, &rows).unwrap(), result, "{query}");
    }
    assert_eq!(run("SELECT n FROM t WHERE 10 / n > 1", &rows), Err(EvalError::DivisionByZero));
}

#[test]
fn integers_truncate_and_never_wrap() {
    assert_eq!(
        run("SELECT n / 2, n % 2, n / 2.0 FROM t", &[(Some(-7), 0.0)]).unwrap(),
        "-3 -1 -3.5"
    );
    let least = [(Some(i64::MIN), 0.0)];
    for expr in ["-n", "n - 1", "n + n", "n * 2", "n / -1"] {
        assert_eq!(run(&format!("SELECT {expr} FROM t"), &least), Err(EvalError::Overflow));
    }
    assert_eq!(run("SELECT n % -1 FROM t", &least).unwrap(), "0");
}

#[test]
fn doubles_follow_ieee_754_but_have_a_total_order() {
    let zero = [(None, 0.0)];
    assert_eq!(run("SELECT 1 / x, 1 / -x, x / x FROM t", &zero).unwrap(), "Infinity -Infinity NaN");
    let query = "SELECT x = x, x > 'Infinity', x > n FROM t";
    assert_eq!(run(query, &[(Some(i64::MAX), f64::NAN)]).unwrap(), "true true true");
    let near = [(Some((1 << 53) + 1), 9_007_199_254_740_992.0)];
    assert_eq!(run("SELECT n > x, x < 9007199254740993 FROM t", &near).unwrap(), "true true");
}

#[test]
fn a_projection_shares_plain_columns_and_types_its_nulls() {
    let projection = Projection::new(&select("SELECT ts, x, x + NULL FROM t").outputs);
    assert_eq!(projection.inputs(), [1, 2]);
    let input = batch(&[(None, 1.0)]).project(projection.inputs());
    let output = projection.apply(&input).unwrap();
    assert!(Arc::ptr_eq(&output.columns()[1], &input.columns()[0]));
    assert!(output.types().eq([DataType::Timestamp, DataType::Double, DataType::Double]));
}

#[test]
fn the_deepest_expressions_fit_the_stack() {
    let rows = [(Some(1), 0.0)];
    let sum = vec!["n"; sql::MAX_DEPTH].join(" + ");
    assert_eq!(run(&format!("SELECT {sum} FROM t WHERE {sum} > 0"), &rows).unwrap(), "100");
    let depth = sql::MAX_DEPTH / 2 - 1;
    let logic = format!("{}n > 0{}", "n > 0 AND (n < 0 OR ".repeat(depth), ")".repeat(depth));
    assert_eq!(run(&format!("SELECT {logic} FROM t WHERE {logic}"), &rows).unwrap(), "true");
}

#[test]
fn like_does_not_backtrack() {
    let pattern = Pattern::new(&format!("{}%b%", "%a_".repeat(1_000)));
    assert!(!pattern.matches(&"a".repeat(100_000)));
}

//! The engine, the SQL printer and the condition algebra, against the plain evaluator.

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use streamgrid_engine::{Filter, Projection};
use streamgrid_model::{
    Batch, BatchBuilder, Condition, DataType, Expr, Field, Pattern, Value, sql,
};

use crate::{
    generate::{condition, expression, pattern, rows, table},
    reference,
};

fn batch(rows: &[Vec<Value<'static>>]) -> Batch {
    let mut batch = BatchBuilder::new(table().types());
    rows.iter().for_each(|row| batch.push(row).expect("the types are right"));
    batch.finish()
}

/// Tells the zeros apart and takes NaN for itself, which `==` does not.
fn exactly(value: impl std::fmt::Debug) -> String {
    format!("{value:?}")
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_filter_keeps_the_selected_rows_that_are_true(
        expr in condition(), rows in rows(), mut selection in vec(0..10_u32, 0..16),
    ) {
        selection.retain(|&row| (row as usize) < rows.len());
        let expected = selection.iter().filter_map(|&row| {
            reference::is(true, &expr, &rows[row as usize]).map(|is| is.then_some(row)).transpose()
        });
        let expected = expected.collect::<Result<Vec<_>, _>>().ok();
        let outcome = Filter::new(&expr).retain(&batch(&rows), &mut selection);
        prop_assert_eq!(outcome.ok().map(|()| selection), expected);
    }

    #[test]
    fn a_projection_gives_the_value_of_each_row(expr in expression(), rows in rows()) {
        let expected = rows.iter().map(|row| reference::evaluate(&expr, row));
        let expected = expected.collect::<Result<Vec<_>, _>>().ok();
        let data_type = expected.iter().flatten().find_map(Value::data_type);
        let field = Field::new("x", data_type.unwrap_or(DataType::Boolean));
        let projection = Projection::new(&[(field, expr)]);
        let result = projection.apply(&batch(&rows).project(projection.inputs())).ok();
        let values = result.as_ref().map(|result| {
            (0..result.len()).flat_map(|row| result.row(row)).collect::<Vec<_>>()
        });
        prop_assert_eq!(exactly(values), exactly(expected));
    }

    #[test]
    fn a_filter_travels_as_sql_with_its_meaning(expr in condition(), rows in rows()) {
        let table = table();
        let folded = match sql::filter(&expr.sql(&table).to_string(), &table) {
            Ok(folded) => folded,
            Err(error) => {
                let error = error.to_string();
                let faults = ["integer overflow", "division by zero"];
                let is_arithmetic = faults.iter().any(|fault| error.starts_with(fault));
                prop_assert!(is_arithmetic || !expr.is_portable(), "{error}");
                return Ok(());
            }
        };
        for row in &rows {
            // Folding may drop an operand that would have failed, but adds no failure.
            if let Ok(expected) = reference::evaluate(&expr, row) {
                prop_assert_eq!(reference::evaluate(&folded, row), Ok(expected));
            }
        }
        let again = sql::filter(&folded.sql(&table).to_string(), &table)?;
        prop_assert_eq!(exactly(again), exactly(folded));
    }

    #[test]
    fn a_filter_agrees_with_its_condition(expr in condition(), rows in rows()) {
        let (table, batch) = (table(), batch(&rows));
        let mut filtered: Vec<_> = (0..rows.len() as u32).collect();
        let mut exact = filtered.clone();
        if Filter::new(&expr).retain(&batch, &mut filtered).is_ok() {
            let mut covered = filtered.clone();
            Condition::covering(&expr, &table).retain(&batch, &mut covered);
            prop_assert_eq!(&covered, &filtered);
            if let Ok(condition) = Condition::exact(&expr, &table) {
                condition.retain(&batch, &mut exact);
                prop_assert_eq!(exact, filtered);
            }
        }
    }

    #[test]
    fn like_agrees_with_backtracking(
        pattern in (pattern(), pattern()).prop_map(|(start, end)| start + &end),
        texts in vec(vec(select(&['a', 'a', 'b', 'é', '%'][..]), 0..8), 8),
    ) {
        for text in texts.into_iter().map(String::from_iter) {
            prop_assert_eq!(Pattern::new(&pattern).matches(&text), reference::like(&text, &pattern));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_eddy_keeps_and_fails_on_the_rows_that_the_written_order_does(
        conjuncts in vec(condition(), 2..5), rows in rows(),
    ) {
        let (expr, batch) = (Expr::And(conjuncts), batch(&rows));
        let outcome = |filter: Filter| {
            let [mut kept, mut admitted] = [0, 1].map(|_| Vec::from_iter(0..batch.len() as u32));
            let outcome = filter.retain(&batch, &mut kept).map(|()| kept);
            filter.admit(&batch, &mut admitted);
            (outcome, admitted)
        };
        let adaptive = Filter::adaptive(&expr, &table().columns);
        prop_assert_eq!(outcome(adaptive), outcome(Filter::new(&expr)));
    }
}

//! Runs a query in the engine, in several ways that must agree.

use std::{collections::BTreeMap, sync::LazyLock};

use streamgrid_engine::{Begin, Filter, Graph, Mode, Program, QueryError};
use streamgrid_model::{
    Batch, BatchBuilder, DataType, Schema, Table, Value,
    plan::{Lifetime, Operator, Plan, Window},
    sql::{self, SqlError, Statement},
};
use uuid::Uuid;

use crate::world::second;

const ROWS: usize = 16;
const MEMORY: usize = 2 << 20;

/// How often each row is in a result.
type Bag = BTreeMap<Vec<String>, i64>;

/// Those of the tests of SQL, whose queries are seeds, and a lookup table.
const TABLES: [&str; 3] = [
    "cpu (site TEXT, host TEXT, load DOUBLE, n INT, up BOOL, PRIMARY KEY (site, host))",
    r#"ntp ("from" TEXT, "to" TEXT, psize INT, "Mixed Case" INT)"#,
    "kept (site TEXT, host TEXT, load DOUBLE, n INT, up BOOL) WITH (retention = 'forever')",
];

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let mut schema = Schema::default();
    for (id, table) in (1..).zip(TABLES) {
        let statement = sql::statement(&format!("CREATE TABLE {table}"), &schema);
        let Ok(Statement::CreateTable { table, .. }) = statement else { unreachable!() };
        schema.insert(Table { id: Uuid::from_u128(id), ..table }.into());
    }
    schema
});

pub(super) fn check(text: &str) -> Result<(), SqlError> {
    let query = &sql::query(text, &SCHEMA)?;
    let outcome = |mode, step| {
        let program = Program::new(query, mode).ok()?;
        assert!(!program.explain().is_empty());
        assert_eq!(program.columns(), &query.plan.fields[..query.width], "{text}");
        run(&program, step, text).ok()
    };
    let [once, stepwise, whole] =
        [(Mode::Once, ROWS), (Mode::Continuous, 1), (Mode::Continuous, ROWS)]
            .map(|(mode, step)| outcome(mode, step));
    if let (Some(stepwise), Some(whole)) = (&stepwise, &whole) {
        assert_eq!(stepwise, whole, "batches matter to {text}");
    }
    if let (Some((_, once)), Some((_, last)), false) = (once, whole, expires(&query.plan)) {
        assert_eq!(once, last, "a subscription does not end with the answer to {text}");
    }
    Ok(())
}

/// Whether a subscription's result is over before the end of time.
fn expires(plan: &Plan) -> bool {
    matches!(plan.operator, Operator::Window(Window::Range { .. }))
        || plan.inputs.iter().any(expires)
}

/// Pushes `step` rows at a time, none of them late. Gives all the changes, and what they leave.
fn run(program: &Program, step: usize, text: &str) -> Result<(Vec<String>, Bag), QueryError> {
    let mut graph = Graph::new(program, MEMORY);
    if let Some(Lifetime::For(length)) = program.lifetime() {
        graph.end_at(length.as_nanos() as i64);
    }
    let push = |graph: &mut Graph, lookups: bool, rows: std::ops::Range<usize>| {
        let sources = program.sources().iter().enumerate();
        for (index, source) in sources.filter(|(_, it)| (it.begin == Begin::Lookup) == lookups) {
            let all = table_rows(&source.table);
            let mut kept = Vec::from_iter(rows.clone().map(|row| row as u32));
            Filter::new(&source.filter).admit(&all, &mut kept);
            graph.push(index, &all.take(&kept).project(&source.columns), &[("p", kept.len())])?;
        }
        Ok::<_, QueryError>(())
    };
    push(&mut graph, true, 0..ROWS)?;
    for start in (0..ROWS).step_by(step) {
        while start > 0 && graph.advance(second(time_of(start) - 1).as_nanos())? {}
        push(&mut graph, false, start..start + step)?;
    }
    graph.finish()?;

    let (mut changes, mut bag) = (Vec::new(), Bag::new());
    let skip = usize::from(program.can_change());
    while let Some(output) = graph.take() {
        let types = program.columns().iter().map(|field| field.data_type);
        assert!(output.batch.types().skip(skip).eq(types), "{text}");
        for (index, instant) in output.instants.iter().enumerate() {
            let mut row = Vec::from_iter(output.batch.row(index).map(shown));
            changes.push(format!("{instant} {row:?}"));
            let leaves = skip == 1 && row.remove(0) == shown("-".into());
            let count = bag.entry(row).or_default();
            *count += if leaves { -1 } else { 1 };
            assert!(*count >= 0, "a row that was not there leaves {text}");
        }
    }
    bag.retain(|_, count| *count > 0);
    Ok((changes, bag))
}

/// Values that SQL takes for equal look the same.
fn shown(value: Value<'_>) -> String {
    match value {
        Value::Double(x) => format!("{:?}", x + 0.0),
        value => format!("{value:?}"),
    }
}

/// With ties and a silence, and never more than a second ahead of a later row.
fn time_of(row: usize) -> i64 {
    [1, 0, 1, 2, 2, 3, 2, 4, 5, 9, 8, 9, 10, 10, 12, 11][row]
}

fn table_rows(table: &Table) -> Batch {
    let mut batch = BatchBuilder::new(table.types());
    for row in 0..ROWS {
        let values = table.types().enumerate().map(|(column, data_type)| match data_type {
            DataType::Text if column == 0 => ["a", "b"][row % 2].into(),
            DataType::Text => ["h1", "h2", ""][row % 3].into(),
            DataType::Double => [Some(0.5), None, Some(2.0), Some(0.1), Some(2.0)][row % 5].into(),
            DataType::BigInt => [1, 2, -1, 0, 5, 2].get(row % 7).copied().map(i64::from).into(),
            DataType::Boolean => [Some(true), Some(false), None, Some(true)][row % 4].into(),
            DataType::Timestamp => Value::from(second(time_of(row))),
            DataType::Signal => {
                streamgrid_model::SigSeg::new(second(time_of(row)), 4.0, vec![0.5; row % 6])
                    .ok()
                    .into()
            }
        });
        batch.push(Vec::from_iter(values)).unwrap();
    }
    batch.finish()
}

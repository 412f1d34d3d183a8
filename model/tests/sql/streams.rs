//! `CREATE STREAM`, and what is known of a query's columns before it runs.

use std::{sync::Arc, time::Duration};

use streamgrid_model::{
    Schema,
    sql::{self, Statement},
};

use crate::{create, schema};

const SECOND: i64 = 1_000_000_000;

#[test]
fn a_stream_is_as_patient_as_its_inputs_unless_it_says_otherwise() {
    let mut schema = Schema::default();
    let table = create("CREATE TABLE t (n INT) WITH (idle_timeout = '1h')");
    schema.insert(Arc::new(table));
    for (with, hours) in [("", 1), ("WITH (idle_timeout = '3h')", 3)] {
        let text = format!("CREATE STREAM s {with} AS\n SELECT * FROM t;\n");
        let Ok(Statement::CreateStream { stream, .. }) = sql::statement(&text, &schema) else {
            panic!("{text}")
        };
        assert_eq!(stream.sql, "SELECT * FROM t");
        assert_eq!(stream.options.idle_timeout, Duration::from_hours(hours));
    }
}

#[test]
fn a_result_that_no_table_could_hold_is_refused() {
    let wide = String::from_iter((0..1000).map(|n| format!("n AS c{n}, ")));
    let long = format!("host, host = '{}', ", "𝑥".repeat(300));
    for (columns, part) in [(wide, "at most 1000 columns"), (long, "give column 2")] {
        let text = format!("CREATE STREAM s AS SELECT {columns}ts FROM cpu");
        let error = sql::statement(&text, &schema()).unwrap_err().to_string();
        assert!(error.contains(part), "{error}");
    }
}

#[test]
fn the_bounds_of_regular_windows_have_a_cadence() {
    let hop = "FROM HOP(cpu, ts, '10s', '25s')";
    let starts = format!("SELECT window_start AS t {hop}");
    for (query, after_minus_nine) in [
        (format!("SELECT window_start, count(*) {hop} GROUP BY host, window_start"), Some(0)),
        (format!("SELECT window_end {hop} WHERE n > 0"), Some(-5)),
        (format!("SELECT window_start + INTERVAL '1s' {hop}"), Some(-9)),
        (format!("SELECT w.t FROM cpu JOIN ({starts}) w ON w.t = ts"), Some(0)),
        (format!("{starts} UNION ALL {starts}"), Some(0)),
        (format!("{starts} UNION ALL SELECT window_end {hop}"), None),
        (format!("SELECT ts {hop}"), None),
        (format!("SELECT max(ts) {hop} GROUP BY window_start"), None),
        ("SELECT window_start FROM SESSION(cpu, ts, '10s')".into(), None),
    ] {
        let cadence = sql::query(&query, &schema()).unwrap().plan.cadence(0);
        let found = cadence.map(|cadence| cadence.ceiling(-9 * SECOND));
        assert_eq!(found, after_minus_nine.map(|it| it * SECOND), "{query}");
    }
}

#[test]
fn a_column_is_nullable_unless_the_plan_rules_that_out() {
    for (query, nullable) in [
        ("SELECT host, n, coalesce(n, 0) FROM cpu", [false, true, false]),
        ("SELECT n, load, up FROM cpu WHERE n > 0 AND load IS NOT NULL", [false, false, true]),
        ("SELECT n, load, up FROM cpu WHERE n > 0 OR load > 0", [true, true, true]),
        ("SELECT host, count(n), sum(n) FROM cpu GROUP BY host", [false, false, true]),
        ("SELECT a.host, b.site, b.ts FROM cpu a LEFT JOIN cpu b ON TRUE", [false, true, true]),
    ] {
        assert_eq!(sql::query(query, &schema()).unwrap().plan.nullable(), nullable, "{query}");
    }
}

#[test]
fn partitions_go_by_what_every_operator_has_in_common() {
    let mut schema = Schema::default();
    for (id, (name, retention)) in (1..).zip([("t", "1h"), ("u", "1h"), ("look", "forever")]) {
        let mut table = create(&format!(
            "CREATE TABLE {name} (a TEXT, b TEXT, n INT, x DOUBLE, ts TIMESTAMP, PRIMARY KEY (a, b)) \
             WITH (retention = '{retention}')"
        ));
        table.id = uuid::Uuid::from_u128(id);
        schema.insert(Arc::new(table));
    }
    let by = |keys: &str| {
        format!("SELECT {keys}, count(*) FROM TUMBLE(t, ts, INTERVAL '1h') GROUP BY {keys}")
    };
    for (query, wanted) in [
        ("SELECT n FROM t".into(), "a, b"),
        (by("n, b, window_end"), "n, b"),
        (by("coalesce(n, 0), window_end"), "coalesce(n, 0)"),
        (format!("SELECT b, count(*) FROM ({}) q GROUP BY b", by("a, b, window_end")), "b"),
        ("SELECT a FROM SESSION(t PARTITION BY a, ts, INTERVAL '1h')".into(), "a"),
        ("SELECT t.a FROM t, u WHERE u.b = t.a AND t.n = u.x".into(), "a; b"),
        ("SELECT t.a FROM t JOIN look ON t.n < look.n".into(), "a, b; "),
        ("SELECT t.a FROM look LEFT JOIN t ON t.n = look.n".into(), "n; n"),
        (by("window_end"), "has no key"),
        // It might fail on a row that the query itself would never have looked at.
        (by("100 / n, window_end"), "has no key"),
        ("SELECT t.n, count(*) FROM t JOIN u USING (a) GROUP BY t.n".into(), "has no key"),
        ("SELECT u.a, count(*) FROM t LEFT JOIN u ON t.a = u.a GROUP BY u.a".into(), "has no key"),
    ] {
        match sql::statement(&format!("CREATE STREAM s WITH (partitions = 2) AS {query}"), &schema)
        {
            Ok(Statement::CreateStream { stream, .. }) => {
                let plan = &stream.query.plan;
                let keys = plan.partition_key().unwrap().into_iter().zip(plan.tables());
                let keys = keys.map(|(key, table)| {
                    Vec::from_iter(key.iter().map(|it| it.sql(table).to_string())).join(", ")
                });
                assert_eq!(Vec::from_iter(keys).join("; "), wanted, "{query}");
            }
            other => {
                let error = other.unwrap_err().to_string();
                assert!(wanted == "has no key" && error.contains(wanted), "{query}: {error}");
            }
        }
    }
    for (options, error) in [
        ("partitions = 0", "from 1 to 64"),
        ("partitions = 2, node = 'n'", "cannot be given a node"),
    ] {
        let text = format!("CREATE STREAM s WITH ({options}) AS SELECT * FROM t");
        assert!(sql::statement(&text, &schema).unwrap_err().to_string().contains(error));
    }
}

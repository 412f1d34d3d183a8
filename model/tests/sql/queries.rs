//! What queries and conditions are read as.

use std::sync::Arc;

use sqlparser::keywords::ALL_KEYWORDS;
use streamgrid_model::{Condition, Expr, Schema, sql};

use crate::{cpu, create, schema};

#[test]
fn conditions_are_folded_and_written_plainly() {
    let table = cpu();
    for (written, read) in [
        ("((SITE = 'it''s')) /* why */ and cpu.n!=1; -- done", "site = 'it''s' AND n <> 1"),
        ("n>2+3*-4", "n > -10"),
        ("n<-1 OR n>=-9223372036854775808", "n < -1 OR n >= -9223372036854775808"),
        ("n = 7 / 2 + -7 % 2 AND load = 7 / 2.0", "n = 2 AND load = 3.5"),
        ("1 = 1", "TRUE"),
        ("1 = 1 AND (up OR 'a' LIKE 'b%' OR 2 IN (1, 3))", "up"),
        ("9007199254740993 > 9007199254740992.0", "TRUE"),
        ("n = NULL", "NULL"),
        ("n NOT BETWEEN 1 AND 2", "NOT (n >= 1 AND n <= 2)"),
        ("up AND (n BETWEEN 1 AND 2)", "up AND n >= 1 AND n <= 2"),
        ("NOT n IN (1, 2.5, NULL)", "n NOT IN (1, 2.5, NULL)"),
        ("'a' IN (site, host)", "'a' = site OR 'a' = host"),
        (r"NOT host LIKE 'a\%%' ESCAPE '\'", r"host NOT LIKE 'a\%%'"),
        ("NOT NOT NOT load IS NULL", "load IS NOT NULL"),
        ("up IS FALSE", "NOT up AND up IS NOT NULL"),
        ("up IS NOT TRUE", "NOT (up AND up IS NOT NULL)"),
        (
            "load IN ('NaN', '-Infinity', 1e300)",
            "load IN (DOUBLE 'NaN', DOUBLE '-Infinity', 1e300)",
        ),
        ("load < DOUBLE PRECISION 'inf' AND load > .5", "load < DOUBLE 'Infinity' AND load > 0.5"),
        ("'2024-03-01 01:00+01:00' <= ts", "TIMESTAMP '2024-03-01T00:00:00Z' <= ts"),
        ("ts = TIMESTAMP WITH TIME ZONE '2024-03-01'", "ts = TIMESTAMP '2024-03-01T00:00:00Z'"),
        ("((n - 1) - (n - 2)) * (n * 3) > -(-n)", "(n - 1 - (n - 2)) * (n * 3) > -(-n)"),
        ("(up OR n > 1) AND (n > 1) = up", "(up OR n > 1) AND (n > 1) = up"),
    ] {
        let expr = sql::filter(written, &table).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(expr.sql(&table).to_string(), read);
    }
}

#[test]
fn outputs_have_types_and_distinct_names() {
    let query = r#"SELECT c.*, N, n + 1, n / 2.0 Half, up AS "Up", NULL AS n_2 FROM CPU AS c"#;
    let select = sql::select(query, &schema()).unwrap();
    let outputs =
        select.outputs.iter().map(|(field, _)| format!("{} {}", field.name, field.data_type));
    assert_eq!(
        outputs.skip(5).collect::<Vec<_>>(),
        ["ts TIMESTAMP", "n_3 BIGINT", "n + 1 BIGINT", "half DOUBLE", "Up BOOLEAN", "n_2 TEXT"]
    );
    assert_eq!(select.filter, Expr::Literal(true.into()));
}

#[test]
fn names_are_quoted_only_where_they_need_it() {
    let query = r#"SELECT * FROM ntp WHERE ntp.from = to AND "psize" >= "Mixed Case""#;
    let select = sql::select(query, &schema()).unwrap();
    let written = select.filter.sql(&select.table).to_string();
    assert_eq!(written, r#""from" = "to" AND psize >= "Mixed Case""#);
}

#[test]
fn an_unquoted_name_prefers_lower_case_and_never_guesses() {
    let table = create(r#"CREATE TABLE t ("Up" BOOL, up BOOL, "Ok" BOOL, "Xy" BOOL, "xY" BOOL)"#);
    assert_eq!(sql::filter("Up", &table), Ok(Expr::Column(1)));
    assert_eq!(sql::filter("OK", &table), Ok(Expr::Column(2)));
    assert!(sql::filter("xy", &table).is_err());
}

#[test]
fn every_keyword_but_the_reserved_ones_is_a_name() {
    let mut reserved = Vec::new();
    for word in ALL_KEYWORDS.iter().filter(|word| !word.contains('-')) {
        let ddl = format!("CREATE TABLE {word} ({word} INT, PRIMARY KEY ({word}))");
        if let Err(error) = sql::statement(&ddl, &Schema::default()) {
            assert!(error.to_string().contains("is a reserved word"), "{error}");
            reserved.push(*word);
            continue;
        }
        let mut schema = Schema::default();
        schema.insert(Arc::new(create(&ddl)));
        let query =
            "SELECT @, @ x, -@ AS @, @.@ FROM @ WHERE @ IN (1) AND NOT 2 * @ BETWEEN @ AND @";
        let select = sql::select(&query.replace('@', word), &schema);
        let select = select.unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(select.outputs[0].1, Expr::Column(0), "{word}");
        let written = select.filter.sql(&select.table).to_string();
        assert_eq!(sql::filter(&written, &select.table), Ok(select.filter));
    }
    assert_eq!(
        reserved.join(" "),
        "ALL AND AS BETWEEN CASE DISTINCT FALSE FROM IN IS LIKE NOT NULL OR SELECT TRUE WHERE"
    );
}

#[test]
fn views_are_exact() {
    let table = cpu();
    assert_eq!(sql::producer_view(" ", &table).unwrap().condition, Condition::always());
    let condition = |sql| sql::view(sql, &table).unwrap().condition;
    assert!(condition("5 <= n").is_equivalent(&condition("n > 2 + 2")));
    assert!(condition("(n > 1) IS NOT TRUE").is_equivalent(&condition("n <= 1 OR n IS NULL")));

    let (of, view) = sql::republisher("SELECT * FROM cpu c WHERE c.site = 'a'", &schema()).unwrap();
    assert_eq!(of.name, "cpu");
    assert_eq!(view, sql::producer_view("site = 'a'", &table).unwrap());
}

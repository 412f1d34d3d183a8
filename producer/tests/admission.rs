//! What a producer lets into its log.

#![allow(clippy::unwrap_used)]

use std::{sync::Arc, time::Duration};

use streamgrid_model::{BatchBuilder, DataType, Schema, Table, Timestamp, Value, sql};
use streamgrid_producer::{Admission, Admitted, ColumnsError};

const NOW: Timestamp = Timestamp::from_nanos(1_000_000_000);

fn table() -> Arc<Table> {
    let create = "CREATE TABLE cpu (site TEXT, host TEXT, load DOUBLE, ts TIMESTAMP, PRIMARY KEY (site, host))";
    let Ok(sql::Statement::CreateTable { table, .. }) = sql::statement(create, &Schema::default())
    else {
        panic!()
    };
    Arc::new(table)
}

fn admission(view: &str, columns: &[&str]) -> Result<Admission, ColumnsError> {
    let columns = Vec::from_iter(columns.iter().map(ToString::to_string));
    Admission::new(table(), sql::producer_view(view, &table()).unwrap(), &columns)
}

fn admit(admission: &Admission, rows: Vec<Vec<Value<'_>>>) -> Admitted {
    admission.rows(rows.into_iter().map(Vec::into_iter), NOW)
}

fn lines(admitted: &Admitted) -> Vec<String> {
    let line =
        |row| Vec::from_iter(admitted.batch.row(row).map(|value| value.to_string())).join(" ");
    (0..admitted.batch.len()).map(line).collect()
}

#[test]
fn columns_are_matched_by_name_and_the_rest_filled_in() {
    let admitted = admit(
        &admission("site = 'a'", &["LOAD", "host"]).unwrap(),
        vec![vec![2.into(), "h".into()]],
    );
    assert_eq!(lines(&admitted), ["a h 2.0 1970-01-01T00:00:01Z"]);
    assert!(
        matches!(admission("site IN ('a', 'b')", &["host"]), Err(ColumnsError::MissingKey(key)) if key == "site")
    );
    assert!(matches!(admission("", &["site", "host", "Host"]), Err(ColumnsError::Repeated(_))));
    assert!(admission("", &["sit"]).unwrap_err().to_string().contains("site"));
}

#[test]
fn each_bad_row_is_rejected_under_its_own_index() {
    let row = |site: &'static str, host: Value<'static>, load: Value<'static>, ahead| {
        vec![site.into(), host, load, NOW.saturating_add(Duration::from_mins(ahead)).into()]
    };
    let admitted = admit(
        &admission("site = 'a'", &[]).unwrap(),
        vec![
            row("a", "h".into(), "abc".into(), 0),
            row("a", "first".into(), Value::Null, 9),
            row("b", "h".into(), 1.into(), 0),
            vec!["a".into()],
            row("a", Value::Null, 1.into(), 0),
            row("a", "h".repeat(1 << 20).into(), 1.into(), 0),
            vec!["a".into(), "last".into(), f64::NAN.into(), Value::Null],
        ],
    );
    assert_eq!(
        lines(&admitted),
        ["a first NULL 1970-01-01T00:09:01Z", "a last NaN 1970-01-01T00:00:01Z"]
    );
    let rejections = admitted.rejections.iter().map(|(row, rejection)| {
        format!("{row} {}: {}", rejection.column.as_deref().unwrap_or("-"), rejection.reason)
    });
    assert_eq!(
        Vec::from_iter(rejections),
        [
            "0 load: expected DOUBLE, found TEXT",
            "2 site: 'b' is outside the producer's view, site = 'a'",
            "3 -: expected 4 values, found 1",
            "4 host: a key cannot be NULL",
            "5 -: the row holds 1048577 bytes of text or samples; the limit is 1 MiB",
        ]
    );
}

#[test]
fn a_batch_of_other_types_is_checked_row_by_row() {
    let mut batch = BatchBuilder::new([DataType::Text, DataType::BigInt]);
    for load in [3, i64::MAX] {
        batch.push([Value::from("h"), load.into()]).unwrap();
    }
    let admitted = admission("site = 'a'", &["host", "load"]).unwrap().batch(&batch.finish(), NOW);
    assert_eq!(lines(&admitted), ["a h 3.0 1970-01-01T00:00:01Z"]);
    assert_eq!(Vec::from_iter(admitted.rejections.into_keys()), [1]);
}

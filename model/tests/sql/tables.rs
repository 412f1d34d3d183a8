//! Tables: their definitions, the schema, and the wire.

use std::{sync::Arc, time::Duration};

use streamgrid_model::{
    DataType::*,
    Field, Table, TableOptions,
    sql::{self, Statement},
};
use streamgrid_proto::v1;
use uuid::Uuid;

use crate::{cpu, create, schema};

#[test]
fn types_have_aliases_and_names_fold() {
    let table = create(
        r#"create table Probe (A integer, "B" double precision, c varchar not null, d bool null,
           e timestamp with time zone, f datetime not null, primary key (C, a))
           with (time_column = F);"#,
    );
    let names: Vec<_> = table.columns.iter().map(|column| column.name.as_str()).collect();
    assert_eq!((table.name.as_str(), names), ("probe", vec!["a", "B", "c", "d", "e", "f"]));
    assert!(table.types().eq([BigInt, Double, Text, Boolean, Timestamp, Timestamp]));
    assert_eq!((table.key, table.time), (vec![2, 0], 5));
}

#[test]
fn the_event_time_is_the_first_timestamp_or_is_added() {
    assert_eq!(create("CREATE TABLE t (n INT, a TIMESTAMP, b TIMESTAMP)").time, 1);
    let table = create("CREATE TABLE t (host TEXT PRIMARY KEY)");
    assert_eq!((table.columns[table.time].name.as_str(), table.key), ("ts", vec![0]));
}

#[test]
fn options_are_read_and_survive_the_wire() {
    let table = create(
        "CREATE TABLE t (n INT) WITH (retention = '2 weeks', retention_bytes = '1.5 GiB',
         lateness = '1.5s', idle_timeout = '1h 30m', max_future = '0 seconds', sync = 'Always',
         max_channels = 10)",
    );
    let options = TableOptions {
        retention: Duration::from_hours(14 * 24),
        retention_bytes: Some(3 << 29),
        sync: streamgrid_model::SyncPolicy::Always,
        max_channels: 10,
        lateness: Duration::from_millis(1500),
        idle_timeout: Duration::from_mins(90),
        max_future: Duration::ZERO,
    };
    assert_eq!(table.options, options);
    let texts: Vec<_> = options.entries().into_iter().map(|(_, text)| text).collect();
    assert_eq!(
        texts,
        ["14 days", "1536 MiB", "always", "10", "1500 milliseconds", "90 minutes", "0 seconds"]
    );

    let extreme = create(
        "CREATE TABLE t (n INT) WITH (retention = 'forever', retention_bytes = 9007199254740993,
         lateness = '36000 days 1ns')",
    );
    assert_eq!(extreme.options.retention, Duration::MAX);
    for table in [table, extreme, cpu()] {
        assert_eq!(Table::try_from(&v1::Table::from(&table)), Ok(table));
    }
}

#[test]
fn a_table_that_breaks_an_invariant_is_not_decoded() {
    let faults: [fn(&mut v1::Table); 6] = [
        |table| table.id.clear(),
        |table| table.key.push("nothing".into()),
        |table| table.key.push("site".into()),
        |table| table.time_column = "n".into(),
        |table| table.columns[2].name = "n".into(),
        |table| drop(table.options.insert("lateness".into(), "soon".into())),
    ];
    for fault in faults {
        let mut table = v1::Table::from(&cpu());
        fault(&mut table);
        assert!(Table::try_from(&table).is_err(), "{table:?}");
    }
}

#[test]
fn statements_find_their_tables() {
    let schema = schema();
    let cpu = schema.named("cpu").unwrap().clone();
    let read = |sql| sql::statement(sql, &schema).unwrap();
    assert_eq!(read("show tables;"), Statement::ShowTables);
    assert_eq!(read("DESCRIBE CPU"), Statement::Describe(cpu.clone()));
    assert_eq!(read("DESC TABLE cpu"), Statement::Describe(cpu.clone()));
    assert_eq!(
        read("DROP TABLE Cpu"),
        Statement::DropTable { name: "cpu".into(), table: Some(cpu) }
    );
    assert_eq!(
        read("DROP TABLE IF EXISTS X"),
        Statement::DropTable { name: "x".into(), table: None }
    );
    let again = read("CREATE TABLE IF NOT EXISTS cpu (n INT)");
    assert!(matches!(again, Statement::CreateTable { if_not_exists: true, .. }));
}

#[test]
fn a_new_table_replaces_its_namesake() {
    let mut schema = schema();
    let (old, new) = (schema.find("CPU").unwrap().id, Uuid::from_u128(9));
    schema.insert(Arc::new(Table { id: new, ..cpu() }));
    assert!(schema.get(old).is_none() && schema.remove(old).is_none());
    assert_eq!(schema.named("cpu"), schema.get(new));
    schema.remove(new);
    assert!(schema.iter().map(|table| &table.name).eq(["ntp"]));
}

#[test]
fn a_column_is_found_in_any_case_or_the_near_one_is_suggested() {
    assert_eq!(cpu().find_column("Host"), Ok(1));
    let error = cpu().find_column("hots").unwrap_err();
    assert_eq!(error.to_string(), "table `cpu` has no column `hots`; did you mean `host`?");
}

#[test]
fn an_altered_table_keeps_its_id_and_the_places_of_its_columns() {
    let alter = |sql| match sql::statement(sql, &schema()) {
        Ok(Statement::AlterTable(table)) => table,
        other => panic!("{sql}: {other:?}"),
    };
    let mut wanted = Table::clone(schema().find("cpu").unwrap());
    assert_eq!(alter("ALTER TABLE cpu ADD IF NOT EXISTS LOAD DOUBLE"), wanted);

    wanted.columns.extend([Field::new("Seen", Timestamp), Field::new("index", BigInt)]);
    wanted.options.lateness = Duration::from_secs(1);
    let sql =
        r#"alter table CPU add column "Seen" timestamp null, set (lateness = '1s'), add index int"#;
    assert_eq!(alter(sql), wanted);
    assert!(wanted.is_nullable(6));
}

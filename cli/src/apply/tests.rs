use streamgrid_model::{
    Table,
    sql::{self, Statement},
};
use streamgrid_registry::foresee_stream;
use uuid::Uuid;

use super::{
    existing::{Existing, Republisher, Stream},
    plan,
    script::Script,
    step::{Change, Step},
};

const CPU: &str = "CREATE TABLE cpu (site TEXT, host TEXT, load DOUBLE, PRIMARY KEY (site, host))";
const BUSY: &str = "CREATE STREAM busy AS SELECT host FROM cpu WHERE load > 0.9 AND load <> 'NaN'";

/// `cpu`, which keeps its rows for a week; `busy`; and `Near`, on `n1`.
fn grid() -> Existing {
    let nodes = [("n1".into(), true), ("n2".into(), true), ("away".into(), false)].into();
    let producers = [("cpu".into(), "agent".into())].into();
    let mut grid = Existing { nodes, producers, ..Default::default() };
    for create in [&format!("{CPU} WITH (retention = '1 week')"), BUSY] {
        let table = match sql::statement(create, &grid.schema).unwrap() {
            Statement::CreateTable { table, .. } => Table { id: Uuid::new_v4(), ..table },
            Statement::CreateStream { stream, .. } => {
                let (table, query) = foresee_stream(Uuid::new_v4(), &stream).unwrap();
                let (node, partitions) = ("n1".into(), stream.partitions);
                grid.streams.insert(stream.name, Stream { query, node, partitions });
                table
            }
            other => panic!("{other:?}"),
        };
        grid.schema.insert(table.into());
    }
    let (table, view, pinned) = ("cpu".into(), "site IN ('a', 'b')".into(), Some("n1".into()));
    grid.republishers.insert("Near".into(), Republisher { table, view, pinned });
    grid
}

fn steps(text: &str) -> Result<Vec<Step>, String> {
    let script = Script::new(text, "grid.sql".into());
    script.and_then(|script| plan(&script, &grid())).map_err(|error| format!("{error:#}"))
}

fn intents(text: &str) -> Vec<String> {
    steps(text).unwrap().iter().map(Step::intent).collect()
}

#[test]
fn another_spelling_of_the_same_changes_nothing() {
    let file = "\u{feff}create table if not exists CPU (load float, host varchar, site text,\r
                    ts timestamp, primary key (host, site)) with (retention = '168h');\r
                create stream busy as select HOST -- only; this\r
                    from cpu where (load > 0.90) and load != 'NaN';\r
                create republisher Near with (node = n1) as
                    select * from cpu where site = 'b' or site = 'a'";
    let expected = ["unchanged table cpu", "unchanged stream busy", "unchanged republisher Near"];
    assert_eq!(intents(file), expected);
}

#[test]
fn what_the_file_leaves_out_of_a_table_is_kept() {
    let file = r#"CREATE TABLE cpu (site TEXT, host TEXT, "a""; b" INT, PRIMARY KEY (site, host))
                  WITH (lateness = '1m')"#;
    let [step] = &steps(file).unwrap()[..] else { panic!() };
    let sql =
        r#"ALTER TABLE cpu ADD COLUMN IF NOT EXISTS "a""; b" BIGINT, SET (lateness = '1 minute')"#;
    assert_eq!(step.change, Change::Alter(vec![sql.into()]));
    assert_eq!(
        step.outcome(),
        r#"altered table cpu: new column "a""; b" BIGINT; lateness from '5 seconds' to '1 minute'; keeps what the file leaves out (column load, retention = '7 days')"#
    );
}

#[test]
fn a_statement_can_read_what_earlier_ones_will_make() {
    let file = "CREATE TABLE cpu (site TEXT, host TEXT, load DOUBLE, heat DOUBLE, PRIMARY KEY (site, host));
        CREATE STREAM hot AS SELECT host, max(heat) AS heat FROM TUMBLE(cpu, ts, '1m') GROUP BY host, window_end;
        CREATE STREAM hotter AS SELECT host, window_end FROM hot WHERE heat > 90;
        CREATE REPUBLISHER IF NOT EXISTS near AS SELECT * FROM hot WHERE host = 'a'";
    let steps = steps(file).unwrap();
    assert_eq!(steps[2].intent(), "would create stream hotter");
    let sql = "CREATE REPUBLISHER  near AS SELECT * FROM hot WHERE host = 'a'";
    assert_eq!(steps[3].change, Change::Create(sql.into()));
}

#[test]
fn a_republisher_that_differs_is_replaced() {
    for (rest, remarks) in [
        ("WITH (node = 'n1') AS SELECT * FROM cpu", "view from site IN ('a', 'b') to TRUE"),
        ("WITH (node = 'n2') AS SELECT * FROM busy", "table from cpu to busy; node from n1 to n2"),
        ("AS SELECT * FROM cpu WHERE site IN ('a', 'b')", "node from n1 to any"),
    ] {
        let sql = format!("CREATE REPUBLISHER Near {rest}");
        let [step] = &steps(&sql).unwrap()[..] else { panic!() };
        assert_eq!(step.outcome(), format!("altered republisher Near: {remarks}"));
        let drop = r#"DROP REPUBLISHER IF EXISTS "Near""#;
        assert_eq!(step.change, Change::Alter(vec![drop.into(), sql]));
    }
}

#[test]
fn a_difference_that_would_cost_rows_is_refused_by_name() {
    for (sql, difference) in [
        (CPU.replace("(site, host)", "(host)"), "its key is (host, site), not (host)"),
        (CPU.replace("DOUBLE", "INT"), "its column load is DOUBLE, not BIGINT"),
        (CPU.replace("load", r#""Load""#), r#"its column is spelt load, not "Load""#),
        (CPU.replace("load DOUBLE", "seen TIMESTAMP"), "its time_column is ts, not seen"),
        (CPU.replace("cpu", "busy"), "it is a stream"),
        (BUSY.replace("0.9", "0.8"), "it has another query"),
        (BUSY.replace(" AS", " WITH (node = 'n2') AS"), "its rows are on node n1, not n2"),
        ("CREATE STREAM cpu AS SELECT * FROM busy".into(), "it is a table"),
    ] {
        let error = steps(&sql).unwrap_err();
        assert!(error.contains(&format!("without dropping its rows: {difference}")), "{error}");
    }
}

#[test]
fn an_error_gives_its_line_in_the_file() {
    for (sql, cause) in [
        (
            "CREATE STREAM s AS\nSELECT laod FROM cpu",
            "4: table `cpu` has no column `laod`\n  line 4: ",
        ),
        ("CREATE STREAM s AS SELECT max(load) FROM cpu", "3: a stream's rows are never taken back"),
        ("CREATE STREAM t AS SELECT * FROM cpu", "3: this name is already declared on line 1"),
        ("CREATE TABLE u (a INT)\nCREATE TABLE v (a INT)", "4: expected `;`"),
        ("DROP TABLE cpu", "3: expected CREATE, found `DROP`"),
        ("CREATE VIEW v", "3: expected TABLE, STREAM or REPUBLISHER"),
        ("/* CREATE TABLE u (a INT);\n", "3: unexpected EOF"),
        ("CREATE REPUBLISHER site-a AS SELECT * FROM cpu", "3: expected the end of the name"),
        (
            "CREATE REPUBLISHER r AS\nSELECT host FROM cpu",
            "4: a republisher passes on every column",
        ),
        ("CREATE REPUBLISHER agent AS SELECT * FROM cpu", "3: table cpu already has a producer"),
        ("CREATE REPUBLISHER r WITH (on = 'n1') AS SELECT * FROM t", "3: there is no option `on`"),
        (
            "CREATE REPUBLISHER r WITH (node = 'awya') AS SELECT * FROM t",
            "3: there is no node named awya; did you mean away?",
        ),
        ("CREATE STREAM s WITH (node = 'away') AS SELECT * FROM t", "3: node away is not running"),
    ] {
        let error = steps(&format!("CREATE TABLE t (a INT);\n-- a comment\n{sql}")).unwrap_err();
        assert!(error.starts_with(&format!("grid.sql:{cause}")), "{error}");
    }
    assert_eq!(steps("-- to do\n").unwrap_err(), "grid.sql declares nothing");
}

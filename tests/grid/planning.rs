//! The plans that the commands show, and the rows that follow them.

use serde_json::{Value, json};

use crate::harness::{Grid, Process, Server, equal, eventually, names};

/// Each republisher and its sources, such as `R3: R1 R2`.
fn hierarchy(node: &Server) -> Vec<String> {
    let republishers = node.topology().publishers.into_iter().filter(|it| it.kind == "republisher");
    republishers.map(|it| format!("{}: {}", it.name, names(&it.sources))).collect()
}

/// Waits for a consumer to get the `last` row, and returns all its rows.
#[track_caller]
fn rows_through(consumer: &Process, last: &Value) -> Vec<Value> {
    eventually(|| match consumer.rows() {
        rows if rows.contains(last) => Ok(rows),
        rows => Err(format!("{last} is not among {rows:?}")),
    })
}

#[test]
fn the_hierarchy_follows_its_republishers() {
    let grid = Grid::start(
        r#"CREATE TABLE ntp ("from" TEXT, "to" TEXT, tool TEXT, psize BIGINT, latency DOUBLE,
                             ts TIMESTAMP, PRIMARY KEY ("from", "to", tool, psize))"#,
    );
    let [n1, n2, n3] = &grid.nodes;
    for (name, from, tool, node) in [
        ("S1", "hw", "udp", n1),
        ("S2", "hw", "ping", n1),
        ("S3", "ral", "ping", n2),
        ("S4", "ral", "udp", n2),
    ] {
        let view = format!(r#""from" = '{from}' AND tool = '{tool}'"#);
        node.publish_all("ntp", name, &view, "to,psize,latency\ncern,1024,12.5\n");
    }
    let query = r#"SELECT * FROM ntp WHERE "from" = 'hw' AND psize >= 1024"#;

    n3.add_republisher("R1", r#"SELECT * FROM ntp WHERE "from" = 'hw'"#, "n1");
    n3.add_republisher("R2", r#"SELECT * FROM ntp WHERE "from" = 'ral'"#, "n2");
    n3.add_republisher("R3", "SELECT * FROM ntp", "n3");
    assert_eq!(hierarchy(n1), ["R1: S1 S2", "R2: S3 S4", "R3: R1 R2"]);
    let scan = n2.explain(query);
    assert_eq!(scan.classes, [["R1", "R3"]]);
    assert_eq!(names(&scan.sources), "R1");

    n3.add_republisher("R4", "SELECT * FROM ntp WHERE tool = 'ping'", "n2");
    assert_eq!(hierarchy(n1), ["R1: S1 S2", "R2: S3 S4", "R3: R1 R2 R4", "R4: S2 S3"]);
    assert_eq!(n2.explain(query).classes, [["R1", "R3"]]);

    n3.remove_republisher("R1");
    assert_eq!(hierarchy(n1), ["R2: S3 S4", "R3: R2 R4 S1", "R4: S2 S3"]);
    let scan = n2.explain(query);
    assert_eq!(scan.classes, [["R3"]]);
    assert_eq!(names(&scan.sources), "R3");

    // A leg's `where` is its whole condition, in SQL that can be run.
    let topology = n1.topology();
    let top = topology.publisher("R3");
    assert_eq!((&*top.view, &*top.node), ("TRUE", "n3"));
    for (leg, producers) in top.sources.iter().zip(["R2", "R4", "R3"]) {
        let scan = n1.explain(&format!("SELECT * FROM ntp WHERE {}", leg.condition));
        assert_eq!(names(&scan.sources), producers, "for {leg:?}");
    }
}

/// Case A: a query that several overlapping republishers each serve in part.
#[test]
fn overlapping_republishers_repeat_no_row() {
    let grid = Grid::start(
        "CREATE TABLE cpu (site TEXT, host TEXT, load DOUBLE, PRIMARY KEY (site, host))",
    );
    let [n1, n2, _] = &grid.nodes;
    n1.add_republisher("local", "SELECT * FROM cpu WHERE site = 'a'", "n1");
    n1.add_republisher("loaded", "SELECT * FROM cpu WHERE load >= 0", "n2");
    n1.add_republisher("whole", "SELECT * FROM cpu", "n3");
    let query = "SELECT site, load FROM cpu WHERE site = 'a' OR load > 0.5";
    let consumer = n2.subscribe(query, "now");

    let mut wanted = Vec::new();
    let mut publish_and_check = |last: f64| {
        let mut csv = "site,host,load\n".to_owned();
        for load in [None, Some(-1.0), Some(0.0), Some(0.5), Some(0.75), Some(last)] {
            for site in ["b", "a"] {
                csv += &format!("{site},h1,{}\n", load.map_or(String::new(), |it| it.to_string()));
                if site == "a" || load > Some(0.5) {
                    wanted.push(json!({"site": site, "load": load}));
                }
            }
        }
        n1.publish_all("cpu", "agent", "TRUE", &csv);
        assert_eq!(rows_through(&consumer, &json!({"site": "a", "load": last})), wanted);
    };
    publish_and_check(1.0);
    n1.remove_republisher("whole");
    publish_and_check(2.0);
    n1.remove_republisher("local");
    publish_and_check(3.0);
    assert!(consumer.gaps().is_empty());
}

/// Case C: a republisher that has only a part of what is wanted does not hide the rest.
#[test]
fn a_narrow_republisher_hides_no_row() {
    let grid = Grid::start("CREATE TABLE counts (n BIGINT PRIMARY KEY)");
    let [n1, _, n3] = &grid.nodes;
    n1.add_republisher("ten", "SELECT * FROM counts WHERE n = 10", "n2");
    let consumer = n3.subscribe("SELECT n FROM counts WHERE n > 5", "now");

    n1.publish_all("counts", "any", "TRUE", "n\n7\n10\n5\n7\n10\n11\n");
    let wanted = [7, 10, 7, 10, 11].map(|n| json!({"n": n}));
    assert_eq!(rows_through(&consumer, &wanted[4]), wanted);
    eventually(|| {
        let topology = n1.topology();
        let legs = topology.consumers[0].sources.iter().map(|leg| (&*leg.name, leg.rows));
        equal(Vec::from_iter(legs), [("ten", 2), ("any", 3)])
    });
}

/// Case C: a comparison means the same from either side.
#[test]
fn a_constant_on_the_left_finds_its_producer() {
    let node = Server::up();
    node.sql("CREATE TABLE counts (n BIGINT PRIMARY KEY)");
    node.publish_all("counts", "five", "n = 5", "n\n5\n");

    assert_eq!(names(&node.explain("SELECT * FROM counts WHERE 5 <= n").sources), "five");
    assert_eq!(names(&node.explain("SELECT * FROM counts WHERE 5 < n").sources), "");
    let query = "SELECT n FROM counts WHERE 5 <= n";
    let output = node.client(&["subscribe", query, "--from", "earliest", "--limit", "1"]).exits(0);
    assert_eq!(output.rows::<Value>(), [json!({"n": 5})]);
}

#[test]
fn suggested_republishers_bring_the_legs_that_were_predicted() {
    let grid =
        Grid::start("CREATE TABLE cpu (site TEXT, host TEXT, n BIGINT, PRIMARY KEY (site, host))");
    let [n1, n2, n3] = &grid.nodes;
    for (node, site) in [(n1, "it''s"), (n2, "west")] {
        for host in ["a", "b", "c"] {
            let view = format!("site = '{site}' AND host = '{host}'");
            node.publish_all("cpu", &format!("{}-{host}", &site[..2]), &view, "n\n1\n");
        }
    }
    let consumer = n3.subscribe("SELECT n FROM cpu WHERE n > 0", "earliest");
    let suggest = |more: &[&str], status| {
        n1.client(&[&["republisher", "suggest", "--over", "200ms"], more].concat()).exits(status)
    };

    let script = suggest(&["--max-fan-in", "3"], 0).stdout;
    assert!(script.contains("AS SELECT * FROM cpu WHERE site = 'it''s';"), "{script}");
    assert!(hierarchy(n1).is_empty());
    n1.sql(&script);
    assert_eq!(hierarchy(n1), ["cpu_001: we-a we-b we-c", "cpu_002: it-a it-b it-c"]);
    assert_eq!(n1.topology().publisher("cpu_001").node, "n2");
    assert!(suggest(&["--max-fan-in", "3"], 0).stderr.contains("within these bounds"));

    let args = ["--max-fan-in", "2", "--on", "n3", "--apply", "--format", "json"];
    let advice: Value = suggest(&args, 0).json();
    let topology = n1.topology();
    let legs = Vec::from_iter(topology.subscribers().map(|(_, sources, _)| sources.len()));
    assert_eq!((&advice["now"]["legs"], &advice["now"]["fan_in"]), (&json!(8), &json!(3)));
    assert_eq!(advice["predicted"]["legs"], legs.iter().sum::<usize>());
    assert_eq!(legs.iter().max(), Some(&2));
    n1.publish_all("cpu", "it-a", "site = 'it''s' AND host = 'a'", "n\n2\n");
    assert_eq!(rows_through(&consumer, &json!({"n": 2})).len(), 7);

    assert!(suggest(&["--max-fan-in", "2", "--on", "n4"], 1).stderr.contains("no node n4"));
    n1.publish_all("cpu", "any-1", "TRUE", "site,host,n\nx,y,3\n");
    n1.publish_all("cpu", "any-2", "TRUE", "site,host,n\nx,y,4\n");
    assert!(suggest(&["--max-fan-in", "2"], 3).stderr.contains("would still read"));
}

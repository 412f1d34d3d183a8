//! Conditions and joins whose order is chosen while they run.

use super::*;
use crate::harness::{Secure, assert_line};

/// Both the condition and the joins are in their worst order.
const JOIN: &str = "SELECT c.load, d.load AS other, a.level
    FROM cpu [RANGE 1 DAY] c JOIN cpu [RANGE 1 DAY] d ON d.load = c.load % 2 AND d.note = 'x'
    JOIN alerts [RANGE 1 DAY] a ON a.level = c.load
    WHERE regexp_matches(c.note, 'y') AND sqrt(c.load) > 38";

fn analyze(node: &Server, sql: &str) -> String {
    node.client(&["explain", "--analyze", sql]).exits(0).stdout
}

#[test]
fn a_running_query_moves_to_better_orders_unless_eddies_are_disabled() {
    for options in [&["up"][..], &["up", "--disable", "eddies"]] {
        let node = Server::start(options);
        node.sql(CPU);
        node.sql(ALERTS);
        let row = |at, load, note| format!("{},{load},{note}\n", second(at));
        let partners = (0..20).map(|at| row(at, at % 2, "x"));
        let rows = (0..2000).map(|load| row(100 + load, load, "y"));
        let csv = String::from_iter(partners.chain(rows).chain([row(9000, 0, "y")]));
        node.publish_all("cpu", "agent", "host = 'a'", &format!("ts,load,note\n{csv}"));
        let alerts = format!("ts,level\n{},1501\n{},0\n", second(0), second(9000));
        node.publish_all("alerts", "pager", "host = 'a'", &alerts);

        let consumer = follow(&node, JOIN, "earliest");
        await_lines(&consumer, &["+,1501,1,1501"; 10]);
        let text = analyze(&node, JOIN);
        if options.len() > 1 {
            assert!(!text.contains("eddies"), "{text}");
            assert_line(&text, &["Join (inner)", "10 out"]);
            continue;
        }
        assert_line(&text, &["Eddy joins cpu with cpu#2, cpu with alerts"]);
        assert_line(&text, &["SteM alerts, hashed on level"]);
        assert_line(
            &text,
            &["eddies", "rows of cpu: order changes: 1; now SteM alerts (fan-out 0.0"],
        );
        assert_line(&text, &["eddies", "at the source: order changes: 1; now sqrt(", "(passes "]);
    }
}

#[test]
fn a_limited_reader_is_told_nothing_of_the_rows_that_it_may_not_see() {
    let grid = Secure::start(CPU);
    let admin = grid.admin().at(&grid.up);
    admin.publish("cpu", "agent", "TRUE", "host,load,note\na,1,x\nb,2,y\n").exits(0);
    let reader = admin.token("reader", &["--read", "cpu:host = 'a'"]).at(&grid.up);
    let sql = "SELECT load FROM cpu WHERE load > 0 AND note LIKE '%x'";
    for (user, is_told) in [(&reader, false), (&admin, true)] {
        let mut consumer = user.subscribe(sql, "earliest");
        consumer.await_stdout(&["1"]);
        let text = user.run(&["explain", "--analyze", sql]);
        assert!(text.contains("running as"), "{text}");
        assert_eq!(text.contains("at the source: order changes"), is_told, "{text}");
    }
}

//! Subscriptions that share a graph. Each is compared with the same query run to an end, which never
//! shares.

use std::ops::Range;

use streamgrid_client::{Client, Event};

use super::*;
use crate::harness::{Grid, Signal, assert_line};

/// Each with what it comes to share.
const QUERIES: [(&str, &str); 11] = [
    (SUMS, "panes"),
    (
        "SELECT window_end, host, avg(load) FROM HOP(cpu, ts, '2m', '10m') GROUP BY host, window_end",
        "panes",
    ),
    (
        "SELECT window_end, host, max(load) FROM TUMBLE(cpu, ts, '6m') GROUP BY host, window_end HAVING count(*) > 2",
        "panes",
    ),
    (
        "SELECT host, sum(load) FROM cpu [RANGE 5 MINUTES] GROUP BY host HAVING sum(load) > 10",
        "state",
    ),
    ("SELECT sum(load) * 2 AS twice FROM cpu [RANGE 5 MINUTES] GROUP BY host", "state"),
    ("SELECT sum(load) FROM cpu [PARTITION BY host ROWS 2] GROUP BY host", "state"),
    ("SELECT sum(load) + 1 FROM cpu [PARTITION BY host ROWS 2] GROUP BY host", "state"),
    (
        "SELECT host, window_end, count(*) FROM SESSION(cpu, ts, '3m') GROUP BY host, window_end",
        "state",
    ),
    (
        "SELECT window_end, count(*) AS n FROM SESSION(cpu, ts, '3m') GROUP BY host, window_end",
        "state",
    ),
    (
        "SELECT c.ts, a.level FROM cpu c JOIN alerts a ON c.ts BETWEEN a.ts AND a.ts + INTERVAL '4m'",
        "state",
    ),
    (
        "SELECT c.ts, -a.level FROM cpu c JOIN alerts a ON c.ts BETWEEN a.ts AND a.ts + INTERVAL '4m'",
        "state",
    ),
];

/// Producers on two nodes, which publish when they are told to.
struct Load {
    agents: [Process; 3],
    next: i64,
}

impl Load {
    fn start(first: &Server, second: &Server) -> Self {
        let agents = [
            (first, "cpu", "load", "a"),
            (second, "cpu", "load", "b"),
            (first, "alerts", "level", "a"),
        ];
        let agents = agents.map(|(node, table, column, host)| agent(node, table, column, host));
        eventually(|| {
            equal(first.topology().publishers.iter().filter(|it| it.kind == "producer").count(), 3)
        });
        Self { agents, next: 0 }
    }

    /// Publishes 12 minutes of rows after 5 of silence, and returns the last of them.
    fn go_on(&mut self) -> i64 {
        let minutes: Range<i64> = self.next + 5..self.next + 17;
        for (agent, factor) in self.agents.iter().zip([13, 7, 3]) {
            send(agent, &Vec::from_iter(minutes.clone().map(|at| (at, at * factor % 10))));
        }
        self.next = minutes.end;
        self.next - 1
    }
}

fn grid() -> Grid {
    let grid = Grid::start(&CPU.replace("WITH (", "WITH (retention = '1 day', "));
    grid.nodes[0].sql(&ALERTS.replace("WITH (", "WITH (retention = '1 day', "));
    grid
}

fn analysis(node: &Server, sql: &str) -> String {
    node.client(&["explain", "--analyze", sql]).exits(0).stdout
}

/// Whether all the subscriptions to a query run on shared `what`.
fn is_sharing(node: &Server, sql: &str, what: &str) -> Result<(), String> {
    let text = analysis(node, sql);
    let all = text.matches(&format!("runs on shared {what}")).count()
        == text.matches("running as").count();
    if all { Ok(()) } else { Err(text) }
}

/// The results before a minute, on a graph of their own.
fn alone(node: &Server, sql: &str, until: i64) -> Vec<String> {
    let sql = format!("{sql} UNTIL '{}'", minute(until));
    lines(&start(node, &sql, &["--from", "earliest"]).exits(0).stdout)
}

#[track_caller]
fn await_alike(consumer: &Process, wanted: &[String]) {
    assert!(wanted.len() > 3);
    await_lines(consumer, &Vec::from_iter(wanted.iter().map(|it| &**it)));
    assert_eq!(consumer.notices(), [""; 0]);
}

fn trunks(node: &Server) -> usize {
    node.topology().consumers.iter().filter(|it| it.name.starts_with("trunk-")).count()
}

#[test]
fn queries_move_to_shared_graphs_in_mid_window_and_the_last_to_leave_frees_them() {
    let grid = grid();
    let [n1, n2, n3] = &grid.nodes;
    n1.add_republisher("hub", "SELECT * FROM cpu WHERE host = 'a'", "n2");
    let mut load = Load::start(n1, n2);
    load.go_on();
    let consumers = QUERIES.map(|(sql, _)| follow(n3, sql, "earliest"));
    for (sql, what) in QUERIES {
        eventually(|| is_sharing(n3, sql, what).inspect_err(|_| _ = load.go_on()));
    }
    let text = analysis(n3, SUMS);
    assert_line(&text, &["shared-state", "panes with 2 more", "of its cost alone"]);
    assert_line(&text, &["Reduce to", "max(load)", "by host in panes of 120s", " in, "]);

    load.go_on();
    n1.remove_republisher("hub");
    let last = load.go_on();
    for (consumer, (sql, _)) in consumers.iter().zip(QUERIES) {
        await_alike(consumer, &alone(n2, sql, last));
    }
    assert!(trunks(n1) > 0);
    drop(consumers);
    eventually(|| equal(n1.topology().consumers.len(), 0));
}

#[test]
fn a_late_comer_gets_no_rows_from_before_its_start_and_a_token_fits_any_node() {
    let mut grid = grid();
    grid.nodes[1].restart_with(&["--disable", "shared-state"]);
    let [n1, n2, n3] = &grid.nodes;
    let mut load = Load::start(n1, n1);
    let directory = tempfile::tempdir().unwrap();
    for (number, (sql, what)) in [QUERIES[1], QUERIES[3]].into_iter().enumerate() {
        // The second has other columns, and so the same trunk but no more.
        let other = sql.replace("SELECT ", "SELECT 1 AS one, ").replace("'10m'", "'4m'");
        let _others = [n3, n2].map(|node| [(); 2].map(|()| follow(node, &other, "earliest")));
        let last = load.go_on();
        await_stored(n1, "cpu", 2 * 12 * (last as usize + 1) / 17);
        eventually(|| is_sharing(n3, &other, "state"));
        assert!(!analysis(n2, &other).contains("shared-state"));

        let file = directory.path().join(number.to_string());
        let options = ["--resume", file.to_str().unwrap()];
        let [mut late, mut twin] = [start(n3, sql, &options), start(n2, sql, &[])];
        let _kin = follow(n3, &sql.replace("'10m'", "'6m'").replace("> 10", "> 11"), "earliest");
        for it in [&mut late, &mut twin] {
            it.await_stderr(&["subscribed"]);
        }
        eventually(|| is_sharing(n3, sql, what).inspect_err(|_| _ = load.go_on()));
        load.go_on();
        eventually(|| equal(lines(&late.stdout()).len() > 8, true));
        late.signal(Signal::TERM);
        let before = lines(&late.exits(0).stdout);

        let resumed = start(n2, sql, &options);
        let last = load.go_on();
        let end = alone(n1, sql, last);
        let end = &end[end.len() - 8..];
        eventually(|| {
            equal(
                lines(&twin.stdout()).ends_with(end)
                    && lines(&twin.stdout()).len() > before.len() + 8,
                true,
            )
        });
        eventually(|| {
            equal([before.clone(), lines(&resumed.stdout())].concat(), lines(&twin.stdout()))
        });
        assert_eq!(resumed.notices(), [""; 0]);
    }
}

#[test]
fn a_failure_in_one_branch_ends_no_other_and_one_in_the_trunk_reaches_each() {
    let node = Server::up();
    node.sql(CPU);
    let query = |list| format!("SELECT {list} FROM cpu [RANGE 5 MINUTES] GROUP BY host");
    let [sound, brittle] =
        ["sum(load)", "100 / sum(load)"].map(|it| follow(&node, &query(it), "now"));
    eventually(|| is_sharing(&node, &query("sum(load)"), "state"));
    eventually(|| is_sharing(&node, &query("100 / sum(load)"), "state"));
    let a = agent(&node, "cpu", "load", "a");
    send(&a, &[(1, 0), (2, 5), (3, i64::MAX)]);
    assert_line(&brittle.exits(1).stderr, &["division by zero"]);
    await_lines(&sound, &["+,0", "-,0", "+,5"]);
    send(&a, &[(4, 0)]);
    assert_line(&sound.exits(1).stderr, &["sum(load)"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_branch_that_falls_behind_holds_up_no_other_and_loses_nothing() {
    const ROWS: i64 = 600;
    let node = Server::start(&["up", "--memory", "--query-memory", "16MiB"]);
    node.sql(CPU);
    let sql = "SELECT load, note FROM cpu [RANGE 2 SECONDS]";
    let open = async || Client::connect(&node.address).await.unwrap().subscribe(sql).await.unwrap();
    let (mut fast, mut slow) = (open().await, open().await);
    eventually(|| is_sharing(&node, sql, "state"));
    let read = async |subscription: &mut streamgrid_client::Subscription,
                      rows: &mut Vec<String>,
                      count| {
        while rows.len() < count {
            let Ok(Some(Event::Rows(more))) = subscription.next().await else { panic!() };
            rows.extend(more.iter().map(|row| format!("{:?}{:?}", row.get(0), row.get(1))));
        }
    };
    let (mut wanted, mut found) = (Vec::new(), Vec::new());
    let client = Client::connect(&node.address).await.unwrap();
    let mut publisher = client.publisher("cpu").open().await.unwrap();
    for n in 0..ROWS {
        let note = format!("{n:08}").repeat(4096);
        publisher.publish(&["a".into(), n.into(), note.into(), second(n).into()]).await.unwrap();
        if n % 20 == 19 {
            read(&mut fast, &mut wanted, 2 * n as usize - 2).await;
        }
    }
    read(&mut slow, &mut found, wanted.len()).await;
    assert_eq!(found, wanted);
    assert_line(&analysis(&node, sql), &["because its application had fallen behind"]);
}

#[test]
fn analysis_runs_a_query_that_nobody_has_subscribed_to() {
    let node = Server::up();
    node.sql(CPU);
    store(&node, "a", &[(1, 1), (2, 2), (11, 4)]);
    let args =
        ["explain", "--analyze", SUMS, "--from", "earliest", "--seconds", "1", "--format", "json"];
    eventually(|| {
        let running = &node.client(&args).exits(0).json::<serde_json::Value>()["running"][0];
        equal(running["results"].as_u64(), Some(1))?;
        assert_line(&running["operators"].to_string(), &["Tumble on ts", "3 in, 1 out"]);
        Ok(())
    });
}

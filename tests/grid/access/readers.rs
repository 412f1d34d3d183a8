//! A reader who is limited to one site.
//!
//! Whatever belongs to the other site has `secret` in it, or the load 666.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{CPU, SITE_A};
use crate::harness::{Process, Secure, Server, Signal, User, assert_line, equal, eventually};

const HEADER: &str = "site,host,load,note,ts\n";
const OF_A: &str = "a,h1,1,1,2020-01-01T00:00:01Z\na,h2,2,2,2020-01-01T00:00:02Z\n";
const OF_B: &str =
    "secret,secret1,666,secret,2020-01-01T00:00:01Z\nsecret,h1,666,secret,2020-01-01T00:00:03Z\n";
const MORE_OF_A: &str = "a,h1,3,3,2020-01-01T00:00:04Z\n";

const QUERIES: &[&str] = &[
    "SELECT * FROM cpu",
    "SELECT * FROM cpu WHERE site <> 'a' OR load > 0",
    "SELECT * FROM cpu WHERE NOT (site = 'a')",
    "SELECT count(*) AS n, max(load) AS most, max(host) AS host FROM cpu",
    "SELECT host, sum(load) AS load FROM TUMBLE(cpu, ts, INTERVAL '1 minute') GROUP BY host, window_start",
    "SELECT x.host, y.note FROM cpu x JOIN cpu y ON x.host = y.host",
    "SELECT x.host, y.note FROM cpu x FULL JOIN cpu y ON x.host = y.host AND x.site <> y.site",
    "SELECT x.host, y.note FROM cpu x JOIN cpu FOR SYSTEM_TIME AS OF x.ts y ON x.host = y.host AND x.site = y.site",
    "SELECT * FROM cpu [ROWS 2]",
    "SELECT * FROM cpu [LATEST]",
    "SELECT * FROM cpu [RANGE 2 SECONDS]",
    "SELECT host, lag(note) OVER (ORDER BY ts) AS before FROM cpu",
    "WITH cpu AS (SELECT * FROM cpu) SELECT host FROM cpu UNION ALL SELECT note FROM cpu",
    "SELECT note FROM cpu EXCEPT SELECT note FROM cpu WHERE site = 'a'",
    // Each would fail on the other site's rows, and quote one.
    "SELECT CAST(note AS BIGINT) AS n FROM cpu",
    "SELECT host FROM cpu WHERE CAST(note AS BIGINT) > 0 AND site = 'a'",
    "SELECT host FROM cpu [LATEST] WHERE CAST(note AS BIGINT) > 0",
    "SELECT host FROM cpu WHERE 1 / CAST(load - 600 - 66 AS BIGINT) = 0",
    "SELECT sum(CAST(note AS BIGINT)) AS n FROM cpu",
];

/// Each site has a producer of its own, a third has rows of both, and republishers straddle them.
fn populated() -> Secure {
    let grid = Secure::start(CPU);
    let (far, near) = (grid.admin(), grid.admin().at(&grid.up));
    far.run(&["sql", "CREATE TABLE secret_pay (n BIGINT)"]);
    for (name, view) in [
        ("all", "TRUE"),
        ("secret-hub", "site = 'secret'"),
        ("some", "host IN ('h1', 'secret1') AND site = 'secret' OR host = 'h2' AND site = 'a'"),
    ] {
        far.run(&["republisher", "add", name, &format!("SELECT * FROM cpu WHERE {view}")]);
    }
    near.publish("cpu", "own", "site = 'a'", &[HEADER, OF_A].concat()).exits(0);
    near.publish("cpu", "secret-agent", "site = 'secret'", &[HEADER, OF_B].concat()).exits(0);
    let view = "site IN ('a', 'secret')";
    far.publish("cpu", "both", view, &[HEADER, OF_B, MORE_OF_A].concat()).exits(0);
    // Reasons quote what was sent.
    near.publish("cpu", "own", "site = 'a'", &[HEADER, OF_B].concat()).exits(3);
    near.publish("cpu", "secret-slip", "site = 'secret' AND secret", HEADER).exits(1);
    grid
}

fn lines(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

#[track_caller]
fn assert_clean(what: &str, text: &str) {
    let has_load = ["666.", ":666,", " 666 ", " 666\n"].iter().any(|it| text.contains(it));
    assert!(!text.contains("secret") && !has_load, "{what} tells of the other site:\n{text}");
}

#[test]
fn every_answer_is_that_of_a_grid_without_the_other_site() {
    let (grid, alone) = (populated(), Server::up());
    alone.sql(CPU);
    alone.publish_all("cpu", "own", "site = 'a'", &[HEADER, OF_A].concat());
    alone.publish_all("cpu", "both", "site = 'a'", &[HEADER, MORE_OF_A].concat());
    let by_site = grid.admin().token("by-site", &["--read", SITE_A]);
    let by_load = grid
        .admin()
        .token("by-load", &["--read", "cpu:load < 2", "--read", "cpu:load BETWEEN 2 AND 9"]);
    assert_line(&grid.admin().fails(&["query", QUERIES[14]]), &["secret"]);

    for query in QUERIES {
        for options in [&[][..], &["--latest"]] {
            let args = [&["query", query], options].concat();
            let wanted = alone.client(&args).exits(0).stdout;
            for reader in [&by_site, &by_load] {
                assert_eq!(lines(&reader.run(&args)), lines(&wanted), "{args:?}");
            }
        }
    }
}

#[test]
fn subscriptions_keep_to_the_grant_through_republishers_and_anothers_resume_token() {
    let grid = populated();
    let (admin, reader) = (grid.admin(), grid.admin().token("reader", &["--read", SITE_A]));
    let file = grid.authority.file("resume");
    let first = ["subscribe", "SELECT note FROM cpu", "--from", "earliest", "--resume", &file];
    admin.run(&[&first[..], &["--limit", "7"]].concat());

    let sums = "SELECT sum(CAST(note AS BIGINT)) AS note FROM TUMBLE(cpu, ts, INTERVAL '1 second') GROUP BY window_start";
    let joined = "SELECT y.note FROM cpu x JOIN cpu y ON x.host = y.host AND x.ts = y.ts";
    let mut resumed = reader.client(&first);
    resumed.await_stderr(&["subscribed"]);
    let consumers = [
        (reader.subscribe("SELECT note FROM cpu WHERE CAST(note AS BIGINT) > 0", "now"), "4"),
        (reader.subscribe("SELECT note FROM cpu", "earliest"), "1 2 3 4"),
        (reader.subscribe("SELECT note FROM cpu", "latest"), "2 3 4"),
        (reader.subscribe(sums, "earliest"), "1 2 3 4"),
        (reader.subscribe(joined, "earliest"), "1 2 3 4"),
        (resumed, "4"),
    ];
    let csv = "site,host,load,note\nsecret,h1,666,secret\na,h1,4,4\n";
    admin.publish("cpu", "both", "site IN ('a', 'secret')", csv).exits(0);
    for (consumer, wanted) in consumers {
        eventually(|| {
            let notes = consumer.rows::<Value>().into_iter().map(|row| row["note"].to_string());
            let notes = notes.map(|it| it.trim_matches('"').to_owned() + "\n").collect::<String>();
            equal(lines(&notes).join(" "), wanted)
        });
        assert_clean("a subscription", &consumer.stderr());
    }
}

#[test]
fn nothing_that_describes_the_grid_tells_of_the_other_site() {
    let grid = populated();
    let (admin, reader) = (grid.admin(), grid.admin().token("reader", &["--read", SITE_A]));
    admin.run(&["sql", "CREATE STREAM secret_copy AS SELECT * FROM cpu"]);
    admin.run(&["sql", "CREATE STREAM copy AS SELECT * FROM cpu WHERE host <> 'secret2'"]);
    let of_copy = admin.token("of-copy", &["--read", "copy:site = 'a'"]);
    let _theirs =
        admin.subscribe("SELECT * FROM cpu WHERE site = 'a' AND host <> 'secret1'", "now");
    let _own = reader.subscribe("SELECT * FROM cpu", "now");
    admin.run(&["republisher", "remove", "all"]);
    assert!(reader.fails(&["republisher", "suggest", "--max-fan-in", "2"]).contains("an admin's"));

    let commands: &[&[&str]] = &[
        &["topology", "--counters", "--format", "json"],
        &["topology", "--counters"],
        &["topology", "--format", "dot"],
        &["status"],
        &["producer", "list", "--counters"],
        &["republisher", "list", "--counters"],
        &["explain", "SELECT * FROM cpu", "--format", "json"],
        &["why", "SELECT * FROM cpu"],
        &["why", "SELECT * FROM cpu WHERE host = 'sacred1'"],
        &["why", "SELECT * FROM cpu WHERE site = 'secre'"],
        &["why", "SELECT * FROM cpu WHERE load > 700"],
        &["sql", "SHOW TABLES"],
        &["sql", "SHOW STREAMS"],
        &["query", "SELECT * FROM secre_pay"],
        &["sql", "DESCRIBE secre_pay"],
    ];
    let said = |mut process: Process| {
        process.wait();
        process.stdout() + &process.stderr()
    };
    // At once, since `status` and `why` each watch the grid for a while.
    let users = [&admin, &reader, &reader.at(&grid.up), &of_copy];
    for args in commands {
        let [all, parts @ ..] = users.map(|user| user.client(args)).map(said);
        // So there is something to be caught.
        assert!(all.contains("secret") || all.contains("666"), "{args:?}: {all}");
        parts.iter().for_each(|part| assert_clean(&args.join(" "), part));
    }
    let select = "SELECT * FROM cpu";
    for (path, parameters) in [
        ("/console/api/grid", &[("table", "cpu")][..]),
        ("/console/api/grid", &[("table", "secret_pay")]),
        ("/api/query", &[("sql", select)]),
        ("/api/subscribe", &[("sql", select), ("from", "earliest"), ("limit", "3")]),
        ("/export", &[("query", select)]),
    ] {
        let (status, body) = reader.http(path, parameters, None);
        assert!(status == 200 && (body.contains("own") || body.contains("h2")), "{path}: {body}");
        assert_clean(path, &body);
    }

    let topology: Value = serde_json::from_str(&reader.run(commands[0])).unwrap();
    let shown = topology["publishers"].as_array().unwrap().iter();
    let shown =
        shown.map(|it| format!("{} {} {}", it["name"], it["veiled"], it["counters"]["rows"]));
    let wanted = [r#""both" true null"#, r#""own" false 2"#, r#""some" true null"#];
    assert_eq!(BTreeSet::from_iter(shown), wanted.map(String::from).into());
    assert_line(&reader.run(&["why", select]), &["may read only a part of both"]);

    assert_line(&reader.fails(&["query", "SELECT * FROM copy"]), &["permission denied", "copy"]);
    assert_line(&reader.fails(&["sql", "CREATE STREAM mine AS SELECT * FROM cpu"]), &["--admin"]);
    eventually(|| {
        equal(
            lines(&of_copy.run(&["query", "SELECT note FROM copy", "--format", "csv"])),
            ["1", "2", "3", "note"],
        )
    });
}

#[test]
fn the_loss_of_the_other_site_goes_unnoticed() {
    let grid = Secure::start(CPU);
    let (admin, reader) = (grid.admin(), grid.admin().token("reader", &["--read", SITE_A]));
    let mut other = grid.authority.join("secret-node", &admin.at(&grid.up), &[]);
    admin.run(&["republisher", "add", "all", "SELECT * FROM cpu", "--on", "near"]);
    admin
        .at(&other)
        .publish("cpu", "secret-agent", "site = 'secret'", &[HEADER, OF_B].concat())
        .exits(0);
    let (mut theirs, mut own) =
        (admin.subscribe(QUERIES[0], "earliest"), reader.subscribe(QUERIES[0], "earliest"));

    other.stop(Signal::KILL);
    assert_line(&admin.client(&["query", QUERIES[0]]).exits(3).stderr, &["notice", "secret-agent"]);
    assert_clean("a query", &reader.client(&["query", QUERIES[0]]).exits(0).stderr);
    assert_clean("status", &reader.run(&["status"]));
    admin.run(&["producer", "remove", "secret-agent"]);
    theirs.await_stderr(&["notice", "secret-agent"]);

    admin.publish("cpu", "own", "site = 'a'", &[HEADER, MORE_OF_A].concat()).exits(0);
    own.await_stdout(&["h1"]);
    assert_eq!(own.notices(), [""; 0]);
}

#[test]
fn a_condition_too_large_for_the_legs_does_not_lift_the_grant_from_them() {
    let grid = populated();
    let reader = grid.admin().token("reader", &["--read", SITE_A]);
    // Written out, it has more patterns than a leg can take.
    let all = Vec::from_iter((0..101).map(|n| format!("(m OR load = {n})"))).join(" AND ");
    let query =
        format!("SELECT * FROM (SELECT *, regexp_like(host, 'h') AS m FROM cpu) WHERE {all}");
    for command in ["explain", "query"] {
        let mut process = reader.client(&[command, &query]);
        process.wait();
        assert_clean(command, &(process.stdout() + &process.stderr()));
        assert_line(&process.stderr(), &["too large", "this token"]);
    }
}

#[test]
fn a_gap_does_not_count_the_other_sites_rows() {
    let grid = Secure::start(CPU);
    let (admin, reader) = (grid.admin(), grid.admin().token("reader", &["--read", SITE_A]));
    let publish = |csv: &str| admin.publish("cpu", "both", "TRUE", &[HEADER, csv].concat());
    let both = publish(MORE_OF_A);
    let resume = |user: &User, name| {
        let file = grid.authority.file(name);
        user.client(&[
            "subscribe",
            QUERIES[0],
            "--from",
            "earliest",
            "--limit",
            "1",
            "--resume",
            &file,
        ])
    };
    let users = [(&admin, "whole"), (&reader, "part")];
    users.into_iter().for_each(|(user, name)| _ = resume(user, name).exits(0));

    publish(&OF_B.repeat(333)).exits(0);
    admin.run(&["sql", "ALTER TABLE cpu SET (retention = '1 second')"]);
    eventually(|| equal(admin.client(&["query", QUERIES[0]]).exits(0).stdout, ""));
    let [mut whole, mut part] = users.map(|(user, name)| resume(user, name));
    whole.await_stderr(&["rows 2 to 667 of both"]);
    part.await_stderr(&["notice: some rows of both expired"]);
    drop(both);
}

#[test]
fn a_hidden_row_is_never_a_channels_latest() {
    let grid = Secure::start(CPU);
    let (admin, reader) = (grid.admin(), grid.admin().token("reader", &["--read", "cpu:load < 5"]));
    admin.at(&grid.up).publish("cpu", "p", "TRUE", "site,host,load\na,h1,1\na,h1,666\n").exits(0);
    let (plain, windowed) = ("SELECT load FROM cpu", "SELECT load FROM cpu [LATEST]");
    for args in [
        &["query", plain, "--latest"][..],
        &["query", "SELECT max(load) AS load FROM cpu", "--latest"],
        &["query", windowed],
        &["subscribe", plain, "--from", "latest", "--limit", "1"],
        &["subscribe", windowed, "--from", "now", "--limit", "1"],
        &["subscribe", windowed, "--from", "earliest", "--limit", "1"],
    ] {
        assert_line(&reader.run(args), &[r#""load":1.0"#]);
    }
}

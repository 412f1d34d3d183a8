//! Who may publish what.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{CPU, SITE_A};
use crate::harness::{Prometheus, Secure, Signal, assert_line, equal, eventually, python};

const ROW: &str = "site,host,load\na,h1,1\n";

#[test]
fn a_view_must_lie_within_the_grant() {
    let grid = Secure::start(CPU);
    let (admin, writer) = (grid.admin(), grid.admin().token("writer", &["--write", SITE_A]));
    admin.run(&["sql", "CREATE TABLE pay (n BIGINT)"]);
    for view in ["TRUE", "site = 'b'", "site = 'a' OR host = 'h1'"] {
        let refusal = writer.fails(&["publish", "cpu", "--view", view, "/dev/null"]);
        assert_line(&refusal, &["permission denied", "only where site = 'a'"]);
    }
    assert_line(&writer.fails(&["publish", "pay", "/dev/null"]), &["permission denied", "pay"]);
    assert_line(&writer.fails(&["query", "SELECT * FROM cpu"]), &["permission denied", "--read"]);

    writer.publish("cpu", "p", "site = 'a'", &format!("{ROW}b,h1,2\n")).exits(3);
    assert_eq!(admin.run(&["query", "SELECT site FROM cpu", "--format", "csv"]), "site\na\n");
}

#[test]
fn a_producers_name_stays_with_its_creator_through_restarts_and_without_the_registry() {
    let mut grid = Secure::start(CPU);
    let admin = grid.admin();
    let [first, second] = ["first", "second"].map(|name| admin.token(name, &["--write", SITE_A]));
    first.publish("cpu", "p", "site = 'a'", ROW).exits(0);
    let take = ["publish", "cpu", "--name", "p", "--view", "site = 'a'", "/dev/null"];

    grid.up.restart(Signal::KILL);
    grid.far.restart(Signal::KILL);
    for other in [&second, &second.at(&grid.up), &admin] {
        assert_line(&other.fails(&take), &["name p belongs to another token"]);
    }
    grid.up.stop(Signal::KILL);
    second.fails(&take);
    first.publish("cpu", "p", "site = 'a'", ROW).exits(0);

    // A token is renewed under its name.
    grid.up.start_again();
    eventually(|| equal(admin.http("/readyz", &[], None).0, 200));
    admin.run(&["token", "revoke", "first"]);
    admin.token("first", &["--write", SITE_A]).publish("cpu", "p", "site = 'a'", ROW).exits(0);
    assert_eq!(admin.run(&["query", "SELECT count(*) AS n FROM cpu"]), "{\"n\":3}\n");
}

#[test]
fn line_protocol_is_let_in_by_each_of_its_logins_and_creates_only_what_is_granted() {
    let grid = Secure::start(CPU);
    let admin = grid.admin();
    let writer = admin.token("writer", &["--write", SITE_A, "--write", "mem:site = 'a'"]);
    let (token, url) = (&writer.token, format!("https://{}/write?site=a", writer.address));
    let basic = BASE64_STANDARD.encode(format!("telegraf:{token}"));
    let post = |url: &str| writer.agent().post(url);
    for request in [
        post(&url).header("authorization", format!("Token {token}")),
        post(&url).header("authorization", format!("Basic {basic}")),
        post(&format!("{url}&u=telegraf&p={token}")),
    ] {
        assert_eq!(request.send("cpu,host=h load=1").unwrap().status(), 204);
    }
    // A client that is still sending hears the refusal.
    assert_eq!(post(&url).send(&vec![b'x'; 8 << 20]).unwrap().status(), 401);

    for (site, line, status) in [
        ("b", "cpu,host=h load=1,added=1", 403),
        ("b", "mem used=1", 403),
        ("a", "disk used=1", 403),
        ("a", "cpu,host=h load=1\ndisk used=1", 400),
    ] {
        let (found, body) = writer.http("/write", &[("site", site)], Some(line));
        assert!(found == status && body.contains("permission denied"), "{line}: {found} {body}");
    }
    assert_eq!(admin.run(&["sql", "SHOW TABLES"]).lines().count(), 1);
    let refusal = || writer.http("/write", &[("site", "a")], Some("pay n=1"));
    let before = refusal();
    admin.run(&["sql", "CREATE TABLE pay (n DOUBLE)"]);
    assert_eq!(refusal(), before);
    assert!(!admin.run(&["sql", "DESCRIBE cpu"]).contains("added"));
    assert_eq!(writer.http("/write", &[("site", "a")], Some("mem used=1")).0, 204);
    assert_line(&grid.far.process.stderr(), &["changed the schema", "writer", "mem"]);

    // Two tokens at one address do not get in each other's way.
    let other = admin.token("other", &["--write", "*:site = 'a'"]);
    assert_eq!(
        other.http("/write", &[("site", "a")], Some("cpu,host=h load=1\ndisk used=1")).0,
        204
    );
    assert_eq!(admin.run(&["query", "SELECT count(*) AS n FROM cpu"]), "{\"n\":5}\n");
}

#[test]
fn scrape_reads_over_tls_and_writes_with_no_more_than_a_grant() {
    let grid = Secure::start(CPU);
    let admin = grid.admin();
    let login = admin.token("watch", &["--metrics"]).token;
    let (url, ca) =
        (format!("https://any:{login}@{}", grid.up.address), grid.authority.file("ca.pem"));
    let scrape = ["scrape", &url, "--count=1", "--label", "site=a", "--target-ca", &ca];
    admin.run(&scrape);
    let writer = admin.token("writer", &["--write", "metrics:site = 'a'"]);
    writer.run(&[&scrape[..], &["--name", "second"]].concat());
    let up =
        ["query", "SELECT value FROM metrics WHERE name = 'streamgrid_ready'", "--format", "csv"];
    assert_eq!(admin.run(&up), "value\n1.0\n1.0\n");

    let distrusted = admin.client(&scrape[..5]).exits(3).stderr;
    assert_line(&distrusted, &["is down", "certificate"]);
    assert!(!distrusted.contains(&login));
}

#[test]
#[ignore = "needs prometheus"]
fn prometheus_scrapes_and_writes_with_the_manuals_configuration() {
    let grid = Secure::start(CPU);
    let (admin, files) = (grid.admin(), &grid.authority);
    let rights = ["--metrics", "--write", "prometheus:site = 'berlin'"];
    files.write("prometheus.token", &admin.token("prometheus", &rights).token);
    let config = Prometheus::config_in(include_str!("../../../docs/security.md"));
    let _prometheus =
        Prometheus::start(&config.replace("/etc/prometheus/", &files.file("")), &grid.far);
    eventually(|| {
        let sql = "SELECT site, value FROM prometheus WHERE name = 'up'";
        let (_, body) = admin.http("/api/query", &[("sql", sql), ("latest", "true")], None);
        if body.contains(r#"{"site":"berlin","value":1.0}"#) { Ok(()) } else { Err(body) }
    });
}

#[test]
#[ignore = "needs python with influxdb-client"]
fn the_influxdb_client_logs_in() {
    let grid = Secure::start(CPU);
    let writer = grid.admin().token("writer", &["--write", SITE_A]);
    let (url, ca) = (format!("https://{}", writer.address), grid.authority.file("ca.pem"));
    assert_eq!(python(include_str!("influxdb.py"), &[&url, &ca, &writer.token]), "403\n401");
    assert_eq!(grid.admin().run(&["query", "SELECT site FROM cpu"]), "{\"site\":\"a\"}\n");
}

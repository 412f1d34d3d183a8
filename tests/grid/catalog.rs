//! `catalog export` and `catalog import`.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Process, Server, Signal, TICKS, assert_line, equal, eventually};

/// Runs `catalog` to this exit status, and gives its stderr.
#[track_caller]
fn catalog(verb: &str, file: &Path, place: [&str; 2], status: i32) -> String {
    Process::start(&["catalog", verb, text(file), place[0], place[1]]).exits(status).stderr
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// A registry with one of everything, and its node.
fn furnished() -> (Server, Server) {
    let registry = Server::registry();
    let node = Server::node("n1", &registry);
    node.sql(TICKS);
    node.sql("CREATE STREAM large AS SELECT * FROM ticks WHERE n > 1");
    node.add_republisher("hub", "SELECT * FROM ticks", "n1");
    node.publish_all("ticks", "east", "site = 'east'", "n\n1\n2\n");
    (registry, node)
}

fn publishers(registry: &Server) -> Value {
    registry.client(&["topology", "--format", "json"]).exits(0).json::<Value>()["publishers"].take()
}

/// Starts a registry at the address of one that has stopped. The grid then goes on as it was.
fn succeed(former: &Server, place: [&str; 2], node: &Server) -> Process {
    let registry = Process::start(&["registry", "--listen", &former.address, place[0], place[1]]);
    eventually(|| equal(node.get("/readyz", &[]).status, 200));
    let rows = node.client(&["query", "SELECT * FROM ticks"]).exits(0).rows::<Value>();
    assert_eq!(rows.len(), 2);
    registry
}

fn stop(registry: &mut Process, node: &Server) {
    registry.signal(Signal::TERM);
    assert!(registry.wait().success());
    eventually(|| equal(node.get("/readyz", &[]).status, 503));
}

#[test]
fn a_grid_goes_on_from_a_copy_of_its_catalog() {
    let ((mut registry, node), scratch) = (furnished(), TempDir::new().unwrap());
    let (file, new) = (scratch.path().join("copy"), scratch.path().join("new"));
    let (old, before) = (registry.data(), publishers(&registry));
    let (old, new) = (["--data", text(&old)], ["--data", text(&new)]);
    assert_line(&catalog("export", &file, old, 1), &["in use"]);
    stop(&mut registry.process, &node);

    assert_line(
        &catalog("export", &file, old, 0),
        &["2 tables, 1 node, 2 producers, 1 republisher"],
    );
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert_line(&catalog("import", &file, old, 1), &["already holds a catalog"]);
    catalog("import", &file, new, 0);
    let _successor = succeed(&registry, new, &node);
    eventually(|| equal(publishers(&node), before.clone()));
    assert_line(&catalog("import", &file, new, 1), &["in use"]);
}

#[test]
fn what_is_missing_or_damaged_is_named_and_changes_nothing() {
    let (mut registry, scratch) = (Server::registry(), TempDir::new().unwrap());
    registry.sql(TICKS);
    registry.stop(Signal::TERM);
    let (file, old, new) =
        (scratch.path().join("copy"), registry.data(), scratch.path().join("new"));
    let place = ["--data", text(&new)];
    assert_line(&catalog("export", &file, place, 1), &[text(&new), "there is no catalog"]);
    assert_line(&catalog("import", &file, place, 1), &[text(&file), "No such file"]);
    assert_line(
        &catalog("export", scratch.path(), ["--data", text(&old)], 1),
        &["not a regular file"],
    );

    let refusal = catalog("export", &old.join("catalog.redb"), ["--data", text(&old)], 1);
    assert_line(&refusal, &["not an earlier export"]);

    catalog("export", &file, ["--data", text(&old)], 0);
    let whole = fs::read(&file).unwrap();
    let redb = fs::read(old.join("catalog.redb")).unwrap();
    for (bytes, cause) in
        [(&whole[..whole.len() - 9], "damaged or cut short"), (&redb, "not a file that")]
    {
        fs::write(&file, bytes).unwrap();
        assert_line(&catalog("import", &file, place, 1), &[text(&file), cause]);
    }
    assert!(!new.exists());
}

#[cfg(feature = "etcd")]
#[test]
fn a_grid_moves_to_etcd_and_back() {
    let (etcd, scratch) = (crate::etcd::Cluster::start(1), TempDir::new().unwrap());
    let (mut registry, node) = furnished();
    let [first, second, new] = ["first", "second", "new"].map(|name| scratch.path().join(name));
    let (urls, before) = (etcd.urls(), publishers(&registry));
    let (etcd, new) = (["--etcd", &urls], ["--data", text(&new)]);
    assert_line(
        &catalog("export", &first, etcd, 1),
        &["/streamgrid in etcd", "there is no catalog"],
    );

    stop(&mut registry.process, &node);
    catalog("export", &first, ["--data", text(&registry.data())], 0);
    catalog("import", &first, etcd, 0);
    catalog("export", &second, etcd, 0);
    assert_eq!(fs::read(&first).unwrap(), fs::read(&second).unwrap());
    assert_line(&catalog("import", &first, etcd, 1), &["already holds a catalog"]);

    let mut replicated = succeed(&registry, etcd, &node);
    eventually(|| equal(publishers(&node), before.clone()));
    assert_line(&catalog("import", &first, etcd, 1), &["in use by", &registry.address]);
    node.sql("CREATE TABLE later (n BIGINT)");
    catalog("export", &second, etcd, 0);

    stop(&mut replicated, &node);
    assert_line(&catalog("import", &second, new, 0), &["3 tables"]);
    let _embedded = succeed(&registry, new, &node);
    eventually(|| equal(publishers(&node), before.clone()));
}

#[cfg(not(feature = "etcd"))]
#[test]
fn a_build_without_etcd_says_so() {
    let output = Process::start(&["registry", "--etcd", "http://127.0.0.1:1"]).exits(1);
    assert_line(&output.stderr, &["no support for etcd", "--features etcd"]);
}

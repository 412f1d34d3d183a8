//! Tokens and probes, on the leader and on standby.

use std::fs;

use super::Cluster;
use crate::harness::{Process, Server, Signal, TICKS, assert_line, equal, eventually};

#[test]
fn a_standby_knows_the_tokens_and_takes_over_with_them() {
    let (etcd, folder) = (Cluster::start(1), tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let [mut first, second] = ["first", "second"].map(|name| {
        Server::start(&["registry", "--auth", "--etcd", &etcd.urls(), "--data", &path(name)])
    });
    assert!(!folder.path().join("second").exists());
    let run = |server: &Server, token: &str, args: &[&str]| -> Process {
        server.client(&[args, &["--token-file", &path(token)]].concat())
    };
    let admin = "first/admin.token";
    for name in ["node", "revoked"] {
        let token = run(&first, admin, &["token", "create", name, "--node"]).exits(0).stdout;
        fs::write(path(name), token).unwrap();
    }
    let third = |options: &[&str]| {
        Process::start(
            &[&["registry", "--listen", "127.0.0.1:0", "--etcd", &etcd.urls()], options].concat(),
        )
        .exits(1)
        .stderr
    };
    assert_line(&third(&[]), &["has tokens", "--auth"]);
    assert_line(&third(&["--auth", "--reset-admin-token"]), &["stop the others"]);
    let addresses = format!("{},{}", second.address, first.address);
    let node = Server::start(&["node", "--registry", &addresses, "--token-file", &path("node")]);

    let token = run(&node, admin, &["token", "create", "watcher", "--admin"]).exits(0).stdout;
    let bearer = format!("Bearer {}", token.trim());
    // An answer breaks off if its token is revoked meanwhile.
    let await_metrics = |is_let_in: bool| {
        let request = || ureq::get(second.url("/metrics")).header("authorization", &bearer);
        eventually(|| equal(request().config().proxy(None).build().call().is_ok(), is_let_in));
    };
    await_metrics(true);
    run(&node, admin, &["token", "revoke", "watcher"]).exits(0);
    await_metrics(false);

    run(&node, admin, &["token", "revoke", "revoked"]).exits(0);
    first.stop(Signal::TERM);
    eventually(|| equal(run(&node, admin, &["sql", TICKS]).wait().success(), true));
    assert_line(&run(&second, "revoked", &["sql", "SHOW TABLES"]).exits(1).stderr, &["token"]);
    assert!(!folder.path().join("second").exists());
}

#[test]
fn a_registry_is_ready_while_it_leads_or_follows() {
    let etcd = Cluster::start(1);
    let registries = [(); 2].map(|()| Server::start(&["registry", "--etcd", &etcd.urls()]));
    let state = || {
        let mut state = registries.each_ref().map(|it| {
            let leads = it.get("/metrics", &[]).body.contains("\nstreamgrid_registry_leading 1\n");
            (it.get("/readyz", &[]).status, leads)
        });
        state.sort_unstable();
        state
    };
    eventually(|| equal(state(), [(200, false), (200, true)]));
    drop(etcd);
    eventually(|| equal(state(), [(503, false); 2]));
}

#[test]
fn etcd_on_another_machine_takes_tls_unless_that_is_waived() {
    // `check` dials nothing.
    let check = |url, options: &[&str]| {
        Process::start(&[&["check", "registry", "--etcd", url], options].concat())
    };
    assert_line(
        &check("http://etcd.invalid:2379", &[]).exits(1).stderr,
        &["etcd.invalid", "https://"],
    );
    check("http://etcd.invalid:2379", &["--insecure"]).exits(0);
    check("http://localhost:2379,http://[::1]:2379", &[]).exits(0);
}

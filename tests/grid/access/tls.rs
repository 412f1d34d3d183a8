//! Certificates.

use std::{io::Write, net::TcpStream, time::Duration};

use streamgrid_proto::Dialer;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::harness::{
    Authority, Process, Secure, Server, Signal, TICKS, assert_line, equal, eventually,
};

const ALL: &str = "SELECT * FROM ticks";

#[test]
fn a_server_faces_the_network_only_if_that_is_safe_or_meant() {
    let authority = Authority::new();
    let tls = authority.options();
    let tls = tls.each_ref().map(String::as_str);
    for role in [&["registry"][..], &["up", "--advertise", "127.0.0.1:1"]] {
        let with = |verb: &[&str], options: &[&str]| {
            Process::start(&[verb, role, &["--listen", "0.0.0.0:0"], options].concat())
        };
        for options in [&[][..], &["--auth"], &tls] {
            assert_line(&with(&[], options).exits(1).stderr, &["other machines", "--insecure"]);
        }
        // These would listen there, which is not for a test to do.
        with(&["check"], &["--insecure"]).exits(0);
        with(&["check"], &[&tls[..], &["--auth"]].concat()).exits(0);
    }
}

#[test]
fn files_that_do_not_fit_are_named() {
    let (ours, other) = (Authority::new(), Authority::new());
    let [ca, cert, key] = ours.options();
    for (options, reason) in [
        ([&*ca, &cert, "--memory"], "all of --tls-cert, --tls-key and --tls-ca"),
        ([&ca, &cert, &other.options()[2]], "is not the key of the first certificate"),
        ([&ca, &cert, &key.replace("key.pem", "cert.pem")], "no private key"),
        ([&ca, &cert.replace("cert.pem", "key.pem"), &key], "no certificate"),
        ([&ca.replace("ca.pem", "none.pem"), &cert, &key], "none.pem"),
    ] {
        let args = [&["up", "--listen", "127.0.0.1:0"], &options[..]].concat();
        assert_line(&Process::start(&args).exits(1).stderr, &[reason]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn both_sides_must_be_of_one_authority() {
    let (grid, other) = (Secure::start(TICKS), Authority::new());
    let refusal = other.user(&grid.admin, &grid.up).fails(&["status"]);
    assert_line(&refusal, &["cannot reach", "certificate"]);
    assert_line(&grid.up.client(&["status"]).exits(1).stderr, &["cannot reach", "--tls-ca"]);
    let plain = Server::up();
    assert_line(&other.user("", &plain).fails(&["status"]), &["cannot reach", "without TLS"]);

    // Clients that never finish their handshakes hold up nobody.
    let mut idle = Vec::from_iter((0..50).map(|_| TcpStream::connect(&grid.up.address).unwrap()));
    idle[0].write_all(&[22, 3]).unwrap();
    for (certifier, is_let_in) in [(&grid.authority, true), (&other, false)] {
        let dialer = Dialer { tls: Some(grid.authority.tls(Some(certifier))), token: None };
        let channel = dialer.dial(&grid.up.address, Duration::from_secs(60)).unwrap();
        let answer = HealthClient::new(channel).check(HealthCheckRequest::default()).await;
        assert_eq!(answer.is_ok(), is_let_in);
    }
}

#[test]
fn the_authority_is_replaced_under_a_running_flow() {
    let (mut grid, next) = (Secure::start(TICKS), Authority::new());
    let (admin, files, old) = (grid.admin(), &grid.authority, Authority::new());
    old.write("ca.pem", &files.read("ca.pem"));
    let consumer = admin.subscribe(ALL, "now");
    let producer = admin.at(&grid.up).publish("ticks", "a", "site = 'a'", "n\n1\n");
    consumer.await_ticks("a", 1..=1);
    let trusts = |authority: &Authority, server| {
        authority.user(&grid.admin, server).client(&["sql", "SHOW TABLES"]).wait().success()
    };

    // Half of a pair changes nothing.
    files.write("cert.pem", &next.read("cert.pem"));
    eventually(|| {
        assert!(trusts(&old, &grid.up));
        equal(grid.up.process.stderr().contains("keeping the last good"), true)
    });
    files.write("key.pem", &next.read("key.pem"));
    files.write("ca.pem", &next.read("ca.pem"));
    for server in [&grid.up, &grid.far] {
        eventually(|| equal(trusts(&next, server), true));
        assert!(!trusts(&old, server));
    }
    producer.tick(2..=2);
    consumer.await_ticks("a", 1..=2);

    // The node that stays dials with its new files too.
    grid.up.restart(Signal::KILL);
    producer.tick(3..=3);
    consumer.await_ticks("a", 1..=3);
}

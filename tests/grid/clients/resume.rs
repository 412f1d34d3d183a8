//! `subscribe --resume`.

use std::{
    fs,
    io::Read,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use super::numbers;
use crate::harness::{Grid, Process, Server, Signal, TICKS, assert_line, equal, eventually};

const QUERY: &str = "SELECT site, n FROM ticks";

fn place() -> (TempDir, String) {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("place").to_str().unwrap().to_owned();
    (directory, file)
}

fn resume(node: &Server, file: &str, options: &[&str]) -> Process {
    node.client(&[&["subscribe", QUERY, "--resume", file], options].concat())
}

/// It ends by itself once the test has dropped its pipes and its node.
fn piped(node: &Server, file: &str, from: &str) -> Child {
    Command::new(env!("CARGO_BIN_EXE_streamgrid"))
        .args(["subscribe", QUERY, "--resume", file, "--from", from, "--retry-for", "0"])
        .args(["--server", &node.address])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

#[test]
fn runs_with_a_limit_share_out_the_rows_on_any_node() {
    let (grid, (_directory, file)) = (Grid::start(TICKS), place());
    let [n1, n2, n3] = &grid.nodes;
    n1.add_republisher("hub", "SELECT * FROM ticks", "n2");
    let east = n1.ticker("east");
    assert_eq!(resume(n3, &file, &["--limit", "0"]).exits(0).stdout, "");
    east.tick(1..=1000);
    east.exits(0);

    let runs = [(n1, "1"), (n2, "333"), (n3, "600"), (n1, "66")];
    let runs = runs.map(|(node, limit)| resume(node, &file, &["--limit", limit]).exits(0).stdout);
    assert_eq!(numbers(&runs.concat()), Vec::from_iter(1..=1000));
}

#[test]
fn a_signal_repeats_nothing_and_a_crash_loses_nothing() {
    let (node, (_directory, file)) = (Server::up(), place());
    node.sql(TICKS);
    let east = node.ticker("east");
    let mut last = 0;
    for signal in [Signal::TERM, Signal::INT, Signal::TERM] {
        let mut consumer = resume(&node, &file, &[]);
        consumer.await_stderr(&["subscribed"]);
        east.tick(last + 1..=last + 100);
        consumer.await_ticks("east", last + 1..=last + 100);
        last += 100;
        assert_line(&resume(&node, &file, &[]).exits(1).stderr, &[&file, "another subscription"]);
        consumer.signal(signal);
        consumer.exits(0);
    }

    // It also saves as it goes.
    east.tick(301..=400);
    let before = fs::read(&file).unwrap();
    let consumer = resume(&node, &file, &[]);
    consumer.await_ticks("east", 301..=400);
    eventually(|| equal(fs::read(&file).unwrap() == before, false));
    drop(consumer);

    east.tick(401..=500);
    let consumer = resume(&node, &file, &[]);
    eventually(|| equal(consumer.ticks("east").last(), Some(&500)));
    let ticks = consumer.ticks("east");
    assert!((301..=401).contains(&ticks[0]) && ticks.iter().copied().eq(ticks[0]..=500));
}

#[test]
fn rows_that_a_closed_pipe_did_not_take_come_again() {
    let (node, (_directory, file)) = (Server::up(), place());
    node.sql(TICKS);
    let mut consumer = piped(&node, &file, "now");
    consumer.stdout = None;
    consumer.stderr.as_mut().unwrap().read_exact(&mut [0; "subscribed".len()]).unwrap();
    node.publish_all("ticks", "east", "site = 'east'", "n\n1\n2\n");
    assert!(eventually(|| consumer.try_wait().unwrap().ok_or("it still runs".into())).success());
    assert_eq!(numbers(&resume(&node, &file, &["--limit", "2"]).exits(0).stdout), [1, 2]);
}

#[test]
fn a_signal_with_a_stuck_reader_is_reported_and_loses_nothing() {
    /// More than a pipe holds.
    const PADDING: usize = 1 << 17;

    let (node, (_directory, file)) = (Server::up(), place());
    node.sql(TICKS);
    node.publish_all("ticks", "long", "TRUE", &format!("site,n\n{},1\n", "x".repeat(PADDING)));
    let mut consumer = piped(&node, &file, "earliest");
    consumer.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    kill_process(Pid::from_child(&consumer), Signal::TERM).unwrap();
    let status = eventually(|| consumer.try_wait().unwrap().ok_or("it still runs".into()));
    assert_eq!(status.code(), Some(3));
    assert_line(&std::io::read_to_string(consumer.stderr.unwrap()).unwrap(), &["cut short"]);
    assert_eq!(numbers(&resume(&node, &file, &["--limit", "1"]).exits(0).stdout), [1]);
}

#[test]
fn a_file_that_cannot_be_used_is_named_and_left_as_it_is() {
    let (node, (_directory, file)) = (Server::up(), place());
    node.sql(TICKS);
    node.sql("CREATE TABLE other (site TEXT PRIMARY KEY)");
    node.client(&["subscribe", "SELECT * FROM other", "--resume", &file, "--limit", "0"]).exits(0);
    let other = fs::read(&file).unwrap();
    for (content, cause) in [
        (&other[..], "table"),
        (&other[..other.len() - 2], "damaged"),
        (b"streamgrid resume file 2\n", "newer version"),
        (b"site,n\neast,1\n", "not a resume file"),
    ] {
        fs::write(&file, content).unwrap();
        assert_line(&resume(&node, &file, &[]).exits(1).stderr, &["cannot resume", &file, cause]);
        assert_eq!(fs::read(&file).unwrap(), content);
    }

    let nowhere = format!("{file}-folder/place");
    let output = resume(&node, &nowhere, &[]).exits(1);
    assert!(output.stderr.starts_with(&format!("error: cannot write {nowhere}: its directory")));
}

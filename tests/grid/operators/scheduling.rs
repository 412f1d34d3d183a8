//! `--scheduler`, and how queries share the threads.

use streamgrid_client::Client;

use super::*;
use crate::harness::assert_line;

#[test]
fn the_chosen_scheduler_runs_a_subscription() {
    let options = ["--scheduler", "run-to-completion", "--disable", "pushdown"];
    let node = Server::start(&[&["up", "--memory"][..], &options].concat());
    node.sql(CPU);
    let sums = follow(&node, SUMS, "now");
    let a = agent(&node, "cpu", "load", "a");
    send(&a, &[(0, 1), (1, 2), (10, 4)]);
    await_lines(&sums, &["00:00,a,3"]);
    let analysis = node.client(&["explain", "--analyze", SUMS]).exits(0).stdout;
    assert_line(&analysis, &["Tumble", "3 in, 1 out, holds", "node 2, push queue"]);
    assert_line(&analysis, &["scheduler", "run-to-completion: 3 virtual nodes, 1 push and 1 pull"]);

    let refused = Process::start(&["up", "--memory", "--scheduler", "best"]).exits(2);
    assert_line(&refused.stderr, &["depth-first, fifo, time-sliced, run-to-completion"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_light_query_is_answered_while_many_heavy_ones_are_in_the_middle_of_a_step() {
    const ENDLESS: &str = "SELECT count(*) FROM cpu a, cpu b, cpu c, cpu d";
    let node = Server::start(&["up", "--memory"]);
    node.sql(CPU);
    store(&node, "a", &Vec::from_iter((0..1000).map(|n| (n, n))));
    let (client, mut heavy) = (Client::connect(&node.address).await.unwrap(), Vec::new());
    for _ in 0..24 {
        heavy.push(client.query(ENDLESS).await.unwrap());
    }
    for _ in 0..3 {
        assert_eq!(ask(&node, "SELECT max(load) FROM cpu"), ["999"]);
    }
}

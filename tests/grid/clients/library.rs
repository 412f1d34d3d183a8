//! The Rust client, against servers in processes of their own.

use std::{ops::RangeInclusive, sync::mpsc, time::Duration};

use serde_json::Value as Json;
use streamgrid_client::{
    Client, Connection, ErrorKind, Event, Publisher, Start, Subscription, Value,
};
use tokio::time::timeout;

use super::stored;
use crate::harness::{Grid, Proxy, Server, Signal, TICKS, equal, eventually};

async fn soon<T>(work: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(60), work).await.unwrap()
}

/// A node with the table of ticks, and a client that reaches it through a proxy.
async fn proxied() -> (Server, Proxy, Client) {
    let node = Server::up();
    node.sql(TICKS);
    let proxy = Proxy::start(&node.address).await;
    let client = Client::connect(&proxy.address).await.unwrap();
    (node, proxy, client)
}

async fn tick(publisher: &mut Publisher, numbers: RangeInclusive<i64>) {
    for n in numbers {
        soon(publisher.publish(&["east".into(), n.into(), Value::Null])).await.unwrap();
    }
}

/// Reads the column `n` up to `last`, or to the limit.
async fn numbers(subscription: &mut Subscription, last: i64) -> Vec<i64> {
    let (mut numbers, width) = (Vec::new(), subscription.columns().len());
    while numbers.last() != Some(&last) {
        match soon(subscription.next()).await.unwrap() {
            Some(Event::Rows(rows)) => {
                numbers.extend(rows.iter().map(|row| match row.named("n") {
                    Some(Value::BigInt(n)) if row.values().len() == width => n,
                    _ => panic!("{row:?}"),
                }))
            }
            Some(Event::Connection(_)) => {}
            Some(other) => panic!("{other:?}"),
            None => break,
        }
    }
    numbers
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_are_published_together_keep_their_order_and_their_numbers() {
    let (node, _proxy, client) = proxied().await;
    let mut publisher = client.publisher("ticks").open().await.unwrap();
    let mut rows = Vec::from_iter((1..=50_000).map(|n| ["east".into(), n.into(), Value::Null]));
    rows[49_990][1] = "many".into();

    let error = soon(publisher.publish_all(&rows)).await.unwrap_err();
    assert_eq!(error.rejection().unwrap().row, 49_991);
    publisher.publish_all(&rows[..0]).await.unwrap();
    soon(publisher.close()).await.unwrap();
    assert_eq!(stored(&node), Vec::from_iter(1..=49_990));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_whose_acknowledgement_was_lost_is_stored_once() {
    let (mut node, proxy, client) = proxied().await;
    let (report, reported) = mpsc::sync_channel(100);
    let publisher = client.publisher("ticks").on_rejection(move |it| report.send(it.row).unwrap());
    let mut publisher = publisher.open().await.unwrap();

    for (first, crash) in [(1, false), (101, true), (201, false)] {
        proxy.mute();
        publisher.publish(&[Value::Null, 0.into(), Value::Null]).await.unwrap();
        tick(&mut publisher, first..=first + 99).await;
        eventually(|| equal(stored(&node).contains(&first.cast_unsigned()), true));
        assert_eq!(publisher.accepted(), first.cast_unsigned() - 1);
        if crash {
            node.restart(Signal::KILL);
        }
        proxy.cut(true);
        soon(publisher.flush()).await.unwrap();
    }
    assert_eq!(publisher.accepted(), 300);
    assert_eq!(stored(&node), Vec::from_iter(1..=300));
    assert_eq!(Vec::from_iter(reported.try_iter()), [1, 102, 203]);

    // The producer had no name of its own, and is still the only one.
    let [producer] = &node.client(&["producer", "list", "--counters"]).exits(0).rows::<Json>()[..]
    else {
        panic!("the retries made another producer")
    };
    assert!(producer["duplicates"].as_u64() > Some(0), "{producer}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_publisher_that_gives_up_counts_the_rows_in_doubt() {
    let (node, proxy, client) = proxied().await;
    let client = client.retry_for(Duration::from_millis(100));
    let mut publisher = client.publisher("ticks").open().await.unwrap();
    tick(&mut publisher, 1..=10).await;
    publisher.flush().await.unwrap();
    proxy.mute();
    tick(&mut publisher, 11..=11).await;
    eventually(|| equal(stored(&node).len(), 11));
    proxy.cut(false);

    let error = soon(publisher.flush()).await.unwrap_err();
    assert_eq!((publisher.accepted(), error.rows_in_doubt()), (10, 1));
    let message = error.to_string();
    assert!(message.starts_with("gave up after 100ms") && message.contains(&proxy.address));
    assert!(message.ends_with("1 row in doubt") && error.is_retryable(), "{message}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_publisher_with_nothing_to_send_closes_without_its_node() {
    let (_node, proxy, client) = proxied().await;
    let (tell, told) = mpsc::sync_channel(100);
    let publisher = client.retry_for(Duration::MAX).publisher("ticks");
    let mut publisher = publisher.on_connection(move |it| _ = tell.send(it)).open().await.unwrap();
    tick(&mut publisher, 1..=10).await;
    publisher.flush().await.unwrap();
    proxy.cut(false);
    assert!(matches!(
        eventually(|| told.try_recv().map_err(|it| it.to_string())),
        Connection::Lost(_)
    ));
    soon(publisher.close()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn streams_that_keep_breaking_lose_and_repeat_nothing_and_keep_their_limit() {
    let (_node, proxy, client) = proxied().await;
    let subscription = client.subscription("SELECT * FROM ticks").limit(38_765);
    let mut subscription = subscription.open().await.unwrap();
    let mut publisher = client.publisher("ticks").open().await.unwrap();
    let reader = tokio::spawn(async move {
        (numbers(&mut subscription, 0).await, subscription.resume_token().to_vec())
    });
    for round in 0..8 {
        proxy.cut(true);
        tick(&mut publisher, round * 5000 + 1..=round * 5000 + 5000).await;
    }
    soon(publisher.close()).await.unwrap();

    let (first, token) = reader.await.unwrap();
    assert!(first.into_iter().eq(1..=38_765));
    let rest = client.subscription("SELECT * FROM ticks").start(Start::Earliest).resume(token);
    assert!(numbers(&mut rest.open().await.unwrap(), 40_000).await.into_iter().eq(38_766..=40_000));
}

/// Field case K, for clients that are away meanwhile.
#[tokio::test(flavor = "multi_thread")]
async fn an_added_column_changes_no_stream_and_a_new_table_of_the_name_ends_them() {
    let (node, proxy, client) = proxied().await;
    let mut subscription = client.subscribe("SELECT *, 1 AS one FROM ticks").await.unwrap();
    let mut publisher = client.publisher("ticks").open().await.unwrap();
    proxy.cut(false);
    node.sql("ALTER TABLE ticks ADD COLUMN note TEXT");
    tick(&mut publisher, 1..=10).await;
    proxy.cut(true);
    assert!(numbers(&mut subscription, 10).await.into_iter().eq(1..=10));
    soon(publisher.flush()).await.unwrap();

    proxy.cut(false);
    node.sql("DROP TABLE ticks");
    node.sql(TICKS);
    proxy.cut(true);
    let error = soon(publisher.failed()).await;
    assert_eq!(error.kind(), ErrorKind::NotFound, "{error}");
    let error = loop {
        match soon(subscription.next()).await {
            Ok(event) => assert!(matches!(event, Some(Event::Connection(Connection::Lost(_))))),
            Err(error) => break error,
        }
    };
    assert!(!error.is_retryable() && error.to_string().contains("table"), "{error}");
}

/// Field case F.
#[tokio::test(flavor = "multi_thread")]
async fn a_consumer_that_stops_reading_holds_up_nobody_and_shows_its_lag() {
    /// Rows of 4 KiB: several times what the connections on the way can hold.
    const ROWS: i64 = 12_000;
    const ALL: &str = "SELECT * FROM ticks";

    let grid = Grid::start("CREATE TABLE ticks (site TEXT PRIMARY KEY, n BIGINT, padding TEXT)");
    let [n1, _, n3] = &grid.nodes;
    n1.add_republisher("hub", ALL, "n2");
    let frozen = n3.subscribe(ALL, "now");
    frozen.signal(Signal::STOP);
    let shared = Client::connect(&n3.address).await.unwrap();
    let mut idle = shared.subscribe(ALL).await.unwrap();
    let mut attentive = shared.subscribe(ALL).await.unwrap();

    let publisher = Client::connect(&n1.address).await.unwrap().publisher("ticks");
    let mut publisher = publisher.columns(["site", "n", "padding"]).open().await.unwrap();
    let padding = "x".repeat(4096);
    for n in 1..=ROWS {
        let row = ["east".into(), n.into(), format!("{n}{padding}").into()];
        soon(publisher.publish(&row)).await.unwrap();
    }
    soon(publisher.close()).await.unwrap();
    assert!(numbers(&mut attentive, ROWS).await.into_iter().eq(1..=ROWS));

    // What they have not read waits in the log, and not in a queue of their own.
    let lags = || {
        let topology: Json =
            n1.client(&["topology", "--counters", "--format=json"]).exits(0).json();
        let consumers = topology["consumers"].as_array().unwrap().iter();
        let consumers = consumers.filter(|it| !it["name"].as_str().unwrap().starts_with("shared-"));
        let mut lags = Vec::from_iter(consumers.map(|it| it["counters"]["lag"].as_i64()));
        lags.sort();
        lags
    };
    eventually(|| match lags()[..] {
        [Some(0), Some(lag), _] if lag > ROWS / 4 => Ok(()),
        ref lags => Err(format!("the lags are {lags:?}")),
    });
    assert!(numbers(&mut idle, ROWS).await.into_iter().eq(1..=ROWS));
    drop(frozen);
    eventually(|| equal(lags(), [Some(0); 2]));
}

//! Failover, removals, changes of a table, and limits.

use streamgrid_access::Caller;
use streamgrid_proto::v1::{PublisherState, remove_producers_request::Producers};
use tonic::{Code, Status};

use super::*;
use crate::{LEASE, limits::Limits};

impl Grid {
    fn place(&self, name: &str) -> (String, PublisherState) {
        let publishers = self.catalog.topology(None, &Caller::UNCHECKED).word().publishers;
        let found = publishers.iter().find(|publisher| publisher.name == name).unwrap();
        (found.node.clone(), found.state())
    }

    /// Those of the first consumer.
    fn sources(&self) -> Vec<String> {
        let consumer = self.catalog.topology(None, &Caller::UNCHECKED).word().consumers.remove(0);
        consumer.sources.into_iter().map(|source| source.name).collect()
    }
}

#[track_caller]
pub(super) fn assert_refused<T>(outcome: Result<T, Error>, code: Code, part: &str) {
    let status = Status::from(outcome.err().unwrap());
    assert!(status.code() == code && status.message().contains(part), "{status}");
}

#[test]
fn legs_to_the_same_channels_are_worded_with_their_own_filters() {
    let mut grid = Grid::with(&["a"]);
    grid.produce("a", "p", "site = 0").unwrap();
    for filter in ["n > 1", "n > 2", "n > 1"] {
        grid.consume("a", filter).unwrap();
    }
    let topology = grid.catalog.topology(None, &Caller::UNCHECKED);
    // The words need no catalog.
    drop(grid);
    let consumers = topology.word().consumers;
    assert_eq!(consumers.len(), 3);
    for consumer in consumers {
        assert!(consumer.sources[0].r#where.contains(&consumer.r#where), "{consumer:?}");
    }
}

#[test]
fn a_node_can_only_add_to_the_schema() {
    let grid = Grid::with(&["a"]);
    for (sql, is_allowed) in [
        ("CREATE TABLE u (n BIGINT)", true),
        ("ALTER TABLE t ADD more BIGINT", true),
        ("ALTER TABLE t SET (retention = '1 second')", false),
        ("DROP TABLE t", false),
        ("CREATE REPUBLISHER r AS SELECT * FROM t", false),
    ] {
        assert_eq!(grid.catalog.check_only_adds(sql).is_ok(), is_allowed, "{sql}");
    }
}

#[test]
fn a_dead_nodes_republishers_move_unless_they_are_pinned() {
    let mut grid = Grid::with(&["a"]);
    grid.republish("a", "pinned", "site = 0").unwrap();
    grid.republish("", "one", "site = 1").unwrap();
    grid.republish("", "two", "site = 2").unwrap();
    grid.start("b").and(grid.start("c")).unwrap();
    grid.produce("b", "p", "site = 0").and(grid.consume("c", "TRUE")).unwrap();
    grid.settle();
    assert_eq!(grid.sources(), ["one", "pinned", "two"]);

    // Nothing moves that cannot be stored.
    grid.kill("a");
    grid.is_full = true;
    grid.wait(LEASE * 2);
    assert_eq!(grid.place("one"), ("a".into(), PublisherState::Unreachable));
    grid.is_full = false;
    grid.settle();
    assert_eq!(grid.place("one"), ("b".into(), PublisherState::Serving));
    assert_eq!(grid.place("two"), ("c".into(), PublisherState::Serving));
    assert_eq!(grid.place("pinned"), ("a".into(), PublisherState::Unreachable));
    assert_eq!(grid.sources(), ["one", "two", "p"]);

    let duties = grid.attach("a").unwrap().assignment.unwrap().duties;
    assert!(duties.iter().map(|duty| &duty.name).eq(["pinned"]));
    assert_eq!(grid.sources(), ["one", "pinned", "two"]);
}

#[test]
fn removed_producers_leave_the_plans_and_every_node_hears_of_it() {
    let mut grid = Grid::with(&["a", "b", "c"]);
    let east = grid.produce("a", "east", "").unwrap();
    grid.produce("b", "west", "").and(grid.produce("b", "north", "")).unwrap();
    grid.consume("c", "TRUE").unwrap();
    assert_refused(grid.remove(Producers::Name("easts".into())), Code::NotFound, "mean east?");
    assert_refused(grid.remove(Producers::Node("d".into())), Code::NotFound, "no node named d");
    assert_refused(grid.remove(Producers::Node("c".into())), Code::NotFound, "c has no producers");

    assert_eq!(grid.remove(Producers::Name("east".into())).unwrap(), "east");
    assert_eq!(grid.hear("a").unwrap().removed, [&*east.id]);
    let update = grid.hear("c").unwrap();
    assert_eq!((update.removed.len(), &update.departures[0].producer), (0, &Some(east)));

    grid.kill("b");
    grid.wait(LEASE);
    assert_eq!(grid.remove(Producers::Node("b".into())).unwrap(), "north west");
    assert!(grid.sources().is_empty() && grid.catalog.nodes.keys().eq(["a", "c"]));
    let update = grid.attach("b").unwrap();
    assert_eq!((update.producers.len(), update.departures.len()), (0, 3));
}

#[test]
fn only_the_running_process_can_tell_where_a_producer_ended() {
    let mut grid = Grid::with(&["a"]);
    for earlier in [false, true] {
        let id = grid.produce("a", "p", "").unwrap().id;
        let mut request = grid.retirement("a", id);
        if earlier {
            request.instance = Uuid::max().into();
        }
        let retired = grid.commit(|catalog, _, draft| {
            catalog.retire(&request, draft);
            Ok(())
        });
        retired.unwrap();
    }
    grid.produce("a", "p", "").unwrap();
    grid.remove(Producers::Name("p".into())).unwrap();
    let ends =
        grid.catalog.departures.since(0).0.into_iter().map(|it| it.end.map(|end| end.sequence));
    assert_eq!(Vec::from_iter(ends), [Some(5), None, None]);
}

#[test]
fn errands_in_one_draft_see_one_another() {
    let mut grid = Grid::with(&["a", "b"]);
    let old = grid.produce("a", "p", "").unwrap().id;
    let old = grid.retirement("a", old);
    let requests = ["b", "b", "a"].map(|node| grid.registration(node, "p", "").unwrap());
    let outcomes = grid.commit(|catalog, _, draft| {
        (0..2).for_each(|_| catalog.retire(&old, draft));
        let ids = (1000..).map(Uuid::from_u128);
        Ok(Vec::from_iter(
            requests.into_iter().zip(ids).map(|(it, id)| catalog.register(it, id, draft)),
        ))
    });
    let [Ok(first), Ok(again), Err(Error::ProducerExists { .. })] = &outcomes.unwrap()[..] else {
        panic!()
    };
    assert_eq!(first, again);
    assert_eq!(grid.produce("b", "p", "").ok(), first.producer);
    assert_eq!((grid.catalog.producers.len(), grid.catalog.departures.count), (1, 1));
}

#[test]
fn an_altered_table_keeps_its_plans_and_a_dropped_one_is_named() {
    let mut grid = Grid::with(&["a"]);
    grid.produce("a", "p", "").and(grid.consume("a", "n > 1")).unwrap();
    grid.republish("", "all", "n > 0").unwrap();
    grid.settle();
    assert_eq!(grid.sql("ALTER TABLE t ADD m INT").unwrap(), "altered table t");
    assert_eq!(grid.sql("ALTER TABLE t ADD IF NOT EXISTS m INT").unwrap(), "table t is unchanged");
    let update = grid.hear("a").unwrap();
    assert_eq!((update.plans.len(), update.directory.unwrap().tables[0].columns.len()), (0, 4));

    grid.republish("", "new", "n > 0 AND m IS NULL").unwrap();
    grid.settle();
    let scan = grid
        .catalog
        .explain("SELECT * FROM t WHERE n > 0 AND m IS NULL", &Caller::UNCHECKED)
        .unwrap()
        .scans;
    assert_eq!(scan[0].classes[0].members, ["all", "new"]);
    assert_eq!(grid.sources(), ["all"]);

    let id = grid.catalog.schema.find("t").unwrap().id;
    grid.sql("DROP TABLE t").unwrap();
    grid.restart();
    assert_eq!(grid.attach("a").unwrap().directory.unwrap().dropped, [id.as_bytes()]);
    assert_eq!(grid.catalog.topology(None, &Caller::UNCHECKED).word().publishers, []);
}

#[test]
fn plans_that_are_too_large_for_one_update_come_in_several() {
    let mut grid = Grid::with(&["a", "b"]);
    for site in 0..50 {
        grid.produce("a", &site.to_string(), &format!("site = {site}")).unwrap();
    }
    grid.consume("b", "TRUE").and(grid.consume("b", "site > 9")).unwrap();
    grid.settle();
    let plans = std::mem::take(&mut grid.host("b").plans);
    assert!(plans.values().map(BTreeMap::len).eq([50, 40]));

    grid.catalog.limits.update_bytes = 1000;
    assert!(grid.attach("b").unwrap().plans[0].legs.len() < 25);
    grid.wait(LEASE);
    assert_eq!(grid.hosts["b"].plans, plans);
}

#[test]
fn a_query_that_is_not_registered_can_find_holders() {
    let mut grid = Grid::with(&["a"]);
    let producer = grid.produce("a", "p", "").ok();
    grid.republish("", "high", "n > 5").unwrap();
    grid.settle();
    let routes = |filter: &str| {
        let request = peer::FindHoldersRequest {
            subscriber: Uuid::max().into(),
            producer: producer.clone(),
            table: grid.catalog.schema.find("t").unwrap().id.into(),
            filter: filter.into(),
        };
        grid.catalog.find_holders(&request).unwrap().routes.len()
    };
    assert_eq!(["n > 7", "n > 3"].map(routes), [1, 0]);
}

#[test]
fn a_subscribers_lag_is_summed_over_its_sources() {
    let mut grid = Grid::with(&["a", "b"]);
    let subscriber = Vec::from(grid.consume("a", "TRUE").unwrap());
    let id = grid.catalog.begin_poll();
    let lags = |rows: &[u64]| {
        rows.iter().map(|&rows| peer::Lag { subscriber: subscriber.clone(), rows }).collect()
    };
    let counters = Some(v1::Counters::default());
    let tallies = vec![peer::Tally { id: subscriber.clone(), counters, ..Default::default() }];
    grid.report("a", Some(peer::Poll { id, tallies, lags: lags(&[1]), health: None }));
    grid.report("b", Some(peer::Poll { id, lags: lags(&[20, 300]), ..Default::default() }));
    assert_eq!(
        grid.catalog.topology(Some(id), &Caller::UNCHECKED).word().consumers[0]
            .counters
            .unwrap()
            .lag,
        321
    );
}

#[test]
fn each_limit_is_named_when_it_is_passed() {
    #[track_caller]
    fn assert_limit<T>(outcome: Result<T, Error>, limit: &str) {
        assert_refused(outcome, Code::ResourceExhausted, &format!("the limit is {limit}"));
    }
    let mut grid = Grid::with(&["a", "b"]);
    grid.catalog.limits = Limits {
        tables: 2,
        columns: 5,
        nodes: 2,
        producers: 3,
        node_producers: 2,
        node_bytes: 200,
        republishers: 1,
        republisher_bytes: 8,
        subscriptions: 1,
        ..Limits::default()
    };
    grid.sql("CREATE TABLE u (n INT)").unwrap();
    assert_limit(grid.sql("CREATE TABLE v (n INT)"), "2 tables");
    assert_limit(grid.sql("ALTER TABLE u ADD m INT"), "5 columns");
    assert_limit(grid.start("c"), "2 nodes");
    grid.start("b").unwrap();

    grid.produce("a", "1", "").and(grid.produce("a", "2", "")).unwrap();
    assert_limit(grid.produce("a", "3", ""), "2 producers on a node");
    assert_limit(grid.produce("b", &"3".repeat(200), ""), "200 bytes");
    grid.produce("b", "3", "").and(grid.produce("a", "1", "")).unwrap();
    assert_limit(grid.produce("b", "4", ""), "3 producers in a grid");
    assert_limit(grid.republish("", "r", "site = 100"), "8 bytes");
    grid.republish("", "r", "TRUE").unwrap();
    assert_limit(grid.republish("", "s", "TRUE"), "1 republishers");

    grid.consume("a", "TRUE").and(grid.consume("a", "TRUE")).unwrap();
    let [refused] = &grid.hear("a").unwrap().refused[..] else { panic!() };
    assert_eq!(Code::from(refused.code), Code::ResourceExhausted);
    assert_eq!(refused.message, "the limit is 1 subscriptions in a grid");
}

#[test]
fn a_republisher_that_makes_its_table_hard_to_plan_is_refused() {
    let mut grid = Grid::with(&["a"]);
    let names = Vec::from_iter((0..10).map(|pigeon| format!("p{pigeon}")));
    let (columns, key) = (names.join(" INT, "), names.join(", "));
    grid.sql("DROP TABLE t").unwrap();
    grid.sql(&format!("CREATE TABLE t ({columns} INT, PRIMARY KEY ({key}))")).unwrap();
    for hole in 1..10 {
        let pairs =
            (0..10).flat_map(|a| (0..a).map(move |b| format!("p{a} = {hole} AND p{b} = {hole}")));
        grid.republish("", &hole.to_string(), &Vec::from_iter(pairs).join(" OR ")).unwrap();
    }
    let homeless = Vec::from_iter(names.iter().map(|name| format!("{name} NOT BETWEEN 1 AND 9")));
    let outcome = grid.republish("", "homeless", &homeless.join(" OR "));
    assert_refused(outcome, Code::ResourceExhausted, "work of comparing");
}

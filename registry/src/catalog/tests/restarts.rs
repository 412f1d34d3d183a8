//! Restarts of the registry and of nodes.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use streamgrid_access::Caller;
use streamgrid_proto::v1::remove_producers_request::Producers;

use super::*;
use crate::{
    LEASE,
    catalog::{departures::KEPT, sessions::GRACE},
};

const NODES: [&str; 3] = ["a", "b", "c"];

/// Much of this is refused, which must leave no trace either.
fn act(grid: &mut Grid, random: &mut StdRng) -> Result<(), Error> {
    let node = NODES[random.random_range(0..3)];
    let (n, site) = (random.random_range(0..6), random.random_range(0..4));
    let keys = ["TRUE".into(), format!("site = {site}"), format!("site <= {site}")];
    let keys: &String = &keys[random.random_range(0..3)];
    let view = if random.random_bool(0.3) { format!("{keys} AND n > {n}") } else { keys.clone() };
    let (producer, republisher) = (format!("p{n}"), format!("r{n}"));
    grid.is_full = random.random_bool(0.1);
    match random.random_range(0..40) {
        0..10 => _ = grid.produce(node, &producer, keys)?,
        10..13 => grid.republish(node, &republisher, &view)?,
        13..16 => grid.republish("", &republisher, &view)?,
        16..20 => _ = grid.consume(node, &view)?,
        20 => _ = grid.commit(|it, _, draft| it.remove_republisher(&republisher, draft))?,
        21 => _ = grid.remove(Producers::Name(producer))?,
        22 => _ = grid.remove(Producers::Node(node.into()))?,
        23 => {
            let id = grid.catalog.producers.keys().nth(n).copied().unwrap_or_default();
            let request = grid.retirement(node, id.into());
            grid.commit(|catalog, _, draft| {
                catalog.retire(&request, draft);
                Ok(())
            })?;
        }
        24 => _ = grid.sql(&format!("ALTER TABLE t ADD c{n} TEXT, SET (lateness = '{n}s')"))?,
        25 if n == 0 => _ = grid.sql("DROP TABLE t")?,
        25..28 => _ = grid.sql("CREATE TABLE t (site INT PRIMARY KEY, n INT)")?,
        28..30 => grid.kill(node),
        30 => _ = grid.start(node)?,
        31..34 => _ = grid.attach(node)?,
        34 => grid.restart(),
        35 => grid.wait(GRACE),
        36 if n < 2 => _ = grid.sql("CREATE STREAM s AS SELECT * FROM t")?,
        37 if n < 3 => _ = grid.sql("DROP STREAM s")?,
        _ => grid.wait(TICK),
    }
    Ok(())
}

#[test]
fn a_restart_after_any_history_moves_no_plan_and_writes_nothing() {
    let mut legs = 0;
    for seed in 0..100 {
        let (mut grid, mut random) = (Grid::with(&NODES), StdRng::seed_from_u64(seed));
        (0..100).for_each(|_| _ = act(&mut grid, &mut random));
        grid.is_full = false;
        for node in NODES {
            grid.attach(node).or_else(|_| grid.start(node)).unwrap();
        }
        grid.wait(LEASE);
        let state = |grid: &Grid| {
            let Catalog { schema, dropped, departures, nodes, .. } = &grid.catalog;
            (
                grid.catalog.topology(None, &Caller::UNCHECKED).word(),
                (Vec::from_iter(schema.iter().cloned()), dropped.clone(), departures.since(0)),
                NODES.map(|node| grid.catalog.streams_on(node)),
                Vec::from_iter(nodes.values().map(|node| (node.start.clone(), node.bytes))),
            )
        };
        let plans = |grid: &Grid| Vec::from_iter(grid.hosts.values().map(|it| it.plans.clone()));
        let (before, planned, writes) = (state(&grid), plans(&grid), grid.writes);
        legs += planned.iter().flat_map(BTreeMap::values).map(BTreeMap::len).sum::<usize>();

        grid.restart();
        for node in NODES {
            grid.wait(GRACE / 4);
            grid.attach(node).unwrap();
            assert_eq!(plans(&grid), planned, "seed {seed}");
        }
        grid.wait(GRACE);
        assert_eq!(
            (state(&grid), plans(&grid), grid.writes),
            (before, planned, writes),
            "seed {seed}"
        );
    }
    assert!(legs > 500, "{legs}");
}

#[test]
fn revisions_go_on_after_a_restore_a_wipe_or_a_step_of_the_clock() {
    let mut grid = Grid::with(&["a"]);
    let copy = grid.disk.clone();
    grid.restart();
    grid.produce("a", "p", "").unwrap();
    for (disk, clock_steps_back) in [(grid.disk.clone(), true), (copy, false), (Disk::new(), false)]
    {
        let (last, count) = (grid.catalog.revision(), grid.count);
        (grid.disk, grid.count) = (disk, if clock_steps_back { 0 } else { count + 60 });
        grid.restart();
        assert!(grid.catalog.revision() > last);
        grid.count = grid.count.max(count);
    }
}

#[test]
fn incarnations_grow_and_name_the_last_that_was_confirmed() {
    let mut grid = Grid::with(&[]);
    let start = |grid: &mut Grid| {
        let update = grid.start("a").unwrap();
        (update.incarnation.unwrap(), update.previous_incarnation)
    };
    assert_eq!([start(&mut grid), start(&mut grid)], [(1, 0), (2, 0)]);
    grid.settle();
    grid.restart();
    assert_eq!([start(&mut grid), start(&mut grid)], [(3, 2), (4, 2)]);
    assert_eq!(grid.attach("a").unwrap().previous_incarnation, 2);
    assert_eq!(start(&mut grid), (5, 4));

    grid.kill("a");
    grid.wait(LEASE);
    grid.restart();
    assert!(grid.catalog.nodes.is_empty());
    assert_eq!(start(&mut grid), (6, 0));
}

#[test]
fn a_restored_registry_takes_in_the_latest_start_of_a_node() {
    let mut grid = Grid::with(&["a"]);
    let kept = grid.produce("a", "kept", "").unwrap();
    let (copy, earlier) = (grid.disk.clone(), grid.hosts["a"].clone());
    grid.start("a").unwrap();
    grid.produce("a", "lost", "").unwrap();
    grid.sql("ALTER TABLE t ADD late INT").unwrap();
    let consumer = grid.consume("a", "late > 0").unwrap();

    grid.disk = copy;
    grid.restart();
    let update = grid.attach("a").unwrap();
    assert_eq!(update.incarnation, Some(2));
    assert!(update.producers.iter().map(|hosted| &hosted.producer).eq([&Some(kept)]));
    assert_eq!(update.refused[0].id, consumer.as_bytes());

    *grid.host("a") = earlier;
    assert!(matches!(grid.attach("a"), Err(Error::NodeReplaced(_))));
}

#[test]
fn only_the_latest_departures_are_stored() {
    let mut grid = Grid::with(&["a"]);
    let first = grid.catalog.revision();
    for n in 0..KEPT + 10 {
        grid.produce("a", &n.to_string(), "").unwrap();
    }
    grid.remove(Producers::Node("a".into())).unwrap();
    let last = grid.catalog.revision();
    let before = [first, last].map(|revision| grid.catalog.departures.since(revision));
    grid.restart();
    assert!([first, last].map(|revision| grid.catalog.departures.since(revision)) == before);
    assert_eq!(before.map(|(known, more)| (known.len(), more)), [(KEPT, true), (0, false)]);
    assert_eq!(grid.disk.len(), KEPT + 4);
}

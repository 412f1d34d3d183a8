//! The planner, logs, readers and merges together, in a seeded simulation without sockets.
//!
//! Plans, commands and frames each wait in their own queue and are delivered at random, so
//! subscribers act on plans of different ages. `SEEDS=10000` runs more seeds, and `SEED=7` just one.

#![allow(clippy::unwrap_used)]

mod marks;
mod partials;
mod subscriber;
mod world;

use std::ops::Range;

use streamgrid_stream::{Notice, Start};
use world::World;

fn seeds() -> Range<u64> {
    let number =
        |name| std::env::var(name).ok().map(|text: String| text.parse::<u64>().expect(name));
    number("SEED").map_or(0..number("SEEDS").unwrap_or(20), |seed| seed..seed + 1)
}

/// Runs every seed, and returns how many rows were delivered and repaired, and the gaps reported.
fn simulate(retention_bytes: &str, buffer: usize) -> (u64, u64, u64) {
    let (mut totals, mut summarised, mut discarded) = ((0, 0, 0), 0, 0);
    for seed in seeds() {
        let mut world = World::new(seed, retention_bytes, buffer);
        (0..1500).for_each(|_| world.step());
        world.settle();
        for counters in world.check() {
            assert_eq!(counters.received, counters.rows + counters.duplicates, "seed {seed}");
            totals =
                (totals.0 + counters.rows, totals.1 + counters.repaired, totals.2 + counters.gaps);
            let figures = partials::figures(&counters);
            (summarised, discarded) = (summarised + figures.0, discarded + figures.1);
        }
    }
    println!("{summarised} rows came as partials, and {discarded} frames were discarded");
    assert!(
        seeds().count() < 20 || (summarised > 0 && discarded > 0),
        "the simulation is too tame"
    );
    totals
}

#[test]
fn every_row_arrives_once_and_in_order() {
    let (rows, repaired, gaps) = simulate("64 MiB", 1 << 20);
    assert!(rows > 0 && repaired > 0, "the simulation is too tame");
    assert_eq!(gaps, 0);
}

#[test]
fn a_full_merge_buffer_loses_nothing() {
    assert_eq!(simulate("64 MiB", 0).2, 0);
}

#[test]
fn what_small_logs_lose_lies_inside_a_notice() {
    assert!(simulate("2 KiB", 1 << 10).2 > 0, "the simulation is too tame");
}

#[test]
fn a_steady_hierarchy_repairs_nothing() {
    let mut world = World::new(1, "64 MiB", 1 << 20);
    let producer = world.add_producer("TRUE", 0);
    for view in ["a < 2", "a >= 2 AND v >= 1", "b = 'x'"] {
        world.add_republisher(view, 1);
    }
    world.add_consumer("v > 3", Start::earliest);
    world.settle();
    (0..50).for_each(|_| world.publish(producer, 20));
    world.settle();
    let counters = &world.check()[0];
    assert_eq!((counters.repaired, counters.sources.len()), (0, 3));
    assert!(counters.rows > 0 && counters.sources.iter().all(|&(_, rows)| rows > 0));
}

#[test]
fn what_the_producer_has_dropped_is_read_from_a_republisher() {
    let mut world = World::new(2, "8 KiB", 1 << 20);
    let producer = world.add_producer("a = 1", 0);
    let noisy = world.add_producer("a = 2", 0);
    world.add_republisher("a = 1", 1);
    let consumer = world.add_consumer("a = 1", Start::earliest);
    world.settle();

    // The consumer is cut off while the producer's rows are pushed out of their node's log.
    world.cut(consumer, &[0, 1, 2]);
    world.publish(producer, 20);
    world.run(200);
    (0..100).for_each(|_| world.publish(noisy, 20));
    // A republisher that has none of them now takes over.
    world.add_republisher("a = 1", 2);
    world.settle();

    let counters = &world.check()[0];
    assert_eq!((counters.rows, counters.gaps), (20, 0));
}

#[test]
fn a_cut_is_reported_and_so_is_what_expired_meanwhile() {
    let mut world = World::new(3, "8 KiB", 1 << 20);
    let producer = world.add_producer("TRUE", 0);
    let consumer = world.add_consumer("TRUE", Start::earliest);
    world.settle();
    for (batches, gaps) in [(4, 0), (40, 1)] {
        world.cut(consumer, &[0]);
        (0..batches).for_each(|_| world.publish(producer, 10));
        world.run(200);
        assert!(matches!(world.notices(consumer).last(), Some(Notice::Stalled { .. })));
        world.settle();
        assert_eq!(world.check()[0].gaps, gaps);
    }
}

#[test]
fn rows_that_were_filtered_out_are_never_reported_lost() {
    let mut world = World::new(4, "8 KiB", 1 << 20);
    let producer = world.add_producer("TRUE", 0);
    let consumer = world.add_consumer("v > 100", Start::earliest);
    world.settle();
    for _ in 0..100 {
        world.publish(producer, 10);
        world.deliver_without_ticks();
    }
    world.cut(consumer, &[0]);
    world.settle();
    assert_eq!(world.check()[0].gaps, 0);
}

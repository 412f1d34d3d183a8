//! Consumers that take partials. Their groups are single rows, so they tell just which rows they stand for.

use std::sync::Arc;

use streamgrid_engine::{Graph, Mode, Partials, Program};
use streamgrid_model::{Schema, Table, Value, sql};
use streamgrid_stream::{Counters, Start};

use crate::world::World;

const PANE: i64 = 4_000_000_000;

pub(crate) fn program(table: &Arc<Table>) -> Program {
    let mut schema = Schema::default();
    schema.insert(table.clone());
    let text = "SELECT id, count(*) FROM TUMBLE(t, ts, '4 seconds') GROUP BY id, window_end";
    Program::new(&sql::query(text, &schema).unwrap(), Mode::Continuous).unwrap()
}

/// Each as often as it was counted.
pub(crate) fn ids(program: &Program, partials: &Partials) -> Vec<usize> {
    let (mut graph, mut ids) = (Graph::new(program, usize::MAX), Vec::new());
    graph.push_partials(partials).and_then(|()| graph.finish()).unwrap();
    while let Some(output) = graph.take() {
        for row in 0..output.batch.len() {
            let [Value::BigInt(id), Value::BigInt(count)] =
                Vec::from_iter(output.batch.row(row))[..]
            else {
                panic!("{output:?}")
            };
            ids.extend((0..count).map(|_| id as usize));
        }
    }
    ids
}

/// How many rows have come as partials, and how many frames were discarded.
pub(crate) fn figures(counters: &Counters) -> (u64, u64) {
    let Some(finding) = counters.findings.iter().find(|it| it.technique == "pushdown") else {
        return (0, 0);
    };
    let numbers = Vec::from_iter(finding.text.split(' ').filter_map(|word| word.parse().ok()));
    (numbers[0], numbers[4])
}

#[test]
fn windows_close_as_soon_as_with_rows_and_little_is_sent_between() {
    let mut world = World::new(5, "64 MiB", 1 << 20);
    let producers = [("a = 0", 0), ("a = 1", 0), ("a = 2", 1), ("a = 3", 2)];
    let producers = producers.map(|(view, place)| world.add_producer(view, place));
    world.add_republisher("a < 2", 1);
    world.run(1);
    let plain = world.add_consumer_with("v > 1", Start::now, true, false);
    let summarised = world.add_consumer_with("v > 1", Start::now, true, true);
    let mut ahead = 0;
    for _ in 0..150 {
        producers.iter().for_each(|&producer| world.publish(producer, 2));
        world.run(2);
        world.wait(300);
        let [plain, summarised] = [plain, summarised].map(|it| world.watermark(it));
        let pane = |time: Option<i64>| time.map(|time| time.div_euclid(PANE));
        assert_eq!(pane(plain), pane(summarised));
        ahead += usize::from(plain > summarised);
    }
    world.settle();
    let counters = &world.check()[1];
    let (rows, discarded) = figures(counters);
    assert!(ahead > 50 && rows > counters.rows * 9 / 10 && discarded == 0, "{ahead} {counters:?}");
}

#[test]
fn a_source_sends_rows_while_partials_are_no_fewer() {
    let mut world = World::new(6, "64 MiB", 1 << 20);
    let producer = world.add_producer("TRUE", 0);
    world.add_consumer_with("TRUE", Start::now, true, true);
    world.run(1);
    for _ in 0..30 {
        world.publish(producer, 100);
        world.run(1);
        world.wait(2000);
    }
    world.settle();
    let counters = &world.check()[0];
    assert!((1024..1500).contains(&figures(counters).0), "{counters:?}");
}

//! Partials against the rows that they stand for.

use std::sync::Arc;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use streamgrid_engine::{Graph, Mode, Partials, Program, Summariser, Summary};
use streamgrid_model::{Batch, BatchBuilder, DataType, Timestamp, Value};

use crate::programs::{program, schema};

const SECOND: i64 = 1_000_000_000;

const QUERIES: [&str; 7] = [
    "SELECT host, avg(load), sum(load), count(*) FROM TUMBLE(cpu, ts, '6s') GROUP BY host, window_end",
    "SELECT stddev(load), var_pop(n), min(host), max(load) FROM HOP(cpu, ts, '2s', '6s') GROUP BY window_end",
    "SELECT n % 3, host, count(load), avg(n) FROM HOP(cpu, ts, '1s', '20s') GROUP BY 1, 2, window_start",
    "SELECT sum(load * 8) FILTER (WHERE n > 0), max(ts) FROM HOP(cpu, ts, '9s', '3s') GROUP BY window_end",
    "SELECT DISTINCT load, window_start FROM TUMBLE(cpu, ts, '4s')",
    "WITH c AS (SELECT upper(host) AS h, load > 0 AS up, ts FROM cpu) \
     SELECT h, min(up), sum(NULL) FROM TUMBLE(c, ts, '3s') GROUP BY h, window_end",
    "SELECT host FROM TUMBLE(cpu, ts, '5s') GROUP BY host, window_start \
     QUALIFY rank() OVER (PARTITION BY window_start ORDER BY max(n) DESC) = 1",
];

fn compiled(query: &str) -> Program {
    program(query, Mode::Continuous).expect("the query is sound")
}

fn summary(query: &str) -> Summary {
    compiled(query).summary().unwrap_or_else(|| panic!("{query}")).clone()
}

/// Rows of `cpu` from around this second.
fn rows(random: &mut StdRng, second: i64) -> Batch {
    let odd = [f64::NAN, f64::INFINITY, -0.0, 5e-324, f64::MAX, -f64::MAX, 1e-200];
    let mut batch = BatchBuilder::new([
        DataType::Text,
        DataType::Double,
        DataType::BigInt,
        DataType::Timestamp,
    ]);
    for _ in 0..random.random_range(0..12) {
        let load = match random.random_range(0..40) {
            0 => odd.choose(random).copied(),
            1..4 => None,
            _ => Some(f64::from(random.random_range(-50..50)) / 10.0),
        };
        let n = [None, Some(i64::MIN), Some(i64::MAX), Some(random.random_range(-5..5))];
        let time = Timestamp::from_nanos(second * SECOND + random.random_range(-8..4) * SECOND / 2);
        let host = *["a", "", "é", "a\0"].choose(random).expect("there are hosts");
        let row: [Value<'_>; 4] =
            [host.into(), load.into(), n.choose(random).copied().flatten().into(), time.into()];
        batch.push(row).expect("the row fits");
    }
    batch.finish()
}

/// Doubles are written so that they read back the same.
fn results(graph: &mut Graph, watermark: i64) -> Vec<String> {
    while graph.advance(watermark).expect("there is memory") {}
    let mut lines = vec![format!("{:?}", graph.take_late())];
    while let Some(output) = graph.take() {
        for (row, instant) in output.instants.iter().enumerate() {
            lines.push(format!("{instant} {:?}", Vec::from_iter(output.batch.row(row))));
        }
    }
    lines
}

#[test]
fn any_mix_of_rows_and_partials_gives_the_answer_of_the_rows() {
    let table = schema().named("cpu").unwrap().clone();
    for seed in 0..70 {
        let random = &mut StdRng::seed_from_u64(seed);
        let query = QUERIES[seed as usize % QUERIES.len()];
        let (program, own) = (compiled(query), summary(query));
        let wide = Arc::new(own.union(&summary(QUERIES.choose(random).unwrap())).unwrap());
        let mut far = Summariser::new(&Summary::decode(&wide.encode(), table.clone()).unwrap());
        let mut near = Summariser::new(&own);
        let [mut plain, mut mixed] = [(); 2].map(|()| Graph::new(&program, usize::MAX));
        for second in -10..10 {
            for _ in 0..3 {
                let all = rows(random, second);
                let (batch, runs) =
                    (all.project(&program.sources()[0].columns), [("p", all.len())]);
                plain.push(0, &batch, &runs).unwrap();
                match random.random_range(0..4) {
                    0 => mixed.push(0, &batch, &runs),
                    1 => near.add(&all.project(&own.columns())),
                    _ => far.add(&all.project(&wide.columns())),
                }
                .unwrap();
            }
            let sent = Partials::decode(&far.take().encode(), &wide).unwrap();
            if random.random() { near.merge(&sent) } else { mixed.push_partials(&sent) }.unwrap();
            mixed.push_partials(&near.take()).unwrap();
            let watermark = if second == 9 { i64::MAX } else { (second - 1) * SECOND };
            let expected = results(&mut plain, watermark);
            assert_eq!(results(&mut mixed, watermark), expected, "seed {seed}: {query}");
        }
    }
}

#[test]
fn only_mergeable_windows_on_one_scan_have_a_summary() {
    let tumbling =
        |calls: &str| format!("SELECT {calls} FROM TUMBLE(cpu, ts, '1m') GROUP BY window_end");
    let windows = "(SELECT window_end, max(n) AS n FROM TUMBLE(cpu, ts, '1m') GROUP BY 1)";
    for query in [
        tumbling("median(load)"),
        tumbling("count(DISTINCT host)"),
        tumbling("last(load)"),
        tumbling("sum(n + 1)"),
        "SELECT max(n) FROM TUMBLE(cpu, ts, '1m') WHERE 1 / n > 0 GROUP BY window_end".into(),
        "SELECT max(n) FROM cpu [RANGE 1 MINUTE]".into(),
        "SELECT max(n) FROM SESSION(cpu, ts, '1m') GROUP BY host, window_end".into(),
        format!("SELECT n FROM {windows} UNION ALL SELECT n FROM cpu"),
        format!("{} UNION ALL {}", tumbling("max(n)"), tumbling("min(n)")),
    ] {
        assert_eq!(compiled(&query).summary(), None, "{query}");
    }
    assert_eq!(program(&tumbling("max(n)"), Mode::Once).unwrap().summary(), None);
    assert_eq!(summary(QUERIES[0]).to_string(), "sum(load), count(*) by host in panes of 6s");
}

#[test]
fn a_union_covers_its_parts_and_partials_that_do_not_cover_are_refused() {
    let [first, second] = [QUERIES[0], QUERIES[3]].map(summary);
    let union = first.union(&second).unwrap();
    assert!(union.covers(&first) && union.covers(&second) && !first.covers(&union));
    assert_eq!((union.pane(), union.columns()), (3 * SECOND, vec![0, 1, 2, 3]));
    let other = summary("SELECT count(*) FROM TUMBLE(log, ts, '6s') GROUP BY window_end");
    assert_eq!(first.union(&other), None);

    let mut graph = Graph::new(&compiled(QUERIES[0]), usize::MAX);
    assert!(graph.push_partials(&Summariser::new(&second).take()).is_err());
}

#[test]
fn damaged_bytes_are_refused_or_harmless() {
    let (table, random) = (schema().named("cpu").unwrap().clone(), &mut StdRng::seed_from_u64(1));
    let mut refused = 0;
    for query in QUERIES {
        let (program, own) = (compiled(query), Arc::new(summary(query)));
        for _ in 0..150 {
            let batch = rows(random, 0);
            let mut summariser = Summariser::new(&own);
            summariser.add(&batch.project(&own.columns())).unwrap();
            let sound = summariser.take();
            let [summary, partials] = [own.encode(), sound.encode()].map(|mut bytes| {
                let place = random.random_range(0..bytes.len());
                bytes[place] = random.random();
                bytes
            });
            if let Some(summary) = Summary::decode(&summary, table.clone()) {
                Summariser::new(&summary).add(&batch.project(&summary.columns())).unwrap();
            }
            let Ok(partials) = Partials::decode(&partials, &own) else {
                refused += 1;
                continue;
            };
            let mut graph = Graph::new(&program, 1 << 20);
            graph.push_partials(&sound).unwrap();
            _ = graph.push_partials(&partials).and_then(|()| graph.finish());
        }
    }
    assert!((300..1000).contains(&refused), "{refused}");
}

//! That estimates keep their bounds, in the memory that they promise.

use streamgrid_engine::{Partials, Summariser, Summary};

use super::*;

fn reading(k: i64, x: f64, time: i64) -> Row {
    [k.into(), x.into(), Value::Null, Value::Null, Value::Null, at(time)]
}

fn number(value: &Value<'_>) -> f64 {
    match *value {
        Value::BigInt(n) => n as f64,
        Value::Double(x) => x,
        _ => panic!("{value:?} is no number"),
    }
}

/// Two channels, in bursts and lulls, with values of many sizes. No two rows have one time.
fn readings(count: usize, least: f64, seed: u64) -> Vec<Row> {
    let (mut random, mut time) = (StdRng::seed_from_u64(seed), 0);
    let reading = |_| {
        time += if random.random_bool(0.001) { 4000 } else { random.random_range(1..4) };
        let x = random.random_range(least..1.0) * 10_f64.powi(random.random_range(0..4));
        reading(random.random_range(0..2), x, time)
    };
    (0..count).map(reading).collect()
}

#[test]
fn dgim_is_within_its_error_at_every_instant() {
    let windows = [
        "RANGE 700 NANOSECONDS",
        "RANGE 1000 NANOSECONDS SLIDE 7 NANOSECONDS",
        "PARTITION BY k ROWS 300",
    ];
    for seed in 0..18 {
        let (error, window) = ([0.5, 0.2, 0.05][seed as usize / 3 % 3], windows[seed as usize % 3]);
        let rows = readings(1000, if seed < 9 { 0.0 } else { -1.0 }, seed);
        let from = format!("FROM t [{window}] GROUP BY k");
        let query = format!(
            "SELECT k, approx_count(*, {error}) FILTER (WHERE x > 0.5), approx_sum(x, {error}) {from}"
        );
        let exact =
            format!("SELECT k, count(*) FILTER (WHERE x > 0.5), sum(x), sum(abs(x)) {from}");
        let [found, exact] =
            [&query, &exact].map(|it| Run::new(it, Mode::Continuous, seed).finish(&rows));
        assert_eq!(found, Run::new(&query, Mode::Continuous, seed + 1).finish(&rows));

        let mut changes =
            Vec::from_iter(found.iter().map(|it| (it, 0)).chain(exact.iter().map(|it| (it, 1))));
        changes.sort_by_key(|((instant, _), _)| *instant);
        let (mut standing, mut is_ever_off) = ([[None::<&[Value<'_>]>; 2]; 2], false);
        for instant in changes.chunk_by(|x, y| x.0.0 == y.0.0) {
            for ((_, row), side) in instant {
                let place = &mut standing[number(&row[1]) as usize][*side];
                assert_eq!(*place, (row[0] == "-".into()).then_some(&row[2..]), "seed {seed}");
                *place = (row[0] == "+".into()).then_some(&row[2..]);
            }
            for [found, exact] in standing {
                assert_eq!(found.is_some(), exact.is_some(), "seed {seed}");
                let Some((found, exact)) = found.zip(exact) else { continue };
                for (place, size) in [(0, 0), (1, 2)] {
                    let off = (number(&found[place]) - number(&exact[place])).abs();
                    assert!(
                        off <= error * number(&exact[size]) + 1e-6,
                        "seed {seed}: {found:?}, {exact:?}"
                    );
                    is_ever_off |= off > 1e-3;
                }
            }
        }
        assert!(is_ever_off, "seed {seed} estimates nothing");
    }
}

#[test]
fn dgims_memory_grows_with_the_logarithm_of_the_window() {
    let bytes = [1000, 10_000, 100_000].map(|length| {
        // The slide spares the test a result for each row.
        let query = format!(
            "SELECT approx_count(*, 0.1) FROM t [RANGE {length} NANOSECONDS SLIDE 10 NANOSECONDS]"
        );
        let mut run = Run::new(&query, Mode::Continuous, 0);
        run.feed(&Vec::from_iter((0..length * 5 / 4).map(|time| reading(0, 1.0, time)))).unwrap();
        run.advance(length * 5 / 4 + 10).unwrap();
        run.graph.bytes()
    });
    // Each tenfold adds about ln(10) / 0.1 buckets of 24 bytes, in a buffer that doubles.
    assert!(bytes[0] < bytes[2] && bytes[2] < bytes[0] + 2 * 2 * 23 * 24, "{bytes:?}");
}

#[test]
fn an_infinity_leaves_a_dgim_sum_with_its_row() {
    let rows = [(1.0, 0), (f64::INFINITY, 1), (f64::NEG_INFINITY, 3), (2.0, 6)]
        .map(|(x, time)| reading(0, x, time));
    let [found, exact] = ["approx_sum", "sum"].map(|sum| {
        let query = format!("SELECT {sum}(x) FROM t [RANGE 4 NANOSECONDS]");
        format!("{:?}", Run::new(&query, Mode::Continuous, 0).finish(&rows))
    });
    assert_eq!(found, exact);
}

const MERGEABLE: &str =
    "approx_count_distinct(x), approx_percentile(x, 0.9), reservoir_sample(x, 20),
    kernel_density(x, 512), wavelet_density(x, 512)";

#[test]
fn synopses_depend_on_no_order_batch_or_replay() {
    for seed in 0..3 {
        let rows = readings(4000, -1.0, seed);
        let windows = "FROM HOP(t, ts, '1us', '3us') GROUP BY k, window_end";
        assert!(answer(&format!("SELECT k, {MERGEABLE} {windows}"), &rows, seed).len() > 10);
        let many =
            "SELECT heavy_hitters(round(x, 3), 3) FROM TUMBLE(t, ts, '4us') GROUP BY window_end";
        assert!(answer(many, &rows, seed).len() > 2);
    }
}

#[test]
fn partials_from_three_nodes_give_the_answer_of_the_rows() {
    let query = format!("SELECT {MERGEABLE} FROM TUMBLE(t, ts, '1s') GROUP BY window_end");
    for count in [1, 50, 9000] {
        let (rows, mut run) = (readings(count, -1.0, 1), Run::new(&query, Mode::Continuous, 0));
        let table = run.program.sources()[0].table.clone();
        let sent = run.program.summary().expect("they all merge").encode();
        let summary = Arc::new(Summary::decode(&sent, table.clone()).expect("it is sound"));
        for part in rows.chunks(count.div_ceil(3)).rev() {
            let (mut batch, mut summariser) =
                (BatchBuilder::new(table.types()), Summariser::new(&summary));
            part.iter().for_each(|row| batch.push(row).unwrap());
            summariser.add(&batch.finish().project(&summary.columns())).unwrap();
            let bytes = summariser.take().encode();
            assert!(bytes.len() < 20_000, "{} bytes", bytes.len());
            run.graph.push_partials(&Partials::decode(&bytes, &summary).unwrap()).unwrap();

            // Damage is refused or gives some answer.
            for place in (0..bytes.len()).step_by(1 + bytes.len() / 150) {
                let mut damaged = bytes.clone();
                damaged[place] ^= run.random.random_range(1..=255);
                let mut graph = Graph::new(&run.program, 1 << 28);
                if let Ok(partials) = Partials::decode(&damaged, &summary) {
                    _ = graph.push_partials(&partials).and_then(|()| graph.finish());
                }
            }
        }
        assert_eq!(run.finish(&[]), Run::new(&query, Mode::Continuous, 0).finish(&rows));
    }
}

#[test]
fn many_values_fit_in_the_stated_memory_and_error() {
    let query = "SELECT approx_count_distinct(x), approx_percentile(x, 0.5), heavy_hitters(floor(1e4 / x), 1),
        kernel_density(x) FROM TUMBLE(t, ts, '1s') GROUP BY window_end";
    let mut run = Run::new(query, Mode::Continuous, 0);
    run.feed(&Vec::from_iter((1..=100_000).map(|n| reading(0, n as f64, n)))).unwrap();
    assert!(run.peak_bytes < 120 << 10, "{} bytes", run.peak_bytes);
    let (_, row) = &run.finish(&[])[0];
    assert!(
        (number(&row[0]) / 1e5 - 1.0).abs() < 3.0 * 0.0081
            && (number(&row[1]) / 5e4 - 1.0).abs() <= 0.01
    );
    assert_eq!(row[2], r#"[{"value":0.0,"count":90000,"at_most":90000}]"#.into());
}

#[test]
fn a_sliding_window_gets_the_exact_answer_or_a_refusal() {
    let rows = readings(300, -1.0, 0);
    let [found, exact] = [
        "approx_count_distinct(x), approx_percentile(x, 1), approx_sum(x)",
        "count(DISTINCT x), max(x), sum(x)",
    ]
    .map(|calls| {
        Run::new(&format!("SELECT {calls} FROM t [ROWS 20]"), Mode::Continuous, 0).finish(&rows)
    });
    assert_eq!(found, exact);
    for (call, message) in [
        ("kernel_density(x) FROM t [ROWS 5]", "use HOP or TUMBLE"),
        ("kernel_density(x, 10) FROM t", "the memory in bytes is a constant from 256 to 65536"),
        ("heavy_hitters(x) FROM t", "write heavy_hitters(value, count)"),
        ("approx_sum(x, 2) FROM t", "the error is a constant from 0.0001 to 0.5"),
        ("approx_percentile(x, k) FROM t", "the fraction is a constant"),
    ] {
        let error = compile(&format!("SELECT {call}"), Mode::Continuous).err().unwrap_or_default();
        assert!(error.contains(message), "{call}: {error}");
    }
}

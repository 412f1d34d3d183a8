//! A join defers the rows of large batches, which must not show.

use super::*;

#[test]
fn a_join_gives_the_same_rows_in_large_batches_as_in_small_ones() {
    let mut random = StdRng::seed_from_u64(0);
    let row = |n: i64| {
        let x = random.random_bool(0.95).then(|| f64::from(random.random_range(0..400)));
        let k = random.random_range(0..40_i64);
        [k.into(), x.into(), Value::Null, Value::Null, Value::Null, at(n / 2 * MILLISECOND)]
    };
    let rows = Vec::from_iter((0..6000).map(row));
    let near = |time| format!("b.ts BETWEEN a.ts - INTERVAL '{time}' AND a.ts");
    for (join, on) in [
        ("JOIN", format!("a.x = b.x AND b.k = 0 AND {}", near("1s"))),
        ("JOIN", format!("a.x = b.x AND a.k = 0 AND {}", near("2s"))),
        ("JOIN", format!("a.k = b.k AND {}", near("10ms"))),
        ("LEFT JOIN", format!("a.x = b.x AND a.k < b.k AND {}", near("100ms"))),
        ("JOIN", format!("a.k = 1 AND {}", near("5ms"))),
    ] {
        let query = format!("SELECT a.ts, a.k, b.ts, b.k, b.x FROM t a {join} t b ON {on}");
        let small = Run::new(&query, Mode::Continuous, 0).finish(&rows);
        assert!(small.len() > 100, "{query}");
        for seed in 1..4 {
            let large = Run { batch_rows: 1..900, ..Run::new(&query, Mode::Continuous, seed) };
            assert!(large.finish(&rows) == small, "seed {seed}: {query}");
        }
    }
}

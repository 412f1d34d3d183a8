//! `REWINDOW`, `SYNC` and `SAMPLES` against a list of all the samples.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use streamgrid_model::SigSeg;

use super::*;

/// Sample `n` of a channel has the value `n`, and comes `n` periods after the epoch.
struct Recording {
    rate: i64,
    rows: Vec<Row>,
    /// The numbers of each channel's samples.
    present: BTreeMap<i64, BTreeSet<i64>>,
}

fn segment(k: i64, start: i64, rate: f64, numbers: Range<i64>) -> Row {
    let samples = Vec::from_iter(numbers.map(|n| n as f64));
    let signal = SigSeg::new(Timestamp::from_nanos(start), rate, samples).expect("it is sound");
    [k.into(), Value::Null, signal.into(), Value::Null, Value::Null, at(start)]
}

impl Recording {
    /// Three channels around the epoch, in segments of any length, with gaps and overlaps.
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let rate = [1000, 3000, 4500][seed as usize % 3];
        let mut recording = Self { rate, rows: Vec::new(), present: BTreeMap::new() };
        for k in 0..3 {
            let mut next = -rate / 5 + random.random_range(0..9);
            while next < rate / 2 {
                let numbers = next..next + random.random_range(4..60);
                recording.rows.push(segment(k, recording.time(next), rate as f64, numbers.clone()));
                recording.present.entry(k).or_default().extend(numbers.clone());
                next = numbers.end + [0, 0, 0, 0, 0, 0, -3, 1, 30][random.random_range(0..9)];
            }
        }
        recording.rows.sort_by_key(|row| nanos(&row[5]));
        recording
    }

    fn time(&self, number: i64) -> i64 {
        (number as f64 * 1e9 / self.rate as f64).round() as i64
    }

    fn numbers(&self, millis: Range<i64>) -> Range<i64> {
        let first = |millis: i64| -(-millis * self.rate).div_euclid(1000);
        first(millis.start)..first(millis.end)
    }

    /// `None` if the channel has none of these samples, and NULL if it lacks some.
    fn cut(&self, k: i64, numbers: Range<i64>) -> Option<String> {
        match self.present[&k].range(numbers.clone()).count() {
            0 => None,
            some if some < numbers.clone().count() => Some("NULL".into()),
            _ => Some(format!("{:?}", Vec::from_iter(numbers))),
        }
    }

    /// Like [`Self::cut`]. Each sample must be at its time.
    fn show(&self, value: &Value<'_>) -> String {
        let Value::Signal(signal) = value else { return value.to_string() };
        let numbers = Vec::from_iter(signal.samples().map(|x| x as i64));
        assert!((signal.start().as_nanos() - self.time(numbers[0])).abs() <= 1);
        format!("{numbers:?}")
    }
}

#[test]
fn windows_have_their_samples_and_are_null_across_a_gap() {
    for seed in 0..12 {
        let recording = Recording::new(seed);
        let (slide, size) = [(5, 20), (7, 7), (30, 10), (4, 50)][seed as usize % 4];
        for unit in ["MILLISECONDS", "SAMPLES"] {
            let query =
                format!("SELECT k, s FROM REWINDOW(t, ts, s, {slide} {unit}, {size} {unit})");
            let found = answer(&query, &recording.rows, seed);
            let mut found = Vec::from_iter(
                found.iter().map(|it| format!("{} {}", it[0], recording.show(&it[1]))),
            );
            let windows = (-400..800).map(|it| it * slide..it * slide + size);
            let windows =
                windows.map(|it| if unit == "SAMPLES" { it } else { recording.numbers(it) });
            let cuts = windows.flat_map(|it| (0..3).map(move |k| (k, it.clone())));
            let mut wanted = Vec::from_iter(
                cuts.filter_map(|(k, it)| Some(format!("{k} {}", recording.cut(k, it)?))),
            );
            found.sort();
            wanted.sort();
            assert_eq!(found, wanted, "seed {seed}: {query}");
        }
    }
}

#[test]
fn a_window_shares_its_samples_and_is_null_across_a_change_of_rate() {
    let rows = [segment(0, 0, 1000.0, 0..30), segment(0, 30 * MILLISECOND, 2000.0, 0..60)];
    let query =
        "SELECT s FROM REWINDOW(t, ts, s, '10ms', '20ms') WHERE window_start >= '1970-01-01'";
    let results = Run::new(query, Mode::Continuous, 0).finish(&rows);
    let signal =
        |value: &Value<'_>| if let Value::Signal(it) = value { Some(it.clone()) } else { None };
    let windows = Vec::from_iter(results.iter().map(|(_, row)| signal(&row[0])));
    let lengths = Vec::from_iter(windows.iter().map(|it| it.as_ref().map(SigSeg::len)));
    assert_eq!(lengths, [Some(20), Some(20), None, Some(40), Some(40), None]);
    let address = |it: &Option<SigSeg>, index: usize| {
        it.as_ref().map(|it| it.materialise()[index..].as_ptr())
    };
    assert_eq!(address(&windows[1], 0), address(&signal(&rows[0][2]), 10));
}

#[test]
fn stamps_that_jitter_make_no_gap_and_lose_no_sample() {
    let jitter = |n: i64| [0, 200_000, -200_000, 100_000, -100_000][n as usize % 5];
    let rows = Vec::from_iter(
        (0..20).map(|n| segment(0, 10 * n * MILLISECOND + jitter(n), 1000.0, 10 * n..10 * n + 10)),
    );
    let windows = answer("SELECT s FROM REWINDOW(t, ts, s, '10ms')", &rows, 0);
    let samples = windows.iter().flat_map(|row| match &row[0] {
        Value::Signal(signal) => Vec::from_iter(signal.samples()),
        other => panic!("a window is {other}"),
    });
    assert!(samples.eq((0..200).map(f64::from)));
}

#[test]
fn slips_of_under_half_a_sample_do_not_add_up() {
    let rows = (0..30).map(|n| segment(0, n * 10 * MILLISECOND, 1000.0, 0..10));
    let query = "SELECT signal_length(d) FROM REWINDOW((SELECT ts, decimate(s, 4) AS d FROM t)
        PARTITION BY (), ts, d, '100ms')";
    let lengths = answer(query, &Vec::from_iter(rows), 0).concat();
    assert_eq!(lengths.len(), 3);
    assert!(lengths.iter().all(|it| matches!(it, Value::BigInt(25 | 26))), "{lengths:?}");
}

#[test]
fn windows_between_the_samples_of_a_slow_signal_are_passed_over() {
    let rows = [segment(0, 0, 1e-6, 0..4)];
    let query = "SELECT signal_length(s) FROM REWINDOW(t, ts, s, '1ms')";
    let results = Run::new(query, Mode::Continuous, 0).finish(&rows);
    assert_eq!(Vec::from_iter(results.into_iter().flat_map(|it| it.1)), [1; 4].map(Value::BigInt));
}

#[test]
fn the_mean_is_no_peak_and_few_values_have_a_density_where_they_lie() {
    let row = |n: i64| {
        let mut row = segment(0, n * MILLISECOND, 1.0, 0..1);
        row[1] = [1000.0, 1001.0, 1000.0, 999.0][n as usize % 4].into();
        row
    };
    let query =
        "SELECT peak_frequency(to_signal(x, ts, 1000)), density_at(wavelet_density(x), 1000) > 0.1
        FROM TUMBLE(t, ts, '8ms') GROUP BY window_end";
    let results = Run::new(query, Mode::Continuous, 0).finish(&Vec::from_iter((0..8).map(row)));
    assert_eq!(results[0].1, [250.0.into(), true.into()]);
}

fn control(millis: Range<i64>, accept: bool) -> Row {
    let [start, end] = [millis.start, millis.end].map(|it| at(it * MILLISECOND));
    [9.into(), Value::Null, Value::Null, end, accept.into(), start]
}

const LANES: &str =
    "(SELECT * FROM t WHERE k = 0) (ts, s) AS a, (SELECT * FROM t WHERE k = 1) (ts, s) AS b";

#[test]
fn sync_gives_each_accepted_range_of_each_lane() {
    for seed in 0..12 {
        let (mut recording, mut random) = (Recording::new(seed), StdRng::seed_from_u64(seed));
        let ranges = (-30..60)
            .map(|it| (it * 9..it * 9 + random.random_range(3..30), random.random_bool(0.6)));
        let ranges = Vec::from_iter(ranges);
        recording.rows.extend(ranges.iter().map(|(range, accept)| control(range.clone(), *accept)));
        recording.rows.sort_by_key(|row| nanos(&row[5]));
        let query = format!(
            "SELECT ts, a, b FROM SYNC((SELECT * FROM t WHERE k = 9) (ts, until, accept), {LANES}, '25ms')"
        );
        let mut found = answer(&query, &recording.rows, seed);
        found.sort_by_key(|row| nanos(&row[0]));

        let wanted = ranges.iter().filter(|(_, accept)| *accept).map(|(range, _)| {
            let fits = |it: &Range<i64>| it.end - it.start <= 25;
            let is_gone = ranges.iter().any(|(it, accept)| {
                !accept && fits(it) && it.end < range.end && it.start > range.start
            });
            let cut = |k| {
                recording
                    .cut(k, recording.numbers(range.clone()))
                    .filter(|_| fits(range) && !is_gone)
            };
            [0, 1].map(|k| cut(k).unwrap_or("NULL".into()))
        });
        let found = found.iter().map(|row| [1, 2].map(|it| recording.show(&row[it])));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(wanted), "seed {seed}");
    }
}

#[test]
fn a_detector_drives_sync_for_each_key_and_its_results_close_windows() {
    let query = "WITH detector AS (SELECT k, window_start, window_end, peak(s) % 3 < 1 AS loud FROM REWINDOW(t, ts, s, '10ms')),
        clips AS (SELECT k, window_start AS began, t FROM SYNC(detector (window_start, window_end, loud) PARTITION BY k, t (ts, s), '20ms'))
        SELECT k, count(*), count(t), max(peak(t) % 3) FROM TUMBLE(clips, began, '50ms') GROUP BY k, window_end";
    for seed in 0..6 {
        let found = answer(query, &Recording::new(seed).rows, seed);
        assert!(
            found.len() > 10 && found.iter().all(|row| row[1] == row[2] && row[3] == 0.0.into())
        );
    }
}

#[test]
fn sync_keeps_no_more_than_its_longest_range_and_less_after_a_discard() {
    let segments =
        (0..3000).flat_map(|n| [0, 1].map(|k| segment(k, n * 10 * MILLISECOND, 1e5, 0..1000)));
    let mut rows = Vec::from_iter(segments);
    let peak = |rows: &[Row]| {
        let query = format!(
            "SELECT a FROM SYNC((SELECT * FROM t WHERE k = 9) (ts, until, accept), {LANES}, '2s')"
        );
        let mut run = Run::new(&query, Mode::Continuous, 0);
        run.feed(rows).unwrap();
        run.peak_bytes as f64 / (2.0 * 8e5)
    };
    let seconds = peak(&rows);
    assert!((2.0..2.6).contains(&seconds), "{seconds}");
    rows.extend((0..300).map(|n| control(100 * n..100 * n + 100, false)));
    rows.sort_by_key(|row| nanos(&row[5]));
    assert!(peak(&rows) < 0.5);
}

#[test]
fn samples_become_rows_and_rows_the_same_signals() {
    let direct = "SELECT k, s FROM REWINDOW(t, ts, s, '20ms') WHERE s IS NOT NULL";
    let round = "SELECT k, to_signal(sample_value, sample_time, 1000) AS again
        FROM TUMBLE((SELECT DISTINCT k, sample_time, sample_value FROM SAMPLES(t, ts, s)), sample_time, '20ms')
        GROUP BY k, window_start";
    let rows = Recording::new(0).rows;
    let mut again = answer(round, &rows, 0);
    assert!(again.iter().any(|row| row[1] == Value::Null), "no gap shows");
    again.retain(|row| matches!(&row[1], Value::Signal(it) if it.len() == 20));
    assert_eq!(sorted(&again), sorted(&answer(direct, &rows, 0)));
}

#[test]
fn signals_pass_through_operators_that_keep_rows() {
    let rows = Recording::new(1).rows;
    let kept = "SELECT a.k, last(b.s) FROM TUMBLE(t, ts, '10ms') a JOIN t b ON a.k = b.k AND a.ts = b.ts GROUP BY a.k, a.ts, window_end";
    let wanted = Vec::from_iter(rows.iter().map(|row| vec![row[0].clone(), row[2].clone()]));
    assert_eq!(sorted(&answer(kept, &rows, 0)), sorted(&wanted));
}

#[test]
fn a_late_segment_is_counted_and_one_before_its_time_is_an_error() {
    let mut run = Run::new("SELECT s FROM REWINDOW(t, ts, s, '10ms')", Mode::Continuous, 0);
    run.advance(15 * MILLISECOND).unwrap();
    run.feed(&[segment(0, 0, 1000.0, 0..20)]).unwrap();
    run.advance(50 * MILLISECOND).unwrap();
    assert_eq!((run.results.len(), run.graph.take_late().missed), (1, 1));
    let mut row = segment(0, 60 * MILLISECOND, 1000.0, 0..20);
    row[5] = at(80 * MILLISECOND);
    assert!(run.feed(&[row]).unwrap_err().to_string().contains("before its row's time"));
}

#[test]
fn what_makes_no_sense_of_a_signal_is_refused() {
    for (query, message) in [
        ("SELECT s = s FROM t", "signals cannot be compared"),
        ("SELECT max(s) FROM t", "signals cannot be compared"),
        ("SELECT approx_count_distinct(s) FROM t", "signals cannot be compared"),
        ("SELECT CAST(s AS TEXT) FROM t", "cannot cast SIGNAL"),
        ("SELECT 1 FROM t a JOIN t b USING (s)", "cannot compare SIGNAL"),
        ("SELECT fir(s, 'a') FROM t", "the taps are"),
        ("SELECT 1 FROM REWINDOW(t, s, '1s')", "a time column and a signal column"),
        ("SELECT 1 FROM REWINDOW(REWINDOW(t, ts, s, '1s'), ts, s, '1s')", "in another"),
        ("SELECT 1 FROM REWINDOW(t, ts, x, '1s')", "not a SIGNAL"),
        ("SELECT 1 FROM REWINDOW(t, until, s, '1s')", "does not follow event time"),
        ("SELECT 1 FROM REWINDOW(t, ts, s, '1s', 8 SAMPLES)", "both in SAMPLES"),
        ("SELECT 1 FROM REWINDOW(t, ts, s, '1us', '1s')", "at most 10000 windows"),
        (
            "SELECT 1 FROM REWINDOW((SELECT * FROM t [NOW]) PARTITION BY k, ts, s, '1s')",
            "taken back",
        ),
        ("SELECT 1 FROM SYNC(t (ts, until), t (ts, s), t (ts, s))", "two signals are called"),
        ("SELECT 1 FROM SYNC(t (until, until), t (ts, s))", "does not follow event time"),
    ] {
        let error = compile(query, Mode::Continuous).err().unwrap_or_default();
        assert!(error.contains(message), "{query}: {error}");
    }
}

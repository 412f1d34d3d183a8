//! Rows at a steady rate, and how long each took. The Zenoh peer has this file too.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

/// 10,000 rows a second.
const INTERVAL: Duration = Duration::from_micros(100);

/// Gives each row's number when it is due. It blocks its thread, whose timer is finer than a runtime's.
pub(crate) fn ticks(rows: u64) -> impl Iterator<Item = u64> {
    let start = Instant::now();
    let due = move |n: u64| start + INTERVAL * n as u32;
    (0..rows).inspect(move |&n| sleep(due(n).saturating_duration_since(Instant::now())))
}

/// The median and the 99th percentile in microseconds, without the first tenth of the rows.
pub(crate) fn percentiles(sent: &[Instant], received: &[Instant]) -> [f64; 2] {
    let warm = sent.iter().zip(received).skip(sent.len() / 10);
    let mut delays = Vec::from_iter(warm.map(|(sent, received)| received.duration_since(*sent)));
    delays.sort_unstable();
    [50, 99].map(|percent| delays[delays.len() * percent / 100].as_secs_f64() * 1e6)
}

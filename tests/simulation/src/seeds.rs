//! Running many seeds, or one with its logs.

use std::{
    fmt,
    io::{self, Write},
    panic,
    sync::mpsc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use tracing_subscriber::{EnvFilter, fmt::format::Writer};

use crate::{history::Counts, number, process, run::Outcome};

/// What plays one seed.
pub(crate) type Scenario = fn(u64) -> Outcome;

/// A task that never waits stops the simulated clock, so only the real one can tell.
const WATCHDOG: Duration = Duration::from_mins(5);

/// Runs the seeds on `JOBS` threads, fails if any does, and returns what occurred in them.
pub(crate) fn check(run: Scenario, seeds: &[u64]) -> Counts {
    let cores = thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let (queue, total) = (Mutex::new(seeds.iter()), Mutex::new((Counts::new(), Vec::new())));
    let next = || queue.lock().next().copied();
    let work = || {
        while let Some(seed) = next() {
            let (counts, failure) = watch(run, seed);
            let (sums, failed) = &mut *total.lock();
            counts.into_iter().for_each(|(what, count)| *sums.entry(what).or_default() += count);
            if let Some(failure) = failure {
                println!("SEED={seed} fails: {failure}");
                failed.push(seed);
            }
        }
    };
    thread::scope(|scope| (0..number("JOBS").unwrap_or(cores)).for_each(|_| _ = scope.spawn(work)));
    let (counts, failed) = total.into_inner();
    assert!(failed.is_empty(), "{} of {} seeds fail: {failed:?}", failed.len(), seeds.len());
    counts
}

fn watch(run: Scenario, seed: u64) -> (Counts, Option<String>) {
    let (sender, outcome) = mpsc::sync_channel(1);
    thread::spawn(move || sender.send(panic::catch_unwind(|| run(seed))));
    match outcome.recv_timeout(WATCHDOG) {
        Ok(Ok(outcome)) => (outcome.counts, outcome.failure),
        Ok(Err(_)) => (Counts::new(), Some("it panicked".into())),
        Err(_) => {
            // The test's own output is captured, and would be lost.
            _ = writeln!(io::stderr(), "SEED={seed} fails: it does not end");
            std::process::exit(1)
        }
    }
}

/// Runs a seed with the logs of all its processes, as `RUST_LOG` selects them.
pub(crate) fn replay(run: Scenario, seed: u64) {
    let stamp: fn(&mut Writer<'_>) -> fmt::Result = |out| write!(out, "{}", process::stamp());
    let filter = EnvFilter::try_from_default_env();
    tracing_subscriber::fmt()
        .with_env_filter(filter.unwrap_or_else(|_| "streamgrid=debug,simulation=debug".into()))
        .with_timer(stamp)
        .with_target(false)
        .with_ansi(false)
        .with_test_writer()
        .try_init()
        .ok();
    if let Some(failure) = run(seed).failure {
        panic!("SEED={seed} fails: {failure}");
    }
}

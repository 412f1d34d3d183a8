//! A stream with partitions, against the same query on one node.
//!
//! Rows flow all through a storm of joins, stops and faults, so each comes in the middle of some window. The
//! stream's readers must get just what those of the plain stream do, and no notice but of delays.

mod apps;
mod storm;

use std::{cell::RefCell, collections::BTreeMap, hash::Hasher, rc::Rc};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use streamgrid_stream::Ambient;

use crate::{
    grid::Grid,
    history::History,
    network::Network,
    process::{self, Machine, Millis, REGISTRY, Surroundings, now},
    run::Outcome,
};
use apps::Apps;
use storm::Storm;

/// Until this time there are new faults and rows.
const STORM: Millis = 30_000;

/// How long the grid may then take to settle.
const SETTLING: Millis = 60_000;

/// The node of the input, the plain stream and the readers. It never loses its disk.
const SOURCE: Machine = REGISTRY + 1;

const MACHINES: usize = 8;

/// What the applications have seen.
#[derive(Default)]
struct Seen {
    /// By reader.
    rows: BTreeMap<String, Vec<String>>,
    /// As `SHOW PARTITIONS` last had them, and when that was asked.
    partitions: (Millis, Vec<Shown>),
    /// The agents that have sent all their rows.
    finished: usize,
    /// Set once the live readers are done, for others to read what is stored.
    is_over: bool,
}

struct Shown {
    node: String,
    state: String,
    has_standby: bool,
    moves: u64,
}

impl Seen {
    /// Whether every partition has been seen to have two whole copies since this time.
    fn is_safe(&self, since: Millis) -> bool {
        let (asked, partitions) = &self.partitions;
        *asked > since && !partitions.is_empty() && partitions.iter().all(|it| it.has_standby)
    }

    fn agree(&self, reader: &str, reference: &str) -> Result<(), String> {
        let [found, wanted] = [reader, reference].map(|name| {
            let mut rows = self.rows.get(name).cloned().unwrap_or_default();
            rows.sort();
            rows
        });
        if found == wanted && !wanted.is_empty() {
            return Ok(());
        }
        let same = found.iter().zip(&wanted).take_while(|(a, b)| a == b).count();
        let [found, wanted] = [found, wanted].map(|rows| (rows.len(), rows.get(same).cloned()));
        Err(format!("{reader} has {found:?}, where {reference} has {wanted:?}"))
    }

    fn is_settled(&self, since: Millis) -> Result<(), String> {
        self.agree("split", "single")?;
        self.agree("windows over split", "windows over single")?;
        let is_running = self.partitions.1.iter().all(|it| it.state == "running");
        match self.finished == apps::AGENTS && self.is_safe(since) && is_running {
            true => Ok(()),
            false => Err("some partition does not run, or lacks its second copy".into()),
        }
    }
}

pub(crate) fn run(seed: u64) -> Outcome {
    let mut random = StdRng::seed_from_u64(seed);
    let first = random.random_range(2..=3);
    let mut fork = || StdRng::from_rng(&mut random);
    let (history, seen) = (Rc::<RefCell<History>>::default(), Rc::<RefCell<Seen>>::default());
    let network = Network::new(seed);
    process::take_panic();
    process::set_time(0);
    Surroundings { random: fork(), issued: Rc::default() }.install();
    streamgrid_proto::network::install(Rc::new(network.clone()));

    let mut grid = Grid::new(MACHINES, network, history.clone()).without_scans();
    let mut storm = Storm::begin(fork(), &mut grid, first);
    grid.start_apps(
        Apps { random: fork(), history: history.clone(), seen: seen.clone() }.run(first),
    );
    let failure = play(&mut grid, &mut storm, &seen).err();

    let (mut history, seen) = (history.take(), seen.take());
    history.count("flux: partition moved", seen.partitions.1.iter().map(|it| it.moves).sum());
    history.count("flux: rows compared", seen.rows.get("split").map_or(0, Vec::len) as u64);
    Outcome { counts: history.counts, trace: history.trace.finish(), failure }
}

fn play(grid: &mut Grid, storm: &mut Storm, seen: &RefCell<Seen>) -> Result<(), String> {
    let mut unsettled = 0;
    loop {
        storm.blow(grid, &seen.borrow());
        grid.step();
        if let Some(failure) = process::take_panic().or(grid.history.borrow_mut().failure.take()) {
            return Err(failure);
        }
        if now() < STORM || !now().is_multiple_of(500) {
            continue;
        }
        let mut seen = seen.borrow_mut();
        let mut verdict = seen.is_settled(storm.calm_since());
        unsettled = if verdict.is_ok() { unsettled.max(STORM) } else { now() };
        seen.is_over |= now() >= unsettled + 2000;
        for reader in ["a query", "split from earliest"] {
            verdict = verdict.and_then(|()| seen.agree(reader, "single"));
        }
        if verdict.is_ok() || now() > STORM + SETTLING {
            return verdict;
        }
    }
}

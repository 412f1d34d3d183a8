//! One seed, from the first start to the verdict.

use std::{cell::RefCell, collections::BTreeSet, hash::Hasher, rc::Rc};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use streamgrid_stream::Ambient;

use crate::{
    apps::{App, STORM},
    check,
    faults::{Faults, LONGEST_FAULT},
    grid::Grid,
    history::{Counts, History},
    network::Network,
    process::{self, Millis, REGISTRY, Surroundings, now},
};

/// How long a grid may take to settle once the last fault has healed.
const SETTLING: Millis = 45_000;

/// How long it then has to stay settled.
const STEADY: Millis = 2000;

pub(crate) struct Outcome {
    pub(crate) counts: Counts,
    /// A hash of all that the applications did and saw, and of when.
    pub(crate) trace: u64,
    pub(crate) failure: Option<String>,
}

pub(crate) fn run(seed: u64) -> Outcome {
    let mut random = StdRng::seed_from_u64(seed);
    let (machines, expires) = (random.random_range(4..=6), random.random_bool(0.4));
    let mut fork = || StdRng::from_rng(&mut random);
    let busy = BTreeSet::from(["setup".into()]);
    let history = Rc::new(RefCell::new(History { expires, busy, ..History::default() }));
    let network = Network::new(seed);
    process::take_panic();
    process::set_time(0);
    Surroundings { random: fork(), issued: history.borrow().issued.clone() }.install();
    streamgrid_proto::network::install(Rc::new(network.clone()));

    let mut grid = Grid::new(machines, network, history.clone());
    let mut faults = Faults::draw(fork());
    (REGISTRY..machines).for_each(|machine| faults.start(&mut grid, machine));
    grid.start_apps(App { random: fork(), history: history.clone(), machines }.run());
    let failure = play(&mut grid, &mut faults).err();

    let mut history = history.take();
    history.count("run: may lose nothing", (!expires && history.wipes.is_empty()).into());
    history.count("run: simulated seconds", now() / 1000);
    check::count(&mut history, &grid.disks);
    Outcome { counts: history.counts, trace: history.trace.finish(), failure }
}

fn play(grid: &mut Grid, faults: &mut Faults) -> Result<(), String> {
    let (mut healed, mut unsettled) = (0, 0);
    loop {
        faults.heal(grid);
        if now() < STORM {
            faults.strike(grid);
        }
        if now() < STORM || !faults.are_healed() {
            (healed, unsettled) = (now(), now());
        }
        grid.step();
        if let Some(failure) = process::take_panic().or(grid.history.borrow_mut().failure.take()) {
            return Err(failure);
        }
        if now().is_multiple_of(1000) && now() > healed + 1000 {
            let history = grid.history.borrow();
            let settled = check::settled(&history, &grid.disks);
            match settled.and_then(|()| check::exact(&history, &grid.disks)) {
                Ok(()) if now() >= unsettled + STEADY + 1000 => return Ok(()),
                Ok(()) => {}
                Err(failure) if now() > healed + SETTLING => return Err(failure),
                Err(_) => unsettled = now(),
            }
        }
        if now() > STORM + LONGEST_FAULT + SETTLING && !faults.are_healed() {
            return Err("a server does not stop, or its producers cannot be removed".into());
        }
    }
}

//! Nodes that join, leave and fail under a stream with partitions.

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

use super::{MACHINES, SOURCE, STORM, Seen};
use crate::{
    faults::{around, cut},
    grid::Grid,
    process::{APPS, Machine, Millis, REGISTRY, name, now},
};

enum Cure {
    Unblock(Vec<(Machine, Machine)>),
    Thaw,
    /// Waits for the process to exit.
    Restart,
}

pub(super) struct Storm {
    random: StdRng,
    next: Millis,
    /// The machines that have yet to join.
    spare: Vec<Machine>,
    /// Each with the time when it is due.
    cures: Vec<(Millis, Machine, Cure)>,
    /// When the last fault began or healed.
    troubled: Millis,
    /// Whether a node is to be lost before anything else happens.
    owes_loss: bool,
}

impl Storm {
    /// Starts the registry and so many nodes.
    pub(super) fn begin(random: StdRng, grid: &mut Grid, nodes: usize) -> Self {
        let spare = (SOURCE + nodes..MACHINES).rev().collect();
        let mut storm =
            Self { random, next: 3000, spare, cures: vec![], troubled: 0, owes_loss: false };
        (REGISTRY..SOURCE + nodes).for_each(|machine| storm.start(grid, machine));
        storm
    }

    /// Since when the registry can have known all that the faults have done.
    pub(super) fn calm_since(&self) -> Millis {
        if self.cures.is_empty() { self.troubled + 1000 } else { Millis::MAX }
    }

    /// Heals what is due to heal, and causes what is due to happen.
    pub(super) fn blow(&mut self, grid: &mut Grid, seen: &Seen) {
        let due = self.cures.extract_if(.., |(due, machine, cure)| {
            *due <= now() && !(matches!(cure, Cure::Restart) && grid.is_running(*machine))
        });
        for (_, machine, cure) in Vec::from_iter(due) {
            self.troubled = now();
            match cure {
                Cure::Unblock(paths) => cut(grid, &paths, -1),
                Cure::Thaw => grid.slots[machine].frozen = false,
                Cure::Restart => self.start(grid, machine),
            }
        }
        if !(self.next..STORM).contains(&now()) || seen.rows.is_empty() {
            return;
        }
        // Only one copy at a time may be lost, but anything may follow at once.
        if self.owes_loss {
            if !seen.is_safe(self.calm_since()) {
                return;
            }
            (self.owes_loss, self.troubled) = (false, now());
            self.lose(grid, seen);
        } else {
            // Every run has a join, and then a loss.
            match self.random.random_range(0..5) {
                _ if self.troubled == 0 => {
                    self.join(grid);
                    self.owes_loss = true;
                }
                0 => self.join(grid),
                1 => self.owes_loss = true,
                _ => self.disturb(grid),
            }
        }
        let longest = [100, 600, 4000, 6000][self.random.random_range(0..4)];
        self.next = now() + self.random.random_range(0..longest);
    }

    fn start(&mut self, grid: &mut Grid, machine: Machine) {
        grid.start(machine, self.random.random_range(0..3000));
    }

    fn join(&mut self, grid: &mut Grid) {
        if let Some(machine) = self.spare.pop() {
            self.start(grid, machine);
            note(grid, "node joined", machine);
            // So that some moves are cut short.
            self.owes_loss = self.random.random();
        }
    }

    /// Kills an owner with its disk, if there is one besides the source.
    fn lose(&mut self, grid: &mut Grid, seen: &Seen) {
        let is_owner =
            |machine: &Machine| seen.partitions.1.iter().any(|it| it.node == name(*machine));
        let running = Vec::from_iter((SOURCE + 1..MACHINES).filter(|&it| grid.is_running(it)));
        let owners = Vec::from_iter(running.iter().copied().filter(is_owner));
        let Some(&machine) = owners.choose(&mut self.random) else { return };
        grid.kill(machine);
        if self.random.random_bool(0.3) || (running.len() == 1 && self.spare.is_empty()) {
            grid.wipe(machine, false);
            self.cures.push((now() + self.random.random_range(0..3000), machine, Cure::Restart));
            return note(grid, "owner killed, and back without its disk", machine);
        }
        if self.random.random() {
            grid.network.0.lock().lose_packets(machine);
            cut(grid, &around(grid, machine, APPS), 1);
        }
        // Until its lease has ended, the registry takes its copies for whole.
        self.cures.push((now() + 6000, machine, Cure::Unblock(Vec::new())));
        note(grid, "owner killed for good", machine);
        if running.len() == 1 {
            self.join(grid);
        }
    }

    /// Causes a fault that loses nothing.
    fn disturb(&mut self, grid: &mut Grid) {
        let is_well =
            |it: &Machine| grid.is_running(*it) && self.cures.iter().all(|cure| cure.1 != *it);
        let well = Vec::from_iter((REGISTRY..MACHINES).filter(is_well));
        let [Some(&machine), Some(&other)] = [(); 2].map(|()| well.choose(&mut self.random)) else {
            return;
        };
        let kinds = if machine == REGISTRY { 4 } else { 6 };
        let (what, cure) = match self.random.random_range(0..kinds) {
            0 => {
                grid.slots[machine].frozen = true;
                ("frozen", Cure::Thaw)
            }
            1 => {
                grid.terminate(machine);
                ("terminated", Cure::Restart)
            }
            2 => {
                grid.kill(machine);
                ("killed", Cure::Restart)
            }
            3 => ("cut off", Cure::Unblock(around(grid, machine, REGISTRY))),
            // It goes on as an owner, and its readers and its standby still reach it.
            4 => (
                "cut off from the registry",
                Cure::Unblock(vec![(REGISTRY, machine), (machine, REGISTRY)]),
            ),
            _ => ("cut off from one other", Cure::Unblock(vec![(other, machine)])),
        };
        if let Cure::Unblock(paths) = &cure {
            cut(grid, paths, 1);
        }
        note(
            grid,
            &format!("{} {what}", if machine == REGISTRY { "registry" } else { "node" }),
            machine,
        );
        let longest = [300, 3000, 9000, 12_000][self.random.random_range(0..4)];
        self.cures.push((now() + self.random.random_range(longest / 2..longest), machine, cure));
    }
}

fn note(grid: &Grid, what: &str, machine: Machine) {
    let mut history = grid.history.borrow_mut();
    history.note(format_args!("{what}: {}", name(machine)));
    history.count(&format!("flux: {what}"), 1);
}

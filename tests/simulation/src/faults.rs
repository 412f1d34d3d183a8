//! What goes wrong in a run, and how it heals.

use rand::{RngExt, rngs::StdRng};

use crate::{
    grid::Grid,
    history::Disturbance,
    process::{APPS, Machine, Millis, REGISTRY, name, now},
};

/// Clocks differ by less than this.
const SKEW: Millis = 5000;

/// Long enough for servers to drop silent connections, and for idle producers to leave.
pub(crate) const LONGEST_FAULT: Millis = 100_000;

/// How long after a fault a server may still count as out of reach: the time to notice a dead
/// connection, to attach and open legs again, and for which a subscriber waits for holders.
const RECOVERY: Millis = 12_000;

/// The same after a fault that is too brief to cost a lease.
const BRIEF_RECOVERY: Millis = 2000;

enum Cure {
    Unblock(Vec<(Machine, Machine)>),
    SpeedUp(Machine, Machine, Millis),
    Thaw(Machine),
    /// Waits for the process to exit. Until then, the paths are cut.
    Restart(Machine, Vec<(Machine, Machine)>),
}

pub(crate) struct Faults {
    random: StdRng,
    /// The most time between two faults.
    interval: Millis,
    next: Millis,
    /// The next fault waits for a node to store rows, and hits before they are acknowledged.
    ambush: bool,
    wipes: bool,
    skewed: bool,
    /// Each with the time when it is due, and its place among the disturbances.
    cures: Vec<(Millis, usize, Cure)>,
}

impl Faults {
    pub(crate) fn draw(mut random: StdRng) -> Self {
        Self {
            interval: [1500, 3000, 6000, 12_000][random.random_range(0..4)],
            next: random.random_range(500..5000),
            ambush: false,
            wipes: random.random_bool(0.4),
            skewed: random.random_bool(0.7),
            cures: Vec::new(),
            random,
        }
    }

    /// Each start has a new skew, so a machine's clock can go back.
    pub(crate) fn start(&mut self, grid: &mut Grid, machine: Machine) {
        let skew = if self.skewed { self.random.random_range(0..SKEW) } else { 0 };
        grid.history.borrow_mut().note(format_args!("{} starts, {skew} ms ahead", name(machine)));
        grid.start(machine, skew);
    }

    pub(crate) fn are_healed(&self) -> bool {
        self.cures.is_empty()
    }

    /// Heals what is due to heal.
    pub(crate) fn heal(&mut self, grid: &mut Grid) {
        let due = self.cures.extract_if(.., |(due, _, cure)| {
            let waits = |it| grid.is_running(it) || grid.history.borrow().to_remove.contains(&it);
            *due <= now() && !matches!(*cure, Cure::Restart(machine, _) if waits(machine))
        });
        for (_, disturbance, cure) in Vec::from_iter(due) {
            let lasted = now() - grid.history.borrow().disturbances[disturbance].from;
            let recovery = match cure {
                Cure::Unblock(_) | Cure::Thaw(_) if lasted < 1500 => BRIEF_RECOVERY,
                _ => RECOVERY,
            };
            grid.history.borrow_mut().disturbances[disturbance].until = now() + recovery;
            grid.history.borrow_mut().note(format_args!("fault {disturbance} is over"));
            match cure {
                Cure::Unblock(paths) => cut(grid, &paths, -1),
                Cure::SpeedUp(from, to, by) => grid.network.0.lock().paths[from][to].delay -= by,
                Cure::Thaw(machine) => grid.slots[machine].frozen = false,
                Cure::Restart(machine, paths) => {
                    cut(grid, &paths, -1);
                    self.tamper(grid, machine);
                    self.start(grid, machine);
                }
            }
        }
    }

    /// Causes a fault if one is due.
    pub(crate) fn strike(&mut self, grid: &mut Grid) {
        let victim = grid.slots.iter().position(|slot| slot.has_stored).filter(|_| self.ambush);
        if now() < self.next || (self.ambush && victim.is_none() && now() < self.next + 1000) {
            return;
        }
        self.ambush = self.random.random_bool(0.2);
        // Some come in quick succession, to hit a recovery.
        let interval = if self.random.random_bool(0.2) { 200 } else { self.interval };
        self.next = now() + self.random.random_range(0..interval);
        let machines = grid.slots.len();
        let a = victim.unwrap_or(self.random.random_range(REGISTRY..machines));
        let mut b = (a + self.random.random_range(1..machines)) % machines;
        if victim.is_some() {
            b = APPS;
            grid.network.0.lock().reset(a, b);
            self.record(grid, "acknowledgement lost", [a, b], Cure::Unblock(Vec::new()));
        }
        if self.wipes && self.random.random_bool(0.4) {
            grid.back_up(self.random.random_range(REGISTRY + 1..machines));
        }
        if self.random.random_bool(0.5) {
            self.hit_path(grid, a, b)
        } else {
            self.hit_server(grid, a)
        }
    }

    fn hit_path(&mut self, grid: &mut Grid, a: Machine, b: Machine) {
        let (a, b) = if self.random.random() { (a, b) } else { (b, a) };
        let (what, paths) = match self.random.random_range(0..6) {
            0 => {
                grid.network.0.lock().reset(a, b);
                return self.record(grid, "connections reset", [a, b], Cure::Unblock(Vec::new()));
            }
            1 => {
                let by = self.random.random_range(50..2500);
                grid.network.0.lock().paths[a][b].delay += by;
                return self.record(grid, "delay", [a, b], Cure::SpeedUp(a, b, by));
            }
            2 => ("one-way partition", vec![(a, b)]),
            3 => ("two-way partition", vec![(a, b), (b, a)]),
            // A site is cut off, and keeps its own agents and applications.
            _ => {
                let site = a.max(b);
                let paths = around(grid, site, REGISTRY);
                cut(grid, &paths, 1);
                return self.record(grid, "site cut off", [site; 2], Cure::Unblock(paths));
            }
        };
        cut(grid, &paths, 1);
        self.record(grid, what, [a, b], Cure::Unblock(paths));
    }

    fn hit_server(&mut self, grid: &mut Grid, machine: Machine) {
        let hit =
            |cure: &Cure| matches!(*cure, Cure::Thaw(it) | Cure::Restart(it, _) if it == machine);
        if self.cures.iter().any(|(_, _, cure)| hit(cure)) {
            return;
        }
        let (what, cure) = match self.random.random_range(0..6) {
            0 => {
                grid.slots[machine].frozen = true;
                ("frozen", Cure::Thaw(machine))
            }
            1 | 2 => {
                grid.terminate(machine);
                ("terminated", Cure::Restart(machine, Vec::new()))
            }
            3 => {
                grid.kill(machine);
                grid.network.0.lock().lose_packets(machine);
                let paths = around(grid, machine, APPS);
                cut(grid, &paths, 1);
                ("killed in silence", Cure::Restart(machine, paths))
            }
            4 if self.wipes && machine != REGISTRY && self.random.random() => {
                grid.kill(machine);
                grid.wipe(machine, false);
                let mut history = grid.history.borrow_mut();
                history.removals.push((machine, now()));
                history.to_remove.insert(machine);
                ("replaced, and its producers removed", Cure::Restart(machine, Vec::new()))
            }
            _ => {
                grid.kill(machine);
                ("killed", Cure::Restart(machine, Vec::new()))
            }
        };
        let role = if machine == REGISTRY { "registry" } else { "node" };
        self.record(grid, &format!("{role} {what}"), [machine; 2], cure);
    }

    /// Perhaps does something to the directory of a server that is not running.
    fn tamper(&mut self, grid: &mut Grid, machine: Machine) {
        if !self.wipes || machine == REGISTRY {
            return;
        }
        let what = match self.random.random_range(0..6) {
            0 => return grid.back_up(machine),
            1 | 2 if grid.has_backup(machine) => "restored",
            2..5 => "wiped",
            _ => return,
        };
        grid.wipe(machine, what == "restored");
        let mut history = grid.history.borrow_mut();
        history.note(format_args!("the disk of {} is {what}", name(machine)));
        history.count(&format!("fault: disk {what}"), 1);
    }

    fn record(&mut self, grid: &Grid, what: &str, machines: [Machine; 2], cure: Cure) {
        let longest = match self.random.random_ratio(1, 200) {
            true => LONGEST_FAULT,
            false => [100, 1500, 6000, 12_000][self.random.random_range(0..4)],
        };
        let mut history = grid.history.borrow_mut();
        let (number, [a, b]) = (history.disturbances.len(), machines.map(name));
        history.note(format_args!("fault {number}: {what} ({a}, {b})"));
        history.count(&format!("fault: {what}"), 1);
        history.disturbances.push(Disturbance { machines, from: now(), until: Millis::MAX });
        self.cures.push((now() + self.random.random_range(0..longest), number, cure));
    }
}

/// The paths to and from a machine, of the others from `first` on.
pub(crate) fn around(grid: &Grid, machine: Machine, first: Machine) -> Vec<(Machine, Machine)> {
    let others = (first..grid.slots.len()).filter(|&other| other != machine);
    others.flat_map(|other| [(machine, other), (other, machine)]).collect()
}

pub(crate) fn cut(grid: &Grid, paths: &[(Machine, Machine)], change: i32) {
    let mut wires = grid.network.0.lock();
    for &(from, to) in paths {
        wires.paths[from][to].cuts = wires.paths[from][to].cuts.strict_add_signed(change);
    }
}

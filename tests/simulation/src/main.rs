//! Runs real registries, nodes and clients through seeded faults, and checks what they deliver.
//!
//! A seed decides everything: see `docs/testing.md`.

#![cfg(test)]

mod apps;
mod check;
mod disks;
mod faults;
mod flux;
mod grid;
mod history;
mod network;
mod process;
mod rows;
mod run;
mod seeds;
mod windows;

use std::{env, process::Command};

use parking_lot::Mutex;

/// A child process shares this one's file locks for a moment, which would keep a node from restarting.
static ALONE: Mutex<()> = Mutex::new(());

/// From this many seeds on, each of [`EXPECTED`] has to occur.
const ENOUGH: u64 = 40;

const EXPECTED: &[&str] = &[
    "change: column added",
    "change: options set",
    "change: producer continued",
    "change: producer removed",
    "change: republisher added",
    "change: republisher moved",
    "change: republisher removed",
    "consumer: from a time",
    "consumer: from earliest",
    "consumer: from latest",
    "consumer: from now",
    "consumer: reconnected",
    "consumer: resumed on another node",
    "consumer: windowed",
    "fault: acknowledgement lost",
    "fault: connections reset",
    "fault: delay",
    "fault: disk restored",
    "fault: disk wiped",
    "fault: node frozen",
    "fault: node killed",
    "fault: node killed in silence",
    "fault: node terminated",
    "fault: one-way partition",
    "fault: registry frozen",
    "fault: registry killed",
    "fault: registry killed in silence",
    "fault: registry terminated",
    "fault: site cut off",
    "fault: two-way partition",
    "notice: abandoned",
    "notice: gap",
    "notice: inexact",
    "notice: late",
    "notice: missing",
    "notice: open-ended gap",
    "notice: resumed",
    "notice: stalled",
    "query: history",
    "query: latest",
    "repair: retry recognised",
    "repair: rows read outside the plan",
    "repair: rows saved by a republisher",
    "rows: counted in a window",
    "rows: delivered",
    "rows: expired",
    "rows: stored again after a wipe",
    "rows: wiped",
    "run: may lose nothing",
];

fn number(variable: &str) -> Option<u64> {
    env::var(variable).ok().map(|text| text.parse().expect("a number"))
}

#[test]
fn every_seed_is_exact() {
    let _alone = ALONE.lock();
    if let Some(seed) = number("SEED") {
        return seeds::replay(run::run, seed);
    }
    let (first, count) = (number("FIRST").unwrap_or(0), number("SEEDS").unwrap_or(4));
    let counts = seeds::check(run::run, &Vec::from_iter(first..first + count));
    counts.iter().for_each(|(what, count)| println!("{count:>10}  {what}"));
    if count >= ENOUGH {
        let absent = Vec::from_iter(EXPECTED.iter().filter(|what| !counts.contains_key(**what)));
        assert!(absent.is_empty(), "these never occurred: {absent:?}");
    }
}

#[test]
fn partitions_give_the_output_of_a_single_node() {
    let _alone = ALONE.lock();
    if let Some(seed) = number("FLUX_SEED") {
        return seeds::replay(flux::run, seed);
    }
    if number("SEED").is_some() {
        return;
    }
    let (first, count) = (number("FIRST").unwrap_or(0), number("FLUX_SEEDS").unwrap_or(2));
    let counts = seeds::check(flux::run, &Vec::from_iter(first..first + count));
    counts.iter().for_each(|(what, count)| println!("{count:>10}  {what}"));
    for what in ["node joined", "owner killed for good", "partition moved"] {
        assert!(counts.contains_key(&format!("flux: {what}")), "this never occurred: {what}");
    }
}

#[test]
fn a_seed_always_does_the_same() {
    let _alone = ALONE.lock();
    if number("SEED").is_some() {
        return;
    }
    let seeds = 0..number("REPEATS").unwrap_or(2);
    let traces = seeds.map(|seed| format!("seed {seed} has trace {:016x}", run::run(seed).trace));
    let traces = Vec::from_iter(traces);
    if env::var_os("SIMULATION_CHILD").is_some() {
        return println!("\n{}", traces.join("\n"));
    }
    let child = Command::new(env::current_exe().unwrap())
        .args(["--exact", "a_seed_always_does_the_same", "--nocapture"])
        .env("SIMULATION_CHILD", "1")
        .output()
        .unwrap();
    let output = String::from_utf8(child.stdout).unwrap();
    let differ = Vec::from_iter(traces.iter().filter(|trace| !output.contains(*trace)));
    assert!(differ.is_empty(), "another process does not find that {differ:#?}");
}

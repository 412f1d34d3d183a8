//! The producers of a run, and when each publishes what.

use std::ops::Range;

use super::{
    ROUNDS,
    workload::{Input, Row, Workload},
};
use crate::harness::{Grid, Process};

/// The rounds in which some producers join, and in which others close.
const CHANGING: Range<usize> = 50..300;

/// An input, spread evenly over some of the rounds.
pub(super) struct Schedule<'a> {
    pub(super) input: &'a Input,
    life: Range<usize>,
}

impl<'a> Schedule<'a> {
    /// One producer in three joins late, and one in five closes early.
    pub(super) fn all(workload: &'a Workload) -> Vec<Self> {
        let schedule = |(index, input): (usize, &'a Input)| {
            let moment = CHANGING.start + index * 37 % CHANGING.len();
            let life = match (index % 3, index % 5) {
                (2, _) => moment..ROUNDS,
                (_, 1) => 0..moment,
                _ => 0..ROUNDS,
            };
            Self { input, life }
        };
        workload.inputs.iter().enumerate().map(schedule).collect()
    }

    pub(super) fn rows(&self, rounds: Range<usize>) -> impl Iterator<Item = &'a Row> {
        self.lines(rounds).iter().map(|(_, row)| row)
    }

    fn lines(&self, rounds: Range<usize>) -> &'a [(String, Row)] {
        let (lines, life) = (&self.input.lines, &self.life);
        let before = |round: usize| {
            (round.clamp(life.start, life.end) - life.start) * lines.len() / life.len()
        };
        &lines[before(rounds.start)..before(rounds.end)]
    }
}

/// A `publish` process for each producer that has joined.
pub(super) struct Agents<'a> {
    grid: &'a Grid,
    table: &'a str,
    agents: Vec<(Schedule<'a>, Option<Process>)>,
    /// The next round.
    pub(super) round: usize,
}

impl<'a> Agents<'a> {
    pub(super) fn new(grid: &'a Grid, workload: &'a Workload) -> Self {
        let agents = Schedule::all(workload).into_iter().map(|schedule| (schedule, None));
        Self { grid, table: workload.table, agents: agents.collect(), round: 0 }
    }

    /// Hands out one round's rows, and waits for nothing: a new producer has its first rows before
    /// it is in any plan.
    pub(super) fn publish_round(&mut self) {
        let round = self.round;
        for (index, (schedule, process)) in self.agents.iter_mut().enumerate() {
            if !schedule.life.contains(&round) {
                continue;
            }
            let process = process.get_or_insert_with(|| {
                // By pairs, so that those that join late are on every node.
                let (node, input) = (&self.grid.nodes[index / 2 % 3], schedule.input);
                let process = node.publish(self.table, &input.name, &input.view);
                process.write(&input.header);
                process
            });
            let lines = schedule.lines(round..round + 1).iter().map(|(line, _)| &**line);
            process.write(&String::from_iter(lines));
            if round + 1 == schedule.life.end {
                process.close_stdin();
            }
        }
        self.round += 1;
    }

    /// Publishes what is left, and waits until all of it has been acknowledged.
    pub(super) fn finish(&mut self) {
        while self.round < ROUNDS {
            self.publish_round();
        }
        for (_, process) in &mut self.agents {
            process.take().unwrap().exits(0);
        }
    }
}

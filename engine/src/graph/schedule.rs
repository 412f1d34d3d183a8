//! The order in which a graph's operators run: the middle one of PIPES' three layers of scheduling.
//!
//! Below it, operators that call each other directly form a *virtual node*. Above it, the caller shares
//! threads among graphs. The strategies are those that XStream compares.
//!
//! No strategy changes a result. Each edge keeps its order, an operator has taken in all that its inputs
//! gave before time moves for it, and every queue is empty whenever a call of the graph returns.

use std::{fmt, str::FromStr, time::Duration};

use super::{
    Context,
    vertex::{Outlet, Vertex},
};
use crate::operator::Outcome;

/// For how long [`Scheduler::TimeSliced`] stays with a virtual node.
const SLICE: Duration = Duration::from_micros(500);

/// A strategy for running a query's operators.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Scheduler {
    /// The whole graph is one virtual node: a batch goes as far as it can before the next is made.
    #[default]
    DepthFirst,
    /// The virtual nodes that have input take turns, for one batch each.
    Fifo,
    /// They take turns, for a slice of time each.
    TimeSliced,
    /// Each empties its queue before the next has its turn.
    RunToCompletion,
}

impl Scheduler {
    /// Every strategy, the default first.
    pub const ALL: [Self; 4] =
        [Self::DepthFirst, Self::Fifo, Self::TimeSliced, Self::RunToCompletion];

    /// As users spell it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::DepthFirst => "depth-first",
            Self::Fifo => "fifo",
            Self::TimeSliced => "time-sliced",
            Self::RunToCompletion => "run-to-completion",
        }
    }

    /// Runs virtual nodes until the one at `index` has taken in all its input. Those before it have.
    pub(super) fn catch_up(
        self,
        index: usize,
        vertices: &mut [Vertex],
        context: &mut Context,
    ) -> Outcome {
        while vertices[index].has_input() {
            let next = match context.ready.pop_front() {
                Some(ready) => ready,
                None => index,
            };
            self.turn(&mut vertices[next..], context)?;
        }
        Ok(())
    }

    /// Runs virtual nodes until every queue is empty.
    pub(super) fn settle(self, vertices: &mut [Vertex], context: &mut Context) -> Outcome {
        if self == Self::DepthFirst {
            return Ok(());
        }
        (0..vertices.len()).try_for_each(|index| self.catch_up(index, vertices, context))
    }

    /// Gives a turn to the virtual node that the first of `vertices` heads.
    fn turn(self, vertices: &mut [Vertex], context: &mut Context) -> Outcome {
        let end = (self == Self::TimeSliced).then(|| context.time() + SLICE);
        loop {
            Outlet::serve(vertices, context)?;
            let is_over = self == Self::Fifo || end.is_some_and(|end| context.time() >= end);
            if is_over || !vertices[0].has_input() {
                vertices[0].end_turn(context);
                return Ok(());
            }
        }
    }
}

impl fmt::Display for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Scheduler {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|it| it.name() == name);
        known.ok_or_else(|| format!("the schedulers are {}", Self::ALL.map(Self::name).join(", ")))
    }
}

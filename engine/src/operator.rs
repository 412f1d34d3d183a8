//! What operators have in common.

pub(crate) mod backlog;
mod blocks;
pub(crate) mod closing;
pub(crate) mod dgim;
pub(crate) mod difference;
pub(crate) mod grouping;
pub(crate) mod hop;
pub(crate) mod join;
pub(crate) mod lag;
pub(crate) mod map;
pub(crate) mod multiway;
pub(crate) mod numbering;
pub(crate) mod range;
pub(crate) mod rank;
pub(crate) mod reorder;
pub(crate) mod rows;
pub(crate) mod session;
pub(crate) mod signal;
pub(crate) mod sort;
pub(crate) mod sweep_area;
pub(crate) mod trunk;
mod writer;

use streamgrid_model::{Batch, plan::Relief};
pub(crate) use writer::Writer;

pub(crate) use crate::graph::{Coupling, Outlet};
use crate::{
    Finding, Partials, QueryError, Summary,
    changes::{Changes, after, integers},
    memory::relief::{Cut, Lever},
};

pub(crate) type Outcome = Result<(), QueryError>;

pub(crate) type Map<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// A pipe, in the words of PIPES.
pub(crate) trait Operator: Send {
    /// Takes in changes, of which there is at least one, from the input with this index.
    fn push(&mut self, side: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome;

    /// Takes in partials in place of rows. `shape` has its own keys and calls.
    fn push_partials(&mut self, _: &Partials, _shape: &Summary, _: &mut Outlet<'_>) -> Outcome {
        Err(QueryError::Malformed)
    }

    /// The partials that it has for others, if some of them are needed to get to the `watermark`.
    fn take_partials(&mut self, _watermark: i64) -> trunk::Ripeness {
        trunk::Ripeness::Empty
    }

    /// Gives all its changes of the instants before `to`. Its inputs have given theirs.
    fn advance(&mut self, _to: i64, _outlet: &mut Outlet<'_>) -> Outcome {
        Ok(())
    }

    /// The memory of its state. This is asked after every call, so it must be quick.
    fn bytes(&self) -> usize {
        0
    }

    /// If it has a long backlog, a watermark that releases a handy part of it.
    fn horizon(&self) -> Option<i64> {
        None
    }

    /// An instant that none of the rows it holds came before.
    fn oldest(&self) -> i64 {
        i64::MIN
    }

    /// The furthest that the samples of any row so far bear on results after the row's time.
    fn overhang(&self) -> i64 {
        0
    }

    /// Whether a scan uses the columns of `Plan::ORIGIN`.
    fn needs_origin(&self) -> bool {
        false
    }

    /// How it is joined to its inputs, where there are queues. Any will give the right result.
    fn coupling(&self) -> Coupling {
        Coupling::Push
    }

    /// How it can hold less in this way, if it can.
    fn lever(&self, _relief: Relief) -> Option<Lever> {
        None
    }

    /// Drops the state that its lever now leaves out, and takes back at the watermark what it has given of
    /// that. This comes only between pushes and steps.
    fn cut(&mut self, _cut: Cut, _outlet: &mut Outlet<'_>) -> Outcome {
        Ok(())
    }

    /// The part of its memory that a cut of this kind bears on.
    fn spare(&self, _relief: Relief) -> usize {
        self.bytes()
    }

    /// What it has to tell `explain --analyze`, beside the figures that every operator has.
    fn findings(&self) -> Vec<Finding> {
        Vec::new()
    }
}

/// The last instant at which a row's group, or a partner for it, can get another row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Deadline {
    /// The same for all rows.
    At(i64),
    /// `delay` after the time in `column`.
    After { column: usize, delay: i64 },
}

impl Deadline {
    #[inline]
    pub(crate) fn of(self, batch: &Batch, row: usize) -> i64 {
        match self {
            Self::At(instant) => instant,
            Self::After { column, delay } => after(integers(&batch.columns()[column])[row], delay),
        }
    }
}

/// The least of many instants, found again only when enough work has been done to pay for that. The
/// least never falls, so an old answer is safe.
#[derive(Debug)]
pub(crate) struct Oldest {
    pub(crate) instant: i64,
    credit: usize,
}

impl Oldest {
    pub(crate) fn new() -> Self {
        Self { instant: i64::MIN, credit: 0 }
    }

    pub(crate) fn earn(&mut self, rows: usize) {
        self.credit += rows;
    }

    pub(crate) fn refresh(&mut self, to: i64, instants: impl ExactSizeIterator<Item = i64>) {
        self.credit += 64;
        if self.credit >= instants.len() {
            *self = Self { instant: instants.fold(to, i64::min), credit: 0 };
        }
    }
}

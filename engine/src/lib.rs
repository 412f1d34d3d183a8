//! The operators that every node runs: publishers for their legs, consumers for the rest.
//!
//! A [`Program`] is a query compiled to operators, and a [`Graph`] runs one. A plain selection needs
//! only a [`Filter`] at its sources and an [`Evaluator`].
//!
//! Operators work on a column batch at a time, and pass on *selection vectors*, the indices of the
//! rows still in play, in place of copies. They expect expressions whose types have been checked
//! against the batch's, as those of [`streamgrid_model::sql`] are.

mod aggregate;
mod changes;
mod check;
mod choice;
mod eddy;
mod evaluator;
mod filter;
mod graph;
mod kernel;
mod latest;
mod memory;
mod node;
mod operator;
mod optimise;
mod program;
mod projection;
mod pushdown;
mod row;
mod selection;
mod summary;
mod technique;

pub use evaluator::{Evaluator, Failure};
pub use filter::Filter;
pub use graph::{
    Accuracy, Graph, Harvest, Interrupter, Late, Output, QueryError, Scheduler, Timekeeper,
};
pub use latest::Latest;
pub use memory::Allowance;
pub use program::{Begin, Mode, Program, Refusal, Source};
pub use projection::Projection;
pub use pushdown::on_keys;
pub use streamgrid_model::EvalError;
pub use summary::{Partials, Summariser, Summary};
pub use technique::{Finding, Techniques};

/// One level of a recursion over a plan or a graph. The deepest of them would not fit a thread's stack.
fn descend<T>(level: impl FnOnce() -> T) -> T {
    // What is left must do for the deepest expression.
    stacker::maybe_grow(1 << 20, 8 << 20, level)
}

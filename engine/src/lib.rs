//! The operators that every node runs: publishers for their legs, consumers for the rest.
//!
//! Operators work on a column batch at a time, and pass on *selection vectors*, the indices of the
//! rows still in play, in place of copies. They expect expressions whose types have been checked
//! against the batch's, as those of [`streamgrid_model::sql`] are.

mod check;
mod explain;
mod filter;
mod kernel;
mod node;
mod projection;
mod selection;

pub use explain::explain;
pub use filter::Filter;
pub use projection::Projection;
pub use streamgrid_model::EvalError;

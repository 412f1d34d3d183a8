//! Multi-query optimisation: a node's subscriptions compute once what they have in common.
//!
//! ```text
//!                                          ┌─▶ branch ──▶ messages, with its own checkpoint
//!  Feeds ──▶ trunk ──▶ a log of beats ─────┼─▶ branch ──▶ …
//!                                          └─▶ branch ──▶ …
//! ```
//!
//! Every subscription begins on a graph of its own, so where it begins owes nothing to the others. It
//! states its demand in the [`Trunks`], and the [cost model](cost) says which trunk would serve it best.
//! It then moves there by a [handover](super::handover). If it falls behind or the trunk fails, it goes
//! back to a graph of its own from its checkpoint. A trunk ends with its last branch.

mod beats;
mod cost;
mod family;
mod member;
mod stem;
mod trunk;

pub use family::Trunks;
pub(super) use member::{Event, Member};

//! The producer role: admits agents' rows, numbers them, and keeps them in the node's log.
//!
//! Nothing here reads a clock or a socket.

mod admission;
mod producers;

pub use admission::{Admission, Admitted, ColumnsError, Rejection};
pub use producers::{Closed, Producers, Session, Tally};

//! The producer role: admits agents' rows, numbers them, and keeps them in the node's log.
//!
//! Nothing here reads a clock or a socket.

mod activity;
mod admission;
mod census;
mod commit;
mod health;
mod outlet;
mod producers;
mod replica;
mod session;
mod units;

pub use admission::{Admission, Admitted, ColumnsError, Rejection};
pub use commit::PublishError;
pub use health::Health;
pub use outlet::Outlet;
pub use producers::{Producers, Tally};
pub use replica::{Entry, Replica, ReplicaError, Tip};
pub use session::{Ack, Message, Session};

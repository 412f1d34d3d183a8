//! The registry holds the schema, the publishers and the subscriptions, and plans. No row passes
//! through it.
//!
//! The [`planner`] and the catalog around it are pure; [`Registry`] serves them over gRPC.

mod catalog;
mod error;
pub mod planner;
mod service;

pub use catalog::LEASE;
pub use service::Registry;

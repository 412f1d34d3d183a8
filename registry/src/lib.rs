//! The registry holds the schema, the publishers and the subscriptions, and plans. No row passes
//! through it.
//!
//! The [`planner`] and the catalog around it are pure; [`Registry`] stores what they decide, and
//! serves them over gRPC. With the feature `etcd`, several registries can share a catalog.

mod catalog;
mod error;
mod export;
mod limits;
mod outline;
pub mod planner;
mod service;
mod storage;
mod store;

pub use catalog::foresee_stream;
pub use catalog::{Census, LEASE, MAX_ORIGIN_BYTES};
pub use export::{Export, ExportError};
pub use outline::Outline;
pub use service::Registry;
pub use storage::{EtcdConfig, Storage};

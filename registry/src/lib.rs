//! The catalog, leases and the planner.

pub mod planner;

//! The catalog, leases and the planner.

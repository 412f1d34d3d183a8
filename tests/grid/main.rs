//! Tests of the whole grid: separate `streamgrid` processes on loopback, driven as a user would.
//!
//! The ignored tests read public measurements from the directory in `STREAMGRID_TEST_DATA`; see
//! [`flow::datasets`]. A test that fails prints the end of each process's stderr, to which
//! `RUST_LOG=debug` adds.

// Clippy allows this in tests, but not in their helpers.
#![allow(clippy::unwrap_used)]

mod access;
mod agents;
mod apply;
mod catalog;
mod chaos;
mod clients;
mod console;
mod counters;
#[cfg(feature = "etcd")]
mod etcd;
mod faults;
mod files;
mod flow;
mod formats;
mod harness;
mod http;
mod ingest;
mod limits;
mod mending;
mod operators;
mod partitions;
mod planning;
mod queries;
mod registry;
mod rejections;
mod resume;
mod retention;
mod schema;
mod servers;
mod settings;
mod shared_legs;
mod shell;
mod sql;
mod status;
mod storage;
mod streams;
mod time;
mod why;

//! Tests of the whole grid, as separate processes.

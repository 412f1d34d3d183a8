//! The operators that every node runs.

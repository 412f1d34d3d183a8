//! A publish/subscribe grid for monitoring data.
fn main() {}

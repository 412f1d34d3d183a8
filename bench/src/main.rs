//! Streamgrid against its peers, on the same rows in the same run.
fn main() {}

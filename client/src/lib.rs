//! Publish to and subscribe from a Streamgrid node.

//! The log, and the serving and merging of legs.

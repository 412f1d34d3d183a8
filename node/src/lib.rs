//! The daemon that hosts producers, republishers and consumers.

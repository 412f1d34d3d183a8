//! Tokens, and what they allow. Nothing here does I/O or reads a clock.
//!
//! A server's [`Keyring`] turns the token of a call into a [`Caller`]. A route says what it [`Need`]s of
//! one, and its handler then works on the part of the schema that the caller may see, so that rights
//! hold for whatever is built on a schema.

mod caller;
mod grants;
mod keyring;
mod sight;
#[cfg(test)]
mod tests;

pub use caller::{Caller, Need, may_continue};
pub use grants::{InvalidRights, describe, settle};
pub use keyring::{Keyring, Refusal, Tenure, Tokens};
pub use sight::{Sight, veil_notice};

/// The target of the log's records of who changed what, and of who was refused.
pub const AUDIT: &str = "audit";

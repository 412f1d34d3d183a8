//! Conversions to and from protobuf. Decoding checks every invariant that other code relies on.

mod batch;
mod condition;
mod functions;
mod schema;
mod signal;
mod status;
mod value;

pub use value::{check_row, decode_row, encode_row};

use uuid::Uuid;

/// A message that breaks the protocol's rules.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("malformed message: {0}")]
pub struct Malformed(pub &'static str);

/// Reads the 16 bytes of a UUID.
pub fn decode_id(bytes: &[u8]) -> Result<Uuid, Malformed> {
    Uuid::from_slice(bytes).map_err(|_| Malformed("an id is not 16 bytes long"))
}

//! Reading and writing rows as CSV and JSON Lines. Nothing here does I/O of its own.

mod read;
mod write;

pub use read::{MAX_LINE_BYTES, ReadError, Reader, Rejection, Row};
pub use write::Writer;

/// A way to write rows as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// RFC 4180, under a header. On reading, semicolons, tabs or bars may stand for the commas.
    Csv,
    /// One JSON object on each line.
    JsonLines,
}

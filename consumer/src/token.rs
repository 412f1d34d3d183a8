//! Resume tokens. Users store them, so every later version must read this one.
//!
//! ```text
//! token = "SGRT" version piece…        piece = varint(length) Piece crc32
//! ```
//!
//! The first piece states a whole [`Bookmark`], and each later one what has changed. A checksum covers
//! all the pieces up to its own, so a piece that is left out, repeated or from
//! another token is noticed.

mod ledger;
mod piece;
#[cfg(test)]
mod tests;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use prost::Message;
use streamgrid_model::{Table, Timestamp};
use streamgrid_stream::{Position, Start};
use tonic::Status;
use uuid::Uuid;

pub(crate) use ledger::Ledger;
use piece::Piece;

const MAGIC: &[u8] = b"SGRT";
const VERSION: u8 = 1;

/// The cursor of a producer of which nothing more will come.
pub(crate) const ENDED: Position = Position::start_of(u64::MAX);

/// By producer. Pieces refer to a producer by its index.
type Positions = IndexMap<Uuid, Position, RandomState>;

/// Where a subscription has got to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Bookmark {
    table: Uuid,
    /// For producers without a cursor.
    pub(crate) start: Start,
    /// The least event time that is wanted.
    pub(crate) since: Option<Timestamp>,
    /// The producers that left up to this revision have been dealt with, and need no cursors.
    pub(crate) seen: u64,
    pub(crate) cursors: Positions,
    pub(crate) snapshot: Option<Unfinished>,
}

/// A snapshot of the latest rows that has not been sent in full.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Unfinished {
    /// The rows were chosen among those up to here.
    pub(crate) heads: Positions,
    /// The names of the producers that could not be asked.
    pub(crate) missing: Vec<String>,
}

/// Why a token is refused.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum BadToken {
    #[error("the resume token is damaged, or is not a resume token")]
    Damaged,
    #[error(
        "the resume token has format {0}, and this node reads only up to {VERSION}; upgrade it"
    )]
    Newer(u8),
    #[error("the resume token is for another table than {0}, or for an earlier one of that name")]
    Foreign(String),
}

impl From<BadToken> for Status {
    fn from(error: BadToken) -> Self {
        Self::invalid_argument(error.to_string())
    }
}

impl Bookmark {
    pub(crate) fn new(table: Uuid, start: Start, since: Option<Timestamp>) -> Self {
        Self { table, start, since, seen: 0, cursors: Positions::default(), snapshot: None }
    }

    pub(crate) fn decode(token: &[u8], table: &Table) -> Result<Self, BadToken> {
        let bookmark = match token.strip_prefix(MAGIC) {
            Some([VERSION, pieces @ ..]) => Self::from_pieces(pieces).ok_or(BadToken::Damaged)?,
            Some(&[version, ..]) if version > VERSION => return Err(BadToken::Newer(version)),
            _ => return Err(BadToken::Damaged),
        };
        if bookmark.table != table.id {
            return Err(BadToken::Foreign(table.name.clone()));
        }
        Ok(bookmark)
    }

    fn from_pieces(mut rest: &[u8]) -> Option<Self> {
        let (mut bookmark, mut checksum) = (None, 0);
        while !rest.is_empty() {
            let length = prost::decode_length_delimiter(rest).ok()?;
            let bytes =
                rest.split_off(..length.checked_add(prost::length_delimiter_len(length))?)?;
            checksum = extend_checksum(checksum, bytes);
            if rest.split_off(..4)? != checksum.to_le_bytes() {
                return None;
            }
            Piece::decode_length_delimited(bytes).ok()?.apply(&mut bookmark)?;
        }
        bookmark
    }
}

/// Appends a piece to the part of a token that `checksum` has followed so far.
fn append(piece: &Piece, checksum: &mut u32, token: &mut Vec<u8>) {
    let bytes = piece.encode_length_delimited_to_vec();
    *checksum = extend_checksum(*checksum, &bytes);
    token.reserve(bytes.len() + 4);
    token.extend(bytes);
    token.extend(checksum.to_le_bytes());
}

fn extend_checksum(checksum: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(checksum);
    hasher.update(bytes);
    hasher.finalize()
}

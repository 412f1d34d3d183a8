//! The file that a catalog is exported to.
//!
//! It has a line with the format's version, then the records in the order of their keys, and last the
//! CRC-32 of all before it, little-endian.

use std::io;

use crate::{
    catalog::{Catalog, Census},
    store::{Store, Write, decode_writes, encode_write},
};

const TITLE: &str = "streamgrid catalog, format ";
const FORMAT: u32 = 1;

/// More than the name of a node takes.
const MAX_KEY_BYTES: usize = 1024;

pub(crate) struct Exporter(Vec<u8>);

impl Exporter {
    pub(crate) fn new() -> Self {
        Self(format!("{TITLE}{FORMAT}\n").into())
    }

    pub(crate) fn copy(store: &mut dyn Store) -> io::Result<Vec<u8>> {
        let mut exporter = Self::new();
        store.load(&mut |key, value| {
            exporter.add(key, value);
            Ok(())
        })?;
        Ok(exporter.finish())
    }

    pub(crate) fn add(&mut self, key: &[u8], value: &[u8]) {
        encode_write(key, Some(value), &mut self.0);
    }

    pub(crate) fn finish(mut self) -> Vec<u8> {
        self.0.extend(crc32fast::hash(&self.0).to_le_bytes());
        self.0
    }
}

/// Why some bytes cannot be imported.
#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    /// They do not begin as an export does.
    #[error("it is not a file that `streamgrid catalog export` wrote")]
    Foreign,
    /// They come from a later version.
    #[error("it has format {0}, and this version reads format {FORMAT}")]
    Format(u32),
    /// They have been changed or cut short.
    #[error("it is damaged or cut short: its checksum does not match")]
    Checksum,
    /// They are whole, but a registry could not start from them.
    #[error("it holds a record that this version cannot use: {0}")]
    Record(String),
}

/// An exported catalog that a registry can start from.
#[derive(Debug)]
pub struct Export {
    writes: Vec<Write>,
    census: Census,
}

impl Export {
    /// Checks the bytes, and every record in them.
    pub fn decode(bytes: &[u8]) -> Result<Self, ExportError> {
        let unfit = |why: &dyn ToString| ExportError::Record(why.to_string());
        let writes = decode_writes(records(bytes)?).map_err(|error| unfit(&error))?;
        if !writes.is_sorted_by(|(first, _), (second, _)| first < second) {
            return Err(unfit(&"the keys are out of order"));
        }
        let mut catalog = Catalog::default();
        for (key, value) in &writes {
            if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
                return Err(unfit(&"a key is empty or too long"));
            }
            catalog.load(value.as_deref().unwrap_or_default()).map_err(|error| unfit(&error))?;
            if i64::try_from(catalog.revision()).is_err() {
                return Err(unfit(&"the revision is out of range"));
            }
        }
        Ok(Self { writes, census: catalog.census() })
    }

    /// Whether a file that begins with these bytes is meant to be an export, of any version.
    pub fn begins(start: &[u8]) -> bool {
        TITLE.bytes().zip(start).all(|(wanted, &found)| wanted == found)
    }

    /// The size of its grid.
    pub fn census(&self) -> &Census {
        &self.census
    }

    pub(crate) fn writes(&self) -> &[Write] {
        &self.writes
    }
}

/// What lies between the first line and the checksum.
fn records(bytes: &[u8]) -> Result<&[u8], ExportError> {
    let rest = bytes.strip_prefix(TITLE.as_bytes()).ok_or(ExportError::Foreign)?;
    let end = rest.iter().position(|&byte| byte == b'\n').ok_or(ExportError::Checksum)?;
    match str::from_utf8(&rest[..end]).ok().and_then(|format| format.parse().ok()) {
        Some(FORMAT) => {}
        Some(other) => return Err(ExportError::Format(other)),
        None => return Err(ExportError::Checksum),
    }
    let (records, sum) = rest[end + 1..].split_last_chunk().ok_or(ExportError::Checksum)?;
    let is_whole = crc32fast::hash(&bytes[..bytes.len() - sum.len()]) == u32::from_le_bytes(*sum);
    is_whole.then_some(records).ok_or(ExportError::Checksum)
}

#[cfg(test)]
mod tests;

//! How records lie in etcd's keys, and how writes are cut to fit its transactions. No I/O.
//!
//! | Under the prefix | Holds |
//! |---|---|
//! | `state/format` | The version of this layout |
//! | `state/leader` | The leader's name, on its lease |
//! | `state/tokens` | Nothing. It is put along with every change to a token. |
//! | `head` | The leader's lease, and the number of its last step |
//! | `records/KEY/PART` | A record, under its key in hexadecimal |
//! | `journal/PART` | A change that is too large for one transaction |
//!
//! A value is cut into *parts* of [`PART_BYTES`], and ends with the first that is shorter. So what is left
//! of a longer value does no harm, and a journal counts from the moment that its last part is there.

use std::{collections::BTreeMap, fmt::Write as _, io, sync::Arc};

use crate::store::{Write, damaged, decode_writes, encode_write};

pub(super) const FORMAT: &str = "1";

/// The first byte of a token's key.
pub(super) const TOKENS: &[u8] = &[9];

pub(super) const PART_BYTES: usize = 128 << 10;

/// By default etcd takes 128 operations in a transaction. Two are kept for `head` and `state/tokens`.
const MAX_OPS: usize = 126;

/// A third of what etcd takes by default, so that a slow link carries it in time too.
const MAX_BYTES: usize = 512 << 10;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Op {
    Put(String, Vec<u8>),
    /// Deletes the keys that begin with this.
    Clear(String),
}

impl Op {
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Put(key, value) => key.len() + value.len(),
            Self::Clear(prefix) => 2 * prefix.len(),
        }
    }
}

/// What one transaction can do. It names no key twice.
pub(super) type Batch = Vec<Op>;

#[derive(Clone, Debug)]
pub(super) struct Layout {
    prefix: Arc<str>,
}

impl Layout {
    pub(super) fn new(prefix: &str) -> Self {
        Self { prefix: prefix.into() }
    }

    pub(super) fn state(&self, name: &str) -> String {
        format!("{}/state/{name}", self.prefix)
    }

    pub(super) fn head(&self) -> String {
        format!("{}/head", self.prefix)
    }

    pub(super) fn journal(&self) -> String {
        format!("{}/journal/", self.prefix)
    }

    /// What the names begin with of the records whose keys begin with `key`.
    pub(super) fn records(&self, key: &[u8]) -> String {
        let mut name = format!("{}/records/", self.prefix);
        key.iter().for_each(|byte| _ = write!(name, "{byte:02x}"));
        name
    }

    /// The transactions that make these writes, in any order.
    pub(super) fn to_records(&self, writes: &[Write]) -> Vec<Batch> {
        let mut last = BTreeMap::new();
        last.extend(writes.iter().map(|(key, value)| (key, value)));
        batches(last.into_iter().flat_map(|(key, value)| {
            let folder = self.records(key) + "/";
            match value {
                Some(value) => Vec::from_iter(parts(&folder, value)),
                None => vec![Op::Clear(folder)],
            }
        }))
    }

    /// The transactions that put these writes in the journal, which they reach with the last.
    pub(super) fn to_journal(&self, writes: &[Write]) -> Vec<Batch> {
        let mut bytes = Vec::new();
        writes.iter().for_each(|(key, value)| encode_write(key, value.as_deref(), &mut bytes));
        batches(parts(&self.journal(), &bytes))
    }
}

fn parts(folder: &str, value: &[u8]) -> impl Iterator<Item = Op> {
    let whole = value.chunks_exact(PART_BYTES);
    let last = whole.remainder();
    let put =
        move |(index, part): (usize, &[u8])| Op::Put(format!("{folder}{index:06}"), part.into());
    whole.chain([last]).enumerate().map(put)
}

fn batches(ops: impl Iterator<Item = Op>) -> Vec<Batch> {
    let (mut batches, mut bytes) = (Vec::<Batch>::new(), 0);
    for op in ops {
        bytes += op.bytes();
        match batches.last_mut() {
            Some(batch) if batch.len() < MAX_OPS && bytes <= MAX_BYTES => batch.push(op),
            _ => {
                bytes = op.bytes();
                batches.push(vec![op]);
            }
        }
    }
    batches
}

/// A value that is being put together.
#[derive(Debug, Default)]
struct Parts {
    bytes: Vec<u8>,
    is_whole: bool,
}

impl Parts {
    fn add(&mut self, index: usize, part: &[u8]) {
        if !self.is_whole && index == self.bytes.len() / PART_BYTES {
            self.bytes.extend(part);
            self.is_whole = part.len() < PART_BYTES;
        }
    }
}

/// Makes records of the keys of one revision.
#[derive(Debug, Default)]
pub(super) struct Assembly {
    records: BTreeMap<Vec<u8>, Parts>,
    journal: Parts,
}

/// The catalog at one revision.
#[derive(Debug, PartialEq)]
pub(crate) struct Contents {
    pub(crate) records: BTreeMap<Vec<u8>, Vec<u8>>,
    /// A change that is part of `records`, but perhaps not yet of the keys under `records/`.
    pub(super) journal: Vec<Write>,
}

impl Assembly {
    /// Takes in a key of the journal or of a record. Those of one value must come in order.
    pub(super) fn add(&mut self, layout: &Layout, name: &[u8], part: &[u8]) -> io::Result<()> {
        let mut add = || {
            let path = str::from_utf8(name).ok()?.strip_prefix(&*layout.prefix)?;
            let (folder, index) = path.rsplit_once('/')?;
            let parts = match folder {
                "/journal" => &mut self.journal,
                _ => self.records.entry(unhex(folder.strip_prefix("/records/")?)?).or_default(),
            };
            parts.add(index.parse().ok()?, part);
            Some(())
        };
        add().ok_or_else(|| damaged(format!("{} is no key of a catalog", name.escape_ascii())))
    }

    /// The records whose keys begin with `start`.
    pub(super) fn finish(mut self, layout: &Layout, start: &[u8]) -> io::Result<Contents> {
        let journal = if self.journal.is_whole { &*self.journal.bytes } else { &[] };
        let journal = decode_writes(journal).map_err(|_| damaged("the journal is not protobuf"))?;
        for (key, value) in journal.iter().filter(|(key, _)| key.starts_with(start)).cloned() {
            match value {
                Some(bytes) => self.records.insert(key, Parts { bytes, is_whole: true }),
                None => self.records.remove(&key),
            };
        }
        let records = self.records.into_iter().map(|(key, parts)| match parts {
            Parts { bytes, is_whole: true } => Ok((key, bytes)),
            _ => Err(damaged(format!("{} lacks a part", layout.records(&key)))),
        });
        Ok(Contents { records: records.collect::<io::Result<_>>()?, journal })
    }
}

fn unhex(text: &str) -> Option<Vec<u8>> {
    let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect()
}

#[cfg(test)]
mod tests;

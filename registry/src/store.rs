//! Where the catalog outlives the process.

#[cfg(feature = "etcd")]
pub(crate) mod etcd;
mod file;
#[cfg(test)]
pub(crate) mod tests;

use std::{collections::BTreeMap, fmt::Debug, io};

use prost::{DecodeError, Message};

pub(crate) use file::FileStore;

/// A key and its new value, or `None` to delete it.
pub(crate) type Write = (Vec<u8>, Option<Vec<u8>>);

/// Is given a key and its value.
pub(crate) type Visitor<'a> = dyn FnMut(&[u8], &[u8]) -> io::Result<()> + 'a;

/// An ordered map of bytes, with one writer.
pub(crate) trait Store: Debug + Send {
    /// Visits every record, in the order of the keys.
    fn load(&mut self, visit: &mut Visitor<'_>) -> io::Result<()>;

    /// Makes all the writes durable, in their order, or else none of them. An error means none, unless
    /// it is [`InDoubt`].
    fn write(&mut self, writes: &[Write]) -> io::Result<()>;
}

/// Why a store cannot tell whether a write was made. It makes no other after that.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct InDoubt(pub(crate) String);

impl InDoubt {
    pub(crate) fn is(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// Lasts as long as the process.
#[derive(Debug, Default)]
pub(crate) struct MemoryStore(BTreeMap<Vec<u8>, Vec<u8>>);

impl Store for MemoryStore {
    fn load(&mut self, visit: &mut Visitor<'_>) -> io::Result<()> {
        self.0.iter().try_for_each(|(key, value)| visit(key, value))
    }

    fn write(&mut self, writes: &[Write]) -> io::Result<()> {
        for (key, value) in writes {
            match value {
                Some(value) => self.0.insert(key.clone(), value.clone()),
                None => self.0.remove(key),
            };
        }
        Ok(())
    }
}

/// A write, as exports and etcd's journal hold it: in protobuf, after its length.
#[derive(Message)]
struct Entry {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
    #[prost(bytes, optional, tag = "2")]
    value: Option<Vec<u8>>,
}

pub(crate) fn encode_write(key: &[u8], value: Option<&[u8]>, bytes: &mut Vec<u8>) {
    let entry = Entry { key: key.into(), value: value.map(Into::into) };
    bytes.extend(entry.encode_length_delimited_to_vec());
}

pub(crate) fn decode_writes(mut bytes: &[u8]) -> Result<Vec<Write>, DecodeError> {
    let mut writes = Vec::new();
    while !bytes.is_empty() {
        let Entry { key, value } = Entry::decode_length_delimited(&mut bytes)?;
        writes.push((key, value));
    }
    Ok(writes)
}

/// The error for records that cannot be what was written.
pub(crate) fn damaged(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}

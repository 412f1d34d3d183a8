//! Where the catalog outlives the process.

mod file;

use std::{fmt::Debug, io};

pub(crate) use file::FileStore;

/// A key and its new value, or `None` to delete it.
pub(crate) type Write = (Vec<u8>, Option<Vec<u8>>);

/// An ordered map of bytes, with one writer.
pub(crate) trait Store: Debug + Send {
    /// Visits every value, in the order of the keys.
    fn load(&mut self, visit: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()>;

    /// Makes all the writes durable, in their order, or else none of them.
    fn write(&mut self, writes: &[Write]) -> io::Result<()>;
}

/// Keeps nothing.
#[derive(Debug)]
pub(crate) struct NoStore;

impl Store for NoStore {
    fn load(&mut self, _: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        Ok(())
    }

    fn write(&mut self, _: &[Write]) -> io::Result<()> {
        Ok(())
    }
}

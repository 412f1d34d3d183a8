//! The file `tip`: how far the open segment had been written at the last acknowledgement.
//!
//! Without it, damage to the last records could not be told from a write that never finished. It is
//! overwritten in place and seldom forced onto the disk, so after a power cut it may be behind.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    time::UNIX_EPOCH,
};

use crate::file::has_checksum;

/// In place of a file's identity: the log was closed, so a copy has all of it.
const CLOSED: [u64; 2] = [0, 0];

/// What a start finds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tip {
    pub(super) segment: u64,
    pub(super) bytes: u64,
    /// The file was copied while its log was open, perhaps long before the last row.
    pub(super) copied: bool,
}

impl Tip {
    /// Absent if the file is missing or damaged.
    pub(super) fn load(directory: &Path) -> io::Result<Option<Self>> {
        let path = directory.join("tip");
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let Ok(words) = <[[u8; 8]; 5]>::try_from(bytes.as_chunks().0) else { return Ok(None) };
        let [segment, length, inode, birth, sum] = words.map(u64::from_le_bytes);
        let copied = ![CLOSED, identity(&fs::metadata(path)?)].contains(&[inode, birth]);
        Ok(has_checksum(&bytes[..32], sum as u32).then_some(Self {
            segment,
            bytes: length,
            copied,
        }))
    }
}

#[derive(Debug)]
pub(super) struct TipFile {
    file: File,
    identity: [u64; 2],
}

impl TipFile {
    pub(super) fn open(directory: &Path) -> io::Result<Self> {
        let file =
            File::options().write(true).create(true).truncate(false).open(directory.join("tip"))?;
        Ok(Self { identity: identity(&file.metadata()?), file })
    }

    pub(super) fn write(&self, segment: u64, bytes: u64, durable: bool) -> io::Result<()> {
        let mut words =
            [segment, bytes, self.identity[0], self.identity[1], 0].map(u64::to_le_bytes);
        words[4] = u64::from(crc32fast::hash(words[..4].as_flattened())).to_le_bytes();
        self.file.write_all_at(words.as_flattened(), 0)?;
        if durable { self.file.sync_data() } else { Ok(()) }
    }

    pub(super) fn close(self, segment: u64) -> io::Result<()> {
        Self { identity: CLOSED, ..self }.write(segment, 0, true)
    }
}

/// Its inode, and its time of birth where the file system keeps that.
fn identity(file: &fs::Metadata) -> [u64; 2] {
    let birth = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    [file.ino(), birth.map_or(0, |birth| birth.as_nanos() as u64)]
}

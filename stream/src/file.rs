//! Small files that are replaced as a whole.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use prost::Message;

/// Replaces a file, so that a crash leaves the old or the new. If `durable`, so does a power cut.
pub fn replace_file(path: &Path, bytes: &[u8], durable: bool) -> io::Result<()> {
    let draft = path.with_extension("tmp");
    let mut file = File::create(&draft)?;
    let written =
        file.write_all(bytes).and_then(|()| if durable { file.sync_data() } else { Ok(()) });
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| _ = fs::remove_file(&draft))?;
    match path.parent() {
        Some(directory) if durable => File::open(directory)?.sync_all(),
        _ => Ok(()),
    }
}

/// Replaces a file with a message and its checksum.
pub fn save_message(path: &Path, message: &impl Message, durable: bool) -> io::Result<()> {
    let mut bytes = message.encode_to_vec();
    // Inverted, or zeros, which a power cut can leave, would pass for an empty message.
    bytes.extend((!crc32fast::hash(&bytes)).to_le_bytes());
    replace_file(path, &bytes, durable)
}

/// The message that was saved in a file, unless that is missing or damaged.
pub fn load_message<M: Message + Default>(path: &Path) -> io::Result<Option<M>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        bytes => bytes?,
    };
    let checked = bytes
        .split_last_chunk()
        .filter(|&(body, &sum)| has_checksum(body, !u32::from_le_bytes(sum)));
    let message = checked.and_then(|(body, _)| M::decode(body).ok());
    if message.is_none() {
        tracing::warn!("{} is damaged", path.display());
    }
    Ok(message)
}

/// A fuzzer could never guess a checksum, and so would not reach the code behind it.
pub(crate) fn has_checksum(bytes: &[u8], sum: u32) -> bool {
    crc32fast::hash(bytes) == sum || cfg!(fuzzing)
}

//! The file of `--resume`: a line that names the format, a line with the token's CRC-32, the token.
//!
//! A subscription holds a lock on its file. Each save makes a new file, which is locked before it gets
//! the name.

use std::{
    fmt, fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use streamgrid_proto::MAX_REQUEST_BYTES;
use tempfile::NamedTempFile;

const KIND: &str = "streamgrid resume file ";
const VERSION: &str = "1\n";

const IN_USE: &str = "another subscription is using it; give each a file of its own";

/// More links in a row than a system follows.
const MAX_LINKS: usize = 64;

pub(super) struct ResumeFile {
    /// As the user gave it.
    name: PathBuf,
    /// What is replaced: a link stays a link.
    path: PathBuf,
    /// The file that is there, with its lock. Absent until there is one.
    held: Option<fs::File>,
    token: Vec<u8>,
    saved: bool,
}

impl ResumeFile {
    /// Reads it, if it exists. Whatever is not understood is an error, so that it is not replaced.
    pub(super) fn open(name: &Path) -> Result<Self> {
        let open = || {
            let held = hold(name)?;
            let token = held.as_ref().map(read).transpose()?.unwrap_or_default();
            let path = follow(name)?;
            anyhow::Ok(Self { name: name.to_owned(), path, held, saved: !token.is_empty(), token })
        };
        open().with_context(|| format!("cannot resume from {}", name.display()))
    }

    /// Empty at a first run.
    pub(super) fn token(&self) -> &[u8] {
        &self.token
    }

    /// Notes the token to be saved. All the rows that it covers must have been written.
    pub(super) fn advance(&mut self, token: &[u8]) {
        if self.token != token {
            token.clone_into(&mut self.token);
            self.saved = false;
        }
    }

    /// Replaces the file in one step, if there is news.
    pub(super) fn save(&mut self) -> Result<()> {
        if !self.saved {
            sync_stdout().context("cannot write to stdout")?;
            self.replace().with_context(|| format!("cannot write {self}"))?;
            self.saved = true;
        }
        Ok(())
    }

    fn replace(&mut self) -> io::Result<()> {
        let mut next = NamedTempFile::new_in(self.path.parent().unwrap_or(&self.path))
            // Its message would name a file that the user has never heard of.
            .map_err(|error| io::Error::from(error.kind()))?;
        next.write_all(&encode(&self.token))?;
        if let Ok(old) = fs::metadata(&self.path) {
            next.as_file().set_permissions(old.permissions())?;
        }
        next.as_file().sync_all()?;
        lock(next.as_file())?;
        let placed = match self.held {
            Some(_) => next.persist(&self.path),
            None => next.persist_noclobber(&self.path),
        };
        self.held = Some(placed.map_err(|failure| match failure.error.kind() {
            io::ErrorKind::AlreadyExists => io::Error::other(IN_USE),
            _ => failure.error,
        })?);
        Ok(())
    }
}

impl fmt::Display for ResumeFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.display().fmt(f)
    }
}

/// If the rows go to a file, a power cut must not keep the token and lose them.
fn sync_stdout() -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::fd::AsFd;
        let stdout = fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
        if stdout.metadata()?.is_file() {
            stdout.sync_data()?;
        }
    }
    Ok(())
}

/// Where links lead, whether or not a file is there.
fn follow(name: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(name)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    Ok(path)
}

/// A file system that has no locks goes unchecked.
fn lock(file: &fs::File) -> io::Result<()> {
    match file.try_lock() {
        Err(fs::TryLockError::WouldBlock) => Err(io::Error::other(IN_USE)),
        _ => Ok(()),
    }
}

/// Opens and locks the file, if it exists.
fn hold(path: &Path) -> Result<Option<fs::File>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        found => ensure!(found?.is_file(), "it is not a regular file"),
    }
    let file = fs::File::open(path)?;
    lock(&file)?;
    // The lock is free too if its owner has just replaced the file.
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        ensure!(file.metadata()?.ino() == fs::metadata(path)?.ino(), IN_USE);
    }
    Ok(Some(file))
}

fn read(file: &fs::File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_REQUEST_BYTES as u64).read_to_end(&mut bytes)?;
    decode(&bytes).map(<[u8]>::to_vec)
}

fn checksum(token: &[u8]) -> String {
    format!("{:08x}\n", crc32fast::hash(token))
}

fn encode(token: &[u8]) -> Vec<u8> {
    [KIND.as_bytes(), VERSION.as_bytes(), checksum(token).as_bytes(), token].concat()
}

/// An empty file, as `mktemp` makes, is as good as none.
fn decode(bytes: &[u8]) -> Result<&[u8]> {
    if bytes.is_empty() {
        return Ok(bytes);
    }
    let Some(rest) = bytes.strip_prefix(KIND.as_bytes()) else {
        bail!("it is not a resume file; name a new file, or one that `subscribe` wrote");
    };
    let Some(rest) = rest.strip_prefix(VERSION.as_bytes()) else {
        bail!("it is damaged, or was written by a newer version of streamgrid");
    };
    match rest.split_at_checked(checksum(&[]).len()) {
        Some((sum, token)) if sum == checksum(token).as_bytes() => Ok(token),
        _ => bail!("it is damaged; remove it to start again where --from says"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_cut_or_changed_bit_is_noticed() {
        let token = b"\x00a token\n\xff";
        let bytes = encode(token);
        assert_eq!(decode(&bytes).unwrap(), token);
        for length in 1..bytes.len() {
            assert!(decode(&bytes[..length]).is_err(), "cut to {length}");
        }
        for bit in 0..bytes.len() * 8 {
            let mut changed = bytes.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert!(decode(&changed).is_err(), "bit {bit}");
        }
    }

    #[cfg(unix)]
    #[test]
    fn a_link_stays_a_link_and_nothing_is_left_beside_it() {
        let directory = tempfile::tempdir().unwrap();
        let [target, link] = ["target", "link"].map(|name| directory.path().join(name));
        std::os::unix::fs::symlink("target", &link).unwrap();
        // At first it dangles.
        for token in [b"one", b"two"] {
            let mut file = ResumeFile::open(&link).unwrap();
            file.advance(token);
            file.save().unwrap();
            assert_eq!(fs::read(&target).unwrap(), encode(token));
        }
        assert!(link.is_symlink() && fs::read_dir(&directory).unwrap().count() == 2);
        assert!(ResumeFile::open(directory.path()).is_err());
    }

    #[test]
    fn a_file_serves_one_subscription_at_a_time() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("place");
        let [mut first, mut second] = [(); 2].map(|()| ResumeFile::open(&path).unwrap());
        for token in [b"one", b"two"] {
            first.advance(token);
            first.save().unwrap();
            for error in [second.save().err(), ResumeFile::open(&path).err()] {
                assert_eq!(error.unwrap().root_cause().to_string(), IN_USE);
            }
        }
        drop(first);
        assert_eq!(ResumeFile::open(&path).unwrap().token(), b"two");
    }
}

//! The file of `--resume`: a line each for the format, the token's CRC-32, and the token in base64.
//!
//! A subscription holds a lock on its file. Each save makes a new file, which is locked before it gets
//! the name.

use std::{
    fmt, fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use streamgrid_proto::MAX_REQUEST_BYTES;
use tempfile::NamedTempFile;

const KIND: &str = "streamgrid resume file";
const VERSION: u32 = 1;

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
            .map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => io::Error::other("its directory does not exist"),
                kind => kind.into(),
            })?;
        next.write_all(encode(&self.token).as_bytes())?;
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
    let mut text = String::new();
    file.take(2 * MAX_REQUEST_BYTES as u64).read_to_string(&mut text)?;
    decode(&text)
}

fn checksum(token: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(token))
}

fn encode(token: &[u8]) -> String {
    format!("{KIND} {VERSION}\n{}\n{}\n", checksum(token), BASE64_STANDARD.encode(token))
}

/// An empty file, as `mktemp` makes, is as good as none.
fn decode(text: &str) -> Result<Vec<u8>> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let Some(rest) = text.trim_start_matches('\u{feff}').trim_start().strip_prefix(KIND) else {
        bail!("it is not a resume file; name a new file, or one that `subscribe` wrote");
    };
    let mut words = rest.split_whitespace();
    let (version, sum) = (words.next().and_then(|word| word.parse().ok()), words.next());
    ensure!(version <= Some(VERSION), "it was written by a newer version of streamgrid");
    match BASE64_STANDARD.decode(String::from_iter(words)) {
        Ok(token) if version == Some(VERSION) && sum == Some(&checksum(&token)) => Ok(token),
        _ => bail!("it is damaged; restore a copy, or remove it to start again where --from says"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &[u8] = b"\x00a token\n\xff";

    #[test]
    fn no_cut_or_changed_bit_gives_another_token() {
        let text = encode(TOKEN);
        for length in 1..text.trim_end().len() {
            assert!(decode(&text[..length]).is_err(), "cut to {length}");
        }
        for (index, bit) in (0..text.len()).flat_map(|index| (0..7).map(move |bit| (index, bit))) {
            let mut changed = text.clone().into_bytes();
            changed[index] ^= 1 << bit;
            let token = decode(str::from_utf8(&changed).unwrap()).ok();
            assert!(token.is_none_or(|token| token == TOKEN), "byte {index}, bit {bit}");
        }
    }

    #[test]
    fn what_editors_and_shells_do_to_text_keeps_the_token() {
        let text = encode(TOKEN);
        for saved in [
            text.replace('\n', " \r\n"),
            format!("\u{feff}\n{text}\n\n"),
            text.trim_end().to_owned(),
            text,
        ] {
            assert_eq!(decode(&saved).unwrap(), TOKEN, "{saved:?}");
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
            assert_eq!(fs::read_to_string(&target).unwrap(), encode(token));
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

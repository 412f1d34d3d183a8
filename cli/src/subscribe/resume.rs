//! The file of `--resume`: a line that names the format, a line with the token's CRC-32, the token.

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

pub(super) struct ResumeFile {
    /// As the user gave it.
    name: PathBuf,
    /// What is replaced: a link stays a link.
    path: PathBuf,
    token: Vec<u8>,
    saved: bool,
}

impl ResumeFile {
    /// Reads it, if it exists. Whatever is not understood is an error, so that it is not replaced.
    pub(super) fn open(name: &Path) -> Result<Self> {
        let token = read(name).with_context(|| format!("cannot resume from {}", name.display()))?;
        let path = fs::canonicalize(name).or_else(|_| std::path::absolute(name))?;
        Ok(Self { name: name.to_owned(), path, saved: !token.is_empty(), token })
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

    fn replace(&self) -> io::Result<()> {
        let mut next = NamedTempFile::new_in(self.path.parent().unwrap_or(&self.path))
            // Its message would name a file that the user has never heard of.
            .map_err(|error| io::Error::from(error.kind()))?;
        next.write_all(&encode(&self.token))?;
        if let Ok(old) = fs::metadata(&self.path) {
            next.as_file().set_permissions(old.permissions())?;
        }
        next.as_file().sync_all()?;
        next.persist(&self.path)?;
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

fn read(path: &Path) -> Result<Vec<u8>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        found => ensure!(found?.is_file(), "it is not a regular file"),
    }
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(MAX_REQUEST_BYTES as u64).read_to_end(&mut bytes)?;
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
        fs::write(&target, "").unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();
        let mut file = ResumeFile::open(&link).unwrap();
        file.advance(b"token");
        file.save().unwrap();
        assert_eq!(ResumeFile::open(&target).unwrap().token(), b"token");
        assert!(link.is_symlink() && fs::read_dir(&directory).unwrap().count() == 2);
        assert!(ResumeFile::open(directory.path()).is_err());
    }
}

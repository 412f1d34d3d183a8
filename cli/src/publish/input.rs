//! Where the rows come from.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::{
    fs::File,
    io::{AsyncRead, AsyncReadExt},
};

const CHUNK_BYTES: usize = 256 << 10;

pub(super) struct Input {
    pub(super) name: String,
    /// Whether it has an end that is known beforehand, as a pipe has not.
    pub(super) is_file: bool,
    /// Drawn only for a file, and only on a terminal.
    pub(super) progress: ProgressBar,
    source: Box<dyn AsyncRead + Unpin>,
    chunk: Vec<u8>,
}

impl Input {
    pub(super) async fn open(path: Option<&Path>) -> Result<Self> {
        let mut input = Self {
            name: "stdin".to_owned(),
            is_file: false,
            progress: ProgressBar::hidden(),
            source: Box::new(tokio::io::stdin()),
            chunk: vec![0; CHUNK_BYTES],
        };
        let Some(path) = path.filter(|path| *path != "-") else { return Ok(input) };
        input.name = path.display().to_string();
        let file = File::open(path).await.with_context(|| format!("cannot open {}", input.name))?;
        let metadata = file.metadata().await?;
        ensure!(!metadata.is_dir(), "cannot read {}: it is a directory", input.name);
        if metadata.is_file() {
            let style =
                ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left");
            input.progress = ProgressBar::new(metadata.len()).with_style(style?);
            input.is_file = true;
        }
        input.source = Box::new(file);
        Ok(input)
    }

    /// Whatever has come, without waiting for more. It is empty only at the end.
    pub(super) async fn read(&mut self) -> Result<&[u8]> {
        let read = self.source.read(&mut self.chunk).await;
        let length = read.with_context(|| format!("cannot read {}", self.name))?;
        self.progress.inc(length as u64);
        Ok(&self.chunk[..length])
    }
}

//! Where the rows come from.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::{
    fs::File,
    io::{AsyncRead, AsyncReadExt},
    time::timeout,
};

const CHUNK_BYTES: usize = 256 << 10;

/// The most that is looked at before the first row is sent, and the longest that a pipe has for it.
const SAMPLE_BYTES: usize = 16 << 20;
const SAMPLE_TIME: Duration = Duration::from_secs(2);

pub(super) struct Input {
    pub(super) name: String,
    /// Whether it has an end that is known beforehand, as a pipe has not.
    pub(super) is_file: bool,
    /// Whether it is text, of which only whole lines can be tried.
    pub(super) has_lines: bool,
    /// Drawn only for a file, and only on a terminal.
    pub(super) progress: ProgressBar,
    source: Box<dyn AsyncRead + Unpin>,
    chunk: Vec<u8>,
    /// What was read ahead, and how much of that has been handed out since.
    ahead: Vec<u8>,
    handed_out: usize,
    /// A terminal would take another read for the start of a new input.
    has_ended: bool,
}

impl Input {
    pub(super) async fn open(path: Option<&Path>) -> Result<Self> {
        let mut input = Self {
            name: "stdin".to_owned(),
            is_file: false,
            has_lines: true,
            progress: ProgressBar::hidden(),
            source: Box::new(tokio::io::stdin()),
            chunk: vec![0; CHUNK_BYTES],
            ahead: Vec::new(),
            handed_out: 0,
            has_ended: false,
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

    /// The whole lines that were read ahead.
    pub(super) fn sample(&self) -> &[u8] {
        let last_end = || self.ahead.iter().rposition(|byte| b"\r\n".contains(byte));
        if self.has_ended || !self.has_lines {
            &self.ahead
        } else {
            &self.ahead[..last_end().map_or(0, |at| at + 1)]
        }
    }

    /// Waits for more to read ahead. False if the sample is already all that it can be.
    pub(super) async fn extend_sample(&mut self) -> Result<bool> {
        if self.has_ended || self.ahead.len() >= SAMPLE_BYTES {
            return Ok(false);
        }
        let length = self.receive().await?;
        self.ahead.extend_from_slice(&self.chunk[..length]);
        Ok(true)
    }

    /// Reads ahead as far as is allowed.
    pub(super) async fn fill_sample(&mut self) -> Result<()> {
        let patience = if self.is_file { Duration::MAX } else { SAMPLE_TIME };
        let fill = async {
            while self.extend_sample().await? {}
            Ok(())
        };
        timeout(patience, fill).await.unwrap_or(Ok(()))
    }

    /// Whatever has come, starting with the sample, without waiting for more. It is empty only at
    /// the end.
    pub(super) async fn read(&mut self) -> Result<&[u8]> {
        let chunk = if self.handed_out < self.ahead.len() {
            let start = self.handed_out;
            self.handed_out = self.ahead.len().min(start + CHUNK_BYTES);
            &self.ahead[start..self.handed_out]
        } else {
            self.ahead = Vec::new();
            let length = if self.has_ended { 0 } else { self.receive().await? };
            &self.chunk[..length]
        };
        self.progress.inc(chunk.len() as u64);
        Ok(chunk)
    }

    async fn receive(&mut self) -> Result<usize> {
        let read = self.source.read(&mut self.chunk).await;
        let length = read.with_context(|| format!("cannot read {}", self.name))?;
        self.has_ended = length == 0;
        Ok(length)
    }
}

//! The input, read as rows of the table.

use anyhow::{Context, Result, bail};
use streamgrid_formats::{Reader, Rejection, Row};

use super::{Input, report};
use crate::output::{note, printable};

/// How far the first row is waited for, since each try reads the sample again.
const MAX_PREAMBLE_BYTES: usize = 64 << 10;

pub(super) struct Source {
    pub(super) input: Input,
    reader: Reader,
    is_rehearsed: bool,
    /// The rows that were handed on or rejected.
    pub(super) rows: u64,
}

impl Source {
    pub(super) fn new(input: Input, reader: Reader) -> Self {
        Self { input, reader, is_rehearsed: false, rows: 0 }
    }

    /// Takes in more of the input, and says whether that was the end.
    pub(super) async fn read(&mut self) -> Result<bool> {
        if !self.is_rehearsed && self.input.has_lines {
            self.rehearse().await?;
            self.is_rehearsed = true;
        }
        let chunk = self.input.read().await?;
        if chunk.is_empty() {
            self.reader.finish()
        } else {
            self.reader.feed(chunk)
        }
        Ok(chunk.is_empty())
    }

    /// Looks as far ahead as it takes to learn how dates and numbers are written. If the first rows
    /// leave no doubt, they wait for nothing.
    async fn rehearse(&mut self) -> Result<()> {
        let mut tried = self.reader.rehearse(self.input.sample());
        while tried.rows == 0 && tried.rejection.is_none() && tried.error.is_none() {
            if self.input.sample().len() > MAX_PREAMBLE_BYTES || !self.input.extend_sample().await?
            {
                break;
            }
            tried = self.reader.rehearse(self.input.sample());
        }
        if tried.wants_more {
            self.input.fill_sample().await?;
            tried = self.reader.rehearse(self.input.sample());
        }
        match tried.doubt {
            Some(doubt) if tried.rows == 0 => bail!("{}: {doubt}", self.input.name),
            _ => Ok(()),
        }
    }

    /// Hands on each good row that has been read, and reports the others and those that are refused.
    pub(super) async fn drain(
        &mut self,
        mut take: impl AsyncFnMut(&Row<'_>) -> Result<Option<Rejection>>,
    ) -> Result<()> {
        while let Some(row) = self.reader.next_row().with_context(|| self.input.name.clone())? {
            let rejection = match row {
                Ok(row) => take(&row).await?,
                Err(rejection) => Some(rejection),
            };
            if let Some(rejection) = rejection {
                report(&self.input.progress, &rejection);
            }
            self.rows += 1;
        }
        Ok(())
    }

    /// Clears the progress bar, and says what the reader passed over.
    pub(super) fn close(&self) {
        self.input.progress.finish_and_clear();
        for text in self.reader.notes() {
            note(format_args!("note: {}", printable(&text)));
        }
    }
}

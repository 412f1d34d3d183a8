//! Cutting a CSV record into cells.
//!
//! The `csv` crate cannot tell `""` from an empty cell, and reads a stray quote as one cell that
//! swallows the rows after it. We need the first for NULL, and must report the second.

use std::{borrow::Cow, ops::Range};

/// The cells of a record that may still be growing.
#[derive(Debug, Default)]
pub(super) struct Cells {
    cells: Vec<Cell>,
    /// The part so far of a quoted cell that is not closed yet.
    open: Option<Range<usize>>,
}

#[derive(Debug)]
pub(super) struct Cell {
    /// Where its text is in the record, without the quotes around it.
    pub(super) span: Range<usize>,
    pub(super) quoted: bool,
}

pub(super) enum Split {
    Complete,
    /// The record ends inside quotes, so it needs another line.
    Open,
    /// Text follows a closing quote.
    Stray,
}

impl Cells {
    /// The cells that are complete.
    pub(super) fn as_slice(&self) -> &[Cell] {
        &self.cells
    }

    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub(super) fn clear(&mut self) {
        self.cells.clear();
        self.open = None;
    }

    /// Splits a record. After [`Split::Open`], it carries on where it stopped.
    pub(super) fn split(&mut self, record: &[u8], separator: u8) -> Split {
        let after_spaces =
            |from: usize| from + record[from..].iter().take_while(|&&byte| byte == b' ').count();
        let mut at = 0;
        loop {
            if self.open.is_none() {
                let first = after_spaces(at);
                self.open = (record.get(first) == Some(&b'"')).then_some(first + 1..first + 1);
            }
            let end = if let Some(so_far) = self.open.take() {
                let Some(quote) = closing_quote(record, so_far.end) else {
                    self.open = Some(so_far.start..record.len());
                    return Split::Open;
                };
                let end = after_spaces(quote + 1);
                if record.get(end).is_some_and(|&byte| byte != separator) {
                    return Split::Stray;
                }
                self.cells.push(Cell { span: so_far.start..quote, quoted: true });
                end
            } else {
                let end = memchr::memchr(separator, &record[at..]).map_or(record.len(), |n| at + n);
                self.cells.push(Cell { span: at..end, quoted: false });
                end
            };
            if end == record.len() {
                return Split::Complete;
            }
            at = end + 1;
        }
    }
}

impl Cell {
    pub(super) fn is_blank(&self, record: &[u8]) -> bool {
        record[self.span.clone()].trim_ascii().is_empty()
    }

    pub(super) fn text<'a>(&self, record: &'a str) -> Cow<'a, str> {
        let text = &record[self.span.clone()];
        if self.quoted && text.contains('"') {
            text.replace("\"\"", "\"").into()
        } else {
            text.into()
        }
    }
}

/// The first quote from `at` on that is not doubled.
fn closing_quote(record: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr(b'"', &record[at..])?;
        if record.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// Which of tab, semicolon, comma and bar a header has most often outside quotes. In a tie it is the
/// first of these, as a name is likelier to hold a later one.
pub(super) fn separator_of(header: &[u8]) -> u8 {
    let unquoted = header.split(|&byte| byte == b'"').step_by(2).flatten();
    let counts = b"|,;\t".map(|it| (unquoted.clone().filter(|&&byte| byte == it).count(), it));
    let most = counts.into_iter().filter(|&(count, _)| count > 0).max_by_key(|&(count, _)| count);
    most.map_or(b',', |(_, separator)| separator)
}

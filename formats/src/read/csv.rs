//! CSV under a header.
//!
//! An empty cell is NULL. In a TEXT column `""` is the empty text, unless the file quotes every
//! cell and so has no other way to write NULL. Spaces around a value matter only in a TEXT column,
//! and not even there if the header shows that the file pads its cells.

use std::borrow::Cow;

use streamgrid_model::{DataType, Value};

use super::{
    Next, ReadError, Rejection, Row,
    cells::{Cell, Cells, Split, separator_of},
    lines::{Lines, NOT_UTF8, Step, TOO_LONG},
    scalar,
    target::Target,
};

const UNCLOSED: &str = "a quote is not closed where its cell ends; double any quote inside a cell";

#[derive(Debug, Default)]
pub(super) struct Decoder {
    header: Option<Header>,
    /// Known from the header's first line on.
    separator: Option<u8>,
    cells: Cells,
}

#[derive(Debug)]
struct Header {
    /// The table's column for each cell. A cell without a name has none, and must stay empty.
    columns: Vec<Option<usize>>,
    padded: bool,
    all_quoted: bool,
}

enum Framed {
    Record,
    /// The record has no proper end.
    Broken(&'static str),
    Nothing,
}

impl Decoder {
    pub(super) fn next_row<'a>(
        &mut self,
        lines: &'a mut Lines,
        target: &'a Target,
    ) -> Result<Next<'a>, ReadError> {
        loop {
            let framed = self.frame(lines)?;
            let (line, cells) = (lines.first(), self.cells.as_slice());
            match (framed, &self.header) {
                (Framed::Nothing, _) => return Ok(None),
                (Framed::Broken(reason), None) => {
                    return Err(ReadError::Header { line, reason: reason.to_owned() });
                }
                (Framed::Broken(reason), Some(header)) => {
                    // The lines that a stray quote ran over are rows in their own right.
                    lines.dismiss_first_line();
                    let column = header.column(cells.len()).filter(|_| reason == UNCLOSED);
                    self.cells.clear();
                    return Ok(Some(Err(target.reject(line, column, reason))));
                }
                (Framed::Record, _) if is_blank(cells, lines.record()) => {}
                (Framed::Record, None) => {
                    let header = Header::read(cells, lines.record(), target);
                    self.header =
                        Some(header.map_err(|reason| ReadError::Header { line, reason })?);
                }
                (Framed::Record, Some(header)) => {
                    return Ok(Some(header.decode(cells, lines, target)));
                }
            }
        }
    }

    /// Reads lines until they make a record, and splits it.
    fn frame(&mut self, lines: &mut Lines) -> Result<Framed, ReadError> {
        if !self.cells.is_open() {
            lines.dismiss();
            self.cells.clear();
            self.separator.take_if(|_| self.header.is_none());
        }
        let width = self.header.as_ref().map_or(usize::MAX, |header| header.columns.len());
        loop {
            match lines.advance()? {
                Step::Line => {}
                Step::TooLong | Step::End if self.cells.is_open() => {
                    return Ok(Framed::Broken(UNCLOSED));
                }
                Step::TooLong => return Ok(Framed::Broken(TOO_LONG)),
                Step::Starved | Step::End => return Ok(Framed::Nothing),
            }
            let separator = *self.separator.get_or_insert_with(|| separator_of(lines.record()));
            match self.cells.split(lines.record(), separator) {
                _ if self.header.is_none() && is_json(lines.record()) => {
                    return Ok(Framed::Broken("it looks like JSON, but is being read as CSV"));
                }
                Split::Complete => return Ok(Framed::Record),
                // Giving up at the header's width bounds how often a line can be read again.
                Split::Open if self.cells.as_slice().len() < width => {}
                Split::Open | Split::Stray => return Ok(Framed::Broken(UNCLOSED)),
            }
        }
    }
}

fn all_quoted(cells: &[Cell]) -> bool {
    cells.iter().all(|cell| cell.quoted)
}

fn is_json(record: &[u8]) -> bool {
    matches!(record.trim_ascii(), [b'{', .., b'}'])
}

/// Spreadsheets save an empty row as bare separators.
fn is_blank(cells: &[Cell], record: &[u8]) -> bool {
    cells.iter().all(|cell| record[cell.span.clone()].trim_ascii().is_empty())
        && !matches!(cells, [Cell { quoted: true, .. }])
}

impl Header {
    fn read(cells: &[Cell], record: &[u8], target: &Target) -> Result<Self, String> {
        let record = str::from_utf8(record).map_err(|_| NOT_UTF8)?;
        let mut named = vec![false; target.table.columns.len()];
        let mut header = Self { columns: Vec::new(), padded: false, all_quoted: all_quoted(cells) };
        for cell in cells {
            let name = cell.text(record);
            header.padded |= !cell.quoted && name.trim() != name;
            let column = (!name.trim().is_empty()).then(|| target.find(&name)).transpose()?;
            if column.is_some_and(|column| std::mem::replace(&mut named[column], true)) {
                return Err(format!("it names {} twice", scalar::excerpt(name.trim())));
            }
            header.columns.push(column);
        }
        match target.missing_key(|column| named[column]) {
            Some(key) => Err(format!(
                "it lacks the key column {}; add it, or give a view that pins it to one value",
                target.table.columns[key].name
            )),
            None => Ok(header),
        }
    }

    fn column(&self, cell: usize) -> Option<usize> {
        self.columns.get(cell).copied().flatten()
    }

    fn decode<'a>(
        &self,
        cells: &[Cell],
        lines: &'a Lines,
        target: &'a Target,
    ) -> Result<Row<'a>, Rejection> {
        let line = lines.first();
        if cells.len() != self.columns.len() {
            let (expected, found) = (self.columns.len(), cells.len());
            let mut reason = format!("expected {expected} cells, as in the header, found {found}");
            if lines.last() > line {
                reason += &format!(" in a row that quotes carry on to line {}", lines.last());
            }
            return Err(Rejection::of_row(line, reason));
        }
        let record = str::from_utf8(lines.record()).map_err(|error| {
            let cell = cells.partition_point(|cell| cell.span.end <= error.valid_up_to());
            target.reject(line, self.column(cell), NOT_UTF8)
        })?;

        let quotes_matter = !(self.all_quoted && all_quoted(cells));
        let mut values = target.defaults();
        for (index, (cell, &column)) in cells.iter().zip(&self.columns).enumerate() {
            let text = match cell.text(record) {
                Cow::Borrowed(text) if self.padded && !cell.quoted => text.trim().into(),
                text => text,
            };
            let Some(column) = column else {
                if text.trim().is_empty() {
                    continue;
                }
                let reason = format!("cell {} has a value, but no name in the header", index + 1);
                return Err(Rejection::of_row(line, reason));
            };
            values[column] = match target.table.columns[column].data_type {
                DataType::Text if (cell.quoted && quotes_matter) || !text.is_empty() => {
                    Value::Text(text)
                }
                _ if text.trim().is_empty() => Value::Null,
                data_type => scalar::parse(data_type, text.trim())
                    .map_err(|reason| target.reject(line, Some(column), reason))?,
            };
        }
        target.row(line, values)
    }
}

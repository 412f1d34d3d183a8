//! Aligned columns for a terminal.
//!
//! A stream has no last row to measure, so a column is as wide as its widest cell so far.

use std::iter::repeat_n;

use streamgrid_model::{DataType, Field, Value};
use unicode_width::UnicodeWidthStr;

use super::printable;

/// A wider cell is printed in full, but does not widen its column for all rows to come.
const MAX_WIDTH: usize = 80;

pub(crate) struct Table {
    /// Until it has been printed.
    header: Option<Vec<String>>,
    columns: Vec<Column>,
}

struct Column {
    width: usize,
    numeric: bool,
}

impl Table {
    pub(crate) fn new(fields: &[Field]) -> Self {
        let columns = fields.iter().map(|field| Column {
            width: 0,
            numeric: matches!(field.data_type, DataType::BigInt | DataType::Double),
        });
        let header = fields.iter().map(|field| printable(&field.name).into_owned());
        Self { header: Some(header.collect()), columns: columns.collect() }
    }

    /// The lines for these rows; the first time, under the header.
    pub(crate) fn render<'a>(
        &mut self,
        rows: impl Iterator<Item: IntoIterator<Item = Value<'a>>>,
    ) -> String {
        let cell = |value: Value<'_>| match value {
            Value::Signal(signal) => format!("{signal:?}"),
            _ => printable(&value.to_string()).into_owned(),
        };
        let rows: Vec<Vec<_>> = rows.map(|row| row.into_iter().map(cell).collect()).collect();
        let header = self.header.take();
        for row in header.iter().chain(&rows) {
            for (column, cell) in self.columns.iter_mut().zip(row) {
                column.width = column.width.max(width(cell).min(MAX_WIDTH));
            }
        }
        let rule = self.columns.iter().map(|column| "─".repeat(column.width));
        let top = header.map(|header| [header, rule.collect()]);
        top.iter().flatten().chain(&rows).map(|cells| self.line(cells)).collect()
    }

    fn line(&self, cells: &[String]) -> String {
        let mut line = String::new();
        // Spaces are owed until text follows them, so that no line ends in any.
        let mut owed = 0;
        for (column, cell) in self.columns.iter().zip(cells) {
            let slack = column.width.saturating_sub(width(cell));
            let (before, after) = if column.numeric { (slack, 0) } else { (0, slack) };
            owed += before;
            if !cell.is_empty() {
                line.extend(repeat_n(' ', std::mem::take(&mut owed)));
                line.push_str(cell);
            }
            owed += after + 2;
        }
        line + "\n"
    }
}

/// The columns of a terminal that `text` takes up.
pub(crate) fn width(text: &str) -> usize {
    text.width()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_gets_one_header_and_its_text_stays_text() {
        let fields = [Field::new("host", DataType::Text), Field::new("n", DataType::BigInt)];
        let mut table = Table::new(&fields);
        let first = [["東京都".into(), 7.into()], ["a".into(), Value::Null]];
        let expected = "host       n\n──────  ────\n東京都     7\na       NULL\n";
        assert_eq!(table.render(first.into_iter()), expected);
        let second = [["\x1b[2J\n".into(), 12.into()]];
        assert_eq!(table.render(second.into_iter()), "\\u{1b}[2J\\n    12\n");
    }
}

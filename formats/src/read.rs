//! Text to typed rows.
//!
//! Every line with data ends up in a row, a rejection, an error or the count of those skipped. Nothing
//! ambiguous is guessed at, and the result does not depend on how the input was cut into chunks.

mod cells;
mod csv;
mod date;
mod header;
mod infer;
mod json;
mod lines;
mod mapping;
mod number;
mod options;
pub(crate) mod points;
mod records;
mod rehearsal;
mod samples;
mod scalar;
mod spelling;
mod target;
#[cfg(test)]
mod tests;
mod wav;

use std::fmt;

use streamgrid_model::{Condition, Table, Value};

use crate::Syntax;
pub(crate) use date::month;
pub use infer::{InferError, Inferred, KeyHints, infer};
use lines::Lines;
pub use mapping::Mapping;
pub use options::{DateOrder, Decimal, EpochUnit, ReadOptions};
pub use rehearsal::Rehearsal;
pub(crate) use scalar::excerpt;
use target::Target;
pub use wav::Recorded;

/// The most that one row may take up in the input.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// Turns chunks of input into rows of one table.
///
/// [`feed`](Self::feed) it a chunk, then call [`next_row`](Self::next_row) until that gives `None`.
/// At the end of the input, [`finish`](Self::finish) it and do the same.
#[derive(Debug)]
pub struct Reader {
    syntax: Syntax,
    lines: Lines,
    target: Target,
    decoder: Decoder,
}

#[derive(Debug)]
enum Decoder {
    Csv(csv::Decoder),
    JsonLines,
    Line(points::Decoder),
    Prom(Result<samples::Columns, String>),
    Wav(wav::Decoder),
}

/// A row that fits the table.
#[derive(Debug, PartialEq)]
pub struct Row<'a> {
    /// The line on which it starts, from 1.
    pub line: u64,
    /// A value for each of the table's columns, in the table's order.
    pub values: Vec<Value<'a>>,
}

/// A row that does not fit. Reading goes on after it.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    /// The line on which it starts, from 1.
    pub line: u64,
    /// The column at fault, unless it is the row as a whole.
    pub column: Option<String>,
    /// What is wrong, for a person to read.
    pub reason: String,
}

/// A fault that leaves no row readable.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    /// The input starts as UTF-16 does.
    #[error("the input looks like UTF-16; save it as UTF-8, or convert it with iconv")]
    Utf16,
    /// The header does not name the table's columns.
    #[error("line {line} is not a usable header: {reason}")]
    Header {
        /// The line that comes closest to one.
        line: u64,
        /// What is wrong, for a person to read.
        reason: String,
    },
    /// The input is not for this table.
    #[error("{0}")]
    Table(String),
    /// The input is no WAV file that can be read.
    #[error("{0}")]
    Wav(String),
}

/// What a [`Reader`] has next; `None` if it needs more input or there is no more.
type Next<'a> = Option<Result<Row<'a>, Rejection>>;

impl Reader {
    /// A reader for a producer with this view. A column that the input leaves out gets the value to
    /// which the view pins it, or else NULL.
    pub fn new(syntax: impl Into<Syntax>, table: &Table, view: &Condition) -> Self {
        Self::with_options(syntax, table, view, ReadOptions::default())
    }

    /// The same, for an input that leaves something open.
    pub fn with_options(
        syntax: impl Into<Syntax>,
        table: &Table,
        view: &Condition,
        options: ReadOptions,
    ) -> Self {
        Self::of(syntax.into(), Target::new(table, view, options))
    }

    fn of(syntax: Syntax, target: Target) -> Self {
        let decoder = match syntax {
            Syntax::Csv => Decoder::Csv(csv::Decoder::default()),
            Syntax::JsonLines => Decoder::JsonLines,
            Syntax::Line(precision) => Decoder::Line(points::Decoder::new(precision)),
            Syntax::Prom => Decoder::Prom(samples::Columns::of(&target.table)),
            Syntax::Wav(recorded) => Decoder::Wav(wav::Decoder::new(recorded)),
        };
        Self { syntax, lines: Lines::default(), target, decoder }
    }

    /// Adds to the input. A chunk may end anywhere.
    pub fn feed(&mut self, chunk: &[u8]) {
        match &mut self.decoder {
            Decoder::Wav(decoder) => decoder.feed(chunk),
            _ => self.lines.feed(chunk),
        }
    }

    /// Ends the input, and with it the last line.
    pub fn finish(&mut self) {
        match &mut self.decoder {
            Decoder::Wav(decoder) => decoder.finish(),
            _ => self.lines.finish(),
        }
    }

    /// What it has passed over or concluded so far, for a person to read.
    pub fn notes(&self) -> Vec<String> {
        let order = self.target.spelling.assumed_order.get().map(|order| {
            format!(
                "read dates as --date-order {}, the only order that fits some of them",
                order.name()
            )
        });
        let skipped = match &self.decoder {
            Decoder::Line(decoder) => decoder.skipped.note(),
            _ => None,
        };
        self.target.notes.borrow().iter().cloned().chain(order).chain(skipped).collect()
    }

    /// The next row or rejection that the input so far holds in full.
    pub fn next_row(&mut self) -> Result<Next<'_>, ReadError> {
        match &mut self.decoder {
            Decoder::Csv(decoder) => decoder.next_row(&mut self.lines, &self.target),
            Decoder::JsonLines => json::next_row(&mut self.lines, &self.target),
            Decoder::Line(decoder) => decoder.next_row(&mut self.lines, &self.target),
            Decoder::Prom(Ok(columns)) => columns.next_row(&mut self.lines, &self.target),
            Decoder::Prom(Err(reason)) => Err(ReadError::Table(reason.clone())),
            Decoder::Wav(decoder) => decoder.next_row(&self.target),
        }
    }
}

impl Rejection {
    fn of_row(line: u64, reason: impl Into<String>) -> Self {
        Self { line, column: None, reason: reason.into() }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.column {
            Some(column) => write!(f, "line {}, column {column}: {}", self.line, self.reason),
            None => write!(f, "line {}: {}", self.line, self.reason),
        }
    }
}

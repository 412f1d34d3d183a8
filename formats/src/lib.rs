//! Reading and writing rows as CSV and JSON Lines, reading what InfluxDB's and Prometheus' agents
//! write and WAV files, and writing Parquet. Nothing here does I/O of its own.

pub mod line;
mod parquet;
pub mod prom;
mod read;
mod shape;
#[cfg(test)]
mod testing;
mod write;

pub use parquet::ParquetWriter;
pub use read::{
    DateOrder, Decimal, EpochUnit, InferError, Inferred, KeyHints, MAX_LINE_BYTES, Mapping,
    ReadError, ReadOptions, Reader, Recorded, Rehearsal, Rejection, Row, infer,
};
pub use shape::Shape;
pub use write::Writer;

/// A way to write rows as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// RFC 4180, under a header. On reading, semicolons, tabs or bars may stand for the commas.
    Csv,
    /// One JSON object on each line.
    JsonLines,
}

/// What a [`Reader`] reads: a [`Format`], or the text of another system, which is never written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// See [`Format::Csv`].
    Csv,
    /// See [`Format::JsonLines`].
    JsonLines,
    /// InfluxDB [line protocol](line).
    Line(line::Precision),
    /// [Prometheus' text format](prom).
    Prom,
    /// A WAV file, whose channels become signals.
    Wav(Recorded),
}

impl From<Format> for Syntax {
    fn from(format: Format) -> Self {
        match format {
            Format::Csv => Self::Csv,
            Format::JsonLines => Self::JsonLines,
        }
    }
}

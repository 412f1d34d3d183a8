//! The table that a sample of the input calls for.
//!
//! A column gets the type of most of its values, so that a stray word is rejected later instead of
//! turning a measurement into text. The key is the columns of short text that are never empty.

mod survey;
mod votes;

use streamgrid_model::{
    Condition, DataType, Field, Schema, Value,
    sql::{self, SqlError, Statement, quoted},
};

use super::{ReadError, ReadOptions, Reader, Rejection, spelling::Spelling, target::loose};
use crate::{Shape, Syntax, line, prom};
use votes::Votes;

/// Names that leave no doubt that a column holds instants.
const INSTANT_NAMES: [&str; 3] = ["ts", "timestamp", "datetime"];

/// Names that may also be those of a duration or of a time of day.
const TIME_NAMES: [&str; 6] = ["time", "date", "t", "epoch", "unixtime", "unixtimestamp"];

/// A table that has yet to be created.
#[derive(Debug)]
pub struct Inferred {
    /// Its `CREATE TABLE`, on one line.
    pub create: String,
    /// Where the header was found, which a reader should be told.
    pub header_line: Option<u64>,
}

/// Why a sample gives no table.
#[derive(Debug, thiserror::Error)]
pub enum InferError {
    /// More of the input may help.
    #[error("there is no row to infer a table from")]
    NoRows,
    /// The same, for line protocol.
    #[error("no good line has the measurement {0}; the table must be named as the lines begin")]
    NoPoints(String),
    /// The columns have no names.
    #[error("none of the first lines looks like a header; add one, or give --header-line")]
    NoHeader,
    /// Not one row would be stored. This is the first.
    #[error("no row can be read: {0}")]
    Unreadable(Rejection),
    /// A column that was given for the key is not there.
    #[error("--key names {name}, but the columns are {known}")]
    NoSuchKey {
        /// As it was given.
        name: String,
        /// A list of the input's columns.
        known: String,
    },
    /// Reading ended early.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// Its names, or its number of columns, are past what a table can have.
    #[error(transparent)]
    Sql(#[from] SqlError),
}

/// What the user says of the key.
#[derive(Clone, Copy, Debug, Default)]
pub struct KeyHints<'a> {
    /// Its columns, in place of those that the sample suggests.
    pub names: Option<&'a [String]>,
    /// The producer's view. Its columns are in the key, and are added if the input lacks them.
    pub view: &'a str,
}

/// Infers the `table` from some whole lines at the start of an input.
pub fn infer(
    syntax: impl Into<Syntax>,
    sample: &[u8],
    table: &str,
    hints: KeyHints<'_>,
    options: &ReadOptions,
) -> Result<Inferred, InferError> {
    let (syntax, spelling) = (syntax.into(), Spelling::new(options.clone()));
    let (found, header_line) = match syntax {
        Syntax::Csv => survey::csv(sample, &spelling)?,
        Syntax::JsonLines => (survey::json(sample, &spelling)?, None),
        Syntax::Line(_) => {
            let shape = line::shape(sample, table);
            if shape.columns.is_empty() {
                return Err(InferError::NoPoints(table.into()));
            }
            return given(shape, table, hints);
        }
        Syntax::Wav(_) => {
            let shape = super::wav::shape(sample)?.ok_or(InferError::NoRows)?;
            return given(shape, table, hints);
        }
        Syntax::Prom => {
            let in_view = sql::view_columns(hints.view)?;
            let own =
                in_view.iter().map(|field| &field.name).chain(hints.names.unwrap_or_default());
            let shape = prom::shape(&Vec::from_iter(own.map(String::as_str)));
            return given(shape, table, KeyHints { names: None, ..hints });
        }
    };
    let mut draft = Shape { columns: columns(&found), key: Vec::new() };
    draft.find_time(&found, options.epoch.is_some());

    // Rows that will be rejected, such as one of units or of totals, say nothing of the key.
    let mut is_label = Vec::from_iter(found.iter().zip(&draft.columns).map(|(votes, column)| {
        let is_time = TIME_NAMES.contains(&&*loose(&column.name));
        column.data_type == DataType::Text && votes.are_labels() && !is_time
    }));
    let Statement::CreateTable { table: keyless, .. } =
        sql::statement(&draft.sql(table), &Schema::default())?
    else {
        return Err(InferError::NoRows);
    };
    let options = ReadOptions { header_line, ..options.clone() };
    let mut reader = Reader::with_options(syntax, &keyless, &Condition::always(), options);
    let tried = reader.rehearse(sample);
    match (tried.error, tried.doubt.or(tried.rejection)) {
        (Some(error), _) => return Err(error.into()),
        (_, Some(first)) if tried.rows == 0 => return Err(InferError::Unreadable(first)),
        _ => {}
    }
    reader.run_through(sample, |row| {
        is_label.iter_mut().zip(row.values).for_each(|(is, value)| *is &= value != Value::Null);
    });
    draft.key.extend((0..is_label.len()).filter(|&column| is_label[column]));

    draft.follow(hints, &found)?;
    Ok(Inferred { create: draft.sql(table), header_line })
}

/// For a format that says itself what its columns are.
fn given(mut shape: Shape, table: &str, hints: KeyHints<'_>) -> Result<Inferred, InferError> {
    shape.follow(hints, &[])?;
    Ok(Inferred { create: shape.sql(table), header_line: None })
}

/// Each is named in lower case with `_` between words, unless it could then be taken for another.
fn columns(found: &[Votes]) -> Vec<Field> {
    let keys = Vec::from_iter(found.iter().map(|votes| loose(&votes.label)));
    let columns = found.iter().zip(&keys).map(|(votes, key)| {
        let is_distinct = !key.is_empty() && keys.iter().filter(|other| *other == key).count() == 1;
        let words = votes.label.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty());
        let name = match votes.label.to_lowercase() {
            _ if !is_distinct => votes.label.clone(),
            plain if quoted(&plain) == plain => plain,
            _ => Vec::from_iter(words).join("_").to_lowercase(),
        };
        Field::new(name, votes.winner())
    });
    columns.collect()
}

impl Shape {
    /// Numbers are times only if their column's name or the user says so.
    fn find_time(&mut self, found: &[Votes], has_unit: bool) {
        let has_time =
            |columns: &[Field]| columns.iter().any(|it| it.data_type == DataType::Timestamp);
        let had_time = has_time(&self.columns);
        for (column, votes) in self.columns.iter_mut().zip(found) {
            let name = &&*loose(&column.name);
            let (is_instant, may_be) = (INSTANT_NAMES.contains(name), TIME_NAMES.contains(name));
            let counts = votes.are_recent_times() || (has_unit && votes.are_numbers());
            if (is_instant && !had_time) || ((is_instant || may_be) && counts) {
                column.data_type = DataType::Timestamp;
            }
        }
        if has_unit
            && !has_time(&self.columns)
            && let Some(first) = found.iter().position(Votes::are_recent_times)
        {
            self.columns[first].data_type = DataType::Timestamp;
        }
    }

    fn follow(&mut self, hints: KeyHints<'_>, found: &[Votes]) -> Result<(), InferError> {
        let in_view = sql::view_columns(hints.view)?;
        let position = |columns: &[Field], name: &str| {
            let exact = columns.iter().position(|column| column.name == name);
            exact.or_else(|| columns.iter().position(|column| loose(&column.name) == loose(name)))
        };
        for Field { name, data_type, .. } in &in_view {
            match position(&self.columns, name) {
                Some(column) if *data_type == DataType::Text => {
                    self.columns[column].data_type = DataType::Text;
                }
                Some(_) => {}
                None => self.columns.push(Field::new(name, *data_type)),
            }
        }
        if hints.names.is_some() {
            self.key.clear();
        }
        let names = in_view.iter().map(|field| &field.name).chain(hints.names.unwrap_or_default());
        for name in names {
            let Some(column) = position(&self.columns, name) else {
                let known = Vec::from_iter(self.columns.iter().map(|it| quoted(&it.name)));
                return Err(InferError::NoSuchKey { name: name.clone(), known: known.join(", ") });
            };
            // No row should be lost to a guess at the type of a name, and 1.10 is not 1.1.
            let is_fraction = self.columns[column].data_type == DataType::Double;
            if found.get(column).is_some_and(|votes| is_fraction || !votes.are_unanimous()) {
                self.columns[column].data_type = DataType::Text;
            }
            self.key.push(column);
        }
        self.key.sort_unstable();
        self.key.dedup();
        Ok(())
    }
}

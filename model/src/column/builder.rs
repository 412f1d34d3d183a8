//! Growing a column.

use std::{mem, ops::Range};

use super::{
    Column, Dictionary, Values,
    dictionary::{Interner, UNMAPPED},
};
use crate::{DataType, SigSeg, Value};

/// A value that its column cannot hold.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("expected {expected}, found {found}")]
pub struct TypeMismatch {
    expected: DataType,
    found: DataType,
}

/// A column that can be appended to, and read meanwhile.
#[derive(Debug)]
pub struct ColumnBuilder {
    column: Column,
    interner: Interner,
}

impl ColumnBuilder {
    /// An empty column of this type.
    pub fn new(data_type: DataType) -> Self {
        Self { column: empty(data_type), interner: Interner::default() }
    }

    /// The rows so far.
    pub fn column(&self) -> &Column {
        &self.column
    }

    /// Appends a value, or leaves the column as it was.
    ///
    /// Two conversions lose nothing and are made: a BIGINT that a double holds exactly, and TEXT that
    /// names an instant.
    #[inline(always)]
    pub fn push(&mut self, value: &Value<'_>) -> Result<(), TypeMismatch> {
        match (&mut self.column.values, value) {
            (Values::BigInt(values), Value::BigInt(n)) => values.push(*n),
            (Values::Double(values), Value::Double(x)) => values.push(*x),
            (Values::Text(dictionary, codes), Value::Text(text)) => {
                codes.push(self.interner.intern(dictionary, text));
            }
            (Values::Boolean(values), Value::Boolean(b)) => values.push(*b),
            (Values::Timestamp(values), Value::Timestamp(t)) => values.push(t.as_nanos()),
            (Values::Signal(signals), Value::Signal(signal)) => signals.push(signal.clone()),
            _ => return self.push_converted(value),
        }
        if let Some(valid) = &mut self.column.validity {
            valid.push(true);
        }
        Ok(())
    }

    #[cold]
    fn push_converted(&mut self, value: &Value<'_>) -> Result<(), TypeMismatch> {
        let Some(found) = value.data_type() else {
            self.push_null();
            return Ok(());
        };
        let expected = self.column.data_type();
        let converted = match (expected, value) {
            (DataType::Double, &Value::BigInt(n)) if n as f64 as i128 == i128::from(n) => {
                Some(Value::Double(n as f64))
            }
            (DataType::Timestamp, Value::Text(text)) => text.parse().ok().map(Value::Timestamp),
            _ => None,
        };
        self.push(&converted.ok_or(TypeMismatch { expected, found })?)
    }

    /// Appends a NULL.
    pub fn push_null(&mut self) {
        let rows = self.column.len();
        self.column.validity.get_or_insert_with(|| vec![true; rows]).push(false);
        match &mut self.column.values {
            Values::BigInt(values) | Values::Timestamp(values) => values.push(0),
            Values::Double(values) => values.push(0.0),
            Values::Text(dictionary, codes) => codes.push(self.interner.intern(dictionary, "")),
            Values::Boolean(values) => values.push(false),
            Values::Signal(signals) => signals.push(SigSeg::placeholder()),
        }
    }

    /// Appends some rows of `source`.
    ///
    /// # Panics
    /// If the types differ. Batches are checked against their schema where they enter a process.
    pub fn extend(&mut self, source: &Column, rows: Range<usize>) {
        self.extend_by(source, rows, Interner::intern);
    }

    /// The same, without a look for texts that it has already: faster, and larger if texts repeat
    /// between sources.
    pub(crate) fn splice(&mut self, source: &Column, rows: Range<usize>) {
        self.extend_by(source, rows, |_, dictionary, text| dictionary.push(text));
    }

    fn extend_by(
        &mut self,
        source: &Column,
        rows: Range<usize>,
        enter: impl Fn(&mut Interner, &mut Dictionary, &str) -> u32,
    ) {
        let before = self.column.len();
        match (&mut self.column.values, &source.values) {
            (Values::BigInt(to), Values::BigInt(from))
            | (Values::Timestamp(to), Values::Timestamp(from)) => to.extend(&from[rows.clone()]),
            (Values::Double(to), Values::Double(from)) => to.extend(&from[rows.clone()]),
            (Values::Boolean(to), Values::Boolean(from)) => to.extend(&from[rows.clone()]),
            (Values::Signal(to), Values::Signal(from)) => to.extend_from_slice(&from[rows.clone()]),
            (Values::Text(dictionary, to), Values::Text(entries, from)) => {
                let from = &from[rows.clone()];
                let mut recode = |code| enter(&mut self.interner, dictionary, entries.get(code));
                if from.len() * 16 <= entries.len() || from.len() == 1 {
                    to.extend(from.iter().map(|&code| recode(code)));
                } else {
                    // Entries may be used again and again: enter each once.
                    let mut mapping = vec![UNMAPPED; entries.len()];
                    to.extend(from.iter().map(|&code| {
                        let mapped = &mut mapping[code as usize];
                        if *mapped == UNMAPPED {
                            *mapped = recode(code);
                        }
                        *mapped
                    }));
                }
            }
            _ => panic!("cannot append {} to {}", source.data_type(), self.column.data_type()),
        }
        match (&mut self.column.validity, source.validity()) {
            (to, Some(from)) => to.get_or_insert_with(|| vec![true; before]).extend(&from[rows]),
            (Some(to), None) => to.resize(before + rows.len(), true),
            (None, None) => {}
        }
    }

    /// Appends NULLs until it has `len` rows.
    pub(crate) fn pad(&mut self, len: usize) {
        (self.column.len()..len).for_each(|_| self.push_null());
    }

    /// Takes back the rows from `len` on.
    pub(crate) fn truncate(&mut self, len: usize) {
        match &mut self.column.values {
            Values::BigInt(values) | Values::Timestamp(values) => values.truncate(len),
            Values::Double(values) => values.truncate(len),
            Values::Text(_, codes) => codes.truncate(len),
            Values::Boolean(values) => values.truncate(len),
            Values::Signal(signals) => signals.truncate(len),
        }
        if let Some(valid) = &mut self.column.validity {
            valid.truncate(len);
        }
    }

    /// Hands over the rows, and starts again.
    pub fn finish(&mut self) -> Column {
        self.interner.clear();
        let fresh = empty(self.column.data_type());
        mem::replace(&mut self.column, fresh)
    }
}

fn empty(data_type: DataType) -> Column {
    let values = match data_type {
        DataType::BigInt => Values::BigInt(Vec::new()),
        DataType::Double => Values::Double(Vec::new()),
        DataType::Text => Values::Text(Dictionary::default(), Vec::new()),
        DataType::Boolean => Values::Boolean(Vec::new()),
        DataType::Timestamp => Values::Timestamp(Vec::new()),
        DataType::Signal => Values::Signal(Vec::new()),
    };
    Column::new(values, None)
}

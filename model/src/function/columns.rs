//! Functions applied to whole columns.

use std::sync::Arc;

use super::{Body, Function, borrowed};
use crate::{Column, ColumnBuilder, EvalError, Value, Values};

/// The most bytes of arguments and computed text that evaluating one batch may hold at once.
pub(crate) const MAX_ROOM: usize = 64 << 20;

/// How much more the evaluation of a batch may hold. Short SQL can ask for a great deal.
#[derive(Clone, Copy, Debug)]
pub struct Room(usize);

impl Default for Room {
    fn default() -> Self {
        Self(MAX_ROOM)
    }
}

impl Room {
    /// What is left while this column is held.
    pub fn beside(self, column: &Column) -> Result<Self, EvalError> {
        self.less(column.bytes())
    }

    fn less(self, bytes: usize) -> Result<Self, EvalError> {
        self.0.checked_sub(bytes).map(Self).ok_or(EvalError::TooMuchText)
    }
}

/// One argument for many rows.
#[derive(Debug)]
pub enum Argument<'a> {
    /// The same in every row.
    Constant(&'a Value<'a>),
    /// A value for each row.
    Column(Arc<Column>),
}

impl Argument<'_> {
    fn get(&self, row: usize) -> Value<'_> {
        match self {
            Self::Constant(value) => borrowed(value),
            Self::Column(column) => column.get(row),
        }
    }
}

impl Function {
    /// Its value for each of `len` rows: always a column of its [`result`](Self::result) type.
    pub fn apply_to_columns(
        &self,
        arguments: &[Argument<'_>],
        len: usize,
        room: Room,
    ) -> Result<Column, EvalError> {
        let mut columns = arguments.iter().filter_map(|argument| match argument {
            Argument::Column(column) => Some(column),
            Argument::Constant(_) => None,
        });
        let (column, None) = (columns.next(), columns.next()) else {
            return self.apply_to_rows(arguments, 0..len, room);
        };
        let Some(column) = column else {
            return Ok(self.apply_to_rows(arguments, 0..len.min(1), room)?.take(&vec![0; len]));
        };
        let doubles = match (&self.0.body, column.values()) {
            (Body::Double(body), Values::Double(xs)) => xs.iter().map(|&x| body(x)).collect(),
            (Body::Double(body), Values::BigInt(ns)) => {
                ns.iter().map(|&n| body(n as f64)).collect()
            }
            (_, Values::Text(dictionary, codes)) => {
                // One row stands for each entry that is in use, and one for the NULLs.
                let null = dictionary.len();
                let (mut examples, mut places) = (Vec::new(), vec![None; null + 1]);
                let selection = Vec::from_iter(codes.iter().enumerate().map(|(row, &code)| {
                    let entry = if column.is_null(row) { null } else { code as usize };
                    *places[entry].get_or_insert_with(|| {
                        examples.push(row);
                        examples.len() as u32 - 1
                    })
                }));
                return Ok(self.apply_to_rows(arguments, examples, room)?.take(&selection));
            }
            _ => return self.apply_to_rows(arguments, 0..len, room),
        };
        Ok(Column::new(Values::Double(doubles), column.validity().map(<[bool]>::to_vec)))
    }

    fn apply_to_rows(
        &self,
        arguments: &[Argument<'_>],
        rows: impl IntoIterator<Item = usize>,
        mut room: Room,
    ) -> Result<Column, EvalError> {
        let mut results = ColumnBuilder::new(self.result());
        let mut values = Vec::with_capacity(arguments.len());
        for row in rows {
            values.clear();
            values.extend(arguments.iter().map(|argument| argument.get(row)));
            let result = self.apply(&values)?;
            results.push(&result).map_err(|error| EvalError::invalid(error.to_string()))?;
            match result {
                Value::Text(_) => _ = room.beside(results.column())?,
                Value::Signal(_) => room = room.less(result.payload())?,
                _ => {}
            }
        }
        Ok(results.finish())
    }
}

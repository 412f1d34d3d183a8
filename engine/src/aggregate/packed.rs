//! Groups as bytes, to be shared between threads or sent to another node.
//!
//! Each key and each state is a column of its own, so a reader pays only for those that it wants.

use std::iter;

use streamgrid_model::DataType;

use super::{
    Grouping, Groups,
    exact::{Dyadic, Sum},
    scalar::Scalar,
    state::{Function, State},
};
use crate::{QueryError, operator::Outcome, row, summary::codec::*};

/// Groups of [`Regime::Closing`](super::Regime::Closing) whose states have a [`Summary`](crate::Summary).
#[derive(Clone, Debug)]
pub(crate) struct Packed {
    /// Of each group.
    rows: Vec<u64>,
    keys: Vec<Vec<u8>>,
    states: Vec<Vec<u8>>,
}

/// Which columns of packed groups are the keys and the states of some grouping.
pub(crate) struct Places {
    pub(crate) keys: Vec<usize>,
    pub(crate) states: Vec<usize>,
}

impl Packed {
    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn rows(&self) -> u64 {
        self.rows.iter().sum()
    }

    pub(crate) fn bytes(&self) -> usize {
        let columns = self.keys.iter().chain(&self.states).map(|it| size_of_val(it) + it.len());
        size_of::<Self>() + size_of_val(&self.rows[..]) + columns.sum::<usize>()
    }

    pub(crate) fn put(&self, bytes: &mut Vec<u8>) {
        put_count(bytes, self.len());
        self.rows.iter().for_each(|&rows| put_unsigned(bytes, rows.into()));
        self.keys.iter().chain(&self.states).for_each(|column| put_bytes(bytes, column));
    }

    /// `None` unless it has some groups, and all are sound.
    pub(crate) fn take(bytes: &mut &[u8], by: &Grouping) -> Option<Self> {
        let count = |bytes: &mut &[u8]| take_unsigned::<u32>(bytes).filter(|&rows| rows > 0);
        let rows = take_list(bytes, |bytes| count(bytes).map(u64::from))?;
        let mut column = |is_sound: &dyn Fn(&mut &[u8], u64) -> bool| {
            let column = take_bytes(bytes)?;
            let mut rest = column;
            let is_sound = rows.iter().all(|&rows| is_sound(&mut rest, rows)) && rest.is_empty();
            is_sound.then(|| column.to_vec())
        };
        let keys = by.types[..by.keys.len()].iter().map(|&data_type| {
            column(&|rest, _| {
                row::split(rest, data_type).is_some_and(|it| row::is_sound(it, data_type))
            })
        });
        let keys = keys.collect::<Option<_>>()?;
        let states =
            by.functions.iter().map(|it| column(&|rest, rows| it.take(rest, rows).is_some()));
        let states = states.collect::<Option<_>>()?;
        (!rows.is_empty()).then_some(Self { rows, keys, states })
    }
}

impl Groups {
    pub(crate) fn pack(&self, by: &Grouping) -> Packed {
        let mut keys = vec![Vec::new(); by.keys.len()];
        let mut states = vec![Vec::new(); by.functions.len()];
        for group in 0..self.len() {
            let mut key = self.key(group);
            for (column, &data_type) in iter::zip(&mut keys, &by.types) {
                column.extend_from_slice(row::split(&mut key, data_type).unwrap_or_default());
            }
            for (column, state) in iter::zip(&mut states, &self.states[by.states_of(group)]) {
                state.put(column);
            }
        }
        Packed { rows: self.sizes.values().map(|size| size.rows).collect(), keys, states }
    }

    /// Adds the rows of packed groups. Those that differ only in other keys become one.
    pub(crate) fn unpack(&mut self, by: &Grouping, packed: &Packed, places: &Places) -> Outcome {
        let mut keys = Vec::from_iter(places.keys.iter().map(|&it| &packed.keys[it][..]));
        let mut states = Vec::from_iter(places.states.iter().map(|&it| &packed.states[it][..]));
        for &rows in &packed.rows {
            self.buffer.clear();
            for (column, &data_type) in iter::zip(&mut keys, &by.types) {
                let value = row::split(column, data_type).ok_or(QueryError::Malformed)?;
                self.buffer.extend_from_slice(value);
            }
            let (group, mut growth) = (self.find(by), 0);
            let own = iter::zip(&by.functions, &mut self.states[by.states_of(group)]);
            for ((function, state), column) in own.zip(&mut states) {
                growth += state.merge(&function.take(column, rows).ok_or(QueryError::Malformed)?);
            }
            self.grow(group, rows.cast_signed(), growth);
        }
        Ok(())
    }
}

impl State {
    fn put(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Count(count) => put_signed(bytes, (*count).into()),
            Self::Sum(sum) => sum.put(bytes),
            Self::Moments(moments) => {
                moments.0.put(bytes);
                moments.1.put(bytes);
            }
            Self::Extreme(extreme) => {
                put_count(bytes, extreme.best().is_some().into());
                extreme.best().inspect(|best| best.put(bytes));
            }
            Self::Sketch(sketch) => sketch.put(bytes),
            _ => unreachable!("a summary has no other states"),
        }
    }
}

impl Function {
    /// `None` unless it can be the state of so many `rows`.
    fn take(&self, bytes: &mut &[u8], rows: u64) -> Option<State> {
        let counts = 0..=rows.cast_signed();
        // Those of the lowest and the highest bit that a term can have.
        let exponents = if self.input == DataType::Double { -1074..1024 } else { 0..64 };
        let mut state = self.start();
        match &mut state {
            State::Count(count) => *count = take_signed(bytes).filter(|it| counts.contains(it))?,
            State::Sum(sum) => *sum = Sum::take(bytes, counts, exponents)?,
            State::Moments(moments) => {
                let squares = 2 * exponents.start..2 * exponents.end;
                **moments = (Sum::take(bytes, counts, exponents)?, Dyadic::take(bytes, squares)?);
            }
            State::Extreme(_) if take_unsigned::<u8>(bytes)? == 0 => {}
            State::Extreme(extreme) => _ = extreme.update(Scalar::take(bytes, self.input)?, false),
            State::Sketch(sketch) => sketch.take(bytes, self.input, rows)?,
            _ => return None,
        }
        Some(state)
    }
}

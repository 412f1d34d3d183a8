//! Groups, and the state of their aggregate functions.

mod counter;
mod exact;
mod extreme;
mod multiset;
mod packed;
mod quantile;
mod scalar;
mod shed;
mod sketch;
mod state;

use std::ops::Range;

pub(crate) use multiset::Multiset;
pub(crate) use packed::{Packed, Places};
pub(crate) use scalar::ordinal;
use streamgrid_model::{
    Batch, DataType, Field, Value,
    plan::{Aggregate, Call},
};

use self::state::{Function, State};
use crate::{
    Failure, QueryError,
    operator::{Map, Outcome, Outlet, Writer},
    row::{self, Row},
};

/// What is asked of a group's state. The less, the less it keeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Regime {
    /// Rows only enter, and there is one result.
    Closing,
    /// Rows only enter.
    Growing,
    /// Rows leave in the order in which they entered.
    Queue,
    /// Any row can leave.
    Any,
}

impl Regime {
    fn only_grows(self) -> bool {
        matches!(self, Self::Closing | Self::Growing)
    }
}

/// `GROUP BY`, with the calls.
#[derive(Clone, Debug)]
pub(crate) struct Grouping {
    keys: Vec<usize>,
    functions: Vec<Function>,
    /// Of the keys, and then of the calls.
    types: Vec<DataType>,
    /// Whether a group is given once for each of its rows.
    repeats: bool,
    regime: Regime,
}

impl Grouping {
    pub(crate) fn new(
        input: &[Field],
        keys: &[usize],
        calls: &[(Field, Call)],
        regime: Regime,
    ) -> Self {
        let function = |(field, call): &(Field, Call)| Function::new(field, call, input, regime);
        let fields = keys.iter().map(|&key| &input[key]).chain(calls.iter().map(|(it, _)| it));
        Self {
            keys: keys.to_vec(),
            functions: calls.iter().map(function).collect(),
            types: fields.map(|field| field.data_type).collect(),
            repeats: false,
            regime,
        }
    }

    /// One that gives back the rows that it was given.
    pub(crate) fn identity(input: &[Field]) -> Self {
        let all = Vec::from_iter(0..input.len());
        Self { repeats: true, ..Self::new(input, &all, &[], Regime::Closing) }
    }

    /// Whether the states of parts of a group can be [merged](Groups::merge).
    pub(crate) fn can_merge(call: &Call) -> bool {
        !call.distinct && !matches!(call.function, Aggregate::User(_))
    }

    /// Whether a group's state stays the same size, however many rows it gets.
    pub(crate) fn is_compact(&self) -> bool {
        self.functions.iter().all(Function::is_compact)
    }

    pub(crate) fn writer(&self) -> Writer {
        Writer::new(&self.types)
    }

    /// For results that end with the bounds of a window.
    pub(crate) fn writer_with_bounds(&self) -> Writer {
        Writer::new(&[&self.types[..], &[DataType::Timestamp; 2]].concat())
    }

    fn states_of(&self, group: usize) -> Range<usize> {
        group * self.functions.len()..(group + 1) * self.functions.len()
    }
}

#[derive(Clone, Copy, Default)]
struct Size {
    rows: u64,
    bytes: usize,
}

/// The groups of one [`Grouping`], each known by an index.
#[derive(Default)]
pub(crate) struct Groups {
    sizes: Map<Row, Size>,
    /// For each group, one for each call.
    states: Vec<State>,
    bytes: usize,
    buffer: Vec<u8>,
}

impl Groups {
    /// The groups of no rows: one if there are no keys.
    pub(crate) fn initial(by: &Grouping) -> Self {
        let mut groups = Self::default();
        if by.keys.is_empty() {
            groups.find(by);
        }
        groups
    }

    pub(crate) fn len(&self) -> usize {
        self.sizes.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of::<Self>() + self.bytes
    }

    pub(crate) fn key(&self, group: usize) -> &[u8] {
        self.sizes.get_index(group).map_or(&[], |(key, _)| key)
    }

    /// Whether the group is in the result.
    pub(crate) fn exists(&self, by: &Grouping, group: usize) -> bool {
        by.keys.is_empty() || self.sizes[group].rows > 0
    }

    /// The group whose key is in the buffer.
    #[inline]
    fn find(&mut self, by: &Grouping) -> usize {
        self.sizes.get_index_of(&self.buffer[..]).unwrap_or_else(|| {
            self.states.extend(by.functions.iter().map(Function::start));
            let states = by.functions.len() * size_of::<State>();
            let bytes = row::footprint(&self.buffer) + size_of::<Size>() + states;
            self.bytes += bytes;
            self.sizes.insert_full(Row::from_slice(&self.buffer), Size { rows: 0, bytes }).0
        })
    }

    #[inline]
    fn grow(&mut self, group: usize, rows: i64, bytes: isize) {
        let size = &mut self.sizes[group];
        let bytes = size.bytes.saturating_add_signed(bytes);
        self.bytes = self.bytes - size.bytes + bytes;
        *size = Size { rows: size.rows.saturating_add_signed(rows), bytes };
    }

    /// Lets a row enter or leave its group, which it returns.
    #[inline]
    pub(crate) fn update(
        &mut self,
        by: &Grouping,
        batch: &Batch,
        row: usize,
        leaves: bool,
    ) -> Result<usize, QueryError> {
        self.buffer.clear();
        row::put_key(&mut self.buffer, batch, &by.keys, row);
        let group = if by.keys.is_empty() && self.len() == 1 { 0 } else { self.find(by) };
        let mut growth = 0;
        for (function, state) in by.functions.iter().zip(&mut self.states[by.states_of(group)]) {
            let grown = function.update(state, batch, row, leaves, &mut self.buffer);
            growth += grown.map_err(|cause| Failure::new(cause, &function.name))?;
        }
        self.grow(group, if leaves { -1 } else { 1 }, growth);
        Ok(group)
    }

    pub(crate) fn add(&mut self, by: &Grouping, batch: &Batch, mut rows: Range<usize>) -> Outcome {
        rows.try_for_each(|row| self.update(by, batch, row, false).map(drop))
    }

    /// Adds the rows of other groups, under [`Regime::Closing`].
    pub(crate) fn merge(&mut self, by: &Grouping, other: &Self) {
        for (theirs, (key, size)) in other.sizes.iter().enumerate() {
            self.buffer.clear();
            self.buffer.extend_from_slice(key);
            let group = self.find(by);
            let states = self.states[by.states_of(group)].iter_mut();
            let growth = states.zip(&other.states[by.states_of(theirs)]).map(|(x, y)| x.merge(y));
            let growth = growth.sum();
            self.grow(group, size.rows.cast_signed(), growth);
        }
    }

    /// The value of each call.
    pub(crate) fn results(
        &mut self,
        by: &Grouping,
        group: usize,
        mut take: impl FnMut(Value<'static>),
    ) -> Outcome {
        for (function, state) in by.functions.iter().zip(&mut self.states[by.states_of(group)]) {
            take(function.result(state).map_err(|cause| Failure::new(cause, &function.name))?);
        }
        Ok(())
    }

    /// The last group takes its index.
    pub(crate) fn swap_remove(&mut self, by: &Grouping, group: usize) {
        by.states_of(group).rev().for_each(|state| drop(self.states.swap_remove(state)));
        self.bytes -= self.sizes.swap_remove_index(group).map_or(0, |(_, size)| size.bytes);
    }

    /// Gives every group's row, with `suffix` at its end. A subscription sorts its results anyway; a
    /// query that runs once gets them in the order of their keys.
    pub(crate) fn close(
        mut self,
        by: &Grouping,
        suffix: &[Value<'_>],
        instant: i64,
        writer: &mut Writer,
        outlet: &mut Outlet<'_>,
    ) -> Outcome {
        let mut order = Vec::from_iter(0..self.len());
        if outlet.context.is_once {
            order.sort_unstable_by_key(|&group| self.key(group));
        }
        for group in order {
            for _ in 0..if by.repeats { self.sizes[group].rows } else { 1 } {
                writer.encoded(self.key(group));
                self.results(by, group, |value| _ = writer.value(&value))?;
                suffix.iter().fold(&mut *writer, Writer::value).emit(instant, false, outlet)?;
            }
        }
        Ok(())
    }
}

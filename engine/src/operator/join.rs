//! The symmetric join: each row probes the other input's SweepArea, and is then kept in its own.
//!
//! Insertions that end at a known time can be joined in any order, as they come: a pair is valid from
//! the later of its instants. Otherwise the join goes through both inputs in the order of instants.

mod deferred;
mod store;

use std::ops::RangeInclusive;

use streamgrid_model::DataType;

use self::store::Store;
use super::{
    Cut, Deadline, Lever, Operator, Outcome, Outlet, Relief, Writer, backlog::Interleaving,
    map::Select, sweep_area::Element,
};
use crate::{
    QueryError,
    aggregate::ordinal,
    changes::Changes,
    row::{self, Row},
};

/// How long a join keeps the rows of an input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Keep {
    /// They meet what the other input has when they come, and no more.
    Never,
    /// While a partner can come. An outer row without one is given then.
    Until(Deadline),
    /// Until they are taken back.
    WhileValid,
}

/// How a join treats one of its inputs.
#[derive(Clone, Debug)]
pub(crate) struct Side {
    /// How many of its columns are joined. Those after them were computed for `keys` and `band`.
    pub(crate) width: usize,
    pub(crate) keys: Vec<usize>,
    /// A column, and how far from its ordinal a partner's can be.
    pub(crate) band: Option<(usize, RangeInclusive<i128>)>,
    pub(crate) keep: Keep,
    /// Whether its rows without a partner are given.
    pub(crate) is_outer: bool,
}

impl Side {
    fn position(&self, changes: &Changes, row: usize) -> i64 {
        self.band.as_ref().map_or(0, |&(column, _)| ordinal(changes.column(column), row))
    }

    /// Whether a row has NULL where a partner would need a value.
    fn is_unmatchable(&self, changes: &Changes, row: usize) -> bool {
        let deadline = match self.keep {
            Keep::Until(Deadline::After { column, .. }) => Some(column),
            _ => None,
        };
        let band = self.band.as_ref().map(|&(column, _)| column);
        let mut columns = self.keys.iter().copied().chain(band).chain(deadline);
        columns.any(|column| changes.column(column).is_null(row))
    }
}

#[derive(Clone)]
pub(crate) struct Shape {
    pub(crate) sides: [Side; 2],
    /// What else partners must satisfy, for an outer join. An inner one leaves that to a filter.
    pub(crate) residual: Option<Select>,
    pub(crate) types: Vec<DataType>,
    pub(crate) is_ordered: bool,
}

/// Writes joined rows.
struct Pairs {
    widths: [usize; 2],
    writer: Writer,
}

impl Pairs {
    /// Writes a row of `side` with its partner, or with NULLs.
    fn write(&mut self, side: usize, own: &[u8], partner: Option<&[u8]>) -> &mut Writer {
        let halves = if side == 0 { [Some(own), partner] } else { [partner, Some(own)] };
        for (half, width) in halves.into_iter().zip(self.widths) {
            match half {
                Some(row) => self.writer.encoded(row),
                None => self.writer.nulls(width),
            };
        }
        &mut self.writer
    }
}

pub(crate) struct Join {
    /// Only if the join is ordered.
    inputs: Option<Interleaving>,
    state: State,
}

struct State {
    sides: [Side; 2],
    residual: Option<(Select, Pairs)>,
    stores: [Store; 2],
    pairs: Pairs,
    key: Vec<u8>,
    row: Vec<u8>,
}

impl Join {
    pub(crate) fn new(shape: &Shape) -> Self {
        let widths = shape.sides.each_ref().map(|side| side.width);
        let pairs = || Pairs { widths, writer: Writer::new(&shape.types) };
        let state = State {
            sides: shape.sides.clone(),
            residual: shape.residual.clone().map(|residual| (residual, pairs())),
            stores: Default::default(),
            pairs: pairs(),
            key: Vec::new(),
            row: Vec::new(),
        };
        Self { inputs: shape.is_ordered.then(Interleaving::default), state }
    }
}

impl State {
    /// Applies one change. `since` is its instant if the join is not ordered.
    fn apply(
        &mut self,
        side: usize,
        (changes, row): (&Changes, usize),
        since: i64,
        outlet: &mut Outlet<'_>,
    ) -> Outcome {
        let (own, batch) = (&self.sides[side], &changes.batch);
        let (instant, leaves) = (changes.instants[row], changes.is_retraction(row));
        self.row.clear();
        row::put_row(&mut self.row, batch, own.width, row);
        let mut is_alone = own.is_outer;
        if !own.is_unmatchable(changes, row) {
            self.key.clear();
            row::put_key(&mut self.key, batch, &own.keys, row);
            let position = own.position(changes, row);
            let keep = own.keep;
            let partners = self.probe(side, position, (instant, leaves), outlet)?;
            is_alone &= partners == 0;
            let element = || {
                let (key, row) = (Row::from_slice(&self.key), Row::from_slice(&self.row));
                Element { key, position, row, since }
            };
            let entered = &mut self.stores[side].entered;
            match keep {
                Keep::Never => {}
                Keep::WhileValid if leaves => _ = entered.area.remove(element()),
                Keep::Until(deadline @ Deadline::After { .. }) => {
                    entered.insert_until(deadline.of(batch, row).max(instant), element(), partners);
                }
                Keep::WhileValid | Keep::Until(_) => entered.area.insert(element(), partners),
            }
            is_alone &= !matches!(keep, Keep::Until(_));
        }
        if is_alone {
            self.pairs.write(side, &self.row, None).emit(instant, leaves, outlet)?;
        }
        Ok(())
    }

    /// Gives the pairs of a row that is to be deferred, and tells whether it can have any.
    fn pair(
        &mut self,
        side: usize,
        (changes, row): (&Changes, usize),
        outlet: &mut Outlet<'_>,
    ) -> Result<bool, QueryError> {
        let own = &self.sides[side];
        if own.is_unmatchable(changes, row) {
            return Ok(false);
        }
        self.key.clear();
        row::put_key(&mut self.key, &changes.batch, &own.keys, row);
        if self.stores[1 - side].entered.area.has(&self.key) {
            self.row.clear();
            row::put_row(&mut self.row, &changes.batch, own.width, row);
            self.probe(side, own.position(changes, row), (changes.instants[row], false), outlet)?;
        }
        Ok(true)
    }

    /// Gives the pairs of the current row, and tells how many there are.
    fn probe(
        &mut self,
        side: usize,
        position: i64,
        (instant, leaves): (i64, bool),
        outlet: &mut Outlet<'_>,
    ) -> Result<u64, QueryError> {
        let (other, area) = (&self.sides[1 - side], &mut self.stores[1 - side].entered.area);
        let near = |distance: &i128| {
            (i128::from(position) + distance).clamp(i64::MIN.into(), i64::MAX.into()) as i64
        };
        let band = self.sides[side].band.as_ref();
        let positions = band.map_or(0..=0, |(_, it)| near(it.start())..=near(it.end()));

        let mut passed = None;
        if let Some((residual, trial)) = &mut self.residual {
            area.query(&self.key, &positions, |candidate, _, _| {
                trial.write(side, &self.row, Some(candidate)).end(instant, false);
                Ok::<_, QueryError>(())
            })?;
            passed = Some(residual.selection(&trial.writer.finish().batch)?.into_iter().peekable());
            outlet.check()?;
        }

        // Such a row is in the result alone for just as long as it has no partner.
        let stands_alone = other.is_outer && other.keep == Keep::WhileValid;
        let (mut partners, mut candidates) = (0, 0..);
        area.query(&self.key, &positions, |partner, since, tally| {
            let candidate = candidates.next();
            if passed.as_mut().is_some_and(|it| it.next_if(|&it| Some(it) == candidate).is_none()) {
                return Ok(());
            }
            partners += tally.copies;
            tally.partners = tally.partners.wrapping_add_signed(if leaves { -1 } else { 1 });
            let turns = stands_alone && tally.partners == u64::from(!leaves);
            (0..tally.copies).try_for_each(|_| {
                if turns {
                    self.pairs.write(1 - side, partner, None).emit(instant, !leaves, outlet)?;
                }
                let pair = self.pairs.write(side, &self.row, Some(partner));
                pair.emit(instant.max(since), leaves, outlet)
            })
        })?;
        Ok(partners)
    }

    /// Drops the rows that can find no more partners.
    fn purge(&mut self, from: i64, to: i64, outlet: &mut Outlet<'_>) -> Outcome {
        for (side, (own, store)) in self.sides.iter().zip(&mut self.stores).enumerate() {
            store.purge(own, to, |row, due| {
                self.pairs.write(side, row, None).emit(due, false, outlet)
            })?;
            if let Keep::Until(Deadline::At(due)) = own.keep
                && due < to
            {
                store.entered.area.drain(|row, tally| {
                    let alone = if own.is_outer && tally.partners == 0 { tally.copies } else { 0 };
                    (0..alone).try_for_each(|_| {
                        self.pairs.write(side, row, None).emit(due.max(from), false, outlet)
                    })
                })?;
            }
        }
        Ok(())
    }
}

impl Operator for Join {
    fn push(&mut self, side: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        if let Some(inputs) = &mut self.inputs {
            inputs.receive(side, changes, outlet);
            return Ok(());
        }
        let State { sides, stores, .. } = &mut self.state;
        let (own, other) = (&sides[side], &sides[1 - side]);
        stores[1 - side].prepare(other, changes, &own.keys);
        let (keep, mut deferred) = (other.keep, Vec::new());
        let may_defer =
            !own.is_outer && keep != Keep::Never && stores[side].deferred.accepts(changes);
        let deferring = match own.keep {
            Keep::Until(deadline @ Deadline::After { .. }) if may_defer => Some(deadline),
            _ => None,
        };
        for (row, &instant) in changes.instants.iter().enumerate() {
            match (keep, deferring) {
                // Some of its partners may be gone.
                (Keep::Until(_), _) if instant < outlet.watermark() => outlet.miss(),
                // A lookup table's rows hold at all times.
                (Keep::Never, _) => self.state.apply(side, (changes, row), i64::MIN, outlet)?,
                (_, None) => self.state.apply(side, (changes, row), instant, outlet)?,
                (_, Some(deadline)) => {
                    if self.state.pair(side, (changes, row), outlet)? {
                        deferred.push((row, deadline.of(&changes.batch, row).max(instant)));
                    }
                }
            }
        }
        self.state.stores[side].deferred.hold(changes, deferred);
        self.state.pairs.writer.flush(outlet)
    }

    fn advance(&mut self, to: i64, outlet: &mut Outlet<'_>) -> Outcome {
        let state = &mut self.state;
        match &mut self.inputs {
            Some(inputs) => inputs.release(to, |side, changes, row| {
                state.apply(side, (changes, row), i64::MIN, outlet)
            })?,
            None => state.purge(outlet.watermark(), to, outlet)?,
        }
        state.pairs.writer.flush(outlet)
    }

    fn bytes(&self) -> usize {
        let waiting = self.inputs.as_ref().map_or(0, Interleaving::bytes);
        self.state.stores.iter().map(Store::bytes).sum::<usize>() + waiting
    }

    fn horizon(&self) -> Option<i64> {
        self.inputs.as_ref()?.horizon()
    }

    fn lever(&self, relief: Relief) -> Option<Lever> {
        let [left, right] = &self.state.sides;
        // A lookup table is not read again, and rows that can be taken back are shed where they enter.
        let can_shed = self.inputs.is_none() && ![left.keep, right.keep].contains(&Keep::Never);
        Lever::shedding(relief, "keys", &[&left.keys, &right.keys]).filter(|_| can_shed)
    }

    fn cut(&mut self, cut: Cut, _: &mut Outlet<'_>) -> Outcome {
        let State { sides, stores, .. } = &mut self.state;
        sides.iter().zip(stores).for_each(|(side, store)| store.cut(side, &cut));
        Ok(())
    }
}

//! From rows to partials.

use std::{collections::BTreeMap, fmt, mem, sync::Arc};

use streamgrid_model::{Batch, DataType, EvalError};

use super::{Partials, Summary, partials::Extent};
use crate::{
    Failure, Projection, QueryError,
    aggregate::{Grouping, Groups},
    changes::integers,
};

/// Reduces rows as a [`Summary`] says. It is of no further use after an error.
pub struct Summariser {
    summary: Arc<Summary>,
    /// Of the summary's columns.
    types: Vec<DataType>,
    /// The place of the event time among them.
    time: usize,
    projection: Projection,
    grouping: Grouping,
    /// By number.
    panes: BTreeMap<i64, Groups>,
    extent: Extent,
    bytes: usize,
}

impl Summariser {
    /// One that has no rows yet.
    pub fn new(summary: &Summary) -> Self {
        let (columns, (operands, grouping)) = (summary.columns(), summary.grouping());
        Self {
            summary: Arc::new(summary.clone()),
            types: columns.iter().map(|&it| summary.table.columns[it].data_type).collect(),
            time: columns.partition_point(|&it| it < summary.table.time),
            projection: Projection::over(&operands, columns),
            grouping,
            panes: BTreeMap::new(),
            extent: Extent::EMPTY,
            bytes: 0,
        }
    }

    /// Takes in rows that have just the summary's [columns](Summary::columns).
    pub fn add(&mut self, batch: &Batch) -> Result<(), QueryError> {
        if batch.is_empty() {
            return Ok(());
        }
        if !batch.types().eq(self.types.iter().copied()) {
            return Err(QueryError::Malformed);
        }
        let operands = match self.projection.apply(batch) {
            Ok(operands) => operands,
            Err(EvalError::TooMuchText) if batch.len() > 1 => {
                let all = Vec::from_iter(0..batch.len() as u32);
                let mut halves = all.chunks(all.len().div_ceil(2));
                return halves.try_for_each(|half| self.add(&batch.take(half)));
            }
            Err(cause) => return Err(Failure::new(cause, &self.summary.to_string()).into()),
        };
        self.extent.rows += batch.len() as u64;
        let (column, length) = (batch.columns()[self.time].clone(), self.summary.pane);
        let (times, mut row) = (integers(&column), 0);
        while let Some(&time) = times.get(row) {
            if column.is_null(row) {
                row += 1;
                continue;
            }
            let number = time.div_euclid(length);
            let pane = number.saturating_mul(length)
                ..=time.saturating_add(length - 1 - time.rem_euclid(length));
            let is_elsewhere = |&row: &usize| column.is_null(row) || !pane.contains(&times[row]);
            let rows = row..(row..times.len()).find(is_elsewhere).unwrap_or(times.len());
            row = rows.end;
            for &time in &times[rows.clone()] {
                self.extent.add(Extent { rows: 0, least: time, greatest: time });
            }
            self.change(number, |groups, by| groups.add(by, &operands, rows))?;
        }
        Ok(())
    }

    /// Takes in partials of any summary that [covers](Summary::covers) its own.
    pub fn merge(&mut self, partials: &Partials) -> Result<(), QueryError> {
        let places = partials.places_of(&self.summary)?;
        self.extent.add(partials.extent);
        partials.panes().try_for_each(|(time, packed)| {
            let number = time.div_euclid(self.summary.pane);
            self.change(number, |groups, by| groups.unpack(by, packed, &places))
        })
    }

    /// All that it has taken in since the last call.
    pub fn take(&mut self) -> Partials {
        self.bytes = 0;
        let panes = mem::take(&mut self.panes).into_iter();
        Partials {
            summary: self.summary.clone(),
            extent: mem::replace(&mut self.extent, Extent::EMPTY),
            panes: panes.map(|(number, groups)| (number, groups.pack(&self.grouping))).collect(),
        }
    }

    /// The least event time among that; `i64::MAX` if there is none.
    pub fn least(&self) -> i64 {
        self.extent.least
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn change(
        &mut self,
        pane: i64,
        change: impl FnOnce(&mut Groups, &Grouping) -> Result<(), QueryError>,
    ) -> Result<(), QueryError> {
        let groups = self.panes.entry(pane).or_insert_with(|| {
            self.bytes += Groups::default().bytes();
            Groups::default()
        });
        let before = groups.bytes();
        change(groups, &self.grouping)?;
        self.bytes = self.bytes - before + groups.bytes();
        Ok(())
    }
}

impl fmt::Debug for Summariser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows as {}", self.extent.rows, self.summary)
    }
}

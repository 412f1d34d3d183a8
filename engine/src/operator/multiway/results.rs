//! From whole tuples to batches.

use std::iter::zip;

use super::{
    Shape,
    modules::{Modules, Tuple},
    stem::Slot,
};
use crate::{
    Failure, Filter,
    operator::{Outcome, Outlet, Writer},
    optimise::all_of,
};

/// A change that is being routed.
#[derive(Clone, Copy)]
pub(super) struct Seed {
    pub(super) slot: Slot,
    pub(super) instant: i64,
    pub(super) leaves: bool,
}

pub(super) struct Results {
    writer: Writer,
    /// The rows whose route left some residual out. Here it is tried on many rows at once.
    unchecked: Vec<u32>,
    residuals: Filter,
    sql: String,
}

impl Results {
    pub(super) fn new(Shape { residuals, fields, routing, .. }: &Shape) -> Self {
        let condition = all_of(residuals.clone());
        Self {
            writer: Writer::new(&Vec::from_iter(fields.iter().map(|field| field.data_type))),
            unchecked: Vec::new(),
            residuals: Filter::routed(&condition, fields, *routing),
            sql: condition.sql_over(fields).to_string(),
        }
    }

    pub(super) fn write(
        &mut self,
        modules: &Modules,
        (tuples, seeds): (&[Tuple], &[Seed]),
        is_checked: bool,
        outlet: &mut Outlet<'_>,
    ) -> Outcome {
        for tuple in tuples {
            let Seed { mut instant, leaves, .. } = seeds[tuple.seed as usize];
            for (stem, slot) in zip(&modules.stems, tuple.slots) {
                let kept = stem.get(slot);
                self.writer.encoded(&kept.row);
                instant = instant.max(kept.since);
            }
            self.unchecked.extend((!is_checked).then_some(self.writer.len() as u32));
            self.writer.end(instant, leaves);
            if self.writer.is_full() {
                self.flush(outlet)?;
            }
        }
        Ok(())
    }

    pub(super) fn flush(&mut self, outlet: &mut Outlet<'_>) -> Outcome {
        if self.unchecked.is_empty() {
            return self.writer.flush(outlet);
        }
        let (changes, mut rows) = (self.writer.finish(), std::mem::take(&mut self.unchecked));
        let mut passes = vec![true; changes.len()];
        rows.iter().for_each(|&row| passes[row as usize] = false);
        let outcome = self.residuals.retain(&changes.batch, &mut rows);
        outcome.map_err(|cause| Failure::new(cause, &self.sql))?;
        rows.iter().for_each(|&row| passes[row as usize] = true);
        outlet.emit(&changes.filtered(|_, row| passes[row]))
    }
}

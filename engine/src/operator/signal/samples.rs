//! `SAMPLES`: a row for each sample of a signal.

use std::mem;

use streamgrid_model::{Batch, Column, DataType, Values};

use super::stretch;
use crate::{
    changes::{CHUNK, Changes, after},
    kernel,
    operator::{Coupling, Operator, Outcome, Outlet},
};

/// Adds each sample's time, offset and value to a copy of its row, in which the signal itself is NULL.
#[derive(Clone)]
pub(crate) struct Samples {
    signal: usize,
    time: Option<usize>,
    /// If a sample's instant is to follow its own time: by how much.
    delay: Option<i64>,
    overhang: i64,
}

#[derive(Default)]
struct Gathered {
    rows: Vec<u32>,
    times: Vec<i64>,
    offsets: Vec<f64>,
    values: Vec<f64>,
}

impl Samples {
    pub(crate) fn new(signal: usize, time: Option<usize>, delay: Option<i64>) -> Self {
        Self { signal, time, delay, overhang: 0 }
    }

    fn give(&self, changes: &Changes, gathered: Gathered, outlet: &mut Outlet<'_>) -> Outcome {
        let Gathered { rows, times, offsets, values } = gathered;
        let (mut columns, len) = (changes.batch.columns().to_vec(), changes.len());
        columns[self.signal] = kernel::nulls(DataType::Signal, len).into();
        let mut samples = changes.with_batch(Batch::new(len, columns)).take(&rows);
        if let Some(delay) = self.delay {
            samples.instants = times.iter().map(|&time| after(time, delay)).collect();
        }
        let added = [Values::Timestamp(times), Values::Double(offsets), Values::Double(values)];
        outlet.emit(&samples.with_columns(added.map(|it| Column::new(it, None))))?;
        outlet.check()
    }
}

impl Operator for Samples {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        let (signals, mut gathered) = (changes.column(self.signal), Gathered::default());
        for row in 0..changes.len() {
            let found = match self.time {
                Some(time) => stretch(changes, [time, self.signal], row, "SAMPLES")?,
                None => (!signals.is_null(row)).then(|| (i64::MIN, &signals.signals()[row])),
            };
            let Some((time, signal)) = found else { continue };
            self.overhang = self.overhang.max(signal.end().as_nanos().saturating_sub(time));
            for (index, value) in signal.samples().enumerate() {
                gathered.rows.push(row as u32);
                gathered.times.push(signal.time_of(index).as_nanos().max(time));
                gathered.offsets.push(index as f64 / signal.rate());
                gathered.values.push(value);
                if gathered.rows.len() == CHUNK {
                    self.give(changes, mem::take(&mut gathered), outlet)?;
                }
            }
        }
        self.give(changes, gathered, outlet)
    }

    fn overhang(&self) -> i64 {
        self.overhang
    }

    fn coupling(&self) -> Coupling {
        Coupling::Fused
    }
}

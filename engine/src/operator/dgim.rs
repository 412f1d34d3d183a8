//! Counts and sums over a sliding window that is too large to keep: a window and its aggregation in one
//! operator, which has a [histogram] in place of the rows.

mod estimator;
mod histogram;

use std::collections::BTreeSet;

use streamgrid_model::{
    DataType, Value,
    plan::{Call, SortKey},
};

use self::estimator::Estimator;
use super::{
    Coupling, Map, Operator, Outcome, Outlet, Writer,
    backlog::{Backlog, Lateness},
    grouping::is_same,
    range::Extent,
};
use crate::{
    changes::Changes,
    row::{self, Row},
};

/// What makes a row leave.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Horizon {
    Time(Extent),
    /// So many later rows of its group.
    Rows(i64),
}

/// What a [`Dgim`] computes.
#[derive(Clone, Debug)]
pub(crate) struct Estimation {
    pub(crate) horizon: Horizon,
    pub(crate) keys: Vec<usize>,
    pub(crate) calls: Vec<Call>,
    /// Of the rows of one instant. Merging depends on it.
    pub(crate) order: Vec<SortKey>,
    /// Of the result.
    pub(crate) types: Vec<DataType>,
}

#[derive(Default)]
struct Group {
    estimators: Vec<Estimator>,
    rows: i64,
    /// When its newest row leaves.
    leaves: i64,
    given: Option<Vec<Value<'static>>>,
    /// Its place in the agenda.
    due: Option<i64>,
    bytes: usize,
}

/// Takes a scan's rows, and gives ordered changes.
pub(crate) struct Dgim {
    estimation: Estimation,
    arriving: Backlog,
    groups: Map<Row, Group>,
    /// The groups whose results change as time passes.
    agenda: BTreeSet<(i64, Row)>,
    bytes: usize,
    writer: Writer,
}

impl Dgim {
    pub(crate) fn new(estimation: &Estimation) -> Self {
        let mut dgim = Self {
            estimation: estimation.clone(),
            arriving: Backlog::default(),
            groups: Map::default(),
            agenda: BTreeSet::new(),
            bytes: 0,
            writer: Writer::new(&estimation.types),
        };
        // The one group of no keys is there from the start.
        if estimation.keys.is_empty() {
            dgim.agenda.insert((i64::MIN, Row::new()));
        }
        dgim
    }

    /// The instant at which a row of this time enters.
    fn entry(&self, time: i64) -> i64 {
        if let Horizon::Time(extent) = self.estimation.horizon {
            extent.next_move(time)
        } else {
            time
        }
    }

    /// The rows before this time have entered when the watermark is at `watermark`.
    fn entered(&self, watermark: i64) -> i64 {
        if let Horizon::Time(extent) = self.estimation.horizon {
            extent.entered(watermark)
        } else {
            watermark
        }
    }

    /// Returns the key of the row's group.
    fn add(&mut self, changes: &Changes, row: usize, buffer: &mut Vec<u8>) -> Row {
        let Estimation { horizon, keys, calls, .. } = &self.estimation;
        buffer.clear();
        row::put_key(buffer, &changes.batch, keys, row);
        let key = Row::from_slice(buffer);
        let group = self.groups.entry(key.clone()).or_default();
        group.estimators.resize_with(calls.len(), Estimator::default);
        group.rows += 1;
        group.leaves = match *horizon {
            Horizon::Time(extent) => extent.end(changes.instants[row]),
            Horizon::Rows(count) => group.rows.saturating_add(count),
        };
        for (estimator, call) in group.estimators.iter_mut().zip(calls) {
            estimator.add(call, &changes.batch, row, group.leaves);
        }
        key
    }

    /// Replaces the results of the `touched` groups that have changed.
    fn settle(&mut self, instant: i64, touched: &[Row], outlet: &mut Outlet<'_>) -> Outcome {
        let Estimation { horizon, keys, calls, .. } = &self.estimation;
        let mut entering = Vec::new();
        for key in touched {
            let group = self
                .groups
                .entry(key.clone())
                .or_insert_with(|| Group { leaves: i64::MIN, ..Group::default() });
            group.estimators.resize_with(calls.len(), Estimator::default);
            let now = if let Horizon::Rows(_) = horizon { group.rows } else { instant };
            let results =
                group.estimators.iter_mut().zip(calls).map(|(it, call)| it.result_at(call, now));
            let results =
                Some(Vec::from_iter(results)).filter(|_| keys.is_empty() || group.leaves > now);
            if group
                .given
                .as_ref()
                .zip(results.as_ref())
                .is_none_or(|(old, new)| !is_same(old, new))
            {
                if let Some(old) = std::mem::replace(&mut group.given, results.clone()) {
                    old.iter()
                        .fold(self.writer.encoded(key), Writer::value)
                        .emit(instant, true, outlet)?;
                }
                entering.extend(results.map(|it| (key, it)));
            }

            let changes = group.estimators.iter().filter_map(|it| it.next_change(now));
            let due = changes.chain(Some(group.leaves).filter(|&it| it > now)).min();
            let due = due.filter(|_| matches!(horizon, Horizon::Time(_)));
            if due != group.due {
                group.due.inspect(|&old| _ = self.agenda.remove(&(old, key.clone())));
                self.agenda.extend(due.map(|due| (due, key.clone())));
                group.due = due;
            }
            self.bytes -= group.bytes;
            if group.given.is_some() {
                let estimators = group.estimators.iter().map(Estimator::bytes).sum::<usize>();
                group.bytes = 2 * row::footprint(key) + size_of::<Group>() + estimators;
                self.bytes += group.bytes;
            } else {
                self.groups.swap_remove(key);
            }
        }
        entering.into_iter().try_for_each(|(key, results)| {
            results
                .iter()
                .fold(self.writer.encoded(key), Writer::value)
                .emit(instant, false, outlet)
        })
    }
}

impl Operator for Dgim {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        self.arriving.receive(
            changes.clone(),
            self.entered(outlet.watermark()),
            Lateness::Miss,
            outlet,
        );
        Ok(())
    }

    fn advance(&mut self, to: i64, outlet: &mut Outlet<'_>) -> Outcome {
        let arrived = self.arriving.release(self.entered(to));
        let (mut runs, mut touched, mut buffer) =
            (arrived.by_instant().peekable(), Vec::new(), Vec::new());
        loop {
            let entry = runs.peek().map(|run| self.entry(arrived.instants[run.start]));
            let expiry = self.agenda.first().map(|&(due, _)| due).filter(|&due| due < to);
            let Some(instant) = entry.into_iter().chain(expiry).min() else { break };
            while let Some(run) =
                runs.next_if(|run| self.entry(arrived.instants[run.start]) == instant)
            {
                let mut rows = Vec::from_iter(run);
                rows.sort_by_cached_key(|&row| {
                    buffer.clear();
                    row::put_order(&mut buffer, &arrived.batch, &self.estimation.order, row);
                    Row::from_slice(&buffer)
                });
                touched.extend(rows.into_iter().map(|row| self.add(&arrived, row, &mut buffer)));
            }
            while self.agenda.first().is_some_and(|&(due, _)| due == instant) {
                touched.extend(self.agenda.pop_first().map(|(_, key)| key));
            }
            touched.sort_unstable();
            touched.dedup();
            self.settle(instant, &touched, outlet)?;
            touched.clear();
        }
        self.writer.flush(outlet)
    }

    fn bytes(&self) -> usize {
        self.bytes + self.arriving.bytes()
    }

    fn horizon(&self) -> Option<i64> {
        self.arriving.horizon().map(|time| self.entry(time) + 1)
    }

    fn coupling(&self) -> Coupling {
        Coupling::Pull
    }
}

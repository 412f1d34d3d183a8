//! One `approx_count` or `approx_sum` of one group.

use streamgrid_model::{
    Batch, Value,
    plan::{Aggregate, Call},
};

use super::histogram::Histogram;

#[derive(Default)]
pub(super) struct Estimator {
    /// The positive values, and the negative ones.
    histograms: [Histogram; 2],
    /// When the newest value leaves, and the newest infinity of each sign. NaN counts as both.
    newest: [Option<i64>; 3],
}

impl Estimator {
    pub(super) fn add(&mut self, call: &Call, batch: &Batch, row: usize, leaves: i64) {
        let value = |column: usize| batch.columns()[column].get(row);
        if call.filter.is_some_and(|it| value(it) != Value::Boolean(true)) {
            return;
        }
        let (x, error) = match (&call.function, call.arguments.first().map(|&it| value(it))) {
            (_, Some(Value::Null)) => return,
            (&Aggregate::ApproxSum(error), Some(Value::Double(x))) => (x, error),
            (&Aggregate::ApproxCount(error), _) => (1.0, error),
            _ => unreachable!("only these calls are estimated"),
        };
        let kinds = [true, x.is_nan() || x == f64::INFINITY, x.is_nan() || x == f64::NEG_INFINITY];
        self.newest
            .iter_mut()
            .zip(kinds)
            .filter(|(_, is)| *is)
            .for_each(|(it, _)| *it = Some(leaves));
        if x.is_finite() && x != 0.0 {
            self.histograms[usize::from(x < 0.0)].add(x.abs(), leaves, error);
        }
    }

    pub(super) fn result_at(&mut self, call: &Call, now: i64) -> Value<'static> {
        self.newest.iter_mut().for_each(|leaves| _ = leaves.take_if(|leaves| *leaves <= now));
        let [above, below] = self.histograms.each_mut().map(|it| it.sum_at(now));
        match (&call.function, self.newest.map(|it| it.is_some())) {
            (Aggregate::ApproxCount(_), _) => (above as i64).into(),
            (_, [false, ..]) => Value::Null,
            (_, [_, true, true]) => f64::NAN.into(),
            (_, [_, true, _]) => f64::INFINITY.into(),
            (_, [.., true]) => f64::NEG_INFINITY.into(),
            _ => (above - below).into(),
        }
    }

    /// When, after the `now` of its last result, that may change by itself.
    pub(super) fn next_change(&self, now: i64) -> Option<i64> {
        self.histograms.iter().map(|it| it.next_change(now)).chain(self.newest).flatten().min()
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + self.histograms.iter().map(Histogram::bytes).sum::<usize>()
    }
}

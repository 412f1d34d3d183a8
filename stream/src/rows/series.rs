//! One number per row, for numbers that mostly advance in even steps.

use std::ops::Range;

/// Rows whose values are evenly spaced. Arithmetic wraps.
#[derive(Clone, Copy, Debug)]
struct Run {
    first: i64,
    step: i32,
    /// The row after its last.
    end: u32,
}

/// The sequence numbers of a producer's batch are one run, and so are its arrivals. Any two close
/// values make a run, so at worst this takes about as much room as a list.
#[derive(Clone, Debug, Default)]
pub(crate) struct Series {
    runs: Vec<Run>,
}

impl Series {
    pub(crate) fn len(&self) -> usize {
        self.start_of(self.runs.len())
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&*self.runs)
    }

    pub(crate) fn get(&self, row: usize) -> i64 {
        self.value(self.run_of(row), row)
    }

    /// Appends `count` values: `first`, `first + step`, and so on.
    #[inline]
    pub(crate) fn push(&mut self, first: i64, step: i32, count: usize) {
        if count == 0 {
            return;
        }
        let (len, last) = (self.len(), self.runs.len().wrapping_sub(1));
        let end = (len + count) as u32;
        if len > 0
            && let Ok(gap) = i32::try_from(first.wrapping_sub(self.value(last, len - 1)))
            && (count == 1 || gap == step)
            && (self.start_of(last) + 1 == len || gap == self.runs[last].step)
        {
            self.runs[last] = Run { step: gap, end, ..self.runs[last] };
        } else {
            self.runs.push(Run { first, step, end });
        }
    }

    /// The values of these rows, as arguments for [`Self::push`].
    pub(crate) fn runs(&self, rows: Range<usize>) -> impl Iterator<Item = (i64, i32, usize)> {
        (self.run_of(rows.start)..self.runs.len()).map_while(move |run| {
            let Run { step, end, .. } = self.runs[run];
            let (start, end) = (self.start_of(run).max(rows.start), rows.end.min(end as usize));
            (start < end).then(|| (self.value(run, start), step, end - start))
        })
    }

    pub(crate) fn extend(&mut self, source: &Self, rows: Range<usize>) {
        source.runs(rows).for_each(|(first, step, count)| self.push(first, step, count));
    }

    /// The values of the selected rows, in the selection's order.
    pub(crate) fn take(&self, selection: &[u32]) -> Self {
        let (mut taken, mut run) = (Self::default(), 0);
        for row in selection.iter().map(|&row| row as usize) {
            if !(self.start_of(run)..self.start_of(run + 1)).contains(&row) {
                run = self.run_of(row);
            }
            taken.push(self.value(run, row), 0, 1);
        }
        taken
    }

    /// How many of these rows come `before` the rest.
    pub(crate) fn partition_point(
        &self,
        rows: Range<usize>,
        before: impl Fn(i64) -> bool,
    ) -> usize {
        let Range { mut start, mut end } = rows;
        while start < end {
            let middle = start.midpoint(end);
            if before(self.get(middle)) { start = middle + 1 } else { end = middle }
        }
        start - rows.start
    }

    /// Whether the values of these rows, taken as unsigned, strictly ascend, and not by wrapping.
    pub(crate) fn ascends(&self, rows: Range<usize>) -> bool {
        let mut previous = None;
        self.runs(rows).all(|(first, step, count)| {
            let first = first.cast_unsigned();
            let last = first.checked_add_signed(i64::from(step) * (count as i64 - 1));
            std::mem::replace(&mut previous, last) < Some(first)
                && last.is_some()
                && (count == 1 || step > 0)
        })
    }

    fn run_of(&self, row: usize) -> usize {
        self.runs.partition_point(|run| run.end as usize <= row)
    }

    fn start_of(&self, run: usize) -> usize {
        run.checked_sub(1).map_or(0, |before| self.runs[before].end as usize)
    }

    fn value(&self, run: usize, row: usize) -> i64 {
        let Run { first, step, .. } = self.runs[run];
        first.wrapping_add(i64::from(step) * (row - self.start_of(run)) as i64)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn values(series: &Series) -> Vec<i64> {
        (0..series.len()).map(|row| series.get(row)).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_behaves_as_a_list(
            pushes in vec((prop_oneof![-3_i64..9, any::<i64>()], -1_i32..3, 0_usize..4), 0..8),
            picks in vec(any::<prop::sample::Index>(), 2..9),
        ) {
            let (mut series, mut list) = (Series::default(), Vec::new());
            for (first, step, count) in pushes {
                series.push(first, step, count);
                list.extend((0..count as i64).map(|n| first.wrapping_add(n * i64::from(step))));
            }
            assert_eq!(values(&series), list);

            let (a, b) = (picks[0].index(list.len() + 1), picks[1].index(list.len() + 1));
            let rows = a.min(b)..a.max(b);
            let mut part = Series::default();
            part.extend(&series, rows.clone());
            assert_eq!(values(&part), list[rows.clone()]);
            let ascends = list[rows.clone()].is_sorted_by(|&a, &b| (a as u64) < b as u64);
            let wraps = list[rows.clone()].iter().any(|&value| value < 0);
            assert!(series.ascends(rows) == ascends || (ascends && wraps));

            if !list.is_empty() {
                let selection = Vec::from_iter(picks.iter().map(|pick| pick.index(list.len()) as u32));
                let wanted = Vec::from_iter(selection.iter().map(|&row| list[row as usize]));
                assert_eq!(values(&series.take(&selection)), wanted);
            }
        }
    }
}

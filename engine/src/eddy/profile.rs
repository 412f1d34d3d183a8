//! Which of the latest sampled rows passed which conjunct, as in A-Greedy (Babu et al., 2004).
//!
//! Outcomes are kept row by row, and not as rates, so that a conjunct is judged on the rows that those
//! before it let through. One that only repeats another is then seen to be of no use.

use std::array;

/// One bit for each sampled row, the latest lowest.
type Rows = [u64; 6];

/// Where few sampled rows get as far as a conjunct, its rate on all of them counts as this many more.
const PRIOR: f64 = 16.0;

#[derive(Debug)]
pub(super) struct Profile(Vec<Record>);

#[derive(Clone, Debug, Default)]
struct Record {
    tried: Rows,
    passed: Rows,
    /// Both fade with each sample.
    work: f64,
    rows: f64,
}

impl Record {
    fn cost(&self) -> f64 {
        self.work / self.rows
    }

    /// The share that passes of the rows that are like these.
    fn passes(&self, among: &Rows) -> f64 {
        let overall = count(&self.passed) / count(&self.tried);
        (count(&both(&self.passed, among)) + PRIOR * overall) / (count(among) + PRIOR)
    }
}

impl Profile {
    /// The most rows in a sample.
    pub(super) const SAMPLE: usize = 64;

    pub(super) fn new(modules: usize) -> Self {
        Self(vec![Record::default(); modules])
    }

    /// Notes how a sample fared in a module, which does `work` on `rows`. Each sample goes to them all.
    pub(super) fn record(
        &mut self,
        module: usize,
        outcomes: impl Iterator<Item = bool>,
        work: f64,
        rows: usize,
    ) {
        let (len, passed) =
            outcomes.fold((0, 0), |(len, all), it| (len + 1, all << 1 | u64::from(it)));
        let record = &mut self.0[module];
        shift_in(&mut record.passed, passed, len);
        shift_in(&mut record.tried, u64::MAX >> (64 - len), len);
        record.work = record.work * 0.75 + work;
        record.rows = record.rows * 0.75 + rows as f64;
    }

    /// The share of rows that pass a module, and its cost for each, if it has been sampled.
    pub(super) fn of(&self, module: usize) -> Option<(f64, f64)> {
        let record = &self.0[module];
        (record.rows > 0.0).then(|| (record.passes(&record.tried), record.cost()))
    }

    /// At each place, the module that drops the most of the remaining rows for its cost.
    pub(super) fn greedy_order(&self) -> Vec<usize> {
        let (mut order, mut left) = (Vec::from_iter(0..self.0.len()), self.0[0].tried);
        for place in 0..order.len() {
            let rank =
                |it: usize| (self.0[order[it]].passes(&left) - 1.0) / self.0[order[it]].cost();
            let best = (place..order.len()).min_by(|&x, &y| rank(x).total_cmp(&rank(y)));
            order[place..=best.unwrap_or(place)].rotate_right(1);
            left = both(&left, &self.0[order[place]].passed);
        }
        order
    }

    /// The work for each row in this order.
    pub(super) fn cost(&self, order: &[usize]) -> f64 {
        let (mut cost, mut share, mut left) = (0.0, 1.0, self.0[0].tried);
        for record in order.iter().map(|&module| &self.0[module]) {
            cost += share * record.cost();
            share *= record.passes(&left);
            left = both(&left, &record.passed);
        }
        cost
    }
}

/// Makes room for `len` bits, of 1 to 64, at the cost of the oldest.
fn shift_in(rows: &mut Rows, mut bits: u64, len: u32) {
    for word in rows {
        let wide = u128::from(*word) << len;
        (*word, bits) = (wide as u64 | bits, (wide >> 64) as u64);
    }
}

fn both(x: &Rows, y: &Rows) -> Rows {
    array::from_fn(|word| x[word] & y[word])
}

fn count(rows: &Rows) -> f64 {
    rows.iter().map(|word| word.count_ones()).sum::<u32>().into()
}

//! The exponential histogram of Datar, Gionis, Indyk and Motwani, for any positive weights.
//!
//! Weights are kept in buckets, oldest first. Invariant: a bucket whose weights leave at different times
//! holds at most `2 * error` of what all newer buckets hold. Only the oldest can have left in part, and it
//! then counts half, so an estimate is off by at most `error` of the true sum. Buckets are merged wherever
//! the invariant allows, so their sizes grow geometrically: there are about `ln(total / least) / error`.

use std::collections::VecDeque;

#[derive(Clone, Copy)]
struct Bucket {
    /// When its oldest and its newest weight leave.
    first: i64,
    last: i64,
    sum: f64,
}

#[derive(Default)]
pub(super) struct Histogram {
    buckets: VecDeque<Bucket>,
    total: f64,
    /// How many buckets the last merge left. The next waits for a quarter more.
    merged: usize,
}

impl Histogram {
    /// Takes in a positive weight that `leaves` no sooner than any before it.
    pub(super) fn add(&mut self, weight: f64, leaves: i64, error: f64) {
        self.total += weight;
        match self.buckets.back_mut() {
            Some(newest) if newest.first == leaves => newest.sum += weight,
            _ => self.buckets.push_back(Bucket { first: leaves, last: leaves, sum: weight }),
        }
        if self.buckets.len() > self.merged + self.merged / 4 + 8 {
            self.merge(error);
        }
    }

    fn merge(&mut self, error: f64) {
        let (mut kept, mut newer) = (VecDeque::<Bucket>::with_capacity(self.buckets.len()), 0.0);
        for older in self.buckets.drain(..).rev() {
            match kept.front_mut() {
                Some(next) if older.sum + next.sum <= 2.0 * error * newer => {
                    *next =
                        Bucket { first: older.first, last: next.last, sum: older.sum + next.sum };
                }
                next => {
                    newer += next.map_or(0.0, |it| it.sum);
                    kept.push_front(older);
                }
            }
        }
        (self.merged, self.buckets) = (kept.len(), kept);
    }

    /// Drops the buckets that have left by `now`, and estimates what has not.
    pub(super) fn sum_at(&mut self, now: i64) -> f64 {
        let before = self.buckets.len();
        while self.buckets.pop_front_if(|oldest| oldest.last <= now).is_some() {}
        if self.buckets.len() < before {
            // Subtracting would leave the rounding errors of weights that are gone.
            self.total = self.buckets.iter().fold(0.0, |total, it| total + it.sum);
            self.merged = self.merged.min(self.buckets.len());
        }
        self.total
            - self.buckets.front().filter(|it| it.first <= now).map_or(0.0, |it| it.sum / 2.0)
    }

    /// When, after `now`, the estimate next changes by itself.
    pub(super) fn next_change(&self, now: i64) -> Option<i64> {
        self.buckets
            .front()
            .map(|oldest| if oldest.first > now { oldest.first } else { oldest.last })
    }

    pub(super) fn bytes(&self) -> usize {
        self.buckets.capacity() * size_of::<Bucket>()
    }
}

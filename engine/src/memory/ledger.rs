//! How a budget is divided: the small keep what they hold, and the large get equal parts of the rest.

use std::collections::BTreeMap;

/// What each query holds.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// How many hold each number of bytes, zero aside.
    holdings: BTreeMap<usize, usize>,
    total: usize,
}

impl Ledger {
    /// Notes that a query that held `old` bytes now holds `new`.
    pub(super) fn change(&mut self, old: usize, new: usize) {
        if let Some(count) = self.holdings.get_mut(&old) {
            *count -= 1;
            if *count == 0 {
                self.holdings.remove(&old);
            }
        }
        if new > 0 {
            *self.holdings.entry(new).or_default() += 1;
        }
        self.total = self.total - old + new;
    }

    /// The most that any query may hold: the highest level at which the budget would do, if the largest
    /// held that much and no other held more. Its cost grows with how many are above it.
    pub(super) fn share(&self, budget: usize) -> usize {
        let (mut rest, mut large) = (self.total, 0);
        for (&bytes, &count) in self.holdings.iter().rev() {
            // The largest may grow, so it is among the large in any case.
            let count = if large == 0 {
                (rest, large) = (rest - bytes, 1);
                count - 1
            } else {
                count
            };
            match budget.checked_sub(rest) {
                Some(left) if count > 0 && left / large >= bytes => break,
                _ => (rest, large) = (rest - count * bytes, large + count),
            }
        }
        (budget - rest) / large.max(1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    fn share(holdings: &[usize], budget: usize) -> usize {
        let mut ledger = Ledger::default();
        holdings.iter().for_each(|&bytes| ledger.change(0, bytes));
        ledger.share(budget)
    }

    #[test]
    fn the_large_divide_what_the_small_leave() {
        assert_eq!(share(&[], 100), 100);
        assert_eq!(share(&[10, 20], 100), 90);
        assert_eq!(share(&[10, 95], 100), 90);
        assert_eq!(share(&[10, 50, 70], 100), 45);
    }

    proptest! {
        #[test]
        fn the_share_is_the_highest_level_that_fits(
            changes in vec((0..6usize, 0..40usize), 0..30),
            budget in 0..120usize,
        ) {
            let (mut ledger, mut holdings) = (Ledger::default(), [0; 6]);
            for (query, bytes) in changes {
                ledger.change(std::mem::replace(&mut holdings[query], bytes), bytes);
                let mut sorted = holdings;
                sorted.sort_unstable();
                let needs = |level: usize| {
                    level + sorted[..5].iter().map(|&it| it.min(level)).sum::<usize>()
                };
                let highest = (0..=budget).rfind(|&level| needs(level) <= budget);
                prop_assert_eq!(Some(ledger.share(budget)), highest);
                prop_assert!(ledger.share(budget) >= budget / holdings.len());
            }
        }
    }
}

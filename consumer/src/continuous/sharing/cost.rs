//! What a query costs for each row of its scan, in rows aggregated.

/// To merge a partial into a window, against adding a row.
const MERGE: f64 = 2.0;

/// To filter and project a result of a trunk, against making it.
const RELAY: f64 = 0.1;

/// For how many rows a pane's partial is taken to stand, until that has been measured.
const PRESUMED_ROWS: f64 = 100.0;

/// A move costs double work for the length of a window, so it has to save this much.
const GAIN: f64 = 0.85;

/// A query leaves its trunk by a replay, and so only if the trunk costs this much more.
const LOSS: f64 = 1.5;

/// A way to run a query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Way {
    Alone,
    /// On the state of so many queries.
    State {
        sharers: usize,
    },
    /// On the panes of so many queries, which have this length.
    Panes {
        sharers: usize,
        pane: i64,
    },
}

/// What is known of a query's rows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Statistics {
    /// The length of its own panes, or 1 if it has none.
    pub(super) pane: i64,
    /// The event time between two rows of a group, in nanoseconds, if it has been measured.
    pub(super) spacing: Option<f64>,
}

impl Statistics {
    /// The selectivity of a reduction to panes: how many partials a row makes.
    fn partials(self, pane: i64) -> f64 {
        (self.spacing.unwrap_or(self.pane as f64 / PRESUMED_ROWS) / pane as f64).min(1.0)
    }

    pub(super) fn cost(self, way: Way) -> f64 {
        let windows = self.partials(self.pane);
        match way {
            Way::Alone => 1.0 + windows,
            Way::State { sharers } => (1.0 + windows) / sharers as f64 + RELAY * windows,
            Way::Panes { sharers, pane } => {
                1.0 / sharers as f64 + MERGE * self.partials(pane) + windows
            }
        }
    }

    /// Whether to move from one way to the other.
    pub(super) fn is_worth(self, from: Way, to: Way) -> bool {
        match to {
            Way::Alone => self.cost(from) > LOSS * self.cost(to),
            _ => self.cost(to) < GAIN * self.cost(from),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = 60_000_000_000;

    fn every(seconds: f64) -> Statistics {
        Statistics { pane: MINUTE, spacing: Some(seconds * 1e9) }
    }

    fn panes(sharers: usize, pane: i64) -> Way {
        Way::Panes { sharers, pane }
    }

    #[test]
    fn panes_are_shared_only_if_they_stand_for_several_rows() {
        assert!(every(1.0).is_worth(Way::Alone, panes(2, MINUTE)));
        assert!(!every(1.0).is_worth(Way::Alone, panes(100, MINUTE / 60)));
        assert!(!every(60.0).is_worth(Way::Alone, panes(100, MINUTE)));
        assert!(every(60.0).is_worth(panes(2, MINUTE), Way::Alone));
        assert!(every(60.0).is_worth(Way::Alone, Way::State { sharers: 2 }));
    }

    #[test]
    fn many_on_panes_beat_two_on_one_state_and_as_many_do_not() {
        assert!(every(1.0).is_worth(Way::State { sharers: 2 }, panes(50, MINUTE)));
        assert!(every(1.0).is_worth(panes(50, MINUTE), Way::State { sharers: 50 }));
    }

    #[test]
    fn nobody_moves_for_little_or_because_the_others_have_left() {
        assert!(!every(1.0).is_worth(panes(50, MINUTE), panes(51, MINUTE)));
        assert!(!every(1.0).is_worth(panes(1, MINUTE), Way::Alone));
        assert!(!every(1.0).is_worth(Way::State { sharers: 1 }, Way::Alone));
        assert!(!every(1.0).is_worth(Way::Alone, Way::State { sharers: 1 }));
    }
}

//! The ways in which a node saves work. None changes an answer.

use crate::Scheduler;

/// Which of them a node uses. By default, all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Techniques {
    /// A log matches rows against all its legs' conditions at once.
    pub grouped_filters: bool,
    /// Subscriptions have a row cross a link once between them.
    pub shared_legs: bool,
    /// Subscriptions compute once what they have in common.
    pub shared_state: bool,
    /// Sources send partial aggregates in place of rows.
    pub pushdown: bool,
    /// Conditions and joins are put in order by what they are seen to cost.
    pub eddies: bool,
    /// The order in which a query's operators run.
    pub scheduler: Scheduler,
}

impl Default for Techniques {
    fn default() -> Self {
        Self {
            grouped_filters: true,
            shared_legs: true,
            shared_state: true,
            pushdown: true,
            eddies: true,
            scheduler: Scheduler::default(),
        }
    }
}

/// What a technique is doing for a running query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// As `--disable` spells it, or else a word of that kind.
    pub technique: &'static str,
    /// One line, with figures.
    pub text: String,
}

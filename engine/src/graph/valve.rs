//! One operator's part in keeping its query within its share of memory.

use streamgrid_model::plan::Relief;

use crate::{
    changes::Changes,
    memory::relief::{Cut, Lever},
};

/// An operator's [`Lever`], how far it is pulled, and for how long results will show that.
#[derive(Debug)]
pub(super) struct Valve {
    lever: Lever,
    label: String,
    pub(super) cut: Cut,
    /// How far behind the frontier its input can still bear on results, unless that has no bound.
    reach: Option<i64>,
    /// The greatest instant of its input.
    latest: i64,
    /// No input of a later instant has been given up, if any has.
    damaged: Option<i64>,
    /// The watermark at which the cut was last considered, and the graph's greatest state since.
    calm: (i64, usize),
    /// The deepest cut since it was last exact.
    worst: u32,
}

impl Valve {
    pub(super) fn new(lever: Lever, label: &str, relief: Relief, reach: Option<i64>) -> Self {
        Self {
            lever,
            label: label.into(),
            cut: Cut { relief, depth: 0 },
            reach,
            latest: i64::MIN,
            damaged: None,
            calm: (i64::MIN, 0),
            worst: 0,
        }
    }

    /// Those of an input's changes that the operator is to have, unless that is all.
    pub(super) fn admit(&mut self, side: usize, changes: &Changes) -> Option<Changes> {
        self.latest = changes.instants.iter().copied().fold(self.latest, i64::max);
        if self.cut.depth > 0 {
            self.damage(self.latest);
        }
        self.lever.admit(self.cut, side, changes)
    }

    pub(super) fn damage(&mut self, through: i64) {
        self.damaged = self.damaged.max(Some(through));
    }

    pub(super) fn can_tighten(&self) -> bool {
        self.cut.depth < self.lever.deepest()
    }

    /// Halves what is kept. Returns whether the application has yet to hear of so deep a cut.
    pub(super) fn tighten(&mut self, watermark: i64) -> bool {
        self.cut.depth += 1;
        self.calm = (watermark, 0);
        self.damage(self.latest);
        let is_news = self.cut.depth > self.worst;
        self.worst = self.worst.max(self.cut.depth);
        is_news
    }

    /// Notes the graph's `state`. Once that has been seen over a whole window, doubles what is kept as
    /// often as would have stayed within half the `share`. Returns whether it did.
    pub(super) fn loosen(&mut self, watermark: i64, state: usize, share: usize) -> bool {
        let (since, peak) = (self.calm.0, self.calm.1.max(state));
        self.calm.1 = peak;
        if self.cut.depth == 0 || !self.is_past(since, watermark) {
            return false;
        }
        let doublings = (share / 2 / peak.max(1)).checked_ilog2().unwrap_or(0);
        self.calm = (watermark, state);
        self.cut.depth = self.cut.depth.saturating_sub(doublings);
        doublings > 0
    }

    /// Whether the results from `frontier` on are what they would be had it never been pulled.
    pub(super) fn is_exact(&self, frontier: i64) -> bool {
        self.cut.depth == 0 && self.damaged.is_none_or(|it| self.is_past(it, frontier))
    }

    pub(super) fn forget(&mut self) {
        (self.damaged, self.worst) = (None, 0);
    }

    /// What it does now, if anything.
    pub(super) fn describe(&self) -> Option<String> {
        (self.cut.depth > 0).then(|| self.lever.describe(self.cut.depth, &self.label))
    }

    fn is_past(&self, instant: i64, frontier: i64) -> bool {
        self.reach.is_some_and(|reach| instant < frontier.saturating_sub(reach))
    }
}

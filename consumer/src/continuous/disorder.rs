//! What late rows mean for a replay, in which they may be on time.

use streamgrid_engine::Late;

use crate::Compiled;

/// Tells when a replay may not repeat what a query did.
#[derive(Debug)]
pub(super) struct Disorder {
    /// Whether the state depends on when rows came, and not only on which they are.
    matters: bool,
    can_change: bool,
    /// The watermark when the last row came that mattered so, while the state may be made of it.
    in_state: Option<i64>,
    /// The last instant at which a late row entered the result. A replay puts it at another.
    admitted: Option<i64>,
    /// The watermark when a row was last late, if that can leave a trace in later results.
    disturbed: Option<i64>,
}

impl Disorder {
    pub(super) fn new(query: &Compiled) -> Self {
        let (matters, can_change) = (query.depends_on_arrival, query.program.can_change());
        Self { matters, can_change, in_state: None, admitted: None, disturbed: None }
    }

    pub(super) fn is_changed_by(&self, late: &Late) -> bool {
        self.matters && (late.missed > 0 || late.admitted > 0)
    }

    /// Notes the rows that were late for this `watermark`.
    pub(super) fn note(&mut self, late: &Late, watermark: i64) {
        if self.is_changed_by(late) {
            self.in_state = Some(watermark);
        }
        if (self.matters || self.can_change) && *late != Late::default() {
            self.disturbed = Some(watermark);
        }
        if late.admitted > 0 {
            self.admitted = Some(watermark);
        }
    }

    /// Notes that a lookup table has grown. In a replay, earlier rows would meet the new ones too, and
    /// what is taken back would not be what was sent.
    pub(super) fn note_lookup(&mut self, watermark: i64) {
        if self.can_change && watermark > i64::MIN {
            self.in_state = Some(watermark);
        }
    }

    /// Notes that the state is made of no row before `needed`.
    pub(super) fn forget(&mut self, needed: i64) {
        self.in_state = self.in_state.filter(|&time| time >= needed);
    }

    /// Whether a state that is made of the rows from `needed` on may differ from that of a graph for
    /// which they were on time.
    pub(super) fn has_disturbed(&self, needed: i64) -> bool {
        self.disturbed >= Some(needed)
    }

    pub(super) fn is_in_state(&self) -> bool {
        self.in_state.is_some()
    }

    /// Whether a replay may give other results at this `instant` or a later one.
    pub(super) fn is_at(&self, instant: i64) -> bool {
        self.admitted >= Some(instant)
    }
}

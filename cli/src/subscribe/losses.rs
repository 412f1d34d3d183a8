//! Whether the output is whole.

use std::collections::HashSet;

use streamgrid_client::{Connection, NoticeKind};

use crate::Done;

/// What the notices so far say is missing from the output.
#[derive(Default)]
pub(super) struct Losses {
    gap: bool,
    stalled: HashSet<String>,
    disconnected: bool,
}

impl Losses {
    pub(super) fn record(&mut self, kind: NoticeKind, publisher: String) {
        match kind {
            NoticeKind::Gap
            | NoticeKind::Missing
            | NoticeKind::Away
            | NoticeKind::Late
            | NoticeKind::Abandoned
            | NoticeKind::Inexact
            | NoticeKind::Approximate => self.gap = true,
            NoticeKind::Stalled => _ = self.stalled.insert(publisher),
            NoticeKind::Resumed => _ = self.stalled.remove(&publisher),
            _ => {}
        }
    }

    /// Rows that had arrived were not written.
    pub(super) fn cut_short(&mut self) {
        self.gap = true;
    }

    /// A new stream reports anew the stalls that last.
    pub(super) fn connection(&mut self, change: &Connection) {
        self.disconnected = matches!(change, Connection::Lost(_));
        self.stalled.clear();
    }

    pub(super) fn verdict(&self) -> Done {
        let delayed = self.disconnected || !self.stalled.is_empty();
        if self.gap || delayed { Done::InPart } else { Done::Fully }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_can_be_made_good_and_a_gap_cannot() {
        use NoticeKind::{Gap, Resumed, Stalled};
        let mut losses = Losses::default();
        let notices = [
            (Stalled, "a"),
            (Stalled, "b"),
            (Resumed, "a"),
            (Resumed, "b"),
            (Gap, "a"),
            (Resumed, "a"),
        ];
        let whole = notices.map(|(kind, publisher)| {
            losses.record(kind, publisher.to_owned());
            losses.verdict() == Done::Fully
        });
        assert_eq!(whole, [false, false, false, true, false, false]);
    }
}

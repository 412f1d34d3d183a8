//! Taking partials in place of rows.
//!
//! Partials cannot be cut, so they count only if each of their spans goes on from its lane's cursor, on the
//! one feed that the plan has for it. Otherwise they are all *discarded*, and their legs are opened again
//! from the cursors. Either way a cursor moves only over rows that have been released once.
//!
//! A feed that is opened from a cursor sends rows until it is *invited* to fold, which it is once its lane
//! has passed all that was discarded. So a discard is always followed by progress.

use streamgrid_engine::Finding;
use uuid::Uuid;

use super::{LinkId, Merge};
use crate::{
    Position, Set, Source, Span,
    frame::{FeedId, LegId, Summarised},
};

/// What has come as partials.
#[derive(Debug, Default)]
pub(super) struct Figures {
    rows: u64,
    groups: u64,
    frames: u64,
    discarded: u64,
}

impl Merge {
    /// Has partials stand for no row of these producers up to these positions. A resumed query has to tell
    /// the rows that it had read from those that it had not.
    pub fn rows_through(mut self, positions: impl IntoIterator<Item = (Uuid, Position)>) -> Self {
        for (producer, position) in positions {
            self.lanes.update(producer, |lane| lane.want_rows_through(position));
        }
        self
    }

    pub(super) fn receive_partials(&mut self, link: LinkId, summarised: Summarised) {
        let Summarised { spans, partials } = summarised;
        let folded = Vec::from_iter(spans.iter().copied().filter(|(_, span)| span.rows > 0));
        let fits = folded.iter().all(|&(feed, span)| self.is_continued_by(link, feed, span));
        self.counters.received += partials.rows();
        if !fits {
            self.summarised.discarded += 1;
            self.legs.dropped += partials.rows();
            self.read_again(link, &folded);
        } else if !folded.is_empty() {
            self.summarised.rows += partials.rows();
            self.summarised.groups += partials.len() as u64;
            self.summarised.frames += 1;
            self.output.partials.push(partials);
        }
        // What is said of a range without rows holds in any case.
        for (feed, span) in spans.into_iter().filter(|(_, span)| fits || span.rows == 0) {
            let known = self.legs.feed(link, feed).filter(|_| span.rows > 0);
            self.receive(link, feed, Span { rows: 0, ..span }, None);
            if let Some((leg, producer)) = known {
                self.legs.get_mut(leg).into_iter().for_each(|it| it.rows += span.rows as u64);
                self.catch_up(leg, producer);
            }
        }
    }

    /// Invites the feeds that have just sent rows to fold, if their lanes can take that.
    pub(super) fn invite(&mut self, link: LinkId, feeds: Vec<FeedId>) {
        for feed in feeds {
            let Some((leg, producer)) = self.legs.feed(link, feed) else { continue };
            self.lanes.update(producer, |lane| {
                if lane.invites(leg) {
                    self.legs.invite(link, leg, producer);
                }
            });
        }
    }

    pub(super) fn pushdown_finding(&self) -> Option<Finding> {
        let (summary, Figures { rows, groups, frames, discarded }) =
            (self.scan.summary.as_ref()?, &self.summarised);
        let text = format!(
            "{summary}: {rows} of {} rows came as {groups} partials in {frames} frames; \
             {discarded} frames discarded",
            self.counters.received
        );
        Some(Finding { technique: "pushdown", text })
    }

    fn is_continued_by(&mut self, link: LinkId, feed: FeedId, span: Span) -> bool {
        let Some((leg, producer)) = self.legs.feed(link, feed) else { return false };
        self.catch_up(leg, producer);
        self.lanes.get(producer).is_some_and(|lane| lane.takes_partials(leg, span))
    }

    /// While a merge opens, its lanes wait to hear of other starts. One with a single feed will hear of none.
    fn catch_up(&mut self, leg: LegId, producer: Uuid) {
        self.lanes.update(producer, |lane| {
            if lane.is_fed_only_by(leg) {
                lane.advance(&mut self.legs, &mut self.output);
            }
        });
    }

    /// Opens the legs of these spans again, as if the plan had changed.
    fn read_again(&mut self, link: LinkId, spans: &[(FeedId, Span)]) {
        let mut legs = Set::default();
        for &(feed, span) in spans {
            let Some((leg, producer)) = self.legs.feed(link, feed) else { continue };
            self.lanes.update(producer, |lane| lane.want_rows_through(span.through));
            legs.insert(leg);
        }
        // Only a faulty source folds for a repair. The next span then shows a hole.
        let planned = self.planned().filter(|(_, leg)| legs.contains(leg));
        let planned = planned.filter_map(|(_, leg)| Some(self.legs.get(leg)?.leg.clone()));
        for leg in Vec::from_iter(planned) {
            let producers = match &leg.source {
                Source::Producer(producer) => vec![producer.id],
                Source::Republisher(_) => self.lanes.ids(),
            };
            self.plan(leg);
            producers.into_iter().for_each(|producer| self.reroute(producer));
        }
    }
}

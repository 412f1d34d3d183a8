//! Taking in what links bring.

use super::{LinkId, Merge, Phase, feed::Contact, legs::Purpose};
use crate::{
    Frame, LinkError, Span, SpanKind,
    frame::{Announcement, FeedId, LegId, Refusal},
    rows::Slice,
};

impl Merge {
    /// Takes in what a link has brought.
    pub fn handle_frame(&mut self, link: LinkId, frame: Frame) {
        for announcement in frame.announcements {
            self.announce(link, announcement);
        }
        for leg in frame.listed {
            if self.legs.link_of(leg) == Some(link) {
                self.legs.succeed(leg);
                self.stop_waiting_for(leg);
            }
        }
        for refusal in frame.refusals {
            if self.legs.link_of(refusal.leg) == Some(link) {
                self.refuse(&refusal);
            }
        }
        if let Some(floor) = frame.wanted_floor {
            self.legs.want_floor(link, floor);
        }
        self.open_if_listed();
        frame.summarised.into_iter().for_each(|it| self.receive_partials(link, it));
        let unfolded =
            self.scan.is_summarised().then(|| frame.spans.iter().map(|&(feed, _)| feed).collect());
        self.counters.received += frame.rows.len() as u64;
        let mut rows = Slice { range: 0..frame.rows.len(), rows: frame.rows };
        for (feed, span) in frame.spans {
            self.receive(link, feed, span, (span.rows > 0).then(|| rows.split_front(span.rows)));
        }
        self.invite(link, unfolded.unwrap_or_default());
    }

    /// Takes note that a link has ended. Its legs are tried again, and read around meanwhile.
    pub fn handle_link_error(&mut self, link: LinkId, error: &LinkError) {
        for leg in self.legs.drop_link(link) {
            self.fail(leg, error.clone());
        }
        self.open_if_listed();
    }

    fn announce(&mut self, link: LinkId, announcement: Announcement) {
        let Announcement { feed, leg, producer, start, head } = announcement;
        if self.legs.link_of(leg) != Some(link) {
            return;
        }
        if self.lanes.meet(&producer) {
            self.reroute(producer.id);
        }
        self.update(producer.id, |lane, legs| {
            // The leg was opened without a cursor, and another has given the lane one meanwhile.
            let late = start.filter(|&start| lane.cursor.is_some_and(|cursor| cursor < start));
            let Some(known) = lane.feed(leg) else { return };
            known.reset(Contact::Open { head }, legs);
            if let Some(start) = late {
                known.skip_to(start);
            }
            legs.add_feed(link, feed, leg, producer.id);
            lane.propose(start);
        });
    }

    pub(super) fn receive(&mut self, link: LinkId, feed: FeedId, span: Span, rows: Option<Slice>) {
        let Some((leg, producer)) = self.legs.feed(link, feed) else {
            self.legs.dropped += span.rows as u64;
            return;
        };
        match self.legs.get_mut(leg) {
            Some(entry) if matches!(entry.purpose, Purpose::Planned) => {
                entry.rows += span.rows as u64;
                self.credit(producer, span.rows);
            }
            _ => self.counters.repaired += span.rows as u64,
        }
        if span.kind == SpanKind::End {
            self.legs.remove_feed(link, feed);
        }
        let (room, open) = (self.lanes.has_room(), matches!(self.phase, Phase::Open));
        let mut unwanted = span.rows;
        self.lanes.update(producer, |lane| {
            let Some(feed) = lane.feed(leg) else { return };
            // Only a faulty source goes back. What this leaves out is a hole, and is repaired.
            if span.after < span.through && span.after < feed.progress {
                return;
            }
            unwanted = 0;
            // A feed may always hold one span, or a full buffer could keep every route from moving.
            let room = room || feed.is_empty();
            feed.receive(span, rows);
            if span.kind == SpanKind::End {
                lane.ends_at(span.through);
            }
            if open {
                lane.advance(&mut self.legs, &mut self.output);
            }
            if let Some(feed) = lane.feed(leg) {
                feed.hold(room, &mut self.legs);
            }
        });
        self.legs.dropped += unwanted as u64;
    }

    fn refuse(&mut self, &Refusal { leg, gone }: &Refusal) {
        let producer =
            self.legs.get(leg).and_then(|entry| entry.producer()).map(|producer| producer.id);
        let (true, Some(producer)) = (gone, producer) else {
            return self.fail(leg, LinkError::Refused("its source does not have it yet".into()));
        };
        self.stop_waiting_for(leg);
        self.update(producer, |lane, legs| lane.give_up_on(leg, legs));
    }

    fn fail(&mut self, leg: LegId, error: LinkError) {
        if self.is_shared(leg) {
            return self.leave();
        }
        self.legs.retry(leg, error);
        self.stop_waiting_for(leg);
        let Some(entry) = self.legs.get(leg) else { return };
        let producers = match (&entry.purpose, entry.producer()) {
            (Purpose::Probe, _) => return,
            (_, Some(producer)) => vec![producer.id],
            (_, None) => {
                self.detours.begin(entry.leg.clone(), &mut self.legs);
                self.lanes.ids()
            }
        };
        for producer in producers {
            self.update(producer, |lane, legs| {
                if let Some(feed) = lane.feed(leg) {
                    feed.reset(legs.contact(leg), legs);
                }
            });
        }
    }
}

//! Opening and closing a reader's legs, and giving each a feed for every producer that it carries.

use std::sync::Arc;

use foldhash::HashMap;
use streamgrid_model::{Channels, satisfiable};
use uuid::Uuid;

use super::{Reader, feed::Feed, pace::Lap};
use crate::{
    LinkError, Log, Mark, Position, Start,
    frame::{Announcement, LegId, OpenLeg, Refusal},
};

/// A leg that carries every producer that can match it.
#[derive(Debug)]
pub(super) struct WideLeg {
    channels: Arc<Channels>,
    /// For producers that the log has not had yet.
    cursors: HashMap<Uuid, Position>,
    start: Start,
}

impl Reader {
    pub(super) fn open(&mut self, log: &mut Log, leg: OpenLeg) -> Result<(), LinkError> {
        self.close(log, leg.leg);
        self.meet_fresh_tracks(log);
        if leg.producer.is_some_and(|(producer, born)| log.is_yet_to_hear_of(producer, born)) {
            log.inboxes[&self.id].expect_producers();
            self.early.insert(leg.leg, leg);
            return Ok(());
        }
        let OpenLeg { leg: id, producer, channels, cursors, start } = leg;
        let mut all = vec![&self.scan.condition, &channels.within];
        if let Some((producer, _)) = producer {
            let Some(track) = log.tracks.get(&producer) else {
                self.frame.refusals.push(Refusal { leg: id, gone: log.view.is_none() });
                return Ok(());
            };
            all.push(&track.producer.view);
        }
        let complete = match &log.view {
            Some(view) => !satisfiable(&all, &Vec::from_iter(channels.except.iter().chain([view]))),
            None => producer.is_some(),
        };
        if !complete {
            return Err(LinkError::Refused("the leg wants rows outside its source's view".into()));
        }

        let mut leg =
            WideLeg { channels: Arc::new(channels), cursors: cursors.into_iter().collect(), start };
        if let Some((producer, _)) = producer {
            self.narrow.insert(id, producer);
            self.attach(log, producer, id, &mut leg);
        } else {
            let awake = log.tracks.values().filter(|track| !track.dormant);
            for producer in Vec::from_iter(awake.map(|track| track.producer.id)) {
                self.attach_if_it_matches(log, producer, id, &mut leg);
            }
            leg.start.heads = false;
            self.wide.insert(id, leg);
        }
        self.frame.listed.push(id);
        Ok(())
    }

    pub(super) fn close(&mut self, log: &mut Log, leg: LegId) {
        self.early.swap_remove(&leg);
        let producers = match (self.narrow.remove(&leg), self.wide.swap_remove(&leg)) {
            (_, Some(_)) => self.feeds.keys().copied().collect(),
            (producer, None) => Vec::from_iter(producer),
        };
        for producer in producers {
            self.drop_feeds(log, producer, |feed| feed.leg == leg);
        }
    }

    pub(super) fn drop_feeds(
        &mut self,
        log: &mut Log,
        producer: Uuid,
        unwanted: impl Fn(&Feed) -> bool,
    ) {
        if let Some(feeds) = self.feeds.get_mut(&producer) {
            for feed in feeds.extract_if(.., |feed| unwanted(feed)) {
                self.sieve.fold.iter_mut().for_each(|fold| fold.dismiss(feed.id));
            }
            if !feeds.is_empty() {
                return;
            }
            self.feeds.swap_remove(&producer);
            self.cold.swap_remove(&producer);
        }
        log.unwatch(self.id, producer);
    }

    pub(super) fn meet_fresh_tracks(&mut self, log: &mut Log) {
        let mut wide = std::mem::take(&mut self.wide);
        for producer in std::mem::take(&mut log.inboxes[&self.id].fresh) {
            for (&id, leg) in &mut wide {
                self.attach_if_it_matches(log, producer, id, leg);
            }
            self.drop_feeds(log, producer, |_| false);
        }
        self.wide = wide;
    }

    fn attach_if_it_matches(
        &mut self,
        log: &mut Log,
        producer: Uuid,
        id: LegId,
        leg: &mut WideLeg,
    ) {
        if leg.channels.meets(&[&self.scan.condition, &log.tracks[&producer].producer.view]) {
            self.attach(log, producer, id, leg);
        }
    }

    fn attach(&mut self, log: &mut Log, producer: Uuid, id: LegId, leg: &mut WideLeg) {
        let track = &mut log.tracks[&producer];
        let floor = self.floors.get(&producer).copied().unwrap_or_default();
        let by_time = || track.start(leg.start, log.view.is_none(), floor, &log.blocks);
        let cursor = leg.cursors.remove(&producer);
        let start = cursor.or_else(by_time);
        let view = &track.producer.view;
        let straddles = !leg.channels.contains(&[&self.scan.condition, view]);
        // Above a republisher, the producer's other channels may be merged with these.
        let split_onward = self.scan.projection.is_none() && !view.entails(&self.keys);
        let repair = log.view.is_some() && self.narrow.contains_key(&id);

        self.next_feed += 1;
        if let Some(fold) = self.sieve.fold.as_mut().filter(|fold| fold.has_leg(id))
            && let (None, Some(start), false) = (cursor, start, straddles)
        {
            fold.admit(self.next_feed, start, Mark::NONE);
        }
        self.feeds.entry(producer).or_default().push(Feed {
            id: self.next_feed,
            leg: id,
            read: start.unwrap_or(Position::ZERO),
            head: track.high,
            floating: self.scan.latest && start >= Some(track.low),
            goal: None,
            bookmark: (0, 0),
            lap: Lap::FIRST,
            traffic: track.traffic.clone(),
            channels: straddles.then(|| leg.channels.clone()),
            prompt: straddles || split_onward || repair,
            status: None,
            mark: self.scan.timed.then_some(Mark::NONE),
        });
        self.frame.announcements.push(Announcement {
            feed: self.next_feed,
            leg: id,
            producer: track.producer.clone(),
            start,
            head: track.high,
        });
        track.watchers.insert(self.id, start.unwrap_or(Position::ZERO));
        log.inboxes[&self.id].notify(producer);
    }
}

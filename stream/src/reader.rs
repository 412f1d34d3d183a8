//! The source's end of a link: turns a log into frames for one subscriber.
//!
//! A frame is made in two steps, so that a costly filter never holds up the log's writer. Under the
//! log's lock, [`Reader::read`] drafts spans over whatever is waiting, across producers; outside it,
//! the [`Sieve`] filters and projects their rows.

mod sieve;

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use foldhash::HashMap;
use streamgrid_model::{Channels, Condition, satisfiable};
use uuid::Uuid;

use crate::{
    Commands, Frame, LinkError, Log, Map, Position, Scan, SharedLog, Span, SpanKind, Start,
    frame::{Announcement, FeedId, LegId, OpenLeg, Refusal},
    log::{Blocks, Expecting, ReaderId, Track},
};
use sieve::{Draft, Sieve};

/// A leg that carries every producer that can match it.
#[derive(Debug)]
struct WideLeg {
    channels: Arc<Channels>,
    /// For producers that the log has not had yet.
    cursors: HashMap<Uuid, Position>,
    start: Start,
}

/// One producer on one leg.
#[derive(Debug)]
struct Feed {
    id: FeedId,
    leg: LegId,
    /// How far the track has been read.
    read: Position,
    /// The head that was announced. Whoever reads only that far must not be kept waiting.
    head: Position,
    /// Absent if the producer's view leaves nothing to cut.
    channels: Option<Arc<Channels>>,
    /// Whether someone's merge may be waiting for this feed's progress.
    prompt: bool,
    /// The track's status, as last sent.
    status: Option<SpanKind>,
}

/// Serves the legs of one link from one log.
#[derive(Debug)]
pub struct Reader {
    log: SharedLog,
    id: ReaderId,
    scan: Arc<Scan>,
    /// The channels on which the scan's condition can hold.
    keys: Condition,
    wide: Map<LegId, WideLeg>,
    /// The producer of each of the other legs.
    narrow: HashMap<LegId, Uuid>,
    /// Legs to producers that the registry has told the subscriber of sooner than their own node.
    early: Map<LegId, OpenLeg>,
    feeds: Map<Uuid, Vec<Feed>>,
    next_feed: FeedId,
    /// What the next frame says besides its spans.
    frame: Frame,
    sieve: Sieve,
}

impl Reader {
    /// A reader with no legs yet.
    pub fn new(log: SharedLog, scan: Arc<Scan>) -> Self {
        let id = log.lock().add_reader();
        Self {
            log,
            id,
            keys: scan.condition.keys(&scan.table),
            sieve: Sieve::new(scan.clone()),
            scan,
            wide: Map::default(),
            narrow: HashMap::default(),
            early: Map::default(),
            feeds: Map::default(),
            next_feed: 0,
            frame: Frame::default(),
        }
    }

    /// Closes and opens legs.
    pub fn handle(&mut self, commands: Commands) -> Result<(), LinkError> {
        let log = self.log.clone();
        for leg in commands.close {
            self.close(&mut log.lock(), leg);
        }
        commands.open.into_iter().try_for_each(|leg| self.open(&mut log.lock(), leg))
    }

    /// Ready when [`Self::read`] has work to do.
    pub fn poll_ready(&mut self, context: &Context<'_>) -> Poll<()> {
        let mut log = self.log.lock();
        if log.is_closed() || !self.frame.is_empty() || !log.inboxes[&self.id].is_empty() {
            return Poll::Ready(());
        }
        log.inboxes[&self.id].waker = Some(context.waker().clone());
        Poll::Pending
    }

    /// The next frame, unless all that was waiting has been filtered out.
    pub fn read(&mut self) -> Result<Option<Frame>, LinkError> {
        let log = self.log.clone();
        let draft = self.draft(&mut log.lock())?;
        let mut frame = std::mem::take(&mut self.frame);
        self.sieve.sift(draft, &mut frame);
        Ok((!frame.is_empty()).then_some(frame))
    }

    /// Whether rows have been filtered out that the subscriber has not been told of.
    pub fn owes_progress(&self) -> bool {
        self.sieve.owes_progress()
    }

    /// Has the next [`Self::read`] report all progress.
    pub fn report_progress(&mut self) {
        self.sieve.report_progress();
    }

    fn open(&mut self, log: &mut Log, leg: OpenLeg) -> Result<(), LinkError> {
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
            for producer in Vec::from_iter(log.tracks.keys().copied()) {
                self.attach_if_it_matches(log, producer, id, &mut leg);
            }
            leg.start.heads = false;
            self.wide.insert(id, leg);
        }
        self.frame.listed.push(id);
        Ok(())
    }

    fn close(&mut self, log: &mut Log, leg: LegId) {
        self.early.swap_remove(&leg);
        let producers = match (self.narrow.remove(&leg), self.wide.swap_remove(&leg)) {
            (_, Some(_)) => self.feeds.keys().copied().collect(),
            (producer, None) => Vec::from_iter(producer),
        };
        for producer in producers {
            self.drop_feeds(log, producer, |feed| feed.leg == leg);
        }
    }

    fn drop_feeds(&mut self, log: &mut Log, producer: Uuid, unwanted: impl Fn(&Feed) -> bool) {
        if let Some(feeds) = self.feeds.get_mut(&producer) {
            feeds.retain(|feed| !unwanted(feed));
            if !feeds.is_empty() {
                return;
            }
            self.feeds.swap_remove(&producer);
        }
        log.unwatch(self.id, producer);
    }

    fn meet_fresh_tracks(&mut self, log: &mut Log) {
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
        let start = leg.cursors.remove(&producer);
        let start = start.or_else(|| track.start(leg.start, log.view.is_none(), &log.blocks));
        let view = &track.producer.view;
        let straddles = !leg.channels.contains(&[&self.scan.condition, view]);
        // Above a republisher, the producer's other channels may be merged with these.
        let split_onward = self.scan.projection.is_none() && !view.entails(&self.keys);
        let repair = log.view.is_some() && self.narrow.contains_key(&id);

        self.next_feed += 1;
        self.feeds.entry(producer).or_default().push(Feed {
            id: self.next_feed,
            leg: id,
            read: start.unwrap_or(Position::ZERO),
            head: track.high,
            channels: straddles.then(|| leg.channels.clone()),
            prompt: straddles || split_onward || repair,
            status: None,
        });
        self.frame.announcements.push(Announcement {
            feed: self.next_feed,
            leg: id,
            producer: track.producer.clone(),
            start,
            head: track.high,
        });
        track.watchers.insert(self.id);
        log.inboxes[&self.id].notify(producer);
    }

    fn draft(&mut self, log: &mut Log) -> Result<Draft, LinkError> {
        if log.is_closed() {
            return Err(LinkError::Refused("the publisher has stopped".into()));
        }
        if log.inboxes[&self.id].expecting == Expecting::News {
            log.inboxes[&self.id].expecting = Expecting::Nothing;
            std::mem::take(&mut self.early)
                .into_values()
                .try_for_each(|leg| self.open(log, leg))?;
        }
        self.meet_fresh_tracks(log);
        let mut draft = Draft::default();
        while !draft.is_full()
            && let Some(producer) = log.inboxes[&self.id].pop()
        {
            let Some(feeds) = self.feeds.get_mut(&producer) else { continue };
            let track = &log.tracks[&producer];
            // The feed that is furthest behind goes first: the others' rows may be waiting for it.
            feeds.sort_by_key(|feed| feed.read);
            if !feeds
                .iter_mut()
                .all(|feed| feed.draft(track, log.view.is_none(), &log.blocks, &mut draft))
            {
                log.inboxes[&self.id].notify(producer);
            } else if track.status == Some(SpanKind::End) {
                self.drop_feeds(log, producer, |_| true);
            }
        }
        Ok(draft)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.log.lock().remove_reader(self.id, self.feeds.keys().copied());
    }
}

impl Feed {
    /// Drafts what is new on the track, and returns whether all of it fitted.
    fn draft(&mut self, track: &Track, own: bool, blocks: &Blocks, draft: &mut Draft) -> bool {
        if self.read < track.low {
            // What a producer has dropped is lost. What a republisher lacks is only a hole.
            let span = if own {
                Span::empty(SpanKind::Lost, self.read, track.low)
            } else {
                Span::at(SpanKind::Rows, track.low)
            };
            self.send(span, true, draft);
        }
        while self.read < track.high {
            if draft.is_full() {
                return false;
            }
            let (span, place) =
                track.read(self.read, |place| draft.room(blocks.bytes_per_row(place)), blocks);
            if let Some(place) = place {
                draft.add_rows(span.rows * blocks.bytes_per_row(&place), |rows| {
                    blocks.read(place, rows)
                });
            }
            self.send(
                span,
                self.prompt || (span.after < self.head && self.head <= span.through),
                draft,
            );
        }
        if self.status != track.status {
            let kind = track.status.unwrap_or(SpanKind::Rows);
            let position = if kind == SpanKind::End { track.high } else { self.read };
            self.send(Span::at(kind, position), true, draft);
        }
        true
    }

    fn send(&mut self, span: Span, prompt: bool, draft: &mut Draft) {
        let status = matches!(span.kind, SpanKind::Stalled | SpanKind::End).then_some(span.kind);
        let prompt = prompt || span.kind != SpanKind::Rows || status != self.status;
        draft.add_span(self.id, span, self.channels.as_ref(), prompt);
        self.read = self.read.max(span.through);
        self.status = status;
    }
}

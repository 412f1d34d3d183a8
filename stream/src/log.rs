//! The log: what a publisher retains, and subscribers read at their own pace.
//!
//! For each producer, a log has a [`Track`] that holds every row of the publisher's view in a range
//! `(low, high]`. The rows of all tracks share [`Blocks`], in the order in which they came, and
//! expire in that order. A reader is only a position and a list of the tracks that have changed, so
//! a slow one costs no memory and holds up nobody.

mod blocks;
mod inbox;
mod track;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use streamgrid_model::{Condition, Table, Timestamp};
use uuid::Uuid;

use crate::{Map, Position, Producer, Rows, Span, SpanKind};
pub(crate) use blocks::Blocks;
pub(crate) use inbox::{Expecting, Inbox, ReaderId};
pub(crate) use track::Track;
use track::{Chunk, Content};

/// How long the track of a producer that has left is kept, so that a subscriber that is behind can
/// learn exactly what it missed.
const TOMBSTONE: Duration = Duration::from_mins(10);

/// What a chunk takes beside its rows.
const CHUNK_BYTES: usize = size_of::<Chunk>() + size_of::<Uuid>();

/// A log that its publisher and its readers share.
pub type SharedLog = Arc<Mutex<Log>>;

/// The retained rows of one republisher, or of all the producers that a node hosts for one table.
#[derive(Debug)]
pub struct Log {
    pub(crate) table: Arc<Table>,
    /// A republisher's view. Absent in the producers' own log.
    pub(crate) view: Option<Condition>,
    pub(crate) tracks: Map<Uuid, Track>,
    pub(crate) blocks: Blocks,
    pub(crate) inboxes: Map<ReaderId, Inbox>,
    /// Every producer of this node that was born up to this revision has had its track.
    revision: u64,
    closed: bool,
    /// The track of each chunk, oldest first.
    order: VecDeque<Uuid>,
    /// Tracks that have ended, and when.
    tombstones: VecDeque<(Timestamp, Uuid)>,
    next_reader: ReaderId,
}

impl Log {
    /// The log of a republisher with this `view`, or else of a node's producers.
    pub fn new(table: Arc<Table>, view: Option<Condition>) -> Self {
        Self {
            blocks: Blocks::new(&table),
            table,
            view,
            tracks: Map::default(),
            inboxes: Map::default(),
            revision: 0,
            closed: false,
            order: VecDeque::new(),
            tombstones: VecDeque::new(),
            next_reader: 0,
        }
    }

    /// Adds spans, whose rows lie end to end in `rows`. Each continues its producer's track, or
    /// begins it. Older rows make room; what is added is kept even if it alone is over the limit.
    pub fn append(&mut self, spans: &[(Arc<Producer>, Span)], rows: &Arc<Rows>, now: Timestamp) {
        let room = self.table.options.capacity(false).saturating_sub(rows.bytes() as u64);
        while self.bytes() as u64 > room && self.drop_oldest() {}

        let mut place = self.blocks.store(rows);
        let mut row = 0;
        for (producer, span) in spans {
            let track = self.tracks.entry(producer.id).or_insert_with(|| {
                let mut track = Track::new(producer.clone());
                if self.view.is_some() {
                    for (&reader, inbox) in &mut self.inboxes {
                        inbox.fresh.push(producer.id);
                        track.watchers.insert(reader);
                    }
                }
                track
            });
            row += span.rows;
            let chunk = match span.kind {
                SpanKind::Rows if span.rows > 0 => Some(Chunk {
                    last: Position { sequence: rows.sequence(row - 1), ..span.through },
                    arrival: rows.arrival(row - 1),
                    content: Content::Rows(place.split_front(span.rows)),
                }),
                SpanKind::Lost => Some(Chunk {
                    last: span.through,
                    arrival: now,
                    content: Content::Lost(span.after),
                }),
                SpanKind::End => {
                    track.ended = Some(now);
                    self.tombstones.push_back((now, producer.id));
                    None
                }
                SpanKind::Rows | SpanKind::Stalled => None,
            };
            self.order.extend(chunk.is_some().then_some(producer.id));
            track.append(span, chunk);
            for reader in &track.watchers {
                self.inboxes[reader].notify(producer.id);
            }
        }
    }

    /// Drops the rows that have outlived the table's retention, and old tombstones.
    pub fn expire(&mut self, now: Timestamp) {
        let horizon = now.saturating_sub(self.table.options.retention);
        while self.oldest_arrival().is_some_and(|arrival| arrival < horizon) {
            self.drop_oldest();
        }
        let horizon = now.saturating_sub(TOMBSTONE);
        while let Some((_, id)) = self.tombstones.pop_front_if(|(ended, _)| *ended < horizon) {
            if self.tracks.get(&id).is_some_and(Track::is_in_use) {
                self.tombstones.push_back((now, id));
            } else {
                self.tracks.swap_remove(&id);
            }
        }
    }

    /// Records that every producer of this node born up to `revision` has been given its track.
    pub fn reach_revision(&mut self, revision: u64) {
        self.revision = revision;
        self.inboxes.values_mut().for_each(Inbox::bring_news);
    }

    /// Whether this is a node's own log, and the registry has yet to tell the node of this producer.
    pub(crate) fn is_yet_to_hear_of(&self, producer: Uuid, born: u64) -> bool {
        self.view.is_none() && born > self.revision && !self.has_track(producer)
    }

    /// Whether this producer has a track, be it only a tombstone.
    pub fn has_track(&self, producer: Uuid) -> bool {
        self.tracks.contains_key(&producer)
    }

    /// Ends every link to this log.
    pub fn close(&mut self) {
        self.closed = true;
        self.inboxes.values_mut().for_each(Inbox::wake);
    }

    /// Whether it has been closed.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Whether every reader has been given all that there is.
    pub fn is_read(&self) -> bool {
        self.inboxes.values().all(Inbox::is_empty)
    }

    /// The memory that counts against the table's `retention_bytes`.
    pub fn bytes(&self) -> usize {
        self.blocks.bytes() + CHUNK_BYTES * self.order.len()
    }

    fn oldest_arrival(&self) -> Option<Timestamp> {
        self.tracks[self.order.front()?].oldest_arrival()
    }

    fn drop_oldest(&mut self) -> bool {
        let Some(id) = self.order.pop_front() else { return false };
        if let Some(Content::Rows(place)) = self.tracks[&id].drop_oldest() {
            self.blocks.release(&place);
        }
        true
    }

    pub(crate) fn add_reader(&mut self) -> ReaderId {
        self.next_reader += 1;
        self.inboxes.insert(self.next_reader, Inbox::default());
        self.next_reader
    }

    /// Forgets a reader, which watches the tracks in `watched` and those it has not looked at yet.
    pub(crate) fn remove_reader(&mut self, reader: ReaderId, watched: impl Iterator<Item = Uuid>) {
        let fresh = self.inboxes.swap_remove(&reader).map(|inbox| inbox.fresh).unwrap_or_default();
        for id in watched.chain(fresh) {
            self.unwatch(reader, id);
        }
    }

    pub(crate) fn unwatch(&mut self, reader: ReaderId, producer: Uuid) {
        if let Some(track) = self.tracks.get_mut(&producer) {
            track.watchers.swap_remove(&reader);
        }
    }
}

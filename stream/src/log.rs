//! The log: what a publisher retains, and subscribers read at their own pace.
//!
//! For each producer, a log has a [`Track`] that holds every row of the publisher's view in a range
//! `(low, high]`. The rows of all tracks share [`Blocks`], in the order in which they came, and
//! expire in that order. A reader is only a position, a list of the tracks that have changed and a
//! bounded [`Lineage`], so a slow one costs little memory and holds up nobody.
//!
//! If its [`Writer`](crate::Writer) has an archive, the blocks are only a cache of the newest rows,
//! and the tracks know by their [`Extent`]s where on disk the others are.

mod archived;
mod blocks;
mod eddies;
mod extent;
mod group;
mod inbox;
mod lineage;
mod tally;
mod tell;
#[cfg(test)]
mod tests;
mod track;

use std::{collections::VecDeque, path::Path, sync::Arc, time::Duration};

use parking_lot::Mutex;
use streamgrid_model::{Condition, Table, Timestamp};
use uuid::Uuid;

use crate::{Map, Mark, Position, Producer, Rows, Span, SpanKind};
pub(crate) use blocks::Blocks;
pub(crate) use eddies::filter_of;
pub(crate) use extent::{Extent, Times};
use group::Group;
pub(crate) use inbox::{Expecting, Inbox, ReaderId};
pub(crate) use lineage::Lineage;
pub use tally::Tally;
pub(crate) use tally::Traffic;
use tell::Run;
pub(crate) use track::Track;
use track::{Chunk, Content};

/// How long the track of a producer that has left is kept, so that a subscriber that is behind can
/// learn exactly what it missed.
const TOMBSTONE: Duration = Duration::from_mins(10);

/// How much of a log on disk is kept in memory too.
const CACHE_BYTES: u64 = 16 << 20;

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
    /// That of its archive.
    pub(crate) directory: Option<Arc<Path>>,
    pub(crate) tracks: Map<Uuid, Track>,
    pub(crate) blocks: Blocks,
    pub(crate) inboxes: Map<ReaderId, Inbox>,
    pub(crate) group: Group,
    /// Whether its readers choose the order of their conjuncts.
    has_eddies: bool,
    /// The bytes appended since dozing readers were last made to report.
    unreported: u64,
    /// Every producer of this node that was born up to this revision has had its track.
    revision: u64,
    closed: bool,
    /// Its node is stopping, so readers hold nothing back.
    pub(crate) is_draining: bool,
    /// The track of each chunk, oldest first.
    order: VecDeque<Uuid>,
    /// Tracks that have ended or are dormant, and since when.
    tombstones: VecDeque<(Timestamp, Uuid)>,
    /// That of the tracks that are gone.
    departed: Tally,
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
            group: Group::default(),
            has_eddies: true,
            unreported: 0,
            revision: 0,
            closed: false,
            is_draining: false,
            order: VecDeque::new(),
            tombstones: VecDeque::new(),
            directory: None,
            departed: Tally::default(),
            next_reader: 0,
        }
    }

    /// Adds spans, whose rows lie end to end in `rows`. Each continues its producer's track, or
    /// begins it. Older rows make room; what is added is kept even if it alone is over the limit.
    pub fn append(&mut self, spans: &[(Arc<Producer>, Span)], rows: &Arc<Rows>, now: Timestamp) {
        self.append_archived(spans, rows, Vec::new(), now);
    }

    /// The same, for rows that are on disk in these `extents`, if there are any.
    pub(crate) fn append_archived(
        &mut self,
        spans: &[(Arc<Producer>, Span)],
        rows: &Arc<Rows>,
        extents: Vec<(Uuid, Extent)>,
        now: Timestamp,
    ) {
        self.make_room(rows.bytes());
        let mut place = self.blocks.store(rows, self.memory());
        let (mut row, mut runs, archived) = (0, Vec::new(), !extents.is_empty());
        let matches = self.group.apply(&rows.batch);
        for (producer, span) in spans {
            let new = !self.tracks.contains_key(&producer.id);
            let track =
                self.tracks.entry(producer.id).or_insert_with(|| Track::new(producer.clone()));
            if std::mem::take(&mut track.dormant) || (new && self.view.is_some()) {
                for (&reader, inbox) in &mut self.inboxes {
                    inbox.fresh.push(producer.id);
                    track.watchers.entry(reader).or_insert(span.through);
                    track.alert.insert(reader);
                }
            }
            let (start, before) = (row as u32, track.ordinal());
            row += span.rows;
            let ordinal = before + span.rows as u64;
            if span.rows > 0 && !self.group.slots().is_empty() {
                runs.push(Run {
                    producer: producer.id,
                    start,
                    end: row as u32,
                    ordinal: before + 1,
                });
            }
            let chunk = match span.kind {
                SpanKind::Rows if span.rows > 0 => Some(Chunk {
                    last: Position { sequence: rows.sequence(row - 1), ..span.through },
                    arrival: rows.arrival(row - 1),
                    reached: span.mark.reached,
                    content: Content::Rows(place.split_front(span.rows)),
                    ordinal,
                    archived,
                }),
                SpanKind::Lost => Some(Chunk {
                    last: span.through,
                    arrival: now,
                    reached: span.mark.reached,
                    content: Content::Lost(span.after),
                    ordinal,
                    archived,
                }),
                SpanKind::End => {
                    track.ended = Some(now);
                    self.tombstones.push_back((now, producer.id));
                    None
                }
                SpanKind::Rows | SpanKind::Stalled => None,
            };
            self.order.extend(chunk.is_some().then_some(producer.id));
            let (breaks, quiet) = (!track.is_continued_by(span), track.mark.quiet);
            track.append(span, chunk);
            if breaks || track.mark.quiet != quiet {
                self.tell_all(producer.id, breaks);
            }
        }
        match matches {
            Some(matches) => self.tell_hits(&matches, &runs),
            None => Vec::from_iter(self.tracks.keys().copied())
                .into_iter()
                .for_each(|id| self.tell_all(id, true)),
        }
        spans.iter().for_each(|(producer, _)| self.tell_alert(producer.id));
        self.rouse_if_due(rows.bytes() + CHUNK_BYTES * spans.len());
        for (producer, extent) in extents {
            self.tracks[&producer].add_extent(extent);
        }
    }

    /// Follows the mark at the head of a producer's track with the one that `next` makes of it.
    pub fn mark(&mut self, producer: Uuid, next: impl FnOnce(Mark) -> Mark) {
        let Some(track) = self.tracks.get_mut(&producer) else { return };
        let mark = track.mark.then(next(track.mark));
        match std::mem::replace(&mut track.mark, mark) {
            before if before.quiet != mark.quiet => self.tell_all(producer, false),
            before if before != mark => self.tell_alert(producer),
            _ => {}
        }
    }

    /// The mark at the head of a producer's track.
    pub fn mark_of(&self, producer: Uuid) -> Mark {
        self.tracks.get(&producer).map_or(Mark::NONE, |track| track.mark)
    }

    /// Drops from memory the rows that have outlived the table's retention, and old tombstones. Returns
    /// whether a track has gone.
    pub(crate) fn expire(&mut self, now: Timestamp) -> bool {
        let horizon = now.saturating_sub(self.table.options.retention);
        while self.oldest_arrival().is_some_and(|arrival| arrival < horizon) {
            self.drop_oldest();
        }
        let (horizon, tracks) = (now.saturating_sub(TOMBSTONE), self.tracks.len());
        while let Some((_, id)) = self.tombstones.pop_front_if(|(since, _)| *since < horizon) {
            match self.tracks.get(&id).filter(|track| track.dormant || track.ended.is_some()) {
                Some(track) if track.is_in_use() => self.tombstones.push_back((now, id)),
                Some(track) => {
                    self.departed = self.departed.plus(track.tally());
                    self.tracks.swap_remove(&id);
                }
                None => {}
            }
        }
        self.tracks.len() < tracks
    }

    pub(crate) fn set_table(&mut self, table: Arc<Table>) {
        self.table = table;
        self.make_room(0);
    }

    /// How far a producer's track goes, unless it has ended.
    pub fn head(&self, producer: Uuid) -> Option<Position> {
        self.tracks.get(&producer).filter(|track| track.ended.is_none()).map(|track| track.high)
    }

    /// The end of a producer's last row or gap.
    pub fn last(&self, producer: Uuid) -> Option<Position> {
        self.tracks.get(&producer).map(|track| track.last)
    }

    /// The counters of one producer's rows, or else of all.
    pub fn tally(&self, producer: Option<Uuid>) -> Tally {
        match producer {
            Some(producer) => self.tracks.get(&producer).map(Track::tally).unwrap_or_default(),
            None => self.tracks.values().map(Track::tally).fold(self.departed, Tally::plus),
        }
    }

    /// For each link: its subscriber, and how many of its producers' rows it has yet to look at.
    pub fn lags(&self) -> Vec<(Uuid, u64)> {
        let mut lags = Vec::from_iter(self.inboxes.values().map(|inbox| (inbox.subscriber, 0_u64)));
        for track in self.tracks.values() {
            for (reader, &read) in &track.watchers {
                if let Some(index) = self.inboxes.get_index_of(reader) {
                    lags[index].1 = lags[index].1.saturating_add(track.lag(read));
                }
            }
        }
        lags
    }

    /// Records that every producer of this node born up to `revision` has been given its track.
    pub fn reach_revision(&mut self, revision: u64) {
        if std::mem::replace(&mut self.revision, revision) != revision {
            self.inboxes.values_mut().for_each(Inbox::bring_news);
        }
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

    /// Has readers send the partials that they hold, now and from now on. Returns whether every reader
    /// has sent all the rows that it wants.
    pub fn drain(&mut self) -> bool {
        self.is_draining = true;
        self.inboxes.values_mut().filter(|inbox| inbox.holds_partials).for_each(Inbox::wake);
        self.inboxes.values().all(|inbox| inbox.is_empty() && !inbox.holds_partials)
    }

    /// The memory that its rows take.
    pub fn bytes(&self) -> usize {
        self.blocks.bytes() + CHUNK_BYTES * self.order.len()
    }

    /// How many bytes it may hold in all.
    pub(crate) fn capacity(&self) -> u64 {
        self.table.options.capacity(self.directory.is_some())
    }

    /// How many of them may be in memory.
    fn memory(&self) -> u64 {
        self.capacity().min(self.directory.as_ref().map_or(u64::MAX, |_| CACHE_BYTES))
    }

    fn make_room(&mut self, bytes: usize) {
        let room = self.memory().saturating_sub(bytes as u64);
        while self.bytes() as u64 > room && self.drop_oldest() {}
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

    pub(crate) fn add_reader(&mut self, subscriber: Uuid) -> ReaderId {
        self.next_reader += 1;
        self.inboxes.insert(self.next_reader, Inbox::new(subscriber));
        self.next_reader
    }

    /// Forgets a reader, which watches the tracks in `watched` and those it has not looked at yet.
    pub(crate) fn remove_reader(&mut self, reader: ReaderId, watched: impl Iterator<Item = Uuid>) {
        let fresh = self.inboxes.swap_remove(&reader).map(|inbox| inbox.fresh).unwrap_or_default();
        self.group.leave(reader);
        for id in watched.chain(fresh) {
            self.unwatch(reader, id);
        }
    }

    pub(crate) fn unwatch(&mut self, reader: ReaderId, producer: Uuid) {
        if let Some(track) = self.tracks.get_mut(&producer) {
            track.watchers.swap_remove(&reader);
            track.alert.swap_remove(&reader);
        }
        self.inboxes.entry(reader).and_modify(|inbox| _ = inbox.lineages.take(producer));
    }
}

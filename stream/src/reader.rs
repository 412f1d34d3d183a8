//! The source's end of a link: turns a log into frames for one subscriber.
//!
//! A frame is made in two steps, so that a costly filter never holds up the log's writer. Under the
//! log's lock, [`Reader::read`] drafts spans over whatever is waiting, across producers; outside it,
//! a [`Pass`] fetches what is only on disk, and the [`Sieve`] filters and projects the rows.

mod feed;
mod fold;
mod folding;
mod hits;
mod legs;
mod pace;
mod pass;
mod search;
mod sieve;

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use foldhash::HashMap;
use streamgrid_model::Condition;
use uuid::Uuid;

use crate::{
    Commands, Frame, LinkError, Log, Map, Scan, Set, SharedLog, SpanKind,
    frame::{FeedId, LegId, OpenLeg},
    log::{Expecting, ReaderId, Times, filter_of},
};
use feed::{Drafted, Feed, Setting, draft_feeds};
use hits::draft_hits;
use legs::WideLeg;
use pace::Pacer;
pub(crate) use pace::UNPACED;
use pass::Pass;
use search::{Floors, Search};
use sieve::{Draft, Sieve};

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
    /// What a [`Search`] has found to be older than the subscription.
    floors: Floors,
    feeds: Map<Uuid, Vec<Feed>>,
    next_feed: FeedId,
    setting: Setting,
    pacer: Pacer,
    /// The producers whose feeds wait for rows on disk.
    cold: Set<Uuid>,
    pass: Option<Pass>,
    /// Frames come from memory and from the disk in turn, so that neither starves the other.
    disk_was_last: bool,
    /// The log has kept from it some rows that it does not want.
    dozing: bool,
    /// What the next frame says besides its spans.
    frame: Frame,
    sieve: Sieve,
}

impl Reader {
    /// A reader with no legs yet.
    pub fn new(log: SharedLog, scan: Arc<Scan>) -> Self {
        let (least, greatest) = scan.condition.bounds(scan.table.time);
        let pacer = Pacer::new(&scan);
        let filter = filter_of(&log, &scan);
        // A row on which the filter fails is sent, whatever the condition says of it.
        let groups = !scan.latest && !filter.can_fail();
        let (id, setting) = {
            let mut log = log.lock();
            let (own, on_disk) = (log.view.is_none(), log.directory.is_some());
            let id = log.add_reader(scan.subscriber);
            log.inboxes[&id].filter = Some(filter.clone());
            if groups {
                log.group.join(id, &scan.condition);
            }
            (id, Setting { own, on_disk, times: Times { least, greatest }, pace: pacer.pace(0) })
        };
        Self {
            log,
            id,
            keys: scan.condition.keys(&scan.table),
            sieve: Sieve::new(scan.clone(), filter),
            scan,
            wide: Map::default(),
            narrow: HashMap::default(),
            early: Map::default(),
            floors: HashMap::default(),
            feeds: Map::default(),
            next_feed: 0,
            setting,
            pacer,
            cold: Set::default(),
            pass: None,
            disk_was_last: false,
            dozing: false,
            frame: Frame::default(),
        }
    }

    /// For tests: sets how many rows its feeds may send before it looks whether they are ahead of others.
    #[doc(hidden)]
    pub fn with_lap(mut self, rows: usize) -> Self {
        self.pacer.lap_rows = rows.max(1);
        self
    }

    /// What has to be looked up on the disk, and given to [`Self::begin_after`], before these commands
    /// are handled.
    pub(crate) fn searches(&self, commands: &Commands) -> Vec<Search> {
        Search::plan(&self.log.lock(), &commands.open)
    }

    pub(crate) fn begin_after(&mut self, floors: Floors) {
        self.floors.extend(floors);
    }

    /// Closes and opens legs.
    pub fn handle(&mut self, commands: Commands) -> Result<(), LinkError> {
        self.plan_folding(&commands);
        let log = self.log.clone();
        for leg in commands.close {
            self.close(&mut log.lock(), leg);
        }
        if let Some(floor) = commands.floor {
            let inbox = &mut log.lock().inboxes[&self.id];
            self.pacer.set_floor(floor).into_iter().for_each(|producer| inbox.notify(producer));
        }
        commands.open.into_iter().try_for_each(|leg| self.open(&mut log.lock(), leg))
    }

    /// Ready when [`Self::read`] has work to do.
    pub fn poll_ready(&mut self, context: &Context<'_>) -> Poll<()> {
        let mut log = self.log.lock();
        let must_send = !self.frame.is_empty() || log.is_draining && self.is_holding();
        if log.is_closed() || must_send || !log.inboxes[&self.id].is_empty() {
            return Poll::Ready(());
        }
        log.inboxes[&self.id].waker = Some(context.waker().clone());
        Poll::Pending
    }

    /// Whether the next [`Self::read`] waits for the disk.
    pub(crate) fn disk_is_next(&self) -> bool {
        self.pass.is_some() && !self.disk_was_last
    }

    /// The next frame, unless all that was waiting has been filtered out.
    pub fn read(&mut self) -> Result<Option<Frame>, LinkError> {
        let (log, mut draft) = (self.log.clone(), Draft::default());
        let (capacity, is_draining) = {
            let log = log.lock();
            (log.capacity(), log.is_draining)
        };
        self.setting.pace = self.pacer.pace(self.feeds.len());
        // Partials with rows of a closed leg are discarded, so no more must be mixed with them.
        if !self.must_flush() {
            self.disk_was_last = self.disk_is_next();
            if self.disk_was_last {
                self.draft_from_disk(&mut draft)?;
            } else {
                self.draft(&mut log.lock(), &mut draft)?;
            }
        }
        let mut frame = std::mem::take(&mut self.frame);
        if is_draining {
            self.flush();
        }
        self.sieve.sift(draft, capacity, self.pacer.is_waiting(), &mut frame)?;
        if self.sieve.fold.is_some() {
            log.lock().inboxes[&self.id].holds_partials = self.is_holding();
        }
        Ok((!frame.is_empty()).then_some(frame))
    }

    /// Whether rows have been filtered out that the subscriber has not been told of.
    pub fn owes_progress(&self) -> bool {
        self.dozing || self.sieve.owes_progress() || (self.pacer.is_waiting() && self.is_holding())
    }

    /// How long it may owe that.
    pub(crate) fn progress_delay(&self) -> Duration {
        self.log.lock().progress_delay()
    }

    /// Has the next [`Self::read`] report all progress.
    pub fn report_progress(&mut self) {
        if std::mem::take(&mut self.dozing) {
            self.log.lock().inboxes[&self.id].rouse();
        }
        self.sieve.report_progress();
    }

    fn draft(&mut self, log: &mut Log, draft: &mut Draft) -> Result<(), LinkError> {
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
        let roused;
        (roused, self.dozing) = log.inboxes[&self.id].take_dues();
        if roused {
            self.sieve.report_progress();
        }
        let indexed = log.group.is_indexed(self.id);
        while !draft.is_full()
            && let Some(producer) = log.inboxes[&self.id].pop()
        {
            let Some(feeds) = self.feeds.get_mut(&producer) else { continue };
            let track = &mut log.tracks[&producer];
            let drafted = if indexed {
                let (lineages, blocks) = (&mut log.inboxes[&self.id].lineages, &log.blocks);
                let (drafted, lineage) =
                    draft_hits(feeds, lineages.take(producer), track, blocks, self.setting, draft);
                lineage.into_iter().for_each(|lineage| lineages.put(producer, lineage));
                drafted
            } else {
                draft_feeds(feeds, track, &log.blocks, self.setting, draft)
            };
            track.alert.insert(self.id);
            track.watchers.extend(feeds.iter().map(|feed| (self.id, feed.read)).min());
            if drafted == Drafted::Cold {
                self.cold.insert(producer);
                continue;
            }
            self.cold.swap_remove(&producer);
            if drafted == Drafted::Part {
                log.inboxes[&self.id].notify(producer);
            } else if let Drafted::Ahead(floor) = drafted {
                if self.pacer.wait(producer, floor) {
                    self.frame.wanted_floor = Some(floor);
                    self.sieve.report_progress();
                }
            } else if track.status == Some(SpanKind::End) {
                self.drop_feeds(log, producer, |_| true);
            }
        }
        if self.pass.is_none() && !self.cold.is_empty() {
            self.pass = Pass::plan(log, &self.cold, &mut self.feeds);
        }
        if self.pass.is_none() {
            // What they were waiting for has expired.
            self.cold.drain(..).for_each(|producer| log.inboxes[&self.id].notify(producer));
        }
        log.inboxes[&self.id].cold = self.pass.is_some();
        Ok(())
    }

    fn draft_from_disk(&mut self, draft: &mut Draft) -> Result<(), LinkError> {
        let Some(mut pass) = self.pass.take() else { return Ok(()) };
        let moved = pass.step(&mut self.feeds, self.setting, draft)?;
        self.pass = (!pass.is_over()).then_some(pass);
        let inbox = &mut self.log.lock().inboxes[&self.id];
        moved.into_iter().for_each(|producer| inbox.notify(producer));
        Ok(())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.log.lock().remove_reader(self.id, self.feeds.keys().copied());
    }
}

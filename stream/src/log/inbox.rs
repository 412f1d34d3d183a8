//! What a log remembers for each reader.

use std::{collections::VecDeque, sync::Arc, task::Waker};

use foldhash::HashSet;
use streamgrid_engine::Filter;
use uuid::Uuid;

use super::lineage::Lineages;
use crate::Set;

pub(crate) type ReaderId = u64;

/// Whether a reader waits for the node to hear of more producers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Expecting {
    #[default]
    Nothing,
    Producers,
    /// The node has heard from the registry since.
    News,
}

/// Where a reader is with the timer by which it reports the progress that has been deferred.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Timer {
    #[default]
    Off,
    /// The reader has yet to set it.
    Wanted,
    Set,
}

/// The tracks that a reader has to look at. Each is listed once, which bounds the lists.
#[derive(Debug, Default)]
pub(crate) struct Inbox {
    pub(super) subscriber: Uuid,
    /// The reader has rows to fetch from the disk.
    pub(crate) cold: bool,
    /// The reader has taken rows that it has yet to send.
    pub(crate) holds_partials: bool,
    /// Tracks that began since the reader last looked.
    pub(crate) fresh: Vec<Uuid>,
    pub(crate) waker: Option<Waker>,
    pub(crate) expecting: Expecting,
    /// First in, first out, so that a busy producer cannot starve the others.
    changed: VecDeque<Uuid>,
    listed: HashSet<Uuid>,
    /// The reader's, for `explain --analyze`.
    pub(crate) filter: Option<Arc<Filter>>,
    pub(crate) lineages: Lineages,
    /// How many rows the grouped filter has found for it.
    pub(super) hits: u64,
    /// Tracks that have had only rows which the reader does not want.
    deferred: Set<Uuid>,
    timer: Timer,
    /// The log wants the reader to report its progress.
    roused: bool,
}

impl Inbox {
    pub(super) fn new(subscriber: Uuid) -> Self {
        Self { subscriber, ..Self::default() }
    }

    pub(crate) fn notify(&mut self, producer: Uuid) {
        if self.listed.insert(producer) {
            self.changed.push_back(producer);
        }
        self.wake();
    }

    /// Notes a change that can wait. Only the first wakes the reader, for it to set its timer.
    pub(super) fn defer(&mut self, producer: Uuid) {
        if !self.listed.contains(&producer)
            && self.deferred.insert(producer)
            && self.timer == Timer::Off
        {
            self.timer = Timer::Wanted;
            self.wake();
        }
    }

    /// Has the reader look at what has been deferred, and report it.
    pub(crate) fn rouse(&mut self) {
        (self.timer, self.roused) = (Timer::Off, true);
        std::mem::take(&mut self.deferred).into_iter().for_each(|producer| self.notify(producer));
    }

    /// Returns whether the reader has to report now, and whether it has to on its timer.
    pub(crate) fn take_dues(&mut self) -> (bool, bool) {
        if self.timer == Timer::Wanted {
            self.timer = Timer::Set;
        }
        (std::mem::take(&mut self.roused), self.timer == Timer::Set)
    }

    pub(crate) fn pop(&mut self) -> Option<Uuid> {
        let producer = self.changed.pop_front()?;
        self.listed.remove(&producer);
        Some(producer)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.changed.is_empty()
            && !self.cold
            && self.expecting != Expecting::News
            && self.timer != Timer::Wanted
    }

    pub(crate) fn expect_producers(&mut self) {
        if self.expecting == Expecting::Nothing {
            self.expecting = Expecting::Producers;
        }
    }

    pub(super) fn bring_news(&mut self) {
        if self.expecting == Expecting::Producers {
            self.expecting = Expecting::News;
            self.wake();
        }
    }

    pub(super) fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

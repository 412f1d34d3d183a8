//! What a log remembers for each reader.

use std::{collections::VecDeque, task::Waker};

use foldhash::HashSet;
use uuid::Uuid;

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

/// The tracks that a reader has to look at. Each is listed once, which bounds the lists.
#[derive(Debug, Default)]
pub(crate) struct Inbox {
    pub(super) subscriber: Uuid,
    /// The reader has rows to fetch from the disk.
    pub(crate) cold: bool,
    /// Tracks that began since the reader last looked.
    pub(crate) fresh: Vec<Uuid>,
    pub(crate) waker: Option<Waker>,
    pub(crate) expecting: Expecting,
    /// First in, first out, so that a busy producer cannot starve the others.
    changed: VecDeque<Uuid>,
    listed: HashSet<Uuid>,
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

    pub(crate) fn pop(&mut self) -> Option<Uuid> {
        let producer = self.changed.pop_front()?;
        self.listed.remove(&producer);
        Some(producer)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.changed.is_empty() && !self.cold && self.expecting != Expecting::News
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

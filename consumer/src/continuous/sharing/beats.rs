//! The bounded log of a trunk's beats, which each branch reads at its own pace.
//!
//! The trunk keeps step with its fastest branch, so a slow one holds up no other. One that falls further
//! behind than the log reaches is cut off.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::continuous::beat::Beat;

/// How many beats a trunk may be ahead of its fastest branch.
const LEAD: u64 = 4;

#[derive(Debug)]
pub(super) struct Beats {
    state: Mutex<State>,
    capacity: usize,
    pushed: Notify,
    read: Notify,
}

#[derive(Debug, Default)]
struct State {
    /// The number of the oldest beat.
    first: u64,
    beats: VecDeque<Arc<Beat>>,
    bytes: usize,
    /// By reader, the number of its next beat.
    cursors: HashMap<u64, u64>,
    readers: u64,
    is_closed: bool,
}

impl State {
    fn end(&self) -> u64 {
        self.first + self.beats.len() as u64
    }
}

/// Why a branch gets no more beats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cut {
    Behind,
    Closed,
}

#[derive(Debug)]
pub(super) struct Reader {
    beats: Arc<Beats>,
    id: u64,
}

impl Beats {
    /// It holds so many bytes, or else the beats that its fastest reader has yet to take.
    pub(super) fn new(capacity: usize) -> Arc<Self> {
        let (state, pushed, read) = Default::default();
        Arc::new(Self { state, capacity, pushed, read })
    }

    /// One that begins with the next beat.
    pub(super) fn reader(self: &Arc<Self>) -> Reader {
        let mut state = self.state.lock();
        state.readers += 1;
        let (id, end) = (state.readers, state.end());
        state.cursors.insert(id, end);
        Reader { beats: self.clone(), id }
    }

    pub(super) fn readers(&self) -> usize {
        self.state.lock().cursors.len()
    }

    pub(super) fn push(&self, beat: Beat) {
        let mut state = self.state.lock();
        state.bytes += beat.bytes();
        state.beats.push_back(beat.into());
        let cursors = state.cursors.values().copied().filter(|&it| it >= state.first);
        let (slowest, fastest) = (cursors.clone().min(), cursors.max());
        let [slowest, fastest] = [slowest, fastest].map(|it| it.unwrap_or(state.end()));
        while state.first < slowest || (state.bytes > self.capacity && state.first < fastest) {
            state.bytes -= state.beats.pop_front().map_or(0, |beat| beat.bytes());
            state.first += 1;
        }
        self.pushed.notify_waiters();
    }

    /// Waits until some reader is nearly through.
    pub(super) async fn wanted(&self) {
        loop {
            let read = self.read.notified();
            if self.is_wanted() {
                return;
            }
            read.await;
        }
    }

    fn is_wanted(&self) -> bool {
        let state = self.state.lock();
        state.cursors.values().any(|&cursor| cursor >= state.first && cursor + LEAD > state.end())
    }

    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.pushed.notify_waiters();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }
}

impl Reader {
    /// Nothing is lost if it is cancelled.
    pub(super) async fn next(&self) -> Result<Arc<Beat>, Cut> {
        loop {
            let pushed = self.beats.pushed.notified();
            if let Some(beat) = self.take()? {
                self.beats.read.notify_one();
                return Ok(beat);
            }
            pushed.await;
        }
    }

    fn take(&self) -> Result<Option<Arc<Beat>>, Cut> {
        let State { first, beats, cursors, is_closed, .. } = &mut *self.beats.state.lock();
        let cursor = cursors.get_mut(&self.id).ok_or(Cut::Closed)?;
        match beats.get(cursor.checked_sub(*first).ok_or(Cut::Behind)? as usize) {
            Some(beat) => {
                *cursor += 1;
                Ok(Some(beat.clone()))
            }
            None if *is_closed => Err(Cut::Closed),
            None => Ok(None),
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.beats.state.lock().cursors.remove(&self.id);
    }
}

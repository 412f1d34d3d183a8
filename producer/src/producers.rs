//! The producers that one node hosts for one table.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use streamgrid_model::{Condition, Table, Timestamp};
use streamgrid_stream::{Log, Position, Producer, Rows, SharedLog, Span, SpanKind};
use uuid::Uuid;

use crate::Admitted;

/// What a producer has handled since its node started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// Rows stored.
    pub accepted: u64,
    /// Rows refused.
    pub rejected: u64,
}

#[derive(Debug)]
struct State {
    /// The position of the last row.
    head: Position,
    /// When the last row arrived or the last session began. It never falls, whatever the clock does.
    active: Timestamp,
    sessions: usize,
    /// Its track has ended, and the registry has yet to confirm that it knows.
    leaving: bool,
    rejected: u64,
}

#[derive(Debug)]
struct Hosted {
    producer: Arc<Producer>,
    /// Taken before the log's lock.
    state: Mutex<State>,
}

/// They share one log, so that a subscriber gets all their rows in the same frames.
#[derive(Debug)]
pub struct Producers {
    table: Arc<Table>,
    log: SharedLog,
    incarnation: u64,
    by_name: HashMap<String, Arc<Hosted>>,
}

impl Producers {
    /// No producers yet, on a node that started in this `incarnation`.
    pub fn new(table: Arc<Table>, incarnation: u64) -> Self {
        let log = Arc::new(Mutex::new(Log::new(table.clone(), None)));
        Self { table, log, incarnation, by_name: HashMap::new() }
    }

    /// The table.
    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }

    /// The log that holds their rows.
    pub fn log(&self) -> &SharedLog {
        &self.log
    }

    /// Takes on a producer that the registry has recorded for this node, unless that was done before.
    ///
    /// One from an earlier start of the node has lost whatever rows it had, and its track says so.
    pub fn adopt(&mut self, producer: Producer, first_incarnation: u64, now: Timestamp) {
        let mut log = self.log.lock();
        if log.has_track(producer.id) {
            return;
        }
        let (producer, head) = (Arc::new(producer), Position::start_of(self.incarnation));
        let first = Position::start_of(first_incarnation).min(head);
        let mut spans =
            vec![(producer.clone(), Span::empty(SpanKind::Rows, Position::ZERO, first))];
        spans.extend(
            (first < head).then(|| (producer.clone(), Span::empty(SpanKind::Lost, first, head))),
        );
        log.append(&spans, &Arc::default(), now);
        let state =
            Mutex::new(State { head, active: now, sessions: 0, leaving: false, rejected: 0 });
        self.by_name.insert(producer.name.clone(), Arc::new(Hosted { producer, state }));
    }

    /// Continues the producer of this name, if it has this view and is not leaving.
    pub fn open(&self, name: &str, view: &Condition, now: Timestamp) -> Option<Session> {
        let hosted =
            self.by_name.get(name).filter(|hosted| hosted.producer.view.is_equivalent(view))?;
        let mut state = hosted.state.lock();
        if state.leaving {
            return None;
        }
        state.sessions += 1;
        state.active = state.active.max(now);
        Some(Session { hosted: hosted.clone(), log: self.log.clone() })
    }

    /// Ends the producers that are closed and whose rows have outlived the table's retention.
    pub fn end_idle(&self, now: Timestamp) {
        let horizon = now.saturating_sub(self.table.options.retention);
        for Hosted { producer, state } in self.by_name.values().map(Arc::as_ref) {
            let mut state = state.lock();
            if state.sessions == 0 && state.active < horizon && !state.leaving {
                state.leaving = true;
                let end = (producer.clone(), Span::at(SpanKind::End, state.head));
                self.log.lock().append(&[end], &Arc::default(), now);
            }
        }
    }

    /// The producers that have ended, and that the registry has to be told of.
    pub fn leaving(&self) -> impl Iterator<Item = &Arc<Producer>> {
        self.by_name
            .values()
            .filter(|hosted| hosted.state.lock().leaving)
            .map(|hosted| &hosted.producer)
    }

    /// The producer of this name, if it is leaving.
    pub fn leaving_named(&self, name: &str) -> Option<&Arc<Producer>> {
        self.by_name
            .get(name)
            .filter(|hosted| hosted.state.lock().leaving)
            .map(|hosted| &hosted.producer)
    }

    /// Forgets a producer that the registry has forgotten.
    pub fn retire(&mut self, producer: &Producer) {
        if self.by_name.get(&producer.name).is_some_and(|hosted| hosted.producer.id == producer.id)
        {
            self.by_name.remove(&producer.name);
        }
    }

    /// Each producer's counters.
    pub fn tallies(&self) -> impl Iterator<Item = (Uuid, Tally)> {
        self.by_name.values().map(|hosted| {
            let state = hosted.state.lock();
            (hosted.producer.id, Tally { accepted: state.head.sequence, rejected: state.rejected })
        })
    }
}

impl Drop for Producers {
    fn drop(&mut self) {
        self.log.lock().close();
    }
}

/// The table was dropped, or the node has stopped.
#[derive(Debug, thiserror::Error)]
#[error("the log is closed")]
pub struct Closed;

/// An agent's hold on a producer, which is closed when the last one is dropped.
#[derive(Debug)]
pub struct Session {
    hosted: Arc<Hosted>,
    log: SharedLog,
}

impl Session {
    /// Numbers the good rows of a message and puts them in the log.
    pub fn append(&self, admitted: &Admitted, now: Timestamp) -> Result<(), Closed> {
        let mut state = self.hosted.state.lock();
        state.rejected += admitted.rejections.len() as u64;
        let count = admitted.batch.len();
        if count == 0 {
            return Ok(());
        }
        let after = state.head;
        state.head.sequence += count as u64;
        state.active = state.active.max(now);
        let rows = Rows::numbered(admitted.batch.clone(), after.sequence + 1, state.active);
        let span = Span { kind: SpanKind::Rows, after, through: state.head, rows: count };
        let mut log = self.log.lock();
        if log.is_closed() {
            return Err(Closed);
        }
        log.append(&[(self.hosted.producer.clone(), span)], &Arc::new(rows), now);
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.hosted.state.lock().sessions -= 1;
    }
}

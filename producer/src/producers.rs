//! The producers that one node hosts for one table.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use parking_lot::Mutex;
use streamgrid_model::{Condition, Table, Timestamp};
use streamgrid_stream::{
    ColumnConflict, Mark, OpenError, Position, Producer, Recovery, SharedLog, SharedWriter, Span,
    SpanKind, Trust, Writer,
};
use uuid::Uuid;

use crate::{Health, Session, activity::Activity, census::Census, commit::Committer};

/// How long a closed producer stays even if it has no rows, so that an agent can come back to it.
const GRACE: Duration = Duration::from_mins(1);

/// What a producer has handled since its node started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// Rows that agents have sent.
    pub received: u64,
    /// Rows refused.
    pub rejected: u64,
    /// Rows of messages that had been sent before.
    pub duplicates: u64,
    /// Open sessions.
    pub agents: u64,
    /// What has become of the rows that were stored.
    pub log: streamgrid_stream::Tally,
}

impl Tally {
    fn plus(self, state: &State) -> Self {
        Self {
            received: self.received + state.received,
            rejected: self.rejected + state.rejected,
            duplicates: self.duplicates + state.duplicates,
            agents: self.agents + state.sessions,
            ..self
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) sessions: u64,
    /// The name of the token that created it, or empty.
    owner: String,
    /// When it was last seen to have a session.
    open: Timestamp,
    /// It takes no more sessions, and the registry has yet to confirm that it knows.
    leaving: bool,
    pub(crate) activity: Activity,
    pub(crate) received: u64,
    pub(crate) rejected: u64,
    pub(crate) duplicates: u64,
    /// When it last rejected a row, and why.
    pub(crate) rejection: Option<(Timestamp, String)>,
}

/// No other lock is taken under any of these.
#[derive(Debug)]
pub(crate) struct Hosted {
    pub(crate) producer: Arc<Producer>,
    pub(crate) state: Mutex<State>,
    pub(crate) census: Mutex<Census>,
    pub(crate) last_arrival: Arc<Mutex<Timestamp>>,
}

impl Hosted {
    /// Tells the log whether the producer is quiet. That is decided under the log's lock, so that it
    /// cannot overtake rows.
    pub(crate) fn declare(&self, log: &SharedLog, idle_timeout: Duration, now: Timestamp) {
        log.lock().mark(self.producer.id, |mark| Mark {
            quiet: self.state.lock().activity.is_quiet(mark, idle_timeout, now),
            ..mark
        });
    }
}

/// They share one log, so that a subscriber gets all their rows in the same frames.
///
/// If that is on disk, the methods that take `&mut self` may block.
#[derive(Debug)]
pub struct Producers {
    committer: Arc<Committer>,
    log: SharedLog,
    recovery: Recovery,
    incarnation: u64,
    by_name: BTreeMap<String, Arc<Hosted>>,
    /// What agents sent to those that have ended.
    ended: Tally,
}

impl Producers {
    /// Those in `directory`, or else none, on a node that started in this `incarnation`. Where the end
    /// of a producer's earlier rows is in doubt, its track says so.
    pub fn open(
        table: Arc<Table>,
        incarnation: u64,
        directory: Option<&Path>,
        trust: Trust,
        now: Timestamp,
    ) -> Result<Self, OpenError> {
        let (writer, recovery) = Writer::open(table.clone(), None, directory, trust, now)?;
        let log = writer.log().clone();
        let committer = Arc::new(Committer::new(writer, table, directory.is_some()));
        let mut producers = Self {
            committer,
            log,
            recovery,
            incarnation,
            by_name: BTreeMap::new(),
            ended: Tally::default(),
        };
        let mut found = Vec::from_iter(
            producers
                .log
                .lock()
                .producers()
                .map(|(producer, high, at)| (producer.clone(), high, at)),
        );
        found.sort_by_key(|(producer, ..)| producer.born);
        for (producer, high, arrival) in found {
            let unknown = if high == Position::ZERO { Timestamp::default() } else { now };
            producers.host(producer, high, arrival.unwrap_or(unknown), now);
        }
        Ok(producers)
    }

    /// The table.
    pub fn table(&self) -> Arc<Table> {
        self.committer.table.lock().clone()
    }

    /// Follows a change to the table. Open sessions keep their columns.
    pub fn set_table(&mut self, table: Arc<Table>, now: Timestamp) -> Result<(), ColumnConflict> {
        self.committer.writer.lock().set_table(table.clone(), now)?;
        *self.committer.table.lock() = table;
        Ok(())
    }

    /// The log that holds their rows.
    pub fn log(&self) -> &SharedLog {
        &self.log
    }

    /// The log's writer, which the node has to sweep and to close.
    pub fn writer(&self) -> &SharedWriter {
        &self.committer.writer
    }

    /// Takes on a producer that the registry has recorded for this node, unless that was done before.
    pub fn adopt(&mut self, producer: Producer, first_incarnation: u64, now: Timestamp) {
        if self.log.lock().has_track(producer.id) {
            return;
        }
        let producer = Arc::new(producer);
        let reclaimed = self.log.lock().reclaim(&producer, &mut self.recovery);
        if let Some(high) = reclaimed {
            return self.host(producer, high, now, now);
        }
        let first = Position::start_of(first_incarnation.min(self.incarnation));
        self.state(&producer, Span::empty(SpanKind::Rows, Position::ZERO, first), now);
        self.host(producer, first, Timestamp::default(), now);
    }

    /// Notes the name of the token that created a producer.
    pub fn set_owner(&self, name: &str, id: Uuid, owner: String) {
        if let Some(hosted) = self.by_name.get(name).filter(|it| it.producer.id == id) {
            hosted.state.lock().owner = owner;
        }
    }

    /// The same, of the producer with this name. It is empty if there is none.
    pub fn owner(&self, name: &str) -> String {
        self.by_name.get(name).map(|hosted| hosted.state.lock().owner.clone()).unwrap_or_default()
    }

    /// Continues a track that goes up to `high` into this incarnation. It takes the name of any older
    /// producer, which must have left.
    fn host(
        &mut self,
        producer: Arc<Producer>,
        high: Position,
        mut arrival: Timestamp,
        now: Timestamp,
    ) {
        let head = Position::start_of(self.incarnation);
        if high < head {
            let whole = self.recovery.is_whole(producer.id);
            let kind = if whole { SpanKind::Rows } else { SpanKind::Lost };
            self.state(&producer, Span::empty(kind, high, head), now);
            // The lost rows would have been retained from now at the latest, and so is the word of them.
            arrival = if whole { arrival } else { arrival.max(now) };
        }
        let hosted = Hosted {
            producer: producer.clone(),
            state: Mutex::new(State {
                open: now,
                activity: Activity::since(now),
                ..State::default()
            }),
            census: Mutex::default(),
            last_arrival: Arc::new(Mutex::new(arrival)),
        };
        if let Some(older) = self.by_name.insert(producer.name.clone(), Arc::new(hosted)) {
            self.end_hosted(&older, now);
        }
    }

    /// Continues the producer of this name, if it has this view and is not leaving.
    ///
    /// One that has another view, is closed and has never had a row begins to leave, to free the name.
    pub fn session(&self, name: &str, view: &Condition, now: Timestamp) -> Option<Session> {
        let hosted = self.by_name.get(name)?;
        let same = hosted.producer.view.is_equivalent(view);
        let empty = *hosted.last_arrival.lock() == Timestamp::default();
        let mut state = hosted.state.lock();
        state.leaving |= !same && empty && state.sessions == 0;
        if state.leaving || !same {
            return None;
        }
        (state.sessions, state.open) = (state.sessions + 1, now);
        state.activity.open(now);
        drop(state);
        hosted.declare(&self.log, self.table().options.idle_timeout, now);
        Some(Session {
            hosted: hosted.clone(),
            committer: self.committer.clone(),
            log: self.log.clone(),
            hinted: false.into(),
        })
    }

    /// Declares those quiet that have been silent for the table's `idle_timeout`.
    pub fn declare_quiet(&self, now: Timestamp) {
        let idle_timeout = self.table().options.idle_timeout;
        self.by_name.values().for_each(|hosted| hosted.declare(&self.log, idle_timeout, now));
    }

    /// Has those leave that are closed and whose rows have outlived the table's retention.
    pub fn dismiss_idle(&self, now: Timestamp) {
        let retention = self.table().options.retention;
        for hosted in self.by_name.values() {
            let last = *hosted.last_arrival.lock();
            let spent = last == Timestamp::default() || last < now.saturating_sub(retention);
            let mut state = hosted.state.lock();
            if state.sessions > 0 {
                state.open = now;
            }
            state.leaving |= spent && state.open < now.saturating_sub(retention.min(GRACE));
        }
    }

    /// The producers that the registry has to be told are leaving.
    pub fn leaving(&self) -> impl Iterator<Item = &Arc<Producer>> {
        self.by_name.keys().filter_map(|name| self.leaving_named(name))
    }

    /// The producer of this name, if it is leaving.
    pub fn leaving_named(&self, name: &str) -> Option<&Arc<Producer>> {
        let hosted = self.by_name.get(name).filter(|hosted| hosted.state.lock().leaving)?;
        Some(&hosted.producer)
    }

    /// Where the rows and gaps of a producer end, which is final if it is leaving. This may block.
    pub fn last(&self, producer: Uuid) -> Option<Position> {
        // The rows of an agent that has hung up may be in a commit that is under way.
        let _writer = self.committer.writer.lock();
        self.log.lock().last(producer)
    }

    /// All that have not ended.
    pub fn hosted(&self) -> impl Iterator<Item = &Arc<Producer>> {
        self.by_name.values().map(|hosted| &hosted.producer)
    }

    /// Ends a producer that the registry has forgotten. Subscribers never read an ended producer again,
    /// so it must not end while a restart could still bring it back.
    pub fn end(&mut self, producer: &Producer, now: Timestamp) {
        if self.by_name.get(&producer.name).is_some_and(|hosted| hosted.producer.id == producer.id)
            && let Some(hosted) = self.by_name.remove(&producer.name)
        {
            self.end_hosted(&hosted, now);
        }
    }

    /// The counters of all the producers, those that have ended included, so that no sum falls.
    pub fn total(&self) -> Tally {
        let log = self.log.lock().tally(None);
        self.by_name
            .values()
            .fold(Tally { log, ..self.ended }, |sum, it| sum.plus(&it.state.lock()))
    }

    /// Each producer's counters.
    pub fn tallies(&self) -> impl Iterator<Item = (Uuid, Tally)> {
        self.by_name.values().map(|hosted| {
            let log = self.log.lock().tally(Some(hosted.producer.id));
            let State { received, rejected, duplicates, sessions, .. } = *hosted.state.lock();
            (hosted.producer.id, Tally { received, rejected, duplicates, agents: sessions, log })
        })
    }

    fn end_hosted(&mut self, hosted: &Hosted, now: Timestamp) {
        self.end_track(&hosted.producer, now);
        self.ended = Tally { agents: 0, ..self.ended.plus(&hosted.state.lock()) };
    }

    /// How each producer is doing, in the order of [`Self::tallies`].
    pub fn health(&self, now: Timestamp) -> impl Iterator<Item = Health> {
        let table = self.table();
        self.by_name.values().map(move |hosted| {
            let mark = self.log.lock().mark_of(hosted.producer.id);
            Health::of(hosted, mark, &table, now)
        })
    }

    fn end_track(&self, producer: &Arc<Producer>, now: Timestamp) {
        // While the writer is held, no commit can move the head.
        let _writer = self.committer.writer.lock();
        let mut log = self.log.lock();
        if let Some(head) = log.head(producer.id) {
            log.append(&[(producer.clone(), Span::at(SpanKind::End, head))], &Arc::default(), now);
        }
    }

    /// Logs a span without rows, for a producer that has no session yet. That needs no record.
    fn state(&self, producer: &Arc<Producer>, span: Span, now: Timestamp) {
        self.log.lock().append(&[(producer.clone(), span)], &Arc::default(), now);
    }
}

impl Drop for Producers {
    fn drop(&mut self) {
        self.committer.writer.lock().abandon();
    }
}

//! One node's copy of the log of a stream's partition.
//!
//! Copies change only by [entries](Entry), and only in a *session*. The partition's owner begins one with
//! every copy, its own included, and a new session or a new epoch ends it. That is the fence: once a copy has
//! told a successor how far it goes, nothing that an earlier owner sends can take it further.
//!
//! Invariant: if a copy is *whole*, its checkpoint accounts for exactly the rows in its log. If it is not,
//! it has no checkpoint, so a restart finds that out too.

mod owner;
#[cfg(test)]
mod tests;

use std::{
    io,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;
use streamgrid_model::{Table, Timestamp};
use streamgrid_stream::{
    Checkpoint, ColumnConflict, Excerpt, LinkError, OpenError, Position, Producer, Receipt,
    SharedLog, SharedWriter, Span, SpanKind, Trust, Writer,
};
use uuid::Uuid;

use crate::{activity::Activity, census::Census};

/// Where every partition's rows begin. They go on in one sequence, whoever owns it, unless some are lost.
const ORIGIN: Position = Position::start_of(1);

/// What a copy stores at once.
#[derive(Clone, Debug)]
pub struct Entry {
    /// It must begin at the copy's head.
    pub excerpt: Excerpt,
    /// Brings the checkpoint up to its end. Without one, the copy is not whole from then on.
    pub checkpoint: Option<Checkpoint>,
}

/// How far a copy goes. Of two copies of one log, the greater has all that the other has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tip {
    /// The end of its last row or gap.
    pub head: Position,
    /// It has every row that a reader may have seen, and the checkpoint after its last.
    pub whole: bool,
}

/// Why a copy does not do as it is asked.
#[derive(Debug, thiserror::Error)]
pub enum ReplicaError {
    /// The caller is of another epoch, or its session is over.
    #[error("the copy has gone on to another epoch or session")]
    Fenced,
    /// The entry does not begin at the head.
    #[error("the entry does not continue the copy")]
    Misplaced,
    /// The node has stopped, or has given the copy up.
    #[error("the copy is closed")]
    Closed,
    /// The disk is full, or has failed.
    #[error("cannot write its log: {0}")]
    Write(#[from] io::Error),
    /// The log cannot be read.
    #[error("cannot read its log: {0}")]
    Read(#[from] LinkError),
}

#[derive(Debug, Default)]
struct Fence {
    epoch: u64,
    session: Option<Uuid>,
}

/// A copy. If it is on disk, the methods that take a session or an epoch may block.
///
/// Locks are taken in this order: the fence, the writer, the log, any other.
#[derive(Debug)]
pub struct Replica {
    producer: Arc<Producer>,
    fence: Mutex<Fence>,
    writer: SharedWriter,
    log: SharedLog,
    table: Mutex<Arc<Table>>,
    whole: AtomicBool,
    last_arrival: Mutex<Timestamp>,
    census: Mutex<Census>,
    activity: Mutex<Activity>,
}

impl Replica {
    /// The one in `directory`, or else an empty one in memory. That is whole if the partition `is_new`.
    pub fn open(
        table: Arc<Table>,
        producer: Arc<Producer>,
        directory: Option<&Path>,
        trust: Trust,
        is_new: bool,
        now: Timestamp,
    ) -> Result<Self, OpenError> {
        let (writer, mut recovery) = Writer::open(table.clone(), None, directory, trust, now)?;
        let log = writer.log().clone();
        log.lock().reclaim(&producer, &mut recovery);
        if log.lock().head(producer.id) < Some(ORIGIN) {
            let span = Span::empty(SpanKind::Rows, Position::ZERO, ORIGIN);
            log.lock().append(&[(producer.clone(), span)], &Arc::default(), now);
        }
        let arrival = log.lock().producers().find_map(|(.., arrival)| arrival);
        let replica = Self {
            producer,
            fence: Mutex::default(),
            writer: Arc::new(Mutex::new(writer)),
            log,
            table: Mutex::new(table),
            whole: is_new.into(),
            last_arrival: Mutex::new(arrival.unwrap_or_default()),
            census: Mutex::default(),
            activity: Mutex::new(Activity::since(now)),
        };
        if !replica.stored_token(&replica.writer.lock()).is_empty() {
            replica.whole.store(true, SeqCst);
            if !recovery.is_whole(replica.producer.id) {
                // Whether or not the disk takes it, the copy is not whole afterwards.
                let doubt = Entry { excerpt: Excerpt::at(replica.tip().head), checkpoint: None };
                _ = replica.store(&doubt, now);
            }
        }
        Ok(replica)
    }

    /// Takes the epoch that the catalog has. Any other ends the session.
    pub fn fence(&self, epoch: u64) {
        let mut fence = self.fence.lock();
        if fence.epoch != epoch {
            *fence = Fence { epoch, session: None };
        }
    }

    /// Begins a session of the owner of this `epoch`, and ends any other.
    pub fn join(&self, epoch: u64, session: Uuid) -> Result<Tip, ReplicaError> {
        let mut fence = self.fence.lock();
        if fence.epoch != epoch {
            return Err(ReplicaError::Fenced);
        }
        fence.session = Some(session);
        Ok(self.tip())
    }

    /// Stores an entry.
    pub fn append(
        &self,
        session: Uuid,
        entry: &Entry,
        now: Timestamp,
    ) -> Result<Tip, ReplicaError> {
        let fence = self.fence.lock();
        if fence.session != Some(session) {
            return Err(ReplicaError::Fenced);
        }
        self.store(entry, now).map(|()| self.tip())
    }

    /// What a copy that goes up to `after` lacks, or the first part of that. The last has the checkpoint.
    pub fn read(&self, session: Uuid, after: Position) -> Result<Entry, ReplicaError> {
        let excerpt = Excerpt::read(&self.log, &self.producer, after)?;
        let fence = self.fence.lock();
        if fence.session != Some(session) {
            return Err(ReplicaError::Fenced);
        }
        let is_last = self.tip() == Tip { head: excerpt.through(), whole: true };
        let checkpoint = is_last.then(|| Checkpoint { token: self.token(), whole: true });
        Ok(Entry { excerpt, checkpoint })
    }

    fn store(
        &self,
        Entry { excerpt, checkpoint }: &Entry,
        now: Timestamp,
    ) -> Result<(), ReplicaError> {
        let mut writer = self.writer.lock();
        let spans = match self.log.lock() {
            log if log.is_closed() => return Err(ReplicaError::Closed),
            log if log.head(self.producer.id) != Some(excerpt.after()) => {
                return Err(ReplicaError::Misplaced);
            }
            mut log => excerpt.graft(&mut log, &self.producer),
        };
        let (rows, none) = (excerpt.rows(), Checkpoint { token: Vec::new(), whole: true });
        // A gap at the end has no record, and a checkpoint must not get onto the disk before it does.
        let ends_in_rows = spans.last().is_some_and(|(_, span)| span.rows > 0);
        let is_one_record = ends_in_rows || excerpt.after() == excerpt.through();
        let first = match checkpoint {
            Some(checkpoint) if is_one_record => checkpoint,
            Some(_) if rows.batch.is_empty() => &Checkpoint::default(),
            _ => &none,
        };
        self.whole.fetch_and(checkpoint.is_some(), SeqCst);
        let receipts = self.receipts(&writer, first);
        writer.append(&spans, rows, receipts, now)?;
        if let Some(last) = rows.batch.len().checked_sub(1) {
            *self.last_arrival.lock() = rows.arrival(last);
        }
        if !is_one_record {
            let was_whole = self.whole.swap(false, SeqCst);
            writer.checkpoint(now)?;
            let receipts = checkpoint.iter().flat_map(|it| self.receipts(&writer, it)).collect();
            writer.append(&[], &Arc::default(), receipts, now)?;
            self.whole.store(was_whole, SeqCst);
        }
        // A mere change to a checkpoint is of no use to a copy that has none.
        self.whole.fetch_or(checkpoint.as_ref().is_some_and(|it| it.whole), SeqCst);
        Ok(())
    }

    /// None, if the change is none.
    fn receipts(&self, writer: &Writer, checkpoint: &Checkpoint) -> Vec<Receipt> {
        let Producer { id, name, .. } = &*self.producer;
        let (last, token) = writer.last_receipt(name, *id).unwrap_or_default();
        let is_change = checkpoint.token != if checkpoint.whole { token } else { &[] };
        let receipt = || Receipt {
            producer: name.clone(),
            client: *id,
            number: last.saturating_add(1),
            refused: Vec::new(),
            checkpoint: checkpoint.clone(),
        };
        Vec::from_iter(is_change.then(receipt))
    }

    fn stored_token(&self, writer: &Writer) -> Vec<u8> {
        writer.last_receipt(&self.producer.name, self.producer.id).unwrap_or_default().1.to_vec()
    }

    /// The resume token that goes with its last row. Empty if there is none. This may block.
    pub fn token(&self) -> Vec<u8> {
        if self.whole.load(SeqCst) { self.stored_token(&self.writer.lock()) } else { Vec::new() }
    }

    /// How far it goes.
    pub fn tip(&self) -> Tip {
        let head = self.log.lock().head(self.producer.id).unwrap_or(ORIGIN);
        Tip { head, whole: self.whole.load(SeqCst) }
    }

    /// Whether the partition may ever have had a row or a gap.
    pub fn has_history(&self) -> bool {
        self.tip() != Tip { head: ORIGIN, whole: true }
    }

    /// The partition's.
    pub fn producer(&self) -> &Arc<Producer> {
        &self.producer
    }

    /// The stream's.
    pub fn table(&self) -> Arc<Table> {
        self.table.lock().clone()
    }

    /// Follows a change to the table's options.
    pub fn set_table(&self, table: Arc<Table>, now: Timestamp) -> Result<(), ColumnConflict> {
        self.writer.lock().set_table(table.clone(), now)?;
        *self.table.lock() = table;
        Ok(())
    }

    /// What readers read, at the owner.
    pub fn log(&self) -> &SharedLog {
        &self.log
    }

    /// The log's writer, which the node has to sweep and to close.
    pub fn writer(&self) -> &SharedWriter {
        &self.writer
    }
}

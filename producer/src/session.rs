//! One agent's hold on a producer.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use streamgrid_model::{Batch, Table, Timestamp, Values};
use streamgrid_stream::{Checkpoint, Mark, Receipt, SharedLog};
use uuid::Uuid;

use crate::{
    Admitted, PublishError, Rejection,
    commit::{Committer, Job, Part},
    producers::Hosted,
    units,
};

/// One message of rows.
#[derive(Debug)]
pub struct Message {
    /// Its rows, sorted out.
    pub admitted: Admitted,
    /// The client's id and its number for the message, if it may be sent again.
    pub stamp: Option<(Uuid, u64)>,
    /// Stored with the rows, if there is a stamp.
    pub checkpoint: Checkpoint,
}

/// What became of a message. One that is sent again is given the same rows as rejected.
#[derive(Debug, PartialEq)]
pub struct Ack {
    /// How many of its rows are in the log.
    pub accepted: usize,
    /// The others, by their index in the message.
    pub rejections: BTreeMap<u32, Rejection>,
    /// About accepted rows that look like a mistake. A session gives only one.
    pub hint: Option<String>,
}

/// A producer may leave once it has no session.
#[derive(Debug)]
pub struct Session {
    pub(crate) hosted: Arc<Hosted>,
    pub(crate) committer: Arc<Committer>,
    pub(crate) log: SharedLog,
    pub(crate) hinted: AtomicBool,
}

/// A message's rows that are not to be stored.
struct Verdict {
    rows: usize,
    /// For their own faults, which a retry would find again.
    rejected: BTreeMap<u32, Rejection>,
    /// For how things stand now. These are noted in the receipt, one bit for each row.
    refused: BTreeMap<u32, Rejection>,
    hint: Option<String>,
}

impl Session {
    /// Stores the good rows of consecutive messages that arrived `now`, unless that was done before.
    pub async fn publish(
        &self,
        messages: Vec<Message>,
        now: Timestamp,
    ) -> Result<Vec<Ack>, PublishError> {
        self.publish_guarded(messages, now, || Ok(())).await
    }

    /// If any row is not to be stored, calls `on_rejection` before it stores the others.
    pub(crate) async fn publish_guarded(
        &self,
        messages: Vec<Message>,
        now: Timestamp,
        on_rejection: impl FnOnce() -> Result<(), PublishError>,
    ) -> Result<Vec<Ack>, PublishError> {
        let table = self.committer.table.lock().clone();
        let (parts, verdicts): (Vec<_>, Vec<_>) =
            messages.into_iter().map(|message| self.judge(message, &table, now)).unzip();
        if parts.iter().zip(&verdicts).any(|(part, verdict)| part.batch.len() < verdict.rows) {
            on_rejection()?;
        }
        let Hosted { producer, last_arrival, state, .. } = &*self.hosted;
        let job =
            Job { producer: producer.clone(), parts, last_arrival: last_arrival.clone(), now };
        let outcome = self.committer.commit(job).await;

        let mut state = state.lock();
        let received: u64 = verdicts.iter().map(|verdict| verdict.rows as u64).sum();
        state.received += received;
        let repeats = outcome.inspect_err(|error| {
            state.rejected += received;
            state.rejection = Some((now, format!("the node could not store them: {error}")));
        })?;
        let acks = verdicts.into_iter().zip(repeats).map(|(mut verdict, repeat)| {
            match repeat {
                Some(bits) => {
                    state.duplicates += verdict.rows as u64;
                    verdict.recall(&bits);
                }
                None => state.rejected += (verdict.rejected.len() + verdict.refused.len()) as u64,
            }
            let Verdict { rows, mut rejected, mut refused, hint } = verdict;
            rejected.append(&mut refused);
            if let Some((_, Rejection { column, reason })) = rejected.last_key_value() {
                let column = column.as_ref().map(|column| format!("column {column}: "));
                state.rejection = Some((now, column.unwrap_or_default() + reason));
            }
            Ack { accepted: rows - rejected.len(), rejections: rejected, hint }
        });
        Ok(acks.collect())
    }

    /// States the producer's time: no later row is to have an event time before `watermark`, but for the
    /// table's `lateness`. `None` states nothing yet.
    ///
    /// From the first call on, rows do not move the producer's time. Once it has a time, it is not quiet
    /// for as long as this session lasts.
    pub fn promise(&self, watermark: Option<Timestamp>) {
        self.hosted.state.lock().activity.promise(watermark);
        if let Some(watermark) = watermark {
            self.log.lock().mark(self.hosted.producer.id, |_| Mark::at(watermark));
        }
    }

    /// Notes that the agent has sent all that it had. If it is the only one, the producer is quiet from
    /// `now` on. After a session that is merely dropped, it is so only after `idle_timeout`.
    pub fn close(&self, now: Timestamp) {
        match self.hosted.state.lock() {
            mut state if state.sessions == 1 => state.activity.close(),
            _ => return,
        }
        let idle_timeout = self.committer.table.lock().options.idle_timeout;
        self.hosted.declare(&self.log, idle_timeout, now);
    }

    /// Notes that these rows have come, and returns how far they take the producer's time. That is never
    /// beyond the node's clock, so an agent's fast clock closes nobody's windows.
    fn hear(&self, batch: &Batch, table: &Table, now: Timestamp) -> Mark {
        let Values::Timestamp(times) = batch.columns()[table.time].values() else {
            return Mark::NONE;
        };
        let Some(greatest) = times.iter().copied().max() else { return Mark::NONE };
        let activity = &mut self.hosted.state.lock().activity;
        activity.hear(Timestamp::from_nanos(greatest), now);
        Mark::at(match activity.promising {
            // Stored with the rows, so that time moves while a backlog of them is read.
            true => activity.promised.unwrap_or(Mark::NONE.reached),
            false => now.min(Timestamp::from_nanos(greatest)),
        })
    }

    fn hint(&self, batch: &Batch, table: &Table, now: Timestamp) -> Option<String> {
        match batch.columns()[table.time].values() {
            Values::Timestamp(times) if !self.hinted.load(Relaxed) => {
                let hint = units::hint(times, &table.columns[table.time].name, now);
                hint.inspect(|_| self.hinted.store(true, Relaxed))
            }
            _ => None,
        }
    }

    fn judge(&self, message: Message, table: &Table, now: Timestamp) -> (Part, Verdict) {
        let Message { mut admitted, stamp, checkpoint } = message;
        let rows = admitted.batch.len() + admitted.rejections.len();
        let producer = &self.hosted.producer;
        let mut indexes = admitted.reject(too_far_ahead(&admitted.batch, table, now));
        let excess = self.hosted.census.lock().admit(&admitted.batch, table, &producer.name, now);
        indexes.extend(admitted.reject(excess));

        let Admitted { batch, rejections: mut rejected } = admitted;
        let refused = BTreeMap::from_iter(indexes.iter().filter_map(|i| rejected.remove_entry(i)));
        let receipt = stamp.map(|(client, number)| {
            let mut bits =
                vec![0; refused.last_key_value().map_or(0, |(&row, _)| row as usize / 8 + 1)];
            refused.keys().for_each(|&row| bits[row as usize / 8] |= 1 << (row % 8));
            Receipt { producer: producer.name.clone(), client, number, refused: bits, checkpoint }
        });
        let mark = self.hear(&batch, table, now);
        let hint = self.hint(&batch, table, now);
        (Part { batch, mark, receipt }, Verdict { rows, rejected, refused, hint })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut state = self.hosted.state.lock();
        state.sessions -= 1;
        state.activity.promising &= state.sessions > 0;
    }
}

impl Verdict {
    /// Refuses just the rows that were refused when the message was first sent.
    fn recall(&mut self, bits: &[u8]) {
        let rows =
            (0..self.rows.min(bits.len() * 8)).filter(|row| bits[row / 8] >> (row % 8) & 1 == 1);
        let recalled = rows.map(|row| {
            let reason = "when it was first sent, it was past max_future or max_channels".into();
            (
                row as u32,
                self.refused.remove(&(row as u32)).unwrap_or(Rejection { column: None, reason }),
            )
        });
        self.refused = recalled.collect();
    }
}

pub(crate) fn too_far_ahead(
    batch: &Batch,
    table: &Table,
    now: Timestamp,
) -> BTreeMap<u32, Rejection> {
    let Values::Timestamp(times) = batch.columns()[table.time].values() else {
        return BTreeMap::new();
    };
    let max_future = table.options.max_future;
    let limit = now.saturating_add(max_future).as_nanos();
    let reject = |(row, &time): (u32, &i64)| {
        let ahead = Duration::from_nanos(time.abs_diff(now.as_nanos())).as_secs();
        let (time, allowed) = (Timestamp::from_nanos(time), max_future.as_secs());
        let reason =
            format!("{time} is {ahead} s ahead of the node's clock; max_future allows {allowed} s");
        (row, Rejection { column: Some(table.columns[table.time].name.clone()), reason })
    };
    (0..).zip(times).filter(|&(_, &time)| time > limit).map(reject).collect()
}

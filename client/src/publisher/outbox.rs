//! The rows between a caller and its node's acknowledgement.
//!
//! A row is in the one *waiting* batch, then in a batch *in flight*, until that is settled. Both
//! stages are bounded. Few batches may be in flight, so under load the waiting one grows while it
//! waits for its turn, and otherwise a row leaves at once. Each side is woken only if it sleeps.
//!
//! Batches in flight outlive a stream: the next one sends them first, under the same numbers.

use std::{
    collections::VecDeque,
    mem,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use streamgrid_model::{Batch, BatchBuilder, wire::Malformed};
use streamgrid_proto::v1::Ack;

use crate::{Error, Field, Rejection, Value};

const MAX_ROW_BYTES: usize = 1 << 20;

/// A batch is full once it reaches either of these.
const FULL_ROWS: usize = 4096;
const FULL_BYTES: usize = 1 << 20;

/// A batch leaves if fewer than this many are in flight.
const WINDOW: usize = 2;
/// A full batch gains nothing by waiting, and a long link needs more in flight.
const FULL_WINDOW: usize = 8;
const _: () = assert!(FULL_WINDOW <= 32, "a node remembers the outcome of 32 messages");

/// A batch that has been sent and not settled.
pub(super) struct Flight {
    batch: Batch,
    numbers: Vec<u64>,
}

pub(super) struct Outbox {
    columns: Arc<[Field]>,
    waiting: BatchBuilder,
    waiting_bytes: usize,
    /// The caller's number for each waiting row.
    numbers: Vec<u64>,
    /// Oldest first.
    in_flight: VecDeque<Flight>,
    /// How many batches came before those.
    settled: u64,
    /// Counts the streams that have broken, whose transport may still ask for batches.
    stream: u64,
    /// How many of the batches in flight the current stream has taken.
    sent: usize,
    /// How many of them were taken by a stream that broke, and so may have been stored.
    doubtful: usize,
    accepted: u64,
    /// The first rejection that nobody has been told of, and how many there are.
    unreported: Option<(Rejection, u64)>,
    closed: bool,
    ended: Option<Error>,
    caller: Option<Waker>,
    sender: Option<Waker>,
}

/// The caller's side.
impl Outbox {
    pub(super) fn new(columns: Arc<[Field]>) -> Self {
        Self {
            waiting: BatchBuilder::new(columns.iter().map(|field| field.data_type)),
            columns,
            waiting_bytes: 0,
            numbers: Vec::new(),
            in_flight: VecDeque::new(),
            settled: 0,
            stream: 0,
            sent: 0,
            doubtful: 0,
            accepted: 0,
            unreported: None,
            closed: false,
            ended: None,
            caller: None,
            sender: None,
        }
    }

    /// Takes a row once there is room, and says how many are then waiting.
    #[inline]
    pub(super) fn poll_push(
        &mut self,
        cx: &Context<'_>,
        number: u64,
        row: &[Value<'_>],
    ) -> Poll<Result<usize, Error>> {
        if let Some(error) = &self.ended {
            return Poll::Ready(Err(error.clone()));
        }
        if self.is_full() {
            return self.park_caller(cx);
        }
        let pushed = self.push(number, row);
        if self.sender.is_some() && self.may_send() {
            wake(&mut self.sender);
        }
        Poll::Ready(pushed.map(|()| self.numbers.len()))
    }

    /// The same for all of `rows`, from which it takes off those that are done. Their numbers follow `last`.
    pub(super) fn poll_push_all<'a>(
        &mut self,
        cx: &Context<'_>,
        last: &mut u64,
        rows: &mut &[impl AsRef<[Value<'a>]>],
    ) -> Poll<Result<usize, Error>> {
        if let Some(error) = &self.ended {
            return Poll::Ready(Err(error.clone()));
        }
        let mut pushed = Ok(());
        while pushed.is_ok()
            && !self.is_full()
            && let Some(row) = rows.split_off_first()
        {
            *last = last.wrapping_add(1);
            pushed = self.push(*last, row.as_ref());
        }
        if self.may_send() {
            wake(&mut self.sender);
        }
        match pushed {
            Ok(()) if !rows.is_empty() => self.park_caller(cx),
            _ => Poll::Ready(pushed.map(|()| self.numbers.len())),
        }
    }

    #[inline]
    fn push(&mut self, number: u64, row: &[Value<'_>]) -> Result<(), Error> {
        if row.len() != self.columns.len() {
            let reason = format!("expected {} values, found {}", self.columns.len(), row.len());
            return Err(refusal(number, None, reason));
        }
        let size = |value: &Value<'_>| match value {
            Value::Text(_) | Value::Signal(_) => value.payload(),
            _ => 8,
        };
        let bytes: usize = row.iter().map(size).sum();
        if bytes > MAX_ROW_BYTES {
            let reason = format!("a row may be at most 1 MiB, and this one has {bytes} bytes");
            return Err(refusal(number, None, reason));
        }
        // A refused row counts too, for it can leave text behind in the batch's dictionaries.
        self.waiting_bytes += bytes;
        if let Err((column, mismatch)) = self.waiting.push(row) {
            if self.waiting.is_empty() {
                self.take_waiting();
            }
            return Err(refusal(number, Some(&self.columns[column]), mismatch.to_string()));
        }
        self.numbers.push(number);
        Ok(())
    }

    pub(super) fn poll_flush(&mut self, cx: &Context<'_>) -> Poll<Result<(), Error>> {
        if self.is_empty() {
            let unreported = self.unreported.take();
            Poll::Ready(unreported.map_or(Ok(()), |(first, n)| Err(Error::rejected(first, n))))
        } else {
            self.poll_end(cx).map(Err)
        }
    }

    pub(super) fn poll_end(&mut self, cx: &Context<'_>) -> Poll<Error> {
        self.ended.clone().map_or_else(|| self.park_caller(cx), Poll::Ready)
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
        wake(&mut self.sender);
    }

    pub(super) fn accepted(&self) -> u64 {
        self.accepted
    }

    fn park_caller<T>(&mut self, cx: &Context<'_>) -> Poll<T> {
        self.caller = Some(cx.waker().clone());
        Poll::Pending
    }
}

/// The connection's side.
impl Outbox {
    /// The name of the current stream.
    pub(super) fn stream(&self) -> u64 {
        self.stream
    }

    /// The next batch for `stream` to send and its number, or `None` after the last.
    pub(super) fn poll_batch(
        &mut self,
        cx: &Context<'_>,
        stream: u64,
    ) -> Poll<Option<(u64, Batch)>> {
        if self.ended.is_some() || stream != self.stream {
            return Poll::Ready(None);
        }
        if self.sent == self.in_flight.len() {
            if self.closed && self.waiting.is_empty() {
                return Poll::Ready(None);
            }
            if !self.may_send() {
                return self.park_sender(cx);
            }
            let next = Vec::with_capacity(self.numbers.len());
            let (batch, numbers) = (self.take_waiting(), mem::replace(&mut self.numbers, next));
            self.in_flight.push_back(Flight { batch, numbers });
            wake(&mut self.caller);
        }
        let batch = self.in_flight[self.sent].batch.clone();
        self.sent += 1;
        Poll::Ready(Some((self.settled + self.sent as u64, batch)))
    }

    /// The current stream has broken.
    pub(super) fn rewind(&mut self) {
        self.doubtful = self.doubtful.max(self.sent);
        self.refuse();
    }

    /// The node has ended the current stream, and stored nothing of it that it has not acknowledged.
    pub(super) fn refuse(&mut self) {
        self.stream += 1;
        self.sent = 0;
        wake(&mut self.sender);
    }

    /// Whether no stream is needed any more.
    pub(super) fn is_done(&self) -> bool {
        self.closed && self.is_empty()
    }

    /// Waits for that, in the place of a stream.
    pub(super) fn poll_done(&mut self, cx: &Context<'_>) -> Poll<()> {
        if self.is_done() { Poll::Ready(()) } else { self.park_sender(cx) }
    }

    /// The rejections in the answer to the oldest batch in flight, under the caller's numbers.
    pub(super) fn trace(&self, ack: Ack) -> Result<Vec<Rejection>, Malformed> {
        const MISFIT: Malformed = Malformed("an acknowledgement does not fit its batch");
        let answered = ack.accepted as usize + ack.rejections.len();
        let oldest = self.in_flight.front().filter(|_| self.sent > 0).map(|it| &it.numbers);
        let numbers = oldest.filter(|numbers| numbers.len() == answered).ok_or(MISFIT)?;
        let rejections = ack.rejections.into_iter().map(|rejection| {
            Ok(Rejection {
                row: *numbers.get(rejection.row as usize).ok_or(MISFIT)?,
                column: Some(rejection.column).filter(|column| !column.is_empty()),
                reason: rejection.reason,
            })
        });
        rejections.collect()
    }

    /// Notes a rejection for the next flush.
    pub(super) fn keep(&mut self, rejection: Rejection) {
        let (_, count) = self.unreported.get_or_insert_with(|| {
            tracing::warn!("rejected {rejection}; further rows are only counted until a flush");
            (rejection, 0)
        });
        *count += 1;
    }

    /// Gives up the oldest batch in flight, of which all but `rejected` rows were stored, to be
    /// freed outside the lock.
    pub(super) fn settle(&mut self, rejected: usize) -> Option<Flight> {
        let flight = self.in_flight.pop_front()?;
        self.accepted += (flight.numbers.len() - rejected) as u64;
        self.settled += 1;
        self.sent -= 1;
        self.doubtful = self.doubtful.saturating_sub(1);
        if self.may_send() {
            wake(&mut self.sender);
        } else if self.in_flight.is_empty() {
            wake(&mut self.caller);
        }
        Some(flight)
    }

    /// There will be no other stream. The first cause stands.
    pub(super) fn end(&mut self, cause: Error) {
        let mut rows = self.in_flight.iter().map(|flight| flight.numbers.len());
        let in_doubt = rows.by_ref().take(self.doubtful.max(self.sent)).sum();
        let not_stored = rows.sum::<usize>() + self.numbers.len();
        self.ended.get_or_insert_with(|| cause.leaving(in_doubt, not_stored));
        wake(&mut self.caller);
        wake(&mut self.sender);
    }

    fn park_sender<T>(&mut self, cx: &Context<'_>) -> Poll<T> {
        self.sender = Some(cx.waker().clone());
        Poll::Pending
    }

    fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.in_flight.is_empty()
    }

    fn take_waiting(&mut self) -> Batch {
        self.waiting_bytes = 0;
        self.waiting.finish()
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.numbers.len() >= FULL_ROWS || self.waiting_bytes >= FULL_BYTES
    }

    #[inline]
    fn may_send(&self) -> bool {
        let window = if self.is_full() { FULL_WINDOW } else { WINDOW };
        !self.numbers.is_empty() && self.in_flight.len() < window
    }
}

fn wake(sleeper: &mut Option<Waker>) {
    if let Some(waker) = sleeper.take() {
        waker.wake();
    }
}

#[cold]
fn refusal(row: u64, column: Option<&Field>, reason: String) -> Error {
    Error::rejected(Rejection { row, column: column.map(|field| field.name.clone()), reason }, 1)
}

#[cfg(test)]
mod tests;

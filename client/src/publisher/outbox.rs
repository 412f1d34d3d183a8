//! The rows between a caller and its node's acknowledgement.
//!
//! A row is in the one *waiting* batch, then in a batch *in flight*, until that is settled. Both
//! stages are bounded. Few batches may be in flight, so under load the waiting one grows while it
//! waits for its turn, and otherwise a row leaves at once. Each side is woken only if it sleeps.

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

pub(super) struct Outbox {
    columns: Arc<[Field]>,
    waiting: BatchBuilder,
    waiting_bytes: usize,
    /// The caller's number for each waiting row.
    numbers: Vec<u64>,
    /// The same for each batch in flight, oldest first.
    in_flight: VecDeque<Vec<u64>>,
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

    #[inline]
    fn push(&mut self, number: u64, row: &[Value<'_>]) -> Result<(), Error> {
        if row.len() != self.columns.len() {
            let reason = format!("expected {} values, found {}", self.columns.len(), row.len());
            return Err(refusal(number, None, reason));
        }
        let size = |value: &Value<'_>| if let Value::Text(text) = value { text.len() } else { 8 };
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
        if self.waiting.is_empty() && self.in_flight.is_empty() {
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
    /// The next batch to send, or `None` after the last.
    pub(super) fn poll_batch(&mut self, cx: &Context<'_>) -> Poll<Option<Batch>> {
        if self.ended.is_some() || (self.closed && self.waiting.is_empty()) {
            return Poll::Ready(None);
        }
        if !self.may_send() {
            self.sender = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let next = Vec::with_capacity(self.numbers.len());
        self.in_flight.push_back(mem::replace(&mut self.numbers, next));
        wake(&mut self.caller);
        Poll::Ready(Some(self.take_waiting()))
    }

    /// The rejections in the answer to the oldest batch in flight, under the caller's numbers.
    pub(super) fn trace(&self, ack: Ack) -> Result<Vec<Rejection>, Malformed> {
        const MISFIT: Malformed = Malformed("an acknowledgement does not fit its batch");
        let answered = ack.accepted as usize + ack.rejections.len();
        let numbers = self.in_flight.front().filter(|rows| rows.len() == answered).ok_or(MISFIT)?;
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

    /// Forgets the oldest batch in flight, of which all but `rejected` rows were stored.
    pub(super) fn settle(&mut self, rejected: usize) {
        let rows = self.in_flight.pop_front().map_or(0, |numbers| numbers.len() - rejected);
        self.accepted += rows as u64;
        if self.may_send() {
            wake(&mut self.sender);
        } else if self.in_flight.is_empty() {
            wake(&mut self.caller);
        }
    }

    /// The stream is over. The first cause stands.
    pub(super) fn end(&mut self, cause: Error) {
        self.ended.get_or_insert(cause);
        wake(&mut self.caller);
        wake(&mut self.sender);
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
mod tests {
    use streamgrid_proto::v1;

    use super::*;
    use crate::{DataType, ErrorKind};

    fn cx() -> Context<'static> {
        Context::from_waker(Waker::noop())
    }

    fn outbox() -> Outbox {
        Outbox::new([Field::new("host", DataType::Text), Field::new("n", DataType::BigInt)].into())
    }

    fn push(outbox: &mut Outbox, number: u64, host: &str) -> bool {
        outbox.poll_push(&cx(), number, &[host.into(), 1.into()]).map(Result::unwrap).is_ready()
    }

    fn send(outbox: &mut Outbox) -> Option<usize> {
        match outbox.poll_batch(&cx()) {
            Poll::Ready(batch) => Some(batch.unwrap().len()),
            Poll::Pending => None,
        }
    }

    #[test]
    fn rows_leave_at_once_until_the_window_closes_and_then_together() {
        let mut outbox = outbox();
        let sent = [1, 2, 3, 4, 5].map(|number| {
            push(&mut outbox, number, "a");
            send(&mut outbox)
        });
        assert_eq!(sent, [Some(1), Some(1), None, None, None]);
        outbox.settle(0);
        assert_eq!(send(&mut outbox), Some(3));
    }

    #[test]
    fn a_silent_node_stops_the_caller_at_a_bound() {
        for (host, rows) in [("a".to_owned(), FULL_ROWS), ("a".repeat(FULL_BYTES / 4), 4)] {
            let mut outbox = outbox();
            let mut taken = 0;
            loop {
                if push(&mut outbox, 0, &host) {
                    taken += 1;
                } else if send(&mut outbox).is_none() {
                    break;
                }
            }
            assert_eq!(taken, rows * (FULL_WINDOW + 1));
        }
    }

    #[test]
    fn refused_rows_neither_fill_the_batch_nor_leave_text_in_it() {
        let mut outbox = outbox();
        let row = ["a".repeat(FULL_BYTES / 2).into(), true.into()];
        for _ in 0..4 {
            assert!(matches!(outbox.poll_push(&cx(), 1, &row), Poll::Ready(Err(_))));
        }
        assert_eq!(outbox.waiting.bytes(), 0);
    }

    #[test]
    fn an_acknowledgement_must_account_for_every_row() {
        let mut outbox = outbox();
        push(&mut outbox, 10, "a");
        push(&mut outbox, 20, "b");
        send(&mut outbox);
        let ack = |accepted, row| Ack {
            accepted,
            rejections: vec![v1::Rejection { row, ..Default::default() }],
        };
        assert_eq!(outbox.trace(ack(1, 1)).unwrap()[0].row, 20);
        assert!(outbox.trace(ack(0, 1)).is_err());
        assert!(outbox.trace(ack(1, 2)).is_err());
    }

    #[test]
    fn a_flush_fails_if_the_stream_ends_before_the_acknowledgement() {
        let mut outbox = outbox();
        push(&mut outbox, 1, "a");
        send(&mut outbox);
        assert!(outbox.poll_flush(&cx()).is_pending());
        outbox.end(Error::new(ErrorKind::Unavailable, "gone".to_owned()));
        assert!(matches!(outbox.poll_flush(&cx()), Poll::Ready(Err(e)) if e.is_retryable()));
    }
}

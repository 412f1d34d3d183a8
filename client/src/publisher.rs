//! Publishing one row at a time, with batching underneath.

mod builder;
mod courier;
mod outbox;

pub use builder::PublisherBuilder;

use std::{fmt, future::poll_fn, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Error, Field, Value};
use outbox::Outbox;

/// How long a caller that never waits may keep a row from the tasks that share its thread.
const TURN: Duration = Duration::from_millis(1);

/// Puts rows into the grid as one producer.
///
/// A row is sent as soon as the connection can take it, along with whatever else is waiting by
/// then: there is no timer, and no need to flush.
///
/// # Rejections
///
/// One bad row does not hold back the rest. What is plain at once (the number of values, their
/// types and size) fails [`publish`](Self::publish). What the node finds (a NULL key, a row outside
/// the view) goes to [`on_rejection`](PublisherBuilder::on_rejection) if that is set. Otherwise it
/// fails the next [`flush`](Self::flush) or [`close`](Self::close), and the first such row is
/// logged through `tracing`.
///
/// # Reconnecting
///
/// If the stream breaks, it is opened [again](crate::Client::retry_for) and the unacknowledged rows
/// are sent again, under numbers by which the node stores each once. Meanwhile `publish` takes one
/// more batch of rows, and then waits. Any other failure, such as a full disk, ends the publisher
/// with an error that counts the [rows in doubt](Error::rows_in_doubt).
///
/// # Dropping
///
/// The remaining rows are still sent while the runtime lives, but only `close` tells whether they
/// were stored.
pub struct Publisher {
    name: String,
    columns: Arc<[Field]>,
    outbox: Arc<Mutex<Outbox>>,
    last_number: u64,
    /// The rows that were waiting after the last call, and when the first of them came.
    waiting: usize,
    waiting_since: Instant,
}

impl Publisher {
    /// The producer's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The columns that each row must hold, in order.
    pub fn columns(&self) -> &[Field] {
        &self.columns
    }

    /// How many rows the node has stored so far.
    pub fn accepted(&self) -> u64 {
        self.outbox.lock().accepted()
    }

    /// Queues a row of at most 1 MiB, where a sample counts 8 bytes. It waits only while the node is behind or away.
    ///
    /// This is cancel safe: if the future is dropped, the row was not queued.
    #[inline]
    pub async fn publish(&mut self, row: &[Value<'_>]) -> Result<(), Error> {
        self.publish_numbered(self.last_number.wrapping_add(1), row).await
    }

    /// Like [`publish`](Self::publish), with the number that a [rejection](crate::Rejection::row)
    /// of this row will carry, such as its line in a file.
    #[inline]
    pub async fn publish_numbered(&mut self, number: u64, row: &[Value<'_>]) -> Result<(), Error> {
        // Looking only as the batch doubles keeps the clock off the hot path.
        if self.waiting.is_power_of_two() && self.waiting_since.elapsed() > TURN {
            tokio::task::yield_now().await;
        }
        let pushed = poll_fn(|cx| self.outbox.lock().poll_push(cx, number, row)).await;
        self.last_number = number;
        self.waiting = pushed?;
        if self.waiting == 1 {
            self.waiting_since = Instant::now();
        }
        Ok(())
    }

    /// Queues several rows, at less cost than one call for each. It stops at the first that
    /// [`publish`](Self::publish) would refuse; those before it are queued.
    ///
    /// This is not cancel safe: if the future is dropped, some of the rows may have been queued.
    pub async fn publish_all<'a>(&mut self, rows: &[impl AsRef<[Value<'a>]>]) -> Result<(), Error> {
        if self.waiting > 0 && self.waiting_since.elapsed() > TURN {
            tokio::task::yield_now().await;
        }
        let (mut rest, number) = (rows, &mut self.last_number);
        let pushed = poll_fn(|cx| self.outbox.lock().poll_push_all(cx, number, &mut rest)).await;
        self.waiting = pushed?;
        if self.waiting <= rows.len() {
            self.waiting_since = Instant::now();
        }
        Ok(())
    }

    /// Waits until the node has stored or rejected every row so far.
    pub async fn flush(&mut self) -> Result<(), Error> {
        poll_fn(|cx| self.outbox.lock().poll_flush(cx)).await
    }

    /// Flushes, and closes the producer. Its rows stay in the grid until they expire.
    pub async fn close(mut self) -> Result<(), Error> {
        self.outbox.lock().close();
        // Every row may have been acknowledged, however the stream ends. The flush knows.
        self.failed().await;
        self.flush().await
    }

    /// Waits until the publisher can take no more rows, and says why. An agent with nothing to send
    /// can `select!` on this to learn that it has given up on its node.
    pub async fn failed(&mut self) -> Error {
        poll_fn(|cx| self.outbox.lock().poll_end(cx)).await
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.outbox.lock().close();
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publisher").field("name", &self.name).finish_non_exhaustive()
    }
}

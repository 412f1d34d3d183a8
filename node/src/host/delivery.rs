//! What a subscription has sent to its application, and whether that is reading.

use std::{
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
};

use futures_util::{Stream, StreamExt, stream, task::AtomicWaker};
use parking_lot::Mutex;
use streamgrid_consumer::Probe;
use streamgrid_proto::v1::{self, subscribe_response::Response};
use streamgrid_stream::now;
use tonic::Status;

use super::clipped;

/// Shared by the subscription's scans. Its cost is for each message, not for each row.
#[derive(Debug)]
pub(super) struct Delivery {
    health: Mutex<v1::ConsumerHealth>,
    /// That of whoever takes the messages.
    reader: AtomicWaker,
    /// Absent for what the node reads on behalf of several subscriptions.
    pub(super) probe: Option<Probe>,
}

type Item = Result<v1::SubscribeResponse, Status>;

impl Delivery {
    pub(super) fn new(name: String, query: &str, probe: Option<Probe>) -> Arc<Self> {
        let (query, opened) = (clipped(query), now().as_nanos());
        let health = v1::ConsumerHealth { name, query, opened, ..Default::default() };
        Arc::new(Self { health: Mutex::new(health), reader: AtomicWaker::new(), probe })
    }

    pub(super) fn health(&self) -> v1::ConsumerHealth {
        self.health.lock().clone()
    }

    /// The same `responses`. They are polled only while the connection has room, so from a message or a
    /// wake-up until the next poll, it is the application that is waited for.
    pub(super) fn follow(
        self: Arc<Self>,
        mut responses: impl Stream<Item = Item> + Unpin,
    ) -> impl Stream<Item = Item> {
        let waker = Waker::from(self.clone());
        stream::poll_fn(move |context| {
            self.health.lock().unread_since = None;
            self.reader.register(context.waker());
            let next = responses.poll_next_unpin(&mut Context::from_waker(&waker));
            if let Poll::Ready(Some(Ok(response))) = &next {
                self.count(response);
            }
            next
        })
    }

    fn count(&self, v1::SubscribeResponse { response, progress }: &v1::SubscribeResponse) {
        let (now, mut health) = (now().as_nanos(), self.health.lock());
        health.unread_since = Some(now);
        health.watermark = health.watermark.max(progress.as_ref().and_then(|it| it.watermark));
        match response {
            Some(Response::Rows(rows)) => health.results += rows.rows.len() as u64,
            Some(Response::Batch(batch)) => health.results += u64::from(batch.rows),
            Some(Response::Notice(notice)) if notice.kind() == v1::NoticeKind::Late => {
                health.late_rows = health.late_rows.saturating_add(notice.rows);
                health.late_time = Some(now);
            }
            _ => {}
        }
    }
}

impl Wake for Delivery {
    fn wake(self: Arc<Self>) {
        self.health.lock().unread_since.get_or_insert_with(|| now().as_nanos());
        self.reader.wake();
    }
}

//! A running subscription: its snapshot and then its merge, as messages that keep a token up to date.

#[cfg(test)]
mod tests;

use std::{collections::VecDeque, sync::Arc};

use futures_util::{Stream, StreamExt, stream};
use streamgrid_proto::v1::{self, subscribe_response::Response};
use streamgrid_stream::{Departed, Grid, Release, Subscriber, SubscriberHandle};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use uuid::Uuid;

use crate::{
    Opening, failed,
    results::{Body, Outgoing, Results},
    token::Ledger,
};

/// A subscription. Dropping it stops it.
#[derive(Debug)]
pub struct Subscription {
    results: Results,
    ledger: Ledger,
    /// How many more rows are wanted.
    limit: Option<u64>,
    outgoing: Outgoing,
    /// Goes into the token when `outgoing` has been sent.
    departed: Option<Departed>,
    /// Leave the token together with the first departures, which come after the notice about them.
    forgotten: Vec<Uuid>,
    snapshot: VecDeque<Release>,
    /// The merge's first release, until the snapshot has been sent.
    first: Option<Release>,
    releases: mpsc::Receiver<Release>,
    /// Ends with the reason why there are no more releases.
    task: AbortOnDropHandle<Status>,
}

impl Subscription {
    /// Starts to read, once the handle is given a plan. It ends with the status sent to `stop`.
    pub fn start(
        opening: Opening,
        grid: Arc<dyn Grid>,
        mut stop: oneshot::Receiver<Status>,
    ) -> (Self, SubscriberHandle) {
        let Opening { results, merge, bookmark, snapshot, forgotten, limit } = opening;
        let (subscriber, handle) = Subscriber::new(merge, grid);
        let (output, releases) = mpsc::channel(2);
        let task = tokio::spawn(async move {
            let ended = tokio::select! {
                biased;
                Ok(reason) = &mut stop => return reason,
                ended = subscriber.run(output) => ended,
            };
            // The reason is sent before the handle is dropped, but may be noticed later.
            let reason = ended.err().map(failed).or_else(|| stop.try_recv().ok());
            reason.unwrap_or_else(|| Status::unavailable("the node has stopped the subscription"))
        });
        let subscription = Self {
            results,
            ledger: Ledger::new(bookmark),
            limit,
            outgoing: Outgoing::default(),
            departed: None,
            forgotten,
            snapshot: snapshot.into(),
            first: None,
            releases,
            task: AbortOnDropHandle::new(task),
        };
        (subscription, handle)
    }

    /// Waits until no row published from then on can be missed, and returns all the messages. Without a
    /// limit they have no natural end, so the last item is an error.
    pub async fn open(
        mut self,
        name: String,
    ) -> Result<impl Stream<Item = Result<v1::SubscribeResponse, Status>> + use<>, Status> {
        let first = self.receive().await?;
        self.ledger.open(&first);
        self.first = Some(first);
        let table_id = self.results.scan.table.id.to_string();
        let subscribed = v1::Subscribed { columns: self.results.columns.clone(), name, table_id };
        let subscribed = v1::SubscribeResponse {
            response: Some(Response::Subscribed(subscribed)),
            progress: self.ledger.progress(false),
        };
        let rest = stream::try_unfold(self, async |mut this| {
            Ok(this.next().await?.map(|response| (response, this)))
        });
        Ok(stream::iter([Ok(subscribed)]).chain(rest))
    }

    async fn next(&mut self) -> Result<Option<v1::SubscribeResponse>, Status> {
        while self.limit != Some(0) {
            let (limit, before) = (self.limit.unwrap_or(u64::MAX), self.outgoing.sent);
            let body = self.outgoing.next(&self.results, limit.try_into().unwrap_or(usize::MAX))?;
            self.limit = self.limit.map(|limit| limit - (self.outgoing.sent - before) as u64);
            self.account();
            let response = body.map(|body| match body {
                Body::Rows(rows) => Response::Rows(rows),
                Body::Batch(batch) => Response::Batch(batch),
                Body::Notice(notice) => Response::Notice(notice),
            });
            let progress = self.ledger.progress(self.outgoing.sent > before);
            if response.is_some() || progress.is_some() {
                return Ok(Some(v1::SubscribeResponse { response, progress }));
            }
            // A quiet subscription keeps no rows alive.
            self.outgoing = Outgoing::default();
            let mut release = match self.snapshot.pop_front().or_else(|| self.first.take()) {
                Some(release) => release,
                None => self.receive().await?,
            };
            self.departed = release.departed.take();
            self.outgoing = Outgoing::new(release, &self.results);
            self.ledger.begin_release();
        }
        Ok(None)
    }

    /// Brings the ledger up to what has been sent.
    fn account(&mut self) {
        self.ledger.follow(&self.outgoing);
        if !self.outgoing.is_sent() {
            return;
        }
        if self.snapshot.is_empty() {
            self.ledger.finish_snapshot();
        }
        if let Some(mut departed) = self.departed.take() {
            departed.producers.append(&mut self.forgotten);
            self.ledger.settle(departed);
        }
    }

    async fn receive(&mut self) -> Result<Release, Status> {
        match self.releases.recv().await {
            Some(release) => Ok(release),
            None => Err((&mut self.task).await.unwrap_or_else(|e| Status::internal(e.to_string()))),
        }
    }
}

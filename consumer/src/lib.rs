//! The consumer role: a subscriber whose merged stream goes through the engine to an application.

mod results;

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use streamgrid_model::sql::Select;
use streamgrid_proto::v1;
use streamgrid_stream::{Grid, Merge, Release, Scan, Start, Subscriber, SubscriberHandle};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use uuid::Uuid;

use results::Results;

/// A running query. Dropping it stops it.
#[derive(Debug)]
pub struct Consumer {
    results: Results,
    releases: mpsc::Receiver<Release>,
    /// Ends with the reason why there are no more releases.
    task: AbortOnDropHandle<Status>,
}

impl Consumer {
    /// Starts a query, once the handle is given a plan. It ends with the status sent to `stop`.
    pub fn start(
        id: Uuid,
        select: Select,
        start: Start,
        encoding: v1::Encoding,
        grid: Arc<dyn Grid>,
        stop: oneshot::Receiver<Status>,
    ) -> (Self, SubscriberHandle) {
        let results = Results::new(&select, encoding);
        let scan = Scan::new(id, select.table, select.filter, Some(results.inputs().to_vec()));
        let (subscriber, handle) = Subscriber::new(Merge::new(Arc::new(scan), start), grid);
        let (output, releases) = mpsc::channel(2);
        let task = tokio::spawn(async move {
            tokio::select! {
                biased;
                Ok(reason) = stop => reason,
                ended = subscriber.run(output) => match ended {
                    Err(error) => Status::out_of_range(error.to_string()),
                    Ok(()) => Status::unavailable("the node has stopped the subscription"),
                },
            }
        });
        (Self { results, releases, task: AbortOnDropHandle::new(task) }, handle)
    }

    /// The rows and notices. A subscription has no natural end, so the last item is an error.
    pub fn into_responses(self) -> impl Stream<Item = Result<v1::SubscribeResponse, Status>> {
        let Self { results, releases, task } = self;
        let results = Arc::new(results);
        let end =
            async { Err(task.await.unwrap_or_else(|error| Status::internal(error.to_string()))) };
        ReceiverStream::new(releases)
            .flat_map(move |release| stream::iter(results.clone().responses(release)))
            .chain(stream::once(end))
    }
}

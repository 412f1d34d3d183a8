//! One scan of a subscription, running.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::{FutureExt, future::poll_fn};
use streamgrid_stream::{Grid, LinkError, Merge, Release, Scan, Subscriber, SubscriberHandle};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use crate::failed;

/// How many releases may wait to be taken.
const AHEAD: usize = 2;

/// The node's end of one of a subscription's scans. The registry plans each as a consumer of its own.
#[derive(Debug)]
pub struct Tap {
    /// What it reads.
    pub scan: Arc<Scan>,
    /// Takes its plans.
    pub handle: SubscriberHandle,
    /// Ends the subscription with a reason.
    pub stop: oneshot::Sender<Status>,
}

/// The releases of a merge. Dropping it stops the merge.
#[derive(Debug)]
pub(crate) struct Feed {
    releases: mpsc::Receiver<Release>,
    orders: mpsc::Sender<Order>,
    /// Ends with the reason why there are no more releases.
    task: AbortOnDropHandle<Status>,
}

#[derive(Debug)]
enum Order {
    Park(SubscriberHandle),
    Wake(Box<Merge>, mpsc::Sender<Release>),
}

impl Feed {
    /// Starts to read, once the tap is given a plan.
    pub(crate) fn start(merge: Merge, grid: Arc<dyn Grid>) -> (Self, Tap) {
        let scan = merge.scan().clone();
        let (subscriber, handle) = Subscriber::new(merge, grid);
        let ((output, releases), (stop, mut stopped)) = (mpsc::channel(AHEAD), oneshot::channel());
        let (orders, ordered) = mpsc::channel(1);
        let task = tokio::spawn(async move {
            let ended = tokio::select! {
                biased;
                Ok(reason) = &mut stopped => return reason,
                ended = obey(subscriber, output, ordered) => ended,
            };
            // The reason is sent before the handle is dropped, but may be noticed later.
            let reason = ended.err().map(failed).or_else(|| stopped.try_recv().ok());
            reason.unwrap_or_else(|| Status::unavailable("the node has stopped the subscription"))
        });
        (Self { releases, orders, task: AbortOnDropHandle::new(task) }, Tap { scan, handle, stop })
    }

    /// Stops the merge, but stays in the topology, with the counters of the `proxy` that reads for it.
    pub(crate) async fn park(&mut self, proxy: SubscriberHandle) {
        _ = self.orders.send(Order::Park(proxy)).await;
        while self.releases.try_recv().is_ok() {}
    }

    /// Goes on with another merge for its scan, after it was parked.
    pub(crate) async fn wake(&mut self, merge: Merge) {
        let (output, releases) = mpsc::channel(AHEAD);
        _ = self.orders.send(Order::Wake(merge.into(), output)).await;
        self.releases = releases;
    }

    /// The next release. There is nothing after an error.
    pub(crate) async fn next(&mut self) -> Result<Release, Status> {
        poll_fn(|context| self.poll_next(context)).await
    }

    pub(crate) fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Result<Release, Status>> {
        match ready!(self.releases.poll_recv(context)) {
            Some(release) => Poll::Ready(Ok(release)),
            None => self.poll_end(context).map(Err),
        }
    }

    /// Ready when the merge has stopped, with the reason, whatever is still to be read.
    pub(crate) fn poll_end(&mut self, context: &mut Context<'_>) -> Poll<Status> {
        let ended = self.task.poll_unpin(context);
        ended.map(|reason| reason.unwrap_or_else(|error| Status::internal(error.to_string())))
    }
}

async fn obey(
    mut subscriber: Subscriber,
    mut output: mpsc::Sender<Release>,
    mut orders: mpsc::Receiver<Order>,
) -> Result<(), LinkError> {
    while let Some((mut parked, mut order)) = subscriber.run_until(output, orders.recv()).await? {
        (subscriber, output) = loop {
            match order {
                Some(Order::Park(proxy)) => tokio::select! {
                    biased;
                    next = orders.recv() => order = next,
                    () = parked.run(&proxy) => return Ok(()),
                },
                Some(Order::Wake(merge, output)) => break (parked.wake(*merge), output),
                None => return Ok(()),
            }
        };
    }
    Ok(())
}

//! Where a stream's rows and checkpoints go.

use std::sync::Arc;

use streamgrid_model::Timestamp;
use streamgrid_producer::{Ack, Admitted, Outlet, PublishError};
use streamgrid_stream::{Checkpoint, blocking, now};
use tonic::Status;

use crate::host::{Host, partitions::Pair};

/// Its methods are those of an [`Outlet`].
#[derive(Debug)]
pub(in crate::host) enum Sink {
    /// One of this node's producers.
    Producer(Arc<Outlet>),
    /// All copies of the partition with this index.
    Partition(u32, Arc<Pair>),
}

impl Sink {
    /// Waits until the token is that of the last row, whoever has stored it.
    pub(super) async fn ready(&self) -> Result<(), Status> {
        match self {
            Self::Producer(_) => Ok(()),
            Self::Partition(_, pair) => pair.ready().await,
        }
    }

    pub(super) fn token(&self) -> Vec<u8> {
        blocking(|| match self {
            Self::Producer(outlet) => outlet.token(),
            Self::Partition(_, pair) => pair.replica.token(),
        })
    }

    pub(super) fn has_history(&self) -> bool {
        match self {
            Self::Producer(outlet) => outlet.has_history(),
            Self::Partition(_, pair) => pair.replica.has_history(),
        }
    }

    pub(super) async fn publish(
        &self,
        host: &Host,
        mut admitted: Admitted,
        checkpoint: Checkpoint,
    ) -> Result<Ack, Status> {
        let pair = match self {
            Self::Producer(outlet) => {
                return outlet.publish(admitted, checkpoint, now()).await.map_err(unstored);
            }
            Self::Partition(_, pair) => pair,
        };
        pair.replica.judge(&mut admitted, now());
        let Admitted { batch, rejections } = admitted;
        if !rejections.is_empty() {
            self.lose(host).await?;
        }
        let accepted = batch.len();
        pair.commit(|replica| replica.next_rows(batch, checkpoint, now())).await?;
        Ok(Ack { accepted, rejections, hint: None })
    }

    pub(super) async fn lose(&self, host: &Host) -> Result<(), Status> {
        match self {
            Self::Producer(outlet) => outlet.lose(now()).map_err(unstored),
            Self::Partition(_, pair) => {
                // It grows with every start of a node and every change of owner.
                let revision = host.state.lock().revision;
                pair.commit(|replica| replica.next_gap(revision)).await
            }
        }
    }

    pub(super) fn promise(&self, watermark: Timestamp) {
        match self {
            Self::Producer(outlet) => outlet.promise(watermark),
            Self::Partition(_, pair) => pair.replica.promise(watermark),
        }
    }

    pub(super) fn stall(&self, stalled: bool) {
        match self {
            Self::Producer(outlet) => outlet.stall(stalled, now()),
            Self::Partition(_, pair) => pair.stall(stalled),
        }
    }

    pub(super) fn finish(&self) {
        match self {
            Self::Producer(outlet) => outlet.finish(now()),
            Self::Partition(_, pair) => pair.replica.finish(now()),
        }
    }
}

fn unstored(error: PublishError) -> Status {
    match error {
        PublishError::Disk(error) => Status::internal(format!("cannot write its log: {error}")),
        closed => Status::unavailable(closed.to_string()),
    }
}

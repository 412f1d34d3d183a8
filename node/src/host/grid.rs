//! How this node's subscribers reach the grid, and how others reach its logs.

use std::sync::Arc;

use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use streamgrid_model::Table;
use streamgrid_proto::peer;
use streamgrid_stream::{
    Commands, Frame, Grid, Holders, Leg, LinkError, Producer, Reader, Scan, SharedLog, Standing,
    Target, serve,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use uuid::Uuid;

use super::{Host, Role, Subscriber};

impl Host {
    /// The log that a link asks for, and its table.
    pub(crate) fn find_log(
        &self,
        target: &Target,
        table: Uuid,
    ) -> Result<(SharedLog, Arc<Table>), LinkError> {
        let state = self.state.lock();
        if target.node != self.name {
            return Err(LinkError::Unreachable(format!("node {} answers there", self.name)));
        }
        if state.incarnation.is_none() {
            return Err(LinkError::Unreachable("it is starting or stopping".into()));
        }
        let found = match target.republisher.map(|id| state.subscribers.get(&id)) {
            None => {
                state.producers.get(&table).map(|producers| (producers.log(), producers.table()))
            }
            Some(Some(Subscriber { role: Role::Republisher(republisher), table, .. })) => {
                Some((republisher.log(), table))
            }
            Some(_) => None,
        };
        match found {
            Some((log, found)) if found.id == table => Ok((log.clone(), found.clone())),
            _ => Err(LinkError::Refused("it does not have that publisher".into())),
        }
    }
}

impl Grid for Host {
    fn link(
        &self,
        target: Target,
        scan: Arc<Scan>,
        commands: mpsc::Receiver<Commands>,
    ) -> BoxStream<'static, Result<Frame, LinkError>> {
        // Within the node, frames are handed over as they are.
        let frames = if target.node == self.name {
            let log = self.find_log(&target, scan.table.id);
            log.map(|(log, _)| {
                serve(Reader::new(log, scan), ReceiverStream::new(commands).map(Ok)).boxed()
            })
        } else {
            self.peers.link(&target, scan, commands).map(StreamExt::boxed)
        };
        frames.unwrap_or_else(|error| stream::iter([Err(error)]).boxed())
    }

    fn find_holders(
        &self,
        scan: &Scan,
        producer: &Producer,
    ) -> BoxFuture<'static, Option<Holders>> {
        let (mut registry, table) = (self.registries.client(), scan.table.clone());
        let request = peer::FindHoldersRequest {
            subscriber: scan.subscriber.into(),
            producer: Some(producer.into()),
            table: table.id.into(),
            filter: scan.filter.sql(&table).to_string(),
        };
        async move {
            let peer::FindHoldersResponse { routes, gone } =
                registry.find_holders(request).await.ok()?.into_inner();
            let routes = routes.into_iter().map(|route| Leg::decode_all(route.legs, &table).ok());
            Some(Holders { routes: routes.collect::<Option<_>>()?, gone })
        }
        .boxed()
    }

    fn report(&self, subscriber: Uuid, standing: &Standing) {
        self.state
            .lock()
            .subscribers
            .entry(subscriber)
            .and_modify(|known| known.standing = standing.clone());
        self.outbox.subscriber_changed(subscriber);
    }
}

//! How this node's subscribers reach the grid, and how others reach its logs.

use std::{sync::Arc, time::Duration};

use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use streamgrid_consumer::{Directory, Roll, Tap, Trunks};
use streamgrid_model::{Expr, Table};
use streamgrid_proto::peer;
use streamgrid_stream::{
    Commands, Departure, Frame, Grid, Holders, Leg, LinkError, Producer, Scan, SharedLog, Standing,
    Target, answer,
};
use tokio::{sync::mpsc, time::timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status};
use uuid::Uuid;

use super::{Host, Role, Subscriber, dropped};

/// How long the registry may take to list producers.
const LISTING: Duration = Duration::from_secs(5);

impl Host {
    /// The log of a shared leg, which no other node may read.
    fn find_shared_log(&self, target: &Target) -> Option<SharedLog> {
        match &self.state.lock().subscribers.get(&target.republisher?)?.role {
            Role::Shared(shared) => Some(shared.leg.log().clone()),
            _ => None,
        }
    }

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
                Some((republisher.log(), table.clone()))
            }
            Some(_) => None,
        };
        match found {
            Some((log, found)) if found.id == table => Ok((log.clone(), found)),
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
        let frames = if target.node.starts_with(Producer::MOVING) {
            self.link_to_partition(&target, scan, commands)
        } else if target.node == self.name {
            let own = || self.find_log(&target, scan.table.id).map(|(log, _)| log);
            let log = self.find_shared_log(&target).map_or_else(own, Ok);
            log.map(|log| answer(log, scan, ReceiverStream::new(commands).map(Ok)))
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

impl Directory for Host {
    fn trunks(&self) -> Option<&Trunks> {
        Some(&self.trunks)
    }

    fn enrol(self: Arc<Self>, taps: Vec<Tap>) -> Result<Box<dyn Send>, Status> {
        self.host_trunk(taps)
    }

    fn roll<'a>(
        &'a self,
        table: &'a Table,
        filter: &Expr,
        since: Option<u64>,
    ) -> BoxFuture<'a, Result<Roll, Status>> {
        let filter = filter.sql(table).to_string();
        let request = peer::FindProducersRequest { table: table.id.into(), filter, since };
        let decode = |producers: Vec<peer::Producer>| {
            let decode = |producer| Producer::decode(producer, table).map(Arc::new);
            producers.into_iter().map(decode).collect::<Result<_, _>>()
        };
        async move {
            let found = timeout(LISTING, self.registries.client().find_producers(request)).await;
            let found = found.map_err(|_| self.registries.unreachable("no answer"))?;
            let found = found.map_err(|status| match status.code() {
                Code::NotFound => dropped(table),
                _ => self.registries.explain_own(status),
            });
            let found = found?.into_inner();
            let departed = found.departed.into_iter().map(|left| Departure::decode(left, table));
            Ok(Roll {
                revision: found.revision,
                present: decode(found.producers)?,
                departed: departed.collect::<Result<_, _>>()?,
                forgotten: found.departures_forgotten,
            })
        }
        .boxed()
    }
}

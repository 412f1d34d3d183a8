//! Starting and ending this node's subscriptions and queries.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, stream};
use streamgrid_consumer::{Opening, Subscription};
use streamgrid_model::{Table, sql};
use streamgrid_proto::{peer, v1};
use streamgrid_stream::{Standing, new_id};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch},
    time::timeout,
};
use tonic::Status;
use uuid::Uuid;

use super::{Host, Role, Subscriber, made_up_name};

/// How long a subscription may take to get its plan and try its legs.
const OPENING: Duration = Duration::from_secs(10);

/// The most subscriptions that one node runs.
const MAX_SUBSCRIPTIONS: usize = 4096;

/// The most one-time queries that one node runs at a time.
const MAX_QUERIES: usize = 256;

/// The room that a node has left for consumers.
#[derive(Debug)]
pub(super) struct Seats {
    subscriptions: Arc<Semaphore>,
    queries: Arc<Semaphore>,
}

impl Default for Seats {
    fn default() -> Self {
        let seats = |count| Arc::new(Semaphore::new(count));
        Self { subscriptions: seats(MAX_SUBSCRIPTIONS), queries: seats(MAX_QUERIES) }
    }
}

/// By table. Dropping an entry ends the calls that read the table.
pub(super) type TablesInUse = HashMap<Uuid, watch::Sender<()>>;

/// Takes a consumer off its node when the application hangs up.
struct Hosted {
    host: Arc<Host>,
    id: Uuid,
    _seat: OwnedSemaphorePermit,
}

impl Drop for Hosted {
    fn drop(&mut self) {
        self.host.state.lock().subscribers.remove(&self.id);
        self.host.outbox.subscriber_changed(self.id);
    }
}

impl Host {
    /// Returns once no row published from then on can be missed.
    pub(crate) async fn subscribe(
        self: &Arc<Self>,
        request: v1::SubscribeRequest,
    ) -> Result<impl Stream<Item = Result<v1::SubscribeResponse, Status>> + use<>, Status> {
        let seat = self.seat(&self.seats.subscriptions, MAX_SUBSCRIPTIONS, "subscriptions")?;
        let select = sql::select(&request.sql, &self.schema()?)?;
        if !self.outbox.is_attached() {
            return Err(self.registries.unreachable("a new query needs a plan"));
        }
        let (id, table) = (new_id(), select.table.clone());
        let opening = tokio::select! {
            biased;
            reason = self.end_of(table.clone()) => return Err(reason),
            opening = Opening::prepare(id, select, &request, &**self) => opening?,
        };

        let name = made_up_name("consumer", id);
        let filter = opening.scan().filter.sql(&table).to_string();
        let description = peer::Consumer { name: name.clone(), table: table.id.into(), filter };
        let (stop, stopped) = oneshot::channel();
        let (subscription, handle) = Subscription::start(opening, self.clone(), stopped);
        let role = Role::Consumer { description, stop };
        {
            let mut state = self.state.lock();
            state.schema.get(table.id).ok_or_else(|| self.table_is_gone(&table))?;
            state
                .subscribers
                .insert(id, Subscriber { table, handle, standing: Standing::default(), role });
        }
        let hosted = Hosted { host: self.clone(), id, _seat: seat };
        self.outbox.subscriber_changed(id);

        let responses = timeout(OPENING, subscription.open(name)).await;
        let responses =
            responses.map_err(|_| self.registries.unreachable("it has sent no plan"))?;
        Ok(until(responses?, std::future::pending(), hosted))
    }

    /// Returns once the registry has listed the producers.
    pub(crate) async fn query(
        self: &Arc<Self>,
        request: v1::QueryRequest,
    ) -> Result<impl Stream<Item = Result<v1::QueryResponse, Status>> + use<>, Status> {
        let seat = self.seat(&self.seats.queries, MAX_QUERIES, "queries at a time")?;
        let select = sql::select(&request.sql, &self.schema()?)?;
        let end = self.end_of(select.table.clone());
        let responses =
            streamgrid_consumer::query(new_id(), select, &request, self.clone()).await?;
        Ok(until(responses, end, seat))
    }

    fn seat(
        &self,
        seats: &Arc<Semaphore>,
        limit: usize,
        what: &str,
    ) -> Result<OwnedSemaphorePermit, Status> {
        seats.clone().try_acquire_owned().map_err(|_| {
            let name = &self.name;
            Status::resource_exhausted(format!("node {name} is at its limit of {limit} {what}"))
        })
    }

    /// Ready when the table is dropped or the node stops, with the reason.
    fn end_of(self: &Arc<Self>, table: Arc<Table>) -> impl Future<Output = Status> + use<> {
        let (host, mut state) = (self.clone(), self.state.lock());
        let exists = state.schema.get(table.id).is_some();
        let in_use = exists.then(|| state.tables_in_use.entry(table.id).or_default().subscribe());
        async move {
            if let Some(mut in_use) = in_use {
                _ = in_use.changed().await;
            }
            host.table_is_gone(&table)
        }
    }
}

/// The `responses`, cut short by an `end`. What is `held` is let go as soon as they are over.
fn until<T, H>(
    responses: impl Stream<Item = Result<T, Status>>,
    end: impl Future<Output = Status>,
    held: H,
) -> impl Stream<Item = Result<T, Status>> {
    let state = (Box::pin(responses), Box::pin(end), held);
    stream::try_unfold(state, async |(mut responses, mut end, held)| {
        let response = tokio::select! {
            biased;
            reason = &mut end => Err(reason),
            response = responses.next() => response.transpose(),
        };
        Ok(response?.map(|response| (response, (responses, end, held))))
    })
}

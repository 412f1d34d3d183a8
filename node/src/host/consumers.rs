//! Starting and ending this node's subscriptions and queries.

use std::{collections::HashMap, future::pending, sync::Arc, time::Duration};

use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt, future::select_all, stream};
use streamgrid_access::{Caller, veil_notice};
use streamgrid_consumer::{Compiled, Subscription, Tap};
use streamgrid_model::{Schema, Table};
use streamgrid_proto::{peer, v1};
use streamgrid_stream::{Standing, new_id};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::timeout,
};
use tonic::Status;
use uuid::Uuid;

use super::{Delivery, Host, Role, Subscriber, made_up_name};

/// How long a subscription may take to get its plan and try its legs.
const OPENING: Duration = Duration::from_secs(10);

/// The most one-time queries that one node runs at a time.
const MAX_QUERIES: usize = 256;

/// The room that a node has left for consumers.
#[derive(Debug)]
pub(super) struct Seats {
    subscriptions: Arc<Semaphore>,
    /// The most scans that it runs for subscriptions.
    scans: usize,
    queries: Arc<Semaphore>,
}

impl Seats {
    pub(super) fn new(scans: usize) -> Self {
        let seats = |count| Arc::new(Semaphore::new(count));
        Self {
            subscriptions: seats(scans.min(Semaphore::MAX_PERMITS)),
            scans,
            queries: seats(MAX_QUERIES),
        }
    }
}

/// By table. Dropping an entry ends the calls that read the table.
pub(super) type TablesInUse = HashMap<Uuid, watch::Sender<()>>;

/// Takes a subscription's scans off their node when the application hangs up.
struct Hosted {
    host: Arc<Host>,
    /// The name of its token.
    owner: String,
    scans: Vec<Uuid>,
    delivery: Arc<Delivery>,
    _seats: OwnedSemaphorePermit,
}

impl Hosted {
    fn enrol_all(&mut self, taps: Vec<Tap>, name: &str) -> Result<(), Status> {
        (1..).zip(taps).try_for_each(|(number, tap)| {
            self.enrol(tap, if number == 1 { name.into() } else { format!("{name}-{number}") })
        })
    }

    /// Has the registry plan a scan, as a consumer of this name.
    fn enrol(&mut self, Tap { scan, handle, stop }: Tap, name: String) -> Result<(), Status> {
        let (host, id, table) = (&self.host, scan.subscriber, scan.table.clone());
        let filter = scan.filter.sql(&table).to_string();
        let description =
            peer::Consumer { name, table: table.id.into(), filter, owner: self.owner.clone() };
        let role = Role::Consumer { description, stop, delivery: self.delivery.clone() };
        {
            let mut state = host.state.lock();
            state.schema.get(table.id).ok_or_else(|| host.table_is_gone(&table))?;
            let subscriber = Subscriber { table, handle, standing: Standing::default(), role };
            state.subscribers.insert(id, subscriber);
        }
        self.scans.push(id);
        host.outbox.subscriber_changed(id);
        Ok(())
    }
}

impl Drop for Hosted {
    fn drop(&mut self) {
        for &id in &self.scans {
            self.host.state.lock().subscribers.remove(&id);
            self.host.outbox.subscriber_changed(id);
        }
    }
}

impl Host {
    /// Returns once no row published from then on can be missed.
    pub(crate) async fn subscribe(
        self: &Arc<Self>,
        request: v1::SubscribeRequest,
        caller: &Caller,
    ) -> Result<impl Stream<Item = Result<v1::SubscribeResponse, Status>> + use<>, Status> {
        self.subscribe_in(request, &caller.readable(self.schema()?), caller.name(), None).await
    }

    /// The same, with the tables as `schema` has them. The topology shows it to its `owner`, perhaps by `name`.
    pub(crate) async fn subscribe_in(
        self: &Arc<Self>,
        request: v1::SubscribeRequest,
        schema: &Schema,
        owner: &str,
        name: Option<String>,
    ) -> Result<impl Stream<Item = Result<v1::SubscribeResponse, Status>> + use<>, Status> {
        let query = Compiled::continuous(&request.sql, schema, self.techniques)?;
        let scans = query.tables().len();
        let seats =
            self.seat(&self.seats.subscriptions, scans, self.seats.scans, "subscriptions")?;
        if !self.outbox.is_attached() {
            return Err(self.registries.unreachable("a new query needs a plan"));
        }
        let mut end = Box::pin(self.end_of_any(&query));
        let (subscription, taps) = tokio::select! {
            biased;
            reason = &mut end => return Err(reason),
            prepared = Subscription::prepare(&query, &request, self.query_memory.clone(), self.clone()) => prepared?,
        };

        let id = taps.first().map_or_else(new_id, |tap| tap.scan.subscriber);
        let name = name.unwrap_or_else(|| made_up_name("consumer", id));
        let delivery = Delivery::new(name.clone(), &request.sql, Some(subscription.probe()));
        let mut hosted = Hosted {
            host: self.clone(),
            owner: owner.into(),
            scans: Vec::new(),
            delivery,
            _seats: seats,
        };
        hosted.enrol_all(taps, &name)?;
        let responses = timeout(OPENING, subscription.open(name)).await;
        let responses =
            responses.map_err(|_| self.registries.unreachable("it has sent no plan"))?;
        // A selection first sends the rows that it has in hand. Operators may be at work for long.
        let has_operators = query.has_operators();
        let end = async move { if has_operators { end.await } else { pending().await } };
        let is_fenced = query.is_fenced();
        let responses = responses?.map_ok(move |mut it| {
            if let (true, Some(v1::subscribe_response::Response::Notice(notice))) =
                (is_fenced, &mut it.response)
            {
                veil_notice(notice);
            }
            it
        });
        Ok(until(hosted.delivery.clone().follow(responses), end, hosted))
    }

    /// Runs the scans of a graph that several subscriptions share. Only admins see it.
    pub(super) fn host_trunk(self: Arc<Self>, taps: Vec<Tap>) -> Result<Box<dyn Send>, Status> {
        let seats =
            self.seat(&self.seats.subscriptions, taps.len(), self.seats.scans, "subscriptions")?;
        let name = made_up_name("trunk", new_id());
        let delivery = Delivery::new(name.clone(), "(shared by several subscriptions)", None);
        let mut hosted =
            Hosted { host: self, owner: String::new(), scans: Vec::new(), delivery, _seats: seats };
        hosted.enrol_all(taps, &name)?;
        Ok(Box::new(hosted))
    }

    /// Returns once the registry has listed the producers.
    pub(crate) async fn query(
        self: &Arc<Self>,
        request: v1::QueryRequest,
        caller: &Caller,
    ) -> Result<impl Stream<Item = Result<v1::QueryResponse, Status>> + use<>, Status> {
        let seat = self.seat(&self.seats.queries, 1, MAX_QUERIES, "queries at a time")?;
        let schema = caller.readable(self.schema()?);
        let query = Compiled::once(&request.sql, &schema, self.techniques)?;
        let end = self.end_of_any(&query);
        let responses =
            streamgrid_consumer::query(&query, &request, self.query_memory.clone(), self.clone())
                .await?;
        let is_fenced = query.is_fenced();
        let responses = responses.map_ok(move |mut it| {
            if let (true, Some(v1::query_response::Response::Notice(notice))) =
                (is_fenced, &mut it.response)
            {
                veil_notice(notice);
            }
            it
        });
        Ok(until(responses, end, seat))
    }

    fn seat(
        &self,
        seats: &Arc<Semaphore>,
        wanted: usize,
        limit: usize,
        what: &str,
    ) -> Result<OwnedSemaphorePermit, Status> {
        seats.clone().try_acquire_many_owned(wanted.try_into().unwrap_or(u32::MAX)).map_err(|_| {
            let name = &self.name;
            Status::resource_exhausted(format!("node {name} is at its limit of {limit} {what}"))
        })
    }

    /// Ready when one of the tables that a query reads is dropped or the node stops, with the reason.
    fn end_of_any(self: &Arc<Self>, query: &Compiled) -> impl Future<Output = Status> + use<> {
        let ends = query.tables().map(|table| self.end_of(table.clone()).boxed());
        select_all(ends.chain([pending().boxed()])).map(|(reason, ..)| reason)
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

//! `/write`, `/api/v2/write` and `/api/v1/write`: the agents of InfluxDB and of Prometheus.
//!
//! Their clients send a request again after a 5xx, and drop it after a 4xx. So all that may pass with
//! time is settled before the first row is stored, and a request that is told to come back
//! has stored nothing, unless a disk has failed midway.

mod body;
mod outcome;
mod payload;
mod share;
mod tables;
mod writer;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    extract::{Query, Request, State},
    http::StatusCode,
    routing::{get, post},
};
use streamgrid_access::Caller;
use streamgrid_proto::v1::OpenProducer;
use streamgrid_stream::{blocking, now};
use tokio::sync::Semaphore;
use tonic::{Code, Status};

use super::Error;
use crate::{host::Opened, service::Service};
use body::Room;
use outcome::Outcome;
use payload::{Demand, Payload, Protocol};
use share::Share;
use writer::Writer;

/// How many requests are unpacked at a time. The others wait as they came, within the [`Room`].
const SEATS: usize = 8;

struct Ingest {
    service: Service,
    auto_create: bool,
    room: Room,
    seats: Semaphore,
}

type Parameters = Query<Vec<(String, String)>>;

pub(super) fn routes(service: Service, auto_create: bool) -> Router {
    let route = |protocol| {
        post(
            async move |State(it): State<Arc<Ingest>>,
                        Extension(caller),
                        Query(parameters): Parameters,
                        request| {
                it.write(protocol, caller, parameters, request)
                    .await
                    .map(|()| StatusCode::NO_CONTENT)
            },
        )
    };
    let ingest = Ingest { service, auto_create, room: Room::new(), seats: Semaphore::new(SEATS) };
    let version = [("x-influxdb-version", concat!("streamgrid-", env!("CARGO_PKG_VERSION")))];
    Router::new()
        .route("/write", route(Protocol::Line))
        .route("/api/v2/write", route(Protocol::Line))
        .route("/api/v1/write", route(Protocol::RemoteWrite))
        .route("/ping", get((StatusCode::NO_CONTENT, version)))
        .with_state(Arc::new(ingest))
}

impl Ingest {
    async fn write(
        self: Arc<Self>,
        protocol: Protocol,
        caller: Caller,
        parameters: Vec<(String, String)>,
        request: Request,
    ) -> Result<(), Error> {
        // The body comes first, since a client that is still sending it would miss a refusal.
        let body = self.room.receive(protocol, request).await?;
        let writer = Writer::new(protocol, parameters, caller.address)?;
        let _seat = self.seats.acquire().await;
        let payload = Payload { bytes: blocking(|| body.unpack())?, protocol, writer: &writer };

        let mut outcome = Outcome::new(protocol);
        let mut shares = BTreeMap::new();
        let demands = blocking(|| payload.survey(self.auto_create))?;
        let mut cost = 0;
        for (name, demand) in &demands {
            match self.open(name, demand, &writer, &caller).await {
                Ok(producer) => {
                    cost += demand.cost(&producer.table);
                    shares.insert(name.as_str(), Share::new(producer, protocol));
                }
                Err(status) if is_final(&status) => outcome.refuse_table(demand, &status),
                Err(status) => return Err(unavailable(&status)),
            }
        }
        payload::check_cost(cost)?;
        blocking(|| payload.deal(&mut shares, &mut outcome))?;

        // Apart from the request, so that a client which hangs up leaves no half of it.
        let (shares, host) = (Vec::from_iter(shares.into_values()), self.service.host.clone());
        let storing = tokio::spawn(async move {
            for share in shares {
                share.store(&host, now(), &mut outcome).await.map_err(|it| unavailable(&it))?;
            }
            outcome.into_result()
        });
        storing.await.map_err(|error| Status::internal(error.to_string()))?
    }

    async fn open(
        &self,
        name: &str,
        demand: &Demand,
        writer: &Writer,
        caller: &Caller,
    ) -> Result<Opened, Status> {
        let host = &self.service.host;
        if self.auto_create {
            tables::provide(&self.service, name, demand, writer, caller).await?;
        }
        let mut open = OpenProducer { table: name.into(), ..OpenProducer::default() };
        let schema = caller.visible(host.schema()?);
        let table = schema.find(name).cloned().map_err(|unknown| match schema.is_part() {
            true => unknown.into(),
            false => {
                Status::not_found(format!("{unknown}\nhint: a server with --auto-create makes it"))
            }
        });
        let view = table.and_then(|table| writer.view(&table));
        open.name = writer.name(&host.name, caller.name(), view.as_deref().unwrap_or_default());
        open.view = view.inspect_err(|refusal| host.note_refusal(&open, refusal))?;
        // The writer will try again, and meanwhile the seat is free for those that need no registry.
        host.open_producer(open, caller, Duration::ZERO).await
    }
}

/// Whether the same request would be refused again.
fn is_final(status: &Status) -> bool {
    !matches!(
        status.code(),
        Code::Unavailable | Code::Internal | Code::Unknown | Code::DeadlineExceeded | Code::Aborted
    )
}

/// Not 429, after which Prometheus drops its samples unless it is told otherwise.
fn unavailable(status: &Status) -> Error {
    Error::new(StatusCode::SERVICE_UNAVAILABLE, status.message())
}

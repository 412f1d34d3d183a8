//! The HTTP routes, which share a port with gRPC.

mod console;
mod error;
mod export;
mod exposition;
mod gate;
mod guard;
mod ingest;
mod json;
mod metrics;
mod query;
mod subscribe;
mod vitals;

use std::sync::Arc;

use axum::{
    Form, Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use tokio::time::Instant;
use tokio_stream::StreamExt;
use tonic::Status;

use crate::{listener::FROZEN, service::Service};
use error::Error;
pub(crate) use gate::Gate;
pub(crate) use guard::Guard;
pub(crate) use subscribe::MAX_ID_BYTES;
pub(crate) use vitals::Vitals;

/// The parameters of a URL, or of a form that is posted.
use Form as Params;

/// What every answer says unless its route does: no other site may frame, embed or sniff it.
const HEADERS: [(&str, &str); 6] = [
    ("cache-control", "no-store"),
    ("content-security-policy", "default-src 'none'"),
    ("cross-origin-resource-policy", "same-origin"),
    // The guard knows this server's own pages by their `Referer`.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub(crate) fn of_node(service: Service, auto_create: bool) -> Router {
    Router::new()
        .merge(console::routes())
        .merge(export::routes())
        .merge(query::routes())
        .merge(subscribe::routes())
        .with_state(service.clone())
        .merge(ingest::routes(service, auto_create))
}

/// Adds what a registry serves too, and puts all the `routes`, gRPC's included, behind the `guard`
/// and then the `gate`.
pub(crate) fn finish(routes: Router, guard: Guard, gate: Gate, vitals: Arc<Vitals>) -> Router {
    routes
        .merge(vitals::routes().with_state(vitals.clone()))
        .fallback(unknown)
        .layer(middleware::from_fn_with_state(Arc::new(gate), gate::admit))
        .layer(middleware::from_fn_with_state(Arc::new(guard), guard::admit))
        .layer(middleware::from_fn_with_state(vitals, observe))
}

async fn unknown(request: Request) -> Response {
    if is_grpc(request.headers()) {
        return Status::unimplemented("").into_http::<Body>();
    }
    let message = format!(
        "there is no route {}; a registry serves only /healthz, /readyz and /metrics, and a node also \
         /, /export, /api/query, /api/subscribe, /write, /api/v2/write and /api/v1/write",
        request.uri().path()
    );
    Error::new(StatusCode::NOT_FOUND, message).into_response()
}

fn is_grpc(headers: &HeaderMap) -> bool {
    headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
}

/// Completes, counts and logs the answer to an HTTP request.
async fn observe(State(vitals): State<Arc<Vitals>>, request: Request, next: Next) -> Response {
    if is_grpc(request.headers()) {
        return next.run(request).await;
    }
    let (method, uri, began) = (request.method().clone(), request.uri().clone(), Instant::now());
    let request = request.map(|body| {
        let chunks = body.into_data_stream().timeout(FROZEN);
        Body::from_stream(
            chunks.map(|chunk| chunk.unwrap_or_else(|late| Err(axum::Error::new(late)))),
        )
    });
    let mut response = Error::reword(next.run(request).await, &method).await;
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    // Without the parameters, among which writers put their passwords.
    let (path, status, taken) = (uri.path(), response.status().as_u16(), began.elapsed());
    let is_news = vitals.count(path, status, taken);
    let (method, seconds) = (method.as_str(), taken.as_secs_f64());
    match response.extensions().get::<Error>().map(|error| error.message.as_str()) {
        Some(error) if is_news => tracing::warn!(method, path, status, error, "a request failed"),
        error => tracing::debug!(method, path, status, seconds, error, "a request was answered"),
    }
    response
}

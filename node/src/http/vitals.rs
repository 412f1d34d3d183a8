//! `/healthz`, `/readyz` and `/metrics`: how this process is.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{Router, extract::State, http::StatusCode, routing::get};
use parking_lot::Mutex;
use streamgrid_registry::Registry;
use tokio::time::Instant;

use super::{Error, metrics::metrics};
use crate::host::Host;

/// Requests are counted under these, so that made-up paths add no series.
const ROUTES: [&str; 12] = [
    "/",
    "/api/query",
    "/api/subscribe",
    "/api/v1/write",
    "/api/v2/write",
    "/console",
    "/export",
    "/healthz",
    "/metrics",
    "/ping",
    "/readyz",
    "/write",
];

/// How long one route's failures of one status stay out of the log after one was in it.
const QUIET: Duration = Duration::from_secs(10);

/// What a process runs, and what it has been asked.
#[derive(Debug, Default)]
pub(crate) struct Vitals {
    pub(super) host: Option<Arc<Host>>,
    pub(super) registry: Option<Registry>,
    serving: Mutex<bool>,
    /// By route and status.
    pub(super) requests: Mutex<BTreeMap<(&'static str, u16), Requests>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Requests {
    pub(super) count: u64,
    /// Until their answers began.
    pub(super) taken: Duration,
    logged: Option<Instant>,
}

pub(super) fn routes() -> Router<Arc<Vitals>> {
    let ready = async |State(vitals): State<Arc<Vitals>>| vitals.check_ready().map(|()| "ready\n");
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}

impl Vitals {
    pub(crate) fn new(host: Option<Arc<Host>>, registry: Option<Registry>) -> Self {
        Self { host, registry, ..Self::default() }
    }

    pub(crate) fn set_serving(&self, serving: bool) {
        *self.serving.lock() = serving;
    }

    /// Whether it can take on new producers and queries.
    pub(super) fn check_ready(&self) -> Result<(), Error> {
        if let Some(host) = &self.host {
            host.schema()?;
            if !host.outbox.is_attached() {
                return Err(host.registries.unreachable("established flows carry on").into());
            }
        }
        self.registry.iter().try_for_each(Registry::check_ready)?;
        match *self.serving.lock() {
            true => Ok(()),
            false => Err(Error::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the server is starting or stopping",
            )),
        }
    }

    /// Counts a request, and returns whether it is the first of its kind for a while.
    pub(super) fn count(&self, path: &str, status: u16, taken: Duration) -> bool {
        let path = if path.starts_with("/console/") { "/console" } else { path };
        let route = ROUTES.into_iter().find(|route| *route == path).unwrap_or("other");
        let mut requests = self.requests.lock();
        let requests = requests.entry((route, status)).or_default();
        requests.count += 1;
        requests.taken += taken;
        let is_news = requests.logged.is_none_or(|at| at.elapsed() >= QUIET);
        if is_news {
            requests.logged = Some(Instant::now());
        }
        is_news
    }
}

//! The layer that every call passes, be it gRPC or HTTP: who is calling, and may they?

mod bound;
mod credentials;
mod policy;

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use parking_lot::Mutex;
use streamgrid_access::{AUDIT, Caller, Keyring, Need, Refusal};
use streamgrid_registry::Registry;
use streamgrid_stream::now;
use tokio::time::{Instant, timeout};
use tonic::{Code, Status};

use super::{Error, is_grpc};
use crate::{listener::Origin, tenure};
use bound::bound;

/// For how long the body of a refused request is read. A client that is still sending misses the answer.
const DRAIN: Duration = Duration::from_secs(2);

/// So many refusals a second are logged. Each record counts those that were left out before it.
const LOGGED: u32 = 20;

#[derive(Debug)]
pub(crate) struct Gate {
    /// Absent without `--auth`.
    keyring: Option<Arc<Keyring>>,
    /// If it runs in this process, the keyring is its own.
    registry: Option<Registry>,
    has_tls: bool,
    log: Mutex<Ration>,
}

#[derive(Debug)]
struct Ration {
    since: Instant,
    used: u32,
    unlogged: u64,
}

pub(super) async fn admit(
    State(gate): State<Arc<Gate>>,
    mut request: Request,
    next: Next,
) -> Response {
    let grpc = is_grpc(request.headers());
    let refuse = |status: Status| match grpc {
        true => status.into_http::<Body>(),
        false => Error::from(status).into_response(),
    };
    let Some(need) = policy::need(request.uri().path()) else { return next.run(request).await };
    let caller = match gate.check(&request, need) {
        Ok(caller) => caller,
        Err(status) => {
            if !grpc {
                let body = request.into_body().into_data_stream();
                _ = timeout(DRAIN, body.all(async |chunk| chunk.is_ok())).await;
            }
            return refuse(status);
        }
    };
    request.extensions_mut().insert(caller.clone());
    // An admin who revokes the very token of the call is still to hear that it is done.
    if gate.keyring.is_none() || request.uri().path() == policy::REVOKE {
        return next.run(request).await;
    }
    let request = request.map(|body| bound(body, &caller, false));
    tokio::select! {
        biased;
        refusal = tenure::end(caller.tenure()) => refuse(refusal.into()),
        response = next.run(request) => response.map(|body| bound(body, &caller, grpc)),
    }
}

impl Gate {
    pub(crate) fn new(
        keyring: Option<Arc<Keyring>>,
        registry: Option<Registry>,
        has_tls: bool,
    ) -> Self {
        let log = Mutex::new(Ration { since: Instant::now(), used: 0, unlogged: 0 });
        Self { keyring, registry, has_tls, log }
    }

    fn check(&self, request: &Request, need: Need) -> Result<Caller, Status> {
        let origin = request.extensions().get::<Origin>();
        let address = origin.and_then(|it| it.address);
        let refused = |token: &str, status: &Status| {
            if status.code() != Code::Unavailable
                && let Some(unlogged) = self.log.lock().take()
            {
                // Without the parameters, among which writers put their tokens.
                let (path, why) = (format!("{:.200}", request.uri().path()), status.message());
                let from = address.map(tracing::field::display);
                tracing::warn!(target: AUDIT, token, from, path, why, unlogged, "a call was refused");
            }
        };
        let mut caller = self.identify(request, need).inspect_err(|it| refused("", it))?;
        caller.address = address;
        let lacks_certificate = self.has_tls && !origin.is_some_and(|it| it.is_certified);
        let verdict = match need {
            Need::Node if lacks_certificate => Err(Status::permission_denied(
                "permission denied: only a server with a certificate of this grid may call this",
            )),
            _ => caller.check(need),
        };
        verdict.inspect_err(|it| refused(caller.name(), it)).map(|()| caller)
    }

    fn identify(&self, request: &Request, need: Need) -> Result<Caller, Status> {
        let secret = credentials::find(request.headers(), request.uri());
        let Some(keyring) = &self.keyring else {
            // That node would ask its callers for tokens, in a grid where anyone can go round it.
            return match (need, secret) {
                (Need::Node, Some(_)) => Err(Status::unauthenticated(
                    "the node has a token, but this server runs without --auth",
                )),
                _ => Ok(Caller::UNCHECKED),
            };
        };
        // One on standby may be behind, and a node takes a refusal for final.
        let standby = self.registry.as_ref().and_then(|registry| registry.check_leading().err());
        self.registry.iter().for_each(|registry| registry.update(keyring));
        keyring.admit(secret, now()).map_err(|refusal| match (refusal, standby) {
            (Refusal::Unknown, Some(standby)) if need == Need::Node => standby,
            (refusal, _) => refusal.into(),
        })
    }
}

impl Ration {
    /// If a refusal may be logged now: how many have not been since the last.
    fn take(&mut self) -> Option<u64> {
        if self.since.elapsed() >= Duration::from_secs(1) {
            (self.since, self.used) = (Instant::now(), 0);
        }
        if self.used == LOGGED {
            self.unlogged += 1;
            return None;
        }
        self.used += 1;
        Some(std::mem::take(&mut self.unlogged))
    }
}

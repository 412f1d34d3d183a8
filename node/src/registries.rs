//! The registries, as this node reaches them.

use std::{
    future::poll_fn,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::{BoxFuture, FutureExt, select_all};
use streamgrid_proto::{
    Channel, Dialer, MAX_PEER_BYTES,
    peer::{registry_service_client::RegistryServiceClient, registry_service_server::SERVICE_NAME},
    transport_failure,
    v1::admin_service_client::AdminServiceClient,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};
use tonic::{
    Code, Status,
    body::Body,
    codegen::{Service, http::Request},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{StartError, address::PATIENCE};

/// How often each registry is asked whether it leads, while none does.
const ASKING: Duration = Duration::from_millis(200);

/// How long a search goes on before it says what it has found. A silent address has failed by then.
const SEARCH: Duration = Duration::from_secs(5);

/// The head start of a registry that says that it leads, over a server that does not say.
const DOUBT: Duration = Duration::from_secs(1);

/// For how long after the loss of a leader admins' calls wait for the next.
const FAILOVER: Duration = Duration::from_secs(10);

#[derive(Debug)]
struct Address {
    text: String,
    channel: Channel,
}

/// The addresses at which the leading registry may be. One is in use at a time.
#[derive(Debug)]
pub(crate) struct Registries {
    all: Vec<Address>,
    route: watch::Sender<Route>,
}

#[derive(Debug)]
struct Route {
    index: usize,
    channel: Channel,
    /// The session has broken, and another registry may take over by then.
    expected: Option<Instant>,
}

impl Registries {
    pub(crate) fn new(addresses: &[String], dialer: &Dialer) -> Result<Self, StartError> {
        let dial = |text: &String| {
            Ok(Address { text: text.clone(), channel: dialer.dial(text, PATIENCE)? })
        };
        let all = addresses.iter().map(dial).collect::<Result<Vec<_>, StartError>>()?;
        if all.is_empty() {
            return Err(StartError::Address(String::new()));
        }
        Ok(Self::of(all))
    }

    /// The one in this very process.
    pub(crate) fn own(text: String, channel: Channel) -> Self {
        Self::of(vec![Address { text, channel }])
    }

    fn of(all: Vec<Address>) -> Self {
        let route = Route { index: 0, channel: all[0].channel.clone(), expected: None };
        Self { all, route: watch::Sender::new(route) }
    }

    /// Turns to the registry that leads. All are asked at once, so one that hangs delays nothing.
    pub(crate) async fn find_leader(&self) -> Result<(), Status> {
        if self.all.len() == 1 {
            return Ok(());
        }
        let mut excuses = vec![String::from("no answer"); self.all.len()];
        let searches = self.all.iter().zip(&mut excuses);
        let searches = searches.map(|(address, excuse)| address.leads(excuse).boxed());
        let found = timeout(SEARCH, select_all(searches)).await.map(|((), index, _)| index);
        let Ok(index) = found else {
            let excuses = self.all.iter().zip(excuses);
            let excuses = excuses.map(|(address, excuse)| format!("{}: {excuse}", address.text));
            let excuses = Vec::from_iter(excuses).join("; ");
            return Err(Status::unavailable(format!("no registry leads ({excuses})")));
        };
        let channel = self.all[index].channel.clone();
        self.route.send_modify(|route| (route.index, route.channel) = (index, channel));
        Ok(())
    }

    /// Notes that a session has begun.
    pub(crate) fn attached(&self) {
        self.route.send_modify(|route| route.expected = None);
    }

    /// Notes that a session has broken.
    pub(crate) fn detached(&self) {
        let expected = (self.all.len() > 1).then(|| Instant::now() + FAILOVER);
        self.route.send_modify(|route| route.expected = expected);
    }

    pub(crate) fn client(&self) -> RegistryServiceClient<Channel> {
        RegistryServiceClient::new(self.route.borrow().channel.clone())
            .max_decoding_message_size(MAX_PEER_BYTES)
    }

    pub(crate) fn admin(&self) -> AdminServiceClient<ToLeader> {
        AdminServiceClient::new(ToLeader(self.route.subscribe()))
            .max_decoding_message_size(MAX_PEER_BYTES)
    }

    /// The registry's own refusals pass as they are; a failure to reach it names it.
    pub(crate) fn explain(&self, status: Status) -> Status {
        match transport_failure(&status) {
            Some(cause) => self.unreachable(&cause),
            None => Status::new(status.code(), status.message()),
        }
    }

    /// The same, for what the node asks in its own name while it serves a caller. That caller's token is
    /// not at fault, and its rows are not to be given up.
    pub(crate) fn explain_own(&self, status: Status) -> Status {
        match status.code() {
            Code::Unauthenticated => {
                self.unreachable(&format!("the node's token: {}", status.message()))
            }
            _ => self.explain(status),
        }
    }

    pub(crate) fn unreachable(&self, cause: &str) -> Status {
        Status::unavailable(format!("cannot reach the registry at {}: {cause}", self.address()))
    }

    /// The one in use.
    pub(crate) fn address(&self) -> &str {
        &self.all[self.route.borrow().index].text
    }
}

impl Address {
    /// Waits until a session is worth trying here, and meanwhile keeps the reason why not in `excuse`.
    async fn leads(&self, excuse: &mut String) {
        let mut health = HealthClient::new(self.channel.clone());
        loop {
            let answer = health.check(HealthCheckRequest { service: SERVICE_NAME.into() }).await;
            *excuse = match answer.map(|answer| answer.get_ref().status()) {
                Ok(ServingStatus::Serving) => return,
                Ok(_) => "on standby".into(),
                Err(status) => match transport_failure(&status) {
                    Some(cause) => cause,
                    // The session will show what it is, or what it has against this node.
                    None => return sleep(DOUBT).await,
                },
            };
            sleep(ASKING).await;
        }
    }
}

/// A channel whose calls wait out a failover. None is sent twice, since one that a dying leader has taken
/// may have had its effect.
#[derive(Clone, Debug)]
pub(crate) struct ToLeader(watch::Receiver<Route>);

impl Service<Request<Body>> for ToLeader {
    type Response = <Channel as Service<Request<Body>>>::Response;
    type Error = <Channel as Service<Request<Body>>>::Error;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let mut route = self.0.clone();
        Box::pin(async move {
            let expected = route.borrow().expected;
            if let Some(deadline) = expected {
                _ = timeout_at(deadline, route.wait_for(|route| route.expected.is_none())).await;
            }
            let mut channel = route.borrow().channel.clone();
            poll_fn(|context| Service::<Request<Body>>::poll_ready(&mut channel, context)).await?;
            channel.call(request).await
        })
    }
}

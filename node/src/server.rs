//! Starting and stopping a process's servers.

mod admin_token;
mod catalog;
mod config;
mod starting;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::OptionFuture};
use streamgrid_access::Keyring;
use streamgrid_registry::Registry;
use tokio::{sync::watch, task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{
    StartError,
    data::DataDir,
    host::Host,
    http::{Gate, Vitals},
    registries::Registries,
};
pub use admin_token::AdminToken;
pub use catalog::{CatalogPlace, RegistryConfig};
pub use config::{NodeConfig, Security};
use starting::Starting;

/// How long a stopping node waits for subscribers to read what it holds.
const DRAIN: Duration = Duration::from_secs(3);

/// How long a stopping server then waits for its connections to close.
const LINGER: Duration = Duration::from_secs(1);

/// A registry, a node or both, running on the current runtime. Dropping it stops it abruptly.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    host: Option<Arc<Host>>,
    health: HealthReporter,
    vitals: Arc<Vitals>,
    services: Vec<&'static str>,
    stop: CancellationToken,
    tasks: JoinSet<()>,
    ousted: watch::Sender<Option<String>>,
    /// Its registry, if that asks for no tokens and has not been told to ignore any.
    unguarded: Option<Registry>,
    data: Option<DataDir>,
}

impl Server {
    /// Starts a node, and waits until one of the `registries` has taken it in.
    pub async fn node(config: NodeConfig, registries: Vec<String>) -> Result<Self, StartError> {
        let NodeConfig { listen, data, security, .. } = &config;
        let mut starting = Starting::listen(listen, data.as_deref(), security.clone()).await?;
        let registries = Registries::new(&registries, &starting.dialer())?;
        starting.add_node(config, registries)?;
        starting.serve().await
    }

    /// Starts a registry and a node on one port.
    pub async fn up(config: NodeConfig) -> Result<Self, StartError> {
        let NodeConfig { listen, data, security, .. } = &config;
        let mut starting = Starting::listen(listen, data.as_deref(), security.clone()).await?;
        let registry = catalog::embedded(starting.server.data.as_ref())?;
        starting.add_registry(&registry);
        starting.security.token = security.auth.as_ref().map(|_| registry.own_node_token());
        let channel = starting.listener.own_channel(&starting.dialer())?;
        let registries = Registries::own(starting.server.address.to_string(), channel);
        starting.add_node(config, registries)?;
        starting.serve().await
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Waits for a reason that it must not go on: another node has taken its name, the registry no longer
    /// takes its token, or it is a registry without `--auth` whose catalog has got tokens.
    pub async fn ousted(&self) -> StartError {
        let mut ousted = self.ousted.subscribe();
        tokio::select! {
            Ok(reason) = ousted.wait_for(Option::is_some) => {
                StartError::Refused(reason.clone().unwrap_or_default())
            }
            Some(()) = OptionFuture::from(self.unguarded.as_ref().map(Registry::await_tokens)) => {
                StartError::Unguarded
            }
        }
    }

    /// Takes no more rows, lets subscribers read those it holds, gives up its lease, and stops.
    pub async fn shutdown(mut self) {
        tracing::info!("stopping");
        self.set_health(ServingStatus::NotServing).await;
        if let Some(host) = &self.host {
            if timeout(DRAIN, host.drain()).await.is_err() {
                tracing::warn!(
                    "some subscribers are still behind after {DRAIN:?}; stopping anyway"
                );
            }
            host.close();
            _ = timeout(LINGER, host.outbox.detached()).await;
        }
        self.stop.cancel();
        _ = timeout(LINGER, async { while self.tasks.join_next().await.is_some() {} }).await;
    }

    /// A registry asks its own catalog about tokens, and a node the last list that it was sent.
    async fn open_gate(
        &mut self,
        security: Security,
        registry: Option<&Registry>,
    ) -> Result<Gate, StartError> {
        let (asks, has_tls) = (security.asks_for_tokens(), security.tls.is_some());
        let Some((admin, registry)) = security.auth.zip(registry.cloned()) else {
            self.unguarded = registry.filter(|_| !security.insecure).cloned();
            if self.unguarded.as_ref().is_some_and(Registry::has_tokens) {
                return Err(StartError::Unguarded);
            }
            let keyring =
                self.host.as_ref().map(|host| host.peers.keyring.clone()).unwrap_or_default();
            return Ok(Gate::new(asks.then_some(keyring), None, has_tls));
        };
        let provide =
            admin.provide(registry.clone(), self.data.as_ref().map(DataDir::path)).await?;
        let keyring = Arc::<Keyring>::default();
        let gate = Gate::new(Some(keyring.clone()), Some(registry.clone()), has_tls);
        let upkeep = async move { tokio::join!(provide, registry.keep_updated(&keyring)) };
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(upkeep).map(drop));
        Ok(gate)
    }

    async fn set_health(&self, status: ServingStatus) {
        self.vitals.set_serving(status == ServingStatus::Serving);
        for service in &self.services {
            self.health.set_service_status(service, status).await;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.cancel();
        if let Some(host) = &self.host {
            host.stop();
        }
    }
}

//! How a server opens its registry, and how a catalog is reached without one.

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use streamgrid_proto::peer::registry_service_server::SERVICE_NAME;
use streamgrid_registry::{EtcdConfig, Export, Registry, Storage};
use tonic_health::{ServingStatus, server::HealthReporter};

use super::{Security, Server, Starting};
use crate::{StartError, data::DataDir};

/// How a registry is started.
#[derive(Clone, Debug)]
pub struct RegistryConfig {
    /// `HOST:PORT`. Port 0 picks a free one.
    pub listen: String,
    /// The data directory. Without one or `etcd`, the catalog is kept in memory.
    pub data: Option<PathBuf>,
    /// Keeps the catalog there instead, where other registries may share it.
    pub etcd: Option<EtcdConfig>,
    /// As [a node's](super::NodeConfig::allowed_hosts).
    pub allowed_hosts: Vec<String>,
    /// Who may use it.
    pub security: Security,
}

/// A registry on a free port of the loopback interface, which keeps its catalog in memory.
impl Default for RegistryConfig {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:0".into(),
            data: None,
            etcd: None,
            allowed_hosts: Vec::new(),
            security: Security::default(),
        }
    }
}

impl RegistryConfig {
    /// Refuses a way of using etcd that would do harm.
    pub fn check(&self) -> Result<(), StartError> {
        let exposed = self.etcd.as_ref().and_then(EtcdConfig::exposed);
        if let Some(member) = exposed.filter(|_| !self.security.insecure) {
            return Err(StartError::Etcd(io::Error::other(format!(
                "whoever is on the way to {member} could take over the grid; use https://, or give --insecure"
            ))));
        }
        // Nodes would join a grid with no tables, and end their producers.
        let passed_over = self.data.clone().filter(|data| self.etcd.is_some() && has_catalog(data));
        let Some(path) = passed_over else { return Ok(()) };
        let cause = io::Error::other(
            "it holds a catalog, which --etcd would leave out; move that with `streamgrid catalog \
             export` and `import` and then remove catalog.redb, or give another --data",
        );
        Err(StartError::Data { path, cause })
    }
}

impl Server {
    /// Starts a registry. One that uses etcd begins on standby.
    pub async fn registry(config: RegistryConfig) -> Result<Self, StartError> {
        config.check()?;
        let RegistryConfig { listen, mut data, etcd, allowed_hosts, mut security } = config;
        // With etcd, the directory is at most for the admin's token, and need not be locked or even made.
        if let Some((data, admin)) = data.take_if(|_| etcd.is_some()).zip(security.auth.as_mut()) {
            admin.file.get_or_insert_with(|| data.join("admin.token"));
        }
        let mut starting = Starting::listen(&listen, data.as_deref(), security).await?;
        allowed_hosts.iter().for_each(|name| starting.guard.allow(name));
        let server = &mut starting.server;
        let registry = match &etcd {
            Some(etcd) => {
                Registry::replicated(etcd, own_name(server.address)).map_err(StartError::Etcd)?
            }
            None => embedded(server.data.as_ref())?,
        };
        server.health.set_service_status(SERVICE_NAME, ServingStatus::NotServing).await;
        let announce = announce_terms(registry.clone(), server.health.clone());
        let announce = server.stop.clone().run_until_cancelled_owned(announce);
        server.tasks.spawn(async { _ = announce.await });
        starting.add_registry(&registry);
        starting.add_admin(registry);
        starting.serve().await
    }
}

/// The registry whose catalog is in the data directory, or else in memory.
pub(super) fn embedded(data: Option<&DataDir>) -> Result<Registry, StartError> {
    let Some(data) = data else { return Ok(Registry::default()) };
    Registry::open(Some(&data.catalog())).map_err(|cause| data.error(cause))
}

/// It only has to tell people which machine is meant.
fn own_name(address: SocketAddr) -> String {
    match sysinfo::System::host_name().ok().filter(|_| address.ip().is_unspecified()) {
        Some(host) => format!("{host}:{}", address.port()),
        None => address.to_string(),
    }
}

/// Nodes find the leader by the health of its `RegistryService`.
async fn announce_terms(registry: Registry, health: HealthReporter) {
    loop {
        registry.leading().await;
        health.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
        registry.not_leading().await;
        health.set_service_status(SERVICE_NAME, ServingStatus::NotServing).await;
    }
}

/// It does not open the directory, which would make it one.
fn has_catalog(data: &Path) -> bool {
    data.join("catalog.redb").exists()
}

/// Where a catalog is exported from, or imported into.
#[derive(Clone, Debug)]
pub enum CatalogPlace {
    /// A data directory, which no server may be using.
    Data(PathBuf),
    /// A prefix in etcd.
    Etcd(EtcdConfig),
}

impl CatalogPlace {
    /// As [`Storage::export`].
    pub async fn export(&self) -> io::Result<Vec<u8>> {
        match self {
            Self::Data(path) if path.try_exists()? && has_catalog(path) => {
                Storage::File(&lock(path)?.catalog()).export().await
            }
            Self::Data(_) => Err(io::Error::new(io::ErrorKind::NotFound, "there is no catalog")),
            Self::Etcd(config) => Storage::Etcd(config).export().await,
        }
    }

    /// As [`Storage::import`].
    pub async fn import(&self, export: &Export) -> io::Result<()> {
        match self {
            Self::Data(path) => Storage::File(&lock(path)?.catalog()).import(export).await,
            Self::Etcd(config) => Storage::Etcd(config).import(export).await,
        }
    }
}

fn lock(data: &Path) -> io::Result<DataDir> {
    DataDir::open(data).map_err(|error| match error {
        StartError::Data { cause, .. } => cause,
        StartError::Locked(_) => {
            io::Error::new(io::ErrorKind::ResourceBusy, "it is in use; stop its server first")
        }
        error => io::Error::other(error),
    })
}

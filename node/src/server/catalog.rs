//! How a server opens its registry.

use std::path::PathBuf;

use streamgrid_registry::Registry;

use super::{Security, Server, Starting};
use crate::{StartError, data::DataDir};

/// How a registry is started.
#[derive(Clone, Debug)]
pub struct RegistryConfig {
    /// `HOST:PORT`. Port 0 picks a free one.
    pub listen: String,
    /// The data directory. Without one, the catalog is kept in memory.
    pub data: Option<PathBuf>,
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
            allowed_hosts: Vec::new(),
            security: Security::default(),
        }
    }
}

impl Server {
    /// Starts a registry.
    pub async fn registry(config: RegistryConfig) -> Result<Self, StartError> {
        let RegistryConfig { listen, data, allowed_hosts, security } = config;
        let mut starting = Starting::listen(&listen, data.as_deref(), security).await?;
        allowed_hosts.iter().for_each(|name| starting.guard.allow(name));
        let registry = embedded(starting.server.data.as_ref())?;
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

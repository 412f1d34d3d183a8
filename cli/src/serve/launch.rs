//! A server that is about to start, and what can be known of it before it does.

use std::{io, net::ToSocketAddrs, path::Path, time::Duration};

use rustix::fs::{Access, AtFlags, CWD, accessat};
use streamgrid_node::{NodeConfig, RegistryConfig, Server, StartError};
use streamgrid_proto::endpoint;

/// A server's whole configuration, with its certificates and tokens read.
pub(super) enum Launch {
    Up(NodeConfig),
    Registry(RegistryConfig),
    Node { config: NodeConfig, registries: Vec<String> },
}

impl Launch {
    /// Binds, creates and joins nothing, so it can be asked while the server runs.
    pub(super) fn check(&self) -> Result<(), StartError> {
        let (listen, data, security) = match self {
            Self::Up(it) | Self::Node { config: it, .. } => (&it.listen, &it.data, &it.security),
            Self::Registry(it) => (&it.listen, &it.data, &it.security),
        };
        let mut data = data.as_ref();
        if let Self::Registry(config) = self {
            config.check()?;
            // With etcd, the directory is at most for the admin's token.
            let has_token = security.auth.as_ref().is_some_and(|admin| admin.file.is_none());
            data = data.filter(|_| config.etcd.is_none() || has_token);
        }
        if let Some(path) = data {
            check_directory(path)
                .map_err(|cause| StartError::Data { path: path.clone(), cause })?;
        }
        if let Self::Node { registries, .. } = self {
            registries.iter().try_for_each(|it| check_address(it))?;
        }
        let unusable = |cause| StartError::Listen { address: listen.clone(), cause };
        for socket in listen.to_socket_addrs().map_err(unusable)? {
            if let Self::Up(config) | Self::Node { config, .. } = self {
                config.check_reachable(socket)?;
            }
            security.check(socket)?;
        }
        Ok(())
    }

    pub(super) async fn start(self) -> Result<Server, StartError> {
        match self {
            Self::Up(config) => Server::up(config).await,
            Self::Registry(config) => Server::registry(config).await,
            Self::Node { config, registries } => Server::node(config, registries).await,
        }
    }
}

/// Whether the directory can be written, or else made.
fn check_directory(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let nearest = path.ancestors().find(|it| it.exists()).unwrap_or(&path);
    if !nearest.is_dir() {
        return Err(io::Error::other(format!("{} is not a directory", nearest.display())));
    }
    Ok(accessat(CWD, nearest, Access::WRITE_OK | Access::EXEC_OK, AtFlags::EACCESS)?)
}

fn check_address(address: &str) -> Result<(), StartError> {
    endpoint(address, Duration::ZERO)?;
    Ok(())
}

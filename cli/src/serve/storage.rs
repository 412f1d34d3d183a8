//! Where a server keeps what it stores.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use streamgrid_node::RegistryConfig;

use crate::etcd::EtcdOptions;

#[derive(Debug, Args)]
pub(super) struct Storage {
    /// The data directory, which no other server may use
    #[arg(long, value_name = "DIR", default_value = "./streamgrid-data")]
    data: PathBuf,
    /// Keep everything in memory instead, and lose it on exit
    #[arg(long, conflicts_with = "data")]
    memory: bool,
}

/// The same, for a registry.
#[derive(Debug, Args)]
#[command(mut_arg("memory", |memory| memory.conflicts_with("etcd")))]
pub(super) struct CatalogStorage {
    #[command(flatten)]
    local: Storage,
    #[command(flatten)]
    etcd: EtcdOptions,
}

impl Storage {
    pub(super) fn directory(self) -> Option<PathBuf> {
        (!self.memory).then_some(self.data)
    }
}

impl CatalogStorage {
    /// Sets what concerns storage.
    pub(super) fn into_config(self) -> Result<RegistryConfig> {
        let (data, etcd) = (self.local.directory(), self.etcd.config()?);
        Ok(RegistryConfig { data, etcd, ..RegistryConfig::default() })
    }
}

//! The options that say where etcd is.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use streamgrid_proto::tls::Files;
use streamgrid_registry::EtcdConfig;

#[derive(Debug, Args)]
pub(crate) struct EtcdOptions {
    /// The members of the etcd cluster that holds the catalog, such as https://etcd1:2379
    #[arg(long, value_name = "URL,…", value_delimiter = ',')]
    etcd: Vec<String>,
    /// What this grid's keys in etcd begin with [default: /streamgrid]
    #[arg(long, value_name = "PATH", requires = "etcd")]
    etcd_prefix: Option<String>,
    /// The certificate authorities of etcd's members, in PEM [default: the system's]
    #[arg(long, value_name = "FILE", requires = "etcd")]
    etcd_ca: Option<PathBuf>,
    /// The certificate to show to etcd, in PEM
    #[arg(long, value_name = "FILE", requires = "etcd", requires = "etcd_key")]
    etcd_cert: Option<PathBuf>,
    /// That certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
}

impl EtcdOptions {
    pub(crate) fn config(&self) -> Result<Option<EtcdConfig>> {
        if self.etcd.is_empty() {
            return Ok(None);
        }
        let identity = self.etcd_cert.clone().zip(self.etcd_key.clone());
        let files = Files { ca: self.etcd_ca.clone(), identity };
        let prefix = self.etcd_prefix.as_deref().unwrap_or("/streamgrid");
        Ok(Some(EtcdConfig::new(&self.etcd, prefix, files)?))
    }
}

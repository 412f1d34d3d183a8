//! Who may use a server.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use streamgrid_node::Security;
use streamgrid_proto::{
    Secret,
    tls::{Files, Tls},
};

use crate::server::Server;

/// For `up` and `registry`.
#[derive(Debug, Args)]
pub(super) struct RegistrySecurity {
    #[command(flatten)]
    options: SecurityOptions,
}

#[derive(Debug, Args)]
pub(super) struct NodeSecurity {
    #[command(flatten)]
    options: SecurityOptions,
}

#[derive(Debug, Args)]
struct SecurityOptions {
    /// This server's certificate and its chain, in PEM. With --tls-key and --tls-ca, it puts TLS on
    /// every connection. The files are read again when they change
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Listen beyond loopback though TLS or --auth is off
    #[arg(long)]
    insecure: bool,
}

impl RegistrySecurity {
    pub(super) fn into_config(self, common: &Server) -> Result<Security> {
        self.options.into_config(common)
    }
}

impl NodeSecurity {
    pub(super) fn into_config(self, common: &Server) -> Result<Security> {
        let malformed = "the token is not one word of ASCII";
        let token = common.token()?.map(|it| Secret::new(&it).context(malformed)).transpose()?;
        Ok(Security { token, ..self.options.into_config(common)? })
    }
}

impl SecurityOptions {
    fn into_config(self, common: &Server) -> Result<Security> {
        let tls = match (self.tls_cert, self.tls_key, common.tls_ca.clone()) {
            (None, None, None) => None,
            (Some(chain), Some(key), ca @ Some(_)) => {
                Some(Tls::load(Files { ca, identity: Some((chain, key)) })?)
            }
            _ => bail!("TLS takes all of --tls-cert, --tls-key and --tls-ca"),
        };
        Ok(Security { tls, insecure: self.insecure, ..Security::default() })
    }
}

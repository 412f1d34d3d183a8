//! Who may use a server.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use streamgrid_node::{AdminToken, Security};
use streamgrid_proto::{
    Secret,
    tls::{Files, Tls},
};

use crate::server::Server;

/// For `up` and `registry`.
#[derive(Debug, Args)]
pub(super) struct RegistrySecurity {
    /// Ask every call for a token. The first start writes the admin's
    #[arg(long)]
    auth: bool,
    /// Where the admin's token is written, or read if the file is there [default: admin.token in the data
    /// directory]
    #[arg(long, value_name = "FILE", requires = "auth")]
    admin_token_file: Option<PathBuf>,
    /// Take the token `admin` from that file even if the grid has tokens, as when it is lost
    #[arg(long, requires = "auth")]
    reset_admin_token: bool,
    #[command(flatten)]
    options: SecurityOptions,
}

#[derive(Debug, Args)]
pub(super) struct NodeSecurity {
    /// Refuse to start without a token of the node's own. A node that has one asks every call for a token
    #[arg(long)]
    auth: bool,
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
    /// Do without TLS or --auth where they are called for: beyond loopback, or in a grid that has tokens
    #[arg(long)]
    insecure: bool,
}

impl RegistrySecurity {
    pub(super) fn into_config(self, common: &Server) -> Result<Security> {
        if let Some(file) = &self.admin_token_file {
            AdminToken::read(file)?;
        }
        let admin = AdminToken { file: self.admin_token_file, reset: self.reset_admin_token };
        Ok(Security { auth: self.auth.then_some(admin), ..self.options.into_config(common)? })
    }
}

impl NodeSecurity {
    pub(super) fn into_config(self, common: &Server) -> Result<Security> {
        let malformed = "the token is empty, or is not one word of ASCII";
        let token = common.token()?.map(|it| Secret::new(&it).context(malformed)).transpose()?;
        if self.auth && token.is_none() {
            bail!(
                "with --auth, a node needs a token in STREAMGRID_TOKEN or --token-file; make one with `streamgrid token create NAME --node`"
            );
        }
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

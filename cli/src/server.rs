//! The node that a client talks to, and what it shows there.

use std::{
    env, fmt, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;
use streamgrid_client::Client;

pub(crate) const DEFAULT_NODE: &str = "127.0.0.1:7654";

/// A token has no option of its own, since anyone on the machine can read a command line.
const TOKEN: &str = "STREAMGRID_TOKEN";

/// These go anywhere on a line. Servers take the last two too.
#[derive(Clone, Debug, Args)]
#[group(id = "connection")]
#[command(next_display_order = 100)]
pub(crate) struct Server {
    /// The address of any node; with https:// in front, over TLS
    #[arg(id = "server", long, global = true, value_name = "ADDR")]
    #[arg(env = "STREAMGRID_SERVER", default_value = DEFAULT_NODE)]
    pub(crate) address: String,
    /// A file with the token to show, in place of STREAMGRID_TOKEN
    #[arg(long, global = true, value_name = "FILE", env = "STREAMGRID_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// Use TLS, and trust the certificate authorities in this PEM file
    #[arg(long, global = true, value_name = "FILE", env = "STREAMGRID_TLS_CA")]
    pub(crate) tls_ca: Option<PathBuf>,
}

impl Server {
    pub(crate) async fn connect(&self) -> Result<Client> {
        let mut client = Client::builder(&self.address);
        if let Some(token) = self.token()? {
            client = client.token(token);
        }
        if let Some(file) = &self.tls_ca {
            client = client.tls_ca(file);
        }
        Ok(client.connect().await?)
    }

    pub(crate) fn token(&self) -> Result<Option<String>> {
        let read = |file: &Path| {
            fs::read_to_string(file)
                .with_context(|| format!("cannot read the token in {}", file.display()))
        };
        let from_file = self.token_file.as_deref().map(read).transpose()?;
        Ok(from_file.or_else(|| env::var(TOKEN).ok().filter(|token| !token.is_empty())))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address)
    }
}

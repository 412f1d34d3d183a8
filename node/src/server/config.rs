//! How a node is started, and who may use a server.

use std::{net::SocketAddr, path::PathBuf};

use streamgrid_engine::{Allowance, Techniques};
use streamgrid_model::Functions;
use streamgrid_proto::{Secret, tls::Tls};
use sysinfo::System;

use super::AdminToken;
use crate::{StartError, address};

/// How a node is started.
#[derive(Clone, Debug)]
pub struct NodeConfig {
    /// Unique in the grid. By default, the one in the data directory, or else the advertised address.
    pub name: Option<String>,
    /// `HOST:PORT`. Port 0 picks a free one.
    pub listen: String,
    /// Where other nodes reach this one. By default, where it listens.
    pub advertise: Option<String>,
    /// The data directory. Without one, everything is kept in memory.
    pub data: Option<PathBuf>,
    /// What the queries that this node runs can call, besides the built-in functions.
    pub functions: Functions,
    /// The most bytes that one query or subscription may hold. One that needs more fails.
    pub query_memory: usize,
    /// The most bytes that all of them may hold together. By default, half the memory of the machine or
    /// container, and at least `query_memory`.
    pub memory_budget: Option<usize>,
    /// The most subscriptions that it runs. A join counts once for each scan.
    pub max_subscriptions: usize,
    /// The ways in which it saves work.
    pub techniques: Techniques,
    /// The names under which it answers HTTP, besides IP addresses, `localhost`, and those in `listen`
    /// and `advertise`.
    pub allowed_hosts: Vec<String>,
    /// Whether writes over HTTP create the tables and columns that they need.
    pub auto_create: bool,
    /// Who may use it.
    pub security: Security,
}

impl NodeConfig {
    /// Whether other nodes will have an address to dial, if it listens on this one.
    pub fn check_reachable(&self, listening: SocketAddr) -> Result<(), StartError> {
        address::advertised(self.advertise.clone(), listening).map(drop)
    }

    pub(crate) fn allowance(&self) -> Allowance {
        let usual = || memory_of_machine().map_or(usize::MAX, |all| self.query_memory.max(all / 2));
        Allowance::shared(self.memory_budget.unwrap_or_else(usual), self.query_memory)
    }
}

/// Or that of the container, if the system tells.
fn memory_of_machine() -> Option<usize> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let bytes = system.cgroup_limits().map_or(system.total_memory(), |it| it.total_memory);
    usize::try_from(bytes).ok().filter(|&bytes| bytes > 0)
}

/// A node on a free port of the loopback interface, which keeps everything in memory.
impl Default for NodeConfig {
    fn default() -> Self {
        Self {
            name: None,
            listen: "127.0.0.1:0".into(),
            advertise: None,
            data: None,
            functions: Functions::default(),
            query_memory: 512 << 20,
            memory_budget: None,
            max_subscriptions: 16_384,
            techniques: Techniques::default(),
            allowed_hosts: Vec::new(),
            auto_create: false,
            security: Security::default(),
        }
    }
}

/// Who may use a server. By default: anyone, on this machine only.
#[derive(Clone, Debug, Default)]
pub struct Security {
    /// For every connection, in and out. It must have a certificate, which other servers ask for too.
    pub tls: Option<Tls>,
    /// For a registry: makes it, and the grid, ask every call for a token.
    pub auth: Option<AdminToken>,
    /// For a node that joins such a registry: its own token, which it shows there and to other nodes.
    pub token: Option<Secret>,
    /// Lets it listen beyond loopback without TLS, or without tokens.
    pub insecure: bool,
}

impl Security {
    /// Refuses to let other machines in at `address`, unless that is safe or meant.
    pub fn check(&self, address: SocketAddr) -> Result<(), StartError> {
        let is_safe = self.tls.is_some() && self.asks_for_tokens();
        let is_fine = is_safe || self.insecure || address.ip().to_canonical().is_loopback();
        is_fine.then_some(()).ok_or(StartError::Exposed(address))
    }

    pub(super) fn asks_for_tokens(&self) -> bool {
        self.auth.is_some() || self.token.is_some()
    }
}

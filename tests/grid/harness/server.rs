//! Servers, and the commands that are aimed at them.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicU8, Ordering},
};

use serde::Deserialize;
use tempfile::TempDir;

use super::{Process, Signal, Source, Topology, process::Output};

/// A registry and three nodes, `n1` to `n3`.
pub(crate) struct Grid {
    pub(crate) nodes: [Server; 3],
    pub(crate) registry: Server,
}

/// A process that is ready to serve.
pub(crate) struct Server {
    pub(crate) process: Process,
    pub(crate) address: String,
    /// Its command, but for `--listen`.
    args: Vec<String>,
    /// Its working directory, which outlives a restart.
    home: TempDir,
}

/// How a query would read its table.
#[derive(Debug, Deserialize)]
pub(crate) struct Scan {
    pub(crate) classes: Vec<Vec<String>>,
    pub(crate) sources: Vec<Source>,
}

impl Grid {
    /// A grid with the table that `create` defines.
    pub(crate) fn start(create: &str) -> Self {
        let registry = Server::registry();
        let nodes = ["n1", "n2", "n3"].map(|name| Server::node(name, &registry));
        nodes[0].sql(create);
        Self { nodes, registry }
    }
}

impl Server {
    pub(crate) fn up() -> Self {
        Self::start(&["up"])
    }

    pub(crate) fn registry() -> Self {
        Self::start(&["registry"])
    }

    pub(crate) fn node(name: &str, registry: &Self) -> Self {
        Self::start(&["node", "--name", name, "--registry", &registry.address])
    }

    /// Starts a server on a free port, with a data directory of its own unless it has `--memory`.
    pub(crate) fn start(args: &[&str]) -> Self {
        Self::start_in(tempfile::tempdir().unwrap(), args)
    }

    /// The same, in a working directory that the caller has prepared.
    pub(crate) fn start_in(home: TempDir, args: &[&str]) -> Self {
        let args = Vec::from_iter(args.iter().map(ToString::to_string));
        let (process, address) = listen(&args, &own_address(), home.path());
        Self { process, address, args, home }
    }

    /// Its data directory.
    pub(crate) fn data(&self) -> PathBuf {
        self.home.path().join("streamgrid-data")
    }

    /// Sends it a signal, and waits for it to end.
    pub(crate) fn stop(&mut self, signal: Signal) {
        self.process.signal(signal);
        let status = self.process.wait();
        assert!(signal != Signal::TERM || status.success(), "it ended with {status}");
    }

    /// Starts it again after [`Self::stop`], with the same address and data directory.
    pub(crate) fn start_again(&mut self) {
        self.process = listen(&self.args, &self.address, self.home.path()).0;
    }

    pub(crate) fn restart(&mut self, signal: Signal) {
        self.stop(signal);
        self.start_again();
    }

    /// Stops it, and starts it again with more arguments.
    pub(crate) fn restart_with(&mut self, args: &[&str]) {
        self.args.extend(args.iter().map(ToString::to_string));
        self.restart(Signal::TERM);
    }

    /// Starts a client of this server.
    pub(crate) fn client(&self, args: &[&str]) -> Process {
        Process::start(&[args, &["--server", &self.address]].concat())
    }

    #[track_caller]
    pub(crate) fn sql(&self, statement: &str) -> Output {
        self.client(&["sql", statement]).exits(0)
    }

    /// Starts a producer that reads CSV from what is written to it.
    pub(crate) fn publish(&self, table: &str, name: &str, view: &str) -> Process {
        self.client(&["publish", table, "--name", name, "--view", view])
    }

    /// Publishes some CSV, all of which must be acknowledged.
    #[track_caller]
    pub(crate) fn publish_all(&self, table: &str, name: &str, view: &str, csv: &str) {
        let producer = self.publish(table, name, view);
        producer.write(csv);
        producer.exits(0);
    }

    /// Starts a consumer, and waits until no row can pass it by.
    #[track_caller]
    pub(crate) fn subscribe(&self, query: &str, from: &str) -> Process {
        let mut consumer = self.client(&["subscribe", query, "--from", from]);
        consumer.await_stderr(&["subscribed"]);
        consumer
    }

    #[track_caller]
    pub(crate) fn add_republisher(&self, name: &str, query: &str, node: &str) {
        self.client(&["republisher", "add", name, query, "--on", node]).exits(0);
    }

    #[track_caller]
    pub(crate) fn remove_republisher(&self, name: &str) {
        self.client(&["republisher", "remove", name]).exits(0);
    }

    pub(crate) fn topology(&self) -> Topology {
        let mut topology: Topology =
            self.client(&["topology", "--counters", "--format", "json"]).exits(0).json();
        let shared = topology.consumers.extract_if(.., |it| it.name.starts_with("shared-"));
        topology.shared_legs = shared.collect();
        topology
    }

    pub(crate) fn explain(&self, query: &str) -> Scan {
        #[derive(Deserialize)]
        struct Explanation {
            scans: [Scan; 1],
        }
        let Explanation { scans: [scan] } =
            self.client(&["explain", query, "--format", "json"]).exits(0).json();
        scan
    }
}

/// Any port of a loopback address that other servers are not using, so that it is still free at a
/// restart. Only Linux has more than one such address.
fn own_address() -> String {
    static SERVERS: AtomicU8 = AtomicU8::new(0);
    if !cfg!(target_os = "linux") {
        return "127.0.0.1:0".into();
    }
    format!("{}:0", loopback(SERVERS.fetch_add(1, Ordering::Relaxed)))
}

pub(super) fn loopback(server: u8) -> String {
    format!("127.{}.{server}.1", std::process::id() % 250 + 1)
}

fn listen(args: &[String], address: &str, home: &Path) -> (Process, String) {
    let args = Vec::from_iter(args.iter().map(String::as_str).chain(["--listen", address]));
    let mut process = Process::start_in(Some(home), &args);
    let line = process.await_stdout(&["listening on "]);
    (process, line.strip_prefix("listening on ").unwrap().to_owned())
}

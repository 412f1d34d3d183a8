//! Servers, and the commands that are aimed at them.

use serde::Deserialize;

use super::{Process, Source, Topology, process::Output};

const ANY_PORT: &str = "127.0.0.1:0";

/// A registry and three nodes, `n1` to `n3`.
pub(crate) struct Grid {
    pub(crate) nodes: [Server; 3],
    pub(crate) registry: Server,
}

/// A process that is ready to serve.
pub(crate) struct Server {
    pub(crate) process: Process,
    pub(crate) address: String,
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
        Self::start(&["up", "--memory", "--listen", ANY_PORT])
    }

    pub(crate) fn registry() -> Self {
        Self::start(&["registry", "--listen", ANY_PORT])
    }

    pub(crate) fn node(name: &str, registry: &Self) -> Self {
        Self::start(&[
            "node",
            "--memory",
            "--listen",
            ANY_PORT,
            "--name",
            name,
            "--registry",
            &registry.address,
        ])
    }

    fn start(args: &[&str]) -> Self {
        let mut process = Process::start(args);
        let line = process.await_stdout(&["listening on "]);
        Self { address: line.strip_prefix("listening on ").unwrap().to_owned(), process }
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
        self.client(&["topology", "--counters", "--format", "json"]).exits(0).json()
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

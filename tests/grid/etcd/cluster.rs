//! Real members of etcd, from the `PATH`.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    process::{Child, Command},
    sync::atomic::{AtomicU8, Ordering},
    thread,
    time::Duration,
};

use rustix::process::{Pid, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Server, Signal, eventually};

/// They are killed when they are dropped.
pub(crate) struct Cluster {
    pub(super) members: Vec<Member>,
}

pub(super) struct Member {
    url: String,
    args: Vec<String>,
    process: Option<Child>,
    /// Holds its data and its log.
    home: TempDir,
}

impl Cluster {
    /// Starts so many members, and waits until they have a leader.
    pub(crate) fn start(size: usize) -> Self {
        let cluster = Self::launch(size, "http", own_host(), &[]);
        cluster.leader();
        cluster
    }

    pub(super) fn launch(size: usize, scheme: &str, host: Ipv4Addr, options: &[String]) -> Self {
        let addresses = free_addresses(host, 2 * size);
        let (clients, peers) = addresses.split_at(size);
        let all = peers.iter().enumerate().map(|(n, peer)| format!("m{n}=http://{peer}"));
        let all = Vec::from_iter(all).join(",");
        let member = |n: usize| {
            let (url, peer) = (format!("{scheme}://{}", clients[n]), peers[n]);
            let args = [
                format!("--name=m{n}"),
                format!("--initial-cluster={all}"),
                format!("--listen-peer-urls=http://{peer}"),
                format!("--initial-advertise-peer-urls=http://{peer}"),
                format!("--listen-client-urls={url}"),
                format!("--advertise-client-urls={url}"),
            ];
            let (args, home) = ([&args, options].concat(), tempfile::tempdir().unwrap());
            let mut member = Member { url, args, process: None, home };
            member.start();
            member
        };
        Self { members: (0..size).map(member).collect() }
    }

    /// As `--etcd` takes them.
    pub(crate) fn urls(&self) -> String {
        Vec::from_iter(self.members.iter().map(|member| &*member.url)).join(",")
    }

    pub(crate) fn registry(&self) -> Server {
        Server::start(&["registry", "--etcd", &self.urls()])
    }

    /// Waits for a member that leads, and so for a quorum.
    pub(super) fn leader(&self) -> usize {
        let leads = |member: &Member| {
            member.status().is_some_and(|status| status["leader"] == status["header"]["member_id"])
        };
        eventually(|| self.members.iter().position(leads).ok_or("etcd has no leader".into()))
    }

    /// Every write raises it.
    pub(super) fn revision(&self) -> Value {
        let leader = &self.members[self.leader()];
        eventually(|| leader.status().ok_or("no status".into()))["header"]["revision"].take()
    }
}

impl Member {
    pub(super) fn start(&mut self) {
        let log = File::create(self.home.path().join("log")).unwrap();
        let process =
            Command::new("etcd").args(&self.args).current_dir(&self.home).stderr(log).spawn();
        self.process =
            Some(process.expect("these tests need `etcd`, which Debian has in etcd-server"));
    }

    pub(super) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    pub(super) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    fn status(&self) -> Option<Value> {
        let config = ureq::Agent::config_builder().timeout_global(Some(Duration::from_secs(1)));
        let agent = ureq::Agent::from(config.proxy(None).build());
        let answer = agent.post(format!("{}/v3/maintenance/status", self.url)).send("{}");
        serde_json::from_reader(answer.ok()?.into_body().into_reader()).ok()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = fs::read_to_string(self.home.path().join("log")).unwrap_or_default();
            let lines = Vec::from_iter(log.lines());
            eprintln!(
                "--- etcd at {}\n{}",
                self.url,
                lines[lines.len().saturating_sub(10)..].join("\n")
            );
        }
    }
}

/// A loopback address that nothing else uses, so that its ports are still free at a restart. Only Linux
/// has more than one.
pub(super) fn own_host() -> Ipv4Addr {
    static CLUSTERS: AtomicU8 = AtomicU8::new(1);
    let (run, cluster) = (std::process::id() % 250 + 1, CLUSTERS.fetch_add(1, Ordering::Relaxed));
    if cfg!(target_os = "linux") {
        [127, run as u8, cluster, 3].into()
    } else {
        Ipv4Addr::LOCALHOST
    }
}

fn free_addresses(host: Ipv4Addr, count: usize) -> Vec<SocketAddr> {
    let listeners = Vec::from_iter((0..count).map(|_| TcpListener::bind((host, 0)).unwrap()));
    listeners.iter().map(|listener| listener.local_addr().unwrap()).collect()
}

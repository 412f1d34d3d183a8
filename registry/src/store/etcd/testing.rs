//! An etcd of one member, for one test.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU8, Ordering},
    time::Duration,
};

use etcd_client::Client;
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

use super::{Candidate, Etcd, EtcdStore, Term};
use crate::{EtcdConfig, store::Store};

/// It is killed when it is dropped.
pub(crate) struct Member {
    process: Child,
    pub(crate) address: SocketAddr,
    _data: TempDir,
}

impl Member {
    /// Starts the `etcd` that is on the `PATH`.
    pub(crate) async fn start(args: &[&str]) -> Self {
        let ([address, peer], data) = (free_addresses(), tempfile::tempdir().unwrap());
        let process = Command::new("etcd")
            .args(["listen", "advertise"].map(|it| format!("--{it}-client-urls=http://{address}")))
            .arg(format!("--listen-peer-urls=http://{peer}"))
            .arg(format!("--data-dir={}/etcd", data.path().display()))
            .args(args)
            .stderr(Stdio::null())
            .spawn()
            .expect("these tests need `etcd`, which Debian has in etcd-server");
        let member = Self { process, address, _data: data };
        let etcd = member.etcd();
        eventually(async || etcd.state().await).await;
        member
    }

    pub(crate) fn config(&self) -> EtcdConfig {
        config(&[self.address])
    }

    pub(crate) fn etcd(&self) -> Etcd {
        Etcd::new(&self.config()).unwrap()
    }

    /// To do what an operator would with `etcdctl`.
    pub(crate) async fn client(&self) -> Client {
        Client::connect([self.address.to_string()], None).await.unwrap()
    }

    /// Takes the lead from whoever has it, who is not told.
    pub(crate) async fn depose(&self) {
        self.client().await.delete("/grid/state/leader", None).await.unwrap();
    }

    pub(crate) async fn revision(&self) -> i64 {
        eventually(async || self.etcd().state().await).await.revision
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

pub(crate) fn config(members: &[SocketAddr]) -> EtcdConfig {
    let urls = Vec::from_iter(members.iter().map(|address| format!("http://{address}")));
    EtcdConfig::new(&urls, "/grid", Default::default()).unwrap()
}

/// The store of a new term, loaded. Nothing but its lease ends the term, as if its leader were paused.
pub(crate) async fn elect(etcd: &Etcd) -> (EtcdStore, Term) {
    let claimed = Candidate::new(etcd.clone(), "test".into()).claim().await.unwrap().unwrap();
    tokio::spawn(claimed.clone().keep(etcd.clone()));
    let term = Term::new(claimed.lease, Instant::now() + Duration::from_secs(3600));
    let mut store = EtcdStore::new(etcd.clone(), term.clone());
    store.load(&mut |_, _| Ok(())).unwrap();
    (store, term)
}

/// Repeats `attempt` until it succeeds. At a generous deadline, its last error fails the test.
pub(crate) async fn eventually<T>(mut attempt: impl AsyncFnMut() -> io::Result<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        match attempt().await {
            Ok(found) => return found,
            Err(error) => assert!(Instant::now() < deadline, "{error}"),
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// On Linux, of a loopback address that nothing else uses, so that they stay free.
fn free_addresses() -> [SocketAddr; 2] {
    static MEMBERS: AtomicU8 = AtomicU8::new(1);
    let own =
        [127, (std::process::id() % 250 + 1) as u8, MEMBERS.fetch_add(1, Ordering::Relaxed), 2];
    let host = if cfg!(target_os = "linux") { own } else { [127, 0, 0, 1] };
    let listeners = [0; 2].map(|port| TcpListener::bind(SocketAddr::from((host, port))).unwrap());
    listeners.map(|listener| listener.local_addr().unwrap())
}

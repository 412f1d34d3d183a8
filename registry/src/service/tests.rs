use std::{
    fs,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use futures_util::future::join_all;
use streamgrid_access::Caller;
use streamgrid_proto::{
    peer::{self, registry_service_server::RegistryService},
    v1::{self, admin_service_server::AdminService},
};
use tonic::{Code, Request, Status};
use uuid::Uuid;

use super::*;
use crate::store::{Visitor, Write};

#[derive(Debug, Default)]
struct Disk {
    commits: AtomicUsize,
    is_full: AtomicBool,
}

impl Store for Arc<Disk> {
    fn load(&mut self, _: &mut Visitor<'_>) -> io::Result<()> {
        Ok(())
    }

    fn write(&mut self, _: &[Write]) -> io::Result<()> {
        if self.is_full.load(Relaxed) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.commits.fetch_add(1, Relaxed);
        Ok(())
    }
}

impl Registry {
    /// Adds the table `t` and the node `a`.
    pub(super) async fn furnish(&self) {
        let sql = "CREATE TABLE t (n INT)".into();
        self.execute(Caller::UNCHECKED.request(v1::ExecuteRequest { sql })).await.unwrap();
        let (name, instance) = ("a".into(), Uuid::max().into());
        let hello = Some(peer::Hello { name, instance, ..Default::default() });
        self.attach(peer::Report { hello, ..Default::default() }, &Caller::UNCHECKED)
            .await
            .unwrap();
    }

    pub(super) async fn produce(&self, n: usize) -> Result<(), Status> {
        let table: Uuid = self.catalog.lock().find_table("t")?.id.parse().unwrap();
        let request = peer::RegisterRequest {
            node: "a".into(),
            instance: Uuid::max().into(),
            table: table.into(),
            name: n.to_string(),
            ..Default::default()
        };
        self.register(Request::new(request)).await.map(drop)
    }

    fn count_producers(&self) -> usize {
        self.catalog.lock().topology(None, &Caller::UNCHECKED).word().publishers.len()
    }
}

#[tokio::test]
async fn registrations_share_commits_and_fail_together_on_a_full_disk() {
    let disk = Arc::<Disk>::default();
    let registry = Registry::load(Box::new(disk.clone())).unwrap();
    registry.furnish().await;
    let produce = |numbers: std::ops::Range<usize>| {
        let tasks = numbers.map(|n| (registry.clone(), n));
        join_all(tasks.map(|(registry, n)| tokio::spawn(async move { registry.produce(n).await })))
    };
    assert!(produce(0..1000).await.into_iter().all(|outcome| outcome.unwrap().is_ok()));
    assert!(disk.commits.load(Relaxed) < 50, "{disk:?}");

    disk.is_full.store(true, Relaxed);
    for outcome in produce(1000..1100).await {
        let status = outcome.unwrap().unwrap_err();
        assert_eq!(status.code(), Code::ResourceExhausted);
        assert!(status.message().contains("cannot write its catalog"), "{status}");
    }
    registry.produce(0).await.unwrap();
    assert_eq!(registry.count_producers(), 1000);

    disk.is_full.store(false, Relaxed);
    while registry.produce(1000).await.is_err() {
        tokio::time::sleep(TICK).await;
    }
    assert_eq!(registry.count_producers(), 1001);
}

#[tokio::test]
async fn the_file_is_let_go_when_the_registry_stops_and_named_when_it_is_damaged() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("catalog.redb");
    let registry = Registry::open(Some(&path)).unwrap();
    registry.furnish().await;
    registry.produce(1).await.unwrap();
    registry.clone().run(async {}).await;
    assert_eq!(registry.produce(2).await.unwrap_err().code(), Code::Unavailable);
    assert_eq!(Registry::open(Some(&path)).unwrap().count_producers(), 1);

    FileStore::open(&path).unwrap().write(&[(vec![9], Some(vec![0xff]))]).unwrap();
    let damaged = || Registry::open(Some(&path)).unwrap_err().to_string();
    assert!(damaged().contains("catalog.redb is damaged"), "{}", damaged());
    fs::write(&path, [7; 5000]).unwrap();
    assert!(damaged().contains("catalog.redb is damaged"), "{}", damaged());
}

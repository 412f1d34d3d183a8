//! Registries that share a real etcd.

use prost::Message;
use streamgrid_proto::store::{CatalogMarks, CatalogRecord, catalog_record::Record};
use tokio::{sync::oneshot, task::JoinHandle};
use tonic::Code;

use super::*;
use crate::{
    Export,
    store::{
        etcd::testing::{Member, elect, eventually},
        tests::put,
    },
};

struct Running {
    registry: Registry,
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Running {
    fn start(member: &Member, name: &str) -> Self {
        let registry = Registry::replicated(&member.config(), name.into()).unwrap();
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(registry.clone().run(async { _ = stopped.await }));
        Self { registry, stop, task }
    }

    async fn leading(self) -> Self {
        eventually(async || self.registry.check_leading().map_err(io::Error::other)).await;
        self
    }

    async fn await_standby(&self, reason: &str) {
        eventually(async || match self.registry.check_leading() {
            Err(status) if status.message().contains(reason) => Ok(()),
            other => Err(io::Error::other(format!("{other:?}"))),
        })
        .await;
    }

    async fn stop(self) {
        drop(self.stop);
        self.task.await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_standby_refuses_everything_until_the_leader_resigns() {
    let member = Member::start(&[]).await;
    let first = Running::start(&member, "first").leading().await;
    first.registry.furnish().await;
    first.registry.produce(1).await.unwrap();
    assert_eq!(Export::decode(&first.registry.export().unwrap()).unwrap().census().producers, 1);

    let second = Running::start(&member, "second");
    second.await_standby("the registry at first leads").await;
    assert_eq!(second.registry.export().unwrap_err().code(), Code::Unavailable);
    assert!(second.registry.turn().await.commit(|_, _| Ok(())).is_err());

    first.stop().await;
    let leader = member.etcd().state().await.unwrap().leader;
    assert!(leader.is_none_or(|leader| leader.name == "second"));
    assert_eq!(second.leading().await.registry.census().producers, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn revisions_go_on_from_a_leader_whose_clock_was_ahead() {
    let member = Member::start(&[]).await;
    for ahead in [Duration::from_secs(1), Duration::from_secs(86_400)] {
        let revision = now().saturating_add(ahead).as_nanos().cast_unsigned();
        let record = Some(Record::Marks(CatalogMarks { revision, incarnation: 0 }));
        let marks = put([1], CatalogRecord { record }.encode_to_vec());
        elect(&member.etcd()).await.0.write(&[marks]).unwrap();
        member.depose().await;

        // Neither leader records the revisions that it gives out.
        let mut given = revision;
        for name in ["first", "second"] {
            let running = Running::start(&member, name).leading().await;
            let first = running.registry.catalog.lock().revision();
            assert!(first > given + (1 << 32), "{first} follows {given}");
            given = first;
            running.stop().await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_catalog_that_cannot_be_read_is_left_as_it_is() {
    let member = Member::start(&[]).await;
    let mut client = member.client().await;
    client.put("/grid/state/format", "2", None).await.unwrap();
    client.put("/grid/records/02/000000", [0xff], None).await.unwrap();
    let running = Running::start(&member, "first");
    running.await_standby("has format \"2\"").await;
    client.put("/grid/state/format", "1", None).await.unwrap();
    running.await_standby("cannot take over the catalog").await;
    assert_eq!(member.etcd().read_all().await.unwrap().records.len(), 1);
    client.delete("/grid/records/02/000000", None).await.unwrap();
    running.leading().await;
}

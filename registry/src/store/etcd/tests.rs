//! The store against a real etcd.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use etcd_client::{AlarmAction, AlarmOptions, AlarmType, GetOptions};
use streamgrid_stream::blocking;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::Instant,
};

use super::{
    testing::{Member, config, elect, eventually},
    *,
};
use crate::store::{
    InDoubt, Store, Write,
    tests::{Records, apply, check_store, put, records},
};

fn many(count: u32, value: &[u8]) -> Vec<Write> {
    (0..count).map(|n| put([&[6], &n.to_be_bytes()[..]].concat(), value)).collect()
}

fn made(writes: &[Write]) -> Records {
    let mut records = Records::new();
    apply(writes, &mut records);
    records
}

async fn count_keys(member: &Member, prefix: &str) -> i64 {
    let options = GetOptions::new().with_prefix().with_count_only();
    member.client().await.get(prefix, Some(options)).await.unwrap().count()
}

#[tokio::test(flavor = "multi_thread")]
async fn etcd_is_a_store() {
    let member = Member::start(&[]).await;
    let reopen = async || {
        member.depose().await;
        elect(&member.etcd()).await.0
    };
    check_store(&mut |_| Box::new(blocking(|| Handle::current().block_on(reopen()))));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deposed_leader_changes_nothing() {
    let member = Member::start(&[]).await;
    let etcd = member.etcd();
    for writes in [many(1, b"late"), many(1000, b"late")] {
        for has_successor in [false, true] {
            member.depose().await;
            let (mut store, term) = elect(&etcd).await;
            assert!(Candidate::new(etcd.clone(), "rival".into()).claim().await.unwrap().is_none());
            member.depose().await;
            if has_successor {
                elect(&etcd).await;
            }
            let revision = member.revision().await;
            assert!(!InDoubt::is(&store.write(&writes).unwrap_err()));
            assert_eq!(member.revision().await, revision);
            assert!(term.check().is_err());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_next_leader_folds_a_journal_that_readers_already_see() {
    let member = Member::start(&[]).await;
    let etcd = member.etcd();
    let (mut first, _) = elect(&etcd).await;
    let mut writes = many(5000, b"value");
    writes.push(put([9, 1], "token"));
    first.commit(&writes).await.unwrap();
    assert_eq!(count_keys(&member, "/grid/records/").await, 0);
    assert!(etcd.read_all().await.unwrap().records == made(&writes));
    assert_eq!(etcd.read_tokens().await.unwrap().records, made(&writes[5000..]));
    assert_ne!(etcd.state().await.unwrap().tokens, 0);

    member.depose().await;
    let (mut second, _) = elect(&etcd).await;
    writes.push((vec![9, 1], None));
    second.write(&writes[5001..]).unwrap();
    assert!(first.write(&[put("late", "")]).is_err());
    assert_eq!(count_keys(&member, "/grid/journal/").await, 0);
    assert!(records(&mut second) == made(&writes));
}

#[tokio::test(flavor = "multi_thread")]
async fn pages_are_of_one_revision_and_of_any_size() {
    let member = Member::start(&[]).await;
    let etcd = member.etcd();
    let (mut store, _) = elect(&etcd).await;
    let mut writes = many(2000, b"old");
    writes.push(put([1], vec![1; 20 << 20]));
    store.write(&writes).unwrap();
    let revision = member.revision().await;
    store.write(&many(3000, b"new")).unwrap();
    assert!(etcd.read_at(revision, &[]).await.unwrap().unwrap().records == made(&writes));

    member.client().await.compact(member.revision().await, None).await.unwrap();
    assert!(etcd.read_at(revision, &[]).await.unwrap().is_none());
    assert_eq!(etcd.read_all().await.unwrap().records.len(), 3001);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_gives_way_when_its_revision_is_compacted() {
    let member = Member::start(&[]).await;
    let etcd = member.etcd();
    let mut standby = Candidate::new(etcd.clone(), "standby".into());
    let stale = etcd.state().await.unwrap();
    let (mut store, _) = elect(&etcd).await;
    (0..3).for_each(|n| store.write(&[put([9, n], "token")]).unwrap());
    member.client().await.compact(member.revision().await, None).await.unwrap();
    standby.await_change(&stale).await.unwrap();
    assert!(!standby.is_watching());

    let state = etcd.state().await.unwrap();
    member.depose().await;
    standby.await_change(&state).await.unwrap();
    assert!(standby.is_watching() && etcd.state().await.unwrap().leader.is_none());
}

/// A way to `member` that passes requests on, but no answers while it is `muted`.
async fn relay(member: SocketAddr, muted: Arc<AtomicBool>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut from_client, mut to_client) = client.into_split();
            let (mut from, mut to) = TcpStream::connect(member).await.unwrap().into_split();
            tokio::spawn(async move { tokio::io::copy(&mut from_client, &mut to).await });
            let (muted, mut buffer) = (muted.clone(), vec![0; 1 << 16]);
            tokio::spawn(async move {
                while let Ok(length @ 1..) = from.read(&mut buffer).await {
                    if !muted.load(SeqCst) {
                        _ = to_client.write_all(&buffer[..length]).await;
                    }
                }
            });
        }
    });
    address
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_whose_answer_is_lost_is_made_once_or_is_in_doubt() {
    let member = Member::start(&[]).await;
    let (direct, muted) = (member.etcd(), Arc::<AtomicBool>::default());
    let relay = relay(member.address, muted.clone()).await;
    let lose_answer = async |members: &[SocketAddr], key| {
        muted.store(false, SeqCst);
        member.depose().await;
        let (_, term) = elect(&direct).await;
        let mut store = EtcdStore::new(Etcd::new(&config(members)).unwrap(), term.clone());
        records(&mut store);
        muted.store(true, SeqCst);
        let revision = member.revision().await;
        let outcome = store.write(&[put(key, "")]);
        assert_eq!(member.revision().await, revision + 1);
        (outcome, term, store)
    };

    let (outcome, _, mut store) = lose_answer(&[relay, member.address], "a").await;
    outcome.unwrap();
    store.write(&[put("b", "")]).unwrap();

    let (outcome, term, mut store) = lose_answer(&[relay], "c").await;
    assert!(InDoubt::is(&outcome.unwrap_err()) && term.check().is_err());
    muted.store(false, SeqCst);
    assert!(!InDoubt::is(&store.write(&[put("d", "")]).unwrap_err()));
    assert_eq!(
        Vec::from_iter(direct.read_all().await.unwrap().records.into_keys()),
        [b"a", b"b", b"c"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_etcd_refuses_changes_and_ends_no_term() {
    let member = Member::start(&["--quota-backend-bytes=2000000"]).await;
    let (mut store, term) = elect(&member.etcd()).await;
    let (mut wanted, mut round) = (Records::new(), 0);
    let error = loop {
        round += 1;
        let writes = many(200, &[round; 1000]);
        match store.write(&writes) {
            Ok(()) => apply(&writes, &mut wanted),
            Err(error) => break error,
        }
    };
    assert_eq!(error.kind(), io::ErrorKind::QuotaExceeded, "{error}");
    assert!(term.check().is_ok() && records(&mut store) == wanted);

    let mut client = member.client().await;
    eventually(async || {
        let physical = etcd_client::CompactionOptions::new().with_physical();
        _ = client.compact(member.revision().await, Some(physical)).await;
        client.defragment().await.unwrap();
        for alarm in client.alarm(AlarmAction::Get, AlarmType::None, None).await.unwrap().alarms() {
            let mut options = AlarmOptions::new();
            options.with_member(alarm.member_id());
            client.alarm(AlarmAction::Deactivate, AlarmType::Nospace, Some(options)).await.unwrap();
        }
        store.write(&[put("after", "")])
    })
    .await;
    apply(&[put("after", "")], &mut wanted);
    assert!(records(&mut store) == wanted);
}

#[tokio::test]
async fn a_term_that_has_run_out_never_goes_on() {
    let term = Term::new(1, Instant::now() - term::TERM + Duration::from_millis(10));
    let why = term.ended().await;
    term.renew(Instant::now());
    term.end("another reason");
    assert_eq!(term.check(), Err(why));
}

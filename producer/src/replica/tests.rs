use std::time::Duration;

use streamgrid_model::{BatchBuilder, Condition, Schema, Value, sql};
use streamgrid_stream::Log;

use super::*;

const NOW: Timestamp = Timestamp::from_nanos(1_000_000_000_000);
const OLD: Uuid = Uuid::from_u128(1);
const NEW: Uuid = Uuid::from_u128(2);

/// In epoch 1, and in the session `OLD`.
fn open(directory: Option<&Path>, trust: Trust, is_new: bool) -> Replica {
    let create = "CREATE TABLE s (n BIGINT, ts TIMESTAMP) WITH (retention = '1 minute')";
    let Ok(sql::Statement::CreateTable { table, .. }) = sql::statement(create, &Schema::default())
    else {
        panic!("not a table")
    };
    let (name, node, view) = ("s/0".into(), "partition s/0".into(), Condition::always());
    let producer = Producer { id: Uuid::max(), name, view, node, born: 1 };
    let replica =
        Replica::open(table.into(), producer.into(), directory, trust, is_new, NOW).unwrap();
    replica.fence(1);
    replica.join(1, OLD).unwrap();
    replica
}

/// One row, and one more byte of the token.
fn next(replica: &Replica, byte: u8, now: Timestamp) -> Entry {
    let mut batch = BatchBuilder::new(replica.table().types());
    batch.push([Value::from(i64::from(byte)), now.into()]).unwrap();
    replica.next_rows(batch.finish(), Checkpoint { token: vec![byte], whole: false }, now)
}

fn add(replica: &Replica, byte: u8, now: Timestamp) {
    replica.append(OLD, &next(replica, byte, now), now).unwrap();
}

#[test]
fn an_earlier_owner_can_add_nothing() {
    let standby = open(None, Trust::Nothing, true);
    add(&standby, 1, NOW);
    let (late, tip) = (next(&standby, 2, NOW), standby.tip());
    let is_fenced = |outcome| matches!(outcome, Err(ReplicaError::Fenced));

    standby.fence(2);
    assert!(is_fenced(standby.append(OLD, &late, NOW)));
    assert!(is_fenced(standby.join(1, OLD)) && is_fenced(standby.join(3, NEW)));
    assert_eq!(standby.join(2, NEW).unwrap(), tip);
    assert!(is_fenced(standby.append(OLD, &late, NOW)));

    standby.append(NEW, &late, NOW).unwrap();
    assert!(matches!(standby.append(NEW, &late, NOW), Err(ReplicaError::Misplaced)));
    assert_eq!(standby.token(), [1, 2]);
}

#[test]
fn a_copy_has_the_rows_the_gaps_and_the_token_and_no_gap_for_what_had_expired() {
    let (owner, directory) = (open(None, Trust::Nothing, true), tempfile::tempdir().unwrap());
    let later = NOW.saturating_add(Duration::from_mins(2));
    add(&owner, 1, NOW);
    add(&owner, 2, later);
    owner.append(OLD, &owner.next_gap(0), later).unwrap();
    assert!(owner.writer().lock().sweep(later).is_none());

    let recruit = open(Some(directory.path()), Trust::Nothing, false);
    assert!(!recruit.tip().whole);
    recruit.append(OLD, &owner.read(OLD, ORIGIN).unwrap(), later).unwrap();
    drop(recruit);
    let recruit = open(Some(directory.path()), Trust::All, false);
    assert_eq!((recruit.tip(), recruit.token()), (owner.tip(), vec![1, 2]));
    let [copy, original] = [&recruit, &owner].map(|it| it.read(OLD, ORIGIN).unwrap().excerpt);
    let rows = copy.rows();
    assert_eq!((rows.batch.len(), rows.sequence(0), rows.arrival(0)), (1, 2, later));
    assert_eq!(rows.batch.columns()[0].get(0), 2.into());
    let [copy, original] = [copy, original].map(|excerpt| {
        let mut log = Log::new(owner.table(), None);
        let origin = Span::empty(SpanKind::Rows, Position::ZERO, ORIGIN);
        log.append(&[(owner.producer().clone(), origin)], &Arc::default(), NOW);
        excerpt.graft(&mut log, owner.producer())
    });
    assert_eq!(copy, original);
    assert_eq!(Vec::from_iter(copy.iter().map(|it| it.1.kind)), [SpanKind::Rows, SpanKind::Lost]);
}

#[test]
fn a_copy_in_doubt_stays_so_until_a_gap_takes_it_past_all_that_readers_may_have_had() {
    let directory = tempfile::tempdir().unwrap();
    let reopen = |trust| open(Some(directory.path()), trust, false);
    add(&open(Some(directory.path()), Trust::Nothing, true), 1, NOW);
    assert_eq!(reopen(Trust::All).token(), [1]);
    assert!(!reopen(Trust::Nothing).tip().whole);

    let replica = reopen(Trust::All);
    assert_eq!((replica.tip().whole, replica.token()), (false, vec![]));
    let tip = replica.append(OLD, &replica.next_gap(77), NOW).unwrap();
    assert_eq!(tip, Tip { head: Position::start_of(77), whole: true });
}

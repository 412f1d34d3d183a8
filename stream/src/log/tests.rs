//! Readers that share a grouped filter, against a plain list of what was appended.

use std::{
    ops::Range,
    task::{Context, Waker},
};

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};
use streamgrid_model::{BatchBuilder, Channels, Schema, Value, sql};

use super::*;
use crate::{Commands, Reader, Scan, Start, frame::OpenLeg};

const NOW: Timestamp = Timestamp::from_nanos(1 << 50);

/// A log of two producers. A row's event time is its place among those of its producer.
struct Fixture {
    log: SharedLog,
    table: Arc<Table>,
    producers: [Arc<Producer>; 2],
    appended: [Vec<(Position, i64)>; 2],
}

/// A reader of a range of values, and what it has been told of each producer.
struct Follower {
    reader: Reader,
    wanted: Range<i64>,
    feeds: Map<u64, usize>,
    told: [Told; 2],
}

#[derive(Default)]
struct Told {
    cursor: Position,
    mark: Option<Mark>,
    rows: Vec<i64>,
    lost: Vec<Span>,
}

impl Fixture {
    fn new(capacity: &str) -> Self {
        let create = format!("CREATE TABLE t (n BIGINT) WITH (retention_bytes = '{capacity}')");
        let Ok(sql::Statement::CreateTable { table, .. }) =
            sql::statement(&create, &Schema::default())
        else {
            panic!("{create}")
        };
        let table = Arc::new(table);
        let producers = [0, 1].map(|index| {
            let (name, view, node) = (format!("p{index}"), Condition::always(), "n".into());
            Arc::new(Producer { id: Uuid::from_u128(index), name, view, node, born: 1 })
        });
        let log = Arc::new(Mutex::new(Log::new(table.clone(), None)));
        let fixture = Self { log, table, producers, appended: Default::default() };
        (0..2).for_each(|producer| fixture.restart(producer, SpanKind::Rows));
        fixture
    }

    fn head(&self, producer: usize) -> Position {
        self.log.lock().head(self.producers[producer].id).unwrap_or_default()
    }

    fn restart(&self, producer: usize, kind: SpanKind) {
        let head = self.head(producer);
        let span = Span::empty(kind, head, Position::start_of(head.incarnation + 1));
        self.log.lock().append(&[(self.producers[producer].clone(), span)], &Arc::default(), NOW);
    }

    /// Appends one batch, with these values from each producer.
    fn append(&mut self, values: [&[i64]; 2]) {
        let (mut spans, mut parts) = (Vec::new(), Vec::new());
        for (producer, values) in values.into_iter().enumerate().filter(|it| !it.1.is_empty()) {
            let (after, mut batch) = (self.head(producer), BatchBuilder::new(self.table.types()));
            let (mut through, appended) = (after, &mut self.appended[producer]);
            for &value in values {
                through.sequence += 1;
                let time = Timestamp::from_nanos(appended.len() as i64);
                batch.push([Value::from(value), time.into()]).unwrap();
                appended.push((through, value));
            }
            let mark = Mark::at(Timestamp::from_nanos(appended.len() as i64));
            let span = Span::of_rows(after, through, values.len()).marked(mark);
            spans.push((self.producers[producer].clone(), span));
            parts.push(Rows::numbered(batch.finish(), after.sequence + 1, NOW));
        }
        self.log.lock().append(&spans, &Rows::concat(parts), NOW);
    }

    /// It begins with the first rows.
    fn follow(&self, wanted: Range<i64>) -> Follower {
        let filter = format!("n >= {} AND n < {}", wanted.start, wanted.end);
        let filter = sql::filter(&filter, &self.table).unwrap();
        let scan = Scan::new(Uuid::nil(), self.table.clone(), filter, None).timed();
        let mut reader = Reader::new(self.log.clone(), Arc::new(scan));
        let open = (0..).zip(&self.producers).map(|(leg, producer)| OpenLeg {
            leg,
            producer: Some((producer.id, 1)),
            channels: Channels::all(),
            cursors: vec![(producer.id, Position::ZERO)],
            start: Start::now(NOW),
        });
        reader.handle(Commands { open: open.collect(), ..Commands::default() }).unwrap();
        Follower { reader, wanted, feeds: Map::default(), told: Default::default() }
    }

    /// Asserts that a follower has had just its rows, but for those that it was told are lost.
    fn check(&self, follower: &mut Follower) {
        follower.catch_up();
        for (producer, told) in follower.told.iter().enumerate() {
            let is_lost = |at| told.lost.iter().any(|span| span.after < at && at <= span.through);
            let wanted = (0..).zip(&self.appended[producer]).filter_map(|(time, &(at, value))| {
                (follower.wanted.contains(&value) && !is_lost(at)).then_some(time)
            });
            assert_eq!(told.rows, Vec::from_iter(wanted));
            assert_eq!(told.cursor, self.head(producer));
            assert_eq!(told.mark, Some(self.log.lock().mark_of(self.producers[producer].id)));
        }
    }
}

impl Follower {
    fn is_ready(&mut self) -> bool {
        self.reader.poll_ready(&Context::from_waker(Waker::noop())).is_ready()
    }

    fn read(&mut self) {
        let Some(frame) = self.reader.read().unwrap() else { return };
        self.feeds.extend(frame.announcements.iter().map(|it| (it.feed, it.leg as usize)));
        let mut times = (0..).map(|row| match frame.rows.batch.columns()[1].get(row) {
            Value::Timestamp(time) => time.as_nanos(),
            other => panic!("{other:?}"),
        });
        for &(feed, span) in &frame.spans {
            let told = &mut self.told[self.feeds[&feed]];
            assert_eq!(std::mem::replace(&mut told.cursor, span.through), span.after);
            for time in times.by_ref().take(span.rows) {
                assert!(told.mark.is_none_or(|mark| mark.reached.as_nanos() <= time));
                told.rows.push(time);
            }
            told.lost.extend((span.kind == SpanKind::Lost).then_some(span));
            told.mark = Some(span.mark);
        }
    }

    fn read_all(&mut self) {
        while self.is_ready() {
            self.read();
        }
    }

    /// Does what its driver would, timer and all.
    fn catch_up(&mut self) {
        self.read_all();
        while self.reader.owes_progress() {
            self.reader.report_progress();
            self.read();
            self.read_all();
        }
    }
}

#[test]
fn readers_at_any_pace_get_their_rows_and_every_row_is_counted() {
    for seed in 0..24_u64 {
        println!("seed {seed}");
        let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        let expires = seed % 2 == 1;
        let mut fixture = Fixture::new(if expires { "32 KiB" } else { "1 GiB" });
        let (mut followers, mut readers, mut forwarded) = (Vec::<Follower>::new(), 0, 0);
        for _ in 0..150 {
            let (producer, any) =
                (rng.random_range(0..2), rng.random_range(0..followers.len().max(1)));
            match rng.random_range(0..20) {
                0 | 1 => {
                    let (start, width) =
                        (rng.random_range(0..100), [1, 3, 30, 100][rng.random_range(0..4)]);
                    followers.push(fixture.follow(start..start + width));
                    readers += 1;
                }
                2 if expires && !followers.is_empty() => {
                    fixture.check(&mut followers.swap_remove(any))
                }
                3 => fixture.restart(producer, [SpanKind::Rows, SpanKind::Lost][any % 2]),
                4 => {
                    let flip = |mark: Mark| Mark { quiet: !mark.quiet, ..mark };
                    fixture.log.lock().mark(fixture.producers[producer].id, flip);
                }
                5 => followers.iter_mut().skip(any).for_each(Follower::catch_up),
                6..=11 => followers.iter_mut().skip(any).for_each(Follower::read),
                _ => {
                    let [a, b] = [0; 2].map(|_| {
                        let count = [0, 1, 5, 20, 300][rng.random_range(0..5)];
                        Vec::from_iter((0..count).map(|_| rng.random_range(0..100)))
                    });
                    fixture.append([&a, &b]);
                }
            }
        }
        for follower in &mut followers {
            fixture.check(follower);
            forwarded += follower.told.iter().map(|told| told.rows.len() as u64).sum::<u64>();
        }
        let tally = fixture.log.lock().tally(None);
        if !expires {
            assert_eq!(
                (tally.forwarded, tally.filtered),
                (forwarded, readers * tally.appended - forwarded)
            );
        }
    }
}

/// Followers of the values 0 and 1, which are in the index and level with the log.
fn level(fixture: &mut Fixture) -> [Follower; 2] {
    let mut followers = [fixture.follow(0..1), fixture.follow(1..2)];
    fixture.append([&[9], &[9]]);
    followers.iter_mut().for_each(Follower::catch_up);
    followers
}

#[test]
fn a_reader_is_woken_for_its_own_rows_and_otherwise_only_to_set_its_timer() {
    let mut fixture = Fixture::new("1 GiB");
    let [mut busy, mut idle] = level(&mut fixture);
    for round in 0..10 {
        fixture.append([&[9, 0, 9], &[9]]);
        assert_eq!(idle.is_ready(), round == 0);
        idle.read_all();
        busy.read_all();
        assert_eq!(busy.told[0].rows.len(), round + 1);
        assert!(fixture.log.lock().drain());
    }
    assert!(idle.reader.owes_progress());
    fixture.check(&mut idle);
}

#[test]
fn a_dozing_reader_reports_before_the_log_drops_the_range_and_a_slow_one_loses_only_its_own_rows() {
    let mut fixture = Fixture::new("64 KiB");
    let [mut dozing, mut slow] = level(&mut fixture);
    for _ in 0..100 {
        fixture.append([&[9; 130], &[]]);
        dozing.read_all();
        assert!(dozing.told[0].cursor >= fixture.log.lock().tracks[0].low);
    }
    assert!(fixture.log.lock().tally(None).expired > 0);
    fixture.append([&[1], &[]]);
    fixture.check(&mut slow);
    assert!(slow.told[0].lost.is_empty() && slow.told[0].rows.len() == 1);
}

#[test]
fn hits_are_bounded_and_a_reader_with_too_many_finds_them_itself() {
    let mut fixture = Fixture::new("1 GiB");
    let [mut slow, _other] = level(&mut fixture);
    let values = Vec::from_iter((0..4096).map(|n| n % 3 * 9));
    for _ in 0..50 {
        fixture.append([&values, &[]]);
    }
    assert!(fixture.log.lock().inboxes[0].lineages.take(fixture.producers[0].id).is_none());
    fixture.check(&mut slow);
}

#[test]
fn broad_conditions_leave_the_index_to_the_narrow_ones() {
    let mut fixture = Fixture::new("1 GiB");
    let [mut narrow, _other] = level(&mut fixture);
    let mut broad = Vec::from_iter((0..10).map(|_| fixture.follow(0..100)));
    let values = Vec::from_iter((0..1000).map(|n| n % 100));
    for _ in 0..3 {
        fixture.append([&values, &[]]);
        narrow.read_all();
    }
    assert_eq!(fixture.log.lock().group.slots().len(), 2);
    broad.iter_mut().chain([&mut narrow]).for_each(|follower| fixture.check(follower));
}

#[test]
fn every_tombstone_is_kept_for_ten_minutes_however_many_there_are() {
    let Fixture { log, producers, .. } = Fixture::new("1 GiB");
    let (mut log, ids) = (log.lock(), (2..3002).map(Uuid::from_u128));
    let Producer { name, view, node, born, .. } = &*producers[0];
    for id in ids.clone() {
        let producer = Producer {
            id,
            name: name.clone(),
            view: view.clone(),
            node: node.clone(),
            born: *born,
        };
        let end = Span::at(SpanKind::End, Position::ZERO);
        log.append(&[(producer.into(), end)], &Arc::default(), NOW);
    }
    let mut kept_after = |seconds| {
        log.expire(NOW.saturating_add(Duration::from_secs(seconds)));
        ids.clone().filter(|&id| log.has_track(id)).count()
    };
    assert_eq!(kept_after(600), 3000);
    assert_eq!(kept_after(601), 0);
}

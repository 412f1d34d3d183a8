//! Graphs that share a budget, and those that give up state to stay within it.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use streamgrid_engine::{Accuracy, Allowance, Graph, Mode, Program, QueryError, Scheduler};
use streamgrid_model::{BatchBuilder, Timestamp, Value};

use crate::programs::program;

const SECOND: i64 = 1_000_000_000;

const GROUPS: &str = "SELECT n, count(*) FROM cpu GROUP BY n";

/// A row of `cpu`: its `n`, and its time.
type Row = (i64, i64);

struct Running {
    program: Program,
    graph: Graph,
    /// What the results so far add up to.
    bag: BTreeMap<String, usize>,
    notices: Vec<Accuracy>,
}

impl Running {
    fn new(sql: &str, memory: impl Into<Allowance>, scheduler: Scheduler) -> Self {
        let program =
            program(sql, Mode::Continuous).expect("the query is sound").scheduled(scheduler);
        Self { graph: Graph::new(&program, memory), program, bag: BTreeMap::new(), notices: vec![] }
    }

    fn is_approximate(&self) -> bool {
        matches!(self.notices.last(), Some(Accuracy::Approximate(_)))
    }

    /// Pushes rows and moves the watermark. Returns the results that were passed off as exact.
    fn step(&mut self, rows: &[Row], watermark: i64) -> Result<Vec<(i64, String)>, QueryError> {
        for (index, source) in self.program.sources().iter().enumerate() {
            let mut batch = BatchBuilder::new(source.table.types());
            for &(n, time) in rows {
                let (host, time) = (format!("h{}", n % 3), Timestamp::from_nanos(time));
                batch
                    .push([Value::from(&host), (n as f64).into(), n.into(), time.into()])
                    .expect("the row fits");
            }
            let batch = batch.finish().project(&source.columns);
            self.graph.push(index, &batch, &[("p", rows.len())])?;
        }
        while self.graph.advance(watermark)? {}
        let mut exact = Vec::new();
        loop {
            self.notices.extend(self.graph.take_accuracy());
            let Some(output) = self.graph.take() else { return Ok(exact) };
            for (row, &instant) in output.instants.iter().enumerate() {
                let line = Vec::from_iter(output.batch.row(row).map(|it| it.to_string())).join(" ");
                if let Some(row) = line.strip_prefix("- ") {
                    let copies = self.bag.get_mut(row).filter(|copies| **copies > 0);
                    *copies.unwrap_or_else(|| panic!("{row} was not given")) -= 1;
                } else {
                    *self.bag.entry(line.trim_start_matches("+ ").into()).or_default() += 1;
                }
                exact.extend((!self.is_approximate()).then_some((instant, line)));
            }
            self.bag.retain(|_, copies| *copies > 0);
        }
    }

    /// Adds so many groups, in the second that follows its frontier.
    fn grow(&mut self, groups: i64) -> Result<(), QueryError> {
        let (first, now) = (self.bag.len() as i64, self.graph.frontier().max(0));
        let rows = Vec::from_iter((first..first + groups).map(|n| (n, now)));
        self.step(&rows, now + SECOND).map(drop)
    }
}

#[test]
fn the_largest_query_fails_whichever_one_grows() {
    let memory = Allowance::shared(1 << 20, usize::MAX);
    let [mut large, mut small] =
        [(); 2].map(|()| Running::new(GROUPS, memory.clone(), Scheduler::DepthFirst));
    while large.graph.bytes() < 800 << 10 {
        large.grow(100).unwrap();
    }
    while small.graph.bytes() < 300 << 10 {
        small.grow(100).unwrap();
    }
    assert!(large.graph.is_large());
    let error = large.graph.heed_budget().unwrap_err();
    assert!(matches!(error, QueryError::Budget { share, .. } if share < 750 << 10), "{error}");
    assert_eq!(large.notices, []);

    while small.graph.bytes() < 900 << 10 {
        small.grow(100).unwrap();
    }
    drop((small, large));
    assert_eq!(memory.share(), 1 << 20);
}

#[test]
fn a_query_that_may_shed_makes_room_for_one_that_may_not() {
    let memory = Allowance::shared(1 << 20, usize::MAX);
    let shedding = format!("{GROUPS} WITH (on_low_memory = 'shed')");
    let [mut elastic, mut rigid] =
        [&*shedding, GROUPS].map(|sql| Running::new(sql, memory.clone(), Scheduler::DepthFirst));
    while elastic.graph.bytes() < 650 << 10 {
        elastic.grow(100).unwrap();
    }
    assert_eq!(elastic.notices, []);
    while rigid.graph.bytes() < 420 << 10 {
        rigid.grow(100).unwrap();
        elastic.graph.heed_budget().unwrap();
    }
    elastic.grow(0).unwrap();
    assert!(elastic.is_approximate() && elastic.graph.bytes() < 400 << 10);
    let finding = elastic.graph.findings().into_iter().find(|it| it.technique == "memory").unwrap();
    assert!(finding.text.contains("keeps 1 in 2 of its groups"), "{finding:?}");
}

/// Runs a query through a calm, a burst and a calm, beside the same without a limit. Returns it, and
/// whether each row of its result was one of the exact result's throughout the burst.
fn through_a_burst(sql: &str, relief: &str, seed: u64) -> (Running, bool) {
    const LIMIT: usize = 48 << 10;
    let (mut random, scheduler) = (StdRng::seed_from_u64(seed), Scheduler::ALL[seed as usize % 4]);
    let degrading = format!("{sql} WITH (on_low_memory = '{relief}')");
    let mut tight = Running::new(&degrading, LIMIT, scheduler);
    let mut ample = Running::new(sql, usize::MAX, scheduler);
    let (mut peak, mut is_subset) = (0, true);
    for second in 0..180 {
        let title = format!("{sql}, seed {seed}, second {second}");
        let is_burst = (10..30).contains(&second);
        let count =
            if is_burst { random.random_range(150..250) } else { random.random_range(0..3) };
        // Some come early, and wait for the watermark.
        let mut row = |_| (random.random_range(0..3000), random.random_range(0..SECOND * 3 / 2));
        let rows =
            Vec::from_iter((0..count).map(&mut row).map(|(n, at)| (n, second * SECOND + at)));
        let told = tight.notices.len();
        let [claimed, exact] = [&mut tight, &mut ample].map(|it| {
            it.step(&rows, (second + 1) * SECOND).unwrap_or_else(|it| panic!("{it}: {title}"))
        });
        let was_warned = tight.is_approximate() || tight.notices.len() > told;
        assert!(claimed == exact || (was_warned && claimed.is_empty()), "{title}");
        if tight.program.can_change() && !tight.is_approximate() {
            assert_eq!(tight.bag, ample.bag, "{title}");
        }
        // What a cut takes back leaves a join only with the next step.
        let is_leaving = tight.program.can_change() && tight.notices.len() > told;
        assert!(tight.graph.bytes() <= LIMIT || is_leaving, "{title}");
        assert!(second >= 10 || tight.notices.is_empty(), "{title}");
        peak = peak.max(ample.graph.bytes());
        is_subset &= !is_burst || tight.bag.keys().all(|row| ample.bag.contains_key(row));
    }
    assert!(peak > LIMIT && !tight.notices.is_empty(), "{sql} holds just {peak} bytes");
    (tight, is_subset)
}

#[test]
fn state_is_given_up_within_bounds_and_never_in_silence() {
    let tumbling = "SELECT n, count(*) FROM TUMBLE(cpu, ts, '10s') GROUP BY n, window_start";
    let hopping = "SELECT n, max(load) FROM HOP(cpu, ts, '500ms', '8s') GROUP BY n, window_end";
    let closing =
        "SELECT n, count(DISTINCT ts) FROM HOP(cpu, ts, '5s', '10s') GROUP BY n, window_end";
    let session = "SELECT n, count(*) FROM SESSION(cpu, ts, '5s') GROUP BY n, window_start";
    let band = "SELECT a.n, b.ts FROM cpu a LEFT JOIN cpu b \
                ON a.n = b.n AND b.ts > a.ts AND b.ts <= a.ts + INTERVAL '4s'";
    let for_ever = "SELECT a.n, b.ts FROM cpu a JOIN cpu b ON a.n = b.n AND a.load <= b.load";
    let three = "SELECT a.n, c.ts FROM cpu a JOIN cpu b ON a.n = b.n JOIN cpu c ON b.n = c.n";
    let sliding = "SELECT n, min(ts), count(*) FROM cpu [RANGE 10 SECONDS] GROUP BY n";
    let stepping = "SELECT host, max(n), sum(load) FROM cpu [RANGE 16 SECONDS SLIDE 1 SECOND] \
                    GROUP BY host";
    let pairs = "SELECT a.ts, b.ts FROM cpu [RANGE 8 SECONDS] a \
                 JOIN cpu [RANGE 4 SECONDS] b ON a.n = b.n";
    // With whether it becomes exact again, and whether the rows that it still gives are right.
    let cases = [
        (tumbling, "shed", true, true),
        (hopping, "shed", true, true),
        (closing, "shed", true, true),
        (band, "shed", true, true),
        (pairs, "shed", true, true),
        (pairs, "shrink", true, true),
        (sliding, "shed", true, false),
        (sliding, "shrink", true, false),
        (stepping, "shed", true, false),
        (stepping, "shrink", true, false),
        (session, "shed", false, true),
        (for_ever, "shed", false, true),
        (three, "shed", false, true),
        (GROUPS, "shed", false, true),
        ("SELECT DISTINCT n FROM cpu", "shed", false, true),
    ];
    for (seed, (sql, relief, recovers, stays_right)) in (0..).zip(cases) {
        let (tight, is_subset) = through_a_burst(sql, relief, seed);
        assert_eq!(!tight.is_approximate(), recovers, "{sql}: {:?}", tight.notices);
        assert_eq!(is_subset, stays_right, "{sql}");
    }
    let [first, second] = [(); 2].map(|()| through_a_burst(tumbling, "shed", 1).0);
    assert!(first.bag.len() > 100);
    assert_eq!((first.bag, first.notices), (second.bag, second.notices));
}

#[test]
fn what_cannot_be_given_up_still_fails() {
    let sql = format!("{GROUPS} WITH (on_low_memory = 'shed')");
    let mut waiting = Running::new(&sql, 64 << 10, Scheduler::DepthFirst);
    let early = Vec::from_iter((0..10_000).map(|n| (n, 100 * SECOND)));
    assert_eq!(waiting.step(&early, 0), Err(QueryError::Memory { limit: 64 << 10 }));
}

#[test]
fn the_option_is_refused_where_it_can_do_nothing() {
    for (sql, relief, mode) in [
        ("SELECT * FROM cpu", "shed", Mode::Continuous),
        (
            "SELECT count(*) FROM TUMBLE(cpu, ts, '1m') GROUP BY window_end",
            "shed",
            Mode::Continuous,
        ),
        ("SELECT * FROM cpu JOIN hosts USING (host)", "shed", Mode::Continuous),
        ("SELECT * FROM cpu ORDER BY n", "shed", Mode::Once),
        (GROUPS, "shrink", Mode::Continuous),
        ("SELECT * FROM cpu [NOW]", "shrink", Mode::Continuous),
        ("SELECT * FROM cpu [RANGE 1 HOUR]", "shrink", Mode::Once),
    ] {
        let refusal =
            program(&format!("{sql} WITH (on_low_memory = '{relief}')"), mode).unwrap_err();
        assert!(refusal.to_string().contains(&format!("'{relief}' can do nothing")), "{sql}");
        let usual = program(&format!("{sql} WITH (on_low_memory = 'fail')"), mode).unwrap();
        assert!(!usual.may_degrade());
    }
}

//! Snapshot equivalence: random queries over random streams, against a naive evaluator.
//!
//! `STREAMGRID_SEEDS=0..100000` runs more of them than CI does.

mod drive;
mod joins;
mod naive;
mod partitions;
mod queries;
mod streams;

use std::{collections::BTreeMap, ops::Range};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use streamgrid_engine::{Mode, Program, Scheduler};
use streamgrid_model::{
    Value,
    plan::{Query, Relief},
    sql,
};

use self::{
    drive::{Change, Run},
    naive::Naive,
    queries::Queries,
    streams::{Row, Streams},
};

/// Well before the first row, to well after the last has left every window.
const INSTANTS: Range<i64> = -12..48;

fn seeds() -> Range<u64> {
    let Ok(seeds) = std::env::var("STREAMGRID_SEEDS") else { return 0..600 };
    let (first, end) = seeds.split_once("..").expect("a range");
    first.parse().expect("a seed")..end.parse().expect("a seed")
}

struct Case {
    random: StdRng,
    streams: Streams,
    query: Query,
    program: Program,
    /// What a failure shows.
    title: String,
}

impl Case {
    fn new(seed: u64, may_wait: bool, mode: Mode) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let streams = Streams::new(&mut random);
        let text = Queries { random: &mut random, may_wait }.query();
        let query = sql::query(&text, &streams.schema).unwrap_or_else(|it| panic!("{text}\n{it}"));
        let program = Program::new(&query, mode).unwrap_or_else(|it| panic!("{text}\n{it}"));
        // Odd and even seeds differ in their queries, and both are to meet every scheduler.
        let scheduler = Scheduler::ALL[(seed / 2) as usize % Scheduler::ALL.len()];
        let program = program.scheduled(scheduler);
        let title = format!("seed {seed}, {scheduler}: {text}\n{program:?}");
        Self { random, streams, query, program, title }
    }

    fn run(&mut self) -> Vec<Change> {
        Run::new(&self.program, &self.streams, &mut self.random).finish(&self.title)
    }

    fn expected(&self, instant: i64, mode: Mode) -> Bag {
        let rows = Naive { streams: &self.streams, mode }.at(&self.query.plan, instant);
        bag(rows.iter().map(|row| (row, 1)))
    }
}

type Bag = BTreeMap<String, i64>;

fn bag<'a>(rows: impl Iterator<Item = (&'a Row, i64)>) -> Bag {
    let mut bag = Bag::new();
    for (row, copies) in rows {
        let text = Vec::from_iter(row.iter().map(Value::to_string)).join(" ");
        let count = bag.entry(text).or_default();
        *count += copies;
        assert!(*count >= 0, "{row:?} is taken back, but was not given");
    }
    bag.retain(|_, copies| *copies > 0);
    bag
}

fn result_at(changes: &[Change], instant: i64) -> Bag {
    bag(changes.iter().filter(|it| it.instant <= instant).map(|it| (&it.row, it.sign)))
}

#[test]
fn at_every_instant_the_result_is_the_relational_one() {
    let mut rows = 0;
    for seed in seeds() {
        let mut case = Case::new(seed, false, Mode::Continuous);
        let changes = case.run();
        for instant in INSTANTS {
            let expected = case.expected(instant, Mode::Continuous);
            assert_eq!(result_at(&changes, instant), expected, "at {instant}, {}", case.title);
        }
        rows += changes.len();
    }
    assert!(rows > 5 * seeds().count(), "the queries give next to nothing");
}

#[test]
fn what_waits_for_a_window_to_close_is_given_whole_and_on_time() {
    for seed in seeds() {
        let mut case = Case::new(seed, true, Mode::Continuous);
        let (changes, expected) = (case.run(), case.expected(1_000, Mode::Continuous));
        assert_eq!(result_at(&changes, 1_000), expected, "{}", case.title);
        for (column, delay) in case.program.clocks() {
            for Change { instant, row, .. } in &changes {
                let Value::Timestamp(time) = row[column] else { panic!("{}", case.title) };
                assert!(
                    *instant <= time.as_nanos() + delay,
                    "{row:?} at {instant}, {}",
                    case.title
                );
            }
        }
    }
}

#[test]
fn a_query_that_runs_once_gives_the_final_relation() {
    for seed in seeds() {
        let mut case = Case::new(seed, true, Mode::Once);
        let (changes, expected) = (case.run(), case.expected(1_000, Mode::Once));
        assert_eq!(result_at(&changes, i64::MAX), expected, "{}", case.title);
    }
}

#[test]
fn batches_interleaving_watermark_steps_and_schedulers_change_nothing() {
    for seed in seeds() {
        let mut case = Case::new(seed, seed % 2 == 0, Mode::Continuous);
        let first = case.run();
        case.program = case.program.scheduled(Scheduler::DepthFirst);
        assert_eq!(first, case.run(), "{}", case.title);
    }
}

#[test]
fn a_replay_of_what_a_graph_needs_goes_on_where_it_was() {
    let mut spared = 0;
    for seed in seeds() {
        let mut case = Case::new(seed, seed % 2 == 0, Mode::Continuous);
        let mut whole = case.run();
        let Case { program, streams, random, title, .. } = &mut case;
        let stop = random.random_range(0..30);
        let (frontier, needs) = Run::new(program, streams, random).until(stop, title);
        let mut replay = Run::new(program, streams, random);
        spared += replay.forget_before(&needs);
        let mut replayed = replay.finish(title);
        whole.retain(|change| change.instant >= frontier);
        replayed.retain(|change| change.instant >= frontier);
        assert_eq!(replayed, whole, "from {frontier} with {needs:?}, {title}");
    }
    assert!(spared > seeds().count(), "the graphs ask for everything");
}

#[test]
fn a_graph_that_gives_up_state_takes_back_only_what_it_gave() {
    let mut degraded = 0;
    for seed in seeds() {
        let mut case = Case::new(seed, seed % 2 == 0, Mode::Continuous);
        case.query.relief = Some(if seed % 3 == 0 { Relief::Shrink } else { Relief::Shed });
        let Ok(program) = Program::new(&case.query, Mode::Continuous) else { continue };
        let memory = case.random.random_range(3_000..15_000);
        let run = Run::new(&program, &case.streams, &mut case.random);
        let (changes, is_approximate) = run.within(memory, &case.title);
        assert!(changes.is_sorted_by_key(|it| it.instant), "{}", case.title);
        result_at(&changes, i64::MAX);
        degraded += usize::from(is_approximate);
        assert!(is_approximate || case.run().starts_with(&changes), "{}", case.title);
    }
    assert!(degraded > seeds().count() / 20, "only {degraded} were short of memory");
}

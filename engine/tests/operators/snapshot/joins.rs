//! Joins of three inputs or more: an eddy, on any route, against the tree of binary joins.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use streamgrid_engine::{Mode, Program, Techniques};
use streamgrid_model::sql;

use super::{Case, INSTANTS, drive::Run, result_at, seeds, streams::Streams};

/// Mostly what one eddy can do all of, but now and then with a part that it must leave to the tree.
struct Joins<'a> {
    random: &'a mut StdRng,
    style: u32,
    may_fail: bool,
    inputs: usize,
}

/// The other styles are 1, with bands of time, and 3, with neither windows nor bands.
const WINDOWS: u32 = 0;
const LOOKUPS: u32 = 2;

impl Joins<'_> {
    fn pick(&mut self, choices: &[&str]) -> String {
        choices.choose(self.random).map_or_else(String::new, |&it| it.to_owned())
    }

    fn length(&mut self) -> String {
        format!("{} NANOSECONDS", self.random.random_range(2..12))
    }

    fn query(&mut self) -> String {
        let count = self.random.random_range(3..=4);
        let from = self.tree(count);
        let last = count - 1;
        let columns = self.pick(&["t0.k, t1.n, t#.x, t#.ts", "t0.ts, t1.ts AS u, t2.k", "t#.n"]);
        let filter = match self.random.random_range(0..6) {
            0 => "WHERE t0.n IS NULL OR t#.x < 2",
            1 => "WHERE t0.x <> t1.x AND t0.n <> t#.n AND (t0.n < t1.n OR t1.n < t2.n)",
            2 if self.may_fail => "WHERE t0.x < t#.x AND 6 / (t0.n + t#.n) > 1 AND t1.x <> t#.x",
            _ => "",
        };
        format!("SELECT {columns} FROM {from} {filter}").replace('#', &last.to_string())
    }

    fn tree(&mut self, count: usize) -> String {
        if count == 1 {
            return self.input();
        }
        let is_bushy = self.style != LOOKUPS && self.random.random_ratio(1, 4);
        let on_left = if is_bushy { self.random.random_range(1..count) } else { count - 1 };
        let first = self.inputs;
        let (left, right) = (self.tree(on_left), self.tree(count - on_left));
        let right = if count - on_left > 1 { format!("({right})") } else { right };
        let between = |this: &mut Self, condition: String| {
            let left = this.random.random_range(first..first + on_left);
            let right = this.random.random_range(first + on_left..first + count);
            condition.replace("l.", &format!("t{left}.")).replace("r.", &format!("t{right}."))
        };
        let mut conjuncts = vec![self.tie()];
        conjuncts.extend(self.random.random_ratio(1, 4).then(|| self.tie()));
        if self.random.random_ratio([1, 19, 0, 1][self.style as usize], 20) {
            let (before, after) = (self.length(), self.length());
            let from = self.pick(&["l.ts", &format!("l.ts - INTERVAL '{before}'")]);
            conjuncts.push(format!("r.ts BETWEEN {from} AND l.ts + INTERVAL '{after}'"));
        }
        let on = Vec::from_iter(conjuncts.into_iter().map(|it| between(self, it))).join(" AND ");
        let kind =
            if self.random.random_ratio(1, 30) && self.style == WINDOWS { "LEFT" } else { "" };
        format!("{left} {kind} JOIN {right} ON {on}")
    }

    fn tie(&mut self) -> String {
        match self.random.random_range(0..12) {
            0..7 => "l.k = r.k".into(),
            7 if self.may_fail => {
                self.pick(&["6 / l.n = r.n", "l.k = r.k AND 6 / (l.n - r.n) > 0"])
            }
            _ => self.pick(&[
                "l.n = r.n",
                "l.n % 2 = r.n % 2",
                "l.k = r.k AND l.n <> r.n",
                "l.x <= r.x",
                "r.n BETWEEN l.n - 1 AND l.n + 2",
                "l.n + 1 = r.n",
                "l.n = r.x",
            ]),
        }
    }

    fn input(&mut self) -> String {
        let (table, length) = (self.pick(&["a", "b"]), self.length());
        let style = if self.random.random_ratio(1, 20) {
            self.random.random_range(0..4)
        } else {
            self.style
        };
        let input = match (style, self.random.random_range(0..8)) {
            (LOOKUPS, _) if self.inputs > 0 && self.style == LOOKUPS => "look".into(),
            (WINDOWS, 0..4) => format!("{table} [RANGE {length}]"),
            (WINDOWS, _) => {
                table + &self.pick(&[" [ROWS 4]", " [LATEST]", " [PARTITION BY k ROWS 2]", ""])
            }
            (_, 0) => format!("(SELECT k, n, x, ts + INTERVAL '{length}' AS ts FROM {table})"),
            (_, 1) => format!("(SELECT * FROM {table} WHERE n > 0)"),
            _ => table,
        };
        self.inputs += 1;
        format!("{input} t{}", self.inputs - 1)
    }
}

/// The case has the tree. The other programs have eddies.
fn case(seed: u64, mode: Mode, may_fail: bool) -> (Case, [Program; 2]) {
    let mut random = StdRng::seed_from_u64(seed);
    let streams = Streams::new(&mut random);
    let text = Joins { random: &mut random, style: seed as u32 % 4, may_fail, inputs: 0 }.query();
    let query = sql::query(&text, &streams.schema).unwrap_or_else(|it| panic!("{text}\n{it}"));
    let [program, observed, shuffled] = [
        Program::with(&query, mode, Techniques { eddies: false, ..Techniques::default() }),
        Program::new(&query, mode),
        Program::routed_at_random(&query, mode, seed),
    ]
    .map(|program| program.unwrap_or_else(|it| panic!("{text}\n{it}")));
    let title = format!("seed {seed}: {text}\n{program:?}{observed:?}");
    (Case { random, streams, query, program, title }, [observed, shuffled])
}

#[test]
fn an_eddy_gives_what_the_tree_does_even_of_late_rows() {
    let (mut fruitful, mut late, mut failed) = ([0; 4], 0, 0);
    for seed in seeds().take(seeds().count() / 2) {
        let mode = if seed % 5 == 0 { Mode::Once } else { Mode::Continuous };
        let (Case { program: tree, streams, title, .. }, eddies) = case(seed, mode, true);
        let run = |program: &Program| {
            let mut random = StdRng::seed_from_u64(seed);
            let mut seen = Run::new(program, &streams, &mut random).hastily(seed as i64 % 3 * 3);
            if let (Ok((changes, ..)), Mode::Once) = (&mut seen, mode) {
                changes.sort_by_cached_key(|change| format!("{change:?}"));
            }
            (seen, program.clocks(), program.key(), program.can_change(), program.hint())
        };
        let expected = run(&tree);
        assert!(!tree.explain().contains("Eddy"), "{title}");
        for eddy in &eddies {
            assert_eq!(run(eddy), expected, "{title}");
        }
        match expected.0 {
            _ if !eddies[0].explain().contains("Eddy") => {}
            Ok((changes, missed, _)) => {
                fruitful[seed as usize % 4] += usize::from(!changes.is_empty());
                late += missed.missed;
            }
            Err(_) => failed += 1,
        }
    }
    let enough = seeds().count() / 200;
    assert!(fruitful.iter().all(|&it| it > enough), "few eddies give anything: {fruitful:?}");
    assert!(late > 0 && failed > 0, "{late} rows were late, and {failed} queries failed");
}

#[test]
fn an_eddy_gives_the_relational_result_and_goes_on_after_a_replay() {
    for seed in seeds().step_by(7) {
        let (mut case, [_, shuffled]) = case(seed, Mode::Continuous, false);
        case.program = shuffled;
        let mut whole = case.run();
        for instant in INSTANTS.step_by(12) {
            let expected = case.expected(instant, Mode::Continuous);
            assert_eq!(result_at(&whole, instant), expected, "at {instant}, {}", case.title);
        }
        let Case { program, streams, random, title, .. } = &mut case;
        let stop = random.random_range(10..35);
        let (frontier, needs) = Run::new(program, streams, random).until(stop, title);
        let mut replay = Run::new(program, streams, random);
        replay.forget_before(&needs);
        let mut replayed = replay.finish(title);
        whole.retain(|change| change.instant >= frontier);
        replayed.retain(|change| change.instant >= frontier);
        assert_eq!(replayed, whole, "from {frontier} with {needs:?}, {title}");
    }
}

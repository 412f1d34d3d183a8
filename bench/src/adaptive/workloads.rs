//! Queries in each of their orders, and streams whose selectivities change from phase to phase.

use anyhow::Result;
use streamgrid_model::{BatchBuilder, Schema, Timestamp, Value};

use crate::standing::{self, Slice};

/// Rows in a slice, and nanoseconds between two of them.
const SLICE: u64 = 2048;
const TICK: i64 = 100_000;

/// How many hosts, and how many users.
const KEYS: u64 = 1000;

/// A table's name, and its values between `id` and `ts`.
type Event = (&'static str, Vec<Value<'static>>);

pub(super) struct Workload {
    pub(super) name: &'static str,
    tables: &'static [(&'static str, &'static str)],
    /// The query in every order. The eddy gets the first, which is a poor one for the first phase.
    pub(super) orders: Vec<String>,
    /// Each with its number of phases, which are equally long.
    pub(super) streams: &'static [(&'static str, u64)],
    event: fn(phase: u64, &mut Dice) -> Event,
}

pub(super) fn all() -> [Workload; 3] {
    [filter(), join_on_one_key(), star_join()]
}

/// Three costly conjuncts, of which one passes 2% and the others 95%, and a cheap one that passes 80%.
fn filter() -> Workload {
    let conjuncts = [
        "regexp_matches(path, '^/api/v[0-9]+/(orders|carts)/[0-9]+')",
        "lower(agent) LIKE '%mobile%'",
        "regexp_matches(line, '(timeout|refused) after [0-9]+ ms')",
        "status >= 200",
    ];
    let query = |order: Vec<&str>| format!("SELECT id FROM log WHERE {}", order.join(" AND "));
    Workload {
        name: "filter",
        tables: &[("log", "line TEXT, agent TEXT, path TEXT, status BIGINT")],
        orders: permutations(&conjuncts).into_iter().map(query).collect(),
        streams: &[("steady", 1), ("one swap", 2), ("two swaps", 3)],
        event: |phase, dice| {
            let mut text = |place: u64, words: [&'static str; 2]| {
                let passes = dice.below(100) < if place == phase { 2 } else { 95 };
                (words[usize::from(passes)], dice.below(1_000_000))
            };
            let (line, n) = text(0, ["answered", "timeout"]);
            let line = format!("upstream 10.0.3.{} {line} after {n} ms", n % 250);
            let (agent, n) = text(1, ["Desktop", "Mobile"]);
            let agent = format!("Mozilla/5.0 (Linux; build {n}) Gecko {agent}");
            let (path, n) = text(2, ["images", "orders"]);
            let path = format!("/api/v2/{path}/{n}?fields=state,total");
            let status = 100 + dice.below(500) as i64;
            ("log", vec![line.into(), agent.into(), path.into(), status.into()])
        },
    }
}

/// Three streams in sliding windows. Two are busy, and the third has 0.2% of the rows.
fn join_on_one_key() -> Workload {
    let query = |[x, y, z]: [&str; 3]| {
        format!(
            "SELECT cpu.id AS c, disk.id AS d, net.id AS n FROM {x} [RANGE 1 SECOND] \
             JOIN {y} [RANGE 1 SECOND] ON {x}.host = {y}.host \
             JOIN {z} [RANGE 1 SECOND] ON {x}.host = {z}.host"
        )
    };
    Workload {
        name: "join",
        tables: &[("cpu", "host BIGINT"), ("disk", "host BIGINT"), ("net", "host BIGINT")],
        orders: [["disk", "net", "cpu"], ["cpu", "disk", "net"], ["cpu", "net", "disk"]]
            .map(query)
            .into(),
        // After just one swap, the tree that joins the two quiet streams first would still be good.
        streams: &[("steady", 1), ("two swaps", 3)],
        event: |phase, dice| {
            let table = if dice.below(500) == 0 { phase } else { phase + 1 + dice.below(2) };
            (["cpu", "disk", "net"][table as usize % 3], vec![dice.key()])
        },
    }
}

/// Requests meet alerts by host and logins by user, within a band of time. One of those two is rare.
fn star_join() -> Workload {
    let near = |x: &str, y: &str, millis: u32| {
        let reach = format!("INTERVAL '{millis} milliseconds'");
        format!("{x}.ts BETWEEN {y}.ts - {reach} AND {y}.ts + {reach}")
    };
    let alert = format!("a.host = r.host AND {}", near("a", "r", 500));
    let login = format!("l.account = r.account AND {}", near("l", "r", 500));
    let orders = [
        format!("request r JOIN login l ON {login} JOIN alert a ON {alert}"),
        format!("request r JOIN alert a ON {alert} JOIN login l ON {login}"),
        format!(
            "alert a JOIN login l ON {} JOIN request r ON {alert} AND {login}",
            near("a", "l", 1000)
        ),
    ];
    Workload {
        name: "star join",
        tables: &[
            ("request", "host BIGINT, account BIGINT"),
            ("alert", "host BIGINT"),
            ("login", "account BIGINT"),
        ],
        orders: orders
            .map(|from| format!("SELECT r.id AS r, a.id AS a, l.id AS l FROM {from}"))
            .into(),
        streams: &[("steady", 1), ("one swap", 2)],
        event: |phase, dice| match dice.below(500) {
            0 => (["alert", "login"][phase as usize], vec![dice.key()]),
            1..200 => (["login", "alert"][phase as usize], vec![dice.key()]),
            _ => ("request", vec![dice.key(), dice.key()]),
        },
    }
}

impl Workload {
    pub(super) fn schema(&self) -> Result<Schema> {
        let mut schema = Schema::default();
        let create = |(name, columns): &(_, _)| {
            format!("CREATE TABLE {name} (id BIGINT, {columns}, ts TIMESTAMP)")
        };
        standing::create(&mut schema, self.tables.iter().map(create))?;
        Ok(schema)
    }

    pub(super) fn generate(&self, schema: &Schema, rows: u64, phases: u64) -> Result<Vec<Slice>> {
        let (mut dice, mut slices) = (Dice(1), Vec::new());
        for first in (0..rows).step_by(SLICE as usize) {
            let mut tables =
                Vec::from_iter(schema.iter().map(|it| (it, BatchBuilder::new(it.types()))));
            let end = rows.min(first + SLICE);
            for id in first..end {
                let (name, mut values) = (self.event)(id * phases / rows, &mut dice);
                values.insert(0, (id as i64).into());
                values.push(Timestamp::from_nanos(id as i64 * TICK).into());
                for (_, batch) in tables.iter_mut().filter(|(table, _)| table.name == name) {
                    batch.push(&values).map_err(|(_, mismatch)| mismatch)?;
                }
            }
            let batches = tables.iter_mut().map(|(_, batch)| batch.finish()).collect();
            slices.push(Slice { batches, watermark: end as i64 * TICK });
        }
        Ok(slices)
    }
}

/// A linear congruential generator, so that every run has the same rows.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((self.0 >> 32) * bound) >> 32
    }

    fn key(&mut self) -> Value<'static> {
        (self.below(KEYS) as i64).into()
    }
}

/// The first is the given order.
fn permutations<T: Copy>(items: &[T]) -> Vec<Vec<T>> {
    let starting_with = |first: usize| {
        let others = [&items[..first], &items[first + 1..]].concat();
        permutations(&others).into_iter().map(move |rest| [&[items[first]], &rest[..]].concat())
    };
    if items.is_empty() {
        vec![Vec::new()]
    } else {
        (0..items.len()).flat_map(starting_with).collect()
    }
}

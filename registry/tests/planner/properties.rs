//! What holds after every step of a random history of joins, leaves and detours.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use streamgrid_model::{Condition, Table};
use streamgrid_registry::planner::{Change, Leg, Plan, Planner, Role};
use uuid::Uuid;

use crate::reference::{self, Rows, Universe, is_relevant, keys, within};

const ON_KEYS: &[&str] = &[
    "TRUE",
    "site = 'a'",
    "site = 'b'",
    "site = 'c'",
    "site <> 'a'",
    "site IN ('a', 'b')",
    "site IN ('b', 'c')",
    "n = 1",
    "n = 2",
    "n IN (1, 2)",
    "n < 2",
    "n >= 2",
    "n > 2",
];
const ON_MEASUREMENTS: &[&str] = &["load > 0", "load > 1", "load <= 1", "load IS NOT NULL"];

/// A planner, and what it has been told.
struct Grid {
    rng: StdRng,
    table: Arc<Table>,
    universe: Universe,
    planner: Planner,
    producers: BTreeMap<Uuid, Condition>,
    /// Those that are sources, with their names.
    republishers: BTreeMap<Uuid, (String, Condition)>,
    subscribers: BTreeMap<Uuid, (Role, Condition, BTreeSet<Uuid>)>,
}

/// Calls `check` after each step, with the plans before it and its changes.
fn histories(count: u64, check: impl Fn(&mut Grid, BTreeMap<Uuid, Plan>, Vec<Change>)) {
    let table =
        crate::table("CREATE TABLE t (site TEXT, n BIGINT, load BIGINT, PRIMARY KEY (site, n))");
    for seed in 0..count {
        println!("seed {seed}");
        let mut grid = Grid {
            rng: StdRng::seed_from_u64(seed),
            universe: Universe::new(&table),
            planner: Planner::new(table.clone()),
            table: table.clone(),
            producers: BTreeMap::new(),
            republishers: BTreeMap::new(),
            subscribers: BTreeMap::new(),
        };
        for _ in 0..60 {
            let before = grid.plans(&grid.planner);
            let changes = grid.step();
            check(&mut grid, before, changes);
        }
    }
}

impl Grid {
    fn condition(&mut self, on_measurements: bool) -> Condition {
        let mut atom = || {
            let atoms = if on_measurements && self.rng.random_ratio(1, 4) {
                ON_MEASUREMENTS
            } else {
                ON_KEYS
            };
            atoms[self.rng.random_range(0..atoms.len())]
        };
        let (a, b, c) = (atom(), atom(), atom());
        let text = match self.rng.random_range(0..6) {
            0..2 => a.into(),
            2..4 => format!("{a} AND {b}"),
            4 => format!("{a} OR {b}"),
            _ => format!("{a} AND {b} OR {c}"),
        };
        crate::condition(&text, &self.table)
    }

    /// Ids come from small ranges, so that they are often known, and are used again after leaving.
    fn id(&mut self, range: std::ops::Range<u128>) -> Uuid {
        Uuid::from_u128(self.rng.random_range(range))
    }

    fn step(&mut self) -> Vec<Change> {
        let (producer, republisher, subscriber) = (self.id(20..28), self.id(0..10), self.id(0..15));
        match self.rng.random_range(0..16) {
            0..3 => {
                let view = self.condition(false);
                self.producers.entry(producer).or_insert(view.clone());
                self.planner.add_producer(producer, view)
            }
            3 => {
                self.producers.remove(&producer);
                self.planner.remove_producer(producer)
            }
            4..9 => {
                let Some((_, view, _)) = self.subscribers.get(&republisher).cloned() else {
                    return self.subscribe(republisher, Role::Republisher);
                };
                let name = format!("r{}", self.rng.random_range(0..20));
                self.republishers.entry(republisher).or_insert((name.clone(), view.clone()));
                self.planner.add_republisher(republisher, &name, view)
            }
            9 => {
                self.republishers.remove(&republisher);
                self.planner.remove_republisher(republisher)
            }
            10..14 if subscriber.as_u128() >= 10 => self.subscribe(subscriber, Role::Consumer),
            10..14 if !self.subscribers.contains_key(&subscriber) => {
                self.subscribe(subscriber, Role::Republisher)
            }
            14 if !self.republishers.contains_key(&subscriber) => {
                self.subscribers.remove(&subscriber);
                self.planner.remove_subscriber(subscriber);
                Vec::new()
            }
            _ => {
                let count = self.rng.random_range(0..3);
                let avoided: BTreeSet<_> = (0..count).map(|_| self.id(0..10)).collect();
                self.subscribers.entry(subscriber).and_modify(|known| known.2 = avoided.clone());
                self.planner.avoid(subscriber, avoided)
            }
        }
    }

    fn subscribe(&mut self, id: Uuid, role: Role) -> Vec<Change> {
        let condition = self.condition(true);
        if !self.subscribers.contains_key(&id) {
            self.planner.add_subscriber(id, role, condition.clone());
            self.subscribers.insert(id, (role, condition, BTreeSet::new()));
        }
        Vec::new()
    }

    fn plans(&self, planner: &Planner) -> BTreeMap<Uuid, Plan> {
        self.subscribers.keys().map(|&id| (id, planner.plan(id).expect("a plan").clone())).collect()
    }

    /// The republishers' views, in name order.
    fn views(&self) -> Vec<(Uuid, Rows)> {
        let mut all = Vec::from_iter(&self.republishers);
        all.sort_by_key(|(_, (name, _))| name);
        all.into_iter().map(|(&id, (_, view))| (id, self.universe.rows(view))).collect()
    }

    /// The rows that these legs bring from republishers, which must have them, and bring none twice.
    fn republished(&self, query: Rows, legs: &[Leg]) -> Rows {
        legs.iter().fold(0, |earlier, leg| {
            let rows = query & self.universe.channels(&leg.channels);
            assert!(rows != 0 && rows & earlier == 0);
            assert!(within(rows, self.universe.rows(&self.republishers[&leg.source].1)));
            earlier | rows
        })
    }
}

#[test]
fn each_wanted_row_has_exactly_one_leg() {
    histories(40, |grid, _, _| {
        for (id, plan) in grid.plans(&grid.planner) {
            let query = grid.universe.rows(&grid.subscribers[&id].1);
            let republished = grid.republished(query, &plan.republishers);
            for (&producer, view) in &grid.producers {
                let direct =
                    plan.leg(producer).map_or(0, |leg| grid.universe.channels(&leg.channels));
                assert_eq!(query & direct, query & grid.universe.rows(view) & !republished);
            }
        }
    });
}

#[test]
fn plans_of_any_ages_have_no_cycle() {
    histories(40, |grid, before, _| {
        let mut reads = BTreeMap::<_, BTreeSet<_>>::new();
        for (id, plan) in before.into_iter().chain(grid.plans(&grid.planner)) {
            reads.entry(id).or_default().extend(plan.republishers.iter().map(|leg| leg.source));
        }
        while !reads.is_empty() {
            let is_lowest = |id: &Uuid| !reads[id].iter().any(|source| reads.contains_key(source));
            let lowest = reads.keys().copied().find(is_lowest).expect("a cycle");
            reads.remove(&lowest);
        }
    });
}

#[test]
fn plans_follow_the_rules_to_the_letter() {
    histories(40, |grid, _, _| {
        let universe = &grid.universe;
        let producers: Vec<_> =
            grid.producers.iter().map(|(&id, view)| (id, universe.rows(view))).collect();
        for (id, plan) in grid.plans(&grid.planner) {
            let (role, condition, avoided) = &grid.subscribers[&id];
            let query = universe.rows(condition);
            let mut republishers = grid.views();
            republishers.retain(|(id, _)| !avoided.contains(id));
            let legs =
                plan.legs().map(|leg| (leg.source, query & universe.channels(&leg.channels)));
            let actual = (plan.classes.clone(), legs.collect());
            assert_eq!(actual, reference::plan(*role, query, &republishers, &producers));

            // A leg that named an exception it does not need would restart when that one changes.
            for Leg { channels, .. } in plan.legs() {
                let share = query & universe.rows(&channels.within);
                assert!(channels.except.iter().all(|except| share & universe.rows(except) != 0));
            }
        }
    });
}

#[test]
fn any_order_gives_the_plans_of_a_fresh_start() {
    histories(12, |grid, _, _| {
        type Join<'a> = Box<dyn Fn(&mut Planner) -> Vec<Change> + 'a>;
        let mut joins: Vec<Join<'_>> = Vec::new();
        for (&id, view) in &grid.producers {
            joins.push(Box::new(move |planner| planner.add_producer(id, view.clone())));
        }
        for (&id, (name, view)) in &grid.republishers {
            joins.push(Box::new(move |planner| planner.add_republisher(id, name, view.clone())));
        }
        for (&id, (role, condition, avoided)) in &grid.subscribers {
            if avoided.is_empty() {
                assert_eq!(
                    grid.planner.plan(id),
                    Some(&grid.planner.plan_afresh(*role, condition))
                );
            }
            joins.push(Box::new(move |planner| {
                planner.add_subscriber(id, *role, condition.clone());
                planner.avoid(id, avoided.clone())
            }));
        }
        joins.shuffle(&mut grid.rng);
        let mut fresh = Planner::new(grid.table.clone());
        for join in joins {
            join(&mut fresh);
        }
        assert_eq!(grid.plans(&fresh), grid.plans(&grid.planner));
    });
}

#[test]
fn changes_are_just_the_legs_that_differ() {
    histories(40, |grid, before, changes| {
        let mut differences = BTreeSet::new();
        for (subscriber, old) in before {
            let Some(new) = grid.planner.plan(subscriber) else { continue };
            let sources = old.legs().chain(new.legs()).map(|leg| leg.source);
            let differing = sources.filter(|&source| old.leg(source) != new.leg(source));
            differences.extend(differing.map(|source| Change { subscriber, source }));
        }
        assert_eq!(changes, Vec::from_iter(differences));
    });
}

#[test]
fn routes_to_holders_are_complete_and_disjoint() {
    histories(25, |grid, _, _| {
        let view = grid.condition(false);
        for (&id, (_, condition, _)) in &grid.subscribers {
            let query = grid.universe.rows(condition);
            let wanted = query & grid.universe.rows(&view);
            let routes = grid.planner.holders(id, &view);
            for route in &routes {
                assert_eq!(grid.republished(query, route), wanted);
                assert!(route.iter().all(|leg| leg.source != id));
            }

            let mut holders = grid.views();
            holders.retain(|&(holder, view)| holder != id && is_relevant(view, wanted));
            let (whole, partial): (Vec<_>, Vec<_>) =
                holders.iter().partition(|h| within(wanted, h.1));
            let whole: Vec<_> = whole.iter().map(|&(holder, _)| vec![holder]).collect();
            let sources = |route: &Vec<Leg>| Vec::from_iter(route.iter().map(|leg| leg.source));
            assert!(Vec::from_iter(routes.iter().map(sources)).starts_with(&whole));
            let jointly = partial.iter().fold(0, |rows, &(_, view)| rows | keys(view));
            assert_eq!(
                routes.len(),
                whole.len() + usize::from(wanted != 0 && within(wanted, jointly))
            );
        }
    });
}

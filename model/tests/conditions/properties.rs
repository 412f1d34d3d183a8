//! Every answer equals the one that looking at all rows gives.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::RngExt;
use streamgrid_model::{
    Broad, Channels, Condition, ConditionIndex, Expr, GroupedFilter, Value, satisfiable, sql,
};

use crate::world::{World, compare, sample};

const ALL: &[usize] = &[0, 1, 2, 3, 4, 5, 6];
const KEY: &[usize] = &[0, 1];

/// A failing test's output ends with the seed at fault.
fn worlds(count: u64, columns: &[usize]) -> impl Iterator<Item = World> {
    (0..count).inspect(|seed| println!("seed {seed}")).map(|seed| World::new(seed, columns))
}

#[test]
fn satisfiability_and_entailment_are_exact() {
    for mut world in worlds(1_000, ALL) {
        let ((a, _, in_a), (b, _, in_b)) = (world.condition(), world.condition());
        assert_eq!(a.is_satisfiable(), in_a.contains(&true));
        assert_eq!(a.overlaps(&b), world.any(|row| in_a[row] && in_b[row]));
        assert_eq!(a.entails(&b), !world.any(|row| in_a[row] && !in_b[row]));
        assert_eq!(a.is_equivalent(&b), in_a == in_b);
        assert_eq!(Condition::always().entails(&a), !in_a.contains(&false));
        let both = a.and(&b).unwrap();
        let in_both = world.kept(|batch, rows| both.retain(batch, rows));
        assert!(!world.any(|row| in_both[row] != (in_a[row] && in_b[row])));
    }
}

#[test]
fn the_search_finds_a_row_just_if_there_is_one() {
    for mut world in worlds(400, ALL) {
        let count = world.rng.random_range(0..3);
        let all: Vec<_> = (0..count).map(|_| world.condition()).collect();
        let mut left: Vec<_> = (0..world.rows.len()).collect();
        left.retain(|&row| all.iter().all(|(_, _, truth)| truth[row]));
        let all: Vec<_> = all.iter().map(|(condition, ..)| condition).collect();
        // Small obstacles pile up until they cover everything, which is when the search is hardest.
        let mut none = Vec::new();
        for _ in 0..40 {
            assert_eq!(satisfiable(&all, &Vec::from_iter(&none)), !left.is_empty());
            if left.is_empty() {
                break;
            }
            let obstacle = Expr::And((0..2).map(|_| world.expr(0, false)).collect());
            let truth = world.truth(&obstacle);
            left.retain(|&row| !truth[row]);
            none.push(Condition::exact(&obstacle, &world.table).unwrap());
        }
    }
}

#[test]
fn batches_are_filtered_like_single_rows() {
    for mut world in worlds(500, ALL) {
        let (condition, _, truth) = world.condition();
        let mut selection = Vec::from_iter(0..truth.len() as u32);
        if world.rng.random() {
            selection = sample(&selection, world.rng.random_range(0..8), &mut world.rng);
        }
        let (mut inside, mut outside) = (selection.clone(), selection.clone());
        condition.retain(&world.batch, &mut inside);
        condition.exclude(&world.batch, &mut outside);
        assert_eq!((inside, outside), selection.iter().partition(|&&row| truth[row as usize]));
        for row in selection.into_iter().map(|row| row as usize) {
            let culprit = condition.culprit(&world.batch, row);
            assert_eq!(culprit.is_some(), !truth[row] && condition.is_satisfiable());
            assert!(culprit.is_none_or(|column| condition.columns().contains(&column)));
        }
    }
}

#[test]
fn keys_and_pinned_values_are_projections() {
    for mut world in worlds(500, ALL) {
        let (condition, _, truth) = world.condition();
        let inside =
            || world.rows.iter().zip(&truth).filter(|(_, holds)| **holds).map(|(row, _)| row);
        let channel = |row: &Vec<Value<'_>>| format!("{:?}", &row[..KEY.len()]);
        let channels: BTreeSet<_> = inside().map(channel).collect();
        let expected: Vec<_> =
            world.rows.iter().map(|row| channels.contains(&channel(row))).collect();
        let keys = condition.keys(&world.table);
        assert_eq!(world.kept(|batch, rows| keys.retain(batch, rows)), expected);
        assert!(keys.columns().iter().all(|column| KEY.contains(column)));

        for &column in ALL {
            if let Some(value) = condition.pinned(column, &world.table) {
                let is_it =
                    |x: &Value<'_>| *x == value || compare(x, &value).is_some_and(|o| o.is_eq());
                assert!(inside().all(|row| is_it(&row[column])));
            }
        }
    }
}

#[test]
fn covering_loses_no_row() {
    for mut world in worlds(600, ALL) {
        let expr = world.expr(3, true);
        let covering = Condition::covering(&expr, &world.table);
        let (kept, truth) =
            (world.kept(|batch, rows| covering.retain(batch, rows)), world.truth(&expr));
        assert!(!world.any(|row| truth[row] && !kept[row]));
        if let Ok(exact) = Condition::exact(&expr, &world.table) {
            assert_eq!((exact, kept), (covering, truth));
        }
    }
}

#[test]
fn conditions_survive_sql_and_the_wire() {
    for mut world in worlds(1_000, ALL) {
        let (condition, _, truth) = world.condition();
        let table = &world.table;
        assert_eq!(Condition::decode(&(&condition).into(), table).as_ref(), Ok(&condition));
        let expr = condition.to_expr(table);
        assert_eq!(world.truth(&expr), truth, "{expr:?}");
        let text = expr.sql(table).to_string();
        let parsed = sql::filter(&text, table).unwrap();
        assert!(Condition::exact(&parsed, table).unwrap().is_equivalent(&condition), "{text}");
    }
}

fn channels(world: &mut World) -> (Channels, Vec<bool>) {
    let (within, _, mut truth) = world.condition();
    let except = (0..world.rng.random_range(0..3)).map(|_| {
        let (exception, _, excepted) = world.condition();
        truth.iter_mut().zip(excepted).for_each(|(holds, excepted)| *holds &= !excepted);
        exception
    });
    (Channels { within, except: except.collect() }, truth)
}

#[test]
fn channels_are_a_difference() {
    for mut world in worlds(1_000, KEY) {
        let (leg, on_leg) = channels(&mut world);
        let (query, filter, wanted) = world.condition();
        assert_eq!(world.kept(|batch, rows| leg.retain(batch, rows)), on_leg);
        assert_eq!(leg.meets(&[&query]), world.any(|row| wanted[row] && on_leg[row]));
        assert_eq!(leg.contains(&[&query]), !world.any(|row| wanted[row] && !on_leg[row]));
        assert_eq!(Channels::decode(&(&leg).into(), &world.table).as_ref(), Ok(&leg));

        for filter in [filter, world.expr(2, true)] {
            let (wanted, shown) =
                (world.truth(&filter), world.truth(&leg.to_expr(&filter, &world.table)));
            assert!(!world.any(|row| shown[row] != (wanted[row] && on_leg[row])));
        }
    }
}

#[test]
fn legs_cover_just_if_no_row_is_left() {
    for mut world in worlds(600, KEY) {
        let (query, _, mut left) = world.condition();
        let mut legs = Vec::new();
        for _ in 0..8 {
            assert_eq!(Channels::cover(&Vec::from_iter(&legs), &[&query]), !left.contains(&true));
            let (leg, on_leg) = channels(&mut world);
            left.iter_mut().zip(on_leg).for_each(|(left, on_leg)| *left &= !on_leg);
            legs.push(leg);
        }
    }
}

#[test]
fn the_index_finds_what_a_scan_finds() {
    for mut world in worlds(100, ALL) {
        let (mut index, mut plain) = (ConditionIndex::default(), BTreeMap::new());
        for _ in 0..60 {
            let key = world.rng.random_range(0..20);
            let condition = Condition::covering(&world.expr(2, false), &world.table);
            let scan = plain.iter().filter(|(_, other)| condition.overlaps(other));
            assert_eq!(index.overlapping(&condition), Vec::from_iter(scan.map(|(key, _)| key)));
            if world.rng.random_ratio(1, 3) {
                assert_eq!(index.remove(&key), plain.remove(&key));
            } else {
                index.insert(key, condition.clone());
                plain.insert(key, condition);
            }
        }
    }
}

#[test]
fn a_grouped_filter_finds_each_conditions_rows_or_names_the_broad_ones() {
    let mut answered = 0;
    for mut world in worlds(150, ALL) {
        let count = world.rng.random_range(1..12);
        let all: Vec<_> = (0..count).map(|_| world.condition()).collect();
        let mut filter = GroupedFilter::new(all.iter().map(|(condition, ..)| condition));
        for length in [1, 3, 9, 40] {
            let rows = (0..length).map(|_| world.rng.random_range(0..world.rows.len() as u32));
            let rows = Vec::from_iter(rows);
            let wanted = all.iter().map(|(_, _, truth)| {
                Vec::from_iter((0..length).filter(|&at| truth[rows[at as usize] as usize]))
            });
            let wanted = wanted.enumerate().filter(|(_, rows)| !rows.is_empty());
            match filter.apply(&world.batch.take(&rows)) {
                Ok(matches) => {
                    let found = matches.iter().map(|(condition, rows)| (condition, rows.to_vec()));
                    assert_eq!(BTreeMap::from_iter(found), BTreeMap::from_iter(wanted));
                    answered += 1;
                }
                Err(Broad(conditions)) => assert!(!conditions.is_empty()),
            }
        }
    }
    assert!(answered > 400, "{answered}");
}

#[test]
fn the_condition_around_others_holds_wherever_they_do() {
    for mut world in worlds(100, ALL) {
        let count = world.rng.random_range(1..12);
        let all: Vec<_> = (0..count).map(|_| world.condition()).collect();
        let around = Condition::around(all.iter().map(|(condition, ..)| condition));
        let inside = world.kept(|batch, rows| around.retain(batch, rows));
        assert!(!world.any(|row| !inside[row] && all.iter().any(|(_, _, truth)| truth[row])));
    }
}

#[test]
fn the_condition_around_many_is_small_and_keeps_the_widest_gaps() {
    let table = crate::table();
    let condition = |text: &str| Condition::covering(&sql::filter(text, &table).unwrap(), &table);
    let ranges = (0..500).chain(9000..9500).map(|n| format!("m BETWEEN {n}0 AND {n}4"));
    let sites = (0..300).map(|n| format!("site = 's{n}' AND x > {n}"));
    let all = Vec::from_iter(ranges.chain(sites).map(|text| condition(&text)));
    let around = Condition::around(&all);
    assert!(all.iter().all(|each| each.entails(&around)));
    assert!(around.count_cuts() <= 70, "{around:?}");
    assert!(!around.overlaps(&condition("m BETWEEN 5000 AND 89999 AND site = 't'")));
}

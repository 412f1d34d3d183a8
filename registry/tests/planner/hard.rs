//! Conditions that are built to be hard to compare: more pigeons than holes.

use std::sync::Arc;

use streamgrid_model::{Channels, Table, decide, sql};
use streamgrid_registry::planner::{Planner, Role};
use uuid::Uuid;

use crate::{condition, table};

fn pigeons(count: usize) -> Arc<Table> {
    let names = Vec::from_iter((0..count).map(|pigeon| format!("p{pigeon}")));
    table(&format!(
        "CREATE TABLE t ({} INT, PRIMARY KEY ({}))",
        names.join(" INT, "),
        names.join(",")
    ))
}

/// Two of the pigeons share this hole.
fn crowded(pigeons: usize, hole: usize) -> String {
    let pairs = (0..pigeons).flat_map(|a| (0..a).map(move |b| (a, b)));
    Vec::from_iter(pairs.map(|(a, b)| format!("p{a} = {hole} AND p{b} = {hole}"))).join(" OR ")
}

/// Each of the pigeons is in one of the holes.
fn housed(pigeons: usize) -> String {
    let each = (0..pigeons).map(|pigeon| format!("p{pigeon} BETWEEN 1 AND {}", pigeons - 1));
    Vec::from_iter(each).join(" AND ")
}

#[test]
fn a_view_that_is_hard_by_itself_is_refused() {
    let view = |count| {
        let crowded = Vec::from_iter((1..count).map(|hole| crowded(count, hole))).join(" OR ");
        sql::producer_view(&format!("NOT ({}) OR {crowded}", housed(count)), &pigeons(count))
    };
    assert!(view(4).is_ok());
    let error = view(8).unwrap_err().to_string();
    assert!(error.contains("limit on the work of comparing"), "{error}");
}

/// An exact search would take some 13! steps.
#[test]
fn views_that_are_hard_together_get_a_safe_plan() {
    let (table, count) = (pigeons(14), 14);
    let wanted = condition(&housed(count), &table);
    let views = Vec::from_iter((1..count).map(|hole| condition(&crowded(count, hole), &table)));
    assert_eq!(decide(&[&wanted], &Vec::from_iter(&views)), None);

    let mut planner = Planner::new(table.clone());
    for (id, view) in (1..).zip(&views) {
        planner.add_republisher(Uuid::from_u128(id), &format!("r{id:02}"), view.clone());
    }
    planner.add_producer(Uuid::nil(), condition("TRUE", &table));
    let plan = planner.plan_afresh(Role::Consumer, &wanted);
    // The republishers have it all, but since that cannot be shown, the producer is asked for the rest.
    assert_eq!(plan.republishers.len(), views.len());
    assert_eq!(plan.producers[&Uuid::nil()].channels.except, views);
    let legs = Vec::from_iter(plan.republishers.iter().map(|leg| &leg.channels));
    assert!(!Channels::cover(&legs, &[&wanted]));
}

#[test]
fn large_plain_questions_are_answered() {
    let table = table("CREATE TABLE t (site INT, host INT, load INT, PRIMARY KEY (site, host))");
    let pairs = (0..256).map(|n| format!("site = {n} AND host = {n} AND load > {n}"));
    let diagonal = Vec::from_iter(pairs).join(" OR ");
    let view = sql::view(&diagonal, &table).unwrap().condition;
    assert_eq!(decide(&[&view, &view.keys(&table)], &[&view]), Some(false));

    let cells = (0..2500).map(|n| format!("site = {} AND host = {}", n / 50, n % 50));
    let cells = Vec::from_iter(cells.map(|cell| condition(&cell, &table)));
    let square = condition("site BETWEEN 0 AND 49 AND host BETWEEN 0 AND 49", &table);
    assert_eq!(decide(&[], &Vec::from_iter(&cells)), Some(true));
    assert_eq!(decide(&[&square], &Vec::from_iter(&cells)), Some(false));
}

use rand::{RngExt, SeedableRng, rngs::StdRng};
use streamgrid_model::{
    Schema,
    sql::{self, Statement},
};

use super::*;

const NO_BOUND: usize = usize::MAX;

fn table() -> Arc<Table> {
    let create = "CREATE TABLE cpu (host BIGINT, site TEXT, load DOUBLE, PRIMARY KEY (host, site))";
    match sql::statement(create, &Schema::default()).unwrap() {
        Statement::CreateTable { table, .. } => table.into(),
        other => panic!("{other:?}"),
    }
}

fn member(kind: Kind, node: &str, condition: &str) -> Member {
    let condition = sql::view(condition, &table()).unwrap().condition;
    Member { kind, name: format!("{kind:?}"), node: node.into(), condition, rate: 1.0 }
}

/// Each site is a node, with so many producers.
fn producers(sites: &[(&str, usize)]) -> Vec<Member> {
    let hosts = sites.iter().flat_map(|&(site, hosts)| (0..hosts).map(move |host| (site, host)));
    let view = |site, host| format!("site = '{site}' AND host = {host}");
    hosts.map(|(site, host)| member(Kind::Producer, site, &view(site, host))).collect()
}

fn consumers(count: usize, condition: &str) -> Vec<Member> {
    vec![member(Kind::Consumer, "desk", condition); count]
}

/// Each suggestion as `node: view`, and the load with them.
fn improved(members: &[Vec<Member>], fan_in: usize, fan_out: usize) -> (Vec<String>, Load) {
    let mut hierarchy = Hierarchy::new(table(), members.concat());
    let name = |index| format!("r{index:04}");
    let place = |node: Option<&str>, _| node.unwrap_or("hub").to_owned();
    let suggestions = hierarchy.improve(Bounds { fan_in, fan_out }, name, place);
    let mut load = Load::default();
    hierarchy.weigh(&mut load);
    let lines = suggestions.iter().map(|it| format!("{}: {}", it.node, it.view.sql(&table())));
    (lines.collect(), load)
}

#[test]
fn a_grid_within_its_bounds_is_left_alone() {
    let (lines, load) = improved(&[producers(&[("a", 2), ("b", 1)]), consumers(2, "TRUE")], 3, 2);
    assert!(lines.is_empty());
    assert_eq!(
        (load.fan_in.legs, load.fan_out.legs, load.legs(), load.connections()),
        (3, 2, 6, 2)
    );
    assert!((load.rate() - 2.0).abs() < 1e-9);
}

#[test]
fn producers_are_gathered_by_site_on_their_own_nodes() {
    let grid = [producers(&[("a", 4), ("b", 4), ("c", 4)]), consumers(1, "load > 0.9")];
    let (lines, load) = improved(&grid, 4, NO_BOUND);
    assert_eq!(lines, ["c: site = 'c'", "b: site = 'b'", "a: site = 'a'"]);
    assert_eq!(load.fan_in.legs, 4);
}

#[test]
fn only_what_is_asked_for_is_gathered_and_only_as_far_as_needed() {
    let grid = [producers(&[("a", 6), ("b", 50)]), consumers(1, "site = 'a'")];
    assert_eq!(improved(&grid, 4, NO_BOUND).0, ["a: site = 'a' AND host < 4"]);
}

#[test]
fn a_republisher_that_is_there_is_built_on() {
    let there = vec![member(Kind::Republisher, "a", "site = 'a'")];
    let grid = [producers(&[("a", 3), ("b", 3)]), there, consumers(1, "TRUE")];
    assert_eq!(improved(&grid, 3, NO_BOUND).0, ["b: site = 'b'"]);
}

#[test]
fn a_republisher_whose_view_cuts_across_the_tiles_is_relieved() {
    let there = vec![member(Kind::Republisher, "a", "host IN (1, 3, 5) AND load > 0")];
    let (lines, load) = improved(&[producers(&[("a", 6)]), there], 2, NO_BOUND);
    assert_eq!((lines.len(), load.fan_in.legs), (1, 2));
}

#[test]
fn consumers_of_different_keys_are_parted() {
    let desks = (0..9).flat_map(|host| consumers(1, &format!("host = {host}")));
    let grid = [vec![member(Kind::Producer, "a", "TRUE")], desks.collect()];
    let (lines, load) = improved(&grid, NO_BOUND, 3);
    assert_eq!(lines, ["a: host >= 6", "a: host >= 3 AND host < 6", "a: host < 3"]);
    assert_eq!(load.fan_out.legs, 3);
}

#[test]
fn consumers_of_the_same_rows_are_taken_off_the_producers_and_stay_together() {
    let (lines, load) = improved(&[producers(&[("a", 1), ("b", 1)]), consumers(9, "TRUE")], 5, 3);
    assert_eq!(lines, ["hub: TRUE"]);
    assert_eq!((load.producer_fan_out.legs, load.fan_out.legs), (1, 9));
}

#[test]
fn producers_with_one_view_cannot_be_parted() {
    let grid = [vec![member(Kind::Producer, "a", "TRUE"); 5], consumers(1, "TRUE")];
    let (lines, load) = improved(&grid, 2, NO_BOUND);
    assert_eq!((lines.len(), load.fan_in.legs), (0, 5));
}

#[test]
fn any_fan_in_is_reached_where_views_pin_their_keys() {
    for seed in 0..20 {
        let mut random = StdRng::seed_from_u64(seed);
        let sites = ["a", "b", "it''s", "é", "Z"].map(|site| (site, random.random_range(0..14)));
        let wants = ["TRUE", "site = 'b'", "host < 7", "host = 3 AND load > 1", "site >= 'b'"];
        let desks = wants.iter().filter(|_| random.random()).flat_map(|it| consumers(1, it));
        let grid = [producers(&sites), desks.collect()];
        let bound = random.random_range(2..7);
        let (lines, load) = improved(&grid, bound, NO_BOUND);
        assert!(load.fan_in.legs <= bound, "seed {seed}: {load:?} with {lines:#?}");
    }
}

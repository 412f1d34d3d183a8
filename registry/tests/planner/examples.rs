//! The example of Gray and Nutt, and faults that similar systems have had.

use std::sync::Arc;

use streamgrid_model::{Table, sql};
use streamgrid_registry::planner::{Change, Planner, Role};
use uuid::Uuid;

use crate::{condition, table};

/// A planner that goes by names, which it spells out in the ids.
struct Grid {
    table: Arc<Table>,
    planner: Planner,
}

fn id(name: &str) -> Uuid {
    let mut bytes = [b' '; 16];
    bytes[..name.len()].copy_from_slice(name.as_bytes());
    Uuid::from_bytes(bytes)
}

fn name(id: Uuid) -> String {
    String::from_utf8_lossy(id.as_bytes()).trim_end().into()
}

fn names(ids: impl Iterator<Item = Uuid>) -> String {
    ids.map(name).collect::<Vec<_>>().join(" ")
}

fn listed(changes: Vec<Change>) -> Vec<String> {
    changes.iter().map(|change| names([change.subscriber, change.source].into_iter())).collect()
}

impl Grid {
    fn new(create: &str) -> Self {
        let table = table(create);
        Self { planner: Planner::new(table.clone()), table }
    }

    fn producer(&mut self, name: &str, view: &str) -> Vec<String> {
        listed(self.planner.add_producer(id(name), condition(view, &self.table)))
    }

    fn republisher(&mut self, name: &str, view: &str) -> Vec<String> {
        let view = condition(view, &self.table);
        self.planner.add_subscriber(id(name), Role::Republisher, view.clone());
        listed(self.planner.add_republisher(id(name), name, view))
    }

    fn consumer(&mut self, name: &str, query: &str) {
        self.planner.add_subscriber(id(name), Role::Consumer, condition(query, &self.table));
    }

    fn sources(&self, name: &str) -> String {
        let legs = self.planner.plan(id(name)).into_iter().flat_map(|plan| plan.legs());
        names(legs.map(|leg| leg.source))
    }

    fn classes(&self, name: &str) -> Vec<String> {
        let classes = self.planner.plan(id(name)).into_iter().flat_map(|plan| &plan.classes);
        classes.map(|class| names(class.iter().copied())).collect()
    }
}

fn network_throughput() -> Grid {
    let mut grid = Grid::new(
        r#"CREATE TABLE ntp ("from" TEXT, "to" TEXT, tool TEXT, psize BIGINT, latency DOUBLE,
                             PRIMARY KEY ("from", "to", tool, psize))"#,
    );
    grid.consumer("C", r#""from" = 'hw' AND psize >= 1024"#);
    grid.producer("S1", r#""from" = 'hw' AND tool = 'udp'"#);
    grid.producer("S2", r#""from" = 'hw' AND tool = 'ping'"#);
    grid.producer("S3", r#""from" = 'ral' AND tool = 'ping'"#);
    grid.producer("S4", r#""from" = 'ral' AND tool = 'udp'"#);
    grid.republisher("R1", r#""from" = 'hw'"#);
    grid.republisher("R2", r#""from" = 'ral'"#);
    grid.republisher("R3", "TRUE");
    grid
}

fn cpu() -> Grid {
    Grid::new("CREATE TABLE cpu (site TEXT, n BIGINT, load DOUBLE, PRIMARY KEY (site, n))")
}

#[test]
fn the_hierarchy_follows_republishers_as_they_come_and_go() {
    let hierarchy = |grid: &Grid| ["R1", "R2", "R4", "R3"].map(|name| grid.sources(name));
    let mut grid = network_throughput();
    assert_eq!(hierarchy(&grid), ["S1 S2", "S3 S4", "", "R1 R2"]);
    assert_eq!(grid.classes("C"), ["R1 R3"]);

    assert_eq!(grid.republisher("R4", "tool = 'ping'"), ["R3 R4"]);
    assert_eq!(hierarchy(&grid), ["S1 S2", "S3 S4", "S2 S3", "R1 R2 R4"]);
    assert_eq!((grid.classes("C"), grid.sources("C")), (vec!["R1 R3".into()], "R1".into()));

    let changes = listed(grid.planner.remove_republisher(id("R1")));
    grid.planner.remove_subscriber(id("R1"));
    assert_eq!(changes, ["C R1", "C R3", "R3 R1", "R3 R4", "R3 S1"]);
    assert_eq!(hierarchy(&grid), ["", "S3 S4", "S2 S3", "R2 R4 S1"]);
    assert_eq!(grid.classes("C"), ["R3"]);
}

#[test]
fn a_producer_under_a_republisher_changes_no_plan_above_it() {
    let mut grid = network_throughput();
    assert_eq!(grid.producer("S5", r#""from" = 'hw' AND tool = 'iperf'"#), ["R1 S5"]);
    assert_eq!(grid.producer("S6", "tool = 'iperf'"), ["R1 S6", "R2 S6", "R3 S6"]);
}

#[test]
fn a_detour_lasts_until_it_is_replaced() {
    let mut grid = network_throughput();
    grid.planner.avoid(id("C"), [id("R1"), id("R3")].into());
    grid.consumer("C", r#""from" = 'hw' AND psize >= 1024"#);
    assert_eq!(grid.sources("C"), "S1 S2");
    assert_eq!(listed(grid.planner.avoid(id("C"), [].into())), ["C R1", "C S1", "C S2"]);

    grid.planner.avoid(id("C"), [id("R2")].into());
    grid.consumer("C", r#""from" = 'ral'"#);
    assert_eq!(grid.sources("C"), "R2");
}

#[test]
fn a_repair_may_look_above_and_below() {
    let mut grid = network_throughput();
    grid.republisher("ping", "tool = 'ping'");
    let view = condition(r#""from" IN ('hw', 'ral')"#, &grid.table);
    let routes = grid.planner.holders(id("ping"), &view);
    let routes: Vec<_> =
        routes.iter().map(|legs| names(legs.iter().map(|leg| leg.source))).collect();
    assert_eq!(routes, ["R3", "R1 R2"]);
}

#[test]
fn overlapping_republishers_deliver_each_row_once() {
    let query = "site = 'a' OR load > 0.5";
    let mut grid = cpu();
    grid.producer("p", "TRUE");
    grid.republisher("a", "site = 'a'");
    grid.republisher("loaded", "load >= 0");
    grid.republisher("all", "TRUE");
    grid.consumer("c", query);
    assert_eq!(grid.sources("c"), "all");

    // At site `a`, `loaded` lacks rows that the query wants.
    grid.planner.remove_republisher(id("all"));
    assert_eq!(grid.sources("c"), "a p");
    let leg = grid.planner.plan(id("c")).unwrap().leg(id("p")).unwrap();
    let rest = leg.channels.to_expr(&sql::filter(query, &grid.table).unwrap(), &grid.table);
    assert_eq!(rest, sql::filter(&format!("({query}) AND NOT (site = 'a')"), &grid.table).unwrap());
}

#[test]
fn republishers_with_one_view_do_not_read_each_other() {
    let mut grid = cpu();
    grid.producer("p", "TRUE");
    grid.republisher("one", "n > 4");
    grid.republisher("two", "n >= 5");
    assert_eq!([grid.sources("one"), grid.sources("two")], ["p", "p"]);
}

#[test]
fn a_republisher_of_one_value_does_not_stand_for_a_range() {
    let mut grid = cpu();
    grid.producer("five", "n = 5");
    grid.producer("seven", "n = 7");
    grid.producer("ten", "n = 10");
    grid.republisher("r", "n = 10");
    grid.consumer("above", "n > 5");
    grid.consumer("from", "5 <= n");
    assert_eq!([grid.sources("above"), grid.sources("from")], ["r seven", "r five seven"]);
}

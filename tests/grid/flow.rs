//! Measurements through three levels of republishers on three nodes, while the hierarchy changes.
//!
//! Every consumer must get a plain filter of the input, in each producer's order. While the
//! hierarchy is steady, every leg must count just the rows that the plan gives it.

mod agents;
mod consumer;
pub(crate) mod datasets;
mod run;
mod workload;

use crate::harness::{Grid, names};
use run::Run;
use workload::{Filter, Workload};

/// The input is published in this many rounds.
const ROUNDS: usize = 450;

#[test]
fn generated_rows_survive_a_changing_hierarchy() {
    scenario(&datasets::generated());
}

#[test]
#[ignore = "reads STREAMGRID_TEST_DATA"]
fn seattle_round_trips_survive_a_changing_hierarchy() {
    scenario(&datasets::seattle());
}

#[test]
#[ignore = "reads STREAMGRID_TEST_DATA"]
fn nab_series_survive_a_changing_hierarchy() {
    scenario(&datasets::nab());
}

fn scenario(workload: &Workload) {
    let Workload { leaves: [a, b, c], across, high, queries, .. } = workload;
    let grid = Grid::start(workload.create);
    let mut run = Run::new(&grid, workload);

    build(&mut run, [a, b, c]);
    queries.iter().for_each(|query| run.subscribe(query, "now"));
    run.steadily(40);
    assert_eq!(run.repaired(), 0);

    // Producers join and close all through this part.
    run.under_flow(|admin| admin.remove("leaf1"));
    run.under_flow(|admin| admin.add("across", across, "n1"));
    run.under_flow(|admin| admin.remove("top"));
    run.subscribe_under_flow(&queries[1], "earliest");
    run.under_flow(|admin| admin.add("leaf1", high, "n2"));
    run.under_flow(|admin| admin.remove("middle"));
    run.subscribe_under_flow(&queries[0], "now");
    run.under_flow(|admin| {
        admin.remove("leaf2");
        admin.add("leaf2", a, "n2");
    });
    run.under_flow(|admin| admin.add("top", &Filter::all(), "n1"));
    run.under_flow(|admin| admin.add("middle", &a.or(c), "n3"));
    run.under_flow(|admin| admin.remove("across"));
    run.check_consumers();

    // The same names with other views. Since these start at rest, their counts are exact again.
    for name in ["leaf1", "leaf2", "leaf3", "middle", "top"] {
        run.admin.remove(name);
    }
    build(&mut run, [b, c, a]);
    run.steadily(40);

    // Consumers now merge several legs, and no repair is left over to do that for them.
    let repaired = run.repaired_by_consumers();
    run.admin.remove("top");
    run.steadily(40);
    assert_eq!(run.repaired_by_consumers(), repaired);

    // No republisher is old enough to have all that this one wants.
    run.subscribe(&queries[0], "earliest");
    run.finish();
}

/// Adds three levels, from the top down so that each addition changes the plans above it.
fn build(run: &mut Run, [first, second, third]: [&Filter; 3]) {
    run.admin.add("top", &Filter::all(), "n3");
    run.admin.add("middle", &first.or(second), "n2");
    run.admin.add("leaf1", first, "n1");
    run.admin.add("leaf2", second, "n3");
    run.admin.add("leaf3", third, "n2");

    let topology = run.topology();
    assert_eq!(names(&topology.publisher("middle").sources), "leaf1 leaf2");
    let top = names(&topology.publisher("top").sources);
    assert!(top.starts_with("leaf3 middle"), "top reads {top}");
}

//! Where a stream's partitions are, through heat, losses and restarts.

use std::time::Duration;

use streamgrid_proto::v1::remove_producers_request::Producers;

use super::*;
use crate::LEASE;

impl Grid {
    fn with_partitions(nodes: &[&str], count: u32) -> Self {
        let mut grid = Self::with(nodes);
        grid.sql(&format!("CREATE STREAM s WITH (partitions = {count}) AS SELECT * FROM t"))
            .unwrap();
        grid
    }

    /// For each partition, the nodes of its seats.
    fn seats(&self) -> Vec<String> {
        let all = self.hosts.keys().flat_map(|node| self.catalog.partitions_on(node));
        let all = all.map(|it| (it.index, it.seats.iter().map(|seat| &*seat.node).collect()));
        BTreeMap::from_iter(all).into_values().collect()
    }

    /// Lets time pass, in which copying takes none, and the partitions have these loads.
    fn run(&mut self, time: Duration, loads: &[u64]) {
        for _ in 0..time.div_duration_f64(TICK) as u64 {
            for (node, host) in &self.hosts {
                let status = |it: &peer::Partition| peer::PartitionStatus {
                    producer: it.producer.clone().unwrap().id,
                    epoch: it.epoch,
                    whole: true,
                    owner: (it.seats[0].node == *node).then(|| peer::OwnerStatus {
                        level: true,
                        caught_up: it.seats.iter().map(|seat| seat.node.clone()).collect(),
                        load: loads.get(it.index as usize).copied().unwrap_or(0),
                        ..Default::default()
                    }),
                };
                let partitions = self.catalog.partitions_on(node).map(status).collect();
                let report =
                    peer::Report { applied: host.hello.applied, partitions, ..Default::default() };
                host.session.iter().for_each(|it| self.catalog.report(it, report.clone()).unwrap());
            }
            self.wait(TICK);
        }
    }
}

#[test]
fn only_heat_that_lasts_moves_a_partition() {
    let (mut grid, hot) = (Grid::with_partitions(&["a", "b"], 4), [9000, 1000, 1000, 1000]);
    for loads in [hot, [1000; 4], hot] {
        grid.run(Duration::from_secs(10), &loads);
        assert_eq!(grid.seats(), ["ab", "ba", "ab", "ba"]);
    }
    grid.run(Duration::from_mins(1), &hot);
    assert_eq!(grid.seats(), ["ab", "ba", "ba", "ba"]);
}

#[test]
fn a_restart_moves_nothing_and_a_dropped_stream_leaves_nothing() {
    let mut grid = Grid::with_partitions(&["a", "b", "c"], 3);
    let before = grid.seats();
    grid.restart();
    for node in ["c", "b", "a"] {
        let update = grid.attach(node).unwrap();
        assert_eq!(update.directory.unwrap().homes["partition s/1"], "b");
        grid.run(TICK * 8, &[]);
    }
    assert_eq!(grid.seats(), before);
    grid.sql("DROP STREAM s").unwrap();
    assert_eq!(grid.hear("a").unwrap().assignment, Some(peer::Assignment::default()));
    grid.restart();
    assert_eq!((grid.seats().len(), grid.catalog.census().producers), (0, 0));
}

#[test]
fn with_both_copies_away_it_waits_until_an_admin_has_given_both_up() {
    let mut grid = Grid::with_partitions(&["a", "b", "c"], 1);
    grid.run(TICK, &[]);
    // One lease ends before the other, and the node that still has its own answers no more.
    grid.kill("a");
    grid.run(LEASE / 2, &[]);
    grid.hosts.get_mut("b").unwrap().session = None;
    grid.run(LEASE * 2, &[]);
    assert_eq!(grid.seats(), ["ab"]);
    for (node, left) in [("a", "b"), ("b", "c")] {
        let which = Producers::Node(node.into());
        grid.commit(|catalog, _, draft| catalog.remove_producers(&which, draft)).unwrap();
        grid.run(TICK, &[]);
        assert_eq!(grid.seats(), [left]);
    }
}

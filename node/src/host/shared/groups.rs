//! Which scans of a table could share a leg: those that read the same log of another node, and so on from
//! each of them. Others have no link in common that sharing could spare.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use streamgrid_model::Table;
use streamgrid_stream::{Demand, Interest, Target};
use uuid::Uuid;

/// At least two scans, and a leg that would serve them all.
#[derive(Debug)]
pub(super) struct Group {
    pub(super) members: Vec<Uuid>,
    /// The logs of other nodes that they read. No two groups have one in common.
    pub(super) reads: BTreeSet<Target>,
    pub(super) demand: Demand,
}

/// The groups among these scans of a `node`.
pub(super) fn groups(table: &Arc<Table>, scans: &[(Uuid, &Interest)], node: &str) -> Vec<Group> {
    let remote = |scan: usize| scans[scan].1.reads.iter().filter(|target| target.node != node);
    let mut readers = BTreeMap::<_, Vec<_>>::new();
    for scan in 0..scans.len() {
        remote(scan).for_each(|target| readers.entry(target).or_default().push(scan));
    }
    let mut groups = Vec::new();
    while let Some((_, mut pending)) = readers.pop_first() {
        let mut linked = BTreeSet::new();
        while let Some(scan) = pending.pop() {
            if linked.insert(scan) {
                pending.extend(remote(scan).filter_map(|target| readers.remove(target)).flatten());
            }
        }
        if linked.len() < 2 {
            continue;
        }
        let demand =
            Demand::of(table.clone(), &Vec::from_iter(linked.iter().map(|&it| scans[it].1)));
        linked.retain(|&scan| demand.covers(scans[scan].1));
        if linked.len() >= 2 {
            let reads = BTreeSet::from_iter(linked.iter().flat_map(|&scan| remote(scan)));
            let members = linked.into_iter().map(|scan| scans[scan].0).collect();
            groups.push(Group { members, reads: reads.into_iter().cloned().collect(), demand });
        }
    }
    groups
}

//! Which partition to move, and where to.
//!
//! There are two rules: [`spread`] evens out the numbers of each stream's partitions, and [`cool`] the nodes'
//! loads. A move costs a replay, so each asks for a clear gain, and neither undoes what the other has done.

use std::collections::BTreeMap;

use uuid::Uuid;

/// In rows a second. Loads that differ by less are not worth a move.
const NOISE: u64 = 500;

/// A partition, as it burdens its owner.
#[derive(Clone, Debug)]
pub(super) struct Share<'a> {
    pub(super) id: Uuid,
    pub(super) stream: Uuid,
    pub(super) owner: &'a str,
    /// Input rows a second.
    pub(super) load: u64,
    /// Only then can it move.
    pub(super) is_settled: bool,
    /// Where it cannot move to.
    pub(super) shunned: Vec<&'a str>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Move<'a> {
    pub(super) partition: Uuid,
    pub(super) to: &'a str,
}

/// Takes a partition from a node that has two more of its stream than another, or two more in all and
/// one more of its stream, unless that would leave the other the hotter.
pub(super) fn spread<'a>(shares: &[Share<'a>], nodes: &[&'a str]) -> Option<Move<'a>> {
    let (loads, totals) = (sums(shares, nodes, |it| it.load), sums(shares, nodes, |_| 1));
    let mut counts = BTreeMap::<_, u64>::new();
    shares.iter().for_each(|it| *counts.entry((it.stream, it.owner)).or_default() += 1);
    // Any node that lacks the stream is as good as the next, so only the emptiest few are worth trying.
    let mut targets = nodes.to_vec();
    targets.sort_by_key(|node| totals[node]);
    targets.truncate(128);
    let moves =
        movable(shares, &loads).flat_map(|share| targets.iter().map(move |&to| (share, to)));
    let gains = moves.filter_map(|(share, to)| {
        let count = |node| counts.get(&(share.stream, node)).copied().unwrap_or(0);
        let own = count(share.owner).saturating_sub(count(to));
        let total = totals[share.owner].saturating_sub(totals[to]);
        let is_cool =
            loads[to].saturating_add(share.load) <= loads[share.owner].saturating_add(NOISE / 2);
        ((own >= 2 || (own == 1 && total >= 2)) && is_cool && !share.shunned.contains(&to))
            .then_some(((own, total), Move { partition: share.id, to }))
    });
    gains.max_by_key(|(gain, _)| *gain).map(|(_, chosen)| chosen)
}

/// Takes a partition from a node with half as much load again as the coolest, if that brings the two
/// clearly closer: the hottest such node's, and the one that leaves them most alike.
pub(super) fn cool<'a>(shares: &[Share<'a>], nodes: &[&'a str]) -> Option<Move<'a>> {
    let loads = sums(shares, nodes, |it| it.load);
    let (&to, &least) = loads.iter().min_by_key(|(_, load)| **load)?;
    let helps = |share: &&Share<'_>| {
        let excess = loads[share.owner] - least;
        share.load >= NOISE / 2
            && excess >= least / 2
            && excess >= share.load.saturating_add(share.load / 2).saturating_add(NOISE)
            && !share.shunned.contains(&to)
    };
    let rank = |share: &&Share<'_>| {
        let excess = loads[share.owner] - least;
        (excess, u64::MAX - share.load.abs_diff(excess / 2))
    };
    movable(shares, &loads).filter(helps).max_by_key(rank).map(|it| Move { partition: it.id, to })
}

type Sums<'a> = BTreeMap<&'a str, u64>;

fn sums<'a>(shares: &[Share<'a>], nodes: &[&'a str], of: impl Fn(&Share<'_>) -> u64) -> Sums<'a> {
    let mut sums = Sums::from_iter(nodes.iter().map(|&node| (node, 0)));
    for share in shares {
        sums.entry(share.owner).and_modify(|sum| *sum = sum.saturating_add(of(share)));
    }
    sums
}

fn movable<'s, 'a>(
    shares: &'s [Share<'a>],
    nodes: &Sums<'_>,
) -> impl Iterator<Item = &'s Share<'a>> {
    shares.iter().filter(|share| share.is_settled && nodes.contains_key(share.owner))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    const NODES: [&str; 5] = ["a", "b", "c", "d", "e"];

    fn shares(all: impl IntoIterator<Item = (u128, &'static str, u64)>) -> Vec<Share<'static>> {
        let share = |(id, (stream, owner, load))| {
            let [id, stream] = [id, stream].map(Uuid::from_u128);
            Share { id, stream, owner, load, is_settled: true, shunned: Vec::new() }
        };
        (0..).zip(all).map(share).collect()
    }

    /// Makes moves until the rules find none, and returns how many there were.
    fn settle(shares: &mut [Share<'static>], nodes: &[&'static str]) -> usize {
        let mut moves = 0;
        while let Some(Move { partition, to }) = spread(shares, nodes).or(cool(shares, nodes)) {
            shares[partition.as_u128() as usize].owner = to;
            moves += 1;
            assert!(moves <= 3 * shares.len(), "they never settle: {shares:?}");
        }
        moves
    }

    #[test]
    fn a_node_that_joins_gets_its_part_with_the_fewest_moves() {
        for load in [0, 100_000] {
            let mut shares = shares((0..12).map(|it| (0, NODES[it % 2], load)));
            assert_eq!(settle(&mut shares, &NODES[..2]), 0);
            assert_eq!(settle(&mut shares, &NODES[..3]), 4);
            assert_eq!(Vec::from_iter(sums(&shares, &NODES[..3], |_| 1).into_values()), [4; 3]);
        }
    }

    #[test]
    fn a_hot_partition_gets_a_node_to_itself_and_is_not_chased_around() {
        let mut shares = shares([(0, "a", 9000), (0, "a", 1000), (0, "b", 1000), (0, "b", 1000)]);
        assert_eq!(settle(&mut shares, &NODES[..2]), 1);
        assert_eq!(Vec::from_iter(shares.iter().map(|it| it.owner)), ["a", "b", "b", "b"]);
    }

    #[test]
    fn any_loads_settle_and_noise_does_not_keep_them_moving() {
        for seed in 0..300 {
            let mut random = StdRng::seed_from_u64(seed);
            let nodes = &NODES[..random.random_range(1..=NODES.len())];
            let mut shares = shares(Vec::from_iter((0..random.random_range(1..20)).map(|_| {
                let most = 10_u64.pow(random.random_range(0..6));
                let node = nodes[random.random_range(0..nodes.len())];
                (random.random_range(0..3), node, random.random_range(0..most))
            })));
            settle(&mut shares, nodes);
            let (steady, mut moves) = (Vec::from_iter(shares.iter().map(|it| it.load)), 0);
            for _ in 0..30 {
                for (share, load) in shares.iter_mut().zip(&steady) {
                    share.load = load * random.random_range(97..=103) / 100;
                }
                moves += settle(&mut shares, nodes);
            }
            assert!(moves <= shares.len(), "seed {seed}: {moves} moves of {shares:?}");
        }
    }
}

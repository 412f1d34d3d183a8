//! The search for a row inside some conditions and outside others.
//!
//! It is depth-first over *regions*, which are boxes. A region is first narrowed to one box of each
//! condition that must hold. The boxes that must not hold are *obstacles*, and the region is then
//! split until it is clear of them all, or lies inside one.
//!
//! Invariant: if there is a wanted row, there is one in a region on the stack.
//!
//! The problem is NP-complete, and these are the steps of Davis, Putnam, Logemann and Loveland. The
//! two that need no choice settle views such as people write in a few rounds.

use super::{Condition, Conjunction, Constraint};

/// Whether some row satisfies all of `all` and none of `none`. The answer is exact.
pub fn satisfiable(all: &[&Condition], none: &[&Condition]) -> bool {
    // Most questions are about conditions that are plainly apart.
    let apart = |(at, a): (usize, &&Condition)| all[..at].iter().any(|b| !a.overlaps(b));
    if all.iter().enumerate().any(apart) {
        return false;
    }
    let mut all = all.to_vec();
    all.sort_by_key(|condition| condition.boxes().len());
    let obstacles: Vec<_> = none.iter().flat_map(|condition| condition.boxes()).collect();

    let mut stack = vec![(Conjunction::default(), all.as_slice(), obstacles)];
    while let Some((region, pending, mut obstacles)) = stack.pop() {
        obstacles.retain(|obstacle| obstacle.overlaps(&region));
        if obstacles.iter().any(|obstacle| obstacle.contains(&region)) {
            continue;
        }
        let (parts, pending) = match pending.split_first() {
            Some((next, rest)) => {
                (next.boxes().iter().filter_map(|each| region.intersection(each)).collect(), rest)
            }
            None if obstacles.is_empty() => return true,
            None => (split(region, &obstacles), pending),
        };
        stack.extend(parts.into_iter().map(|part| (part, pending, obstacles.clone())));
    }
    false
}

/// Smaller regions, of which one has a row clear of the obstacles if `region` has. Each obstacle
/// overlaps the region and does not contain it.
fn split(region: Conjunction, obstacles: &[&Conjunction]) -> Vec<Conjunction> {
    // A row gets out of an obstacle by breaking a constraint that the region does not entail.
    let exits = obstacles.iter().map(|obstacle| {
        obstacle.constraints().iter().filter(|constraint| !region.entails(constraint)).collect()
    });
    let exits: Vec<Vec<&Constraint>> = exits.collect();
    let outside = |region: Conjunction, exit: &Constraint| region.and(&exit.complement());

    // An obstacle with one exit leaves no choice.
    let forced = Constraint::unions(exits.iter().filter(|exits| exits.len() == 1).map(|e| e[0]));
    if !forced.is_empty() {
        return Vec::from_iter(forced.iter().try_fold(region, outside));
    }

    // A value that takes every exit on its column is as good as any other value there.
    let unions = Constraint::unions(exits.iter().flatten().copied());
    if let Some(part) = unions.iter().find_map(|union| outside(region.clone(), union)) {
        return vec![part];
    }

    let tightest = exits.iter().min_by_key(|exits| exits.len()).map(|exits| exits[0]);
    let halves = tightest.map(|exit| [outside(region.clone(), exit), region.and(exit)]);
    halves.into_iter().flatten().flatten().collect()
}

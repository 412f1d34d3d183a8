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
//! Others could take for ever, so a search gives up after an [`Effort`] that is linear in its input.

use super::{Condition, Conjunction, Constraint};

/// How much a search may still do, counted in the constraints and cuts that it looks at. It depends on
/// nothing but the question, so every server gives up on the same ones.
pub(super) struct Effort(usize);

impl Effort {
    /// What any question may take: some tens of milliseconds.
    const BASE: usize = 1 << 21;

    /// How many times a search may go over its whole input, besides.
    const ROUNDS: usize = 32;

    /// For this many `questions` about these conditions.
    pub(super) fn of<'a>(
        conditions: impl Iterator<Item = &'a Condition>,
        questions: usize,
    ) -> Self {
        let size: usize = conditions.flat_map(Condition::boxes).map(Conjunction::size).sum();
        Self(size.saturating_mul(Self::ROUNDS).saturating_mul(questions).saturating_add(Self::BASE))
    }

    fn spend(&mut self, work: usize) -> Option<()> {
        self.0 = self.0.saturating_sub(work);
        (self.0 > 0).then_some(())
    }
}

/// Whether some row may satisfy all of `all` and none of `none`. A no is certain. So is a yes, unless the
/// question is so hard that [`decide`] gives up: act on it only in ways that are safe without such a row.
pub fn satisfiable(all: &[&Condition], none: &[&Condition]) -> bool {
    decide(all, none).unwrap_or(true)
}

/// Whether some row satisfies all of `all` and none of `none`, unless that takes too long to tell.
pub fn decide(all: &[&Condition], none: &[&Condition]) -> Option<bool> {
    // Most questions are about conditions that are plainly apart.
    let apart = |(at, a): (usize, &&Condition)| all[..at].iter().any(|b| !a.overlaps(b));
    if all.iter().enumerate().any(apart) {
        return Some(false);
    }
    search(all, none, &mut Effort::of(all.iter().chain(none).copied(), 1))
}

pub(super) fn search(all: &[&Condition], none: &[&Condition], effort: &mut Effort) -> Option<bool> {
    let mut all = all.to_vec();
    all.sort_by_key(|condition| condition.boxes().len());
    let obstacles: Vec<_> = none.iter().flat_map(|condition| condition.boxes()).collect();

    let mut stack = vec![(Conjunction::default(), all.as_slice(), obstacles)];
    while let Some((region, pending, mut obstacles)) = stack.pop() {
        // Two boxes are compared at the cost of the one with fewer cuts.
        let extent = region.size();
        let comparison = |each: &Conjunction| each.constraints().len() + each.size().min(extent);
        effort.spend(extent + obstacles.iter().copied().map(comparison).sum::<usize>())?;
        obstacles.retain(|obstacle| obstacle.overlaps(&region));
        if obstacles.iter().any(|obstacle| obstacle.contains(&region)) {
            continue;
        }
        let (parts, pending): (Vec<_>, _) = match pending.split_first() {
            Some((next, rest)) => {
                effort.spend(next.boxes().iter().map(comparison).sum())?;
                (next.boxes().iter().filter_map(|each| region.intersection(each)).collect(), rest)
            }
            None if obstacles.is_empty() => return Some(true),
            None => {
                effort.spend(obstacles.iter().copied().map(Conjunction::size).sum())?;
                (split(region, &obstacles), pending)
            }
        };
        effort.spend(parts.iter().map(|part| part.size() + obstacles.len() / 8).sum())?;
        stack.extend(parts.into_iter().map(|part| (part, pending, obstacles.clone())));
    }
    Some(false)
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

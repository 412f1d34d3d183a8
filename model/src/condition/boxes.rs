//! Unions of boxes, and how they are kept small.

use std::mem;

use super::{Condition, Conjunction, Constraint};

/// What may still be spent on one expression.
pub(super) struct Budget {
    /// What may be multiplied out, in cuts. Products are the only step whose result can outgrow its input.
    room: usize,
    /// What may be looked at, in the [sizes](Conjunction::size) of boxes.
    work: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { room: 4 * Condition::MAX_CUTS, work: 16 * Condition::MAX_CUTS }
    }
}

impl Budget {
    /// What a box costs besides its cuts.
    const PER_BOX: usize = 64;

    pub(super) fn end_products(&mut self) {
        self.room = 0;
    }

    /// Pays for going over `boxes` so many `times`, unless that is more than is left.
    pub(super) fn visit(&mut self, boxes: &[Conjunction], times: usize) -> Option<()> {
        let size: usize = boxes.iter().map(Conjunction::size).sum();
        self.work = self.work.saturating_sub(size.saturating_mul(times));
        (self.work > 0).then_some(())
    }

    fn spend(&mut self, on: &Conjunction) -> Option<()> {
        self.room = self.room.saturating_sub(Self::PER_BOX + on.count_cuts());
        (self.room > 0).then_some(())
    }
}

/// Whether they are within the size limit of a condition.
pub(super) fn fit(boxes: &[Conjunction]) -> bool {
    boxes.len() <= Condition::MAX_BOXES
        && boxes.iter().map(Conjunction::count_cuts).sum::<usize>() <= Condition::MAX_CUTS
}

pub(super) fn columns(boxes: &[Conjunction]) -> Vec<usize> {
    let constraints = boxes.iter().flat_map(Conjunction::constraints);
    let mut columns: Vec<_> = constraints.map(|constraint| constraint.column).collect();
    columns.sort_unstable();
    columns.dedup();
    columns
}

/// The intersection of two unions, unless the budget runs out.
pub(super) fn product(
    left: &[Conjunction],
    right: &[Conjunction],
    budget: &mut Budget,
) -> Option<Vec<Conjunction>> {
    budget.visit(right, left.len())?;
    let parts = left.iter().flat_map(|a| right.iter().filter_map(|b| a.intersection(b)));
    parts.map(|part| budget.spend(&part).map(|()| part)).collect()
}

/// The same rows, with no two boxes that differ in just one column, as far as the budget goes.
pub(super) fn merge(mut boxes: Vec<Conjunction>, budget: &mut Budget) -> Vec<Conjunction> {
    while boxes.len() > 1 {
        let before = boxes.len();
        for column in columns(&boxes) {
            if budget.visit(&boxes, 1).is_none() {
                return boxes;
            }
            boxes = merge_along(column, boxes);
        }
        boxes.dedup();
        if boxes.len() == before {
            break;
        }
    }
    boxes
}

fn merge_along(column: usize, mut boxes: Vec<Conjunction>) -> Vec<Conjunction> {
    let elsewhere = |constraint: &&Constraint| constraint.column != column;
    let compare = |a: &Conjunction, b: &Conjunction| {
        a.constraints().iter().filter(elsewhere).cmp(b.constraints().iter().filter(elsewhere))
    };
    boxes.sort_by(compare);
    let merged = boxes.chunk_by_mut(|a, b| compare(a, b).is_eq()).filter_map(|group| {
        if let [only] = group {
            return Some(mem::take(only));
        }
        // If one box of the group leaves the column free, so does their union.
        let here = group.iter().map(|each| each.constraints().iter().find(|c| !elsewhere(c)));
        let union = Constraint::unions(here.collect::<Option<Vec<_>>>().unwrap_or_default());
        union.iter().try_fold(group[0].project(|other| other != column), Conjunction::and)
    });
    merged.collect()
}

/// The same rows, in boxes that are sorted and of which none lies inside another.
pub(super) fn outermost(mut boxes: Vec<Conjunction>) -> Vec<Conjunction> {
    boxes.sort_unstable();
    boxes.dedup();
    let is_inner = |inner: &Conjunction| {
        boxes.iter().any(|outer| !std::ptr::eq(outer, inner) && outer.contains(inner))
    };
    boxes.iter().filter(|each| !is_inner(each)).cloned().collect()
}

/// One box around them all, within the size limit; or none, if there are none.
pub(super) fn hull(boxes: &[Conjunction]) -> Option<Conjunction> {
    let mut shared = boxes.first()?.clone();
    for each in boxes {
        shared = shared.project(|column| each.get(column).is_some());
    }
    let constraints = boxes.iter().flat_map(Conjunction::constraints);
    let mut unions = Constraint::unions(constraints.filter(|c| shared.get(c.column).is_some()));
    // Where not all fit, the longest lists are given up.
    unions.sort_by_key(|union| union.values.cuts().len());
    let mut cuts = 0;
    unions.retain(|union| {
        cuts += union.values.cuts().len();
        cuts <= Condition::MAX_CUTS
    });
    unions.iter().try_fold(Conjunction::default(), Conjunction::and)
}

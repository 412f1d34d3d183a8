//! Sets of values of one column.
//!
//! Invariant: the cuts are points of the domain, in strictly ascending order. Membership flips at
//! each, starting from "outside". Domains are discrete, so each set has just one such form.

use std::sync::Arc;

use super::{Domain, Point};

/// From a point up to, but not including, another; or else to the end of the domain.
pub(super) type Interval<'a> = (&'a Point, Option<&'a Point>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ValueSet {
    domain: Domain,
    null: bool,
    cuts: Arc<[Point]>,
}

impl ValueSet {
    /// The set with these cuts, if they keep the invariant.
    pub(crate) fn checked(domain: Domain, null: bool, cuts: Vec<Point>) -> Option<Self> {
        let valid = (domain.nullable || !null)
            && cuts.iter().all(|cut| domain.has(cut))
            && cuts.is_sorted_by(|a, b| a < b);
        valid.then(|| Self { domain, null, cuts: cuts.into() })
    }

    /// The union of any intervals, empty ones too.
    pub(super) fn of<'a>(
        domain: Domain,
        intervals: impl IntoIterator<Item = Interval<'a>>,
    ) -> Self {
        let mut intervals = Vec::from_iter(intervals);
        intervals.retain(|&(start, end)| is_before(start, end));
        intervals.sort_by_key(|&(start, _)| start);
        intervals.dedup_by(|(start, end), (_, reach)| {
            let touches = reach.is_none_or(|reach| *start <= reach);
            if touches {
                *reach = reach.zip(*end).map(|(reach, end)| reach.max(end));
            }
            touches
        });
        let cuts = intervals.into_iter().flat_map(|(start, end)| [Some(start), end]);
        Self { domain, null: false, cuts: cuts.flatten().cloned().collect() }
    }

    /// The same points, with or without NULL if the column can hold it.
    pub(super) fn with_null(self, null: bool) -> Self {
        Self { null: null && self.domain.nullable, ..self }
    }

    pub(super) fn domain(&self) -> Domain {
        self.domain
    }

    pub(crate) fn has_null(&self) -> bool {
        self.null
    }

    pub(crate) fn cuts(&self) -> &[Point] {
        &self.cuts
    }

    pub(super) fn intervals(&self) -> impl Iterator<Item = Interval<'_>> + Clone {
        self.cuts.chunks(2).map(|ends| (&ends[0], ends.get(1)))
    }

    /// Its point, if it has just one.
    pub(super) fn only_point(&self) -> Option<&Point> {
        let interval = self.intervals().next()?;
        (self.cuts.len() <= 2 && self.is_point(interval)).then_some(interval.0)
    }

    pub(super) fn is_point(&self, (start, end): Interval<'_>) -> bool {
        self.domain.after(start).as_ref() == end
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.null && self.cuts.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.null == self.domain.nullable
            && matches!(&*self.cuts, [only] if *only == self.domain.first())
    }

    /// All else that the column can hold, NULL included.
    pub(super) fn complement(&self) -> Self {
        let first = self.domain.first();
        let cuts = match self.cuts.split_first() {
            Some((lowest, rest)) if *lowest == first => rest.into(),
            _ => [first].into_iter().chain(self.cuts.iter().cloned()).collect(),
        };
        Self { domain: self.domain, null: self.domain.nullable && !self.null, cuts }
    }

    /// The union with any number of others, in one sort.
    pub(super) fn union<'a>(&'a self, others: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let sets = [self].into_iter().chain(others);
        let null = sets.clone().any(Self::has_null);
        Self::of(self.domain, sets.flat_map(Self::intervals)).with_null(null)
    }

    pub(super) fn intersection(&self, other: &Self) -> Self {
        let (small, large) = by_size(self, other);
        let mut cuts = Vec::new();
        for (start, end) in small.intervals() {
            let from = large.rank(start);
            let to = end.map_or(large.cuts.len(), |end| large.cuts.partition_point(|c| c < end));
            cuts.extend((from % 2 == 1).then_some(start).cloned());
            cuts.extend_from_slice(&large.cuts[from..to]);
            cuts.extend(end.filter(|_| to % 2 == 1).cloned());
        }
        Self { domain: self.domain, null: self.null && other.null, cuts: cuts.into() }
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let (small, large) = by_size(self, other);
        let meets = |(start, end)| {
            let rank = large.rank(start);
            rank % 2 == 1 || large.cuts.get(rank).is_some_and(|next| is_before(next, end))
        };
        (self.null && other.null) || small.intervals().any(meets)
    }

    pub(super) fn contains(&self, other: &Self) -> bool {
        let holds = |(start, end): Interval<'_>| {
            let rank = self.rank(start);
            rank % 2 == 1 && self.cuts.get(rank).is_none_or(|next| !is_before(next, end))
        };
        (self.null || !other.null) && other.intervals().all(holds)
    }

    /// The number of cuts up to and including `point`, which is odd just if it is a member.
    fn rank(&self, point: &Point) -> usize {
        self.cuts.partition_point(|cut| cut <= point)
    }
}

fn is_before(point: &Point, end: Option<&Point>) -> bool {
    end.is_none_or(|end| point < end)
}

fn by_size<'a>(a: &'a ValueSet, b: &'a ValueSet) -> (&'a ValueSet, &'a ValueSet) {
    if a.cuts.len() <= b.cuts.len() { (a, b) } else { (b, a) }
}

//! One box: a set of values for each of some columns.
//!
//! Invariant: the columns ascend, and no set is empty or full. So a box always holds some row, and
//! equal boxes have equal forms.

use super::ValueSet;

/// The values that one column may take.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Constraint {
    pub(crate) column: usize,
    pub(crate) values: ValueSet,
}

impl Constraint {
    pub(super) fn complement(&self) -> Self {
        Self { column: self.column, values: self.values.complement() }
    }

    /// For each column that they name, in order, the values that any of `constraints` allows.
    pub(super) fn unions<'a>(constraints: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut constraints = Vec::from_iter(constraints);
        constraints.sort_by_key(|constraint| constraint.column);
        let unions = constraints.chunk_by(|a, b| a.column == b.column).map(|same| match same {
            [only] => (*only).clone(),
            _ => Self {
                column: same[0].column,
                values: same[0].values.union(same[1..].iter().map(|other| &other.values)),
            },
        });
        unions.collect()
    }
}

/// The rows that satisfy all its constraints. The default has none, and is TRUE.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Conjunction(Vec<Constraint>);

impl Conjunction {
    /// The box of these constraints, if they keep the invariant.
    pub(crate) fn checked(constraints: Vec<Constraint>) -> Option<Self> {
        let valid = constraints.is_sorted_by(|a, b| a.column < b.column)
            && constraints.iter().all(|each| !each.values.is_empty() && !each.values.is_full());
        valid.then_some(Self(constraints))
    }

    /// The rows that satisfy all of `constraints`, if any do. Many on one column cost one sort.
    pub(super) fn of<'a>(constraints: impl IntoIterator<Item = &'a Constraint>) -> Option<Self> {
        let excluded: Vec<_> = constraints.into_iter().map(Constraint::complement).collect();
        let unions = Constraint::unions(&excluded);
        unions.iter().try_fold(Self::default(), |all, union| all.and(&union.complement()))
    }

    pub(crate) fn constraints(&self) -> &[Constraint] {
        &self.0
    }

    /// What it allows in `column`, unless that is everything.
    pub(super) fn get(&self, column: usize) -> Option<&ValueSet> {
        self.position(column).ok().map(|at| &self.0[at].values)
    }

    pub(super) fn count_cuts(&self) -> usize {
        self.0.iter().map(|constraint| constraint.values.cuts().len()).sum()
    }

    /// The unit in which work on boxes is counted.
    pub(super) fn size(&self) -> usize {
        1 + self.0.len() + self.count_cuts()
    }

    /// The box without the constraints on other columns than these.
    pub(super) fn project(&self, keep: impl Fn(usize) -> bool) -> Self {
        Self(self.0.iter().filter(|constraint| keep(constraint.column)).cloned().collect())
    }

    /// The part of it that satisfies `constraint`, if any does.
    pub(super) fn and(mut self, constraint: &Constraint) -> Option<Self> {
        if !self.meets(constraint) {
            return None;
        }
        match self.position(constraint.column) {
            Ok(at) => self.0[at].values = self.0[at].values.intersection(&constraint.values),
            Err(_) if constraint.values.is_full() => {}
            Err(at) => self.0.insert(at, constraint.clone()),
        }
        Some(self)
    }

    pub(super) fn intersection(&self, other: &Self) -> Option<Self> {
        self.overlaps(other).then(|| other.0.iter().try_fold(self.clone(), Self::and))?
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        other.all(|constraint| self.meets(constraint))
    }

    pub(super) fn contains(&self, other: &Self) -> bool {
        self.all(|constraint| other.entails(constraint))
    }

    /// Whether all its rows satisfy `constraint`, which is not full.
    pub(super) fn entails(&self, constraint: &Constraint) -> bool {
        self.get(constraint.column).is_some_and(|values| constraint.values.contains(values))
    }

    /// Long lists are tested last: many boxes may share one, and differ in something short.
    fn all(&self, test: impl Fn(&Constraint) -> bool) -> bool {
        let is_long = |constraint: &Constraint| constraint.values.cuts().len() > 16;
        self.0.iter().all(|each| is_long(each) || test(each))
            && self.0.iter().all(|each| !is_long(each) || test(each))
    }

    fn meets(&self, constraint: &Constraint) -> bool {
        match self.get(constraint.column) {
            Some(values) => values.overlaps(&constraint.values),
            None => !constraint.values.is_empty(),
        }
    }

    fn position(&self, column: usize) -> Result<usize, usize> {
        self.0.binary_search_by_key(&column, |constraint| constraint.column)
    }
}

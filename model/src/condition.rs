//! The exact algebra of conditions, on which planning rests.
//!
//! A condition is a set of rows: those on which an expression is TRUE. Its normal form is a union
//! of *boxes*, each of which holds, per column, a set of intervals and a may-be-NULL flag. Every
//! type is discrete and has its true bounds, so `n > 4` and `n >= 5` are the same condition. Only a
//! question that is built to be hard gets a "maybe": see [`satisfiable`].
//!
//! Invariant: no box is empty, and a condition keeps within [`Condition::MAX_BOXES`] and
//! [`Condition::MAX_CUTS`].

mod around;
mod boxes;
mod build;
mod channels;
mod conjunction;
mod domain;
mod grouped;
mod index;
mod render;
mod rows;
mod search;
mod set;

use std::sync::Arc;

pub use channels::Channels;
pub(crate) use conjunction::{Conjunction, Constraint};
pub(crate) use domain::{Domain, Point};
pub use grouped::{Broad, GroupedFilter, Matches};
pub use index::ConditionIndex;
pub use search::{decide, satisfiable};
pub(crate) use set::ValueSet;

use crate::{Expr, Table, Value};

/// A set of rows of one table. It is cheap to clone.
///
/// `==` compares the form; [`is_equivalent`](Self::is_equivalent) compares the rows.
///
/// ```
/// use streamgrid_model::{Comparison, Condition, DataType, Expr, Field, Table};
///
/// let table = Table {
///     id: Default::default(),
///     name: "t".into(),
///     columns: vec![Field::new("n", DataType::BigInt), Field::new("ts", DataType::Timestamp)],
///     key: vec![0],
///     time: 1,
///     options: Default::default(),
/// };
/// let n = |comparison, constant: f64| {
///     let constant = Expr::Literal(constant.into());
///     Condition::exact(&Expr::Compare(comparison, Expr::Column(0).into(), constant.into()), &table)
/// };
/// assert!(n(Comparison::Eq, 10.0)?.entails(&n(Comparison::Gt, 5.0)?));
/// assert!(n(Comparison::Gt, 5.5)?.is_equivalent(&n(Comparison::GtEq, 6.0)?));
/// assert!(!n(Comparison::Eq, 5.5)?.is_satisfiable());
/// # Ok::<(), streamgrid_model::Inexact>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    boxes: Arc<[Conjunction]>,
}

/// Why an expression has no exact [`Condition`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Inexact {
    /// This part of it does more than test one column against constants.
    #[error(
        "only =, <>, <, <=, >, >=, IN, BETWEEN, IS NULL and LIKE 'prefix%' of a column with \
         constants, joined by AND, OR and NOT, can be planned exactly; in a prefix, write \\_ for an \
         underscore"
    )]
    Residual(Expr),
    /// Its normal form is past the size limit, or grows far past it on the way.
    #[error(
        "the condition is too large: the limit is {} alternatives and {} listed values",
        Condition::MAX_BOXES,
        Condition::MAX_CUTS / 2
    )]
    TooLarge,
}

impl Condition {
    /// The most boxes in a condition. Alternatives that differ in one column count as one box.
    pub const MAX_BOXES: usize = 256;

    /// The most ends of intervals in all its boxes together. A value in an `IN` list has two.
    pub const MAX_CUTS: usize = 1 << 18;

    /// `TRUE`
    pub fn always() -> Self {
        Self::from_boxes(vec![Conjunction::default()])
    }

    /// `FALSE`
    pub fn never() -> Self {
        Self::from_boxes(Vec::new())
    }

    /// For views: just the rows on which `expr` is TRUE.
    pub fn exact(expr: &Expr, table: &Table) -> Result<Self, Inexact> {
        let (boxes, inexact) = build::normal_form(expr, table);
        inexact.map_or_else(|| Ok(Self::tidy(boxes)), Err)
    }

    /// For queries: holds wherever `expr` is TRUE. It is exact if it can be, and else wider.
    pub fn covering(expr: &Expr, table: &Table) -> Self {
        Self::tidy(build::normal_form(expr, table).0)
    }

    /// The rows that satisfy both, unless that is past the size limit. To ask questions about a
    /// conjunction, use [`satisfiable`], which multiplies nothing out.
    pub fn and(&self, other: &Self) -> Option<Self> {
        let budget = &mut boxes::Budget::default();
        let merged = boxes::merge(boxes::product(&self.boxes, &other.boxes, budget)?, budget);
        boxes::fit(&merged).then(|| Self::tidy(merged))
    }

    /// Whether some row satisfies it.
    pub fn is_satisfiable(&self) -> bool {
        !self.boxes.is_empty()
    }

    /// Whether some row satisfies both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.boxes.iter().any(|ours| other.boxes.iter().any(|theirs| ours.overlaps(theirs)))
    }

    /// Whether every row that satisfies it is known to satisfy `other`.
    pub fn entails(&self, other: &Self) -> bool {
        !satisfiable(&[self], &[other])
    }

    /// Whether the same rows are known to satisfy both.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self == other || (self.entails(other) && other.entails(self))
    }

    /// The channels on which it can hold: its projection onto the key columns.
    pub fn keys(&self, table: &Table) -> Self {
        if self.constraints().all(|constraint| table.is_key(constraint.column)) {
            return self.clone();
        }
        let projected = self.boxes.iter().map(|each| each.project(|column| table.is_key(column)));
        Self::tidy(boxes::merge(projected.collect(), &mut boxes::Budget::default()))
    }

    /// The columns that it constrains, in ascending order.
    pub fn columns(&self) -> Vec<usize> {
        boxes::columns(&self.boxes)
    }

    /// The one value that it allows in `column`, if there is just one. That may be NULL.
    pub fn pinned(&self, column: usize, table: &Table) -> Option<Value<'static>> {
        let (first, others) = self.boxes.split_first()?;
        let values = first.get(column)?;
        if others.iter().any(|other| other.get(column) != Some(values)) {
            return None;
        }
        match (values.has_null(), values.cuts().is_empty()) {
            (true, only_null) => only_null.then_some(Value::Null),
            (false, _) => Some(values.only_point()?.value(table.columns[column].data_type)),
        }
    }

    /// The least and the greatest value that it allows in a BIGINT or TIMESTAMP column.
    pub fn bounds(&self, column: usize) -> (i64, i64) {
        let bounds = self.boxes.iter().map(|each| match each.get(column).map(ValueSet::cuts) {
            Some(cuts @ [Point::Ordinal(least), .., Point::Ordinal(end)])
                if cuts.len() % 2 == 0 =>
            {
                (*least, end - 1)
            }
            Some([Point::Ordinal(least), ..]) => (*least, i64::MAX),
            _ => (i64::MIN, i64::MAX),
        });
        bounds.fold((i64::MAX, i64::MIN), |all, one| (all.0.min(one.0), all.1.max(one.1)))
    }

    /// The ends of the intervals in all its boxes, which is what it takes to store or to index.
    pub fn count_cuts(&self) -> usize {
        self.boxes.iter().map(Conjunction::count_cuts).sum()
    }

    pub(crate) fn boxes(&self) -> &[Conjunction] {
        &self.boxes
    }

    /// The union of these boxes as they are, if it is within the size limit.
    pub(crate) fn checked(boxes: Vec<Conjunction>) -> Option<Self> {
        boxes::fit(&boxes).then(|| Self::from_boxes(boxes))
    }

    fn tidy(boxes: Vec<Conjunction>) -> Self {
        Self::from_boxes(boxes::outermost(boxes))
    }

    fn from_boxes(boxes: Vec<Conjunction>) -> Self {
        Self { boxes: boxes.into() }
    }

    fn constraints(&self) -> impl Iterator<Item = &Constraint> {
        self.boxes.iter().flat_map(Conjunction::constraints)
    }
}

//! Which joins of a tree can be one, and how long that must keep the rows of each input.

use std::ops::{Range, RangeInclusive};

use streamgrid_model::{DataType, Expr, plan::JoinKind};

use super::{Branch, Fork};
use crate::{
    operator::{Deadline, join::Keep, multiway::MAX_INPUTS},
    optimise::conjuncts,
    program::{
        Recall,
        edge::Edge,
        join::{Method, joined},
        join_condition::Terms,
    },
    pushdown::can_fail,
};

/// How a join treats time. Only joins of one kind are merged.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It goes through changes in order, and admits late ones.
    Ordered,
    /// It purges both inputs, and misses every late row. Its own results are then never late.
    Purged,
    /// It keeps all rows, so lateness is nothing to it.
    Unbounded,
    /// Rows meet what a table holds when they come.
    Lookup,
}

impl Kind {
    /// `None` for a join that purges only one input. Merged, it would have to keep them both for ever.
    fn of(method: &Method) -> Option<Self> {
        match method.keeps {
            _ if method.is_ordered => Some(Self::Ordered),
            [Keep::Never, _] | [_, Keep::Never] => Some(Self::Lookup),
            [Keep::Until(_), Keep::Until(_)] => Some(Self::Purged),
            [Keep::WhileValid, Keep::WhileValid] => Some(Self::Unbounded),
            _ => None,
        }
    }
}

pub(super) struct Leaf<'t, 'a> {
    pub(super) branch: &'t Branch<'a>,
    pub(super) columns: Range<usize>,
    pub(super) keep: Keep,
    /// The sum of those on its way up the tree.
    pub(super) recall: Recall,
    /// The longest that its own join in the tree keeps a row.
    patience: i64,
}

/// Two values, each of one leaf, that are equal in partners or else within `reach` of each other.
pub(super) struct Tie {
    pub(super) terms: [Expr; 2],
    pub(super) data_type: DataType,
    pub(super) reach: Option<RangeInclusive<i128>>,
}

/// A tree of joins as one join of its leaves. Expressions are over the columns of all those.
pub(super) struct Flat<'t, 'a> {
    pub(super) leaves: Vec<Leaf<'t, 'a>>,
    /// What the tree would give if it dropped no column.
    pub(super) edge: Edge,
    /// Those that it does give.
    pub(super) columns: Vec<usize>,
    pub(super) ties: Vec<Tie>,
    /// None can fail: if that of the root can, it is left out whole.
    pub(super) residuals: Vec<Expr>,
}

impl<'t, 'a> Flat<'t, 'a> {
    /// As much of the tree as can be merged into its root, if that is anything.
    pub(super) fn of(root: &'t Fork<'a>) -> Option<Self> {
        let kind = Kind::of(&root.method)?;
        let mut flat = Self::join(root, kind, MAX_INPUTS - 2);
        let count = flat.leaves.len();
        for leaf in flat.leaves.iter_mut().filter(|_| kind == Kind::Purged) {
            leaf.keep = Keep::Until(deadline(&flat.edge, leaf, count)?);
        }
        (count > 2).then_some(flat)
    }

    /// The leaf that all of an expression's columns are of.
    pub(super) fn leaf_of(&self, expr: &Expr) -> Option<usize> {
        let read = expr.columns();
        self.leaves.iter().position(|leaf| read.iter().all(|it| leaf.columns.contains(it)))
    }

    fn join(fork: &'t Fork<'a>, kind: Kind, depth: usize) -> Self {
        let mut sides = [0, 1].map(|side| {
            Self::opened(fork, side, kind, depth).unwrap_or_else(|| Self::leaf(fork, side))
        });
        if sides[0].leaves.len() + sides[1].leaves.len() > MAX_INPUTS {
            let larger = usize::from(sides[1].leaves.len() > sides[0].leaves.len());
            sides[larger] = Self::leaf(fork, larger);
        }
        for (side, flat) in sides.iter_mut().enumerate() {
            flat.wait(fork.method.keeps[side], fork.method.recalls[side]);
        }
        let [mut all, right] = sides;
        let (width, split) = (all.edge.fields.len(), all.columns.len());
        let shifted = |expr: &Expr| expr.substitute(&|column| Expr::Column(width + column));
        all.edge = joined([all.edge, right.edge], JoinKind::Inner);
        all.columns.extend(right.columns.iter().map(|column| width + column));
        all.leaves.extend(right.leaves.into_iter().map(|leaf| Leaf {
            columns: width + leaf.columns.start..width + leaf.columns.end,
            ..leaf
        }));
        let ties = right.ties.into_iter();
        all.ties.extend(ties.map(|tie| Tie { terms: tie.terms.each_ref().map(shifted), ..tie }));
        all.residuals.extend(right.residuals.iter().map(shifted));

        for (Terms { exprs, data_type }, reach) in terms(fork) {
            let terms = [all.widened(&exprs[0], 0), all.widened(&exprs[1], split)];
            all.ties.push(Tie { terms, data_type: *data_type, reach });
        }
        if !can_fail(&fork.condition.residual) {
            all.residuals.extend(conjuncts(&all.widened(&fork.condition.residual, 0)));
        }
        all
    }

    /// The join on one side of `parent`, if they can be merged. An expression that can fail must go on
    /// seeing just the rows that the tree shows it, so it cannot be between them.
    fn opened(parent: &'t Fork<'a>, side: usize, kind: Kind, depth: usize) -> Option<Self> {
        let (fork, outputs) = parent.branches[side].fork.as_ref()?;
        let is_table = kind == Kind::Lookup && parent.method.keeps[side] != Keep::Never;
        if Kind::of(&fork.method) != Some(kind) || is_table || can_fail(&fork.condition.residual) {
            return None;
        }
        let mut flat = Self::join(fork, kind, depth.checked_sub(1)?);
        let passed = outputs.iter().flat_map(|(_, expr)| expr.columns());
        flat.columns = passed.map(|column| flat.columns[column]).collect();
        let fits = |expr: &Expr| !can_fail(expr) && flat.leaf_of(&flat.widened(expr, 0)).is_some();
        terms(parent).all(|(terms, _)| fits(&terms.exprs[side])).then_some(flat)
    }

    fn leaf(fork: &'t Fork<'a>, side: usize) -> Self {
        let wait = |side: usize| match fork.method.recalls[side] {
            Recall::Span(span) => span,
            _ => i64::MAX,
        };
        let branch = &fork.branches[side];
        let leaf = Leaf {
            branch,
            columns: 0..branch.edge.fields.len(),
            keep: fork.method.keeps[side],
            recall: Recall::Span(0),
            patience: wait(0).max(wait(1)),
        };
        let (edge, columns) = (branch.edge.clone(), leaf.columns.clone().collect());
        Self { leaves: vec![leaf], edge, columns, ties: Vec::new(), residuals: Vec::new() }
    }

    /// Makes it the input of a join that treats it so.
    fn wait(&mut self, keep: Keep, recall: Recall) {
        for leaf in &mut self.leaves {
            leaf.recall = match (leaf.recall, recall) {
                (Recall::Span(x), Recall::Span(y)) => {
                    x.checked_add(y).map_or(Recall::All, Recall::Span)
                }
                _ => Recall::All,
            };
        }
        if let Keep::Until(mut deadline) = keep {
            if let Deadline::After { column, .. } = &mut deadline {
                *column = self.columns[*column];
            }
            self.edge = self.edge.clone().until(deadline);
        }
    }

    /// An expression over the columns that it gives, from `first` on, as one over all.
    fn widened(&self, expr: &Expr, first: usize) -> Expr {
        expr.substitute(&|column| Expr::Column(self.columns[first + column]))
    }
}

/// What the areas of a binary join are arranged by.
fn terms<'t>(
    fork: &'t Fork<'_>,
) -> impl Iterator<Item = (&'t Terms, Option<RangeInclusive<i128>>)> {
    let band = fork.condition.band.iter().map(|band| (&band.terms, Some(band.reach(0))));
    fork.condition.keys.iter().map(|terms| (terms, None)).chain(band)
}

/// The last instant of any result that has a row of this leaf, which the clocks of the `output` tell.
///
/// A SteM keeps each row until then, where a tree keeps only those that have found partners. So a short
/// band below a far longer one is left a join of its own.
fn deadline(output: &Edge, leaf: &Leaf<'_, '_>, leaves: usize) -> Option<Deadline> {
    if let Some(last) = output.last {
        return Some(Deadline::At(last));
    }
    let clocks = output.clocks().filter(|(column, _)| leaf.columns.contains(column));
    let (column, clock) = clocks.min_by_key(|(_, clock)| clock.wait(clock.most))?;
    (clock.wait(clock.most) / leaves as i64 <= leaf.patience)
        .then_some(Deadline::After { column: column - leaf.columns.start, delay: clock.most })
}

//! Selection: `WHERE`.
//!
//! A filter never builds truth values for `AND`, `OR` and `NOT`. It asks each node to keep the rows
//! on which it is TRUE or, under a `NOT`, those on which it is FALSE. NULL is neither, so
//! three-valued logic costs nothing, and each operand sees only the rows still undecided.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use streamgrid_model::{Batch, Expr, Field, Room, Value};

use crate::{
    EvalError, Finding,
    eddy::{Eddy, routing::Routing},
    kernel,
    node::Node,
    pushdown::can_fail,
    selection::keep,
};

/// Keeps the rows on which a condition is TRUE.
///
/// ```
/// use streamgrid_engine::Filter;
/// use streamgrid_model::{BatchBuilder, Comparison, DataType, Expr, Value};
///
/// let mut rows = BatchBuilder::new([DataType::BigInt]);
/// for n in [Some(7), Some(2), None, Some(9)] {
///     rows.push([Value::from(n)]).unwrap();
/// }
/// let (n, five) = (Expr::Column(0), Expr::Literal(5.into()));
/// let filter = Filter::new(&Expr::Compare(Comparison::Gt, n.into(), five.into()));
///
/// let mut selection = vec![0, 1, 2, 3];
/// filter.retain(&rows.finish(), &mut selection).unwrap();
/// assert_eq!(selection, [0, 3]);
/// ```
#[derive(Clone, Debug)]
pub struct Filter {
    condition: Node,
    can_fail: bool,
    /// Shared with clones, so that one of them can report on another's work.
    eddy: Option<Arc<Mutex<Eddy>>>,
}

impl Filter {
    /// A filter on a boolean expression.
    pub fn new(condition: &Expr) -> Self {
        Self::placed(condition, &|column| column)
    }

    /// One that learns in which order to try the conjuncts of a condition on these `fields`. It keeps
    /// the same rows as any other, and fails on the same.
    pub fn adaptive(condition: &Expr, fields: &[Field]) -> Self {
        Self::routed(condition, fields, Routing::Observed)
    }

    pub(crate) fn routed(condition: &Expr, fields: &[Field], routing: Routing) -> Self {
        let eddy = Eddy::new(condition, fields, routing).map(|eddy| Arc::new(Mutex::new(eddy)));
        Self { eddy, ..Self::new(condition) }
    }

    /// A filter for batches of just these of the table's `columns`, which ascend.
    pub fn over(condition: &Expr, columns: &[usize]) -> Self {
        Self::placed(condition, &|column| columns.partition_point(|&other| other < column))
    }

    fn placed(condition: &Expr, position: &dyn Fn(usize) -> usize) -> Self {
        Self {
            condition: Node::new(condition, position),
            can_fail: can_fail(condition),
            eddy: None,
        }
    }

    /// If it is [adaptive](Self::adaptive) and has a choice: its order, and the figures behind that.
    pub fn finding(&self, name: &str) -> Option<Finding> {
        Some(Finding { technique: "eddies", text: format!("{name}: {}", self.eddy()?.report()) })
    }

    fn eddy(&self) -> Option<MutexGuard<'_, Eddy>> {
        Some(self.eddy.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Whether the condition is the constant TRUE.
    pub fn keeps_all(&self) -> bool {
        matches!(self.condition, Node::Constant(Value::Boolean(true)))
    }

    /// Whether there may be a row on which the condition has no value.
    pub fn can_fail(&self) -> bool {
        self.can_fail
    }

    /// Narrows `selection`, keeping its order. `batch` has all the table's columns.
    ///
    /// Only selected rows are evaluated. After an error, `selection` means nothing.
    pub fn retain(&self, batch: &Batch, selection: &mut Vec<u32>) -> Result<(), EvalError> {
        match self.eddy() {
            Some(mut eddy) => eddy.retain(batch, selection),
            None => retain(&self.condition, true, batch, selection),
        }
    }

    /// Like [`Self::retain`], but also keeps the rows on which the condition fails, for an
    /// [`Evaluator`](crate::Evaluator) to report in their place.
    pub fn admit(&self, batch: &Batch, selection: &mut Vec<u32>) {
        let all = if self.can_fail { selection.clone() } else { Vec::new() };
        if self.retain(batch, selection).is_err() {
            *selection = all;
            if selection.len() > 1 {
                let mut back = selection.split_off(selection.len() / 2);
                self.admit(batch, selection);
                self.admit(batch, &mut back);
                selection.append(&mut back);
            }
        }
    }
}

/// Keeps the selected rows on which `node` is `truth`.
pub(crate) fn retain(
    node: &Node,
    truth: bool,
    batch: &Batch,
    selection: &mut Vec<u32>,
) -> Result<(), EvalError> {
    match node {
        _ if selection.is_empty() => {}
        Node::Constant(value) if *value == Value::Boolean(truth) => {}
        Node::Constant(_) => selection.clear(),
        Node::Not(x) => retain(x, !truth, batch, selection)?,
        Node::Connective { decisive, operands } if *decisive != truth => {
            operands.iter().try_for_each(|x| retain(x, truth, batch, selection))?;
        }
        Node::Connective { operands, .. } => {
            let mut is_decided = vec![false; batch.len()];
            let (mut undecided, mut decided) = (selection.clone(), Vec::new());
            for x in operands {
                decided.clone_from(&undecided);
                retain(x, truth, batch, &mut decided)?;
                if !decided.is_empty() {
                    decided.iter().for_each(|&row| is_decided[row as usize] = true);
                    keep(&mut undecided, |row| !is_decided[row]);
                }
            }
            keep(selection, |row| is_decided[row]);
        }
        Node::Check(x, check) if let Node::Column(column) = **x => {
            check.retain(truth, &batch.columns()[column], selection);
        }
        _ => match node.evaluate(batch, Some(selection), Room::default()) {
            // Whether a row passes must not depend on how many others share its batch.
            Err(EvalError::TooMuchText) if selection.len() > 1 => {
                let mut back = selection.split_off(selection.len() / 2);
                retain(node, truth, batch, selection)?;
                retain(node, truth, batch, &mut back)?;
                selection.append(&mut back);
            }
            result => {
                let result = result?;
                let mut truths = kernel::truths(&result);
                keep(selection, |_| truths.next() == Some(Some(truth)));
            }
        },
    }
    Ok(())
}

//! Projection: the select list.

use std::sync::Arc;

use streamgrid_model::{Batch, DataType, Expr, Field, Room};

use crate::{EvalError, kernel, node::Node};

/// Computes the columns of a result.
#[derive(Clone, Debug)]
pub struct Projection {
    inputs: Vec<usize>,
    /// Their columns are positions in `inputs`.
    outputs: Vec<(DataType, Node)>,
}

impl Projection {
    /// A projection onto these expressions, each of its field's type.
    pub fn new(outputs: &[(Field, Expr)]) -> Self {
        let mut inputs: Vec<_> = outputs.iter().flat_map(|(_, expr)| expr.columns()).collect();
        inputs.sort_unstable();
        inputs.dedup();
        Self::over(outputs, inputs)
    }

    /// For batches of these `inputs`, which ascend and include all that it needs.
    pub(crate) fn over(outputs: &[(Field, Expr)], inputs: Vec<usize>) -> Self {
        let position = |column| inputs.partition_point(|&input| input < column);
        let outputs = outputs.iter().map(|(field, x)| (field.data_type, Node::new(x, &position)));
        Self { outputs: outputs.collect(), inputs }
    }

    /// The table's columns that it needs, ascending.
    pub fn inputs(&self) -> &[usize] {
        &self.inputs
    }

    /// The result for a batch of just the [`inputs`](Self::inputs). Plain columns are shared.
    pub fn apply(&self, batch: &Batch) -> Result<Batch, EvalError> {
        self.compute(batch).map_err(|(_, error)| error)
    }

    /// An error comes with the index of the output that has failed.
    pub(crate) fn compute(&self, batch: &Batch) -> Result<Batch, (usize, EvalError)> {
        let mut room = Room::default();
        let columns = self.outputs.iter().enumerate().map(|(index, (data_type, node))| {
            let column = match data_type {
                DataType::Text | DataType::Signal => node.hold(batch, None, &mut room),
                _ => node.evaluate(batch, None, room),
            };
            let column = column.map_err(|error| (index, error))?;
            // Only a constant NULL does not know its type.
            let is_typed = column.data_type() == *data_type;
            Ok(if is_typed { column } else { Arc::new(kernel::nulls(*data_type, batch.len())) })
        });
        Ok(Batch::new(batch.len(), columns.collect::<Result<_, _>>()?))
    }
}

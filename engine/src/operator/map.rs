//! The operators that keep nothing.

use streamgrid_model::{Batch, EvalError, Expr, Field};

use super::{Coupling, Operator, Outcome, Outlet};
use crate::{
    Failure, Filter, Finding, Projection, QueryError, changes::Changes, eddy::routing::Routing,
};

/// Passes its inputs on: a scan, or a union that need not be ordered.
pub(crate) struct Relay {
    pub(crate) needs_origin: bool,
}

impl Operator for Relay {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        outlet.emit(changes)
    }

    fn needs_origin(&self) -> bool {
        self.needs_origin
    }

    fn coupling(&self) -> Coupling {
        Coupling::Fused
    }
}

/// Selection.
#[derive(Clone)]
pub(crate) struct Select {
    filter: Filter,
    sql: String,
}

impl Select {
    pub(crate) fn new(condition: &Expr, fields: &[Field], routing: Routing) -> Self {
        let sql = condition.sql_over(fields).to_string();
        Self { filter: Filter::routed(condition, fields, routing), sql }
    }

    /// The rows on which the condition is TRUE.
    pub(crate) fn selection(&self, batch: &Batch) -> Result<Vec<u32>, QueryError> {
        let mut selection = Vec::from_iter(0..batch.len() as u32);
        self.filter.retain(batch, &mut selection).map_err(|it| Failure::new(it, &self.sql))?;
        Ok(selection)
    }
}

impl Operator for Select {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        match self.selection(&changes.batch)? {
            all if all.len() == changes.len() => outlet.emit(changes),
            none if none.is_empty() => Ok(()),
            some => outlet.emit(&changes.take(&some)),
        }
    }

    fn findings(&self) -> Vec<Finding> {
        Vec::from_iter(self.filter.finding("filter"))
    }

    fn coupling(&self) -> Coupling {
        Coupling::Fused
    }
}

/// Projection.
#[derive(Clone)]
pub(crate) struct Project {
    projection: Projection,
    sql: Vec<String>,
}

impl Project {
    pub(crate) fn new(outputs: &[(Field, Expr)], fields: &[Field]) -> Self {
        let sql = outputs.iter().map(|(_, expr)| expr.sql_over(fields).to_string()).collect();
        Self { projection: Projection::over(outputs, (0..fields.len()).collect()), sql }
    }
}

impl Operator for Project {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        match self.projection.compute(&changes.batch) {
            Ok(batch) => outlet.emit(&changes.with_batch(batch)),
            Err((_, EvalError::TooMuchText)) if changes.len() > 1 => {
                let middle = changes.len() / 2;
                [0..middle, middle..changes.len()]
                    .into_iter()
                    .try_for_each(|half| self.push(0, &Changes::concat([(changes, half)]), outlet))
            }
            Err((output, cause)) => Err(Failure::new(cause, &self.sql[output]).into()),
        }
    }

    fn coupling(&self) -> Coupling {
        Coupling::Fused
    }
}

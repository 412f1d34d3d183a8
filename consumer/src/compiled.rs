//! From a query's text to what runs it.

use std::{collections::HashMap, sync::Arc};

use streamgrid_engine::{Mode, Program, Techniques};
use streamgrid_model::{
    Expr, Schema, Table,
    plan::{Operator, Plan, Window},
    sql,
};
use streamgrid_stream::Scan;
use tonic::Status;
use uuid::Uuid;

/// A query that has been checked against a schema, and whose operators have been chosen.
#[derive(Clone, Debug)]
pub struct Compiled {
    pub(crate) program: Arc<Program>,
    pub(crate) techniques: Techniques,
    /// Whether a late row can leave its state other than it would be had the row come in time.
    pub(crate) depends_on_arrival: bool,
    /// By table.
    fences: HashMap<Uuid, Expr>,
}

impl Compiled {
    /// For a [`Subscription`](crate::Subscription).
    pub fn continuous(text: &str, schema: &Schema, techniques: Techniques) -> Result<Self, Status> {
        Self::new(text, schema, Mode::Continuous, techniques)
    }

    /// For [`query`](crate::query()).
    pub fn once(text: &str, schema: &Schema, techniques: Techniques) -> Result<Self, Status> {
        Self::new(text, schema, Mode::Once, techniques)
    }

    fn new(
        text: &str,
        schema: &Schema,
        mode: Mode,
        techniques: Techniques,
    ) -> Result<Self, Status> {
        let query = sql::query(text, schema)?;
        let program = Program::with(&query, mode, techniques);
        let program = program.map_err(|refusal| Status::invalid_argument(refusal.to_string()))?;
        for source in program.sources() {
            schema.check_scan(&source.table, &source.filter)?;
        }
        if let Some(select) = program.as_select() {
            schema.check_scan(&select.table, &select.filter)?;
        }
        let tables = program.sources().iter().map(|source| source.table.id);
        let fences = tables.filter_map(|id| Some((id, schema.fence(id)?.expr.clone()))).collect();
        Ok(Self {
            program: program.into(),
            techniques,
            depends_on_arrival: depends_on_arrival(&query.plan),
            fences,
        })
    }

    /// The same query, of which this `program` runs a part.
    pub(crate) fn part(&self, program: Program) -> Self {
        Self { program: program.into(), ..self.clone() }
    }

    /// The table of each of its scans.
    pub fn tables(&self) -> impl ExactSizeIterator<Item = &Arc<Table>> {
        self.program.sources().iter().map(|source| &source.table)
    }

    /// Whether there are rows in its tables that it may not see.
    pub fn is_fenced(&self) -> bool {
        !self.fences.is_empty()
    }

    /// One of its scans, with that table's fence.
    pub(crate) fn fence(&self, scan: Scan) -> Scan {
        let fence = self.fences.get(&scan.table.id).cloned();
        scan.fenced(fence)
    }

    /// Whether it does more than select and project one table.
    pub fn has_operators(&self) -> bool {
        self.program.as_select().is_none()
    }
}

/// A late row that missed a window is in none that is still open. But it may have parted two sessions, or
/// passed a row that it would have joined.
fn depends_on_arrival(plan: &Plan) -> bool {
    let own = matches!(
        plan.operator,
        Operator::Join { .. }
            | Operator::Over { .. }
            | Operator::Window(Window::Session { .. } | Window::Rows { .. })
    );
    own || plan.inputs.iter().any(depends_on_arrival)
}

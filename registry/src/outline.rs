//! The part of `explain` that needs only a schema.

use std::sync::Arc;

use streamgrid_engine::{Begin, Mode, Program};
use streamgrid_model::{
    Expr, Schema, Table,
    plan::{Operator, Plan, Window},
    sql,
};
use streamgrid_proto::v1;
use tonic::Status;

use crate::error::Error;

/// A query's operators, and the scans that remain to be planned.
#[derive(Debug)]
pub struct Outline {
    /// All but its `scans`.
    pub explanation: v1::ExplainResponse,
    /// Each scan's table, and the condition that goes into its legs.
    pub scans: Vec<(Arc<Table>, Expr)>,
}

impl Outline {
    /// As a subscription would run, or else as a one-time query would.
    pub fn of(text: &str, schema: &Schema) -> Result<Self, Status> {
        Ok(Self::draw(text, schema)?)
    }

    pub(crate) fn draw(text: &str, schema: &Schema) -> Result<Self, Error> {
        let query = sql::query(text, schema)?;
        let (program, once_only) = match Program::new(&query, Mode::Continuous) {
            Ok(program) => (program, String::new()),
            Err(refusal) => match Program::new(&query, Mode::Once) {
                Ok(program) => (program, refusal.to_string()),
                Err(_) => return Err(refusal.into()),
            },
        };
        let scans = match program.as_select() {
            Some(select) => vec![(select.table, select.filter)],
            None => {
                program.sources().iter().map(|it| (it.table.clone(), it.filter.clone())).collect()
            }
        };
        scans.iter().try_for_each(|(table, filter)| schema.check_scan(table, filter))?;
        let operators = program.explain().lines().map(str::to_owned).collect();
        let waits = once_only.is_empty() && program.as_select().is_none();
        let inputs = scans.iter().enumerate().map(|(scan, (table, filter))| v1::Input {
            table: table.name.clone(),
            r#where: filter.sql(table).to_string(),
            timed: waits && program.sources()[scan].begin != Begin::Lookup,
        });
        let (inputs, windows) = (inputs.collect(), rarest_windows(&query.plan));
        let explanation =
            v1::ExplainResponse { scans: Vec::new(), operators, once_only, inputs, windows };
        Ok(Self { explanation, scans })
    }
}

fn rarest_windows(plan: &Plan) -> Option<v1::Windows> {
    let own = match plan.operator {
        Operator::Window(Window::Hop { slide, size, .. }) => Some(v1::Windows { slide, size }),
        _ => None,
    };
    plan.inputs.iter().filter_map(rarest_windows).chain(own).max_by_key(|it| it.slide)
}

//! Where a query's rows come from.

use std::{sync::Arc, time::Duration};

use streamgrid_model::{
    Expr, Table,
    plan::{JoinKind, Operator, Plan},
};

use super::{
    Begin, Mode, Source,
    compile::{Compiler, Reading},
    edge::{Clock, Edge, Order, Role, Updates},
};
use crate::{changes::END, operator::map::Relay};

/// What the legs of a scan do: the optimiser leaves it as a projection, of a filter, of the scan.
pub(crate) struct Access<'a> {
    plan: &'a Plan,
    table: &'a Arc<Table>,
    filter: Option<&'a Expr>,
}

impl<'a> Access<'a> {
    pub(crate) fn of(plan: &'a Plan) -> Option<Self> {
        let (Operator::Project(_), [input]) = (&plan.operator, &plan.inputs[..]) else {
            return None;
        };
        let (filter, scan) = match &input.operator {
            Operator::Filter(filter) => (Some(filter), &input.inputs[0]),
            _ => (None, input),
        };
        let Operator::Scan(table) = &scan.operator else { return None };
        Some(Self { plan, table, filter })
    }

    pub(crate) fn table(&self) -> &Arc<Table> {
        self.table
    }

    /// Ascending, and so with those of `Plan::ORIGIN` last.
    pub(super) fn columns(&self) -> Vec<usize> {
        let Operator::Project(exprs) = &self.plan.operator else { return Vec::new() };
        exprs.iter().flat_map(Expr::columns).collect()
    }
}

impl Compiler<'_> {
    pub(super) fn scan(&mut self, access: &Access<'_>, Reading { mode, begin }: Reading) -> Edge {
        let (table, all) = (access.table, access.columns());
        let columns = Vec::from_iter(all.iter().copied().filter(|&it| it < table.columns.len()));
        let has_clock = mode == Mode::Continuous && begin != Begin::Lookup;
        let role = |&column: &usize| Role {
            clock: (has_clock && column == table.time).then_some(Clock::exact(0, 0)),
            is_key: table.key.contains(&column),
        };
        let mut edge = Edge {
            step: 0,
            fields: access.plan.fields.clone(),
            roles: all.iter().map(role).collect(),
            updates: Updates::Append,
            order: Order::Any,
            last: (mode == Mode::Once).then_some(END),
        };
        let kind = if begin == Begin::Lookup { "Lookup" } else { "Scan" };
        let names = edge.names(&Vec::from_iter(0..columns.len()));
        let mut label = format!("{kind} {} ({names})", table.name);
        label.extend(access.filter.map(|filter| format!(" WHERE {}", filter.sql(table))));
        let needs_origin = all.len() > columns.len();
        edge.step = self.add(label, [], move || Relay { needs_origin });
        let filter = access.filter.cloned().unwrap_or(Expr::Literal(true.into()));
        self.scans.push(edge.step);
        self.sources.push(Source { table: table.clone(), filter, columns, begin });
        edge
    }
}

/// How to read the two inputs of an operator. If just one of them is made of tables that are kept for
/// ever, and has no window, it is a lookup: what it holds is true at all times.
pub(super) fn readings(plan: &Plan, reading: Reading) -> [Reading; 2] {
    let lookups = [0, 1].map(|side| is_lookup(&plan.inputs[side]));
    let lookup = Reading { begin: Begin::Lookup, ..reading };
    [0, 1].map(|side| if lookups[side] && !lookups[1 - side] { lookup } else { reading })
}

fn is_lookup(plan: &Plan) -> bool {
    match &plan.operator {
        Operator::Scan(table) => table.options.retention == Duration::MAX,
        Operator::Filter(_)
        | Operator::Project(_)
        | Operator::Join { kind: JoinKind::Inner, as_of: None, .. } => {
            plan.inputs.iter().all(is_lookup)
        }
        _ => false,
    }
}

//! From a plan to steps: the walk, and the operators that need no choice.

use std::sync::Arc;

use streamgrid_model::{
    Expr, Field,
    plan::{self, Plan, Query, Relief, SortKey},
};

use super::{
    Begin, Inlet, Mode, Recall, Refusal, Source, Step,
    edge::{Edge, Order},
    scan::Access,
};
use crate::{
    descend,
    eddy::routing::Routing,
    operator::{
        Deadline, Operator,
        backlog::Lateness,
        map::{Project, Select},
        reorder::{Reorder, Timing},
        sort::{Limit, Sort},
    },
};

pub(super) type Compiled = Result<Edge, Refusal>;

/// How a part of a plan is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Reading {
    pub(super) mode: Mode,
    pub(super) begin: Begin,
}

#[derive(Default)]
pub(super) struct Compiler<'a> {
    pub(super) steps: Vec<Step>,
    pub(super) scans: Vec<usize>,
    pub(super) sources: Vec<Source>,
    pub(super) hint: Option<&'static str>,
    /// The last that was found.
    pub(super) inlet: Option<Inlet>,
    pub(super) routing: Routing,
    /// The whole plan.
    pub(super) root: Option<&'a Plan>,
    pub(super) relief: Option<Relief>,
    /// Parts that are alike are computed once.
    compiled: Vec<(&'a Plan, Reading, Edge)>,
}

impl<'a> Compiler<'a> {
    /// For a query whose plan has been optimised to `root`.
    pub(super) fn new(query: &Query, root: &'a Plan, routing: Routing) -> Self {
        Self { root: Some(root), relief: query.relief, routing, ..Self::default() }
    }

    /// The result of a query, whose plan has been optimised to `plan`.
    pub(super) fn query(&mut self, query: &Query, plan: &'a Plan, mode: Mode) -> Compiled {
        let mut edge = self.plan(plan, Reading { mode, begin: Begin::Start })?;
        let count = |rows: u64| usize::try_from(rows).unwrap_or(usize::MAX);
        let limit =
            Limit { skip: count(query.offset), take: query.limit.map_or(usize::MAX, count) };
        if !query.order.is_empty() {
            let (order, types) = (query.order.clone(), edge.types());
            let label = format!("Sort by {}", sort_keys(&edge, &order));
            let start = move || Sort::new(&order, limit.skip.saturating_add(limit.take), &types);
            edge.step = self.add(label, [(&edge, Recall::All)], start);
        }
        let outputs = edge.outputs(0..query.width);
        edge = self.project(edge, outputs);
        if query.offset > 0 || query.limit.is_some() {
            let take = query.limit.map_or("all".into(), |rows| rows.to_string());
            let skip =
                if query.offset > 0 { format!(" after {}", query.offset) } else { "".into() };
            edge.step =
                self.add(format!("Limit {take}{skip}"), [(&edge, Recall::All)], move || limit);
        }
        if let Some(relief) = query.relief
            && self.steps.iter().all(|step| (step.start)().lever(relief).is_none())
        {
            return Err(match relief {
                Relief::Shed => Refusal::NothingToShed,
                Relief::Shrink => Refusal::NothingToShrink,
            });
        }
        Ok(if mode == Mode::Once { edge } else { self.consolidate(edge) })
    }

    pub(super) fn plan(&mut self, plan: &'a Plan, reading: Reading) -> Compiled {
        if let Some((.., edge)) = self.compiled.iter().find(|it| it.1 == reading && it.0 == plan) {
            return Ok(edge.clone());
        }
        let edge =
            Edge { fields: plan.fields.clone(), ..descend(|| self.operator(plan, reading))? };
        self.compiled.push((plan, reading, edge.clone()));
        Ok(edge)
    }

    /// Has later uses of a part that has been compiled read this edge.
    pub(super) fn recall_as(&mut self, plan: &'a Plan, reading: Reading, edge: Edge) {
        self.compiled.insert(0, (plan, reading, edge));
    }

    fn operator(&mut self, plan: &'a Plan, reading: Reading) -> Compiled {
        if let Some(access) = Access::of(plan) {
            return Ok(self.scan(&access, reading));
        }
        let input = &plan.inputs[0];
        match &plan.operator {
            plan::Operator::Scan(_) => unreachable!("the optimiser gives each scan its access"),
            plan::Operator::Filter(condition) => {
                let edge = match self.top(input, condition, reading)? {
                    Some(edge) => edge,
                    None => self.plan(input, reading)?,
                };
                Ok(self.filter(edge, condition))
            }
            plan::Operator::Project(exprs) => {
                let edge = self.plan(input, reading)?;
                Ok(self.project(edge, plan.fields.iter().cloned().zip(exprs.clone()).collect()))
            }
            plan::Operator::Window(window) => self.window(plan, window, reading),
            plan::Operator::Aggregate { keys, calls } => self.aggregate(plan, keys, calls, reading),
            plan::Operator::Join { kind, on, as_of: Some(time) } => {
                self.join_as_of(plan, *kind, on, *time, reading)
            }
            plan::Operator::Join { kind, on, as_of: None } => self.join(plan, *kind, on, reading),
            plan::Operator::Union => self.union(plan, reading),
            plan::Operator::Except { all } => self.difference(plan, false, *all, reading),
            plan::Operator::Intersect { all } => self.difference(plan, true, *all, reading),
            plan::Operator::Over { .. } => self.over(plan, i64::MAX, reading),
            plan::Operator::Signal(operator) => self.signal(plan, operator, reading),
        }
    }

    /// Adds a step, and returns its index.
    pub(super) fn add<'e, T: Operator + 'static>(
        &mut self,
        label: impl Into<String>,
        inputs: impl IntoIterator<Item = (&'e Edge, Recall)>,
        start: impl Fn() -> T + Send + Sync + 'static,
    ) -> usize {
        let inputs = inputs.into_iter().map(|(edge, recall)| (edge.step, recall)).collect();
        self.steps.push(Step {
            label: label.into(),
            inputs,
            start: Arc::new(move || Box::new(start())),
        });
        self.steps.len() - 1
    }

    pub(super) fn filter(&mut self, edge: Edge, condition: &Expr) -> Edge {
        if *condition == Expr::Literal(true.into()) {
            return edge;
        }
        let label = format!("Filter {}", condition.sql_over(&edge.fields));
        let (condition, fields, routing) = (condition.clone(), edge.fields.clone(), self.routing);
        let start = move || Select::new(&condition, &fields, routing);
        Edge { step: self.add(label, [(&edge, Recall::Span(0))], start), ..edge }
    }

    pub(super) fn project(&mut self, edge: Edge, outputs: Vec<(Field, Expr)>) -> Edge {
        let projected = edge.projected(&outputs);
        if outputs.iter().map(|(_, expr)| expr.clone()).eq((0..edge.fields.len()).map(Expr::Column))
        {
            return Edge { order: edge.order, ..projected };
        }
        let is_passed_on = |(field, expr): &(Field, Expr)| matches!(expr, Expr::Column(column) if edge.fields[*column].name == field.name);
        let shown =
            outputs.iter().map(|output| match output.1.sql_over(&edge.fields).to_string() {
                sql if is_passed_on(output) || sql == output.0.name => output.0.name.clone(),
                sql => format!("{sql} AS {}", output.0.name),
            });
        let label = match outputs.iter().all(is_passed_on) {
            true => String::new(),
            false => format!("Project {}", Vec::from_iter(shown).join(", ")),
        };
        let project = Project::new(&outputs, &edge.fields);
        let step = self.add(label, [(&edge, Recall::Span(0))], move || project.clone());
        Edge { step, ..projected }
    }

    /// The changes in the order of their instants. Late ones count from the watermark on.
    pub(super) fn ordered(&mut self, edge: Edge) -> Edge {
        if edge.order >= Order::Ordered {
            return edge;
        }
        let start = || Reorder::new(Timing::Delay(0), Lateness::Admit);
        let step = self.add("Reorder by event time", [(&edge, Recall::Span(0))], start);
        Edge { step, order: Order::Ordered, ..edge.without_clocks() }
    }

    /// Insertions in the order of a column, each `delay` after its value. Late ones are missed.
    pub(super) fn ordered_by(&mut self, edge: Edge, column: usize, delay: i64) -> Edge {
        let deadline = Deadline::After { column, delay };
        let label = format!("Reorder by {}", edge.fields[column].name);
        let recall = edge.clock(column).map_or(Recall::All, |it| Recall::Span(it.wait(delay)));
        let start = move || Reorder::new(Timing::At(deadline), Lateness::Miss);
        Edge { step: self.add(label, [(&edge, recall)], start), ..edge.at(deadline) }
    }

    /// The net changes of each instant.
    pub(super) fn consolidate(&mut self, edge: Edge) -> Edge {
        if edge.order == Order::Net {
            return edge;
        }
        let label = if edge.is_append_only() { "Reorder by event time" } else { "Net changes" };
        let step = self.add(label, [(&edge, Recall::Span(0))], Reorder::consolidating);
        let edge = if edge.is_append_only() { edge } else { edge.changing() };
        Edge { step, order: Order::Net, ..edge }
    }
}

pub(super) fn sort_keys(edge: &Edge, order: &[SortKey]) -> String {
    let key = |key: &SortKey| {
        format!("{}{}", edge.fields[key.column].name, if key.descending { " DESC" } else { "" })
    };
    Vec::from_iter(order.iter().map(key)).join(", ")
}

/// For a label: when an operator gives its results.
pub(super) fn closing(edge: &Edge, deadline: Deadline) -> String {
    match deadline {
        Deadline::At(_) => "at the end".into(),
        Deadline::After { column, .. } => format!("as {} closes", edge.fields[column].name),
    }
}

/// A plan's columns as expressions over what is below its projection, and that. Without one, it is itself.
pub(super) fn below_projection(plan: &Plan) -> (Vec<Expr>, &Plan) {
    match &plan.operator {
        plan::Operator::Project(exprs) => (exprs.clone(), &plan.inputs[0]),
        _ => ((0..plan.fields.len()).map(Expr::Column).collect(), plan),
    }
}

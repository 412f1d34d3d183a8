//! Cutting a program in two, so that several queries can run the lower part once.
//!
//! The lower part is the *trunk*, and what is left of each query its *branch*. Two rules say where to cut:
//!
//! | Queries that | Share | And each |
//! |---|---|---|
//! | differ only in filters and projections above their last stateful operator | all up to there, with its state | filters and projects the changes |
//! | aggregate the same rows by the same keys, over any `TUMBLE` or `HOP` | the scan, and the reduction of rows to panes | merges panes into its windows |

use std::{sync::Arc, time::Duration};

use streamgrid_model::{
    Expr,
    plan::{Operator, Plan},
};

use super::{
    Access, Begin, Inlet, Mode, Program, Recall, Refusal, Step,
    compile::{Compiler, Reading},
    edge::Edge,
};
use crate::{
    Graph, Summary,
    operator::{
        map::Relay,
        trunk::{Digest, Reduce},
    },
};

const READING: Reading = Reading { mode: Mode::Continuous, begin: Begin::Start };

/// Where a program's state ends.
#[derive(Clone, Debug)]
pub(super) struct Joint {
    /// The plan below, written out. Unlike `==`, that tells `-0.0` from `0.0` and takes NaN for itself.
    key: Arc<str>,
    /// The steps up to its own are the trunk's.
    edge: Edge,
}

impl<'a> Compiler<'a> {
    /// Compiles the trunk of a subscription's plan, if it has one. Nothing else may have been compiled.
    pub(super) fn trunk(&mut self, plan: &'a Plan) -> Result<Option<Joint>, Refusal> {
        let Some(trunk) = below_maps(plan) else { return Ok(None) };
        let mut edge = self.plan(trunk, READING)?;
        if !edge.is_append_only() {
            edge.step = self.add("", [(&edge, Recall::Span(0))], Digest::default);
            self.recall_as(trunk, READING, edge.clone());
        }
        Ok(Some(Joint { key: format!("{trunk:?}").into(), edge }))
    }
}

/// The plan without the filters and projections at its top, unless that leaves only a scan.
fn below_maps(mut plan: &Plan) -> Option<&Plan> {
    // Each graph numbers its rows for itself.
    let has_origin = |plan: &Plan| plan.fields.iter().any(|it| it.name == Plan::ORIGIN[1].0);
    let mut trunk = plan;
    while let (Operator::Filter(_) | Operator::Project(_), [input]) =
        (&plan.operator, &plan.inputs[..])
    {
        if Access::of(plan).is_some() {
            return None;
        }
        // A filter on a rank is what bounds the state beneath it.
        if matches!(input.operator, Operator::Over { .. }) {
            break;
        }
        plan = input;
        trunk = if has_origin(plan) { trunk } else { plan };
    }
    Some(trunk)
}

impl Program {
    /// If it can be [split](Self::split): a text that is equal just for programs with the same trunk.
    pub fn trunk_key(&self) -> Option<&Arc<str>> {
        self.joint.as_ref().map(|joint| &joint.key)
    }

    /// If it has a [summary](Self::summary): a text that is equal just for programs that group the same
    /// rows by the same keys.
    pub fn panes_key(&self) -> Option<Arc<str>> {
        let (keys, source) = (self.summary()?.keys(), &self.sources[0]);
        Some(format!("{keys:?} {:?} {:?}", source.table, source.filter).into())
    }

    /// A trunk that has all its state, and the branch that makes its results of the trunk's
    /// [harvests](Graph::harvest).
    pub fn split(&self) -> Option<[Self; 2]> {
        let edge = &self.joint.as_ref()?.edge;
        let (below, above) = self.steps.split_at(edge.step + 1);
        let graft = Step {
            label: "Graft on a shared graph".into(),
            inputs: Vec::new(),
            start: Arc::new(|| Box::new(Relay { needs_origin: false })),
        };
        let above = above.iter().cloned().map(|mut step| {
            step.inputs.iter_mut().for_each(|(input, _)| *input -= edge.step);
            step
        });
        let trunk = Self { steps: below.to_vec(), result: edge.clone(), ..self.clone() };
        let branch = Self {
            steps: [graft].into_iter().chain(above).collect(),
            scans: vec![0; self.scans.len()],
            inlet: None,
            summary: None,
            ..self.clone()
        };
        Some([trunk, branch].map(|part| Self { joint: None, ..part }))
    }

    /// A trunk that reduces this program's rows by a `summary`. Its harvests will do for every program
    /// with this [key](Self::panes_key) whose own summary that covers, as its own branch.
    pub fn panes(&self, summary: &Summary) -> Option<Self> {
        let [source] = &self.sources[..] else { return None };
        let scan = Plan::scan(source.table.clone());
        let outputs = summary.columns().into_iter();
        let outputs = Vec::from_iter(outputs.map(|it| (scan.fields[it].clone(), Expr::Column(it))));
        let plan = scan.filter(source.filter.clone()).project(outputs);

        let mut compiler = Compiler::default();
        let (rows, shape) = (compiler.scan(&Access::of(&plan)?, READING), summary.clone());
        let label = format!("Reduce to {summary}");
        let step = compiler.add(label, [(&rows, Recall::Span(0))], move || Reduce::new(&shape));
        Some(Self {
            steps: compiler.steps,
            scans: compiler.scans,
            sources: compiler.sources,
            inlet: Some(Inlet { step, shape: summary.clone().into() }),
            summary: Some(summary.clone()),
            result: Edge { step, ..rows },
            joint: None,
            ..self.clone()
        })
    }

    /// For each source, how far back a graph without rows would have to read it again. `None` if it
    /// needs all that it has had.
    pub fn reaches(&self) -> Vec<Option<Duration>> {
        let mut graph = Graph::new(self, usize::MAX);
        while graph.advance(0) == Ok(true) {}
        let needs = (0..self.sources.len()).map(|source| graph.needs_since(source));
        needs
            .map(|it| (it > i64::MIN).then(|| Duration::from_nanos(it.min(0).unsigned_abs())))
            .collect()
    }
}

//! A query, compiled to a graph of operators.

mod compile;
mod draw;
mod edge;
mod group;
mod join;
mod join_condition;
mod multiway;
mod over;
mod scan;
mod set;
mod signal;
mod sliding;
mod summary;
mod trunk;
mod window;

use std::sync::Arc;

use streamgrid_model::{
    Expr, Field, Table,
    plan::{Lifetime, Query, Relief},
    sql::Select,
};

use self::{compile::Compiler, edge::Edge, trunk::Joint};
pub(crate) use self::{scan::Access, summary::Inlet};
use crate::{Scheduler, Summary, Techniques, eddy::routing::Routing, operator::Operator, optimise};

/// How a query runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// As a subscription, whose result follows event time.
    Continuous,
    /// To the end of its input, where no row is late, for the final relation.
    Once,
}

/// Why valid SQL cannot run in some [`Mode`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// A subscription has `ORDER BY`, `LIMIT` or `OFFSET`.
    #[error(
        "{0} is not supported in a subscription, whose result has no end; \
         use `query`, or keep the top rows up to date with SELECT * FROM (… ORDER BY … LIMIT n)"
    )]
    Unending(&'static str),
    /// A one-time query has `FOR` or `UNTIL`.
    #[error("a lifetime is not supported in a query that runs once; use `subscribe`")]
    Lifetime,
    /// An operator cannot tell when it has all its rows.
    #[error("{operator} is not supported on {column}, which does not follow event time")]
    NotEventTime {
        /// As SQL spells it.
        operator: &'static str,
        /// The time that it was given.
        column: String,
    },
    /// An operator cannot take rows back.
    #[error(
        "{0} is not supported on rows that can be taken back, as those of a sliding window are"
    )]
    Changing(&'static str),
    /// A synopsis cannot take rows back.
    #[error("{0} cannot take out the rows that leave a sliding window; use HOP or TUMBLE")]
    Unsubtractable(&'static str),
    /// It may shed, but none of its operators can.
    #[error(
        "on_low_memory = 'shed' can do nothing for this query: it needs a GROUP BY or DISTINCT with \
         a key, a join on equal values, or in a subscription a RANGE window"
    )]
    NothingToShed,
    /// It may shrink its windows, but has none that can be.
    #[error(
        "on_low_memory = 'shrink' can do nothing for this query: it needs a subscription with a \
         RANGE window that is at least twice its slide"
    )]
    NothingToShrink,
}

/// What a query reads of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// The table.
    pub table: Arc<Table>,
    /// For the legs. They must [admit](crate::Filter::admit) just these rows: the graph evaluates the
    /// condition again only if it can fail.
    pub filter: Expr,
    /// The columns that are pushed, ascending. The event time is among them.
    pub columns: Vec<usize>,
    /// Where a subscription starts to read it.
    pub begin: Begin,
}

/// Where a subscription starts to read a [`Source`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Begin {
    /// Where the subscriber asks.
    Start,
    /// At the first retained row.
    Earliest,
    /// Likewise, but a start at `now` is one at the latest row of each channel.
    Latest,
    /// At the first retained row, and the retained rows come before those of any other kind of source.
    /// Its rows hold at all times, so it has no part in the watermark.
    Lookup,
}

/// How far back an operator needs its input, to give again what it gives from some instant on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Recall {
    /// This much event time.
    Span(i64),
    /// To the oldest row that it holds.
    Held,
    /// This much event time, and then the operator's [overhang](Operator::overhang).
    Beyond(i64),
    All,
}

/// One operator of a program. Its inputs are earlier steps.
#[derive(Clone)]
pub(crate) struct Step {
    /// Empty if it is not worth drawing. It then has one input.
    pub(crate) label: String,
    pub(crate) inputs: Vec<(usize, Recall)>,
    pub(crate) start: Arc<dyn Fn() -> Box<dyn Operator> + Send + Sync>,
}

/// A query that is ready to run as a [`Graph`](crate::Graph).
#[derive(Clone)]
pub struct Program {
    pub(crate) mode: Mode,
    /// The last gives the result.
    pub(crate) steps: Vec<Step>,
    /// For each source, the step that its rows enter.
    pub(crate) scans: Vec<usize>,
    sources: Vec<Source>,
    pub(crate) inlet: Option<Inlet>,
    summary: Option<Summary>,
    follows_panes: bool,
    result: Edge,
    joint: Option<Joint>,
    select: Option<Select>,
    lifetime: Option<Lifetime>,
    hint: Option<&'static str>,
    pub(crate) scheduler: Scheduler,
    pub(crate) relief: Option<Relief>,
}

impl Program {
    /// Chooses the operators for a query.
    pub fn new(query: &Query, mode: Mode) -> Result<Self, Refusal> {
        Self::with(query, mode, Techniques::default())
    }

    /// The same, with only some techniques.
    pub fn with(query: &Query, mode: Mode, techniques: Techniques) -> Result<Self, Refusal> {
        let routing = if techniques.eddies { Routing::Observed } else { Routing::Fixed };
        Ok(Self::routed(query, mode, routing)?.scheduled(techniques.scheduler))
    }

    /// For tests: one whose eddies take a new order at random for each batch.
    #[doc(hidden)]
    pub fn routed_at_random(query: &Query, mode: Mode, seed: u64) -> Result<Self, Refusal> {
        Self::routed(query, mode, Routing::Random(seed))
    }

    fn routed(query: &Query, mode: Mode, routing: Routing) -> Result<Self, Refusal> {
        match mode {
            Mode::Once if query.lifetime.is_some() => return Err(Refusal::Lifetime),
            Mode::Once => {}
            _ if !query.order.is_empty() => return Err(Refusal::Unending("ORDER BY")),
            _ if query.limit.is_some() => return Err(Refusal::Unending("LIMIT")),
            _ if query.offset > 0 => return Err(Refusal::Unending("OFFSET")),
            _ => {}
        }
        // The passes recurse through up to `MAX_OPERATORS` levels, with frames of several KiB. Only
        // the pages that they touch cost memory.
        stacker::grow(32 << 20, || Self::compile(query, mode, routing))
    }

    fn compile(query: &Query, mode: Mode, routing: Routing) -> Result<Self, Refusal> {
        let plan = optimise::plan(query, mode);
        let mut compiler = Compiler::new(query, &plan, routing);
        let joint = if mode == Mode::Continuous { compiler.trunk(&plan)? } else { None };
        let result = compiler.query(query, &plan, mode)?;
        let Compiler { steps, scans, sources, hint, inlet, .. } = compiler;
        // Partials would bring back the groups that it sheds.
        let inlet = inlet.filter(|it| query.relief.is_none() && it.takes_all(&steps, &scans));
        let summary = inlet.as_ref().map(|it| it.shape.reduced());
        let follows_panes = summary.as_ref().is_some_and(|it| summary::follows(query, it.pane()));
        let select = optimise::as_select(query);
        let (lifetime, scheduler) = (query.lifetime, Scheduler::default());
        Ok(Self {
            mode,
            steps,
            scans,
            sources,
            inlet,
            summary,
            follows_panes,
            result,
            joint,
            select,
            lifetime,
            hint,
            scheduler,
            relief: query.relief,
        })
    }

    /// Has its graphs run by this strategy.
    pub fn scheduled(self, scheduler: Scheduler) -> Self {
        Self { scheduler, ..self }
    }

    /// The query, if it only selects and projects one table. That needs no graph and no watermark.
    pub fn as_select(&self) -> Option<Select> {
        self.select.clone()
    }

    /// What it reads. Scans that are alike share a source.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// How the rows of its one source can be reduced, if it can take [partials](crate::Partials).
    pub fn summary(&self) -> Option<&Summary> {
        self.summary.as_ref()
    }

    /// Whether it has a summary, and has no use for a watermark until that passes the end of a pane. Sources
    /// can then hold rows back for so long.
    pub fn follows_panes(&self) -> bool {
        self.follows_panes
    }

    /// The columns of the result, without `_op`.
    pub fn columns(&self) -> &[Field] {
        &self.result.fields
    }

    /// Whether results can be taken back, and so carry `_op`.
    pub fn can_change(&self) -> bool {
        !self.result.is_append_only()
    }

    /// Whether it may give approximate results when it is short of memory. Its state is then its own.
    pub fn may_degrade(&self) -> bool {
        self.relief.is_some()
    }

    /// Whether a subscription to it has no end of its own.
    pub fn is_standing(&self) -> bool {
        self.lifetime.is_none() && self.last_instant().is_none()
    }

    /// When a subscription to it ends.
    pub fn lifetime(&self) -> Option<Lifetime> {
        self.lifetime
    }

    /// The result's columns that follow event time, each with its delay: once the frontier has passed
    /// a value plus the delay, no more rows come with that value, unless input is late.
    pub fn clocks(&self) -> Vec<(usize, i64)> {
        self.result.clocks().map(|(column, clock)| (column, clock.most)).collect()
    }

    /// The result's columns that name a channel or a group, times aside. A group's may be NULL.
    pub fn key(&self) -> Vec<usize> {
        self.result.key()
    }

    /// Why a subscription to it, though right, may not be what its author meant.
    pub fn hint(&self) -> Option<&'static str> {
        self.hint
    }

    /// The last instant at which the result can change, if there is one.
    pub(crate) fn last_instant(&self) -> Option<i64> {
        self.result.last
    }

    /// The operators, one to a line, each above its inputs. One that feeds several is numbered, and
    /// drawn once. Projections that only drop or move columns are left out.
    pub fn explain(&self) -> String {
        let text = self.annotated(&[]);
        // A plain selection is served without its graph, in the order of arrival.
        let plain = text.strip_prefix("Reorder by event time\n").filter(|_| self.select.is_some());
        plain.unwrap_or(&text).to_owned()
    }

    /// The same, with each step's note, if it has one, at the end of its line.
    pub(crate) fn annotated(&self, notes: &[String]) -> String {
        let lifetime = match self.lifetime {
            Some(Lifetime::For(span)) => format!("For {span:?}\n"),
            Some(Lifetime::Until(time)) => format!("Until {time}\n"),
            None => String::new(),
        };
        let relief = match self.relief {
            Some(Relief::Shed) => "On low memory, shed\n",
            Some(Relief::Shrink) => "On low memory, shrink\n",
            None => "",
        };
        lifetime + relief + &draw::draw(&self.steps, notes)
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.explain())
    }
}

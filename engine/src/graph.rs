//! A running query.
//!
//! Operators subscribe to each other, and rows go from a source to wherever they must wait, in an order
//! that is the [`Scheduler`]'s. One watermark holds for the whole graph: after a step to `w`, every
//! operator has given all its changes of the instants before `w`.

mod analysis;
mod fjord;
mod harvest;
mod pressure;
mod schedule;
mod valve;
mod vertex;

use std::{
    iter,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use streamgrid_model::{Batch, Column, ColumnBuilder, DataType, Values, plan::Lifetime};

pub(crate) use self::{fjord::Coupling, vertex::Outlet};
use self::{
    fjord::Fjord,
    pressure::{Pressure, SIP},
    vertex::{Context, Vertex},
};
pub use self::{harvest::Harvest, pressure::Accuracy, schedule::Scheduler};
use crate::{
    Allowance, Failure, Partials, Program,
    changes::{CHUNK, Changes, END, integers},
    operator::{Operator, Outcome},
    program::{Begin, Inlet, Recall},
};

/// At most so many graphs are [large](Graph::is_large) at once.
const LARGE: usize = 64;

/// Why a query has ended. Its graph is of no further use.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum QueryError {
    /// Its state has outgrown the limit.
    #[error(
        "the query needs more than its {limit} bytes of memory; \
         use a shorter window, fewer groups or a narrower condition"
    )]
    Memory {
        /// In bytes.
        limit: usize,
    },
    /// It is among the largest on a node whose queries have together outgrown their budget.
    #[error("the query needs more than its share of {share} bytes of a budget of {budget}")]
    Budget {
        /// In bytes.
        share: usize,
        /// In bytes.
        budget: usize,
    },
    /// An expression or an aggregate has no value.
    #[error(transparent)]
    Failed(#[from] Failure),
    /// See [`Graph::interrupter`].
    #[error("the query was interrupted")]
    Interrupted,
    /// A batch does not have its source's columns.
    #[error("a source has sent rows with other columns than the query reads")]
    Malformed,
}

/// Rows that came after the watermark had passed them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Late {
    /// Those that some window has missed.
    pub missed: u64,
    /// Those that count all the same, but only from the watermark on.
    pub admitted: u64,
}

/// Some of a query's result.
#[derive(Clone, Debug)]
pub struct Output {
    /// The rows, with `_op` first if the result [can change](Program::can_change).
    pub batch: Batch,
    /// For each row, the event time from which it holds. In a subscription they ascend.
    pub instants: Vec<i64>,
}

/// Stops a [`Graph`] that is busy on another thread.
#[derive(Clone, Debug, Default)]
pub struct Interrupter(Arc<AtomicBool>);

impl Interrupter {
    /// Makes the current call, and every later one, fail soon.
    pub fn interrupt(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// What a [`Graph`] is lent of the threads that it runs on. It has no clock of its own.
#[derive(Clone, Copy, Debug)]
pub struct Timekeeper {
    /// A time that never falls within one call of the graph.
    pub now: fn() -> Duration,
    /// Called between short stretches of work. It may keep the thread waiting while others have a turn.
    pub give_way: fn(),
}

/// Where the rows of a source enter.
struct Entrance {
    vertex: usize,
    types: Vec<DataType>,
    /// The place of the event time among the columns. A lookup table's rows have none.
    time: Option<usize>,
    /// How many rows have entered.
    position: i64,
}

/// The operators of a [`Program`], with their state.
///
/// A subscription's results, and their order, depend only on the rows and on which of them were late:
/// not on batches, on how producers interleave, or on the steps in which the watermark moves.
pub struct Graph {
    vertices: Vec<Vertex>,
    inputs: Vec<Vec<(usize, Recall)>>,
    entrances: Vec<Entrance>,
    inlet: Option<Inlet>,
    context: Context,
    scheduler: Scheduler,
    pressure: Pressure,
    can_change: bool,
    /// The watermark at which the query is over.
    end: i64,
}

impl Graph {
    /// Starts a program, whose state and untaken results may hold so much `memory`.
    pub fn new(program: &Program, memory: impl Into<Allowance>) -> Self {
        let (mut vertices, scheduler) = (Vec::<Vertex>::new(), program.scheduler);
        for (index, step) in program.steps.iter().enumerate() {
            let operator = (step.start)();
            let queue = Fjord::before(operator.coupling(), step.inputs.len());
            let queue = queue.filter(|_| scheduler != Scheduler::DepthFirst);
            vertices.push(Vertex::new(index, operator, queue));
            for (side, &(input, _)) in step.inputs.iter().enumerate() {
                vertices[input].subscribe(index - input, side);
            }
        }
        iter::zip(&mut vertices, pressure::valves(program))
            .for_each(|(it, valve)| it.valve = valve);
        let entrances = iter::zip(program.sources(), &program.scans).map(|(source, &vertex)| {
            let table = &source.table;
            let types = source.columns.iter().map(|&it| table.columns[it].data_type).collect();
            let time = source.columns.iter().position(|&column| column == table.time);
            let time = time.filter(|_| source.begin != Begin::Lookup);
            Entrance { vertex, types, time, position: 0 }
        });
        let mut graph = Self {
            vertices,
            inputs: program.steps.iter().map(|step| step.inputs.clone()).collect(),
            entrances: entrances.collect(),
            inlet: program.inlet.clone(),
            context: Context::new(memory.into(), program),
            scheduler,
            pressure: Pressure::default(),
            can_change: program.can_change(),
            end: program.last_instant().map_or(i64::MAX, |last| last + 1),
        };
        if let Some(Lifetime::Until(time)) = program.lifetime() {
            graph.end_at(time.as_nanos());
        }
        graph
    }

    /// Has it time its operators, and give way to other queries in the middle of a long call.
    pub fn kept_by(mut self, timekeeper: Timekeeper) -> Self {
        self.context.timekeeper = Some(timekeeper);
        self
    }

    /// A handle that stops it.
    pub fn interrupter(&self) -> Interrupter {
        self.context.interrupter.clone()
    }

    /// Gives no results for this instant or later ones. `UNTIL` is applied without this call, but only
    /// the caller knows from when `FOR` counts.
    pub fn end_at(&mut self, instant: i64) {
        self.end = self.end.min(instant);
    }

    /// Takes in rows of a source, which has just its [columns](crate::Source::columns). `runs` names
    /// the producer of each stretch of rows, and each producer's rows come in their order.
    pub fn push(
        &mut self,
        source: usize,
        batch: &Batch,
        runs: &[(&str, usize)],
    ) -> Result<(), QueryError> {
        if batch.is_empty() || self.is_over() {
            return Ok(());
        }
        let entrance = &mut self.entrances[source];
        let is_sound = batch.types().eq(entrance.types.iter().copied())
            && runs.iter().map(|&(_, rows)| rows).sum::<usize>() == batch.len();
        if !is_sound {
            return Err(QueryError::Malformed);
        }
        let instants = match entrance.time {
            Some(time) => integers(&batch.columns()[time]).iter().map(|&t| t.min(END)).collect(),
            None => vec![self.context.watermark; batch.len()],
        };
        let mut columns = batch.columns().to_vec();
        if self.vertices[entrance.vertex].operator().needs_origin() {
            columns.extend(origin(runs, &mut entrance.position).map(Arc::new));
        }
        let changes = Changes::appended(Batch::new(batch.len(), columns), instants);
        let scan = entrance.vertex;
        let sip = if self.context.overdraft_from.is_some() { SIP } else { changes.len() };
        for start in (0..changes.len()).step_by(sip) {
            let rows = start..changes.len().min(start + sip);
            let part = (rows.len() < changes.len()).then(|| Changes::concat([(&changes, rows)]));
            let part = part.as_ref().unwrap_or(&changes);
            self.enter(scan, part.len(), |scan, outlet| scan.push(0, part, outlet))?;
            self.heed_budget()?;
        }
        Ok(())
    }

    /// Has an operator work on so many `rows` from outside, and the others on all that it gives.
    fn enter(
        &mut self,
        vertex: usize,
        rows: usize,
        work: impl FnOnce(&mut dyn Operator, &mut Outlet<'_>) -> Outcome,
    ) -> Outcome {
        Outlet::visit(&mut self.vertices[vertex..], &mut self.context, rows, work)?;
        self.scheduler.settle(&mut self.vertices, &mut self.context)
    }

    /// Takes in partials in place of their rows, with the same effect. They can be of any summary that
    /// covers the [program's](Program::summary).
    pub fn push_partials(&mut self, partials: &Partials) -> Result<(), QueryError> {
        if self.is_over() {
            return Ok(());
        }
        let Inlet { step, shape } = self.inlet.clone().ok_or(QueryError::Malformed)?;
        self.enter(step, partials.len(), |it, outlet| it.push_partials(partials, &shape, outlet))
    }

    /// Moves event time towards `watermark`: no more rows are due with an earlier time. Returns whether
    /// it stopped short, so that the results of a long backlog can be taken before it is called again.
    ///
    /// A query that runs once has no use for watermarks.
    pub fn advance(&mut self, watermark: i64) -> Result<bool, QueryError> {
        let (from, to) = (self.context.watermark, watermark.min(self.end));
        if self.context.is_once || to <= from {
            return Ok(false);
        }
        let horizons = self.vertices.iter().filter_map(|vertex| vertex.operator().horizon());
        let reached = horizons.filter(|&horizon| horizon > from).fold(to, i64::min);
        self.step(reached)?;
        self.heed_budget()?;
        Ok(reached < to)
    }

    /// Ends the input: event time runs to its end.
    pub fn finish(&mut self) -> Result<(), QueryError> {
        if self.is_over() { Ok(()) } else { self.step(self.end) }
    }

    fn step(&mut self, to: i64) -> Result<(), QueryError> {
        for index in 0..self.vertices.len() {
            self.scheduler.catch_up(index, &mut self.vertices, &mut self.context)?;
            let vertices = &mut self.vertices[index..];
            Outlet::visit(vertices, &mut self.context, 0, |it, outlet| it.advance(to, outlet))?;
        }
        (self.context.watermark, self.pressure.leaving) = (to, 0);
        Ok(())
    }

    /// The next results, if there are any. Within an instant, rows are taken back before others come.
    pub fn take(&mut self) -> Option<Output> {
        let mut changes = self.context.results.pop_front()?;
        self.context.bytes -= changes.bytes();
        if changes.len() > CHUNK {
            for part in changes.chunks().into_iter().rev() {
                self.context.bytes += part.bytes();
                self.context.results.push_front(part);
            }
            changes = self.context.results.pop_front()?;
            self.context.bytes -= changes.bytes();
        }
        let mut columns = changes.batch.columns().to_vec();
        if self.can_change {
            let signs = (0..changes.len()).map(|row| u32::from(changes.is_retraction(row)));
            columns.insert(0, Arc::new(texts(["+", "-"]).take(&Vec::from_iter(signs))));
        }
        Some(Output { batch: Batch::new(changes.len(), columns), instants: changes.instants })
    }

    /// All results for earlier instants have been given, or wait to be taken.
    pub fn frontier(&self) -> i64 {
        self.context.watermark
    }

    /// Whether there will be no results but those that wait to be taken.
    pub fn is_over(&self) -> bool {
        self.context.watermark >= self.end || self.context.is_complete
    }

    /// The late rows since the last call.
    pub fn take_late(&mut self) -> Late {
        std::mem::take(&mut self.context.late)
    }

    /// A new graph that is given this source's rows from this event time on, and any earlier ones,
    /// gives the same results from the [frontier](Self::frontier) on. `i64::MIN` if it needs them all.
    pub fn needs_since(&self, source: usize) -> i64 {
        let frontier = self.frontier();
        let mut needs = vec![frontier; self.vertices.len()];
        for (index, inputs) in self.inputs.iter().enumerate().rev() {
            for &(input, recall) in inputs {
                let since = match recall {
                    Recall::Span(span) => needs[index].saturating_sub(span),
                    Recall::Beyond(span) => {
                        let overhang = self.vertices[index].operator().overhang();
                        needs[index].saturating_sub(span).saturating_sub(overhang)
                    }
                    // What it held at an earlier time is not known any more.
                    Recall::Held if needs[index] == frontier => {
                        self.vertices[index].operator().oldest()
                    }
                    Recall::Held | Recall::All => i64::MIN,
                };
                needs[input] = needs[input].min(since);
            }
        }
        let Entrance { vertex, time, .. } = self.entrances[source];
        time.map_or(i64::MIN, |_| needs[vertex])
    }

    /// The memory that counts against its limit.
    pub fn bytes(&self) -> usize {
        self.context.bytes
    }

    /// The most that it may hold now.
    pub fn share(&self) -> usize {
        self.context.account.allowance.share()
    }

    /// Whether it holds so much of a budget that it should [heed](Self::heed_budget) it even while it
    /// has nothing else to do.
    pub fn is_large(&self) -> bool {
        self.context.account.allowance.budget().is_some_and(|it| self.bytes() > it / LARGE)
    }
}

impl std::fmt::Debug for Graph {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut graph = f.debug_struct("Graph");
        graph.field("frontier", &self.frontier()).field("bytes", &self.bytes());
        graph.finish_non_exhaustive()
    }
}

/// The columns of `Plan::ORIGIN`.
fn origin(runs: &[(&str, usize)], position: &mut i64) -> [Column; 2] {
    let codes = iter::zip(0.., runs).flat_map(|(run, &(_, rows))| iter::repeat_n(run, rows));
    let producers = texts(runs.iter().map(|&(name, _)| name)).take(&Vec::from_iter(codes));
    let positions = Vec::from_iter((*position..).take(producers.len()));
    *position += producers.len() as i64;
    [producers, Column::new(Values::BigInt(positions), None)]
}

fn texts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Column {
    let mut column = ColumnBuilder::new(DataType::Text);
    texts.into_iter().for_each(|text| column.push(&text.into()).expect("the column is of text"));
    column.finish()
}

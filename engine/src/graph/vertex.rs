//! Operators in their graph, and how changes get from one to the next.

use std::{collections::VecDeque, mem, time::Duration};

use super::{Interrupter, Late, QueryError, Timekeeper, fjord::Fjord, valve::Valve};
use crate::{
    Allowance, Mode, Program,
    changes::Changes,
    descend,
    memory::Account,
    operator::{Operator, Outcome},
};

/// How long a row counts as taking, where a time is needed and there is no clock.
const NOMINAL_NANOS: u64 = 100;

/// How far a graph that can give up state may outgrow its share before it is at rest and can do that.
const OVERDRAFT: usize = 32 << 20;

/// What the operators of a graph share.
pub(crate) struct Context {
    /// During a step, the watermark before it.
    pub(crate) watermark: i64,
    pub(crate) late: Late,
    pub(crate) bytes: usize,
    pub(super) account: Account,
    /// If it can give up state, what it held when it last could.
    pub(super) overdraft_from: Option<usize>,
    pub(crate) interrupter: Interrupter,
    /// The pull queue that the graph's caller reads.
    pub(crate) results: VecDeque<Changes>,
    pub(crate) is_once: bool,
    /// Whether a `LIMIT` has all its rows.
    pub(crate) is_complete: bool,
    pub(crate) digest: u64,
    pub(super) timekeeper: Option<Timekeeper>,
    /// The run queue: the vertices whose push queues have been given changes, each at most once.
    pub(super) ready: VecDeque<usize>,
    /// The rows that all operators have taken in.
    pub(super) rows: u64,
    /// How long the operator that is at work has waited for those that it called.
    pub(super) nested: Duration,
}

impl Context {
    pub(super) fn new(memory: Allowance, program: &Program) -> Self {
        Self {
            watermark: i64::MIN,
            late: Late::default(),
            bytes: 0,
            account: Account::new(memory),
            overdraft_from: program.may_degrade().then_some(0),
            interrupter: Interrupter::default(),
            results: VecDeque::new(),
            is_once: program.mode == Mode::Once,
            is_complete: false,
            digest: 0,
            timekeeper: None,
            ready: VecDeque::new(),
            rows: 0,
            nested: Duration::ZERO,
        }
    }

    pub(super) fn check_memory(&mut self) -> Outcome {
        let share = self.account.hold(self.bytes);
        let cap = self.account.allowance.cap();
        let overdrawn = |from: usize| from.clamp(share, cap).saturating_add(OVERDRAFT);
        if self.bytes > self.overdraft_from.map_or(share, overdrawn) {
            Err(self.account.close(share))
        } else {
            Ok(())
        }
    }

    /// By the caller's clock, or else by the work done.
    pub(super) fn time(&self) -> Duration {
        self.clock().unwrap_or(Duration::from_nanos(self.rows.saturating_mul(NOMINAL_NANOS)))
    }

    fn clock(&self) -> Option<Duration> {
        self.timekeeper.map(|it| (it.now)())
    }
}

/// What an operator has done so far.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Figures {
    pub(super) rows_in: u64,
    pub(super) rows_out: u64,
    /// What it has been charged.
    pub(super) bytes: usize,
    /// Without that of the operators that it called.
    pub(super) time: Duration,
}

/// An operator in its graph.
pub(crate) struct Vertex {
    index: usize,
    operator: Box<dyn Operator>,
    /// How far on in the graph each is, and which of its inputs this is.
    subscribers: Vec<(usize, usize)>,
    /// If it heads a virtual node that others feed.
    pub(super) queue: Option<Fjord>,
    /// If it may give up state.
    pub(super) valve: Option<Valve>,
    pub(super) figures: Figures,
}

impl Vertex {
    pub(super) fn new(index: usize, operator: Box<dyn Operator>, queue: Option<Fjord>) -> Self {
        Self {
            index,
            operator,
            subscribers: Vec::new(),
            queue,
            valve: None,
            figures: Figures::default(),
        }
    }

    pub(super) fn subscribe(&mut self, distance: usize, side: usize) {
        self.subscribers.push((distance, side));
    }

    pub(super) fn operator(&self) -> &dyn Operator {
        &*self.operator
    }

    /// The memory that its valve bears on.
    pub(super) fn spare(&self) -> usize {
        self.valve.as_ref().map_or(0, |valve| self.operator.spare(valve.cut.relief))
    }

    pub(super) fn has_input(&self) -> bool {
        self.queue.as_ref().is_some_and(|queue| !queue.is_empty())
    }

    /// It has left the run queue, and joins it again if it has more to do.
    pub(super) fn end_turn(&mut self, context: &mut Context) {
        self.queue.iter_mut().for_each(|queue| queue.is_ready = false);
        self.announce(context);
    }

    fn announce(&mut self, context: &mut Context) {
        if let Some(queue) = &mut self.queue
            && !(queue.is_pulled || queue.is_empty() || queue.is_ready)
        {
            queue.is_ready = true;
            context.ready.push_back(self.index);
        }
    }
}

/// Where an operator's changes go.
pub(crate) struct Outlet<'a> {
    subscribers: &'a [(usize, usize)],
    downstream: &'a mut [Vertex],
    figures: &'a mut Figures,
    pub(crate) context: &'a mut Context,
}

impl Outlet<'_> {
    /// Lets the first of `vertices` work on so many `rows`, with the rest downstream of it.
    pub(super) fn visit(
        vertices: &mut [Vertex],
        context: &mut Context,
        rows: usize,
        work: impl FnOnce(&mut dyn Operator, &mut Outlet<'_>) -> Outcome,
    ) -> Outcome {
        let [Vertex { operator, subscribers, figures, .. }, downstream @ ..] = vertices else {
            return Ok(());
        };
        figures.rows_in += rows as u64;
        context.rows += rows as u64;
        let (start, outer) = (context.clock(), mem::take(&mut context.nested));
        let mut outlet = Outlet { subscribers, downstream, figures, context };
        descend(|| work(&mut **operator, &mut outlet))?;
        if let Some((start, end)) = start.zip(outlet.context.clock()) {
            let spent = end.saturating_sub(start);
            outlet.figures.time += spent.saturating_sub(outlet.context.nested);
            outlet.context.nested = outer + spent;
        }
        outlet.charge(operator.bytes())
    }

    /// Has the first of `vertices` take in the oldest batch of its queue, if there is one.
    pub(super) fn serve(vertices: &mut [Vertex], context: &mut Context) -> Outcome {
        let Some((side, changes)) = vertices[0].queue.as_mut().and_then(Fjord::dequeue) else {
            return Ok(());
        };
        context.bytes -= changes.bytes();
        Self::feed(vertices, context, side, &changes)
    }

    /// Has the first of `vertices` take in changes now, or those that pass its valve.
    fn feed(vertices: &mut [Vertex], context: &mut Context, side: usize, all: &Changes) -> Outcome {
        let some = vertices[0].valve.as_mut().and_then(|valve| valve.admit(side, all));
        let changes = some.as_ref().unwrap_or(all);
        Self::visit(vertices, context, all.len(), |operator, outlet| {
            if changes.is_empty() { Ok(()) } else { operator.push(side, changes, outlet) }
        })
    }

    /// Passes changes to the subscribers. Those of the last operator are the query's result.
    pub(crate) fn emit(&mut self, changes: &Changes) -> Outcome {
        if changes.is_empty() {
            return Ok(());
        }
        self.figures.rows_out += changes.len() as u64;
        if self.subscribers.is_empty() {
            self.context.bytes += changes.bytes();
            self.context.results.push_back(changes.clone());
            return self.check();
        }
        self.subscribers.iter().try_for_each(|&(distance, side)| {
            Self::deliver(&mut self.downstream[distance - 1..], self.context, side, changes)
        })
    }

    /// Gives changes to an input of the first of `vertices`, through its queue if it has one.
    fn deliver(
        vertices: &mut [Vertex],
        context: &mut Context,
        side: usize,
        changes: &Changes,
    ) -> Outcome {
        if vertices[0].queue.as_ref().is_some_and(Fjord::is_full) {
            Self::serve(vertices, context)?;
        }
        let Some(queue) = &mut vertices[0].queue else {
            return Self::feed(vertices, context, side, changes);
        };
        queue.enqueue(side, changes.clone());
        context.bytes += changes.bytes();
        vertices[0].announce(context);
        Ok(())
    }

    /// States how much memory the operator holds now, and fails if the query may not go on. Other queries
    /// may have a turn meanwhile, so an operator that works at length calls this, or emits, now and then.
    pub(crate) fn charge(&mut self, bytes: usize) -> Outcome {
        let context = &mut *self.context;
        context.bytes = context.bytes - mem::replace(&mut self.figures.bytes, bytes) + bytes;
        context.check_memory()?;
        context.timekeeper.iter().for_each(|it| (it.give_way)());
        if context.interrupter.is_interrupted() { Err(QueryError::Interrupted) } else { Ok(()) }
    }

    /// Fails if the query may not go on.
    pub(crate) fn check(&mut self) -> Outcome {
        self.charge(self.figures.bytes)
    }

    /// Changes of earlier instants are late.
    #[inline]
    pub(crate) fn watermark(&self) -> i64 {
        self.context.watermark
    }

    /// Counts a late row that a window goes without.
    pub(crate) fn miss(&mut self) {
        self.context.late.missed += 1;
    }
}

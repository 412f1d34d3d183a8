//! Running a graph away from the threads that serve sockets.

use bytesize::ByteSize;
use streamgrid_engine::{Allowance, Graph, Interrupter, Mode, Program, QueryError};
use streamgrid_stream::{TIMEKEEPER, Tenant, compute};
use tokio::runtime::Handle;
use tonic::Status;

/// Holds what a query computes with. Dropping it stops a step that is under way.
pub(crate) struct Worker<T: Send + 'static> {
    /// Absent during a step, and for good if that was cancelled.
    state: Option<Box<T>>,
    interrupter: Interrupter,
    tenant: Tenant,
}

impl<T: Send + 'static> Worker<T> {
    pub(crate) fn new(state: T, interrupter: Interrupter) -> Self {
        Self { state: Some(Box::new(state)), interrupter, tenant: Tenant::default() }
    }

    /// For when it has gone over to another graph.
    pub(crate) fn interrupt_through(&mut self, interrupter: Interrupter) {
        self.interrupter = interrupter;
    }

    pub(crate) async fn step<R: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut T) -> Result<R, Status> + Send + 'static,
    ) -> Result<R, Status> {
        let mut state = self.state.take().ok_or_else(|| Status::cancelled("it was stopped"))?;
        let (outcome, state) = self.tenant.compute(move || (work(&mut state), state)).await;
        self.state = Some(state);
        outcome
    }
}

impl<T: Send + 'static> Drop for Worker<T> {
    fn drop(&mut self) {
        self.interrupter.interrupt();
        // To free millions of groups is work too.
        if let (Some(state), Ok(runtime)) = (self.state.take(), Handle::try_current()) {
            runtime.spawn(compute(move || drop(state)));
        }
    }
}

/// A graph for a [`Worker`]: it gives way to other queries in the middle of a long step.
pub(crate) fn start(program: &Program, memory: Allowance) -> Graph {
    Graph::new(program, memory).kept_by(TIMEKEEPER)
}

/// How a query ends whose graph has failed, under a limit of so much `memory`.
pub(crate) fn ended(error: QueryError, memory: usize, mode: Mode) -> Status {
    match error {
        QueryError::Memory { .. } => out_of_memory(memory, mode),
        QueryError::Budget { share, budget } => Status::out_of_range(format!(
            "the node's queries need more memory than their budget of {}, and this one holds more \
             than its share of {}; {}, or start the node with a higher --memory-budget",
            ByteSize(budget as u64),
            ByteSize(share as u64),
            remedy(mode)
        )),
        QueryError::Interrupted => Status::cancelled(error.to_string()),
        _ => Status::out_of_range(error.to_string()),
    }
}

pub(crate) fn out_of_memory(limit: usize, mode: Mode) -> Status {
    Status::out_of_range(format!(
        "the query needs more memory than its limit of {}; {}, \
         or start the node with a higher --query-memory",
        ByteSize(limit as u64),
        remedy(mode)
    ))
}

fn remedy(mode: Mode) -> &'static str {
    match mode {
        Mode::Continuous => "use a shorter window, fewer groups or a narrower condition",
        // It holds all its windows at once, so shorter ones would take more.
        Mode::Once => "ask about less time or fewer groups",
    }
}

//! Group commit for producers that join and leave.
//!
//! Each request queues its errand and asks for a turn. Whoever gets one runs all that are waiting, so
//! batches grow with the load and none waits to fill.

use std::mem;

use parking_lot::Mutex;
use streamgrid_proto::peer::{Hosted, RetireRequest};
use tokio::{sync::oneshot, task::yield_now};
use tonic::Status;

use super::{Registry, commit::Turn};
use crate::catalog::Registration;

/// The most that wait at once.
const MAX_WAITING: usize = 1 << 16;

#[derive(Debug)]
pub(super) enum Errand {
    Register(Registration),
    Retire(RetireRequest),
}

/// A retirement's is empty.
type Outcome = Result<Hosted, Status>;

#[derive(Debug, Default)]
pub(super) struct Errands(Mutex<Vec<(Errand, oneshot::Sender<Outcome>)>>);

impl Errands {
    fn push(&self, errand: Errand) -> Result<oneshot::Receiver<Outcome>, Status> {
        let mut waiting = self.0.lock();
        if waiting.len() >= MAX_WAITING {
            let message = format!("the limit is {MAX_WAITING} producers that wait to be recorded");
            return Err(Status::unavailable(message));
        }
        let (answer, outcome) = oneshot::channel();
        waiting.push((errand, answer));
        Ok(outcome)
    }

    fn run(&self, turn: &Turn<'_>) {
        let (errands, answers): (Vec<_>, Vec<_>) =
            mem::take(&mut *self.0.lock()).into_iter().unzip();
        let outcomes = turn.commit(|catalog, draft| {
            let decide = |errand| match errand {
                Errand::Register(it) => {
                    Ok(catalog.register(it, streamgrid_stream::new_id(), draft)?)
                }
                Errand::Retire(request) => {
                    catalog.retire(&request, draft);
                    Ok(Hosted::default())
                }
            };
            Ok(Vec::from_iter(errands.into_iter().map(decide)))
        });
        let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error.into()); answers.len()]);
        answers.into_iter().zip(outcomes).for_each(|(answer, outcome)| _ = answer.send(outcome));
    }
}

impl Registry {
    pub(super) async fn errand(&self, errand: Errand) -> Outcome {
        let mut outcome = self.errands.push(errand)?;
        // Requests that have arrived together get to queue theirs.
        yield_now().await;
        let outcome = tokio::select! {
            biased;
            outcome = &mut outcome => outcome,
            turn = self.turn() => {
                self.errands.run(&turn);
                drop(turn);
                outcome.await
            }
        };
        outcome.unwrap_or_else(|_| Err(Status::internal("the registry has lost the request")))
    }
}

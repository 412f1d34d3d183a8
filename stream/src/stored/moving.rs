//! Following a stream's partition to its next owner, in the middle of a reading.

use std::{sync::Arc, time::Duration};

use streamgrid_model::Channels;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::pull::{self, Ask, Ending, Outcome};
use crate::{Grid, Leg, LinkError, Producer, Release, Scan, Source, TICK};

/// Long enough for an owner's lease to end, and for its standby to take over.
const PATIENCE: Duration = Duration::from_secs(10);

/// Asks for the rest of a producer that [moves](Producer::moves), for as long as it may be changing hands.
pub(super) async fn follow(
    grid: &dyn Grid,
    scan: &Arc<Scan>,
    producer: &Arc<Producer>,
    mut outcome: Outcome,
    output: &mpsc::Sender<Release>,
) -> Result<Outcome, LinkError> {
    let leg = Leg { source: Source::Producer(producer.clone()), channels: Channels::all() };
    let deadline = Instant::now() + PATIENCE;
    while producer.moves()
        && matches!(outcome.ending, Some(Ending::Failed(_)))
        && Instant::now() < deadline
    {
        sleep(TICK).await;
        let ask = Ask::on(&leg, producer, outcome.reached, outcome.head);
        let rest =
            pull::from_all(grid, scan, vec![ask], Some(output)).await?.pop().unwrap_or_default();
        let (low, reached) = (outcome.low.or(rest.low), outcome.reached.max(rest.reached));
        outcome = Outcome { low, reached, ..rest };
    }
    Ok(outcome)
}

//! How readers reach a partition, wherever it is.
//!
//! Its producer names no real node, and never changes. Only the name's meaning does, so a move changes no
//! plan and no cursor: links break, and are opened again at the new owner.

use std::{future::ready, sync::Arc};

use futures_util::{Stream, StreamExt, stream::BoxStream};
use streamgrid_model::Table;
use streamgrid_stream::{Commands, Frame, LinkError, Producer, Scan, SharedLog, Target, answer};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::host::Host;

impl Host {
    /// Like [`Self::find_log`], for partitions too. Readers have to go once the token is cancelled.
    pub(crate) fn find_served(
        &self,
        target: &Target,
        table: Uuid,
    ) -> Result<(SharedLog, Arc<Table>, CancellationToken), LinkError> {
        if !target.node.starts_with(Producer::MOVING) {
            let (log, table) = self.find_log(target, table)?;
            return Ok((log, table, CancellationToken::new()));
        }
        let state = self.state.lock();
        let seat = state.seats.values().find(|seat| seat.replica.producer().node == target.node);
        let pair = seat.and_then(|seat| Some(&seat.owner.as_ref()?.pair));
        let found = pair.map(|it| (it.replica.log().clone(), it.replica.table(), it.served()));
        // Never a refusal, which would let a reader give up on its rows.
        found
            .filter(|(_, own, served)| own.id == table && !served.is_cancelled())
            .ok_or_else(|| LinkError::Unreachable(format!("{} is changing hands", target.node)))
    }

    pub(in crate::host) fn link_to_partition(
        &self,
        target: &Target,
        scan: Arc<Scan>,
        commands: mpsc::Receiver<Commands>,
    ) -> Result<BoxStream<'static, Result<Frame, LinkError>>, LinkError> {
        let (home, moved) = self.peers.home(&target.node)?;
        if home != self.name {
            // An old owner that is paused or cut off would never end the link.
            let frames = self.peers.link_via(&home, target, scan, commands)?;
            return Ok(frames.take_until(moved.cancelled_owned()).boxed());
        }
        let (log, _, served) = self.find_served(target, scan.table.id)?;
        Ok(while_served(answer(log, scan, ReceiverStream::new(commands).map(Ok)), served).boxed())
    }
}

/// Leaves out even a frame that was being read as the token was cancelled. It may have rows that came after.
pub(crate) fn while_served<S: Stream>(
    frames: S,
    served: CancellationToken,
) -> impl Stream<Item = S::Item> {
    frames
        .take_until(served.clone().cancelled_owned())
        .take_while(move |_| ready(!served.is_cancelled()))
}

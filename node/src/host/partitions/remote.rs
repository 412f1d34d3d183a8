//! Another node's copy of a partition, as the owner reaches it.

use std::{sync::Arc, time::Duration};

use streamgrid_model::{Table, wire::Malformed};
use streamgrid_producer::{Entry, Replica, Tip};
use streamgrid_proto::{
    Channel, MAX_PEER_BYTES,
    peer::{self, replica_service_client::ReplicaServiceClient},
};
use streamgrid_stream::{Checkpoint, Excerpt, Position};
use tokio::time::timeout;
use tonic::{Response, Status};
use uuid::Uuid;

use crate::peers::Peers;

/// For a node whose connection lives, and whose disk does not answer. A dead one is noticed far sooner.
const PATIENCE: Duration = Duration::from_secs(30);

/// Its methods fail with the cause.
#[derive(Clone, Copy)]
pub(super) struct Remote<'a> {
    pub(super) peers: &'a Peers,
    pub(super) own: &'a Replica,
    pub(super) seat: &'a peer::Seat,
    pub(super) session: Uuid,
}

impl Remote<'_> {
    pub(super) async fn join(self, epoch: u64) -> Result<Tip, String> {
        let (producer, session) = self.names();
        let request = peer::JoinRequest { producer, epoch, session };
        let tip = self.call(|mut client| async move { client.join(request).await }).await?;
        Ok(Tip { head: tip.head.unwrap_or_default().into(), whole: tip.whole })
    }

    pub(super) async fn append(self, entry: &Entry) -> Result<(), String> {
        let (producer, session) = self.names();
        let request = peer::AppendRequest { producer, session, entry: Some(encode_entry(entry)) };
        self.call(|mut client| async move { client.append(request).await }).await.map(drop)
    }

    pub(super) async fn read(self, after: Position) -> Result<Entry, String> {
        let (producer, session) = self.names();
        let request = peer::ReadRequest { producer, session, after: Some(after.into()) };
        let entry = self.call(|mut client| async move { client.read(request).await }).await?;
        decode_entry(entry, self.own.table()).map_err(|error| error.to_string())
    }

    fn names(self) -> (Vec<u8>, Vec<u8>) {
        (self.own.producer().id.into(), self.session.into())
    }

    async fn call<T, F: Future<Output = Result<Response<T>, Status>>>(
        self,
        call: impl FnOnce(ReplicaServiceClient<Channel>) -> F,
    ) -> Result<T, String> {
        let client = |it| ReplicaServiceClient::new(it).max_decoding_message_size(MAX_PEER_BYTES);
        let answer = self.peers.call(&self.seat.node, |channel| call(client(channel)));
        match timeout(PATIENCE, answer).await {
            Ok(answer) => answer.map_err(|error| error.to_string()),
            Err(_) => Err(format!("node {} does not answer", self.seat.node)),
        }
    }
}

pub(super) fn encode_tip(Tip { head, whole }: Tip) -> peer::Tip {
    peer::Tip { head: Some(head.into()), whole }
}

pub(super) fn encode_entry(Entry { excerpt, checkpoint }: &Entry) -> peer::Entry {
    let Checkpoint { token, whole: replaces } = checkpoint.clone().unwrap_or_default();
    peer::Entry { excerpt: Some(excerpt.into()), whole: checkpoint.is_some(), token, replaces }
}

pub(super) fn decode_entry(entry: peer::Entry, table: Arc<Table>) -> Result<Entry, Malformed> {
    let peer::Entry { excerpt, whole, token, replaces } = entry;
    let excerpt = Excerpt::decode(excerpt.unwrap_or_default(), table)?;
    Ok(Entry { excerpt, checkpoint: whole.then_some(Checkpoint { token, whole: replaces }) })
}

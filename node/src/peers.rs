//! The other nodes, as this node reaches them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures_util::{Stream, StreamExt, TryFutureExt, stream};
use parking_lot::Mutex;
use streamgrid_access::{Keyring, Tenure};
use streamgrid_proto::{
    Channel, Dialer, MAX_PEER_BYTES,
    peer::{self, link_service_client::LinkServiceClient},
    root_cause,
};
use streamgrid_stream::{Commands, Frame, LinkError, Scan, Target, now};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Response, Status};

use crate::{address::PATIENCE, tenure};

#[derive(Debug)]
struct Peer {
    address: String,
    /// The hash of the token that it joined with.
    token: Vec<u8>,
    /// Made on first use. All links to the node share it.
    line: Option<Line>,
}

#[derive(Clone, Debug)]
struct Line {
    channel: Channel,
    /// Set when a link is given up before its answer. The channel may then be left in the middle of
    /// connecting, and would hand the outcome to the next link, however much later that comes.
    abandoned: CancellationToken,
}

/// The nodes, by name. The last directory stays in use while the registry is down.
#[derive(Debug, Default)]
pub(crate) struct Peers {
    dialer: Dialer,
    /// The tokens, as the registry last listed them.
    pub(crate) keyring: Arc<Keyring>,
    nodes: Mutex<HashMap<String, Peer>>,
    /// The owner of each partition, and what is cancelled when it gets another.
    homes: Mutex<BTreeMap<String, (String, CancellationToken)>>,
}

impl Peers {
    pub(crate) fn new(dialer: Dialer) -> Self {
        Self { dialer, ..Self::default() }
    }

    pub(crate) fn update(
        &self,
        addresses: BTreeMap<String, String>,
        mut tokens: BTreeMap<String, Vec<u8>>,
    ) {
        let mut nodes = self.nodes.lock();
        nodes.retain(|name, peer| addresses.get(name) == Some(&peer.address));
        for (name, address) in addresses {
            let token = tokens.remove(&name).unwrap_or_default();
            nodes.entry(name).or_insert(Peer { address, token: Vec::new(), line: None }).token =
                token;
        }
    }

    pub(crate) fn rehome(&self, owners: BTreeMap<String, String>) {
        let mut homes = self.homes.lock();
        let moved =
            homes.extract_if(.., |partition, (node, _)| owners.get(partition) != Some(node));
        moved.for_each(|(_, (_, moved))| moved.cancel());
        for (partition, node) in owners {
            homes.entry(partition).or_insert_with(|| (node, CancellationToken::new()));
        }
    }

    /// The node that owns a partition, until the token is cancelled.
    pub(crate) fn home(&self, partition: &str) -> Result<(String, CancellationToken), LinkError> {
        let home = self.homes.lock().get(partition).cloned();
        home.ok_or_else(|| LinkError::Unreachable(format!("no node is known to have {partition}")))
    }

    /// Makes one call to another node.
    pub(crate) async fn call<T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        node: &str,
        call: impl FnOnce(Channel) -> F,
    ) -> Result<T, LinkError> {
        let (place, Line { channel, abandoned }, _) = self.dial(node)?;
        let unanswered = abandoned.drop_guard();
        let answer = call(channel).await;
        unanswered.disarm();
        answer.map(Response::into_inner).map_err(|status| link_error(&status, &place))
    }

    /// Opens a link to another node.
    pub(crate) fn link(
        &self,
        target: &Target,
        scan: Arc<Scan>,
        commands: mpsc::Receiver<Commands>,
    ) -> Result<impl Stream<Item = Result<Frame, LinkError>> + use<>, LinkError> {
        self.link_via(&target.node, target, scan, commands)
    }

    /// The same, to the `node` that has the target.
    pub(crate) fn link_via(
        &self,
        node: &str,
        target: &Target,
        scan: Arc<Scan>,
        commands: mpsc::Receiver<Commands>,
    ) -> Result<impl Stream<Item = Result<Frame, LinkError>> + use<>, LinkError> {
        let (place, Line { channel, abandoned }, tenure) = self.dial(node)?;
        let header = peer::LinkRequest { header: Some(scan.encode(target)), ..Default::default() };
        let requests = stream::iter([header]).chain(ReceiverStream::new(commands).map(Into::into));
        let mut client = LinkServiceClient::new(channel).max_decoding_message_size(MAX_PEER_BYTES);
        let frames = async move {
            let unanswered = abandoned.drop_guard();
            let answer = client.link(requests).await;
            unanswered.disarm();
            answer.map(Response::into_inner)
        };
        // The end of its token ends the stream, which is taken for a broken link.
        Ok(frames.try_flatten_stream().take_until(tenure::end(tenure)).map(
            move |frame| match frame {
                Ok(frame) => Frame::decode(frame, &scan)
                    .map_err(|error| LinkError::Unreachable(format!("{place}: {error}"))),
                Err(status) => Err(link_error(&status, &place)),
            },
        ))
    }

    fn dial(&self, node: &str) -> Result<(String, Line, Option<Tenure>), LinkError> {
        let mut nodes = self.nodes.lock();
        let peer = nodes
            .get_mut(node)
            .ok_or_else(|| LinkError::Unreachable(format!("node {node} has left")))?;
        // Its rows are no longer wanted, and it must not be shown this node's token.
        let tenure = self.dialer.token.as_ref().map(|_| self.keyring.tenure(&peer.token, now()));
        let tenure = tenure.transpose().map_err(|_| {
            LinkError::Unreachable(format!(
                "the token of node {node} is revoked or expired, or it joined with none"
            ))
        })?;
        let line = match &peer.line {
            Some(line) if !line.abandoned.is_cancelled() => line,
            _ => peer.line.insert(Line {
                channel: self
                    .dialer
                    .dial(&peer.address, PATIENCE)
                    .map_err(|error| LinkError::Unreachable(error.to_string()))?,
                abandoned: CancellationToken::new(),
            }),
        };
        Ok((format!("node {node} at {}", peer.address), line.clone(), tenure))
    }
}

/// The status with which a source ends a link.
pub(crate) fn link_status(error: LinkError) -> Status {
    match error {
        LinkError::Unreachable(why) => Status::unavailable(why),
        LinkError::Refused(why) => Status::failed_precondition(why),
        LinkError::Query(why) => Status::out_of_range(why),
    }
}

fn link_error(status: &Status, place: &str) -> LinkError {
    match status.code() {
        Code::FailedPrecondition => LinkError::Refused(format!("{place}: {}", status.message())),
        Code::OutOfRange => LinkError::Query(status.message().to_owned()),
        _ => LinkError::Unreachable(format!("cannot reach {place}: {}", root_cause(status))),
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;
    use streamgrid_model::{Schema, sql};
    use tokio::{net::TcpSocket, task::yield_now};
    use uuid::Uuid;

    use super::*;

    #[tokio::test]
    async fn a_link_does_not_inherit_the_refusal_of_one_that_was_given_up() {
        let Ok(sql::Statement::CreateTable { table, .. }) =
            sql::statement("CREATE TABLE t (n BIGINT)", &Schema::default())
        else {
            panic!("not a table")
        };
        let filter = sql::filter("TRUE", &table).unwrap();
        let scan = Arc::new(Scan::new(Uuid::nil(), Arc::new(table), filter, None));
        let target = Target { node: "n".into(), republisher: None };

        // The link is given up at each early step of connecting.
        for steps in 0..4 {
            // It refuses until it listens.
            let (socket, peers) = (TcpSocket::new_v4().unwrap(), Peers::default());
            socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
            peers
                .update([("n".into(), socket.local_addr().unwrap().to_string())].into(), [].into());
            let link = || peers.link(&target, scan.clone(), mpsc::channel(1).1).unwrap();

            let mut first = Box::pin(link());
            assert!(first.next().now_or_never().is_none());
            for _ in 0..steps {
                yield_now().await;
            }
            drop(first);
            yield_now().await;

            let (listener, mut second) = (socket.listen(1).unwrap(), pin!(link()));
            tokio::select! {
                accepted = listener.accept() => drop(accepted.unwrap()),
                frame = second.next() => panic!("after {steps} steps: {frame:?}"),
            }
        }
    }
}

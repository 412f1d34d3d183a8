//! Who leads: whoever has put `state/leader`, which lasts as long as its lease.

use std::{io, time::Duration};

use etcd_client::{
    Client, Compare, CompareOp, GetOptions, PutOptions, Txn, TxnOp, WatchOptions, WatchStream,
};
use tokio::time::{Instant, sleep, timeout};
use tonic::Code;

use super::{
    Etcd, Term,
    layout::FORMAT,
    members::{Fault, PATIENCE, PAUSE},
    term::TERM,
    write::head,
};

/// The longest that a standby relies on a silent watch. A connection that is idle for a second is pinged,
/// and etcd hangs up on a client that keeps doing so.
const PROBE: Duration = Duration::from_millis(500);

/// What a standby follows.
#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) leader: Option<Leader>,
    /// It differs whenever the tokens do.
    pub(crate) tokens: i64,
    /// Whether a registry has ever led.
    pub(crate) exists: bool,
    pub(super) revision: i64,
}

#[derive(Debug)]
pub(crate) struct Leader {
    pub(crate) name: String,
    lease: i64,
}

impl Etcd {
    pub(crate) async fn state(&self) -> io::Result<State> {
        let prefix = &*self.layout.state("");
        let get = |mut client: Client| async move {
            client.get(prefix, Some(GetOptions::new().with_prefix())).await
        };
        let found = self.members.call(PATIENCE, get).await?;
        let revision = found.header().map_or(0, |header| header.revision());
        let mut state = State { revision, ..State::default() };
        for entry in found.kvs() {
            let text = String::from_utf8_lossy(entry.value());
            match entry.key().strip_prefix(prefix.as_bytes()).unwrap_or_default() {
                b"leader" => {
                    state.leader = Some(Leader { name: text.into(), lease: entry.lease() })
                }
                b"tokens" => state.tokens = entry.mod_revision(),
                b"format" if text == FORMAT => state.exists = true,
                b"format" => {
                    return Err(io::Error::other(format!(
                        "the catalog in etcd has format {text:?}, and this version reads format {FORMAT}"
                    )));
                }
                _ => {}
            }
        }
        Ok(state)
    }
}

/// One process's part in the election.
#[derive(Debug)]
pub(crate) struct Candidate {
    etcd: Etcd,
    name: String,
    /// That of its last claim, until it is known to be gone.
    lease: Option<i64>,
    /// With the [turn](super::Members::turn) in which it was opened.
    watch: Option<(usize, WatchStream)>,
}

impl Candidate {
    pub(crate) fn new(etcd: Etcd, name: String) -> Self {
        Self { etcd, name, lease: None, watch: None }
    }

    /// Begins a term, unless another is leading. The caller has to [keep](Term::keep) it.
    pub(crate) async fn claim(&mut self) -> io::Result<Option<Term>> {
        self.resign().await?;
        self.watch = None;
        let Etcd { members, layout } = &self.etcd;
        let grant = |mut client: Client| async move {
            let asked = Instant::now();
            Ok((client.lease_grant(TERM.as_secs().cast_signed(), None).await?.id(), asked))
        };
        let (lease, asked) = members.call(PATIENCE, grant).await?;
        self.lease = Some(lease);

        let (leader, on_lease) = (layout.state("leader"), PutOptions::new().with_lease(lease));
        let claim =
            &Txn::new().when([Compare::create_revision(&*leader, CompareOp::Equal, 0)]).and_then([
                TxnOp::put(leader, &*self.name, Some(on_lease)),
                TxnOp::put(layout.state("format"), FORMAT, None),
                TxnOp::put(layout.head(), head(lease, 0), None),
            ]);
        let claim = |mut client: Client| async move { client.txn(claim.clone()).await };
        let has_won = members.call(PATIENCE, claim).await?.succeeded();
        Ok(has_won.then(|| Term::new(lease, asked)))
    }

    /// Whether etcd's `leader` is a term of this candidate's that has ended, or a claim whose answer
    /// was lost. A new leader of etcd prolongs every lease, so it is quicker to resign than to wait.
    pub(crate) fn was(&self, leader: &Leader) -> bool {
        self.lease == Some(leader.lease)
    }

    /// Lets another lead at once. The term must have ended.
    pub(crate) async fn resign(&mut self) -> io::Result<()> {
        let Some(lease) = self.lease else { return Ok(()) };
        let revoke = |mut client: Client| async move { client.lease_revoke(lease).await };
        match self.etcd.members.call(PATIENCE, revoke).await {
            Ok(_) | Err(Fault::Refused(Code::NotFound, _)) => self.lease = None,
            Err(fault) => return Err(fault.into()),
        }
        Ok(())
    }

    /// Waits until `state` may be out of date.
    ///
    /// The watch only says when to read again, so no event matters. One that etcd has cancelled, as it
    /// does when it compacts events that are yet to be sent, gives way to one from the next reading.
    pub(crate) async fn await_change(&mut self, state: &State) -> io::Result<()> {
        let Etcd { members, layout } = &self.etcd;
        let mut stream = match self.watch.take() {
            Some((turn, stream)) if turn == members.turn() => stream,
            _ => {
                let prefix = &*layout.state("");
                let watch = |mut client: Client| async move {
                    let options = WatchOptions::new().with_start_revision(state.revision + 1);
                    client.watch(prefix, Some(options.with_prefix())).await
                };
                members.call(PATIENCE, watch).await?
            }
        };
        match timeout(PROBE, next_event(&mut stream)).await {
            Ok(None) => sleep(PAUSE).await,
            Ok(Some(())) | Err(_) => self.watch = Some((members.turn(), stream)),
        }
        Ok(())
    }

    #[cfg(test)]
    pub(super) fn is_watching(&self) -> bool {
        self.watch.is_some()
    }
}

/// `None` if the watch is over.
async fn next_event(stream: &mut WatchStream) -> Option<()> {
    loop {
        let answer = stream.message().await.ok()?.filter(|answer| !answer.canceled())?;
        if !answer.events().is_empty() {
            return Some(());
        }
    }
}

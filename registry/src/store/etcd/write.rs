//! Fenced, atomic writes of any size.
//!
//! A leader writes in *steps*. Each is a transaction that holds only if the leader's key is on its
//! lease and `head` names its last step, and that moves `head` on. So a deposed leader changes nothing,
//! and a step can be sent again when its answer is lost: of all its copies, however late, one holds.
//!
//! A change that fits is one step. A larger one goes to the journal, and counts once that is whole, since
//! readers lay it over the records. It is then *folded* into them, by this leader or the next.

use std::{io, mem, time::Duration};

use etcd_client::{Client, Compare, CompareOp, DeleteOptions, Txn, TxnOp};
use futures_util::{StreamExt, TryStreamExt, stream};
use streamgrid_stream::blocking;
use tokio::runtime::Handle;

use super::{
    Etcd, Term,
    layout::{Batch, Op, TOKENS},
    members::{Fault, PATIENCE},
    term::DEPOSED,
};
use crate::store::{InDoubt, Store, Visitor, Write};

/// How many transactions of a fold are under way at once. etcd syncs its log once for all that wait.
const FOLDING: usize = 4;

/// The slowest link to etcd that is given the time to carry a transaction, in bytes a second.
const SLOWEST: f64 = 256e3;

pub(super) fn head(lease: i64, steps: u64) -> String {
    format!("{lease:x} {steps}")
}

/// The catalog, as the leader of one term has it. It has to be loaded before it is written.
#[derive(Debug)]
pub(crate) struct EtcdStore {
    etcd: Etcd,
    term: Term,
    steps: u64,
    /// What the journal has for the records. It is folded before anything else is written.
    unfolded: Vec<Batch>,
    runtime: Handle,
}

impl EtcdStore {
    pub(crate) fn new(etcd: Etcd, term: Term) -> Self {
        Self { etcd, term, steps: 0, unfolded: Vec::new(), runtime: Handle::current() }
    }

    /// Makes the writes count, though they may be left to [fold](Self::fold).
    pub(super) async fn commit(&mut self, writes: &[Write]) -> io::Result<()> {
        // Whatever becomes of the fold, nothing of this change has been sent.
        self.fold().await.map_err(certain)?;
        let layout = self.etcd.layout.clone();
        let mut records = layout.to_records(writes);
        let mut steps =
            if records.len() > 1 { layout.to_journal(writes) } else { mem::take(&mut records) };
        let mut last = steps.pop().unwrap_or_default();
        if writes.iter().any(|(key, _)| key.starts_with(TOKENS)) {
            last.push(Op::Put(layout.state("tokens"), Vec::new()));
        }
        for batch in steps {
            self.step(&batch).await.map_err(certain)?;
        }
        self.step(&last).await?;
        self.unfolded = records;
        Ok(())
    }

    /// These transactions do not move `head`: they can hold in any order and any number of times,
    /// until the step that ends the fold.
    async fn fold(&mut self) -> io::Result<()> {
        if self.unfolded.is_empty() {
            return Ok(());
        }
        let folds = Vec::from_iter(self.unfolded.iter().map(|batch| self.send(batch, None)));
        let outcomes = stream::iter(folds).buffer_unordered(FOLDING).map(|(held, _)| held);
        let folded = self.term.during(outcomes.try_all(async |held| held)).await;
        if !folded.map_err(io::Error::other)?? {
            self.term.end(DEPOSED);
            return Err(io::Error::other(DEPOSED));
        }
        self.step(&[Op::Clear(self.etcd.layout.journal())]).await?;
        self.unfolded = Vec::new();
        Ok(())
    }

    /// Ends the term unless it can tell what became of the step, and may go on from there.
    async fn step(&mut self, batch: &[Op]) -> io::Result<()> {
        self.term.check().map_err(io::Error::other)?;
        let outcome = match self.term.during(self.try_step(batch)).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(fault)) => Outcome::Unknown(fault.to_string()),
            Err(why) => Outcome::Unknown(why),
        };
        match outcome {
            Outcome::Made => {
                self.steps += 1;
                Ok(())
            }
            Outcome::Refused(fault) => Err(fault.into()),
            Outcome::Fenced => {
                self.term.end(DEPOSED);
                Err(io::Error::other(DEPOSED))
            }
            Outcome::Unknown(why) => {
                self.term.end(&why);
                Err(io::Error::other(InDoubt(why)))
            }
        }
    }

    async fn try_step(&self, batch: &[Op]) -> Result<Outcome, Fault> {
        let next = head(self.term.lease, self.steps + 1);
        let (refusal, copies) = match self.send(batch, Some(&next)).await {
            (Ok(true), _) => return Ok(Outcome::Made),
            (Ok(false), 1) => return Ok(Outcome::Fenced),
            (Ok(false), copies) => (None, copies),
            (Err(fault @ Fault::Refused(..)), copies) => (Some(fault), copies),
            (Err(fault), _) => return Err(fault),
        };
        // An earlier copy may have held. And etcd makes the write that exceeds its quota, but
        // answers with an error.
        let key = &*self.etcd.layout.head();
        let get = |mut client: Client| async move { client.get(key, None).await };
        let found = self.etcd.members.insist(PATIENCE, get).await?;
        let is = |head: &str| found.kvs().iter().any(|entry| entry.value() == head.as_bytes());
        Ok(match refusal {
            _ if is(&next) => Outcome::Made,
            Some(fault) if copies == 1 && is(&head(self.term.lease, self.steps)) => {
                Outcome::Refused(fault)
            }
            Some(fault) => Outcome::Unknown(fault.to_string()),
            None => Outcome::Unknown(DEPOSED.into()),
        })
    }

    /// Sends a fenced transaction. Says whether it held, and how many copies were sent.
    async fn send(&self, batch: &[Op], next: Option<&str>) -> (Result<bool, Fault>, usize) {
        let Etcd { members, layout } = &self.etcd;
        let fence = [
            Compare::lease(layout.state("leader"), CompareOp::Equal, self.term.lease),
            Compare::value(layout.head(), CompareOp::Equal, head(self.term.lease, self.steps)),
        ];
        let ops = batch.iter().map(|op| match op {
            Op::Put(key, value) => TxnOp::put(&**key, &**value, None),
            Op::Clear(prefix) => TxnOp::delete(&**prefix, Some(DeleteOptions::new().with_prefix())),
        });
        let ops = ops.chain(next.map(|next| TxnOp::put(layout.head(), next, None)));
        let txn = &Txn::new().when(fence).and_then(Vec::from_iter(ops));

        let bytes: usize = batch.iter().map(Op::bytes).sum();
        let patience = PATIENCE + Duration::from_secs_f64(bytes as f64 / SLOWEST);
        let mut copies = 0;
        let send = |mut client: Client| {
            copies += 1;
            async move { Ok(client.txn(txn.clone()).await?.succeeded()) }
        };
        (members.insist(patience, send).await, copies)
    }
}

enum Outcome {
    Made,
    /// Nothing has changed, and the term goes on.
    Refused(Fault),
    /// Nothing has changed, since the term is over.
    Fenced,
    Unknown(String),
}

/// For a step that does not make a change count, so that doubt about it is none about the change.
fn certain(error: io::Error) -> io::Error {
    if InDoubt::is(&error) { io::Error::other(error.to_string()) } else { error }
}

impl Store for EtcdStore {
    fn load(&mut self, visit: &mut Visitor<'_>) -> io::Result<()> {
        blocking(|| {
            let contents = self.runtime.block_on(self.term.during(self.etcd.read_all()));
            let contents = contents.map_err(io::Error::other)??;
            self.unfolded = self.etcd.layout.to_records(&contents.journal);
            contents.records.into_iter().try_for_each(|(key, value)| visit(&key, &value))
        })
    }

    fn write(&mut self, writes: &[Write]) -> io::Result<()> {
        let runtime = self.runtime.clone();
        let write = async {
            self.commit(writes).await?;
            if let Err(error) = self.fold().await {
                tracing::warn!(%error, "a large change stays in etcd's journal for now");
            }
            Ok(())
        };
        blocking(|| runtime.block_on(write))
    }
}

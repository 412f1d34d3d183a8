//! How the owner of a partition keeps the copies of its log alike: Flux's process pair.
//!
//! An entry goes to every standby first, and only then into the owner's own log, where readers see it. So
//! a standby has all that any reader has had, and a former owner, whose standbys refuse it, can show nothing.
//!
//! Only one session at a time makes entries, and each begins by *levelling*: all copies are brought up to
//! the longest. So of any two copies, one is the beginning of the other, and none is ever cut back.

mod standing;

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use streamgrid_producer::{Entry, Replica, ReplicaError};
use streamgrid_proto::peer;
use streamgrid_stream::{Checkpoint, Excerpt, Position, blocking, new_id, now};
use tokio::{
    sync::{Mutex as Turn, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use uuid::Uuid;

use super::remote::Remote;
use crate::host::Host;
use standing::Standing;

/// How often an idle owner looks whether its standbys are as it left them.
const PROBING: Duration = Duration::from_secs(1);

/// The pause before another try. Most fail only since some node has yet to hear of the epoch.
const RETRY: Duration = Duration::from_millis(50);

/// A session in which all copies are level.
#[derive(Clone, Copy, Debug)]
struct Session {
    epoch: u64,
    id: Uuid,
}

/// Why an attempt has failed.
enum Trouble {
    /// It will pass, or the registry will change the seats.
    Passing,
    /// The owner's own copy is at fault.
    Own(Status),
}

impl From<ReplicaError> for Trouble {
    fn from(error: ReplicaError) -> Self {
        match error {
            ReplicaError::Fenced => Self::Passing,
            ReplicaError::Write(_) => Self::Own(Status::internal(error.to_string())),
            _ => Self::Own(Status::unavailable(error.to_string())),
        }
    }
}

/// The owner's hold on all the copies.
#[derive(Debug)]
pub(in crate::host) struct Pair {
    host: Arc<Host>,
    pub(in crate::host) replica: Arc<Replica>,
    pub(super) record: watch::Sender<peer::Partition>,
    /// Held by whoever changes the copies.
    session: Turn<Option<Session>>,
    /// No other lock is taken under this one.
    standing: Mutex<Standing>,
    /// Cancelled when the node is no longer the owner.
    pub(super) reign: CancellationToken,
    /// Cancelled while the own copy may have too little for readers, or what a standby lacks.
    served: Mutex<CancellationToken>,
}

impl Pair {
    pub(super) fn new(host: &Arc<Host>, replica: &Arc<Replica>, record: &peer::Partition) -> Self {
        let served = CancellationToken::new();
        served.cancel();
        replica.take_over(now());
        Self {
            host: host.clone(),
            replica: replica.clone(),
            record: watch::Sender::new(record.clone()),
            session: Turn::default(),
            standing: Mutex::default(),
            reign: CancellationToken::new(),
            served: Mutex::new(served),
        }
    }

    /// Waits until the copies are level, so that the own one has the checkpoint if any has.
    pub(in crate::host) async fn ready(&self) -> Result<(), Status> {
        self.insist(&mut *self.session.lock().await, None).await
    }

    /// Waits until all copies have the entry that `next` makes. A standby that does not take it holds it up,
    /// until the registry has taken its seat.
    pub(in crate::host) async fn commit(
        &self,
        next: impl FnOnce(&Replica) -> Entry,
    ) -> Result<(), Status> {
        let mut session = self.session.lock().await;
        self.insist(&mut session, Some(&next(&self.replica))).await
    }

    /// Keeps the standbys level while there is nothing to commit, and fills the recruits.
    pub(super) async fn tend(&self) {
        loop {
            let mut records = self.record.subscribe();
            let record = records.borrow_and_update().clone();
            let round = async {
                let session = self.attempt(&mut *self.session.lock().await, None).await.ok()?;
                let recruits = record.seats.iter().filter(|seat| seat.recruit);
                let filled = join_all(recruits.map(|seat| self.fill(seat, session))).await;
                filled.iter().all(Result::is_ok).then_some(())
            };
            let rest = async {
                let is_well = round.await.is_some();
                self.show();
                sleep(if is_well { PROBING } else { RETRY }).await;
            };
            tokio::select! {
                biased;
                _ = records.changed() => {}
                () = rest => {}
            }
        }
    }

    async fn insist(
        &self,
        session: &mut Option<Session>,
        entry: Option<&Entry>,
    ) -> Result<(), Status> {
        loop {
            let mut records = self.record.subscribe();
            let outcome = tokio::select! {
                biased;
                _ = records.changed() => continue,
                outcome = self.attempt(session, entry) => outcome,
            };
            self.show();
            match outcome {
                Ok(_) => return Ok(()),
                Err(Trouble::Own(error)) => return Err(error),
                Err(Trouble::Passing) => _ = timeout(RETRY, records.changed()).await,
            }
        }
    }

    /// Stores an entry everywhere, or without one checks that it could. If it fails or is dropped, the copies
    /// may differ, so it leaves no session.
    async fn attempt(
        &self,
        last: &mut Option<Session>,
        entry: Option<&Entry>,
    ) -> Result<Session, Trouble> {
        let record = self.record.borrow().clone();
        let standbys = Vec::from_iter(record.seats[1..].iter().filter(|seat| !seat.recruit));
        let session = match last.take().filter(|session| session.epoch == record.epoch) {
            Some(session) => session,
            None => self.level(record.epoch, &standbys).await?,
        };
        let tip = self.replica.tip();
        let checkpoint = tip.whole.then(Checkpoint::default);
        let probe = Entry { excerpt: Excerpt::at(tip.head), checkpoint };
        let entry = match entry {
            Some(entry) if entry.excerpt.after() == tip.head => entry,
            // A standby took it in an earlier attempt, and levelling has brought it back.
            Some(entry) if entry.excerpt.through() == tip.head => &probe,
            Some(_) => return Err(ReplicaError::Misplaced.into()),
            None => &probe,
        };
        let sent = standbys.iter().map(|seat| self.append(seat, session, entry));
        join_all(sent).await.into_iter().collect::<Result<(), _>>()?;
        if blocking(|| self.replica.append(session.id, entry, now()))?.whole {
            self.serve();
        }
        self.standing.lock().level = session.epoch;
        Ok(*last.insert(session))
    }

    /// Begins a session, which shuts out all earlier ones, and brings every copy up to the longest.
    async fn level(&self, epoch: u64, standbys: &[&peer::Seat]) -> Result<Session, Trouble> {
        let session = Session { epoch, id: new_id() };
        let mut own = blocking(|| self.replica.join(epoch, session.id))?;
        let tips =
            join_all(standbys.iter().map(|seat| self.remote(seat, session).join(epoch))).await;
        let tips = standbys.iter().zip(tips).map(|(&seat, tip)| Ok((seat, self.heed(seat, tip)?)));
        let tips = Vec::from_iter(tips).into_iter().collect::<Result<Vec<_>, Trouble>>()?;

        if let Some(&(seat, longest)) = tips.iter().max_by_key(|(_, tip)| tip) {
            while own < longest {
                self.served.lock().cancel();
                let entry = self.heed(seat, self.remote(seat, session).read(own.head).await)?;
                let next = blocking(|| self.replica.append(session.id, &entry, now()))?;
                own = self.heed(seat, (next > own).then_some(next).ok_or_else(|| stuck(seat)))?;
            }
        }
        for (seat, tip) in tips {
            self.push(seat, session, tip.head).await?;
        }
        Ok(session)
    }

    /// Copies the log to a recruit, while the standbys go on taking entries.
    async fn fill(&self, seat: &peer::Seat, session: Session) -> Result<(), Trouble> {
        let mut head = self.heed(seat, self.remote(seat, session).join(session.epoch).await)?.head;
        // The rest will hold up the partition's rows, so it had better be no more than one entry.
        while let (end, 2..) = self.push(seat, session, head).await? {
            head = end;
        }
        self.standing.lock().catch_up(seat);
        Ok(())
    }

    /// Brings a copy from `head` up to where the own one is now, and a standby's checkpoint too. Returns how
    /// far it has got, and in how many entries.
    async fn push(
        &self,
        seat: &peer::Seat,
        session: Session,
        mut head: Position,
    ) -> Result<(Position, usize), Trouble> {
        let (end, mut entries) = (self.replica.tip().head, 0);
        self.heed(seat, (head <= end).then_some(()).ok_or_else(|| stuck(seat)))?;
        while entries == 0 || head < end {
            let mut entry = blocking(|| self.replica.read(session.id, head))?;
            // It would fall behind at once.
            entry.checkpoint.take_if(|_| seat.recruit);
            self.append(seat, session, &entry).await?;
            (head, entries) = (entry.excerpt.through(), entries + 1);
        }
        Ok((head, entries))
    }

    async fn append(
        &self,
        seat: &peer::Seat,
        session: Session,
        entry: &Entry,
    ) -> Result<(), Trouble> {
        self.heed(seat, self.remote(seat, session).append(entry).await)?;
        self.standing.lock().succeed(seat);
        Ok(())
    }

    fn remote<'a>(&'a self, seat: &'a peer::Seat, session: Session) -> Remote<'a> {
        Remote { peers: &self.host.peers, own: &self.replica, seat, session: session.id }
    }

    /// Holds a failure against a copy.
    fn heed<T>(&self, seat: &peer::Seat, outcome: Result<T, String>) -> Result<T, Trouble> {
        outcome.map_err(|cause| {
            self.standing.lock().fail(seat, cause, Instant::now());
            Trouble::Passing
        })
    }

    fn serve(&self) {
        if self.served().is_cancelled() {
            self.replica.declare_quiet(now());
            *self.served.lock() = self.reign.child_token();
        }
    }

    /// Cancelled once readers that are let in now have to go.
    pub(super) fn served(&self) -> CancellationToken {
        self.served.lock().clone()
    }

    /// Says whether the query is delayed.
    pub(in crate::host) fn stall(&self, stalled: bool) {
        self.standing.lock().query_is_stalled = stalled;
        self.show();
    }

    /// What the registry is to know of the copies, and why the rows wait for one, if they do.
    pub(super) fn status(&self) -> (peer::OwnerStatus, Option<String>) {
        let record = self.record.borrow().clone();
        self.standing.lock().status(&record, Instant::now())
    }

    /// Tells readers of a delay, and the registry of any news.
    fn show(&self) {
        let (status, delay) = self.status();
        let (is_news, stall) = self.standing.lock().tell(status, delay.is_some());
        if let Some(stalled) = stall {
            self.replica.stall(stalled, now());
        }
        self.host.outbox.stream_changed(self.replica.producer().id, is_news);
    }
}

fn stuck(seat: &peer::Seat) -> String {
    format!("the copy on node {} does not fit this one", seat.node)
}

//! The time for which one registry leads.

use std::time::Duration;

use etcd_client::{Client, Error};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use super::{
    Etcd,
    members::{PATIENCE, PAUSE},
};

/// How long the others wait for a leader that has died.
pub(super) const TERM: Duration = Duration::from_secs(5);

const RENEWAL: Duration = Duration::from_millis(500);

/// It runs by this process's clock from when the last renewal was *sent*, and so ends before etcd lets
/// another begin, even if the process was paused. Once it has ended it never goes on.
#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub(super) lease: i64,
    status: watch::Sender<Status>,
}

#[derive(Debug)]
struct Status {
    until: Instant,
    /// Why it has ended, or would if it did now.
    why: String,
}

pub(super) const DEPOSED: &str = "etcd no longer has it as the leader";
const OVERDUE: &str = "its lease in etcd was not renewed in time";

impl Term {
    pub(super) fn new(lease: i64, asked: Instant) -> Self {
        let status = Status { until: asked + TERM, why: OVERDUE.into() };
        Self { lease, status: watch::Sender::new(status) }
    }

    /// Says why it has ended, if it has.
    pub(crate) fn check(&self) -> Result<(), String> {
        let status = self.status.borrow();
        if Instant::now() < status.until { Ok(()) } else { Err(status.why.clone()) }
    }

    pub(crate) fn end(&self, why: impl ToString) {
        self.update(|status| *status = Status { until: Instant::now(), why: why.to_string() });
    }

    /// Waits for its end, and gives the reason.
    pub(crate) async fn ended(&self) -> String {
        let mut status = self.status.subscribe();
        loop {
            let until = status.borrow_and_update().until;
            if let Err(why) = self.check() {
                return why;
            }
            tokio::select! {
                () = sleep_until(until) => {}
                _ = status.changed() => {}
            }
        }
    }

    /// The outcome of `work`, or else the reason why the term ended first.
    pub(super) async fn during<T>(&self, work: impl Future<Output = T>) -> Result<T, String> {
        tokio::select! {
            biased;
            why = self.ended() => Err(why),
            outcome = work => Ok(outcome),
        }
    }

    /// Renews it for as long as that can be done. It needs a task that nothing blocks.
    pub(crate) async fn keep(self, etcd: Etcd) {
        let (members, leader) = (etcd.members.apart(), etcd.layout.state("leader"));
        while self.check().is_ok() {
            match members.call(PATIENCE, |client| renew_lease(client, self.lease, &leader)).await {
                Ok(Some(sent)) => {
                    self.renew(sent);
                    sleep(RENEWAL).await;
                }
                Ok(None) => self.end(DEPOSED),
                Err(fault) => {
                    self.update(|status| status.why = fault.to_string());
                    sleep(PAUSE).await;
                }
            }
        }
    }

    pub(super) fn renew(&self, sent: Instant) {
        self.update(|status| *status = Status { until: sent + TERM, why: OVERDUE.into() });
    }

    fn update(&self, change: impl FnOnce(&mut Status)) {
        self.status.send_modify(|status| {
            if Instant::now() < status.until {
                change(status);
            }
        });
    }
}

/// Since when the lease runs, if it is still the leader's.
async fn renew_lease(
    mut client: Client,
    lease: i64,
    leader: &str,
) -> Result<Option<Instant>, Error> {
    let sent = Instant::now();
    match client.lease_keep_alive(lease).await {
        // etcd logs a warning for a stream that is dropped rather than ended.
        Ok((keeper, mut answers)) => {
            drop(keeper);
            answers.message().await?;
        }
        Err(Error::LeaseKeepAliveError(_)) => return Ok(None),
        Err(error) => return Err(error),
    }
    // A member that wrongly takes itself for etcd's leader renews leases, but cannot answer this.
    let found = client.get(leader, None).await?;
    Ok(found.kvs().iter().any(|entry| entry.lease() == lease).then_some(sent))
}

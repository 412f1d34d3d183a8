//! Calls to whichever member of etcd answers.

use std::{io, time::Duration};

use etcd_client::{Client, ConnectOptions};
use parking_lot::Mutex;
use streamgrid_proto::{root_cause, transport_failure};
use tokio::time::{Instant, sleep, timeout};
use tonic::{Code, transport::Channel};

use crate::EtcdConfig;

/// How long a member may take over a small call, connecting included, before the next is asked. It leaves
/// time to renew a lease past a member that hangs.
pub(super) const PATIENCE: Duration = Duration::from_millis(1500);

/// For how long [`Members::insist`] begins new rounds. It outlasts an election in etcd.
const PERSISTENCE: Duration = Duration::from_secs(5);

/// How long a ping may go unanswered. Each call has a deadline of its own, which is to come first.
const PINGS: Duration = Duration::from_secs(15);

/// Between rounds in which no member answered.
pub(super) const PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    /// What was asked may have been done all the same, or may yet be.
    #[error("etcd is out of reach ({0})")]
    Unreachable(String),
    /// Another member would say the same.
    #[error("etcd refuses: {1}")]
    Refused(Code, String),
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refused(Code::ResourceExhausted, ref why) if why.contains("space exceeded") => {
                Self::new(io::ErrorKind::QuotaExceeded, fault)
            }
            _ => Self::other(fault),
        }
    }
}

impl From<etcd_client::Error> for Fault {
    fn from(error: etcd_client::Error) -> Self {
        let etcd_client::Error::GRpcStatus(status) = error else {
            return Self::Unreachable(root_cause(&error));
        };
        match (transport_failure(&status), status.code()) {
            (Some(cause), _) => Self::Unreachable(cause),
            (
                None,
                code @ (Code::InvalidArgument
                | Code::NotFound
                | Code::OutOfRange
                | Code::PermissionDenied
                | Code::ResourceExhausted
                | Code::Unauthenticated),
            ) => Self::Refused(code, status.message().into()),
            (None, Code::Unimplemented) => Self::Unreachable("it is not etcd".into()),
            (None, _) => Self::Unreachable(status.message().into()),
        }
    }
}

/// One member is in use until it fails. The client's own balancing would go on sending a share of the calls
/// to one that hangs.
#[derive(Debug)]
pub(super) struct Members {
    config: EtcdConfig,
    /// How many members have been given up, and the channel to the next once it is used.
    current: Mutex<(usize, Option<Channel>)>,
}

impl Members {
    pub(super) fn new(config: EtcdConfig) -> Self {
        Self { config, current: Mutex::default() }
    }

    /// The same members over a connection of their own, where no call waits behind a large one of these.
    pub(super) fn apart(&self) -> Self {
        Self { config: self.config.clone(), current: Mutex::new((self.turn(), None)) }
    }

    /// It changes whenever another connection comes into use.
    pub(super) fn turn(&self) -> usize {
        self.current.lock().0
    }

    /// Asks one member after another, each once, until one answers within `patience`.
    pub(super) async fn call<T, F: Future<Output = Result<T, etcd_client::Error>>>(
        &self,
        patience: Duration,
        mut ask: impl FnMut(Client) -> F,
    ) -> Result<T, Fault> {
        let mut causes = Vec::new();
        for _ in &self.config.members {
            let (turn, channel) = self.connection()?;
            // Without this, a member that is cut off from the others would keep the call waiting.
            let options = ConnectOptions::new().with_require_leader(true);
            let client = Client::from_channel(etcd_client::Channel::Tonic(channel), Some(options));
            let cause = match timeout(patience, ask(client.await?)).await {
                Ok(answer) => match answer.map_err(Fault::from) {
                    Err(Fault::Unreachable(cause)) => cause,
                    outcome => return outcome,
                },
                Err(_) => "no answer".into(),
            };
            causes.push(format!("{}: {cause}", self.address(turn)));
            self.give_up(turn);
        }
        causes.sort();
        causes.dedup();
        Err(Fault::Unreachable(causes.join("; ")))
    }

    /// The same, in rounds, for a call that should outlast the loss of etcd's leader.
    pub(super) async fn insist<T, F: Future<Output = Result<T, etcd_client::Error>>>(
        &self,
        patience: Duration,
        mut ask: impl FnMut(Client) -> F,
    ) -> Result<T, Fault> {
        let began = Instant::now();
        loop {
            match self.call(patience, &mut ask).await {
                Err(Fault::Unreachable(_)) if began.elapsed() < PERSISTENCE => sleep(PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    fn address(&self, turn: usize) -> &str {
        &self.config.members[turn % self.config.members.len()]
    }

    fn connection(&self) -> Result<(usize, Channel), Fault> {
        let (turn, channel) = &mut *self.current.lock();
        let channel = match channel {
            Some(channel) => channel,
            None => {
                let dialled = self.config.dialer.transport(self.address(*turn), PINGS);
                channel.insert(dialled.map_err(|error| Fault::Unreachable(error.to_string()))?)
            }
        };
        Ok((*turn, channel.clone()))
    }

    /// The connection is not used again, since it may be dead without knowing it.
    fn give_up(&self, turn: usize) {
        let mut current = self.current.lock();
        if current.0 == turn {
            *current = (turn + 1, None);
        }
    }
}

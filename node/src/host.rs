//! What a node hosts.

mod analysis;
mod consumers;
mod delivery;
mod grid;
mod outbox;
mod partitions;
mod producers;
mod refusals;
mod shared;
mod streams;
mod tables;
mod tallies;
mod totals;
mod update;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use streamgrid_consumer::Trunks;
use streamgrid_engine::{Allowance, Techniques};
use streamgrid_model::{Schema, Table};
use streamgrid_producer::Producers;
use streamgrid_proto::peer;
use streamgrid_republisher::Republisher;
use streamgrid_stream::{
    Flush, SharedLog, SharedWriter, Standing, SubscriberHandle, blocking, now,
};
use tokio::{sync::oneshot, time::sleep};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use uuid::Uuid;

use crate::{NodeConfig, data::Store, peers::Peers, registries::Registries};
use consumers::{Seats, TablesInUse};
use delivery::Delivery;
use outbox::Outbox;
use partitions::Seat;
pub(crate) use partitions::while_served;
pub(crate) use producers::Opened;
use refusals::Refusals;
use shared::Shared;
use streams::Stream;
pub(crate) use update::UpdateError;

/// How often rows are expired, and logs are forced onto the disk.
const SWEEP: Duration = Duration::from_millis(500);

/// How often a draining node looks whether its logs have been read.
const DRAIN_POLL: Duration = Duration::from_millis(20);

#[derive(Debug)]
enum Role {
    Republisher(Republisher),
    Shared(Shared),
    Consumer { description: peer::Consumer, stop: oneshot::Sender<Status>, delivery: Arc<Delivery> },
}

#[derive(Debug)]
struct Subscriber {
    table: Arc<Table>,
    handle: SubscriberHandle,
    standing: Standing,
    role: Role,
}

impl Subscriber {
    /// Stops it, and tells a consumer's application why.
    fn end(self, reason: impl FnOnce(&Table) -> Status) {
        if let Role::Consumer { stop, .. } = self.role {
            _ = stop.send(reason(&self.table));
        }
    }
}

#[derive(Debug, Default)]
struct State {
    /// Absent until the registry has taken the node in.
    incarnation: Option<u64>,
    /// Of the last update that was applied in full.
    revision: u64,
    schema: Schema,
    /// By table.
    producers: BTreeMap<Uuid, Producers>,
    subscribers: BTreeMap<Uuid, Subscriber>,
    /// By table.
    streams: BTreeMap<Uuid, Stream>,
    /// In streams' partitions, by producer.
    seats: BTreeMap<Uuid, Seat>,
    tables_in_use: TablesInUse,
    /// Departures since every consumer was last told of the revision.
    departures: usize,
    stopped: bool,
}

impl State {
    fn republishers(&self) -> impl Iterator<Item = &Republisher> {
        self.subscribers.values().filter_map(|subscriber| match &subscriber.role {
            Role::Republisher(republisher) => Some(republisher),
            Role::Shared(_) | Role::Consumer { .. } => None,
        })
    }

    fn logs(&self) -> Vec<SharedLog> {
        let republishers = self.republishers().map(Republisher::log);
        let replicas = self.seats.values().map(|seat| seat.replica.log());
        let shared = self.subscribers.values().filter_map(|subscriber| match &subscriber.role {
            Role::Shared(shared) => Some(shared.leg.log()),
            _ => None,
        });
        self.producers
            .values()
            .map(Producers::log)
            .chain(republishers)
            .chain(replicas)
            .chain(shared)
            .cloned()
            .collect()
    }

    fn writers(&self) -> Vec<SharedWriter> {
        let republishers = self.republishers().map(Republisher::writer);
        let replicas = self.seats.values().map(|seat| seat.replica.writer());
        self.producers
            .values()
            .map(Producers::writer)
            .chain(republishers)
            .chain(replicas)
            .cloned()
            .collect()
    }
}

/// One start of a node.
///
/// Locks are taken in this order: the state, the outbox, a log's writer, the log. No row waits for the state.
#[derive(Debug)]
pub(crate) struct Host {
    pub(crate) name: String,
    address: String,
    instance: Uuid,
    pub(crate) registries: Registries,
    pub(crate) peers: Peers,
    seats: Seats,
    trunks: Trunks,
    refusals: Refusals,
    /// The bytes that each query may hold.
    query_memory: Allowance,
    pub(crate) techniques: Techniques,
    /// Absent if everything is kept in memory.
    store: Option<Store>,
    /// Newest first, with how their calls end.
    gone_tables: Mutex<VecDeque<(Uuid, Status)>>,
    pub(crate) outbox: Outbox,
    /// Cancelled when the node stops taking rows and queries.
    pub(crate) draining: CancellationToken,
    state: Mutex<State>,
}

impl Host {
    pub(crate) fn new(
        name: String,
        address: String,
        registries: Registries,
        peers: Peers,
        store: Option<Store>,
        config: &NodeConfig,
    ) -> Self {
        Self {
            name,
            address,
            instance: streamgrid_stream::new_id(),
            registries,
            peers,
            seats: Seats::new(config.max_subscriptions),
            trunks: Trunks::default(),
            refusals: Refusals::default(),
            query_memory: config.allowance(),
            techniques: config.techniques,
            store,
            gone_tables: Mutex::default(),
            outbox: Outbox::default(),
            draining: CancellationToken::new(),
            state: Mutex::new(State {
                schema: Schema::with_functions(config.functions.clone()),
                ..State::default()
            }),
        }
    }

    /// Expires rows, retires producers and shares legs, for as long as it is polled.
    pub(crate) async fn keep_house(self: &Arc<Self>) {
        let expire = async {
            loop {
                sleep(SWEEP).await;
                blocking(|| self.sweep());
            }
        };
        // Apart from expiry, which must not wait for a registry that is down.
        let retire = async {
            loop {
                sleep(SWEEP).await;
                self.retire_leaving().await;
            }
        };
        tokio::join!(expire, retire, self.share_legs());
    }

    fn sweep(&self) {
        let writers = {
            let state = self.state.lock();
            for producers in state.producers.values() {
                producers.declare_quiet(now());
                producers.dismiss_idle(now());
            }
            state.writers()
        };
        for writer in writers {
            let flush = writer.lock().sweep(now());
            if let Some(Err(error)) = flush.map(Flush::run) {
                tracing::error!(%error, "cannot force a log onto the disk");
            }
        }
    }

    /// Takes no more rows, and waits until subscribers have been sent those that it holds.
    pub(crate) async fn drain(&self) {
        self.draining.cancel();
        // Twice in a row, since rows may be on their way from one of this node's logs to another.
        let mut calm = 0;
        while calm < 2 {
            sleep(DRAIN_POLL).await;
            let logs = self.state.lock().logs();
            calm = if logs.iter().filter(|log| !log.lock().drain()).count() == 0 {
                calm + 1
            } else {
                0
            };
        }
    }

    /// Stops, with its logs closed in good order.
    pub(crate) fn close(&self) {
        blocking(|| {
            let mut state = self.state.lock();
            // No update may open a log after this.
            state.stopped = true;
            self.close_logs(&state);
        });
        self.stop();
    }

    /// Ends all that the node hosts, and gives up its lease. Its logs stay as a crash would leave them.
    pub(crate) fn stop(&self) {
        self.draining.cancel();
        self.outbox.leave();
        let state =
            std::mem::replace(&mut *self.state.lock(), State { stopped: true, ..State::default() });
        state.subscribers.into_values().for_each(|subscriber| subscriber.end(|_| self.stopping()));
    }

    /// Has a new log do without the techniques that are disabled.
    fn tune(&self, log: &SharedLog) {
        if !self.techniques.grouped_filters {
            log.lock().disable_grouped_filter();
        }
        if !self.techniques.eddies {
            log.lock().disable_eddies();
        }
    }

    pub(crate) fn stopping(&self) -> Status {
        Status::unavailable(format!("node {} is stopping", self.name))
    }

    /// The schema, if the node takes new producers and queries.
    pub(crate) fn schema(&self) -> Result<Schema, Status> {
        let state = self.state.lock();
        match state.incarnation {
            _ if self.draining.is_cancelled() => Err(self.stopping()),
            None => Err(self.registries.unreachable("this node has not joined yet")),
            Some(_) => Ok(state.schema.clone()),
        }
    }
}

/// How the calls that use a table end when it is dropped.
pub(crate) fn dropped(table: &Table) -> Status {
    Status::not_found(format!("table {} was dropped", table.name))
}

/// The start of a user's text, for what is kept long and sent with every poll.
fn clipped(text: &str) -> String {
    text.chars().take(1000).collect()
}

/// A name for what a user has not named. Its 48 random bits keep it apart from a million others.
fn made_up_name(kind: &str, id: Uuid) -> String {
    format!("{kind}-{:012x}", id.as_u128() >> 80)
}

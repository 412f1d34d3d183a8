//! A partition that this node owns: its query, its pair, and the measure of its load.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use streamgrid_engine::Finding;
use streamgrid_producer::Replica;
use streamgrid_proto::peer::{self, stream::Start, stream_status::State};
use streamgrid_stream::now;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::Pair;
use crate::host::{
    Host, Role,
    streams::{Run, Sink},
};

/// How often the load is measured.
const MEASURING: Duration = Duration::from_secs(1);

/// Dropping it stops the query, and ends the readers' links.
#[derive(Debug)]
pub(super) struct Owner {
    definition: peer::Stream,
    /// That of its subscription.
    name: String,
    pub(super) pair: Arc<Pair>,
    run: Arc<Mutex<peer::StreamStatus>>,
    found: Arc<Mutex<Found>>,
    _task: AbortOnDropHandle<()>,
}

/// What its task has found out.
#[derive(Debug, Default)]
struct Found {
    /// Input rows a second, over the last few.
    load: u64,
    origin: Vec<u8>,
}

impl Owner {
    /// `None` if the table takes no rows.
    pub(super) fn start(
        host: &Arc<Host>,
        replica: &Arc<Replica>,
        record: &peer::Partition,
        definition: &peer::Stream,
    ) -> Option<Self> {
        tracing::info!(partition = replica.producer().name, epoch = record.epoch, "starting");
        let (pair, found) =
            (Arc::new(Pair::new(host, replica, record)), Arc::<Mutex<Found>>::default());
        let (status, sink) = (Arc::default(), Sink::Partition(record.index, pair.clone()));
        let run = Run::new(host, replica.table(), definition, sink, &status)?;
        let (name, is_first) = (run.name(), record.index == 0);
        let lacks_origin = definition.start() == Start::Now && definition.origin.is_empty();

        let work = {
            let (host, pair, found, name) =
                (host.clone(), pair.clone(), found.clone(), name.clone());
            async move {
                // The owner starts anew once the stream has its origin.
                let query = async {
                    if !lacks_origin {
                        run.run().await;
                    } else if is_first {
                        let origin = run.survey().await;
                        found.lock().origin = origin;
                        host.outbox.stream_changed(pair.replica.producer().id, true);
                    }
                };
                tokio::join!(biased; pair.tend(), query, measure(&host, &pair, &name, &found));
            }
        };
        let work = host.draining.clone().run_until_cancelled_owned(work);
        let task = AbortOnDropHandle::new(tokio::spawn(async move { _ = work.await }));
        Some(Self { definition: definition.clone(), name, pair, run: status, found, _task: task })
    }

    pub(super) fn runs(&self, definition: &peer::Stream) -> bool {
        self.definition == *definition
    }

    /// Goes on in another epoch. The query keeps its state.
    pub(super) fn follow(&self, record: &peer::Partition) {
        if *self.pair.record.borrow() != *record {
            self.pair.record.send_replace(record.clone());
        }
    }

    pub(super) fn status(&self) -> peer::OwnerStatus {
        let ((status, delay), mut run) = (self.pair.status(), self.run.lock().clone());
        if let Some(cause) = delay.filter(|_| run.state() != State::Failed) {
            run.cause = cause;
            if run.state() != State::Starting {
                run.set_state(State::Waiting);
            }
        }
        let found = self.found.lock();
        peer::OwnerStatus {
            load: found.load,
            origin: found.origin.clone(),
            run: Some(run),
            ..status
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.pair.reign.cancel();
    }
}

async fn measure(host: &Host, pair: &Pair, name: &str, found: &Mutex<Found>) {
    let (mut before, mut then) = (0, Instant::now());
    loop {
        sleep(MEASURING).await;
        pair.replica.declare_quiet(now());
        let rows = host.rows_read_by(name).await;
        // A new subscription counts from zero.
        let rate = rows.saturating_sub(before) as f64 / then.elapsed().as_secs_f64();
        (before, then) = (rows, Instant::now());
        let load = &mut found.lock().load;
        *load = (0.7 * *load as f64 + 0.3 * rate) as u64;
    }
}

impl Host {
    /// By all the scans of the subscription with this name.
    async fn rows_read_by(&self, name: &str) -> u64 {
        let scans = Vec::from_iter(self.state.lock().subscribers.values().filter_map(|it| {
            let Role::Consumer { description, delivery, .. } = &it.role else { return None };
            let is_wanted = description.name.starts_with(name) && delivery.health().name == name;
            is_wanted.then(|| it.handle.clone())
        }));
        let mut rows = 0;
        for scan in scans {
            rows += scan.counters().await.map_or(0, |counters| counters.rows);
        }
        rows
    }

    /// If the subscription with this name is a partition's: how that is doing.
    pub(in crate::host) fn finding_of_partition(&self, name: &str) -> Option<Finding> {
        let state = self.state.lock();
        let (record, owner) = state.seats.values().find_map(|seat| {
            Some((&seat.record, seat.owner.as_ref().filter(|owner| owner.name == name)?))
        })?;
        let peer::Partition { index, epoch, moves, seats, .. } = record;
        let (count, load) = (owner.definition.partitions, owner.found.lock().load);
        let standbys = seats[1..].iter().filter(|seat| !seat.recruit).map(|seat| &*seat.node);
        let copies = match Vec::from_iter(standbys).join(", ") {
            nodes if nodes.is_empty() => "no standby".into(),
            nodes => format!("a standby on {nodes}"),
        };
        let text = format!(
            "partition {index} of {count} reads {load} rows/s, with {copies}; epoch {epoch}, moves {moves}"
        );
        Some(Finding { technique: "partitions", text })
    }
}

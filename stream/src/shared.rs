//! A *shared leg*: one reading of the grid for many of a node's consumers.
//!
//! ```text
//!  other nodes ──▶ Merge ──▶ Log, in memory ──▶ Reader ──▶ a member's Merge
//!                                      ╰───────▶ Reader ──▶ another's
//! ```
//!
//! It is a republisher in all but that no plan names it, and that it has only the columns which its
//! *members* need. So positions, gaps, stalls and marks pass through it, and a member's merge is as exact on
//! it as on any other leg.

mod demand;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use streamgrid_model::{Batch, Column, Table, Value};
use tokio::sync::mpsc;
use uuid::Uuid;

use crate::{
    Grid, Log, Merge, Release, Republisher, Rows, Scan, SharedLog, SpanKind, Start, Subscriber,
    SubscriberHandle, now,
};
pub(crate) use demand::Want;
pub use demand::{Demand, Interest};

/// The most that its log holds. It is also held to a quarter of what the table's other logs may keep in
/// memory, so that a member that falls out of it finds its rows in those.
const CAPACITY: u64 = 64 << 20;

/// A row is *stale* if it comes so long after its arrival at its producer's node. That allows for the clocks.
const STALE: Duration = Duration::from_secs(7);

/// What a shared leg has done in some time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Record {
    /// The values that it has brought, as rows times columns.
    pub brought: u64,
    /// Those of them that came long after they were published.
    pub stale: u64,
    /// The values that its members have taken.
    pub taken: u64,
    /// Whether rows expired at their source before it had read them.
    pub overrun: bool,
}

/// The log from which the members read, and what is in it.
#[derive(Debug)]
pub struct SharedLeg {
    /// As its members' merges know it.
    pub(crate) source: Republisher,
    demand: Demand,
    log: SharedLog,
    record: Mutex<Record>,
    /// Apart from the record, since every member counts it.
    taken: AtomicU64,
}

impl SharedLeg {
    /// Returns it with the handle that takes its plans, and the work of filling its log. The log is closed
    /// when that ends or is dropped.
    pub fn start(
        source: Republisher,
        demand: Demand,
        grid: Arc<dyn Grid>,
    ) -> (Arc<Self>, SubscriberHandle, impl Future<Output = ()>) {
        let Demand { table, filter, condition, columns } = demand.clone();
        let capacity = CAPACITY.min(table.options.capacity(false) / 4);
        let log = Log::new(with_capacity(&table, capacity), Some(condition));
        let scan = Scan::new(source.id, table, filter, Some(columns)).timed();
        let (subscriber, handle) =
            Subscriber::new(Merge::new(scan.into(), Start::now(now())), grid);
        let (log, (record, taken)) = (Arc::new(Mutex::new(log)), Default::default());
        let leg = Arc::new(Self { source, demand, log, record, taken });
        (leg.clone(), handle, Filler(leg).run(subscriber))
    }

    /// That of its subscriber, and of its log.
    pub fn id(&self) -> Uuid {
        self.source.id
    }

    /// For people.
    pub fn name(&self) -> &str {
        &self.source.name
    }

    /// What it reads.
    pub fn demand(&self) -> &Demand {
        &self.demand
    }

    /// Only members may read it, since it has NULL in the columns that none of them needs.
    pub fn log(&self) -> &SharedLog {
        &self.log
    }

    /// Drops what has outlived the table's retention.
    pub fn sweep(&self) {
        self.log.lock().expire(now());
    }

    /// What it has done since the last call.
    pub fn take_record(&self) -> Record {
        Record { taken: self.taken.swap(0, Relaxed), ..std::mem::take(&mut *self.record.lock()) }
    }

    pub(crate) fn count_taken(&self, rows: usize, columns: usize) {
        self.taken.fetch_add((rows * columns.max(1)) as u64, Relaxed);
    }

    fn append(&self, Release { spans, rows, .. }: &Release) {
        let Demand { table, columns, .. } = &self.demand;
        let (now, values) = (now(), (rows.len() * columns.len().max(1)) as u64);
        let is_stale = values > 0 && rows.arrival(rows.len() - 1) < now.saturating_sub(STALE);
        // A gap that ends with an incarnation is the producer's own loss.
        let overrun =
            spans.iter().any(|(_, it)| it.kind == SpanKind::Lost && it.through.sequence > 0);
        {
            let mut record = self.record.lock();
            record.brought += values;
            record.stale += if is_stale { values } else { 0 };
            record.overrun |= overrun;
        }
        let whole = rows.len() == 0 || columns.len() == table.columns.len();
        let rows = if whole { rows } else { &Arc::new(spread(rows, columns, table)) };
        self.log.lock().append(spans, rows, now);
    }
}

struct Filler(Arc<SharedLeg>);

impl Filler {
    async fn run(self, subscriber: Subscriber) {
        let (output, mut releases) = mpsc::channel::<Release>(1);
        let keep = async {
            // Its notices are left out: each member learns the same from the spans.
            while let Some(release) = releases.recv().await {
                self.0.append(&release);
            }
        };
        if let (Err(error), ()) = tokio::join!(subscriber.run(output), keep) {
            tracing::error!(leg = self.0.name(), %error, "stopped");
        }
    }
}

impl Drop for Filler {
    fn drop(&mut self) {
        let mut log = self.0.log.lock();
        log.close();
        // A member whose application is not reading keeps its link, and so the log, for any length of time.
        log.set_table(with_capacity(&self.0.demand.table, 0));
    }
}

fn with_capacity(table: &Table, bytes: u64) -> Arc<Table> {
    let mut table = table.clone();
    table.options.retention_bytes = Some(bytes);
    Arc::new(table)
}

/// Rows that have just these `columns`, with each in its place among the table's, and NULL in the others.
fn spread(rows: &Rows, columns: &[usize], table: &Table) -> Rows {
    let mut nulls = Vec::<Arc<Column>>::new();
    let all = table.types().enumerate().filter_map(|(column, data_type)| {
        if let Ok(at) = columns.binary_search(&column) {
            return rows.batch.columns().get(at).cloned();
        }
        if nulls.iter().all(|it| it.data_type() != data_type) {
            nulls.extend(Column::repeat(data_type, &Value::Null, rows.len()).map(Arc::new));
        }
        nulls.iter().find(|it| it.data_type() == data_type).cloned()
    });
    rows.with_batch(Batch::new(rows.len(), all.collect()))
}

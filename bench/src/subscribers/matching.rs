//! What a row costs a log and its readers, as their number grows: on one thread, with no network.
//!
//! Each batch is appended, and every reader that this wakes then reads until it has nothing left. The
//! values are whole numbers. So that the search can be timed apart from the matches, the ranges are once a
//! thousandth of all values wide, and once lie in the same places but between two whole numbers.

use std::{
    ops::Range,
    sync::Arc,
    task::{Context, Wake, Waker},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use streamgrid_model::{BatchBuilder, Channels, Condition, Schema, Table, Timestamp, sql};
use streamgrid_stream::{
    Action, Leg, Log, Merge, PlanUpdate, Position, Producer, Reader, Rows, Scan, SharedLog, Source,
    Span, SpanKind, Start,
};
use uuid::Uuid;

use crate::{
    probe::{Probe, TABLE},
    report::median,
};

const READERS: [usize; 3] = [100, 1000, 10_000];
const VALUES: usize = 1_000_000;
const BATCH_ROWS: u64 = 4096;
const NOW: Timestamp = Timestamp::from_nanos(1 << 60);

/// The place of the latency among a probe's values.
const LATENCY: usize = 4;

pub(super) fn run(rows: u64, runs: u32) -> Result<()> {
    let batch = BATCH_ROWS.min(rows / 200);
    println!("ns per row    no matches  with matches  (ns per match)   without the index");
    let mut searches = Vec::new();
    for readers in READERS {
        // Fewer batches where each takes longer.
        let batches =
            |cost: usize| (2_000_000 / cost / readers).clamp(1, (rows / batch / 8) as usize);
        let (search, _) = Rig::new(readers, 0.5, true, batch)?.measure(batches(1), runs)?;
        let width = (VALUES / 1000) as f64;
        let (whole, matches) =
            Rig::new(readers, width, true, batch)?.measure(batches(100), runs)?;
        let (plain, _) = Rig::new(readers, width, false, batch)?.measure(batches(200), runs)?;
        let each = (whole - search) / matches;
        println!("{readers:>6} readers {search:>9.1} {whole:>13.0} {each:>15.0} {plain:>19.0}");
        searches.push(search);
    }
    let [least, .., most] = READERS;
    let growth = searches[searches.len() - 1] / searches[0];
    println!(
        "from {least} to {most} readers, the cost of a row beside its matches grows {growth:.2}x"
    );
    Ok(())
}

/// A log of one producer, and its readers.
struct Rig {
    table: Arc<Table>,
    log: SharedLog,
    producer: Arc<Producer>,
    readers: Vec<(Reader, Waker)>,
    /// Those of the readers, ascending.
    ranges: Vec<Range<f64>>,
    woken: Arc<Mutex<Vec<usize>>>,
    batch: u64,
    head: Position,
    /// How many rows are due to the readers, together.
    due: u64,
}

struct Alarm(usize, Arc<Mutex<Vec<usize>>>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.1.lock().push(self.0);
    }
}

impl Rig {
    fn new(readers: usize, width: f64, indexed: bool, batch: u64) -> Result<Self> {
        let sql::Statement::CreateTable { table, .. } = sql::statement(TABLE, &Schema::default())?
        else {
            bail!("not a table")
        };
        let (table, head) = (Arc::new(table), Position::start_of(1));
        let (name, view, node) = ("agent".into(), Condition::always(), "node".into());
        let producer = Arc::new(Producer { id: Uuid::from_u128(1), name, view, node, born: 1 });
        let mut log = Log::new(table.clone(), None);
        if !indexed {
            log.disable_grouped_filter();
        }
        let first = Span::empty(SpanKind::Rows, Position::ZERO, head);
        log.append(&[(producer.clone(), first)], &Arc::default(), NOW);
        let starts = (0..readers).map(|n| (n * (VALUES / readers)) as f64 + 0.25);
        let ranges = starts.map(|start| start..start + width).collect();
        let (log, woken) =
            (Arc::new(Mutex::new(log)), Arc::new(Mutex::new((0..readers).collect())));
        let mut rig =
            Self { table, log, producer, readers: Vec::new(), ranges, woken, batch, head, due: 0 };
        rig.readers = (0..readers).map(|index| rig.reader(index)).collect::<Result<_>>()?;
        rig.read()?;
        // The first batch has the index built, and the second sends the readers dozing.
        (0..if indexed { 2 } else { 0 }).try_for_each(|_| rig.step().map(drop))?;
        Ok(rig)
    }

    /// One that has been given its leg by a subscriber's merge.
    fn reader(&self, index: usize) -> Result<(Reader, Waker)> {
        let Range { start, end } = self.ranges[index];
        let filter = sql::filter(&format!("latency >= {start} AND latency < {end}"), &self.table)?;
        let columns = (0..self.table.columns.len()).collect();
        let scan = Arc::new(Scan::new(Uuid::nil(), self.table.clone(), filter, Some(columns)));
        let (mut reader, mut merge) =
            (Reader::new(self.log.clone(), scan.clone()), Merge::new(scan, Start::now(NOW)));
        let source = Source::Producer(self.producer.clone());
        let legs = vec![Leg { source, channels: Channels::all() }];
        merge.handle_plan(PlanUpdate { revision: 1, whole: true, legs, dropped: Vec::new() });
        for action in merge.take_actions() {
            if let Action::Send(_, commands) = action {
                reader.handle(commands)?;
            }
        }
        Ok((reader, Arc::new(Alarm(index, self.woken.clone())).into()))
    }

    /// The nanoseconds and the matches of a row.
    fn measure(mut self, batches: usize, runs: u32) -> Result<(f64, f64)> {
        let mut costs = Vec::new();
        for _ in 0..runs {
            let time = (0..batches).map(|_| self.step()).sum::<Result<Duration>>()?;
            costs.push(time.as_nanos() as f64 / (batches as u64 * self.batch) as f64);
        }
        let (sent, due) = (self.log.lock().tally(None).forwarded, self.due);
        ensure!(sent == due, "the readers sent {sent} rows, not {due}");
        Ok((median(&mut costs), due as f64 / self.head.sequence as f64))
    }

    /// Returns how long it took to append a batch, and to read it.
    fn step(&mut self) -> Result<Duration> {
        let (after, mut batch) = (self.head, BatchBuilder::new(self.table.types()));
        for n in after.sequence..after.sequence + self.batch {
            let value = (scramble(n) % VALUES as u64) as f64;
            let mut row = Probe::nth(n).values();
            row[LATENCY] = value.into();
            ensure!(batch.push(row).is_ok(), "a probe does not fit its table");
            let begun = self.ranges.partition_point(|range| range.start <= value);
            self.due += (begun - self.ranges.partition_point(|range| range.end <= value)) as u64;
        }
        self.head.sequence += self.batch;
        let spans = [(self.producer.clone(), Span::of_rows(after, self.head, batch.len()))];
        let rows = Arc::new(Rows::numbered(batch.finish(), after.sequence + 1, NOW));

        let start = Instant::now();
        self.log.lock().append(&spans, &rows, NOW);
        self.read()?;
        Ok(start.elapsed())
    }

    fn read(&mut self) -> Result<()> {
        let woken = std::mem::take(&mut *self.woken.lock());
        for index in woken {
            let (reader, waker) = &mut self.readers[index];
            while reader.poll_ready(&Context::from_waker(waker)).is_ready() {
                reader.read()?;
            }
        }
        Ok(())
    }
}

/// Successive values must have no pattern that a search could learn.
fn scramble(n: u64) -> u64 {
    let mixed = n.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (mixed ^ (mixed >> 32)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32
}

//! The latest rows, as a part of each producer's stream.
//!
//! A snapshot is passed on like any other reading of the producers, in spans, except that superseded
//! rows are left out. So a cursor says how much of it is left, and live rows follow from its heads.

use std::{cmp::Ordering, sync::Arc};

use streamgrid_engine::{Filter, Latest};
use streamgrid_model::{Batch, Timestamp};
use tokio::sync::mpsc;
use uuid::Uuid;

use super::Extent;
use crate::{
    LinkError, Map, Notice, Position, Producer, Release, Rows, Scan, Span, SpanKind,
    merge::output::Output, rows::Slice,
};

/// The most memory that the latest rows of one query may need.
const MAX_LATEST_BYTES: usize = 256 << 20;

/// A release is full at about this size.
const RELEASE_BYTES: usize = 1 << 20;

/// What a value or a span counts beside its text.
const ITEM_BYTES: usize = 32;

/// The latest row of each channel.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// About the producers that could not be asked.
    pub missing: Vec<Notice>,
    /// A producer's spans begin just before its first row or gap, and end at its head. Every span that
    /// is not its last ends just before its next.
    pub releases: Vec<Release>,
}

/// Which row this is. It decides between those of one channel and one event time.
#[derive(Clone, Debug)]
struct Origin {
    producer: Arc<Producer>,
    position: Position,
    arrival: Timestamp,
}

fn rank(producer: &Producer) -> (&str, Uuid) {
    (&producer.name, producer.id)
}

impl Ord for Origin {
    fn cmp(&self, other: &Self) -> Ordering {
        (rank(&self.producer), self.position).cmp(&(rank(&other.producer), other.position))
    }
}

impl PartialOrd for Origin {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Origin {}

/// What is left of some releases.
#[derive(Debug)]
pub(super) struct Reduction {
    batch: Batch,
    /// One per row, ascending.
    origins: Vec<Origin>,
    gaps: Map<Uuid, Vec<Span>>,
    missing: Vec<Notice>,
}

impl Reduction {
    /// Reduces all the releases of a scan for the latest rows.
    pub(super) async fn of(
        scan: &Scan,
        mut releases: mpsc::Receiver<Release>,
    ) -> Result<Self, LinkError> {
        let columns = scan.projection.as_deref().unwrap_or_default();
        let place = |column: &usize| columns.partition_point(|other| other < column);
        let key = scan.table.key.iter().map(place).collect();
        let mut latest = Latest::new(scan.types(), key, place(&scan.table.time));
        let (mut gaps, mut missing) = (Map::<_, Vec<_>>::default(), Vec::new());
        while let Some(Release { spans, rows, notices, .. }) = releases.recv().await {
            let mut ends = Vec::with_capacity(spans.len());
            for (producer, span) in &spans {
                ends.push(ends.last().unwrap_or(&0) + span.rows);
                if span.kind == SpanKind::Lost {
                    gaps.entry(producer.id).or_default().push(*span);
                }
            }
            latest.push(&rows.batch, |row| {
                let (producer, span) = &spans[ends.partition_point(|&end| end <= row)];
                let position = Position { sequence: rows.sequence(row), ..span.through };
                Origin { producer: producer.clone(), position, arrival: rows.arrival(row) }
            });
            if latest.bytes() > MAX_LATEST_BYTES {
                return Err(LinkError::Query(format!(
                    "the latest rows need more than the limit of {} MiB; ask for fewer columns, or \
                     add a condition on key columns",
                    MAX_LATEST_BYTES >> 20
                )));
            }
            let notices = notices.into_iter().map(|(_, notice)| notice);
            missing.extend(notices.filter(|notice| matches!(notice, Notice::Missing { .. })));
        }
        let (batch, origins) = latest.finish();
        Ok(Self { batch, origins, gaps, missing })
    }

    /// Keeps the rows that `filter` admits, and of them these columns.
    pub(super) fn select(&mut self, filter: &Filter, columns: &[usize]) {
        let mut selection = Vec::from_iter(0..self.batch.len() as u32);
        filter.admit(&self.batch, &mut selection);
        self.batch = self.batch.project(columns).take(&selection);
        self.origins = selection.iter().map(|&row| self.origins[row as usize].clone()).collect();
    }

    /// Leaves out what has been `passed` on before.
    pub(super) fn into_snapshot(
        self,
        extents: Vec<Extent>,
        passed: &Map<Uuid, Position>,
    ) -> Snapshot {
        let Self { batch, origins, mut gaps, missing } = self;
        let mut rows = Rows { batch, ..Rows::default() };
        for origin in &origins {
            rows.sequences.push(origin.position.sequence.cast_signed(), 1, 1);
            rows.arrivals.push(origin.arrival.as_nanos(), 0, 1);
        }
        let mut writer = Writer { rows: Arc::new(rows), ..Writer::default() };
        for Extent { producer, low, reached, missing, .. } in extents {
            let passed = passed.get(&producer.id).copied();
            // Its cursor stays, so that the rest comes with the live rows once it can be reached.
            let Some(head) = reached.filter(|_| !(missing && passed.is_some())) else { continue };
            let after = passed.unwrap_or_default();
            let mut lost = gaps.swap_remove(&producer.id).unwrap_or_default();
            // The row that was to come next has expired since.
            if let (Some(after), Some(low)) = (passed, low) {
                lost.push(Span::empty(SpanKind::Lost, after, low.min(head)));
            }
            let up_to = |position| {
                origins.partition_point(|origin| {
                    (rank(&origin.producer), origin.position) <= (rank(&producer), position)
                })
            };
            let mut steps = Vec::from_iter((up_to(after)..up_to(head)).map(|row| {
                let through = origins[row].position;
                let after = Position { sequence: through.sequence.saturating_sub(1), ..through };
                (Span::of_rows(after, through, 1), row)
            }));
            steps.extend(lost.into_iter().map(|gap| (gap, 0)));
            steps.sort_by_key(|(span, _)| span.after);
            writer.write(&producer, passed, head, steps);
        }
        writer.flush();
        Snapshot { missing, releases: writer.releases }
    }
}

#[derive(Default)]
struct Writer {
    rows: Arc<Rows>,
    output: Output,
    bytes: usize,
    releases: Vec<Release>,
}

impl Writer {
    /// Writes a producer's gaps and rows, each with its index, and empty spans between them.
    fn write(
        &mut self,
        producer: &Arc<Producer>,
        mut cursor: Option<Position>,
        head: Position,
        steps: Vec<(Span, usize)>,
    ) {
        for (span, row) in steps {
            let (after, through) =
                (cursor.unwrap_or_default().max(span.after), span.through.min(head));
            if after >= through {
                continue;
            }
            self.output.span(producer, Span::empty(SpanKind::Rows, cursor.unwrap_or(after), after));
            self.flush_if_full();
            if span.kind == SpanKind::Lost {
                self.output.gap(producer, after, through);
            } else {
                self.output.rows.push(Slice { rows: self.rows.clone(), range: row..row + 1 });
                self.output.span(producer, span);
                self.bytes +=
                    self.rows.batch.row(row).map(|x| ITEM_BYTES + x.payload()).sum::<usize>();
            }
            cursor = Some(through);
        }
        let after = cursor.unwrap_or(head);
        self.output.span(producer, Span::empty(SpanKind::Rows, after, head.max(after)));
        self.flush_if_full();
    }

    fn flush_if_full(&mut self) {
        self.bytes += ITEM_BYTES;
        if self.bytes >= RELEASE_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if !self.output.is_empty() {
            self.releases.push(std::mem::take(&mut self.output).finish());
        }
        self.bytes = 0;
    }
}

//! Filtering and projection at the source.

use std::sync::Arc;

use streamgrid_engine::Filter;
use streamgrid_model::Channels;

use super::fold::Fold;
use crate::{Frame, LinkError, Map, Rows, Scan, Span, frame::FeedId, log::Traffic, rows::Gather};

/// The most that goes into one frame. Nothing ever waits for a frame to fill.
const FRAME_ROWS: usize = 4096;
const FRAME_BYTES: usize = 1 << 20;

/// Rows that come as one batch are passed on without a copy, so a frame this long is not topped up.
const ENOUGH_ROWS: usize = 1024;

/// What the sieve needs to know of a span's feed.
#[derive(Debug)]
pub(super) struct Tag {
    pub(super) channels: Option<Arc<Channels>>,
    pub(super) traffic: Arc<Traffic>,
}

#[derive(Debug)]
pub(super) struct DraftSpan {
    pub(super) feed: FeedId,
    pub(super) span: Span,
    pub(super) tag: Tag,
    /// Whether to send it at once even if none of its rows match.
    pub(super) prompt: bool,
}

/// Spans as they were read from the log, before any row is filtered out.
#[derive(Debug, Default)]
pub(super) struct Draft {
    spans: Vec<DraftSpan>,
    rows: Gather,
    bytes: usize,
}

impl Draft {
    pub(super) fn is_full(&self) -> bool {
        self.rows.len() >= ENOUGH_ROWS
            || self.bytes >= FRAME_BYTES
            || self.spans.len() >= FRAME_ROWS
    }

    /// How many more rows of this size fit.
    pub(super) fn room(&self, bytes_per_row: usize) -> usize {
        FRAME_ROWS.min(FRAME_BYTES / bytes_per_row)
    }

    pub(super) fn add_rows(&mut self, bytes: usize, read: impl FnOnce(&mut Gather)) {
        self.bytes += bytes;
        read(&mut self.rows);
    }

    pub(super) fn add_span(
        &mut self,
        feed: FeedId,
        span: Span,
        prompt: bool,
        tag: impl FnOnce() -> Tag,
    ) {
        if let Some(last) = self.spans.last_mut()
            && last.feed == feed
            && last.span.absorb(span)
        {
            last.prompt |= prompt;
        } else {
            self.spans.push(DraftSpan { feed, span, tag: tag(), prompt });
        }
    }
}

/// Keeps the rows that a subscriber wants.
///
/// A span whose rows were all filtered out is *owed*: it goes out with the feed's next rows, or when
/// progress is reported, so a selective subscriber is not sent a frame for every append.
#[derive(Debug)]
pub(super) struct Sieve {
    scan: Arc<Scan>,
    filter: Arc<Filter>,
    owed: Map<FeedId, Span>,
    /// Read since progress was last reported.
    bytes: u64,
    report: bool,
    pub(super) fold: Option<Fold>,
}

impl Sieve {
    pub(super) fn new(scan: Arc<Scan>, filter: Arc<Filter>) -> Self {
        Self { filter, fold: Fold::new(&scan), scan, owed: Map::default(), bytes: 0, report: false }
    }

    pub(super) fn owes_progress(&self) -> bool {
        !self.owed.is_empty()
    }

    pub(super) fn report_progress(&mut self) {
        self.report = true;
    }

    /// Turns a draft from a log of this `capacity` into the frame's spans and rows. While some feeds are
    /// `paced`, the subscriber needs to hear how far the others have come.
    pub(super) fn sift(
        &mut self,
        draft: Draft,
        capacity: u64,
        paced: bool,
        frame: &mut Frame,
    ) -> Result<(), LinkError> {
        let is_awaited = paced && (self.report || !draft.is_full());
        let Draft { mut spans, rows, bytes } = draft;
        if rows.len() > 0 {
            frame.rows = self.select(rows.finish(), &mut spans);
        }
        if let Some(fold) = &mut self.fold {
            let taken = fold.take(&mut spans, &mut frame.rows, &mut self.owed);
            taken.map_err(|error| LinkError::Query(error.to_string()))?;
            frame.summarised = fold.flush(bytes as u64, capacity, is_awaited);
        }
        for DraftSpan { feed, mut span, prompt, tag } in spans {
            tag.traffic.forward(span.rows);
            if let Some(mut owed) = self.owed.swap_remove(&feed) {
                if owed.absorb(span) {
                    span = owed;
                } else {
                    frame.spans.push((feed, owed));
                }
            }
            if span.rows > 0 || prompt {
                frame.spans.push((feed, span));
            } else {
                self.owed.insert(feed, span);
            }
        }
        // Progress must be out well before the log drops the range, or a subscriber that reopens the
        // leg would take rows that it never wanted for lost.
        self.bytes += bytes as u64;
        if self.report || self.bytes >= capacity / 16 {
            frame.spans.extend(self.owed.drain(..));
            (self.bytes, self.report) = (0, false);
        }
        Ok(())
    }

    /// The wanted rows and columns. Each span's count is lowered to match.
    fn select(&self, rows: Arc<Rows>, spans: &mut [DraftSpan]) -> Arc<Rows> {
        // Rows from before a column was added lack it.
        let padded = rows.batch.padded(self.scan.table.types());
        let rows = padded.map(|batch| Arc::new(rows.with_batch(batch))).unwrap_or(rows);
        let mut selection = Vec::with_capacity(rows.len());
        let mut start = 0;
        for DraftSpan { span, tag, .. } in &*spans {
            let range = start..start + span.rows as u32;
            start = range.end;
            match &tag.channels {
                None => selection.extend(range),
                Some(channels) => {
                    let mut own = Vec::from_iter(range);
                    channels.retain(&rows.batch, &mut own);
                    selection.append(&mut own);
                }
            }
        }
        self.filter.admit(&rows.batch, &mut selection);

        let (mut end, mut rest) = (0, &*selection);
        for DraftSpan { span, tag, .. } in spans {
            end += span.rows as u32;
            let kept = rest.partition_point(|&row| row < end);
            tag.traffic.count(span.rows - kept, 0);
            span.rows = kept;
            rest = &rest[span.rows..];
        }

        let projection = self.scan.projection.as_ref();
        let projected =
            projection.filter(|columns| !columns.iter().copied().eq(0..rows.batch.columns().len()));
        match projected.map(|columns| rows.batch.project(columns)) {
            None if selection.len() == rows.len() => rows,
            projected => Arc::new(rows.take(projected.as_ref().unwrap_or(&rows.batch), &selection)),
        }
    }
}

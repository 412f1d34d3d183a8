//! What only the owner of a partition does with its copy: make entries, and speak to readers.

use std::sync::Arc;

use streamgrid_model::{Batch, Timestamp};
use streamgrid_stream::{Checkpoint, Excerpt, Mark, Position, Rows, Span, SpanKind};

use super::{Entry, Replica, Tip};
use crate::{Admitted, Health, activity::Activity, session::too_far_ahead};

impl Replica {
    /// Forgets what it has told readers as an earlier owner.
    pub fn take_over(&self, now: Timestamp) {
        *self.activity.lock() = Activity::since(now);
        self.stall(false, now);
    }

    /// Rejects the rows that are past the table's `max_future` or `max_channels`.
    pub fn judge(&self, admitted: &mut Admitted, now: Timestamp) {
        let table = self.table();
        admitted.reject(too_far_ahead(&admitted.batch, &table, now));
        let excess = self.census.lock().admit(&admitted.batch, &table, &self.producer.name, now);
        admitted.reject(excess);
    }

    /// The next entry: rows, of which there may be none, and the checkpoint after them.
    pub fn next_rows(&self, batch: Batch, checkpoint: Checkpoint, now: Timestamp) -> Entry {
        let (head, checkpoint) = (self.tip().head, Some(checkpoint));
        if batch.is_empty() {
            return Entry { excerpt: Excerpt::at(head), checkpoint };
        }
        let through = Position { sequence: head.sequence + batch.len() as u64, ..head };
        let mark = Mark::at(self.log.lock().mark_of(self.producer.id).reached);
        let span = Span::of_rows(head, through, batch.len()).marked(mark);
        // Arrivals never fall, whatever the clock of an earlier owner did.
        let rows = Rows::numbered(batch, head.sequence + 1, now.max(*self.last_arrival.lock()));
        Entry { excerpt: Excerpt::of(span, rows), checkpoint }
    }

    /// The next entry: a gap, which takes the place of one row.
    ///
    /// Readers may have had rows beyond a copy that is not whole. Its gap goes on to the start of an
    /// `incarnation` that must be later than any before, and the copy is whole again from there.
    pub fn next_gap(&self, incarnation: u64) -> Entry {
        let Tip { head, whole } = self.tip();
        let through = match whole {
            true => Position { sequence: head.sequence + 1, ..head },
            false => Position::start_of(incarnation.max(head.incarnation.saturating_add(1))),
        };
        let excerpt = Excerpt::of(Span::empty(SpanKind::Lost, head, through), Rows::default());
        Entry { excerpt, checkpoint: Some(Checkpoint { token: Vec::new(), whole: !whole }) }
    }

    /// States that no later row has an event time before `watermark`, unless it was late already.
    pub fn promise(&self, watermark: Timestamp) {
        self.log.lock().mark(self.producer.id, |_| Mark::at(watermark));
    }

    /// States that there will be no later row.
    pub fn finish(&self, now: Timestamp) {
        self.activity.lock().close();
        self.declare_quiet(now);
    }

    /// Declares the partition quiet if it has finished, or has had no time at all for its `idle_timeout`.
    pub fn declare_quiet(&self, now: Timestamp) {
        // Readers that have had a time of it must not take it for quiet while its query replays.
        let least = self.has_history().then_some(Timestamp::from_nanos(i64::MIN + 1));
        let idle_timeout = self.table().options.idle_timeout;
        self.log.lock().mark(self.producer.id, |mark| {
            let mark = Mark::at(least.map_or(mark.reached, |least| least.max(mark.reached)));
            let mut activity = self.activity.lock();
            activity.promise(None);
            Mark { quiet: activity.is_quiet(mark, idle_timeout, now), ..mark }
        });
    }

    /// How the partition is doing, as a producer.
    pub fn health(&self) -> Health {
        let last_arrival = Some(*self.last_arrival.lock()).filter(|&it| it > Timestamp::default());
        let mark = self.log.lock().mark_of(self.producer.id);
        let Activity { heard, closed, .. } = *self.activity.lock();
        Health {
            last_arrival,
            last_event_time: None,
            unit_hint: None,
            mark,
            silent_since: heard.max(last_arrival.unwrap_or_default()),
            closed,
            rejection: None,
        }
    }

    /// Says whether its rows are delayed. A row or a gap ends a stall too.
    pub fn stall(&self, stalled: bool, now: Timestamp) {
        let kind = if stalled { SpanKind::Stalled } else { SpanKind::Rows };
        let mut log = self.log.lock();
        if let Some(head) = log.head(self.producer.id) {
            log.append(&[(self.producer.clone(), Span::at(kind, head))], &Arc::default(), now);
        }
    }
}

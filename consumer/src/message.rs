//! The messages of an answer.

use std::ops::Range;

use streamgrid_model::{Batch, Values, wire::encode_row};
use streamgrid_proto::v1::{self, query_response, subscribe_response};
use streamgrid_stream::Notice;
use tonic::Status;

/// What a message's rows aim to stay below. gRPC clients refuse a message over 4 MiB unless told otherwise.
const MESSAGE_BYTES: usize = 2 << 20;

/// The most text in one row of a result, which may name a long column many times.
const MAX_ROW_BYTES: usize = 16 << 20;

/// The most rows in a message.
const MESSAGE_ROWS: usize = 1 << 14;

/// The most that a value takes on the wire, beside its text.
const VALUE_BYTES: usize = 16;

/// What a message says.
#[derive(Debug)]
pub(crate) enum Body {
    Rows(v1::Rows),
    Batch(v1::Batch),
    Notice(v1::Notice),
}

impl Body {
    pub(crate) fn rows(rows: &Batch, encoding: v1::Encoding) -> Self {
        match encoding {
            v1::Encoding::Batch => Self::Batch(rows.into()),
            v1::Encoding::Rows | v1::Encoding::Unspecified => Self::Rows(v1::Rows {
                rows: (0..rows.len()).map(|row| encode_row(rows.row(row))).collect(),
            }),
        }
    }

    /// A notice about the query itself, and so about no publisher.
    pub(crate) fn remark(kind: v1::NoticeKind, message: String, rows: u64) -> Self {
        Self::Notice(v1::Notice { kind: kind.into(), message, rows, ..Default::default() })
    }
}

impl From<Notice> for Body {
    fn from(notice: Notice) -> Self {
        let message = notice.to_string();
        let (kind, publisher, after, through) = match notice {
            Notice::Gap { producer, after, through } => (
                v1::NoticeKind::Gap,
                producer,
                Some(after.into()),
                (through.sequence > 0).then(|| through.into()),
            ),
            Notice::Stalled { publisher, .. } => (v1::NoticeKind::Stalled, publisher, None, None),
            Notice::Resumed { publisher } => (v1::NoticeKind::Resumed, publisher, None, None),
            Notice::Missing { producer, .. } => (v1::NoticeKind::Missing, producer, None, None),
            Notice::Abandoned { publisher } => (v1::NoticeKind::Abandoned, publisher, None, None),
            Notice::Away => (v1::NoticeKind::Away, String::new(), None, None),
        };
        Self::Notice(v1::Notice { kind: kind.into(), publisher, message, after, through, rows: 0 })
    }
}

impl From<Body> for subscribe_response::Response {
    fn from(body: Body) -> Self {
        match body {
            Body::Rows(rows) => Self::Rows(rows),
            Body::Batch(batch) => Self::Batch(batch),
            Body::Notice(notice) => Self::Notice(notice),
        }
    }
}

impl From<Body> for query_response::Response {
    fn from(body: Body) -> Self {
        match body {
            Body::Rows(rows) => Self::Rows(rows),
            Body::Batch(batch) => Self::Batch(batch),
            Body::Notice(notice) => Self::Notice(notice),
        }
    }
}

/// How many rows of so many `columns` go into a message, if none has more `text` than this.
pub(crate) fn capacity(columns: usize, text: usize) -> usize {
    (MESSAGE_BYTES / (VALUE_BYTES * (columns + 1)).saturating_add(text)).clamp(1, MESSAGE_ROWS)
}

/// How many of these rows go into a message, wherever it begins.
pub(crate) fn capacity_for(rows: &Batch) -> usize {
    let longest = rows.columns().iter().filter_map(|column| match column.values() {
        Values::Text(dictionary, _) => dictionary.iter().map(str::len).max(),
        Values::Signal(signals) => signals.iter().map(|it| 2 * VALUE_BYTES + 8 * it.len()).max(),
        _ => None,
    });
    capacity(rows.columns().len(), longest.fold(0, usize::saturating_add))
}

/// Refuses the rows of a message if they are too long. Only a lone row can be, which `name` names.
pub(crate) fn check_length(rows: &Batch, name: impl FnOnce() -> String) -> Result<(), Status> {
    if rows.len() == 1 && rows.has_more_payload_than(MAX_ROW_BYTES) {
        let (name, limit) = (name(), MAX_ROW_BYTES >> 20);
        let message = format!("{name} has more text or samples than the limit of {limit} MiB");
        return Err(Status::out_of_range(message));
    }
    Ok(())
}

/// So many consecutive rows of a batch.
pub(crate) fn slice(batch: &Batch, start: usize, count: usize) -> Batch {
    if count == batch.len() {
        return batch.clone();
    }
    batch.take(&Vec::from_iter((start..start + count).map(|row| row as u32)))
}

/// A graph's results, cut into messages as they are asked for.
#[derive(Debug, Default)]
pub(crate) struct Parcels {
    rows: Batch,
    capacity: usize,
    sent: usize,
}

impl Parcels {
    /// Of which so many have been `sent` before.
    pub(crate) fn new(rows: Batch, sent: usize) -> Self {
        Self { capacity: capacity_for(&rows), rows, sent }
    }

    pub(crate) fn unsent(&self) -> usize {
        self.rows.len() - self.sent
    }

    /// The next message, with at most `limit` rows, and which they are.
    pub(crate) fn next(
        &mut self,
        limit: usize,
        encoding: v1::Encoding,
    ) -> Result<Option<(Body, Range<usize>)>, Status> {
        let (start, count) = (self.sent, self.unsent().min(self.capacity).min(limit));
        if count == 0 {
            return Ok(None);
        }
        let rows = slice(&self.rows, start, count);
        check_length(&rows, || "a row of the result".into())?;
        self.sent += count;
        Ok(Some((Body::rows(&rows, encoding), start..self.sent)))
    }
}

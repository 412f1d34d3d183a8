//! From what a merge releases to the messages of a subscription.

use std::{iter, ops::Range, sync::Arc};

use streamgrid_engine::Projection;
use streamgrid_model::{Batch, Expr, Value, Values, sql::Select, wire::encode_row};
use streamgrid_proto::v1::{self, subscribe_response::Response};
use streamgrid_stream::{Notice, Release};
use tonic::Status;

/// What a message aims to stay below. gRPC clients refuse those over 4 MiB unless told otherwise.
const MESSAGE_BYTES: usize = 2 << 20;

/// The most rows in a message.
const MESSAGE_ROWS: usize = 1 << 14;

/// The most that a value takes on the wire, beside its text.
const VALUE_BYTES: usize = 16;

#[derive(Debug)]
pub(crate) struct Results {
    projection: Projection,
    /// For each result column that is a copy of an input, which one.
    copies: Vec<usize>,
    /// What a row takes beside the text of those.
    fixed_bytes: usize,
    encoding: v1::Encoding,
}

impl Results {
    pub(crate) fn new(select: &Select, encoding: v1::Encoding) -> Self {
        let projection = Projection::new(&select.outputs);
        let (mut copies, mut fixed_bytes) = (Vec::new(), VALUE_BYTES);
        for (_, expr) in &select.outputs {
            fixed_bytes += VALUE_BYTES;
            match expr {
                Expr::Column(column) => copies.extend(projection.inputs().binary_search(column)),
                Expr::Literal(Value::Text(text)) => fixed_bytes += text.len(),
                _ => {}
            }
        }
        Self { projection, copies, fixed_bytes, encoding }
    }

    /// The table's columns that the legs have to bring.
    pub(crate) fn inputs(&self) -> &[usize] {
        self.projection.inputs()
    }

    /// Each notice comes in its place among the rows. A message is made only when it is asked for.
    pub(crate) fn responses(
        self: Arc<Self>,
        release: Release,
    ) -> impl Iterator<Item = Result<v1::SubscribeResponse, Status>> {
        let Release { rows, notices, .. } = release;
        let mut notices = notices.into_iter().peekable();
        let (mut sent, step) = (0, self.rows_per_message(&rows.batch));
        let responses = iter::from_fn(move || {
            if let Some((_, notice)) = notices.next_if(|&(before, _)| before <= sent) {
                return Some(Ok(Response::Notice(encode_notice(notice))));
            }
            let end =
                notices.peek().map_or(rows.batch.len(), |&(before, _)| before).min(sent + step);
            let range = std::mem::replace(&mut sent, end)..end;
            (!range.is_empty()).then(|| self.encode_rows(&rows.batch, range))
        });
        responses
            .map(|response| Ok(v1::SubscribeResponse { response: Some(response?), progress: None }))
    }

    fn rows_per_message(&self, batch: &Batch) -> usize {
        let longest_text = |&input: &usize| match batch.columns().get(input)?.values() {
            Values::Text(dictionary, _) => dictionary.iter().map(str::len).max(),
            _ => None,
        };
        let row_bytes =
            self.fixed_bytes + self.copies.iter().filter_map(longest_text).sum::<usize>();
        (MESSAGE_BYTES / row_bytes).clamp(1, MESSAGE_ROWS)
    }

    fn encode_rows(&self, batch: &Batch, rows: Range<usize>) -> Result<Response, Status> {
        let part = (rows.len() < batch.len())
            .then(|| batch.take(&Vec::from_iter(rows.map(|row| row as u32))));
        let result = self.projection.apply(part.as_ref().unwrap_or(batch));
        let result = result.map_err(|error| Status::out_of_range(error.to_string()))?;
        Ok(match self.encoding {
            v1::Encoding::Batch => Response::Batch((&result).into()),
            v1::Encoding::Rows | v1::Encoding::Unspecified => Response::Rows(v1::Rows {
                rows: (0..result.len()).map(|row| encode_row(result.row(row))).collect(),
            }),
        })
    }
}

fn encode_notice(notice: Notice) -> v1::Notice {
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
        Notice::Away => (v1::NoticeKind::Away, String::new(), None, None),
    };
    v1::Notice { kind: kind.into(), publisher, message, after, through }
}

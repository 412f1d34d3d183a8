//! `SHOW STREAMS`.

use std::borrow::Cow;

use streamgrid_model::{DataType, Timestamp, Value};
use streamgrid_proto::{
    peer::{self, stream_status::State},
    v1,
};
use uuid::Uuid;

use super::Stream;
use crate::catalog::{Catalog, tables::result};

/// How a stream or a partition is doing, in the words of `SHOW`.
pub(in crate::catalog) struct Shown {
    pub(in crate::catalog) state: &'static str,
    pub(in crate::catalog) cause: String,
    pub(in crate::catalog) node: String,
    pub(in crate::catalog) status: peer::StreamStatus,
}

impl Catalog {
    /// The status of the stream with this table, if it has one.
    pub(crate) fn stream_status(&self, table: Uuid) -> Option<peer::StreamStatus> {
        Some(self.show_stream(table, self.streams.get(&table)?).status)
    }

    fn show_stream(&self, table: Uuid, stream: &Stream) -> Shown {
        let own = || self.show_run(self.node_of(stream), stream.status.clone());
        stream.producer.is_none().then(|| self.sum_partitions(table)).flatten().unwrap_or_else(own)
    }

    /// For what runs on `node`, which has reported this `status`.
    pub(in crate::catalog) fn show_run(
        &self,
        node: Option<&str>,
        status: peer::StreamStatus,
    ) -> Shown {
        let (state, cause) = match status.state() {
            _ if node.is_none() => ("waiting", "no node is running that could host it"),
            _ if !node.is_some_and(|node| self.is_alive(node)) => {
                ("unreachable", "its node has no lease")
            }
            State::Starting => ("starting", &*status.cause),
            State::Running => ("running", ""),
            State::Waiting => ("waiting", &*status.cause),
            State::Failed => ("failed", &*status.cause),
            State::Finished => ("finished", ""),
        };
        Shown { state, cause: cause.into(), node: node.unwrap_or_default().into(), status }
    }

    pub(in crate::catalog) fn show_streams(&self) -> v1::ExecuteResponse {
        let streams = self.schema.iter().filter_map(|it| Some((it, self.streams.get(&it.id)?)));
        let rows = streams.map(|(table, stream)| {
            let Shown { state, cause, node, status } = self.show_stream(table.id, stream);
            [
                (&table.name).into(),
                state.into(),
                text(cause),
                text(node),
                status.watermark.map_or(Value::Null, |it| Timestamp::from_nanos(it).into()),
                count(status.rows),
                count(status.late_rows),
                count(status.gaps),
                text(status.last_gap),
                text(&stream.definition.sql),
            ]
        });
        let columns = [
            ("name", DataType::Text),
            ("state", DataType::Text),
            ("cause", DataType::Text),
            ("node", DataType::Text),
            ("watermark", DataType::Timestamp),
            ("rows", DataType::BigInt),
            ("late_rows", DataType::BigInt),
            ("gaps", DataType::BigInt),
            ("last_gap", DataType::Text),
            ("query", DataType::Text),
        ];
        result(columns, rows)
    }
}

/// NULL if it is empty.
pub(in crate::catalog) fn text<'a>(text: impl Into<Cow<'a, str>>) -> Value<'a> {
    Some(text.into()).filter(|text| !text.is_empty()).map_or(Value::Null, Value::Text)
}

pub(in crate::catalog) fn count<'a>(count: u64) -> Value<'a> {
    i64::try_from(count).unwrap_or(i64::MAX).into()
}

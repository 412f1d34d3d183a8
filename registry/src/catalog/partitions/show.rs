//! `SHOW PARTITIONS`, and what a stream's partitions add up to in `SHOW STREAMS`.

use std::collections::BTreeSet;

use streamgrid_model::{DataType, Timestamp, Value};
use streamgrid_proto::{
    peer::{Seat, StreamStatus},
    v1,
};
use uuid::Uuid;

use super::{Partition, succession::is_whole};
use crate::catalog::{
    Catalog,
    streams::{Shown, count, text},
    tables::result,
};

impl Catalog {
    pub(in crate::catalog) fn show_partitions(&self) -> v1::ExecuteResponse {
        let all = self.schema.iter().flat_map(|table| {
            self.partitions_of(table.id).into_iter().map(|partition| (&table.name, partition))
        });
        let rows = all.map(|(stream, partition)| {
            let Partition { record, reports, .. } = partition;
            let Shown { state, cause, status, .. } = self.show_partition(partition);
            let others = |whole: bool| {
                let seats = record.seats[1..].iter().filter(|it| is_whole(it, reports) == whole);
                text(Vec::from_iter(seats.map(|Seat { node, .. }| node.as_str())).join(", "))
            };
            let is_moving = state == "running" && !record.heir.is_empty();
            [
                stream.into(),
                count(record.index.into()),
                if is_moving { "moving" } else { state }.into(),
                text(if is_moving { format!("to node {}", record.heir) } else { cause }),
                partition.owner().into(),
                others(true),
                others(false),
                count(record.epoch),
                count(record.moves),
                count(partition.status().map_or(0, |it| it.load)),
                status.watermark.map_or(Value::Null, |it| Timestamp::from_nanos(it).into()),
            ]
        });
        let columns = [
            ("stream", DataType::Text),
            ("partition", DataType::BigInt),
            ("state", DataType::Text),
            ("cause", DataType::Text),
            ("node", DataType::Text),
            ("standby", DataType::Text),
            ("copying_to", DataType::Text),
            ("epoch", DataType::BigInt),
            ("moves", DataType::BigInt),
            ("load", DataType::BigInt),
            ("watermark", DataType::Timestamp),
        ];
        result(columns, rows)
    }

    /// A stream is doing as the worst of its partitions is.
    pub(in crate::catalog) fn sum_partitions(&self, table: Uuid) -> Option<Shown> {
        const WORST_FIRST: [&str; 5] = ["failed", "starting", "unreachable", "waiting", "running"];
        let all = self.partitions_of(table).into_iter().map(|it| self.show_partition(it));
        let all = Vec::from_iter(all);
        let rank = |it: &Shown| WORST_FIRST.iter().take_while(|&&state| state != it.state).count();
        let (index, worst) = all.iter().enumerate().min_by_key(|(_, it)| rank(it))?;
        let sum = |of: fn(&StreamStatus) -> u64| {
            all.iter().map(|it| of(&it.status)).fold(0, u64::saturating_add)
        };
        let last_gap = all.iter().map(|it| &it.status.last_gap).find(|it| !it.is_empty());
        let status = StreamStatus {
            watermark: all.iter().map(|it| it.status.watermark).min().flatten(),
            rows: sum(|it| it.rows),
            late_rows: sum(|it| it.late_rows),
            gaps: sum(|it| it.gaps),
            last_gap: last_gap.cloned().unwrap_or_default(),
            ..worst.status.clone()
        };
        let cause = match &*worst.cause {
            "" => String::new(),
            cause => format!("partition {index}: {cause}"),
        };
        let nodes = BTreeSet::from_iter(all.iter().map(|it| it.node.as_str()));
        Some(Shown { state: worst.state, cause, node: Vec::from_iter(nodes).join(", "), status })
    }

    fn show_partition(&self, partition: &Partition) -> Shown {
        let status = partition.status().and_then(|it| it.run.clone()).unwrap_or_default();
        self.show_run(Some(partition.owner()), status)
    }

    /// In the order of their indexes.
    fn partitions_of(&self, table: Uuid) -> Vec<&Partition> {
        let mut found = Vec::from_iter(self.partitions.values().filter(|it| it.table == table));
        found.sort_by_key(|partition| partition.record.index);
        found
    }
}

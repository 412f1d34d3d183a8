//! What a stream subscribes to.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::StreamExt;
use streamgrid_model::{Schema, Table, plan::Partition, wire::decode_id};
use streamgrid_proto::{peer, v1};
use streamgrid_registry::MAX_ORIGIN_BYTES;
use tonic::Status;

use crate::host::Host;

/// How much of its name goes into those of its scans, which have the same limit.
const NAME_BYTES: usize = 200;

/// A stream's query, or one partition's part of it.
#[derive(Debug)]
pub(super) struct Source {
    /// That of its subscription.
    pub(super) name: String,
    pub(super) definition: peer::Stream,
    partition: Option<Partition>,
}

impl Source {
    pub(super) fn new(table: &Table, definition: &peer::Stream, index: Option<u32>) -> Self {
        let mut name =
            format!("stream-{}", &table.name[..table.name.floor_char_boundary(NAME_BYTES)]);
        name.extend(index.map(|index| format!("/{index}")));
        let partition = index.map(|index| Partition { index, count: definition.partitions });
        Self { name, definition: definition.clone(), partition }
    }

    pub(super) fn request(&self, start: v1::Start, resume: Vec<u8>) -> v1::SubscribeRequest {
        v1::SubscribeRequest {
            sql: self.definition.sql.clone(),
            start: start.into(),
            encoding: v1::Encoding::Batch.into(),
            resume,
            watermarks: true,
            ..Default::default()
        }
    }

    /// The tables that it reads, without the columns that they have gained since it was created. Those
    /// would change what a `*` or a name means. With them, the least of their retentions.
    pub(super) fn inputs(&self, host: &Host) -> Result<(Schema, Duration), Status> {
        let (current, mut retention) = (host.schema()?, Duration::MAX);
        let mut schema = Schema::with_functions(current.functions().clone());
        for input in &self.definition.inputs {
            let table = current.get(decode_id(&input.table)?).ok_or_else(|| {
                Status::failed_precondition("its node cannot serve a table that it reads")
            })?;
            let mut table = Table::clone(table);
            table.columns.truncate(input.columns as usize);
            retention = retention.min(table.options.retention);
            // Partitions that start at different times must agree on which tables are lookups.
            if self.partition.is_some() {
                let finite = table.options.retention.min(Duration::MAX / 2);
                table.options.retention = if input.forever { Duration::MAX } else { finite };
            }
            schema.insert(Arc::new(table));
        }
        Ok((schema.partitioned(self.partition), retention))
    }

    /// The token of a subscription from now. Partitions differ in no more than a filter, so all can use it.
    pub(super) async fn origin(&self, host: &Arc<Host>) -> Result<Vec<u8>, Status> {
        let (request, (schema, _)) = (self.request(v1::Start::Now, Vec::new()), self.inputs(host)?);
        let responses = host.subscribe_in(request, &schema, "", Some(self.name.clone())).await?;
        let first = pin!(responses).next().await.transpose()?;
        match first.and_then(|first| first.progress).unwrap_or_default().token {
            token if token.is_empty() => Err(Status::unavailable("its inputs have given no token")),
            token if token.len() > MAX_ORIGIN_BYTES => Err(Status::resource_exhausted(
                "its inputs have too many producers for partitions to start from now",
            )),
            token => Ok(token),
        }
    }
}

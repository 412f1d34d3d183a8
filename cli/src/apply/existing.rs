//! What a grid has now.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use streamgrid_client::Client;
use streamgrid_model::{Schema, Value};
use streamgrid_proto::v1::PublisherKind;

use super::step::Object;
use crate::remote::Remote;

/// How many tables are asked for at once.
const IN_FLIGHT: usize = 64;

#[derive(Default)]
pub(super) struct Existing {
    /// With the streams' tables.
    pub(super) schema: Schema,
    pub(super) streams: HashMap<String, Stream>,
    /// Without those that are being removed.
    pub(super) republishers: HashMap<String, Republisher>,
    /// Each one's table and name.
    pub(super) producers: HashSet<(String, String)>,
    /// Whether each is running.
    pub(super) nodes: HashMap<String, bool>,
}

pub(super) struct Stream {
    pub(super) query: String,
    /// Empty while it waits for one.
    pub(super) node: String,
    pub(super) partitions: Option<u32>,
}

pub(super) struct Republisher {
    pub(super) table: String,
    pub(super) view: String,
    /// The node that it has to stay on.
    pub(super) pinned: Option<String>,
}

impl Existing {
    pub(super) async fn read(remote: &Remote) -> Result<Self> {
        let (mut existing, client) = (Self::default(), &remote.client);
        // Tables before streams, or a stream that is created in between would pass for a table.
        let names = stream::iter(show(client, "TABLES", ["name"]).await?);
        let tables = names.map(async |[name]| remote.find_table(&name).await).buffered(IN_FLIGHT);
        for table in tables.try_collect::<Vec<_>>().await?.into_iter().flatten() {
            existing.schema.insert(table.into());
        }
        for [name, query, node] in show(client, "STREAMS", ["name", "query", "node"]).await? {
            existing.streams.insert(name, Stream { query, node, partitions: None });
        }
        for [name] in show(client, "PARTITIONS", ["stream"]).await? {
            existing.streams.entry(name).and_modify(|it| *it.partitions.get_or_insert(0) += 1);
        }
        let columns = ["name", "table", "view", "node", "pinned", "state"];
        for [name, table, view, node, pinned, state] in
            show(client, "REPUBLISHERS", columns).await?
        {
            if state != "stopping" {
                let pinned = (pinned == "true").then_some(node);
                existing.republishers.insert(name, Republisher { table, view, pinned });
            }
        }
        let topology = remote.topology(false).await?;
        let producers =
            topology.publishers.into_iter().filter(|it| it.kind() == PublisherKind::Producer);
        existing.producers = producers.map(|it| (it.table, it.name)).collect();
        existing.nodes = topology.nodes.into_iter().map(|it| (it.name, it.alive)).collect();
        Ok(existing)
    }
}

/// The streams and republishers that are not doing their work, each with its state.
pub(super) async fn not_running(client: &Client) -> Result<Vec<(Object, String)>> {
    let streams = show(client, "STREAMS", ["name", "state"]).await?.into_iter();
    let republishers = show(client, "REPUBLISHERS", ["name", "state"]).await?.into_iter();
    let all = (streams.map(|[name, state]| (Object::Stream(name), state)))
        .chain(republishers.map(|[name, state]| (Object::Republisher(name), state)));
    Ok(all.filter(|(_, state)| !matches!(&**state, "running" | "finished" | "serving")).collect())
}

/// Some columns of a `SHOW`, as text. NULL is empty.
async fn show<const N: usize>(
    client: &Client,
    what: &str,
    columns: [&str; N],
) -> Result<Vec<[String; N]>> {
    let rows = client.execute(&format!("SHOW {what}")).await?.rows;
    let text = |value: Option<Value>| {
        value.filter(|it| *it != Value::Null).map(|it| it.to_string()).unwrap_or_default()
    };
    let rows = rows.iter().flat_map(|rows| rows.iter());
    Ok(rows.map(|row| columns.map(|column| text(row.named(column)))).collect())
}

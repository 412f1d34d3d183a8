//! What the console shows: every node and table, and the hierarchy of one table.

use std::collections::HashMap;

use axum::{Extension, Json, extract::State};
use serde::Deserialize;
use serde_json::{Value, json};
use streamgrid_access::Caller;
use streamgrid_model::{Table, sql::quoted};
use streamgrid_proto::v1::{
    Consumer, Counters, GetTopologyRequest, Publisher, PublisherKind, PublisherState, Source,
    admin_service_server::AdminService,
};

use crate::{
    http::{Error, Params},
    service::Service,
};

#[derive(Deserialize)]
pub(super) struct Choice {
    /// If there is no such table, as after a `DROP`, the first is described.
    table: Option<String>,
}

pub(super) async fn describe(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Params(choice): Params<Choice>,
) -> Result<Json<Value>, Error> {
    let request = caller.request(GetTopologyRequest { counters: true });
    let grid = service.get_topology(request).await?.into_inner();
    let schema = caller.readable(service.host.schema()?);

    let mut producers = HashMap::<&str, usize>::new();
    for producer in grid.publishers.iter().filter(|it| it.kind() == PublisherKind::Producer) {
        *producers.entry(&producer.table).or_default() += 1;
    }
    let tables = schema.iter().map(
        |table| json!({"name": table.name, "producers": producers.get(&*table.name).unwrap_or(&0)}),
    );
    let nodes = grid.nodes.iter();
    let nodes = nodes.map(|it| json!({"name": it.name, "address": it.address, "alive": it.alive}));

    let chosen = choice.table.and_then(|name| schema.named(&name)).or_else(|| schema.iter().next());
    let is_chosen = |name: &str| chosen.is_some_and(|table| table.name == name);
    let publishers = grid.publishers.iter().filter(|it| is_chosen(&it.table)).map(publisher);
    let consumers = grid.consumers.iter().filter(|it| is_chosen(&it.table)).map(consumer);
    Ok(Json(json!({
        "nodes": Value::from_iter(nodes),
        "tables": Value::from_iter(tables),
        "table": chosen.map(|it| table(it)),
        "members": Value::from_iter(publishers.chain(consumers)),
    })))
}

fn table(table: &Table) -> Value {
    let columns = table.columns.iter().enumerate().map(|(index, column)| {
        json!({"name": column.name, "type": column.data_type.to_string(), "key": table.is_key(index)})
    });
    json!({
        "name": table.name,
        // So that the page never has to write a name into SQL itself.
        "select": format!("SELECT * FROM {}", quoted(&table.name)),
        "columns": Value::from_iter(columns),
        "options": Value::from_iter(table.options.entries()),
    })
}

fn publisher(it: &Publisher) -> Value {
    let is_producer = it.kind() == PublisherKind::Producer;
    let state = match (it.state(), it.counters) {
        (PublisherState::Starting, _) => "starting",
        (PublisherState::Stopping, _) => "stopping",
        (PublisherState::Serving, None) if it.veiled => "serving",
        (PublisherState::Serving, Some(_)) if !is_producer => "serving",
        (PublisherState::Serving, Some(Counters { agents: 0, .. })) => "closed",
        (PublisherState::Serving, Some(_)) => "open",
        _ => "unreachable",
    };
    json!({
        "kind": if is_producer { "producer" } else { "republisher" },
        "name": it.name,
        "node": it.node,
        "view": it.view,
        "state": state,
        "counters": it.counters.map(counters),
        "sources": sources(&it.sources),
    })
}

fn consumer(it: &Consumer) -> Value {
    json!({
        "kind": "consumer",
        "name": it.name,
        "node": it.node,
        "view": it.r#where,
        "state": if it.counters.is_some() { "reading" } else { "unreachable" },
        "via": it.health.as_ref().and_then(|it| it.consumer.as_ref()).map(|it| &it.shared_leg),
        "counters": it.counters.map(counters),
        "sources": sources(&it.sources),
    })
}

fn counters(Counters { rows, rejected, retained, lag, gaps, .. }: Counters) -> Value {
    json!({"rows": rows, "rejected": rejected, "retained": retained, "lag": lag, "gaps": gaps})
}

fn sources(sources: &[Source]) -> Value {
    sources
        .iter()
        .map(|it| json!({"name": it.name, "where": it.r#where, "rows": it.rows}))
        .collect()
}

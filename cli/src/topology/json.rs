//! The topology for scripts. A count that nobody reported is absent, not zero.

use serde_json::{Value, json};
use streamgrid_proto::v1::{Counters, GetTopologyResponse, Source};

use super::{COUNTERS, kind_name, state_name};
use crate::sample::shared_leg;

pub(super) fn json(grid: &GetTopologyResponse) -> Value {
    let nodes = grid
        .nodes
        .iter()
        .map(|node| json!({"name": node.name, "address": node.address, "alive": node.alive}));
    let publishers = grid.publishers.iter().map(|publisher| {
        let object = json!({
            "name": publisher.name,
            "kind": kind_name(publisher.kind()),
            "table": publisher.table,
            "view": publisher.view,
            "node": publisher.node,
            "state": state_name(publisher.state()),
            "veiled": publisher.veiled,
        });
        with_flow(object, &publisher.sources, publisher.counters)
    });
    let consumers = grid.consumers.iter().map(|consumer| {
        let mut object = json!({
            "name": consumer.name,
            "table": consumer.table,
            "where": consumer.r#where,
            "node": consumer.node,
        });
        if let Some(leg) = shared_leg(consumer) {
            object["shared_leg"] = leg.into();
        }
        with_flow(object, &consumer.sources, consumer.counters)
    });
    json!({
        "nodes": Vec::from_iter(nodes),
        "publishers": Vec::from_iter(publishers),
        "consumers": Vec::from_iter(consumers),
    })
}

fn with_flow(mut object: Value, sources: &[Source], counters: Option<Counters>) -> Value {
    let sources = sources.iter().map(|source| {
        let mut leg = json!({"name": source.name, "where": source.r#where});
        if counters.is_some() {
            leg["rows"] = source.rows.into();
        }
        leg
    });
    object["sources"] = sources.collect();
    if let Some(counters) = counters {
        object["counters"] = COUNTERS.iter().map(|&(name, read)| (name, read(&counters))).collect();
    }
    object
}

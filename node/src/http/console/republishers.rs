//! Adding and removing a republisher from the console.

use axum::{Extension, Json, extract::State};
use serde::Deserialize;
use serde_json::{Value, json};
use streamgrid_access::Caller;
use streamgrid_proto::v1::{
    AddRepublisherRequest, PlanChange, PreviewRepublisherRequest, RemoveRepublisherRequest,
    admin_service_server::AdminService, preview_republisher_request::Change,
};

use crate::{http::Error, service::Service};

/// `{"add": {…}}` or `{"remove": {…}}`.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub(super) enum Asked {
    Add {
        name: String,
        sql: String,
        #[serde(default)]
        node: String,
    },
    Remove {
        name: String,
    },
}

impl From<Asked> for Change {
    fn from(asked: Asked) -> Self {
        match asked {
            Asked::Add { name, sql, node } => Self::Add(AddRepublisherRequest { name, sql, node }),
            Asked::Remove { name } => Self::Remove(RemoveRepublisherRequest { name }),
        }
    }
}

pub(super) async fn preview(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Json(asked): Json<Asked>,
) -> Result<Json<Value>, Error> {
    let request = caller.request(PreviewRepublisherRequest { change: Some(asked.into()) });
    let preview = service.preview_republisher(request).await?.into_inner();
    let plans = Value::from_iter(preview.plans.iter().map(plan));
    Ok(Json(json!({"node": preview.node, "plans": plans, "morePlans": preview.more_plans})))
}

/// Answers once the republisher is in the plans, or out of them.
pub(super) async fn apply(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Json(asked): Json<Asked>,
) -> Result<Json<Value>, Error> {
    match asked.into() {
        Change::Add(it) => _ = service.add_republisher(caller.request(it)).await?,
        Change::Remove(it) => _ = service.remove_republisher(caller.request(it)).await?,
    }
    Ok(Json(json!({})))
}

fn plan(plan: &PlanChange) -> Value {
    let legs = plan.legs.iter();
    let legs = legs.map(|it| json!({"source": it.source, "before": it.before, "after": it.after}));
    json!({
        "name": plan.name,
        "kind": if plan.consumer { "consumer" } else { "republisher" },
        "sourcesBefore": plan.sources_before,
        "sourcesAfter": plan.sources_after,
        "legs": Value::from_iter(legs),
        "moreLegs": plan.more_legs,
    })
}

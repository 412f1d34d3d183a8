//! `/export`: the latest state, for Prometheus to scrape.
//!
//! Samples have no timestamps. With them, Prometheus would go on showing a series for five minutes after
//! it has left the export, and would refuse rows that are old or out of order.

mod series;

use std::time::Duration;

use axum::{Extension, Router, extract::State, routing::get};
use jiff::SignedDuration;
use serde::Deserialize;
use streamgrid_access::Caller;
use streamgrid_consumer::Compiled;
use streamgrid_model::Field;
use streamgrid_stream::now;
use tonic::Status;

use super::{Error, Params, exposition::Exposition, query::Answer};
use crate::service::Service;
use series::Series;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Question {
    query: Option<String>,
    prefix: Option<String>,
    max_age: Option<String>,
}

pub(super) fn routes() -> Router<Service> {
    Router::new().route("/export", get(export))
}

async fn export(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Params(Question { query, prefix, max_age }): Params<Question>,
) -> Result<Exposition, Error> {
    let query = query.ok_or_else(|| {
        Error::invalid("say what to export, as in /export?query=SELECT+*+FROM+cpu")
    })?;
    let since = max_age.as_deref().map(age).transpose()?.map(|age| now().saturating_sub(age));
    let schema = caller.readable(service.host.schema()?);
    let tables =
        Vec::from_iter(Compiled::once(&query, &schema, Default::default())?.tables().cloned());
    let mut answer = Answer::begin(&service, &caller, query, true).await?;
    let columns = answer.columns.iter().map(Field::try_from).collect::<Result<Vec<_>, _>>();
    let mut series = Series::new(&columns.map_err(Status::from)?, &tables, prefix, since)?;
    while let Some(batch) = answer.next().await? {
        series.add(&batch)?;
    }
    Ok(series.finish(answer.notices.first().map(|notice| notice.message.as_str())))
}

fn age(text: &str) -> Result<Duration, Error> {
    let age = text.parse::<SignedDuration>().ok().and_then(|age| age.try_into().ok());
    age.ok_or_else(|| Error::invalid("max_age: write a duration, such as 90s, 5m or 24h"))
}

//! `/api/subscribe`: a continuous query, as server-sent events.

mod events;

use std::{convert::Infallible, num::NonZeroU64, time::Duration};

use axum::{
    Extension, Router,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::get,
};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde::Deserialize;
use streamgrid_access::Caller;
use streamgrid_model::Timestamp;
use streamgrid_proto::v1;
use tokio::time::{Instant, timeout, timeout_at};
use tonic::Status;

use super::{Error, Params};
use crate::service::Service;
pub(crate) use events::MAX_ID_BYTES;
use events::{Events, Id};

/// After this much silence a comment is sent, so that proxies keep the connection and a dead one is found.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// An id grows with the number of producers, and comes with every event. So rows gather for this long
/// for each byte of the last id, which keeps ids to 250 kB/s unless the rows outweigh them.
const PAUSE_PER_ID_BYTE: Duration = Duration::from_micros(4);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Question {
    sql: String,
    from: Option<String>,
    limit: Option<NonZeroU64>,
    resume: Option<String>,
}

pub(super) fn routes() -> Router<Service> {
    Router::new().route("/api/subscribe", get(subscribe).post(subscribe))
}

async fn subscribe(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    Params(Question { sql, from, limit, resume }): Params<Question>,
) -> Result<Response, Error> {
    let last = headers.get("last-event-id").map(|id| id.as_bytes()).filter(|id| !id.is_empty());
    let Id::Token(resume) = Id::parse(last.unwrap_or(resume.unwrap_or_default().as_bytes()))?
    else {
        // Which is how an EventSource is told to stop reconnecting.
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let (start, time) = start(from.as_deref().unwrap_or("now"))?;
    let request = v1::SubscribeRequest {
        sql,
        start: start.into(),
        start_time: time.as_nanos(),
        encoding: v1::Encoding::Batch.into(),
        resume,
        limit: limit.map_or(0, NonZeroU64::get),
        ..Default::default()
    };
    let mut events = Events::default();
    let body = match service.host.subscribe(request, &caller).await.map_err(Error::from) {
        Ok(responses) => {
            let feed = Feed { responses: Some(responses.boxed()), events, due: Instant::now() };
            Body::from_stream(stream::unfold(feed, async |mut feed| {
                Some((Ok::<_, Infallible>(feed.next().await?), feed))
            }))
        }
        // An EventSource gives up for good at an error status, but not when its stream ends.
        Err(error) if error.is_transient() && last.is_some() => {
            events.fail(&error);
            events.take().into()
        }
        Err(error) => return Err(error),
    };
    // The second keeps nginx from holding events back.
    let headers = [("content-type", "text/event-stream"), ("x-accel-buffering", "no")];
    Ok((headers, body).into_response())
}

fn start(from: &str) -> Result<(v1::Start, Timestamp), Error> {
    let start = match from {
        "now" => v1::Start::Now,
        "earliest" => v1::Start::Earliest,
        "latest" => v1::Start::Latest,
        time => {
            let wrong =
                |error| Error::invalid(format!("from={time}: {error}; or now, earliest or latest"));
            return Ok((v1::Start::Time, time.parse().map_err(wrong)?));
        }
    };
    Ok((start, Timestamp::default()))
}

/// It reads only when its reader does, so nothing queues for a slow one.
struct Feed {
    /// Absent once they have ended.
    responses: Option<BoxStream<'static, Result<v1::SubscribeResponse, Status>>>,
    events: Events,
    /// The next piece is not sent before then, unless it is full.
    due: Instant,
}

impl Feed {
    async fn next(&mut self) -> Option<Vec<u8>> {
        if self.events.write_on() {
            return Some(self.events.take());
        }
        let responses = self.responses.as_mut()?;
        let Ok(mut next) = timeout(KEEP_ALIVE, responses.next()).await else {
            return Some(b":\n\n".into());
        };
        let is_over = loop {
            let Some(response) = next else {
                self.events.end();
                break true;
            };
            if let Err(status) = response.and_then(|it| self.events.push(it)) {
                self.events.fail(&status.into());
                break true;
            }
            if self.events.is_full() {
                break false;
            }
            match timeout_at(self.due, responses.next()).await {
                Ok(response) => next = response,
                Err(_) => break false,
            }
        };
        self.responses.take_if(|_| is_over);
        let piece = self.events.take();
        self.due = Instant::now() + PAUSE_PER_ID_BYTE * self.events.id_bytes() as u32;
        Some(piece)
    }
}

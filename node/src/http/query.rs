//! `/api/query`: a one-time query, as one JSON document that is written at its reader's pace.

use std::{convert::Infallible, mem};

use axum::{
    Extension, Router,
    body::Body,
    extract::State,
    http::header,
    response::{IntoResponse, Response},
    routing::get,
};
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use serde::Deserialize;
use serde_json::{Value, json};
use streamgrid_access::Caller;
use streamgrid_model::Batch;
use streamgrid_proto::v1::{self, query_response::Response as Part};
use tonic::Status;

use super::{Error, Params, json};
use crate::service::Service;

/// How much is written at a time. A query that fails within the first such piece gets an error status.
const PIECE_BYTES: usize = 1 << 20;

/// The most notices that an answer lists. They wait in memory for its end.
const MAX_NOTICES: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Question {
    sql: String,
    #[serde(default)]
    latest: bool,
}

/// A query that has begun.
pub(super) struct Answer {
    pub(super) columns: Vec<v1::Field>,
    /// The first of those so far.
    pub(super) notices: Vec<v1::Notice>,
    parts: BoxStream<'static, Result<v1::QueryResponse, Status>>,
}

impl Answer {
    pub(super) async fn begin(
        service: &Service,
        caller: &Caller,
        sql: String,
        latest: bool,
    ) -> Result<Self, Status> {
        let request = v1::QueryRequest { sql, latest, encoding: v1::Encoding::Batch.into() };
        let mut parts = service.host.query(request, caller).await?.boxed();
        match parts.try_next().await?.and_then(|first| first.response) {
            Some(Part::Header(it)) => Ok(Self { columns: it.columns, notices: Vec::new(), parts }),
            _ => Err(Status::internal("the answer has no header")),
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Batch>, Status> {
        while let Some(part) = self.parts.try_next().await? {
            match part.response {
                Some(Part::Batch(batch)) => return Ok(Some(batch.try_into()?)),
                Some(Part::Notice(it)) if self.notices.len() < MAX_NOTICES => self.notices.push(it),
                _ => {}
            }
        }
        Ok(None)
    }
}

pub(super) fn routes() -> Router<Service> {
    Router::new().route("/api/query", get(query).post(query))
}

async fn query(
    State(service): State<Service>,
    Extension(caller): Extension<Caller>,
    Params(Question { sql, latest }): Params<Question>,
) -> Result<Response, Error> {
    let mut document = Document::new(Answer::begin(&service, &caller, sql, latest).await?)?;
    let body = if document.fill().await? {
        let pieces = stream::unfold((document, true), async |(mut document, more)| {
            if !more {
                return None;
            }
            let more = document.fill().await.unwrap_or_else(|error| {
                document.close(Some(error.message()));
                false
            });
            Some((Ok::<_, Infallible>(mem::take(&mut document.out)), (document, more)))
        });
        Body::from_stream(pieces)
    } else {
        document.out.into()
    };
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}

struct Document {
    answer: Answer,
    rows: json::Rows,
    has_rows: bool,
    /// The current batch, and how many of its rows have been written.
    batch: (Batch, usize),
    out: Vec<u8>,
}

impl Document {
    fn new(answer: Answer) -> Result<Self, Status> {
        let rows = json::Rows::new(&answer.columns)?;
        let out = format!(r#"{{"columns":{},"rows":["#, rows.columns()).into();
        Ok(Self { answer, rows, has_rows: false, batch: Default::default(), out })
    }

    /// Writes on until there is a piece to send, and returns whether more will follow.
    async fn fill(&mut self) -> Result<bool, Status> {
        while self.out.len() < PIECE_BYTES {
            let (batch, written) = &mut self.batch;
            if *written < batch.len() {
                self.rows.write(&mut self.out, batch, *written, self.has_rows);
                (*written, self.has_rows) = (*written + 1, true);
            } else if let Some(batch) = self.answer.next().await? {
                self.batch = (batch, 0);
            } else {
                self.close(None);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn close(&mut self, error: Option<&str>) {
        let complete = self.answer.notices.is_empty() && error.is_none();
        let notices = Value::from_iter(self.answer.notices.iter().map(json::notice));
        let error = error.map(|it| format!(r#","error":{}"#, json!(it))).unwrap_or_default();
        let end = format!(r#"],"notices":{notices},"complete":{complete}{error}}}"#);
        self.out.extend(end.bytes().chain([b'\n']));
    }
}

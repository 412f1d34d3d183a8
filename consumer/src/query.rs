//! One-time queries.

mod evaluation;
mod reading;

use std::sync::Arc;

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use streamgrid_engine::Allowance;
use streamgrid_proto::v1::{self, query_response::Response};
use streamgrid_stream::new_id;
use tonic::Status;

use crate::{
    Compiled, Directory, known,
    message::Body,
    results::{Outgoing, Results},
};
use evaluation::Evaluation;
use reading::Reading;

/// Starts a query whose state may take so much `memory`. Dropping the stream stops it.
pub async fn query(
    query: &Compiled,
    request: &v1::QueryRequest,
    memory: impl Into<Allowance>,
    grid: Arc<dyn Directory>,
) -> Result<BoxStream<'static, Result<v1::QueryResponse, Status>>, Status> {
    let (program, encoding) = (&query.program, known(request.encoding, "encoding")?);
    let bodies = if let Some(select) = program.as_select() {
        let (results, scan) = Results::new(new_id(), select, encoding);
        let reading = Reading::prepare(query.fence(scan), request.latest, grid).await?;
        let selection = Selection { results, reading, outgoing: Outgoing::default() };
        stream::try_unfold(selection, async |mut it| Ok(it.next().await?.map(|body| (body, it))))
            .boxed()
    } else {
        let evaluation =
            Evaluation::prepare(query, request.latest, encoding, memory.into(), grid).await?;
        stream::try_unfold(evaluation, async |mut it| Ok(it.next().await?.map(|body| (body, it))))
            .boxed()
    };
    let columns = program.columns().iter().map(Into::into).collect();
    let header = Response::Header(v1::QueryHeader { columns });
    let rest = bodies.map(|body: Result<Body, Status>| body.map(Response::from));
    let responses = stream::iter([Ok(header)]).chain(rest);
    Ok(responses.map(|body| body.map(|body| v1::QueryResponse { response: Some(body) })).boxed())
}

/// A plain selection, whose rows go out as they are read.
struct Selection {
    results: Results,
    reading: Reading,
    outgoing: Outgoing,
}

impl Selection {
    async fn next(&mut self) -> Result<Option<Body>, Status> {
        loop {
            if let Some(body) = self.outgoing.next(&self.results, usize::MAX)? {
                return Ok(Some(body));
            }
            let Some(release) = self.reading.next().await? else { return Ok(None) };
            self.outgoing = Outgoing::new(release, &self.results);
        }
    }
}

//! One-time queries.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use streamgrid_model::{Expr, sql::Select};
use streamgrid_proto::v1::{self, query_response::Response};
use streamgrid_stream::{Notice, Producer, Release, Scan, history, latest};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status};
use uuid::Uuid;

use crate::{
    Directory, failed, known,
    results::{Body, Outgoing, Results},
};

/// Starts a query. Dropping the stream stops it.
pub async fn query(
    id: Uuid,
    select: Select,
    request: &v1::QueryRequest,
    grid: Arc<dyn Directory>,
) -> Result<impl Stream<Item = Result<v1::QueryResponse, Status>> + use<>, Status> {
    let results = Results::new(id, select, known(request.encoding, "encoding")?);
    let scan = results.scan.clone();
    let producers = grid.roll(&scan.table, &scan.filter, None).await?.present;
    let (output, releases) = mpsc::channel(1);
    let source = tokio::spawn(read(grid.clone(), scan, producers, request.latest, output));

    let header = Response::Header(v1::QueryHeader { columns: results.columns.clone() });
    let source = AbortOnDropHandle::new(source);
    let answer = Answer { grid, results, outgoing: Outgoing::default(), releases, source };
    let rest = stream::try_unfold(answer, async |mut answer| {
        Ok(answer.next().await?.map(|response| (response, answer)))
    });
    let responses = stream::iter([Ok(header)]).chain(rest);
    Ok(responses.map(|response| response.map(|body| v1::QueryResponse { response: Some(body) })))
}

async fn read(
    grid: Arc<dyn Directory>,
    scan: Arc<Scan>,
    producers: Vec<Arc<Producer>>,
    latest_only: bool,
    output: mpsc::Sender<Release>,
) -> Result<(), Status> {
    if !latest_only {
        return history(&*grid, scan, producers, output).await.map_err(failed);
    }
    let wanted = producers.into_iter().map(|producer| (producer, None)).collect();
    let snapshot = latest(&*grid, &scan, wanted).await.map_err(failed)?;
    for release in [Release::of_notices(snapshot.missing)].into_iter().chain(snapshot.releases) {
        _ = output.send(release).await;
    }
    Ok(())
}

struct Answer {
    grid: Arc<dyn Directory>,
    results: Results,
    outgoing: Outgoing,
    releases: mpsc::Receiver<Release>,
    source: AbortOnDropHandle<Result<(), Status>>,
}

impl Answer {
    async fn next(&mut self) -> Result<Option<Response>, Status> {
        loop {
            match self.outgoing.next(&self.results, usize::MAX)? {
                Some(Body::Rows(rows)) => return Ok(Some(Response::Rows(rows))),
                Some(Body::Batch(batch)) => return Ok(Some(Response::Batch(batch))),
                Some(Body::Notice(notice)) => return Ok(Some(Response::Notice(notice))),
                None => {}
            }
            let Some(release) = self.releases.recv().await else {
                let ended = (&mut self.source).await;
                return ended.map_err(|error| Status::internal(error.to_string()))?.map(|()| None);
            };
            if let Some((_, Notice::Missing { .. })) = release.notices.first() {
                self.check_table().await?;
            }
            self.outgoing = Outgoing::new(release, &self.results);
        }
    }

    /// A node that hears of a dropped table sooner than this one just seems not to answer.
    async fn check_table(&self) -> Result<(), Status> {
        let nothing = Expr::Literal(false.into());
        match self.grid.roll(&self.results.scan.table, &nothing, None).await {
            Err(status) if status.code() == Code::NotFound => Err(status),
            _ => Ok(()),
        }
    }
}

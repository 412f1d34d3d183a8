//! What admins ask of the registry.

use std::time::Duration;

use streamgrid_proto::v1::{admin_service_server::AdminService, *};
use tonic::{Request, Response, Status};

use super::Registry;
use crate::catalog::Catalog;

/// How long a change waits for a silent node. That node catches up when it is heard from again.
const SETTLING: Duration = Duration::from_secs(2);

/// How long a poll waits for a node's counters.
const POLLING: Duration = Duration::from_secs(1);

/// How long a republisher may take to start or stop, a move to another node included.
const PLACING: Duration = Duration::from_secs(15);

type Answer<T> = Result<Response<T>, Status>;

impl Registry {
    /// Waits for the nodes, so that the caller's next request finds the change on any of them.
    async fn settle(&self, revision: u64) {
        self.wait_for(SETTLING, |catalog| catalog.has_settled(revision).then_some(())).await;
    }
}

#[tonic::async_trait]
impl AdminService for Registry {
    async fn execute(&self, request: Request<ExecuteRequest>) -> Answer<ExecuteResponse> {
        let (before, response, after) = self.change(|catalog| {
            (
                catalog.revision(),
                catalog.execute(&request.get_ref().sql, streamgrid_stream::new_id()),
                catalog.revision(),
            )
        });
        if after > before {
            self.settle(after).await;
        }
        Ok(Response::new(response?))
    }

    async fn get_table(&self, request: Request<GetTableRequest>) -> Answer<GetTableResponse> {
        let table = self.catalog.lock().find_table(&request.get_ref().name)?;
        Ok(Response::new(GetTableResponse { table: Some(table) }))
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Answer<ExplainResponse> {
        Ok(Response::new(self.catalog.lock().explain(&request.get_ref().sql)?))
    }

    async fn get_topology(
        &self,
        request: Request<GetTopologyRequest>,
    ) -> Answer<GetTopologyResponse> {
        let poll = request.get_ref().counters.then(|| self.change(Catalog::begin_poll));
        if let Some(poll) = poll {
            self.wait_for(POLLING, |catalog| catalog.has_answers(poll).then_some(())).await;
        }
        Ok(Response::new(self.catalog.lock().topology(poll)))
    }

    async fn add_republisher(
        &self,
        request: Request<AddRepublisherRequest>,
    ) -> Answer<AddRepublisherResponse> {
        let request = request.into_inner();
        self.change(|catalog| catalog.add_republisher(&request, streamgrid_stream::new_id()))?;
        let serving =
            self.wait_for(PLACING, |catalog| catalog.serving(&request.name).transpose()).await;
        let (node, revision) = serving.ok_or_else(|| {
            let name = &request.name;
            Status::failed_precondition(format!(
                "republisher {name} was added, and is waiting for its node"
            ))
        })??;
        self.settle(revision).await;
        Ok(Response::new(AddRepublisherResponse { node }))
    }

    async fn remove_producers(
        &self,
        _: Request<RemoveProducersRequest>,
    ) -> Answer<RemoveProducersResponse> {
        Err(Status::unimplemented("removing producers"))
    }

    async fn remove_republisher(
        &self,
        request: Request<RemoveRepublisherRequest>,
    ) -> Answer<RemoveRepublisherResponse> {
        let id = self.change(|catalog| catalog.remove_republisher(&request.get_ref().name))?;
        self.wait_for(PLACING, |catalog| (!catalog.has_republisher(id)).then_some(())).await;
        Ok(Response::new(RemoveRepublisherResponse {}))
    }
}

//! A node's gRPC services.

mod admin;
mod link;
mod publish;
mod replica;

use std::sync::Arc;

use futures_util::{StreamExt, stream::BoxStream};
use streamgrid_access::Caller;
use streamgrid_proto::v1::{
    AnalyzeRequest, AnalyzeResponse, QueryRequest, QueryResponse, SubscribeRequest,
    SubscribeResponse, subscribe_service_server::SubscribeService,
};
use streamgrid_registry::Registry;
use tonic::{Request, Response, Status};

use crate::host::Host;

type Answer<T> = Result<Response<T>, Status>;
type Responses<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone, Debug)]
pub(crate) struct Service {
    pub(crate) host: Arc<Host>,
    /// If it runs in this process.
    pub(crate) registry: Option<Registry>,
}

#[tonic::async_trait]
impl SubscribeService for Service {
    type SubscribeStream = Responses<SubscribeResponse>;

    type QueryStream = Responses<QueryResponse>;

    async fn query(&self, request: Request<QueryRequest>) -> Answer<Self::QueryStream> {
        let caller = Caller::of(&request)?;
        Ok(Response::new(self.host.query(request.into_inner(), &caller).await?.boxed()))
    }

    async fn analyze(&self, request: Request<AnalyzeRequest>) -> Answer<AnalyzeResponse> {
        let caller = Caller::of(&request)?;
        Ok(Response::new(self.host.analyze(&request.get_ref().sql, &caller).await))
    }

    async fn subscribe(&self, request: Request<SubscribeRequest>) -> Answer<Self::SubscribeStream> {
        let caller = Caller::of(&request)?;
        Ok(Response::new(self.host.subscribe(request.into_inner(), &caller).await?.boxed()))
    }
}

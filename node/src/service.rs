//! A node's gRPC services.

mod admin;
mod link;
mod publish;

use std::sync::Arc;

use futures_util::{StreamExt, stream::BoxStream};
use streamgrid_proto::v1::{
    SubscribeRequest, SubscribeResponse, subscribe_service_server::SubscribeService,
};
use tonic::{Request, Response, Status};

use crate::host::Host;

type Answer<T> = Result<Response<T>, Status>;
type Responses<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone, Debug)]
pub(crate) struct Service {
    pub(crate) host: Arc<Host>,
}

#[tonic::async_trait]
impl SubscribeService for Service {
    type SubscribeStream = Responses<SubscribeResponse>;

    type QueryStream = Responses<streamgrid_proto::v1::QueryResponse>;

    async fn query(
        &self,
        _: Request<streamgrid_proto::v1::QueryRequest>,
    ) -> Answer<Self::QueryStream> {
        Err(Status::unimplemented("one-time queries"))
    }

    async fn subscribe(&self, request: Request<SubscribeRequest>) -> Answer<Self::SubscribeStream> {
        Ok(Response::new(self.host.subscribe(request.into_inner()).await?.boxed()))
    }
}

//! Passes admins' calls on to the registry, so that any node's address will do.

use streamgrid_proto::v1::{admin_service_server::AdminService, *};
use tonic::{Request, Response};

use super::{Answer, Service};
use crate::host::Host;

/// The registry's answer, without its metadata.
fn pass<T>(host: &Host, answer: Answer<T>) -> Answer<T> {
    answer.map(|it| Response::new(it.into_inner())).map_err(|it| host.registries.explain(it))
}

macro_rules! forward {
    ($($method:ident($request:ty) -> $response:ty;)*) => {
        #[tonic::async_trait]
        impl AdminService for Service {
            /// A table that the node knows needs no registry, so that agents can continue their
            /// producers while it is down.
            async fn get_table(&self, request: Request<GetTableRequest>) -> Answer<GetTableResponse> {
                let host = &self.host;
                let known = host.schema().ok().and_then(|schema| {
                    Some(schema.find(&request.get_ref().name).ok()?.as_ref().into())
                });
                match known {
                    Some(table) => Ok(Response::new(GetTableResponse { table: Some(table) })),
                    None => pass(host, host.registries.admin().get_table(request.into_inner()).await),
                }
            }
        $(
            async fn $method(&self, request: Request<$request>) -> Answer<$response> {
                pass(&self.host, self.host.registries.admin().$method(request.into_inner()).await)
            }
        )*}
    };
}

forward! {
    execute(ExecuteRequest) -> ExecuteResponse;
    explain(ExplainRequest) -> ExplainResponse;
    get_topology(GetTopologyRequest) -> GetTopologyResponse;
    add_republisher(AddRepublisherRequest) -> AddRepublisherResponse;
    remove_producers(RemoveProducersRequest) -> RemoveProducersResponse;
    remove_republisher(RemoveRepublisherRequest) -> RemoveRepublisherResponse;
}

//! Passes admins' calls on to the registry, so that any node's address will do.

use streamgrid_proto::v1::{admin_service_server::AdminService, *};
use tonic::{Request, Response};

use super::{Answer, Service};

macro_rules! forward {
    ($($method:ident($request:ty) -> $response:ty;)*) => {
        #[tonic::async_trait]
        impl AdminService for Service {$(
            async fn $method(&self, request: Request<$request>) -> Answer<$response> {
                let registries = &self.host.registries;
                match registries.admin().$method(request.into_inner()).await {
                    Ok(response) => Ok(Response::new(response.into_inner())),
                    Err(status) => Err(registries.explain(status)),
                }
            }
        )*}
    };
}

forward! {
    execute(ExecuteRequest) -> ExecuteResponse;
    get_table(GetTableRequest) -> GetTableResponse;
    explain(ExplainRequest) -> ExplainResponse;
    get_topology(GetTopologyRequest) -> GetTopologyResponse;
    add_republisher(AddRepublisherRequest) -> AddRepublisherResponse;
    remove_producers(RemoveProducersRequest) -> RemoveProducersResponse;
    remove_republisher(RemoveRepublisherRequest) -> RemoveRepublisherResponse;
}

//! Passes admins' calls on to the registry, so that any node's address will do. They carry their own
//! tokens there, and never the node's.

use std::time::Duration;

use futures_util::future::try_join_all;
use streamgrid_access::Caller;
use streamgrid_model::sql::quoted;
use streamgrid_proto::v1::{admin_service_server::AdminService, *};
use streamgrid_registry::Outline;
use tokio::time::{Instant, sleep};
use tonic::{Request, Response};

use super::{Answer, Service};

/// How long a new table may take from the registry to this node.
const ARRIVAL: Duration = Duration::from_secs(2);

/// The registry's answer to a call, without its metadata.
macro_rules! pass {
    ($service:expr, $caller:expr, $method:ident($request:expr)) => {
        match &$service.registry {
            Some(own) => own.$method($caller.request($request)).await,
            None => {
                let registries = &$service.host.registries;
                let answer = registries.admin().$method($caller.request($request)).await;
                answer.map(|it| Response::new(it.into_inner())).map_err(|it| registries.explain(it))
            }
        }
    };
}

impl Service {
    /// A table that the node knows needs no registry, so that agents can continue their producers while
    /// it is down. One that it does not may be on its way, and the caller is about to use it here.
    async fn find_table(
        &self,
        request: GetTableRequest,
        caller: Caller,
    ) -> Answer<GetTableResponse> {
        let known = || {
            let schema = caller.visible(self.host.schema().ok()?);
            Some(schema.find(&request.name).ok()?.as_ref().into())
        };
        if let Some(table) = known() {
            return Ok(Response::new(GetTableResponse { table: Some(table) }));
        }
        let answer = pass!(self, caller, get_table(request.clone()))?;
        let deadline = Instant::now() + ARRIVAL;
        while known().is_none() && Instant::now() < deadline {
            sleep(ARRIVAL / 100).await;
        }
        Ok(answer)
    }

    /// The node chooses the operators, since only it knows its functions. The registry plans each scan.
    async fn explain_query(&self, sql: &str, caller: &Caller) -> Answer<ExplainResponse> {
        let Outline { mut explanation, scans } =
            Outline::of(sql, &caller.readable(self.host.schema()?))?;
        let plans = scans.iter().map(|(table, filter)| {
            let sql = format!("SELECT * FROM {} WHERE {}", quoted(&table.name), filter.sql(table));
            async move { pass!(self, caller, explain(ExplainRequest { sql })) }
        });
        let plans = try_join_all(Vec::from_iter(plans)).await?;
        explanation.scans.extend(plans.into_iter().flat_map(|plan| plan.into_inner().scans));
        Ok(Response::new(explanation))
    }
}

macro_rules! forward {
    ($($method:ident($request:ty) -> $response:ty;)*) => {
        #[tonic::async_trait]
        impl AdminService for Service {
            async fn get_table(&self, request: Request<GetTableRequest>) -> Answer<GetTableResponse> {
                let caller = Caller::of(&request)?;
                self.find_table(request.into_inner(), caller).await
            }

            async fn explain(&self, request: Request<ExplainRequest>) -> Answer<ExplainResponse> {
                self.explain_query(&request.get_ref().sql, &Caller::of(&request)?).await
            }
        $(
            async fn $method(&self, request: Request<$request>) -> Answer<$response> {
                let caller = Caller::of(&request)?;
                pass!(self, caller, $method(request.into_inner()))
            }
        )*}
    };
}

forward! {
    execute(ExecuteRequest) -> ExecuteResponse;
    get_topology(GetTopologyRequest) -> GetTopologyResponse;
    add_republisher(AddRepublisherRequest) -> AddRepublisherResponse;
    preview_republisher(PreviewRepublisherRequest) -> PreviewRepublisherResponse;
    remove_producers(RemoveProducersRequest) -> RemoveProducersResponse;
    remove_republisher(RemoveRepublisherRequest) -> RemoveRepublisherResponse;
    create_token(CreateTokenRequest) -> CreateTokenResponse;
    revoke_token(RevokeTokenRequest) -> RevokeTokenResponse;
    list_tokens(ListTokensRequest) -> ListTokensResponse;
    export_catalog(ExportCatalogRequest) -> ExportCatalogResponse;
}

//! The admin calls, which the client library leaves out.

use anyhow::{Context, Result, anyhow};
use streamgrid_client::Client;
use streamgrid_model::Table;
use streamgrid_proto::{
    Channel, MAX_PEER_BYTES, transport_failure,
    v1::{
        self, admin_service_client::AdminServiceClient, remove_producers_request::Producers,
        subscribe_service_client::SubscribeServiceClient,
    },
};
use tonic::{Code, Response, Status};

use crate::server::Server;

/// A node that has answered.
pub(crate) struct Remote {
    pub(crate) client: Client,
    address: String,
    admin: AdminServiceClient<Channel>,
}

fn is_refusal(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::InvalidArgument | Code::NotFound | Code::PermissionDenied | Code::Unavailable
    ) && transport_failure(status).is_none()
}

impl Remote {
    pub(crate) async fn connect(server: &Server) -> Result<Self> {
        Ok(Self::new(server.connect().await?, server.to_string()))
    }

    pub(crate) fn new(client: Client, address: String) -> Self {
        let admin =
            AdminServiceClient::new(client.channel()).max_decoding_message_size(MAX_PEER_BYTES);
        Self { client, address, admin }
    }

    pub(crate) async fn table(&self, name: &str) -> Result<Table> {
        self.find_table(name).await?.map_err(|unknown| anyhow!(unknown))
    }

    /// The inner error says that there is no such table.
    pub(crate) async fn find_table(&self, name: &str) -> Result<Result<Table, String>> {
        let request = v1::GetTableRequest { name: name.to_owned() };
        let response = match self.admin().get_table(request).await {
            Err(status) if status.code() == Code::NotFound => {
                return Ok(Err(status.message().into()));
            }
            response => self.answer(response)?,
        };
        Ok(Ok(Table::try_from(&response.table.context("the server sent no table")?)?))
    }

    pub(crate) async fn explain(&self, sql: &str) -> Result<v1::ExplainResponse> {
        self.answer(self.admin().explain(v1::ExplainRequest { sql: sql.to_owned() }).await)
    }

    /// The same, with the node's own refusal apart from a failure to ask it.
    pub(crate) async fn try_explain(
        &self,
        sql: &str,
    ) -> Result<Result<v1::ExplainResponse, Status>> {
        match self.admin().explain(v1::ExplainRequest { sql: sql.to_owned() }).await {
            Err(status) if is_refusal(&status) => Ok(Err(status)),
            response => self.answer(response).map(Ok),
        }
    }

    pub(crate) async fn analyze(&self, sql: &str) -> Result<v1::AnalyzeResponse> {
        let node = SubscribeServiceClient::new(self.client.channel());
        let mut node = node.max_decoding_message_size(MAX_PEER_BYTES);
        self.answer(node.analyze(v1::AnalyzeRequest { sql: sql.to_owned() }).await)
    }

    pub(crate) async fn topology(&self, counters: bool) -> Result<v1::GetTopologyResponse> {
        self.answer(self.admin().get_topology(v1::GetTopologyRequest { counters }).await)
    }

    /// Returns the node that hosts it.
    pub(crate) async fn add_republisher(
        &self,
        name: &str,
        sql: &str,
        node: Option<&str>,
    ) -> Result<String> {
        let request = v1::AddRepublisherRequest {
            name: name.to_owned(),
            sql: sql.to_owned(),
            node: node.unwrap_or_default().to_owned(),
        };
        Ok(self.answer(self.admin().add_republisher(request).await)?.node)
    }

    pub(crate) async fn remove_republisher(&self, name: &str) -> Result<()> {
        let request = v1::RemoveRepublisherRequest { name: name.to_owned() };
        self.answer(self.admin().remove_republisher(request).await).map(|_| ())
    }

    pub(crate) async fn preview_republisher(
        &self,
        change: v1::preview_republisher_request::Change,
    ) -> Result<v1::PreviewRepublisherResponse> {
        let request = v1::PreviewRepublisherRequest { change: Some(change) };
        self.answer(self.admin().preview_republisher(request).await)
    }

    /// Returns their names.
    pub(crate) async fn remove_producers(&self, which: Producers) -> Result<Vec<String>> {
        let request = v1::RemoveProducersRequest { producers: Some(which) };
        Ok(self.answer(self.admin().remove_producers(request).await)?.names)
    }

    /// Whether an admin's calls are not denied. Any other failure is left for the next call to name.
    pub(crate) async fn is_admin(&self) -> bool {
        let answer = self.admin().list_tokens(v1::ListTokensRequest {}).await;
        !answer.is_err_and(|status| status.code() == Code::PermissionDenied)
    }

    pub(crate) async fn export_catalog(&self) -> Result<Vec<u8>> {
        Ok(self.answer(self.admin().export_catalog(v1::ExportCatalogRequest {}).await)?.file)
    }

    pub(crate) fn admin(&self) -> AdminServiceClient<Channel> {
        self.admin.clone()
    }

    pub(crate) fn answer<T>(&self, response: Result<Response<T>, Status>) -> Result<T> {
        response.map(Response::into_inner).map_err(|status| {
            if let Some(cause) = transport_failure(&status) {
                anyhow!("lost the connection to {}: {cause}", self.address)
            } else if status.code() == Code::Unavailable {
                anyhow!("{}: {}", self.address, status.message())
            } else if status.message().is_empty() {
                anyhow!("{}: {}", self.address, status.code())
            } else {
                anyhow!("{}", status.message())
            }
        })
    }
}

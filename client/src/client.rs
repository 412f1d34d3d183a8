//! The connection to a node.

use std::{sync::Arc, time::Duration};

use streamgrid_proto::{
    MAX_PEER_BYTES, endpoint, transport_failure,
    v1::{ExecuteRequest, admin_service_client::AdminServiceClient},
};
use tonic::{Status, transport::Channel};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{Error, ErrorKind, PublisherBuilder, Rows, Start, Subscription};

/// How long a node has to give its first sign of life.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// How long it may leave a ping unanswered later on, when giving up costs more.
const PATIENCE: Duration = Duration::from_secs(5);

/// A connection to one node, through which the whole grid is in reach. Clones share it.
#[derive(Clone, Debug)]
pub struct Client {
    address: Arc<str>,
    channel: Channel,
}

/// What a statement did or found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// For `CREATE` and `DROP`, such as `created table cpu`.
    pub summary: String,
    /// For `SHOW` and `DESCRIBE`.
    pub rows: Option<Rows>,
}

impl Client {
    /// Connects to the node at `HOST:PORT`. Fails within three seconds if it does not answer.
    pub async fn connect(address: impl AsRef<str>) -> Result<Self, Error> {
        let address = address.as_ref();
        let endpoint = endpoint(address, PATIENCE).ok().filter(|endpoint| {
            endpoint.uri().authority().is_some_and(|it| it == address && it.port().is_some())
        });
        let Some(endpoint) = endpoint else {
            let message = format!("{address:?} is not an address: expected HOST:PORT");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        };

        // The kernel accepts connections for a frozen process too, so ask for an answer. Any status
        // that the server itself sent will do.
        let channel = endpoint.connect_lazy();
        let mut health = HealthClient::new(channel.clone());
        let probe = health.check(HealthCheckRequest::default());
        let failure = match tokio::time::timeout(CONNECT_TIMEOUT, probe).await {
            Err(_) => Some(format!("no answer in {CONNECT_TIMEOUT:?}")),
            Ok(answer) => answer.err().as_ref().and_then(transport_failure),
        };
        let Some(cause) = failure else { return Ok(Self { address: address.into(), channel }) };
        Err(Error::new(ErrorKind::Unavailable, format!("cannot reach {address}: {cause}")))
    }

    /// Runs one statement: `CREATE TABLE`, `DROP TABLE`, `SHOW TABLES` or `DESCRIBE`.
    pub async fn execute(&self, sql: &str) -> Result<Outcome, Error> {
        let mut admin =
            AdminServiceClient::new(self.channel()).max_decoding_message_size(MAX_PEER_BYTES);
        let response = admin.execute(ExecuteRequest { sql: sql.to_owned() }).await;
        let response = response.map_err(|status| self.error(&status))?.into_inner();
        let rows = (!response.columns.is_empty())
            .then(|| Rows::from_plain(&response.columns, &response.rows))
            .transpose()?;
        Ok(Outcome { summary: response.summary, rows })
    }

    /// Begins to declare a producer of rows for `table`.
    pub fn publisher(&self, table: impl Into<String>) -> PublisherBuilder {
        PublisherBuilder::new(self.clone(), table.into())
    }

    /// Runs a `SELECT`. Every matching row that is published after this returns will arrive.
    pub async fn subscribe(&self, sql: &str) -> Result<Subscription, Error> {
        self.subscribe_from(sql, Start::Now).await
    }

    /// Runs a `SELECT` from the given place in the stream.
    pub async fn subscribe_from(&self, sql: &str, start: Start) -> Result<Subscription, Error> {
        Subscription::open(self.clone(), sql, start).await
    }

    pub(crate) fn channel(&self) -> Channel {
        self.channel.clone()
    }

    pub(crate) fn error(&self, status: &Status) -> Error {
        Error::from_status(status, &self.address)
    }

    /// The next message of a stream that the node should not end by itself.
    pub(crate) async fn receive<T>(&self, stream: &mut tonic::Streaming<T>) -> Result<T, Error> {
        let message = stream.message().await.map_err(|status| self.error(&status))?;
        message.ok_or_else(|| {
            Error::new(ErrorKind::Unavailable, format!("{} ended the stream", self.address))
        })
    }
}

//! The connection to a node.

mod builder;

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use rand::{SeedableRng, rngs::StdRng};
use streamgrid_proto::{
    Channel, Dialer, MAX_PEER_BYTES,
    v1::{ExecuteRequest, admin_service_client::AdminServiceClient},
};
use tonic::{Status, transport};

use crate::{Answer, Error, ErrorKind, PublisherBuilder, Rows, Subscription, SubscriptionBuilder};
pub use builder::ClientBuilder;

/// How long a node has to give its first sign of life.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// How long it may leave a ping unanswered later on, when giving up costs more.
const PING_TIMEOUT: Duration = Duration::from_secs(5);

const RETRY_FOR: Duration = Duration::from_secs(120);

/// A connection to one node, through which the whole grid is in reach. Clones share it.
#[derive(Clone, Debug)]
pub struct Client {
    address: Arc<str>,
    channel: Channel,
    retry_for: Duration,
    /// The one source of ids and jitter.
    random: Arc<Mutex<StdRng>>,
}

/// What a statement did or found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// For `CREATE`, `ALTER` and `DROP`, such as `created table cpu`.
    pub summary: String,
    /// For `SHOW` and `DESCRIBE`.
    pub rows: Option<Rows>,
}

impl Client {
    /// Connects to the node at `HOST:PORT`, or at `https://HOST:PORT` over TLS with the authorities that
    /// the system trusts. Fails within three seconds if it does not answer.
    pub async fn connect(address: impl AsRef<str>) -> Result<Self, Error> {
        Self::builder(address).connect().await
    }

    /// Begins to declare a connection that has a token, or an authority of its own.
    pub fn builder(address: impl AsRef<str>) -> ClientBuilder {
        ClientBuilder::new(address.as_ref())
    }

    /// Makes the only channel, which connects whenever a call finds it without a connection. It is
    /// also returned without the token.
    pub(crate) fn dial(
        address: &str,
        dialer: &Dialer,
    ) -> Result<(Self, transport::Channel), Error> {
        let unsigned = dialer.transport(address, PING_TIMEOUT).map_err(|_| {
            let message = format!("{address:?} is not an address: expected HOST:PORT");
            Error::new(ErrorKind::InvalidArgument, message)
        })?;
        let client = Self {
            address: address.into(),
            channel: dialer.sign(unsigned.clone()),
            retry_for: RETRY_FOR,
            random: Arc::new(Mutex::new(rand::make_rng())),
        };
        Ok((client, unsigned))
    }

    /// Sets how long the publishers and subscriptions that it opens from now on try to get a broken
    /// stream back: two minutes by default, not at all with zero, for ever with [`Duration::MAX`].
    ///
    /// Only [`ErrorKind::Unavailable`] is retried, and only on a stream that has been open.
    #[must_use]
    pub fn retry_for(self, retry_for: Duration) -> Self {
        Self { retry_for, ..self }
    }

    /// Makes ids and jitter repeatable, for simulations. Every client needs a seed of its own: a
    /// node takes the rows of a second publisher with the same id for retries.
    #[doc(hidden)]
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { random: Arc::new(Mutex::new(StdRng::seed_from_u64(seed))), ..self }
    }

    /// Runs one statement: `CREATE`, `ALTER`, `DROP`, `SHOW` or `DESCRIBE`, for tables, streams and
    /// republishers.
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
        self.subscription(sql).open().await
    }

    /// Begins to declare a subscription that starts elsewhere, resumes, or has a limit.
    pub fn subscription(&self, sql: impl Into<String>) -> SubscriptionBuilder {
        SubscriptionBuilder::new(self.clone(), sql.into())
    }

    /// Runs a `SELECT` once, over the retained rows. They include all that were acknowledged before.
    pub async fn query(&self, sql: &str) -> Result<Answer, Error> {
        Answer::ask(self.clone(), sql, false).await
    }

    /// Runs a `SELECT` once, over the latest row of each channel. A condition on measurements
    /// applies after that choice.
    pub async fn query_latest(&self, sql: &str) -> Result<Answer, Error> {
        Answer::ask(self.clone(), sql, true).await
    }

    pub(crate) fn patience(&self) -> Duration {
        self.retry_for
    }

    /// Whether to open a stream again after this. A limit is not waited out in silence.
    pub(crate) fn retries(&self, error: &Error) -> bool {
        error.kind() == ErrorKind::Unavailable && !self.retry_for.is_zero()
    }

    pub(crate) fn random(&self) -> MutexGuard<'_, StdRng> {
        self.random.lock()
    }

    /// For the command line, whose admin calls this library leaves out.
    #[doc(hidden)]
    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    pub(crate) fn error(&self, status: &Status) -> Error {
        Error::from_status(status, &self.address)
    }

    /// The next message of a stream that the node should not end by itself.
    pub(crate) async fn receive<T>(&self, stream: &mut tonic::Streaming<T>) -> Result<T, Error> {
        let message = stream.message().await.map_err(|status| self.error(&status))?;
        message.ok_or_else(|| self.cut_short())
    }

    /// The next message of a stream, or its end.
    pub(crate) async fn receive_or_end<T>(
        &self,
        stream: &mut tonic::Streaming<T>,
    ) -> Result<Option<T>, Error> {
        let message = stream.message().await.map_err(|status| self.error(&status))?;
        // A stream that was reset can end like a whole one, but for its status.
        if message.is_none() && stream.trailers().await.map_err(|it| self.error(&it))?.is_none() {
            return Err(self.cut_short());
        }
        Ok(message)
    }

    fn cut_short(&self) -> Error {
        Error::new(ErrorKind::Unavailable, format!("{} ended the stream", self.address))
    }
}

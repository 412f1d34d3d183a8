//! Connecting with a token, or over TLS.

use std::{error::Error as _, iter::successors, path::PathBuf};

use streamgrid_proto::{
    Dialer, Secret,
    tls::{Files, Tls},
    transport_failure,
};
use tokio::time::timeout;
use tonic::ConnectError;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use super::{CONNECT_TIMEOUT, Client};
use crate::{Error, ErrorKind};

/// A connection that is being declared; see [`Client::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    address: String,
    /// `Some(None)` for text that cannot be one.
    token: Option<Option<Secret>>,
    ca: Option<PathBuf>,
}

impl ClientBuilder {
    pub(super) fn new(address: &str) -> Self {
        Self { address: address.into(), token: None, ca: None }
    }

    /// Has every call carry this token. White space around it is dropped.
    pub fn token(self, token: impl AsRef<str>) -> Self {
        Self { token: Some(Secret::new(token.as_ref())), ..self }
    }

    /// Uses TLS, and trusts only the authorities in this PEM file. A change to the file holds from the
    /// next reconnection.
    pub fn tls_ca(self, file: impl Into<PathBuf>) -> Self {
        Self { ca: Some(file.into()), ..self }
    }

    /// Fails within three seconds if the node does not answer. The token is first used by a later call.
    pub async fn connect(self) -> Result<Client, Error> {
        let invalid = |message: String| Error::new(ErrorKind::InvalidArgument, message);
        let secure = self.address.strip_prefix("https://").map(|it| it.trim_end_matches('/'));
        let tls = (secure.is_some() || self.ca.is_some())
            .then(|| Tls::load(Files { ca: self.ca, identity: None }));
        let tls = tls.transpose().map_err(|error| invalid(error.to_string()))?;
        let malformed = || invalid("the token is empty, or is not one word of ASCII".into());
        let token = self.token.map(|token| token.ok_or_else(malformed)).transpose()?;
        let (address, dialer) = (secure.unwrap_or(&self.address), Dialer { tls, token });
        let (client, unsigned) = Client::dial(address, &dialer)?;

        // The kernel accepts connections for a frozen process too, so ask for an answer. Any status that
        // the server itself sent will do. Unsigned, so that a forgotten `tls_ca` gives no token away.
        let mut health = HealthClient::new(unsigned);
        let probe = health.check(HealthCheckRequest::default());
        let failure = match timeout(CONNECT_TIMEOUT, probe).await {
            Err(_) => Some(format!("no answer in {CONNECT_TIMEOUT:?}")),
            Ok(Ok(_)) => None,
            Ok(Err(status)) => transport_failure(&status).map(|cause| {
                let mut causes = successors(status.source(), |&error| error.source());
                match dialer.tls.is_some() || causes.any(|it| it.is::<ConnectError>()) {
                    true => cause,
                    false => format!("{cause}; if it uses TLS, give --tls-ca or https://"),
                }
            }),
        };
        let Some(cause) = failure else { return Ok(client) };
        Err(Error::new(ErrorKind::Unavailable, format!("cannot reach {address}: {cause}")))
    }
}

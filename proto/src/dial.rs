//! Channels to servers, with the TLS and the token that they ask for.

use std::{io, time::Duration};

use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::rustls;
use tonic::{
    Request, Status,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{self, Endpoint},
};
use tower::service_fn;

use crate::{CONNECTION_WINDOW, MAX_FRAME_BYTES, STREAM_WINDOW, Secret, network, tls::Tls};

/// A channel whose calls carry a token, if there is one.
pub type Channel = InterceptedService<transport::Channel, Bearer>;

/// Text that is not `HOST:PORT`.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an address of the form HOST:PORT")]
pub struct BadAddress(pub String);

/// Signs the calls that nobody has signed.
#[derive(Clone, Debug)]
pub struct Bearer(Option<Secret>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(token) = &self.0
            && !request.metadata().contains_key("authorization")
        {
            token.sign(&mut request);
        }
        Ok(request)
    }
}

/// Makes channels, which connect when they are used. The default one speaks plain HTTP/2 to anyone.
#[derive(Clone, Debug, Default)]
pub struct Dialer {
    /// Whom to trust, and perhaps a certificate to show.
    pub tls: Option<Tls>,
    /// What every call carries.
    pub token: Option<Secret>,
}

impl Dialer {
    /// A channel to the server at `HOST:PORT`. See [`endpoint`] for `patience`.
    pub fn dial(&self, address: &str, patience: Duration) -> Result<Channel, BadAddress> {
        Ok(self.sign(self.transport(address, patience)?))
    }

    /// Has a channel's calls carry the token.
    pub fn sign(&self, transport: transport::Channel) -> Channel {
        Channel::new(transport, Bearer(self.token.clone()))
    }

    /// A channel whose calls carry no token.
    pub fn transport(
        &self,
        address: &str,
        patience: Duration,
    ) -> Result<transport::Channel, BadAddress> {
        let endpoint = endpoint(address, patience)?;
        let Some(tls) = self.tls.clone() else { return Ok(network::dial(&endpoint)) };
        let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let address = address.to_owned();
        Ok(connecting(&endpoint, move || {
            let (connector, host, address) = (tls.connector(), host.clone(), address.clone());
            async move {
                let socket = TcpStream::connect(address).await?;
                socket.set_nodelay(true)?;
                let name = host.try_into().map_err(io::Error::other)?;
                connector.connect(name, socket).await.map_err(explain)
            }
        }))
    }

    /// A channel over the connections that `connect` makes, in place of TCP and TLS.
    pub fn dial_with<F, C>(
        &self,
        endpoint: &Endpoint,
        connect: impl Fn() -> F + Send + 'static,
    ) -> Channel
    where
        F: Future<Output = io::Result<C>> + Send + 'static,
        C: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        self.sign(connecting(endpoint, connect))
    }
}

fn explain(error: io::Error) -> io::Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(_)) => io::Error::other("it answers without TLS"),
        _ => error,
    }
}

fn connecting<F, C>(
    endpoint: &Endpoint,
    connect: impl Fn() -> F + Send + 'static,
) -> transport::Channel
where
    F: Future<Output = io::Result<C>> + Send + 'static,
    C: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    endpoint.connect_with_connector_lazy(service_fn(move |_| {
        let connection = connect();
        async { connection.await.map(TokioIo::new) }
    }))
}

/// How to dial the server at `HOST:PORT`. Connecting fails after `patience`, and so does a
/// connection whose pings go unanswered for that long.
pub fn endpoint(address: &str, patience: Duration) -> Result<Endpoint, BadAddress> {
    let endpoint = Endpoint::from_shared(format!("http://{address}")).ok().filter(|endpoint| {
        endpoint.uri().authority().is_some_and(|it| it == address && it.port().is_some())
    });
    Ok(endpoint
        .ok_or_else(|| BadAddress(address.into()))?
        .tcp_nodelay(true)
        .connect_timeout(patience)
        .http2_keep_alive_interval(Duration::from_secs(1))
        .keep_alive_timeout(patience)
        .max_frame_size(MAX_FRAME_BYTES)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW))
}

//! Where a server takes its connections from.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use futures_util::{StreamExt, future::ready, stream};
use socket2::{SockRef, TcpKeepalive};
use streamgrid_proto::{
    BadAddress, Channel, Dialer, STREAM_WINDOW, endpoint,
    network::{self, Task},
    tls::Tls,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, DuplexStream, duplex},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_rustls::server::TlsStream;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::{
    Error,
    server::{Connected, Router},
};

use crate::address::PATIENCE;

/// How long a client has for its TLS handshake, and how many may be at it.
const HANDSHAKE: Duration = Duration::from_secs(10);
const MAX_HANDSHAKES: usize = 4096;

/// After a restart, all agents dial at once. The system lowers this to its own limit.
const BACKLOG: i32 = 65_535;

/// For how long a client may do nothing while it is waited for.
pub(crate) const FROZEN: Duration = Duration::from_secs(70);

/// Where a request has come from. It is among the extensions of each one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    /// Absent if it is this very process.
    pub(crate) address: Option<IpAddr>,
    /// It is this process, or has shown a certificate from the grid's authority.
    pub(crate) is_certified: bool,
}

trait Connection: AsyncRead + AsyncWrite + Send + Unpin {
    fn origin(&self) -> Origin;
}

impl Connection for TcpStream {
    fn origin(&self) -> Origin {
        Origin { address: self.peer_addr().ok().map(|it| it.ip()), is_certified: false }
    }
}

impl Connection for TlsStream<TcpStream> {
    fn origin(&self) -> Origin {
        let (socket, session) = self.get_ref();
        Origin { is_certified: session.peer_certificates().is_some(), ..socket.origin() }
    }
}

impl Connection for DuplexStream {
    fn origin(&self) -> Origin {
        Origin { address: None, is_certified: true }
    }
}

impl Connected for Box<dyn Connection> {
    type ConnectInfo = Origin;

    fn connect_info(&self) -> Origin {
        self.origin()
    }
}

pub(crate) struct Listener {
    pub(crate) address: SocketAddr,
    /// Absent on a simulated network.
    socket: Option<TcpListener>,
    tls: Option<Tls>,
    pipes: (mpsc::Sender<DuplexStream>, mpsc::Receiver<DuplexStream>),
}

impl Listener {
    pub(crate) async fn bind(address: &str, tls: Option<Tls>) -> io::Result<Self> {
        let pipes = mpsc::channel(1);
        if network::installed().is_some() {
            let address = address.parse().map_err(io::Error::other)?;
            return Ok(Self { address, socket: None, tls, pipes });
        }
        let socket = TcpListener::bind(address).await?;
        SockRef::from(&socket).listen(BACKLOG)?;
        Ok(Self { address: socket.local_addr()?, socket: Some(socket), tls, pipes })
    }

    /// A channel from this process to itself. It needs no socket, and so no certificate for loopback.
    pub(crate) fn own_channel(&self, dialer: &Dialer) -> Result<Channel, BadAddress> {
        let pipes = self.pipes.0.clone();
        Ok(dialer.dial_with(&endpoint(&self.address.to_string(), PATIENCE)?, move || {
            let (pipes, (near, far)) = (pipes.clone(), duplex(STREAM_WINDOW as usize));
            async move { pipes.send(far).await.map(|()| near).map_err(io::Error::other) }
        }))
    }

    pub(crate) fn serve(self, router: Router, stop: Task<()>) -> Task<Result<(), Error>> {
        let Self { address, socket, tls, pipes: (_, pipes) } = self;
        let Some(socket) = socket else {
            let network = network::installed().expect("it was there when this was bound");
            return network.serve(address, router, stop);
        };
        let sockets = stream::unfold(socket, async |socket| Some((accept(&socket).await, socket)));
        let remote = match tls {
            None => sockets.map(boxed).boxed(),
            Some(tls) => sockets
                .map(move |socket| tokio::spawn(shake_hands(socket, tls.clone())))
                .buffer_unordered(MAX_HANDSHAKES)
                .filter_map(|outcome| ready(outcome.ok().flatten()))
                .boxed(),
        };
        let all = stream::select(remote, ReceiverStream::new(pipes).map(boxed));
        Box::pin(router.serve_with_incoming_shutdown(all.map(Ok::<_, io::Error>), stop))
    }
}

fn boxed(connection: impl Connection + 'static) -> Box<dyn Connection> {
    Box::new(connection)
}

async fn shake_hands(socket: TcpStream, tls: Tls) -> Option<Box<dyn Connection>> {
    let from = socket.peer_addr().ok()?;
    let outcome = timeout(HANDSHAKE, tls.acceptor()?.accept(socket)).await;
    let outcome = outcome.unwrap_or_else(|late| Err(late.into()));
    // The client is told why, and a scanner is not to fill the log.
    outcome.inspect_err(|error| tracing::debug!(%from, %error, "no handshake")).ok().map(boxed)
}

async fn accept(socket: &TcpListener) -> TcpStream {
    loop {
        match socket.accept().await {
            Ok((connection, _)) => {
                // It fails only if the client has gone, which the first read will show.
                _ = configure(&connection);
                return connection;
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            // Such as too many open files, which would fail again at once.
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

/// HTTP/1 has no pings, so it is left to TCP to drop a client that has vanished or stopped reading.
fn configure(connection: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(connection);
    socket.set_tcp_nodelay(true)?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(FROZEN))?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(FROZEN))
}

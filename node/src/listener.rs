//! Where a server takes its connections from.

use std::{io, net::SocketAddr};

use streamgrid_proto::network::{self, Task};
use tokio::net::TcpListener;
use tonic::transport::{
    Error,
    server::{Router, TcpIncoming},
};

pub(crate) struct Listener {
    pub(crate) address: SocketAddr,
    /// Absent on a simulated network.
    socket: Option<TcpListener>,
}

impl Listener {
    pub(crate) async fn bind(address: &str) -> io::Result<Self> {
        if network::installed().is_some() {
            return Ok(Self { address: address.parse().map_err(io::Error::other)?, socket: None });
        }
        let socket = TcpListener::bind(address).await?;
        Ok(Self { address: socket.local_addr()?, socket: Some(socket) })
    }

    pub(crate) fn serve(self, router: Router, stop: Task<()>) -> Task<Result<(), Error>> {
        let Some(socket) = self.socket else {
            let network = network::installed().expect("it was there when this was bound");
            return network.serve(self.address, router, stop);
        };
        // `Server::tcp_nodelay` has no effect on a listener that is handed in.
        let incoming = TcpIncoming::from(socket).with_nodelay(Some(true));
        Box::pin(router.serve_with_incoming_shutdown(incoming, stop))
    }
}

//! The simulated network as tonic sees it.

use std::{
    future::poll_fn,
    io::{self, ErrorKind, Read},
    net::SocketAddr,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::Stream;
use hyper_util::rt::TokioIo;
use streamgrid_proto::network::{self, Task};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tonic::transport::{
    Channel, Endpoint, Error,
    server::{Connected, Router},
};

use super::{Backlog, End, EndId, Network, Packet};
use crate::process::{self, Machine, STEP};

/// Only the port counts, and it is the machine's number.
pub(crate) fn address(machine: Machine) -> String {
    format!("127.0.0.1:{machine}")
}

impl network::Network for Network {
    fn dial(&self, endpoint: &Endpoint) -> Channel {
        let (network, to) = (self.clone(), endpoint.uri().port_u16().unwrap().into());
        let connector = tower::service_fn(move |_| Socket::connect(network.clone(), to));
        endpoint.connect_with_connector_lazy(connector)
    }

    fn serve(&self, at: SocketAddr, router: Router, stop: Task<()>) -> Task<Result<(), Error>> {
        let listener = Listener { network: self.clone(), machine: at.port().into() };
        self.0.lock().listeners.insert(listener.machine, Backlog::default());
        // Tonic chooses at random between the signal and a packet, so they must not come together.
        let stop = async {
            stop.await;
            process::sleep(STEP - process::now() % STEP + STEP / 2).await;
        };
        Box::pin(router.serve_with_incoming_shutdown(listener, stop))
    }
}

struct Listener {
    network: Network,
    machine: Machine,
}

impl Stream for Listener {
    type Item = io::Result<Socket>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let mut wires = self.network.0.lock();
        let backlog = wires.listeners.get_mut(&self.machine).unwrap();
        backlog.waker = Some(context.waker().clone());
        let Some(id) = backlog.waiting.pop_front() else { return Poll::Pending };
        Poll::Ready(Some(Ok(Socket { network: self.network.clone(), end: (id, 1) })))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut wires = self.network.0.lock();
        let backlog = wires.listeners.remove(&self.machine).unwrap();
        backlog.waiting.into_iter().for_each(|id| wires.release((id, 1)));
    }
}

struct Socket {
    network: Network,
    end: EndId,
}

impl Socket {
    async fn connect(network: Network, to: Machine) -> io::Result<TokioIo<Self>> {
        let end = {
            let mut wires = network.0.lock();
            wires.last_connection += 1;
            let id = wires.last_connection;
            let client = End { machine: process::machine(), held: true, ..End::default() };
            wires.connections.insert(id, [client, End { machine: to, ..End::default() }]);
            wires.send((id, 0), Packet::Open);
            (id, 0)
        };
        let socket = Self { network, end };
        let answer = |end: &mut End| match (end.accepted, end.reset) {
            (true, _) => Some(Ok(())),
            (_, true) => Some(Err(io::Error::from(ErrorKind::ConnectionRefused))),
            _ => None,
        };
        poll_fn(|context| socket.poll(context, answer)).await?;
        Ok(TokioIo::new(socket))
    }

    fn poll<T>(&self, context: &Context<'_>, look: impl FnOnce(&mut End) -> Option<T>) -> Poll<T> {
        let mut wires = self.network.0.lock();
        let end = wires.end(self.end);
        let Some(found) = look(end) else {
            end.waker = Some(context.waker().clone());
            return Poll::Pending;
        };
        Poll::Ready(found)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.poll(context, |end| {
            if end.received.is_empty() && end.reset {
                return Some(Err(ErrorKind::ConnectionReset.into()));
            }
            let length = end.received.make_contiguous().len().min(buffer.remaining());
            let read = end.received.read(buffer.initialize_unfilled_to(length));
            (length > 0 || end.closed).then(|| read.map(|length| buffer.advance(length)))
        })
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut wires = self.network.0.lock();
        if wires.end(self.end).reset {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        wires.send(self.end, Packet::Data(bytes.into()));
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.network.0.lock().send(self.end, Packet::Close);
        Poll::Ready(Ok(()))
    }
}

impl Connected for Socket {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.network.0.lock().release(self.end);
    }
}

//! Lets a simulation put a network of its own in place of TCP, for one thread.

use std::{cell::RefCell, net::SocketAddr, pin::Pin, rc::Rc};

use tonic::transport::{Channel, Endpoint, Error, server::Router};

/// A future that can be spawned.
pub type Task<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Carries connections.
pub trait Network {
    /// A channel that connects when it is used.
    fn dial(&self, endpoint: &Endpoint) -> Channel;

    /// Serves the connections to `address` until `stop`.
    fn serve(&self, address: SocketAddr, router: Router, stop: Task<()>)
    -> Task<Result<(), Error>>;
}

thread_local! {
    static NETWORK: RefCell<Option<Rc<dyn Network>>> = const { RefCell::new(None) };
}

/// Has the servers and clients of the current thread use `network`.
pub fn install(network: Rc<dyn Network>) {
    NETWORK.set(Some(network));
}

/// The network of the current thread, unless that is TCP.
pub fn installed() -> Option<Rc<dyn Network>> {
    NETWORK.with_borrow(Clone::clone)
}

/// A channel that connects when it is used.
pub fn dial(endpoint: &Endpoint) -> Channel {
    installed().map_or_else(|| endpoint.connect_lazy(), |network| network.dial(endpoint))
}

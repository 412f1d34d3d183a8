//! The addresses that a server listens on, advertises and dials.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use tonic::transport::{Channel, Uri};

use crate::StartError;

/// How long a peer may take to accept a connection or answer a ping.
const PATIENCE: Duration = Duration::from_secs(3);

/// A channel to the server at `HOST:PORT`, which connects when it is used.
pub(crate) fn channel(address: &str) -> Result<Channel, StartError> {
    let invalid = || StartError::Address(address.to_owned());
    let endpoint = streamgrid_proto::endpoint(address, PATIENCE).map_err(|_| invalid())?;
    let uri: &Uri = endpoint.uri();
    if uri.port().is_none() || uri.path() != "/" {
        return Err(invalid());
    }
    Ok(streamgrid_proto::network::dial(&endpoint))
}

/// The address that other nodes are to dial.
pub(crate) fn advertised(
    advertise: Option<String>,
    listening: SocketAddr,
) -> Result<String, StartError> {
    let address = advertise.unwrap_or_else(|| listening.to_string());
    channel(&address)?;
    match address.parse::<SocketAddr>() {
        Ok(socket) if socket.ip().is_unspecified() || socket.port() == 0 => {
            Err(StartError::Wildcard(address))
        }
        _ => Ok(address),
    }
}

/// How a process reaches its own listener.
pub(crate) fn own(mut listening: SocketAddr) -> String {
    match listening.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => listening.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => listening.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    listening.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_an_address_that_can_be_dialled_is_advertised() {
        let advertise = |given: Option<&str>, listening: &str| {
            advertised(given.map(String::from), listening.parse().unwrap())
        };
        assert_eq!(advertise(None, "127.0.0.1:1").unwrap(), "127.0.0.1:1");
        assert_eq!(advertise(Some("localhost:2"), "0.0.0.0:1").unwrap(), "localhost:2");
        assert!(matches!(advertise(None, "0.0.0.0:1"), Err(StartError::Wildcard(_))));
        assert!(matches!(advertise(Some("[::]:1"), "127.0.0.1:1"), Err(StartError::Wildcard(_))));
        for address in ["localhost", "http://localhost:1", "a b:1", ""] {
            assert!(
                matches!(advertise(Some(address), "127.0.0.1:1"), Err(StartError::Address(_))),
                "{address}"
            );
        }
    }
}

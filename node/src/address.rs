//! The addresses that a server advertises.

use std::{net::SocketAddr, time::Duration};

use streamgrid_proto::endpoint;

use crate::StartError;

/// How long a peer may take to accept a connection or answer a ping.
pub(crate) const PATIENCE: Duration = Duration::from_secs(3);

/// The address that other nodes are to dial.
pub(crate) fn advertised(
    advertise: Option<String>,
    listening: SocketAddr,
) -> Result<String, StartError> {
    // A port that is yet to be picked will be one by the time that it is dialled.
    let is_given = advertise.is_some();
    let address = advertise.unwrap_or_else(|| listening.to_string());
    endpoint(&address, PATIENCE)?;
    match address.parse::<SocketAddr>() {
        Ok(socket) if socket.ip().is_unspecified() || (is_given && socket.port() == 0) => {
            Err(StartError::Wildcard(address))
        }
        _ => Ok(address),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_that_can_be_dialled_is_advertised() {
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

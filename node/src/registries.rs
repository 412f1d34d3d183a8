//! The registry, as this node reaches it.

use std::sync::atomic::{AtomicUsize, Ordering};

use streamgrid_proto::{
    Channel, Dialer, MAX_PEER_BYTES, peer::registry_service_client::RegistryServiceClient,
    transport_failure, v1::admin_service_client::AdminServiceClient,
};
use tonic::Status;

use crate::{StartError, address::PATIENCE};

/// The addresses at which the registry may be. One is in use at a time.
#[derive(Debug)]
pub(crate) struct Registries {
    all: Vec<(String, Channel)>,
    current: AtomicUsize,
}

impl Registries {
    pub(crate) fn new(addresses: &[String], dialer: &Dialer) -> Result<Self, StartError> {
        let all =
            addresses.iter().map(|address| Ok((address.clone(), dialer.dial(address, PATIENCE)?)));
        let all = all.collect::<Result<Vec<_>, StartError>>()?;
        if all.is_empty() {
            return Err(StartError::Address(String::new()));
        }
        Ok(Self { all, current: AtomicUsize::new(0) })
    }

    /// The one in this very process.
    pub(crate) fn own(address: String, channel: Channel) -> Self {
        Self { all: vec![(address, channel)], current: AtomicUsize::new(0) }
    }

    pub(crate) fn try_next(&self) {
        self.current.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn client(&self) -> RegistryServiceClient<Channel> {
        RegistryServiceClient::new(self.current().1.clone())
            .max_decoding_message_size(MAX_PEER_BYTES)
    }

    pub(crate) fn admin(&self) -> AdminServiceClient<Channel> {
        AdminServiceClient::new(self.current().1.clone()).max_decoding_message_size(MAX_PEER_BYTES)
    }

    /// The registry's own refusals pass as they are; a failure to reach it names it.
    pub(crate) fn explain(&self, status: Status) -> Status {
        match transport_failure(&status) {
            Some(cause) => self.unreachable(&cause),
            None => Status::new(status.code(), status.message()),
        }
    }

    pub(crate) fn unreachable(&self, cause: &str) -> Status {
        Status::unavailable(format!("cannot reach the registry at {}: {cause}", self.current().0))
    }

    fn current(&self) -> &(String, Channel) {
        &self.all[self.current.load(Ordering::Relaxed) % self.all.len()]
    }
}

//! Whether this registry is the one that decides.

use tonic::Status;

use super::Registry;
use crate::error::Error;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Role {
    Leading,
    Stopped,
}

impl Role {
    pub(super) fn check(&self) -> Result<(), Error> {
        match self {
            Self::Leading => Ok(()),
            Self::Stopped => Err(Error::Stopping),
        }
    }
}

impl Registry {
    /// Fails with `UNAVAILABLE`, and says why, unless this is the registry that decides.
    pub fn check_leading(&self) -> Result<(), Status> {
        Ok(self.role.borrow().check()?)
    }

    /// Waits until this is the registry that decides.
    pub async fn leading(&self) {
        _ = self.role.subscribe().wait_for(|role| role.check().is_ok()).await;
    }
}

//! Whether this registry is the one that decides.

use parking_lot::MutexGuard;
use tonic::Status;

use super::Registry;
#[cfg(feature = "etcd")]
use crate::store::etcd::Term;
use crate::{catalog::Catalog, error::Error};

#[derive(Debug)]
pub(super) enum Role {
    /// No other has its store.
    Sole,
    /// It leads until the term ends, which it may have done unnoticed.
    #[cfg(feature = "etcd")]
    Elected(Term),
    /// The registry of this name leads.
    #[cfg(feature = "etcd")]
    Following(String),
    /// It knows of no leader, for this reason.
    #[cfg(feature = "etcd")]
    Standby(String),
    Stopped,
}

impl Role {
    pub(super) fn check(&self) -> Result<(), Error> {
        match self {
            Self::Sole => Ok(()),
            #[cfg(feature = "etcd")]
            Self::Elected(term) => term.check().map_err(Error::Standby),
            #[cfg(feature = "etcd")]
            Self::Following(leader) => {
                Err(Error::Standby(format!("the registry at {leader} leads")))
            }
            #[cfg(feature = "etcd")]
            Self::Standby(why) => Err(Error::Standby(why.clone())),
            Self::Stopped => Err(Error::Stopping),
        }
    }
}

impl Registry {
    /// Fails with `UNAVAILABLE`, and says why, unless this is the registry that decides.
    pub fn check_leading(&self) -> Result<(), Status> {
        Ok(self.role.borrow().check()?)
    }

    /// The same, but it is enough to be following the one that does, and so to be fit to take over.
    pub fn check_ready(&self) -> Result<(), Status> {
        match &*self.role.borrow() {
            #[cfg(feature = "etcd")]
            Role::Following(_) => Ok(()),
            role => Ok(role.check()?),
        }
    }

    /// Waits until this is the registry that decides.
    pub async fn leading(&self) {
        _ = self.role.subscribe().wait_for(|role| role.check().is_ok()).await;
    }

    /// Waits until this is not the registry that decides.
    pub async fn not_leading(&self) {
        _ = self.role.subscribe().wait_for(|role| role.check().is_err()).await;
    }

    /// The catalog, if it is the leader's. A standby's has only the tokens, and would deny all else.
    pub(super) fn led_catalog(&self) -> Result<MutexGuard<'_, Catalog>, Error> {
        let catalog = self.catalog.lock();
        self.role.borrow().check()?;
        Ok(catalog)
    }
}

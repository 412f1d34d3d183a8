//! The catalog in etcd, shared by several registries of which one leads.
//!
//! A [`Candidate`] wins a [`Term`], during which an [`EtcdStore`] writes. Whom etcd takes for the
//! leader is decided by a lease, but nothing that is stored depends on a clock: every transaction
//! is [fenced](write).

mod election;
mod layout;
mod members;
mod read;
mod term;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod write;

use std::{io, sync::Arc};

use tokio::runtime::{Handle, RuntimeFlavor};

use crate::EtcdConfig;
pub(crate) use election::Candidate;
use layout::Layout;
use members::Members;
pub(crate) use term::Term;
pub(crate) use write::EtcdStore;

/// One grid's keys in one cluster.
#[derive(Clone, Debug)]
pub(crate) struct Etcd {
    members: Arc<Members>,
    layout: Layout,
}

impl Etcd {
    /// It connects when it is used.
    pub(crate) fn new(config: &EtcdConfig) -> io::Result<Self> {
        // A write blocks its thread, while others have to drive the connection.
        if !Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread)
        {
            return Err(io::Error::other("a catalog in etcd needs a multi-thread runtime"));
        }
        Ok(Self {
            members: Arc::new(Members::new(config.clone())),
            layout: Layout::new(config.prefix()),
        })
    }
}

//! Where a catalog is kept, and how it is copied from one such place to another.

mod config;

use std::{io, path::Path};

#[cfg(feature = "etcd")]
use crate::store::etcd::{Candidate, Etcd, EtcdStore};
use crate::{
    export::{Export, Exporter},
    store::{FileStore, Store},
};
pub use config::EtcdConfig;
#[cfg(not(feature = "etcd"))]
pub(crate) use config::no_etcd;

/// A place that holds a catalog, or is to.
#[derive(Clone, Copy, Debug)]
pub enum Storage<'a> {
    /// A file that no registry has open.
    File(&'a Path),
    /// A prefix in etcd.
    Etcd(&'a EtcdConfig),
}

impl Storage<'_> {
    /// A copy of the catalog as it was at one moment. Registries may be using etcd meanwhile.
    pub async fn export(self) -> io::Result<Vec<u8>> {
        let missing = || io::Error::new(io::ErrorKind::NotFound, "there is no catalog");
        match self {
            Self::File(path) if !path.try_exists()? => Err(missing()),
            Self::File(path) => Exporter::copy(&mut FileStore::open(path)?),
            #[cfg(feature = "etcd")]
            Self::Etcd(config) => {
                let etcd = Etcd::new(config)?;
                if !etcd.state().await?.exists {
                    return Err(missing());
                }
                let mut exporter = Exporter::new();
                let records = etcd.read_all().await?.records;
                records.into_iter().for_each(|(key, value)| exporter.add(&key, &value));
                Ok(exporter.finish())
            }
            #[cfg(not(feature = "etcd"))]
            Self::Etcd(_) => Err(no_etcd()),
        }
    }

    /// Stores all of an export or none of it. The place must be empty, and no
    /// registry may be using it.
    pub async fn import(self, export: &Export) -> io::Result<()> {
        match self {
            Self::File(path) => fill(&mut FileStore::open(path)?, export),
            #[cfg(feature = "etcd")]
            Self::Etcd(config) => fill_etcd(Etcd::new(config)?, export).await,
            #[cfg(not(feature = "etcd"))]
            Self::Etcd(_) => Err(no_etcd()),
        }
    }
}

/// It leads for as long as it writes, which keeps registries out.
#[cfg(feature = "etcd")]
async fn fill_etcd(etcd: Etcd, export: &Export) -> io::Result<()> {
    let in_use = |user: &str| {
        let message = format!("it is in use by {user}; stop every registry first");
        io::Error::new(io::ErrorKind::ResourceBusy, message)
    };
    if let Some(leader) = etcd.state().await?.leader {
        return Err(in_use(&format!("the registry at {}", leader.name)));
    }
    let mut candidate = Candidate::new(etcd.clone(), "`streamgrid catalog import`".into());
    let term = candidate.claim().await?.ok_or_else(|| in_use("a registry"))?;
    let mut keeper = tokio::task::JoinSet::new();
    keeper.spawn(term.clone().keep(etcd.clone()));
    let outcome = fill(&mut EtcdStore::new(etcd, term), export);
    drop(keeper);
    // Failing that, the lease runs out.
    _ = candidate.resign().await;
    outcome
}

fn fill(store: &mut dyn Store, export: &Export) -> io::Result<()> {
    // A registry that has started and done nothing else leaves its marks, which the export's replace.
    let mut records = 0;
    store.load(&mut |_, _| {
        records += 1;
        Ok(())
    })?;
    if records > 1 {
        let message = "it already holds a catalog, and an import needs an empty place";
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, message));
    }
    store.write(export.writes())
}

//! Serves the catalog over gRPC.

mod admin;
mod commit;
mod errands;
mod nodes;
mod role;
#[cfg(feature = "etcd")]
mod terms;
#[cfg(test)]
mod tests;

use std::{convert::Infallible, io, path::Path, sync::Arc, time::Duration};

use parking_lot::Mutex;
use streamgrid_stream::blocking;
use tokio::{
    sync::{Notify, RwLock, watch},
    time::{MissedTickBehavior, interval, timeout},
};
use tonic::Status;

use crate::{
    EtcdConfig,
    catalog::{Catalog, Census, TICK},
    export::Exporter,
    store::{FileStore, MemoryStore, Store, damaged},
};
use commit::Writer;
use errands::Errands;
use role::Role;

/// The registry. It implements `AdminService` and `RegistryService`; clones share one catalog.
#[derive(Clone, Debug)]
pub struct Registry {
    /// Never held while the disk is waited for.
    catalog: Arc<Mutex<Catalog>>,
    /// Held alone from a decision until it is applied, and shared while a revision is given out. Only a
    /// task that is always polled may wait for it, since those behind it wait too.
    gate: Arc<RwLock<()>>,
    writer: Arc<Mutex<Writer>>,
    errands: Arc<Errands>,
    role: watch::Sender<Role>,
    #[cfg(feature = "etcd")]
    seat: Option<Arc<terms::Seat>>,
    changed: Arc<Notify>,
    hurry: Arc<Notify>,
}

/// An empty registry that keeps its catalog in memory.
impl Default for Registry {
    fn default() -> Self {
        Self::start(Catalog::default(), Box::new(MemoryStore::default()))
    }
}

impl Registry {
    /// A registry whose catalog is kept in this file, or else in memory. The file is created if it is
    /// missing, and stays open until [`run`](Self::run) ends.
    pub fn open(path: Option<&Path>) -> io::Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        FileStore::open(path).and_then(|store| Self::load(Box::new(store))).map_err(|error| {
            let path = path.display();
            let message = match error.kind() {
                io::ErrorKind::InvalidData => format!(
                    "the catalog {path} is damaged ({error}); \
                     restore a copy of it, or remove it to start with no tables"
                ),
                _ => format!("cannot open the catalog {path}: {error}"),
            };
            io::Error::new(error.kind(), message)
        })
    }

    /// One of several registries that share a catalog in etcd, to which it is known by `name`. It is on
    /// standby until [`run`](Self::run) wins it an election. Fails in a build without the feature `etcd`.
    #[cfg_attr(not(feature = "etcd"), expect(unused_variables))]
    pub fn replicated(config: &EtcdConfig, name: String) -> io::Result<Self> {
        #[cfg(not(feature = "etcd"))]
        return Err(crate::storage::no_etcd());
        #[cfg(feature = "etcd")]
        Self::seated(config, name)
    }

    fn load(mut store: Box<dyn Store>) -> io::Result<Self> {
        Ok(Self::start(load(&mut *store)?, store))
    }

    fn start(mut catalog: Catalog, mut store: Box<dyn Store>) -> Self {
        catalog.start(streamgrid_stream::now());
        // Only a later start whose clock has gone back needs this, so a full disk need not stop this one.
        if let Err(error) = store.write(&catalog.draft().writes()) {
            tracing::warn!(%error, "cannot write the catalog");
        }
        Self::new(catalog, Writer::new(store), Role::Sole)
    }

    fn new(catalog: Catalog, writer: Writer, role: Role) -> Self {
        Self {
            catalog: Arc::new(Mutex::new(catalog)),
            gate: Arc::default(),
            writer: Arc::new(Mutex::new(writer)),
            errands: Arc::default(),
            role: watch::Sender::new(role),
            #[cfg(feature = "etcd")]
            seat: None,
            changed: Arc::default(),
            hurry: Arc::default(),
        }
    }

    /// Keeps the leases until `stop` is ready or it is dropped, and then ends the nodes' sessions.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Running(registry) = &Running(self);
        #[cfg(feature = "etcd")]
        if let Some(seat) = &registry.seat {
            return registry.serve_terms(seat, stop).await;
        }
        tokio::select! {
            biased;
            () = stop => {}
            _ = registry.keep_house() => {}
        }
    }

    async fn keep_house(&self) -> Infallible {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                _ = ticks.tick() => self.note(Catalog::tick),
                () = self.hurry.notified() => {}
            }
            self.turn().await.keep_house();
        }
    }

    /// A copy of the catalog as it is stored, which [`Export::decode`](crate::Export::decode) reads. Changes
    /// wait until it is made.
    pub fn export(&self) -> Result<Vec<u8>, Status> {
        self.check_leading()?;
        blocking(|| {
            Exporter::copy(self.writer.lock().store()?).map_err(|error| {
                Status::unavailable(format!("the registry cannot read its catalog: {error}"))
            })
        })
    }

    /// The size of the grid.
    pub fn census(&self) -> Census {
        self.catalog.lock().census()
    }

    /// Changes what is not stored.
    fn note<T>(&self, change: impl FnOnce(&mut Catalog) -> T) -> T {
        let mut catalog = self.catalog.lock();
        let result = change(&mut catalog);
        if catalog.take_hurry() {
            self.hurry.notify_one();
        }
        drop(catalog);
        self.changed.notify_waiters();
        result
    }

    /// What `check` finds in the catalog, as soon as it finds anything within `patience`. Nothing,
    /// once the registry no longer leads.
    async fn wait_for<T>(
        &self,
        patience: Duration,
        check: impl Fn(&Catalog) -> Option<T>,
    ) -> Option<T> {
        let found = async {
            loop {
                let changed = self.changed.notified();
                if let Some(found) = check(&*self.led_catalog().ok()?) {
                    return Some(found);
                }
                changed.await;
            }
        };
        timeout(patience, found).await.ok()?
    }
}

/// The catalog that a store holds, which has yet to be started.
fn load(store: &mut dyn Store) -> io::Result<Catalog> {
    let mut catalog = Catalog::default();
    store.load(&mut |_, value| catalog.load(value).map_err(damaged))?;
    Ok(catalog)
}

/// Stops the registry when it is dropped, though connections may still hold clones of it.
struct Running(Registry);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.role.send_replace(Role::Stopped);
        *self.0.writer.lock() = Writer::default();
        self.0.note(Catalog::detach_all);
    }
}

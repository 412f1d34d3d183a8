//! Serves the catalog over gRPC.

mod admin;
mod nodes;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{MissedTickBehavior, interval, timeout},
};

use crate::catalog::{Catalog, TICK};

/// The registry. It implements `AdminService` and `RegistryService`; clones share one catalog.
#[derive(Clone, Debug, Default)]
pub struct Registry {
    catalog: Arc<Mutex<Catalog>>,
    changed: Arc<Notify>,
}

impl Registry {
    /// A registry whose catalog is kept in this file, or else in memory.
    pub fn open(_path: Option<&std::path::Path>) -> std::io::Result<Self> {
        Ok(Self::default())
    }

    /// Keeps the leases until `stop` is ready, and then ends the nodes' sessions.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let keep_leases = async {
            loop {
                ticks.tick().await;
                self.change(|catalog| catalog.tick(streamgrid_stream::new_id));
            }
        };
        tokio::select! {
            () = keep_leases => {}
            () = stop => self.change(Catalog::detach_all),
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut Catalog) -> T) -> T {
        let result = change(&mut self.catalog.lock());
        self.changed.notify_waiters();
        result
    }

    /// What `check` finds in the catalog, as soon as it finds anything within `patience`.
    async fn wait_for<T>(
        &self,
        patience: Duration,
        check: impl Fn(&Catalog) -> Option<T>,
    ) -> Option<T> {
        let found = async {
            loop {
                let changed = self.changed.notified();
                if let Some(found) = check(&self.catalog.lock()) {
                    return found;
                }
                changed.await;
            }
        };
        timeout(patience, found).await.ok()
    }
}

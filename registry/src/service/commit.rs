//! Changes that are stored before they take effect.

use std::{io, sync::Arc, time::Duration};

use tokio::{sync::RwLockWriteGuard, time::Instant};

use super::Registry;
use crate::{
    catalog::{Catalog, Draft},
    error::Error,
    store::Store,
};

/// For how long changes are refused untried after a failed write, at the least.
const REST: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct Writer {
    /// Absent once the registry has stopped.
    store: Option<Box<dyn Store>>,
    /// The last write failed, and the next is not tried before then.
    failure: Option<(Arc<io::Error>, Instant)>,
}

impl Writer {
    pub(super) fn new(store: Box<dyn Store>) -> Self {
        Self { store: Some(store), failure: None }
    }

    pub(super) fn close(&mut self) {
        self.store = None;
    }

    fn write(&mut self, draft: &Draft) -> Result<(), Error> {
        let store = self.store.as_mut().ok_or(Error::Stopping)?;
        let began = Instant::now();
        match &self.failure {
            _ if draft.is_empty() => return Ok(()),
            Some((error, until)) if began < *until => return Err(Error::Store(error.clone())),
            _ => {}
        }
        let Err(error) = store.write(&draft.writes()).map_err(Arc::new) else {
            if self.failure.take().is_some() {
                tracing::info!("the catalog can be written again");
            }
            return Ok(());
        };
        if self.failure.is_none() {
            tracing::error!(%error, "cannot write the catalog; changes are refused");
        }
        // A failure costs a check of the whole file, and nodes get no updates meanwhile.
        self.failure = Some((error.clone(), Instant::now() + REST.max(began.elapsed() * 10)));
        Err(Error::Store(error))
    }
}

/// The sole right to change what is stored.
pub(super) struct Turn<'a> {
    registry: &'a Registry,
    _gate: RwLockWriteGuard<'a, ()>,
}

impl Registry {
    pub(super) async fn turn(&self) -> Turn<'_> {
        Turn { registry: self, _gate: self.gate.write().await }
    }
}

impl Turn<'_> {
    /// Decides, stores and applies a change, or else changes nothing. It never yields, so a caller that
    /// hangs up cannot leave it half done.
    pub(super) fn commit<T>(
        &self,
        decide: impl FnOnce(&Catalog, &mut Draft) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let catalog = self.registry.catalog.lock();
        let mut draft = catalog.draft();
        let decision = decide(&catalog, &mut draft)?;
        drop(catalog);
        self.registry.writer.lock().write(&draft)?;
        if !draft.is_empty() {
            self.registry.note(|catalog| catalog.apply(draft));
        }
        Ok(decision)
    }

    /// What cannot be stored now is decided again at the next tick.
    pub(super) fn keep_house(&self) {
        _ = self.commit(|catalog, draft| {
            catalog.keep_house(streamgrid_stream::new_id, draft);
            Ok(())
        });
    }
}

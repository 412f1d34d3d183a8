//! Changes that are stored before they take effect.

use std::{io, sync::Arc, time::Duration};

use streamgrid_stream::blocking;
use tokio::{sync::RwLockWriteGuard, time::Instant};

use super::Registry;
use crate::{
    catalog::{Catalog, Draft},
    error::Error,
    store::{InDoubt, Store},
};

/// For how long changes are refused untried after a failed write, at the least.
const REST: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub(super) struct Writer {
    /// Absent on standby, and once the registry has stopped.
    store: Option<Box<dyn Store>>,
    /// The last write failed, and the next is not tried before then.
    failure: Option<(Arc<io::Error>, Instant)>,
}

impl Writer {
    pub(super) fn new(store: Box<dyn Store>) -> Self {
        Self { store: Some(store), failure: None }
    }

    pub(super) fn store(&mut self) -> Result<&mut (dyn Store + 'static), Error> {
        self.store.as_deref_mut().ok_or(Error::Stopping)
    }

    fn write(&mut self, draft: &Draft) -> Result<(), Error> {
        let began = Instant::now();
        if let Some((error, _)) = self.failure.as_ref().filter(|(_, until)| began < *until) {
            return Err(Error::Store(error.clone()));
        }
        let error = match self.store()?.write(&draft.writes()) {
            Ok(()) => {
                if self.failure.take().is_some() {
                    tracing::info!("the catalog can be written again");
                }
                return Ok(());
            }
            Err(error) if InDoubt::is(&error) => return Err(Error::InDoubt(error)),
            Err(error) => Arc::new(error),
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
        let catalog = self.registry.led_catalog()?;
        let mut draft = catalog.draft();
        let decision = decide(&catalog, &mut draft)?;
        drop(catalog);
        if !draft.is_empty() {
            // An export may have the store.
            blocking(|| self.registry.writer.lock()).write(&draft)?;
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

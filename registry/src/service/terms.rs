//! A registry that shares its catalog with others: it stands by, leads for a term, and stands by again.

use std::{convert::Infallible, io, mem, sync::Arc, time::Duration};

use streamgrid_model::Timestamp;
use streamgrid_stream::{blocking, now};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{Registry, commit::Writer, load, role::Role};
use crate::{
    EtcdConfig,
    catalog::Catalog,
    store::{
        Store, damaged,
        etcd::{Candidate, Etcd, EtcdStore, Term},
    },
};

/// Between attempts while etcd is out of reach.
const RETRY: Duration = Duration::from_millis(200);

/// After a term in which it could not take over. Another registry, such as a newer one, may do better.
const ABSTENTION: Duration = Duration::from_secs(2);

/// How long a stopping registry tries to resign. Failing that, its lease runs out.
const RESIGNING: Duration = Duration::from_millis(800);

/// More revisions, as nanoseconds, than a leader gives out between two writes.
const UNRECORDED: Duration = Duration::from_secs(5);

/// A registry's place among those that share a catalog.
#[derive(Debug)]
pub(super) struct Seat {
    etcd: Etcd,
    /// What the others call it.
    name: String,
}

/// Ends a term when it is dropped, which lets go of any thread that waits for etcd.
struct Tenure(Term);

impl Drop for Tenure {
    fn drop(&mut self) {
        self.0.end("it is stopping");
    }
}

impl Registry {
    pub(super) fn seated(config: &EtcdConfig, name: String) -> io::Result<Self> {
        let seat = Some(Arc::new(Seat { etcd: Etcd::new(config)?, name }));
        let role = Role::Standby("it has yet to hear from etcd".into());
        Ok(Self { seat, ..Self::new(Catalog::default(), Writer::default(), role) })
    }

    pub(super) async fn serve_terms(&self, seat: &Seat, stop: impl Future<Output = ()>) {
        let mut candidate = Candidate::new(seat.etcd.clone(), seat.name.clone());
        tokio::select! {
            biased;
            () = stop => {}
            _ = self.alternate(&seat.etcd, &mut candidate) => {}
        }
        self.note(Catalog::detach_all);
        _ = timeout(RESIGNING, candidate.resign()).await;
    }

    async fn alternate(&self, etcd: &Etcd, candidate: &mut Candidate) -> Infallible {
        loop {
            let mut tokens = None;
            let term = loop {
                match self.follow(etcd, candidate, &mut tokens).await {
                    Ok(Some(term)) => break term,
                    Ok(None) => {}
                    Err(error) => {
                        if self.stand_by(error.to_string()) {
                            tracing::warn!("on standby: {error}");
                        }
                        sleep(RETRY).await;
                    }
                }
            };
            if !self.lead(etcd, term).await {
                _ = candidate.resign().await;
                sleep(ABSTENTION).await;
            }
        }
    }

    /// Reads who leads, and acts on it. `tokens` tells which of them the catalog has.
    async fn follow(
        &self,
        etcd: &Etcd,
        candidate: &mut Candidate,
        tokens: &mut Option<i64>,
    ) -> io::Result<Option<Term>> {
        let state = etcd.state().await?;
        if *tokens != Some(state.tokens) {
            let mut catalog = Catalog::default();
            for value in etcd.read_tokens().await?.records.values() {
                catalog.load(value).map_err(damaged)?;
            }
            self.install(catalog, Writer::default()).await;
            *tokens = Some(state.tokens);
        }
        match state.leader.as_ref().filter(|leader| !candidate.was(leader)) {
            None => candidate.claim().await,
            Some(leader) => {
                let is_known =
                    matches!(&*self.role.borrow(), Role::Following(it) if *it == leader.name);
                if !is_known && self.assume(Role::Following(leader.name.clone())) {
                    tracing::info!(leader = leader.name, "on standby");
                }
                candidate.await_change(&state).await.map(|()| None)
            }
        }
    }

    /// Serves a term to its end. Says whether it got to take over.
    async fn lead(&self, etcd: &Etcd, term: Term) -> bool {
        let _tenure = Tenure(term.clone());
        self.stand_by("it has been elected, and is loading the catalog".into());
        // Tasks of their own, since the second blocks whenever it writes.
        let mut tasks = JoinSet::new();
        tasks.spawn(term.clone().keep(etcd.clone()));
        let store = EtcdStore::new(etcd.clone(), term.clone());
        let (registry, its_term) = (self.clone(), term.clone());
        tasks.spawn(async move {
            match registry.take_over(store, its_term.clone()).await {
                Ok(()) => _ = registry.keep_house().await,
                Err(error) => its_term.end(format!("it cannot take over the catalog: {error}")),
            }
        });

        let why = term.ended().await;
        self.note(Catalog::detach_all);
        tasks.shutdown().await;
        tracing::warn!("no longer leading: {why}");
        let has_led = matches!(*self.role.borrow(), Role::Elected(_));
        self.stand_by(why);
        has_led
    }

    async fn take_over(&self, mut store: EtcdStore, term: Term) -> io::Result<()> {
        let mut catalog = load(&mut store)?;
        // The last leader's clock may be ahead of this one, by any amount.
        let recorded = Timestamp::from_nanos(catalog.revision().cast_signed());
        blocking(|| catalog.start(now().max(recorded.saturating_add(UNRECORDED))));
        // The next leader has to know where this one's revisions began.
        store.write(&catalog.draft().writes())?;
        self.install(catalog, Writer::new(Box::new(store))).await;
        self.assume(Role::Elected(term));
        tracing::info!("leading");
        Ok(())
    }

    async fn install(&self, catalog: Catalog, writer: Writer) {
        let _turn = self.turn().await;
        let former = self.note(|current| mem::replace(current, catalog));
        blocking(|| {
            *self.writer.lock() = writer;
            drop(former);
        });
    }

    /// Says whether the reason is news.
    fn stand_by(&self, why: String) -> bool {
        let is_known = matches!(&*self.role.borrow(), Role::Standby(known) if *known == why);
        !is_known && self.assume(Role::Standby(why))
    }

    fn assume(&self, next: Role) -> bool {
        self.role.send_if_modified(|role| {
            let is_running = !matches!(role, Role::Stopped);
            if is_running {
                *role = next;
            }
            is_running
        })
    }
}

#[cfg(test)]
mod tests;

//! The memory manager of PIPES: one budget for the state of all the queries on a node.
//!
//! Nothing is set aside for a query. Each reports what it holds, and the [`Ledger`] makes of that one
//! *share* that none may pass, which falls as queries come and grow and rises as they go. A query finds
//! out for itself that it is above the share, and then fails or, if it has asked to, gives up some of its
//! state (see [`relief`]). So growth is never refused to a query while a larger one is let be.

mod ledger;
pub(crate) mod relief;

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use self::ledger::Ledger;
use crate::QueryError;

/// A query reports when it has changed by this many bytes, and by this fraction of what it held.
const GRAIN: (usize, usize) = (16 << 10, 64);

/// What queries may hold. Its clones draw on the same budget.
#[derive(Clone, Debug)]
pub struct Allowance {
    cap: usize,
    budget: Option<Arc<Budget>>,
}

#[derive(Debug)]
struct Budget {
    bytes: usize,
    ledger: Mutex<Ledger>,
    /// The ledger's, so that it can be read after every batch.
    share: AtomicUsize,
}

impl Allowance {
    /// So many bytes for all queries together, and at most `cap` for each.
    pub fn shared(budget: usize, cap: usize) -> Self {
        let budget = Budget { bytes: budget, ledger: Mutex::default(), share: budget.into() };
        Self { cap, budget: Some(Arc::new(budget)) }
    }

    /// The most that one query may hold, however few others there are.
    pub fn cap(&self) -> usize {
        self.cap
    }

    /// The most that one query may hold now.
    pub fn share(&self) -> usize {
        self.budget.as_ref().map_or(self.cap, |budget| budget.share.load(Relaxed).min(self.cap))
    }

    pub(crate) fn budget(&self) -> Option<usize> {
        self.budget.as_ref().map(|budget| budget.bytes)
    }
}

/// So many bytes for each query, and no limit on their sum.
impl From<usize> for Allowance {
    fn from(cap: usize) -> Self {
        Self { cap, budget: None }
    }
}

/// One graph's entry in the ledger.
#[derive(Debug)]
pub(crate) struct Account {
    pub(crate) allowance: Allowance,
    reported: usize,
}

impl Account {
    pub(crate) fn new(allowance: Allowance) -> Self {
        Self { allowance, reported: 0 }
    }

    /// States what the graph holds, and returns what it may.
    #[inline]
    pub(crate) fn hold(&mut self, bytes: usize) -> usize {
        if bytes.abs_diff(self.reported) > GRAIN.0.max(self.reported / GRAIN.1) {
            self.report(bytes);
        }
        self.allowance.share()
    }

    /// Why a graph that held more than its `share` ends. Its entry goes at once, lest another fail too.
    pub(crate) fn close(&mut self, share: usize) -> QueryError {
        self.report(0);
        match self.allowance.budget() {
            Some(budget) if share < self.allowance.cap => QueryError::Budget { share, budget },
            _ => QueryError::Memory { limit: self.allowance.cap },
        }
    }

    fn report(&mut self, bytes: usize) {
        if let Some(budget) = &self.allowance.budget {
            let mut ledger = budget.ledger.lock().unwrap_or_else(PoisonError::into_inner);
            ledger.change(self.reported, bytes);
            budget.share.store(ledger.share(budget.bytes), Relaxed);
        }
        self.reported = bytes;
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.report(0);
    }
}

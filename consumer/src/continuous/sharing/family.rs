//! Which of a node's subscriptions could share, and the trunks that run for them.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use streamgrid_engine::Summary;
use tokio::{sync::watch, time::Instant};

use super::{cost::Way, trunk::Trunk};

/// For how long a measurement holds. One that has driven every query away is never repeated otherwise.
const MEMORY: Duration = Duration::from_mins(10);

/// The graphs that a node's subscriptions share.
#[derive(Clone, Debug, Default)]
pub struct Trunks(Arc<Mutex<HashMap<Arc<str>, Weak<Family>>>>);

/// The subscriptions that have one trunk key, or one key of panes.
#[derive(Debug)]
pub(super) struct Family {
    key: Arc<str>,
    among: Trunks,
    state: Mutex<State>,
    /// Told when demands or measurements change.
    news: watch::Sender<()>,
}

#[derive(Debug, Default)]
struct State {
    /// With the number of subscriptions that have each. In a family that shares state, there is one
    /// without a summary.
    demands: Vec<(Option<Summary>, usize)>,
    /// What would serve them all, once that has been worked out.
    union: Option<Summary>,
    trunks: Vec<Weak<Trunk>>,
    spacing: Option<(f64, Instant)>,
}

/// A subscription's place in a family, until it is dropped.
#[derive(Debug)]
pub(super) struct Seat {
    pub(super) family: Arc<Family>,
    demand: Option<Summary>,
    pub(super) news: watch::Receiver<()>,
}

/// A trunk that would serve a subscription.
#[derive(Debug)]
pub(super) struct Offer {
    pub(super) way: Way,
    /// Absent if it has yet to be started.
    pub(super) trunk: Option<Arc<Trunk>>,
}

impl Trunks {
    pub(super) fn join(&self, key: Arc<str>, demand: Option<Summary>) -> Seat {
        let mut families = self.0.lock();
        let family = families.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (state, news) = Default::default();
            let family = Arc::new(Family { key: key.clone(), among: self.clone(), state, news });
            families.insert(key, Arc::downgrade(&family));
            family
        });
        drop(families);
        let news = family.news.subscribe();
        family.count(&demand, 1);
        Seat { family, demand, news }
    }
}

impl Family {
    fn count(&self, demand: &Option<Summary>, change: isize) {
        let mut state = self.state.lock();
        match state.demands.iter_mut().find(|(it, _)| it == demand) {
            Some((_, count)) => *count = count.saturating_add_signed(change),
            None => state.demands.push((demand.clone(), change.max(0).cast_unsigned())),
        }
        state.demands.retain(|&(_, count)| count > 0);
        state.union = None;
        self.news.send_replace(());
    }

    /// Notes the event time between two rows of a group.
    pub(super) fn measure(&self, spacing: f64) {
        let before = self.state.lock().spacing.replace((spacing, Instant::now()));
        if before.is_none_or(|(before, _)| !(0.8..1.25).contains(&(spacing / before))) {
            self.news.send_replace(());
        }
    }

    pub(super) fn spacing(&self) -> Option<f64> {
        self.state.lock().spacing.filter(|(_, at)| at.elapsed() < MEMORY).map(|(it, _)| it)
    }

    /// What a trunk of this `summary` would be worth to those that it can serve.
    pub(super) fn way(&self, summary: Option<&Summary>) -> Way {
        self.state.lock().way(summary)
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        let mut families = self.among.0.lock();
        // Another of that key may have been made meanwhile.
        if families.get(&self.key).is_some_and(|it| it.strong_count() == 0) {
            families.remove(&self.key);
        }
    }
}

impl State {
    fn way(&self, summary: Option<&Summary>) -> Way {
        let served = self.demands.iter().filter(|(demand, _)| serves(summary, demand.as_ref()));
        let sharers = served.map(|&(_, count)| count).sum::<usize>().max(1);
        summary.map_or(Way::State { sharers }, |it| Way::Panes { sharers, pane: it.pane() })
    }

    fn union(&mut self) -> Option<Summary> {
        if self.union.is_none() {
            let mut demands = self.demands.iter().filter_map(|(demand, _)| demand.as_ref());
            self.union = demands
                .next()
                .and_then(|first| demands.try_fold(first.clone(), |all, it| all.union(it)));
        }
        self.union.clone()
    }

    fn running(&mut self) -> Vec<Arc<Trunk>> {
        self.trunks.retain(|trunk| trunk.strong_count() > 0);
        self.trunks.iter().filter_map(Weak::upgrade).filter(|trunk| trunk.is_running()).collect()
    }

    /// The running trunk that serves all, or else what a new one would have to compute.
    fn for_all(&mut self) -> Result<Arc<Trunk>, Option<Summary>> {
        let (union, mut running) = (self.union(), self.running().into_iter());
        running.find(|trunk| serves(trunk.summary(), union.as_ref())).ok_or(union)
    }
}

fn serves(trunk: Option<&Summary>, demand: Option<&Summary>) -> bool {
    trunk.zip(demand).is_none_or(|(trunk, demand)| trunk.covers(demand))
}

impl Seat {
    /// The running trunks that can serve it, and a new one if none serves the whole family.
    pub(super) fn offers(&self) -> Vec<Offer> {
        let mut state = self.family.state.lock();
        let mut offers = Vec::new();
        for trunk in state.running() {
            if serves(trunk.summary(), self.demand.as_ref()) {
                offers.push(Offer { way: state.way(trunk.summary()), trunk: Some(trunk) });
            }
        }
        if let Err(union) = state.for_all() {
            offers.push(Offer { way: state.way(union.as_ref()), trunk: None });
        }
        // Sharing must not cost it its partials.
        let travels = |summary: Option<&Summary>| summary.is_none_or(Summary::can_travel);
        if travels(self.demand.as_ref()) {
            let union = state.union();
            offers
                .retain(|it| travels(it.trunk.as_ref().map_or(union.as_ref(), |it| it.summary())));
        }
        offers
    }

    /// The trunk that serves the whole family. If there is none yet, `start` makes one for a summary.
    pub(super) fn found(
        &self,
        start: impl FnOnce(Option<Summary>) -> Option<Arc<Trunk>>,
    ) -> Option<Arc<Trunk>> {
        let mut state = self.family.state.lock();
        let union = match state.for_all() {
            Ok(trunk) => return Some(trunk),
            Err(union) => union,
        };
        start(union).inspect(|trunk| state.trunks.push(Arc::downgrade(trunk)))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.family.count(&self.demand, -1);
    }
}

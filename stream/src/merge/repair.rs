//! Reading a producer outside the plan: from the producer itself, or else from whoever holds its rows.

use std::sync::Arc;

use streamgrid_model::Channels;

use super::{
    feed::{Contact, Feed, Next},
    legs::{Legs, Purpose},
    route::Route,
};
use crate::{Leg, Position, Producer, Source};

#[derive(Debug, Default)]
enum Holders {
    #[default]
    Unneeded,
    Asked,
    Known(Vec<Route>),
}

#[derive(Debug, Default)]
pub(super) struct Repair {
    direct: Option<Route>,
    holders: Holders,
}

impl Repair {
    /// Takes the next step, given whether the producer is known to have `lost` what comes next.
    pub(super) fn escalate(&mut self, lost: bool, producer: &Arc<Producer>, legs: &mut Legs) {
        if !lost && self.direct.is_none() {
            let leg = Leg { source: Source::Producer(producer.clone()), channels: Channels::all() };
            self.direct = Some(open(vec![leg], producer, legs));
        }
        if matches!(self.holders, Holders::Unneeded)
            && (lost || self.direct_feed().is_some_and(Feed::is_down))
        {
            self.holders = Holders::Asked;
            legs.find_holders(producer.clone());
        }
    }

    pub(super) fn open_holders(
        &mut self,
        routes: Vec<Vec<Leg>>,
        producer: &Arc<Producer>,
        legs: &mut Legs,
    ) {
        if matches!(self.holders, Holders::Asked) {
            self.holders = Holders::Known(
                routes.into_iter().map(|route| open(route, producer, legs)).collect(),
            );
        }
    }

    pub(super) fn close(self, legs: &mut Legs) {
        self.routes().flat_map(|route| &route.feeds).for_each(|feed| legs.close(feed.leg));
    }

    /// Whether no republisher is left that might hold what follows `cursor`.
    pub(super) fn holders_are_spent(&self, cursor: Position, patience: bool) -> bool {
        match &self.holders {
            _ if self.must_restart(cursor) => false,
            Holders::Unneeded => false,
            Holders::Asked => !patience,
            Holders::Known(routes) => routes.iter().all(|route| route.is_spent(cursor, patience)),
        }
    }

    /// Whether what follows `cursor` may have come on one of these legs, and been dropped.
    pub(super) fn must_restart(&self, cursor: Position) -> bool {
        let mut feeds = self.routes().flat_map(|route| &route.feeds);
        feeds.any(|feed| feed.overflowed && matches!(feed.next(cursor), Next::Hole(_)))
    }

    pub(super) fn producer_is_flowing(&self, cursor: Position) -> bool {
        self.direct.as_ref().is_some_and(|direct| direct.is_flowing(cursor))
    }

    /// Why the producer cannot be read.
    pub(super) fn failure<'a>(&self, legs: &'a Legs) -> Option<&'a str> {
        let feed = self.direct_feed()?;
        let silent = (feed.contact == Contact::Awaited).then_some("its node does not answer");
        legs.failure(feed.leg).or(silent)
    }

    fn direct_feed(&self) -> Option<&Feed> {
        self.direct.as_ref()?.feeds.first()
    }

    pub(super) fn routes(&self) -> impl Iterator<Item = &Route> {
        let holders = if let Holders::Known(routes) = &self.holders { &routes[..] } else { &[] };
        self.direct.iter().chain(holders)
    }

    pub(super) fn routes_mut(&mut self) -> impl Iterator<Item = &mut Route> {
        let holders =
            if let Holders::Known(routes) = &mut self.holders { &mut routes[..] } else { &mut [] };
        self.direct.iter_mut().chain(holders)
    }
}

fn open(route: Vec<Leg>, producer: &Arc<Producer>, legs: &mut Legs) -> Route {
    let open = |leg| Feed::new(legs.open(leg, Purpose::Repair(producer.clone())), Contact::Awaited);
    Route { feeds: route.into_iter().map(open).collect() }
}

//! Reading a producer outside the plan: from the producer itself, or else from whoever holds its rows.

use std::sync::Arc;

use streamgrid_model::Channels;

use super::{
    feed::{Contact, Feed},
    legs::{Legs, Purpose},
    route::Route,
};
use crate::{Leg, Position, Producer, Source, frame::LegId};

/// Ticks to wait for republishers that do not answer, before a lost range is given up.
const GAP_TICKS: u64 = 50;

/// The registry's answer to a search for a producer's rows.
#[derive(Debug, Default)]
pub struct Holders {
    /// Each has legs that together carry all that is wanted of the producer.
    pub routes: Vec<Vec<Leg>>,
    /// The producer has left or been removed.
    pub gone: bool,
}

#[derive(Debug, Default)]
enum Search {
    #[default]
    Unneeded,
    Asked,
    Known(Vec<Route>),
}

/// The producer has lost what follows the cursor.
#[derive(Clone, Copy, Debug)]
struct Loss {
    through: Position,
    /// The tick at which that was learnt.
    since: u64,
}

#[derive(Debug, Default)]
pub(super) struct Repair {
    direct: Option<Route>,
    search: Search,
    loss: Option<Loss>,
}

impl Repair {
    /// Takes the next step, given how far a feed says that the producer has `lost` what follows `cursor`.
    pub(super) fn escalate(
        &mut self,
        cursor: Position,
        lost: Option<Position>,
        producer: &Arc<Producer>,
        legs: &mut Legs,
    ) {
        let known = self.loss.filter(|loss| loss.through > cursor);
        self.loss = known.or(lost.map(|through| Loss { through, since: legs.ticks }));
        if self.loss.is_none() && self.direct.is_none() {
            let leg = Leg { source: Source::Producer(producer.clone()), channels: Channels::all() };
            self.direct = Some(open(vec![leg], producer, legs));
        }
        // Holders found earlier may have gone since, or been given up on.
        let newly_lost = self.loss.is_some() && known.is_none();
        let unreachable = self.unreachable_producer().is_some();
        if newly_lost || (unreachable && matches!(self.search, Search::Unneeded)) {
            if let Search::Known(routes) = std::mem::replace(&mut self.search, Search::Asked) {
                routes.into_iter().for_each(|route| close(route, legs));
            }
            legs.find_holders(producer.clone());
        }
    }

    pub(super) fn open_holders(
        &mut self,
        routes: Vec<Vec<Leg>>,
        producer: &Arc<Producer>,
        legs: &mut Legs,
    ) {
        if matches!(self.search, Search::Asked) {
            self.search = Search::Known(
                routes.into_iter().map(|route| open(route, producer, legs)).collect(),
            );
        }
    }

    pub(super) fn close(self, legs: &mut Legs) {
        let holders = if let Search::Known(routes) = self.search { routes } else { Vec::new() };
        self.direct.into_iter().chain(holders).for_each(|route| close(route, legs));
    }

    /// How far the producer has lost what follows `cursor`, once no republisher is left that might
    /// hold the next row.
    pub(super) fn given_up(&self, cursor: Position, legs: &Legs) -> Option<Position> {
        let loss = self.loss.filter(|loss| loss.through > cursor)?;
        let patience = legs.ticks - loss.since < GAP_TICKS;
        let spent = match &self.search {
            Search::Unneeded | Search::Asked => !patience,
            Search::Known(routes) => routes.iter().all(|route| route.is_spent(cursor, patience)),
        };
        (spent && !self.must_restart(cursor)).then_some(loss.through)
    }

    /// Whether what follows `cursor` may have come on one of these legs, and been dropped.
    pub(super) fn must_restart(&self, cursor: Position) -> bool {
        self.routes().flat_map(|route| &route.feeds).any(|feed| feed.has_dropped(cursor))
    }

    /// The route to the producer itself, if one has been opened.
    pub(super) fn direct(&self) -> Option<&Route> {
        self.direct.as_ref()
    }

    /// Why the producer cannot be read.
    pub(super) fn failure<'a>(&self, legs: &'a Legs) -> Option<&'a str> {
        let feed = self.direct_feed()?;
        let silent = (feed.contact == Contact::Awaited).then_some("its node does not answer");
        legs.failure(feed.leg).or(silent)
    }

    /// The leg to the producer, if that is down.
    pub(super) fn unreachable_producer(&self) -> Option<LegId> {
        self.direct_feed().filter(|feed| feed.is_down()).map(|feed| feed.leg)
    }

    fn direct_feed(&self) -> Option<&Feed> {
        self.direct.as_ref()?.feeds.first()
    }

    pub(super) fn routes(&self) -> impl Iterator<Item = &Route> {
        let holders = if let Search::Known(routes) = &self.search { &routes[..] } else { &[] };
        self.direct.iter().chain(holders)
    }

    pub(super) fn routes_mut(&mut self) -> impl Iterator<Item = &mut Route> {
        let holders =
            if let Search::Known(routes) = &mut self.search { &mut routes[..] } else { &mut [] };
        self.direct.iter_mut().chain(holders)
    }
}

fn open(route: Vec<Leg>, producer: &Arc<Producer>, legs: &mut Legs) -> Route {
    let open = |leg| Feed::new(legs.open(leg, Purpose::Repair(producer.clone())), Contact::Awaited);
    Route { feeds: route.into_iter().map(open).collect() }
}

fn close(route: Route, legs: &mut Legs) {
    for feed in route.feeds {
        legs.close(feed.leg);
        feed.discard(legs);
    }
}

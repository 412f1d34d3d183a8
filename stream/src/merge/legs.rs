//! A subscriber's legs, the links that carry them, and their retries.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::{HashMap, HashSet};
use streamgrid_model::Timestamp;
use uuid::Uuid;

use super::feed::Contact;
use crate::{
    Commands, Leg, LinkError, Map, Position, Producer, Set, Source, Start, Target,
    frame::{FeedId, LegId, OpenLeg},
};

/// The longest wait before a failed leg is tried again, in ticks.
const MAX_BACKOFF: u64 = 10;

/// For a feed that no leg supplies. Real ids count from 1.
pub(super) const NO_LEG: LegId = 0;

/// Names a link. None is used twice, so what a closed link still brings is ignored.
pub type LinkId = u64;

/// What a merge wants its driver to do.
#[derive(Debug)]
pub enum Action {
    /// Opens a link.
    Connect(LinkId, Target),
    /// Sends on a link.
    Send(LinkId, Commands),
    /// Drops a link.
    Disconnect(LinkId),
    /// Asks the registry which republishers may hold this producer's rows.
    FindHolders(Arc<Producer>),
}

/// Why a leg is open.
#[derive(Debug)]
pub(super) enum Purpose {
    Planned,
    /// It carries this producer alone.
    Repair(Arc<Producer>),
    /// It carries nothing, and shows when its source can be reached again.
    Probe,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) leg: Leg,
    pub(super) purpose: Purpose,
    /// Rows received.
    pub(super) rows: u64,
    /// Its source has announced every producer that it knows, and is still speaking.
    pub(super) listed: bool,
    /// Absent while the leg waits to be opened.
    link: Option<LinkId>,
    feeds: HashSet<FeedId>,
    /// Why the last attempts failed, and how many they were.
    failure: Option<(LinkError, u32)>,
}

impl Entry {
    /// The producer that the leg carries, if it carries only one.
    pub(super) fn producer(&self) -> Option<&Arc<Producer>> {
        match (&self.purpose, &self.leg.source) {
            (Purpose::Repair(producer), _) | (_, Source::Producer(producer)) => Some(producer),
            _ => None,
        }
    }
}

#[derive(Debug)]
struct Link {
    target: Target,
    legs: Set<LegId>,
    feeds: HashMap<FeedId, (LegId, Uuid)>,
}

#[derive(Debug, Default)]
pub(super) struct Legs {
    entries: HashMap<LegId, Entry>,
    links: HashMap<LinkId, Link>,
    targets: HashMap<Target, LinkId>,
    /// Legs to open, each with the tick from which to do so.
    due: BTreeSet<(u64, LegId)>,
    unsent: Map<LinkId, Commands>,
    /// The floors that sources wait for.
    wanted_floors: Map<LinkId, Timestamp>,
    actions: Vec<Action>,
    last_id: u64,
    pub(super) ticks: u64,
    /// Rows that came on a leg and will not be released.
    pub(super) dropped: u64,
}

impl Legs {
    pub(super) fn open(&mut self, leg: Leg, purpose: Purpose) -> LegId {
        self.last_id += 1;
        let entry = Entry {
            leg,
            purpose,
            rows: 0,
            listed: false,
            link: None,
            feeds: HashSet::default(),
            failure: None,
        };
        self.entries.insert(self.last_id, entry);
        self.due.insert((self.ticks, self.last_id));
        self.last_id
    }

    pub(super) fn close(&mut self, id: LegId) {
        if let Some(link) = self.detach(id) {
            self.unsent.entry(link).or_default().close.push(id);
        }
        self.entries.remove(&id);
    }

    pub(super) fn find_holders(&mut self, producer: Arc<Producer>) {
        self.actions.push(Action::FindHolders(producer));
    }

    pub(super) fn get(&self, id: LegId) -> Option<&Entry> {
        self.entries.get(&id)
    }

    pub(super) fn get_mut(&mut self, id: LegId) -> Option<&mut Entry> {
        self.entries.get_mut(&id)
    }

    /// The state in which a new feed of this leg begins.
    pub(super) fn contact(&self, id: LegId) -> Contact {
        match self.get(id).and_then(|entry| entry.failure.as_ref()) {
            None => Contact::Awaited,
            Some((LinkError::Unreachable(_), _)) => Contact::Unreachable,
            Some(_) => Contact::Refused,
        }
    }

    /// Whether the source's node refused the last attempt, which shows that it can be reached.
    pub(super) fn has_been_answered(&self, id: LegId) -> bool {
        self.contact(id) == Contact::Refused
    }

    pub(super) fn failure(&self, id: LegId) -> Option<&str> {
        let (LinkError::Unreachable(why) | LinkError::Refused(why) | LinkError::Query(why), _) =
            self.get(id)?.failure.as_ref()?;
        Some(why)
    }

    /// The name of a leg's source and why it is out of reach, if it is.
    pub(super) fn outage(&self, id: LegId) -> Option<(String, String)> {
        let Entry { leg, failure: Some((LinkError::Unreachable(why), _)), .. } = self.get(id)?
        else {
            return None;
        };
        let name = match &leg.source {
            Source::Producer(producer) => &producer.name,
            Source::Republisher(republisher) => &republisher.name,
        };
        Some((name.clone(), why.clone()))
    }

    pub(super) fn link_of(&self, id: LegId) -> Option<LinkId> {
        self.get(id)?.link
    }

    /// Notes that the source has accepted the leg.
    pub(super) fn succeed(&mut self, id: LegId) {
        if let Some(entry) = self.get_mut(id) {
            (entry.listed, entry.failure) = (true, None);
        }
    }

    pub(super) fn add_feed(&mut self, link: LinkId, feed: FeedId, leg: LegId, producer: Uuid) {
        if let (Some(link), Some(entry)) = (self.links.get_mut(&link), self.entries.get_mut(&leg)) {
            link.feeds.insert(feed, (leg, producer));
            entry.feeds.insert(feed);
        }
    }

    pub(super) fn remove_feed(&mut self, link: LinkId, feed: FeedId) {
        if let Some((leg, _)) = self.links.get_mut(&link).and_then(|link| link.feeds.remove(&feed))
            && let Some(entry) = self.entries.get_mut(&leg)
        {
            entry.feeds.remove(&feed);
        }
    }

    /// The leg and the producer of a feed.
    pub(super) fn feed(&self, link: LinkId, feed: FeedId) -> Option<(LegId, Uuid)> {
        self.links.get(&link)?.feeds.get(&feed).copied()
    }

    /// Drops a link, and returns the legs that it carried.
    pub(super) fn drop_link(&mut self, id: LinkId) -> Set<LegId> {
        let Some(link) = self.links.remove(&id) else { return Set::default() };
        self.targets.remove(&link.target);
        self.unsent.swap_remove(&id);
        self.wanted_floors.swap_remove(&id);
        self.actions.push(Action::Disconnect(id));
        link.legs
    }

    /// Has a leg that its source has ended opened again later.
    pub(super) fn retry(&mut self, id: LegId, error: LinkError) {
        self.detach(id);
        if let Some(entry) = self.entries.get_mut(&id) {
            let failures = entry.failure.as_ref().map_or(0, |(_, failures)| *failures);
            entry.listed = false;
            entry.failure = Some((error, failures.saturating_add(1)));
            self.due.insert((self.ticks + MAX_BACKOFF.min(1 << failures.min(8)), id));
        }
    }

    pub(super) fn want_floor(&mut self, link: LinkId, floor: Timestamp) {
        if self.links.contains_key(&link) {
            self.wanted_floors.insert(link, floor);
        }
    }

    pub(super) fn least_wanted_floor(&self) -> Option<Timestamp> {
        self.wanted_floors.values().copied().min()
    }

    /// Sends `floor` to the sources that it lets go on.
    pub(super) fn grant_floor(&mut self, floor: Timestamp) {
        for (link, _) in self.wanted_floors.extract_if(.., |_, wanted| *wanted <= floor) {
            self.unsent.entry(link).or_default().floor = Some(floor);
        }
    }

    /// Lets a leg send partials for this producer.
    pub(super) fn invite(&mut self, link: LinkId, leg: LegId, producer: Uuid) {
        self.unsent.entry(link).or_default().invitations.push((leg, producer));
    }

    pub(super) fn has_retries(&self) -> bool {
        !self.due.is_empty()
    }

    fn detach(&mut self, id: LegId) -> Option<LinkId> {
        let entry = self.entries.get_mut(&id)?;
        let (link_id, feeds) = (entry.link.take()?, std::mem::take(&mut entry.feeds));
        let link = self.links.get_mut(&link_id)?;
        link.legs.swap_remove(&id);
        for feed in feeds {
            link.feeds.remove(&feed);
        }
        // A link that has lost its last leg is dropped when its commands would be sent.
        self.unsent.entry(link_id).or_default();
        Some(link_id)
    }

    /// Opens the legs that are due, each from where `position` says, and returns all there is to do.
    pub(super) fn take_actions(
        &mut self,
        takes_partials: bool,
        position: impl Fn(LegId, &Entry) -> (Vec<(Uuid, Position)>, Start),
    ) -> Vec<Action> {
        while let Some(&(tick, id)) = self.due.first()
            && tick <= self.ticks
        {
            self.due.pop_first();
            let Some(entry) = self.entries.get_mut(&id) else { continue };
            let link =
                *self.targets.entry(entry.leg.source.target()).or_insert_with_key(|target| {
                    self.last_id += 1;
                    let link = Link {
                        target: target.clone(),
                        legs: Set::default(),
                        feeds: HashMap::default(),
                    };
                    self.links.insert(self.last_id, link);
                    self.actions.push(Action::Connect(self.last_id, target.clone()));
                    self.last_id
                });
            entry.link = Some(link);
            self.links.entry(link).and_modify(|link| _ = link.legs.insert(id));
            let (cursors, start) = position(id, entry);
            let producer = match entry.purpose {
                Purpose::Probe => Some((Uuid::nil(), 0)),
                _ => entry.producer().map(|producer| (producer.id, producer.born)),
            };
            let open =
                OpenLeg { leg: id, producer, channels: entry.leg.channels.clone(), cursors, start };
            let folds = takes_partials && matches!(entry.purpose, Purpose::Planned);
            let commands = self.unsent.entry(link).or_default();
            commands.open.push(open);
            commands.folding.extend(folds.then_some(id));
        }
        while let Some((id, commands)) = self.unsent.pop() {
            if self.links.get(&id).is_some_and(|link| link.legs.is_empty()) {
                self.drop_link(id);
            } else {
                self.actions.push(Action::Send(id, commands));
            }
        }
        std::mem::take(&mut self.actions)
    }
}

//! Which rows a gap is about, and whether they could still have been had.

use streamgrid_client::{Notice, Position};
use uuid::Uuid;

use super::Verdict;
use crate::{
    disks::{Disks, Held, Stored},
    history::{History, Received, Republisher, Sent},
    process::{APPS, Millis, REGISTRY},
    rows::{Query, Row},
};

/// More than a notice takes to reach its application on a sound network.
const TRANSIT: Millis = 500;

/// A gap notice, and when it came.
#[derive(Clone, Copy)]
pub(super) struct Gap<'a> {
    pub(super) notice: &'a Notice,
    pub(super) at: Millis,
}

pub(super) fn pair(position: Position) -> (u64, u64) {
    (position.incarnation, position.sequence)
}

impl Gap<'_> {
    /// Whether it is about this row of its producer. One without an end is about what was gone by then.
    pub(super) fn covers(&self, disks: &Disks, stored: &Stored) -> bool {
        let life = disks.life(stored);
        self.notice.after.map(pair) < Some(stored.position)
            && life.from <= self.at
            && self.notice.through.map_or(life.until < self.at, |end| stored.position <= pair(end))
    }

    /// The rows that it is about.
    pub(super) fn rows<'a>(
        &'a self,
        history: &'a History,
        disks: &'a Disks,
    ) -> impl Iterator<Item = (&'a Sent, &'a Stored)> {
        let named = |sent: &&Sent| history.producers[sent.producer].name == self.notice.publisher;
        let all = history.sent.iter().filter(named);
        let all = all.flat_map(|sent| disks.stored(sent.row.id).iter().map(move |it| (sent, it)));
        all.filter(|(_, stored)| self.covers(disks, stored))
    }

    /// Something must have been able to take rows from the producer, and have taken these.
    pub(super) fn check_producer(&self, history: &History, disks: &Disks) -> Verdict {
        let Self { notice, at } = *self;
        let producer = history.producers.iter().find(|it| it.name == notice.publisher);
        let node = producer.ok_or_else(|| format!("was told of a stranger: {notice}"))?.node;
        if !history.expires && !history.wipes.iter().any(|&(it, when)| it == node && when < at) {
            return Err(format!("was told at {at}, with no wipe or expiry, that {notice}"));
        }
        // A notice does not say which of the producers of one name it means.
        let rows = Vec::from_iter(self.rows(history, disks));
        let is_kept = |stored: &Stored| disks.life(stored).until >= at;
        let keeps = |producer| rows.iter().any(|(_, it)| it.producer == producer && is_kept(it));
        match rows.iter().find(|(_, stored)| is_kept(stored)) {
            Some((sent, _)) if rows.iter().all(|(_, stored)| keeps(stored.producer)) => {
                Err(format!("was told at {at} that {notice}, but it had row {}", sent.row.id))
            }
            _ => Ok(()),
        }
    }
}

/// A republisher from which the consumer could have read this row, when it was `told` that it was gone.
///
/// That is one with all that the query wants of the producer, since a part of a range cannot be released.
pub(super) fn holder<'a>(
    history: &History,
    disks: &'a Disks,
    query: &Query,
    told: &Received,
    (sent, stored): (&Sent, &Stored),
) -> Option<&'a Held> {
    let began = told.since.saturating_sub(TRANSIT);
    let view = &history.producers[sent.producer].view;
    let wanted = |row: &Row| query.condition.accepts(row) && view.accepts(row);
    let is_whole = |it: &Republisher| Row::all().filter(wanted).all(|row| it.view.accepts(&row));
    disks.held.iter().find(|held| {
        let life = disks.lives[held.life];
        held.producer == stored.producer
            && held.after < stored.position
            && stored.position <= held.last
            && life.from <= began
            && life.until >= told.at
            && history.was_calm(&[APPS, told.node], began, told.at)
            && history.was_calm(&[REGISTRY, told.node, held.node], began, told.at)
            && identify(history, disks, held.republisher)
                .is_some_and(|it| it.removed.is_none_or(|at| at > told.at) && is_whole(it))
    })
}

/// No call tells a republisher's id, so it is known only if the registry made no other meanwhile.
fn identify<'a>(history: &'a History, disks: &Disks, id: Uuid) -> Option<&'a Republisher> {
    let issued = history.issued.borrow();
    history.republishers.iter().find(|Republisher { added: (asked, answered), .. }| {
        let meanwhile = issued.iter().filter(|(at, _)| (asked..=answered).contains(&at));
        meanwhile.map(|&(_, id)| id).filter(|id| disks.republishers.contains(id)).eq([id])
    })
}

//! A subscription has each matching row once and in its producer's order, or a notice that covers it.

use std::collections::{BTreeMap, BTreeSet};

use streamgrid_client::{NoticeKind, Start};
use uuid::Uuid;

use super::{
    Verdict,
    gaps::{self, Gap},
};
use crate::{
    disks::{Disks, Position},
    history::{Consumer, History, Item, Sent},
    process::Millis,
};

/// How far each producer has been read.
#[derive(Default)]
pub(super) struct Cursors(BTreeMap<Uuid, Position>);

impl Cursors {
    /// Moves on to a row, which has to lie ahead.
    pub(super) fn pass(&mut self, disks: &Disks, id: usize) -> Verdict {
        let mut stored = disks.stored(id).iter();
        let next = stored.find(|it| self.0.get(&it.producer) < Some(&it.position));
        let next = next.ok_or_else(|| format!("got row {id} twice or out of order"))?;
        self.0.insert(next.producer, next.position);
        Ok(())
    }
}

pub(super) fn check(history: &History, disks: &Disks, consumer: &Consumer) -> Verdict {
    let subscribed = consumer.subscribed.ok_or("never subscribed")?;
    let matches = |sent: &Sent| match consumer.start {
        Start::Time(time) if sent.row.ts < time.as_nanos() => false,
        _ => consumer.query.accepts(&sent.row),
    };
    let (mut cursors, mut delivered, mut gaps) = (Cursors::default(), BTreeSet::new(), Vec::new());
    for received in &consumer.received {
        match &received.item {
            &Item::Row(id) if !matches(&history.sent[id]) => {
                return Err(format!("got old row {id}"));
            }
            &Item::Row(id) => {
                cursors.pass(disks, id)?;
                delivered.insert(id);
            }
            Item::Notice(notice) => match notice.kind {
                NoticeKind::Gap => gaps.push((Gap { notice, at: received.at }, received)),
                NoticeKind::Stalled | NoticeKind::Resumed => {}
                NoticeKind::Missing if consumer.start == Start::Latest => {}
                _ => return Err(format!("was told that {notice}")),
            },
        }
    }

    let mut excused = BTreeSet::new();
    for (gap, told) in gaps {
        gap.check_producer(history, disks)?;
        for (sent, stored) in gap.rows(history, disks) {
            let id = sent.row.id;
            if matches(sent) && !delivered.contains(&id) && excused.insert(id) {
                let Some(held) =
                    gaps::holder(history, disks, &consumer.query, told, (sent, stored))
                else {
                    continue;
                };
                let (Gap { notice, at }, node) = (gap, held.node);
                return Err(format!("was told at {at} that {notice}, but n{node} had row {id}"));
            }
        }
    }

    // The producers of which it has had a row, after which it can skip none.
    let mut begun = BTreeSet::new();
    for sent in history.sent.iter().filter(|sent| matches(sent)) {
        let (id, stored) = (sent.row.id, disks.stored(sent.row.id));
        let producer = stored.last().map(|it| it.producer);
        let lasts = |it| !history.expires || disks.life(it).until == Millis::MAX;
        let due = sent.at > subscribed
            || begun.contains(&producer)
            || (matches!(consumer.start, Start::Earliest | Start::Time(_))
                && stored.iter().any(lasts));
        if delivered.contains(&id) {
            // The latest rows are picked from among older ones.
            begun.extend((consumer.start != Start::Latest).then_some(producer));
        } else if due && !excused.contains(&id) {
            let name = &history.producers[sent.producer].name;
            return Err(format!("never got row {id} of {name}, sent at {}: {stored:?}", sent.at));
        }
    }
    Ok(())
}

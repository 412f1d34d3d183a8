//! A one-time query has the rows that were acknowledged before it was asked, or says whose it lacks.

use std::collections::{BTreeMap, BTreeSet};

use streamgrid_client::NoticeKind;

use super::{Verdict, consumers::Cursors, gaps::Gap};
use crate::{
    disks::{Disks, Stored},
    history::{Answer, History, Sent},
    process::REGISTRY,
};

pub(super) fn check(history: &History, disks: &Disks, answer: &Answer) -> Verdict {
    let (mut missing, mut lost) = (BTreeSet::new(), BTreeSet::new());
    for notice in &answer.notices {
        let producer = history.producers.iter().position(|it| it.name == notice.publisher);
        match (notice.kind, producer) {
            (NoticeKind::Gap, _) => {
                let gap = Gap { notice, at: answer.ended };
                gap.check_producer(history, disks)?;
                lost.extend(gap.rows(history, disks).map(|(sent, _)| sent.row.id));
            }
            (NoticeKind::Missing, Some(producer)) => {
                let machines = [REGISTRY, answer.node, history.producers[producer].node];
                if history.was_calm(&machines, answer.asked, answer.ended) {
                    return Err(format!("was told without cause that {notice}"));
                }
                missing.insert(producer);
            }
            _ => return Err(format!("was told that {notice}")),
        }
    }
    let is_due = |sent: &&Sent| {
        let lasts = |stored: &Stored| {
            let life = disks.life(stored);
            // A producer whose rows have all outlived the retention leaves before their segment goes.
            let idle = answer.ended.saturating_sub(disks.last_rows[&stored.producer]);
            (!history.expires || life.until >= answer.ended)
                && history.retention.is_none_or(|retention| idle < retention)
                && !history.was_removed(sent, life.from, answer.ended)
        };
        sent.acknowledged.is_some_and(|at| at < answer.asked)
            && !missing.contains(&sent.producer)
            && !lost.contains(&sent.row.id)
            && disks.stored(sent.row.id).last().is_some_and(lasts)
    };
    let due = Vec::from_iter(history.sent.iter().filter(is_due));
    if answer.latest {
        return check_latest(history, answer, &due);
    }

    // Republishers stand in for a missing producer, and keep only the order of each channel.
    let mut cursors = BTreeMap::<_, Cursors>::new();
    for &id in &answer.rows {
        let Sent { row, producer, .. } = &history.sent[id];
        let channel = missing.contains(producer).then_some(row.channel());
        cursors.entry(channel).or_default().pass(disks, id)?;
    }
    let got = BTreeSet::from_iter(&answer.rows);
    match due.iter().find(|sent| answer.query.accepts(&sent.row) && !got.contains(&sent.row.id)) {
        Some(sent) => Err(format!("lacks row {}", sent.row.id)),
        None => Ok(()),
    }
}

/// Each channel has its last row that is `due` or a later one, unless the condition rejects that.
fn check_latest(history: &History, answer: &Answer, due: &[&Sent]) -> Verdict {
    let (channel, rank) = (|sent: &Sent| sent.row.channel(), |sent: &Sent| history.rank(sent));
    let mut chosen = BTreeMap::new();
    for sent in answer.rows.iter().map(|&id| &history.sent[id]) {
        if let Some(other) = chosen.insert(channel(sent), sent) {
            return Err(format!("has rows {} and {} of one channel", other.row.id, sent.row.id));
        }
    }
    for &sent in due {
        let later = |other: &Sent| channel(other) == channel(sent) && rank(other) >= rank(sent);
        let rejected = |other: &Sent| other.at <= answer.ended && !answer.query.accepts(&other.row);
        let is_right = match chosen.get(&channel(sent)) {
            Some(other) => later(other),
            None => history.sent.iter().rev().any(|other| later(other) && rejected(other)),
        };
        if !is_right {
            return Err(format!("has neither row {} nor a later one of its channel", sent.row.id));
        }
    }
    Ok(())
}

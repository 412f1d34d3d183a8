//! How the seats of one partition change, an epoch at a time. These are Flux's process pairs.
//!
//! ```text
//!  no seat ──▶ recruit ──▶ standby ──▶ standby, whole ──▶ owner
//!              filled in   waited for  has the            runs the query
//!              background  by owner    checkpoint too
//! ```
//!
//! Invariant: unless an admin has given a node up, a seat is taken away only while another has said that it
//! is whole. An owner shows a row only once all standbys have it, so a whole copy stays whole.

use std::collections::BTreeMap;

use streamgrid_proto::peer::{OwnerStatus, Partition, PartitionStatus, Seat};

/// The owner's and one standby's.
const COPIES: usize = 2;

/// By node: what it has last said of its copy, in its present session.
pub(super) type Reports = BTreeMap<String, PartitionStatus>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Presence {
    /// It has a session, and has answered since any other was last lost.
    Attached,
    /// It has no more than a lease.
    Leased,
    /// Its lease has ended. It may be back, with its copies.
    Away,
    /// An admin has said that it will not be.
    GivenUp,
}

/// The nodes, each with the number of its seats.
pub(super) struct Nodes<'a>(BTreeMap<&'a str, (Presence, usize)>);

impl<'a> Nodes<'a> {
    pub(super) fn new(nodes: impl IntoIterator<Item = (&'a str, Presence)>) -> Self {
        Self(nodes.into_iter().map(|(name, presence)| (name, (presence, 0))).collect())
    }

    /// By name.
    pub(super) fn attached(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(|(_, it)| it.0 == Presence::Attached).map(|(&name, _)| name)
    }

    pub(super) fn seat(&mut self, node: &str) {
        self.0.get_mut(node).into_iter().for_each(|(_, seats)| *seats += 1);
    }

    fn get(&self, node: &str) -> (Presence, usize) {
        self.0.get(node).copied().unwrap_or((Presence::GivenUp, 0))
    }

    /// Gives the next epoch of a partition one more seat, on the node that has the fewest.
    fn enlist(&mut self, next: &mut Partition, recruit: bool, shuns: impl Fn(&str) -> bool) {
        let free = self.attached().filter(|&node| next.seats.iter().all(|it| it.node != node));
        if let Some(node) = free.min_by_key(|&node| (shuns(node), self.get(node).1)) {
            self.seat(node);
            next.seats.push(Seat { node: node.into(), since: next.epoch, recruit });
        }
    }
}

/// The seats of a new partition. An empty log needs no filling, so it has a standby from the start.
pub(super) fn found(owner: &str, nodes: &mut Nodes<'_>) -> Partition {
    let seats = vec![Seat { node: owner.into(), since: 1, recruit: false }];
    let mut partition = Partition { epoch: 1, seats, ..Partition::default() };
    nodes.enlist(&mut partition, false, |_| false);
    partition
}

/// Begins a move.
pub(super) fn bequeath(now: &Partition, heir: &str) -> Partition {
    let mut next = Partition { epoch: now.epoch + 1, heir: heir.into(), ..now.clone() };
    if next.seats.iter().all(|seat| seat.node != heir) {
        next.seats.push(Seat { node: heir.into(), since: next.epoch, recruit: true });
    }
    next
}

/// Whether nothing is under way.
pub(super) fn is_settled(now: &Partition, reports: &Reports) -> bool {
    now.heir.is_empty()
        && now.seats.len() <= COPIES
        && now.seats.iter().all(|seat| is_whole(seat, reports))
        && owner(now, reports).is_some_and(|it| it.level && it.origin.is_empty())
}

pub(super) fn is_whole(seat: &Seat, reports: &Reports) -> bool {
    !seat.recruit && reports.get(&seat.node).is_some_and(|it| it.whole && it.epoch >= seat.since)
}

/// What the owner has said in this epoch.
fn owner<'a>(now: &Partition, reports: &'a Reports) -> Option<&'a OwnerStatus> {
    reports.get(&now.seats[0].node).filter(|it| it.epoch == now.epoch)?.owner.as_ref()
}

/// The next epoch, if one is due. It `shuns` the nodes that are to be recruited only for want of others.
pub(super) fn next(
    now: &Partition,
    reports: &Reports,
    nodes: &mut Nodes<'_>,
    shuns: impl Fn(&str) -> bool,
) -> Option<Partition> {
    let mut next = Partition { epoch: now.epoch + 1, ..now.clone() };
    bury(&mut next, reports, nodes);
    if next.seats.is_empty() {
        // With an empty log, which is not whole. So its readers get a gap.
        nodes.enlist(&mut next, false, &shuns);
    } else if next.seats == now.seats
        && let Some(owner) = owner(now, reports)
    {
        follow(&mut next, owner, reports, nodes);
    }
    let first = next.seats.first()?;
    if next.seats.len() < COPIES
        && nodes.get(&first.node).0 == Presence::Attached
        && is_whole(first, reports)
    {
        nodes.enlist(&mut next, true, &shuns);
    }
    next.moves += u64::from(next.seats[0].node != now.seats[0].node);
    if next.seats[1..].iter().all(|seat| seat.node != next.heir) {
        next.heir.clear();
    }
    (next.seats != now.seats || next.heir != now.heir).then_some(next)
}

/// Takes their seats from the nodes that are lost, unless one of them may have the only whole copy.
fn bury(next: &mut Partition, reports: &Reports, nodes: &Nodes<'_>) {
    let presence = |seat: &Seat| nodes.get(&seat.node).0;
    let is_lost = |seat: &Seat| matches!(presence(seat), Presence::Away | Presence::GivenUp);
    let is_fit = |seat: &Seat| presence(seat) == Presence::Attached && is_whole(seat, reports);
    let seats = &mut next.seats;
    if let Some(survivor) = seats.iter().position(is_fit) {
        if is_lost(&seats[0]) {
            seats.swap(0, survivor);
        }
        return seats.retain(|seat| !is_lost(seat));
    }
    seats.retain(|seat| presence(seat) != Presence::GivenUp && !(seat.recruit && is_lost(seat)));
    seats.sort_by_key(|seat| seat.recruit);
    if seats.first().is_some_and(|seat| seat.recruit) {
        // What it has is better than nothing. Other recruits may have more, which it would contradict.
        seats.truncate(1);
        seats[0].recruit = false;
    }
}

/// Acts on what the owner has said.
fn follow(next: &mut Partition, owner: &OwnerStatus, reports: &Reports, nodes: &mut Nodes<'_>) {
    let Partition { seats, heir, .. } = next;
    let is_ready =
        |seat: &Seat| nodes.get(&seat.node).0 == Presence::Attached && is_whole(seat, reports);
    let place = |has: &dyn Fn(&Seat) -> bool| (1..seats.len()).find(|&place| has(&seats[place]));
    if !is_ready(&seats[0]) {
        return;
    }
    if let Some(place) = place(&|seat| owner.unreachable.contains(&seat.node)) {
        seats.remove(place);
    } else if let Some(place) = place(&|it| it.recruit && owner.caught_up.contains(&it.node)) {
        seats[place].recruit = false;
    } else if !owner.level || !seats.iter().all(is_ready) {
        // The old standby stays until the new one is whole.
    } else if let Some(place) = place(&|seat| seat.node == *heir) {
        seats.swap(0, place);
    } else if seats.len() > COPIES
        && let Some(place) = (1..seats.len()).max_by_key(|&it| nodes.get(&seats[it].node).1)
    {
        seats.remove(place);
    }
}

#[cfg(test)]
mod tests {
    use super::{Presence::*, *};

    /// Seats as letters, the owner's first. A recruit's is a capital.
    fn seats(partition: &Partition) -> String {
        let letter = |it: &Seat| if it.recruit { it.node.to_uppercase() } else { it.node.clone() };
        partition.seats.iter().map(letter).collect()
    }

    fn partition(seats: &str) -> Partition {
        let seat = |it: char| Seat {
            node: it.to_lowercase().to_string(),
            since: 1,
            recruit: it.is_uppercase(),
        };
        Partition { epoch: 1, seats: seats.chars().map(seat).collect(), ..Default::default() }
    }

    /// The copies on the nodes in `whole` say that they are, and the owner says this.
    fn reports(now: &Partition, whole: &str, owner: OwnerStatus) -> Reports {
        let report = |seat: &Seat| PartitionStatus {
            epoch: now.epoch,
            whole: whole.contains(&seat.node),
            owner: (*seat == now.seats[0]).then(|| owner.clone()),
            ..Default::default()
        };
        now.seats.iter().map(|seat| (seat.node.clone(), report(seat))).collect()
    }

    fn step(now: &Partition, reports: &Reports, [a, b]: [Presence; 2]) -> Option<Partition> {
        next(now, reports, &mut Nodes::new([("a", a), ("b", b), ("c", Attached)]), |_| false)
    }

    #[test]
    fn a_seat_is_taken_only_while_a_whole_copy_is_at_hand() {
        for (before, whole, presence, after) in [
            ("ab", "ab", [Leased, Attached], None),
            ("ab", "ab", [Away, Attached], Some("bC")),
            ("ab", "ab", [Attached, Away], Some("aC")),
            // Both may have failed at once, and either may be the one that comes back.
            ("ab", "ab", [Away, Leased], None),
            ("ab", "ab", [Away, Away], None),
            // The one that is left has lost its disk, or is still being filled.
            ("ab", "a", [Away, Attached], None),
            ("ab", "b", [Attached, Away], None),
            ("aB", "a", [Away, Attached], None),
            ("ab", "a", [GivenUp, Attached], Some("b")),
            ("aB", "a", [GivenUp, Attached], Some("b")),
            ("ab", "ab", [GivenUp, Away], Some("b")),
            ("ab", "ab", [GivenUp, GivenUp], Some("c")),
        ] {
            let now = partition(before);
            let next = step(&now, &reports(&now, whole, OwnerStatus::default()), presence);
            assert_eq!(next.as_ref().map(seats).as_deref(), after, "{before} {whole} {presence:?}");
        }
    }

    #[test]
    fn a_move_never_leaves_fewer_than_two_whole_copies() {
        let (mut now, mut history) = (bequeath(&partition("ab"), "c"), Vec::new());
        let owner = OwnerStatus { level: true, caught_up: vec!["c".into()], ..Default::default() };
        let step =
            |now: &Partition, whole| step(now, &reports(now, whole, owner.clone()), [Attached; 2]);
        now = step(&now, "ab").unwrap();
        assert_eq!(step(&now, "ab"), None, "the heir has no checkpoint yet");
        while let Some(next) = step(&now, "abc") {
            history.push(seats(&next));
            now = next;
        }
        assert_eq!(history, ["cba", "cb"]);
        assert_eq!((now.epoch, now.moves, &*now.heir), (5, 1, ""));
    }

    #[test]
    fn an_owner_is_heard_only_in_its_own_epoch() {
        let now = partition("ab");
        let said = reports(
            &now,
            "ab",
            OwnerStatus { unreachable: vec!["b".into()], ..Default::default() },
        );
        let mut nodes = Nodes::new(["a", "b", "c"].map(|node| (node, Attached)));
        assert_eq!(seats(&next(&now, &said, &mut nodes, |node| node == "b").unwrap()), "aC");
        assert_eq!(step(&Partition { epoch: 2, ..now }, &said, [Attached; 2]), None);
    }
}

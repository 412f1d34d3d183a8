//! Whose turn it is: of the steps that wait, that of the query that has had the least service.
//!
//! Service is counted from a *floor*, that of the last step to get a turn. A newcomer starts there, and a
//! query that asks for little stays just below it. So neither pays for a long life, and nobody can save
//! up for a burst.

use std::{collections::BTreeMap, time::Duration};

/// How far below the floor a query can be.
const CREDIT: Duration = Duration::from_millis(10);

/// A step's place in the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub(super) service: Duration,
    number: u64,
}

/// A query has one step at a time, so the limits on queries bound this.
pub(super) struct Turns<Step> {
    capacity: usize,
    /// A turn that has lasted this long no longer counts: its step cannot be made to give way.
    pub(super) patience: Duration,
    floor: Duration,
    tickets: u64,
    waiting: BTreeMap<Ticket, Step>,
    /// With the time at which each began.
    running: Vec<(Ticket, Duration)>,
}

impl<Step> Turns<Step> {
    pub(super) fn new(capacity: usize, patience: Duration) -> Self {
        let (waiting, running) = Default::default();
        Self { capacity, patience, floor: Duration::ZERO, tickets: 0, waiting, running }
    }

    /// Adds a step of a query that has had so much `service`, or of a new one.
    pub(super) fn enqueue(&mut self, service: Option<Duration>, step: Step) -> Ticket {
        let service = service.map_or(self.floor, |it| it.max(self.floor.saturating_sub(CREDIT)));
        self.tickets += 1;
        let ticket = Ticket { service, number: self.tickets };
        self.waiting.insert(ticket, step);
        ticket
    }

    /// Begins a turn, if one is free and a step waits.
    pub(super) fn begin(&mut self, now: Duration) -> Option<(Ticket, Step)> {
        self.running.retain(|&(_, since)| now.saturating_sub(since) < self.patience);
        if self.running.len() >= self.capacity {
            return None;
        }
        let (ticket, step) = self.waiting.pop_first()?;
        self.floor = self.floor.max(ticket.service);
        self.running.push((ticket, now));
        Some((ticket, step))
    }

    pub(super) fn end(&mut self, ticket: Ticket) {
        self.running.retain(|&(other, _)| other != ticket);
    }

    /// Takes back a turn that could not be used. Its step keeps its place.
    pub(super) fn put_back(&mut self, ticket: Ticket, step: Step) {
        self.end(ticket);
        self.waiting.insert(ticket, step);
    }

    /// Takes out a step, unless it has begun.
    pub(super) fn cancel(&mut self, ticket: Ticket) -> Option<Step> {
        self.waiting.remove(&ticket)
    }

    pub(super) fn is_anyone_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// Gives the next step a turn of a millisecond, after which it wants another.
    fn serve(turns: &mut Turns<usize>) -> usize {
        let (ticket, query) = turns.begin(Duration::ZERO).unwrap();
        turns.end(ticket);
        turns.enqueue(Some(ticket.service + MS), query);
        query
    }

    fn busy(queries: usize) -> Turns<usize> {
        let mut turns = Turns::new(1, Duration::MAX);
        (0..queries).for_each(|query| _ = turns.enqueue(None, query));
        (0..queries * 100).for_each(|_| _ = serve(&mut turns));
        turns
    }

    #[test]
    fn a_light_query_goes_before_any_number_of_heavy_ones() {
        let (mut turns, mut service) = (busy(500), Duration::ZERO);
        for _ in 0..100 {
            turns.enqueue(Some(service), usize::MAX);
            let (ticket, query) = turns.begin(Duration::ZERO).unwrap();
            assert_eq!(query, usize::MAX);
            turns.end(ticket);
            service = ticket.service + MS / 10;
            (0..100).for_each(|_| _ = serve(&mut turns));
        }
    }

    #[test]
    fn neither_a_newcomer_nor_one_that_has_slept_takes_over() {
        let mut turns = busy(2);
        turns.enqueue(None, 2);
        turns.enqueue(Some(Duration::ZERO), 3);
        let mut counts = [0; 4];
        (0..52).for_each(|_| counts[serve(&mut turns)] += 1);
        assert_eq!(counts, [10, 10, 11, 21]);
    }

    #[test]
    fn a_turn_that_outlasts_the_patience_is_given_to_another() {
        let mut turns = Turns::new(1, 50 * MS);
        let [_, cancelled, _] = ["stuck", "cancelled", "next"].map(|it| turns.enqueue(None, it));
        assert_eq!(turns.cancel(cancelled), Some("cancelled"));
        let begun = [0, 49, 50].map(|now| turns.begin(now * MS).map(|(_, step)| step));
        assert_eq!(begun, [Some("stuck"), None, Some("next")]);
    }
}

//! One producer, as one subscriber reads it.
//!
//! A lane has a cursor and some [routes](Route): the planned one, and during a [repair](Repair) the
//! producer itself and the republishers that may hold its rows. Whichever route has what follows the
//! cursor moves it, and the others drop the same range. So no row is released twice or out of order,
//! however many legs bring it.

mod member;
mod partials;
mod time;

use std::sync::Arc;

use super::{
    feed::{Contact, Feed, Next},
    legs::{Legs, NO_LEG},
    output::Output,
    repair::{Holders, Repair},
    route::Route,
};
use crate::{Mark, Notice, Position, Producer, Span, SpanKind, frame::LegId};

/// Ticks for which planned feeds may wait for one another before the producer is read directly.
const LAG_TICKS: u32 = 20;

/// Ticks without a way forward before a stall is reported.
pub(super) const STALL_TICKS: u32 = 10;

#[derive(Debug)]
pub(super) struct Lane {
    pub(super) producer: Arc<Producer>,
    /// Everything up to here has been released or reported. Absent until a source says where to start.
    pub(super) cursor: Option<Position>,
    /// The latest start that a source has proposed. Each is early enough, so the latest is best.
    proposed: Option<Position>,
    /// No span goes back beyond this, whatever is proposed.
    floor: Position,
    /// The last position to read: the producer's, once it has left.
    end: Option<Position>,
    /// Its end has been released, and it holds nothing.
    pub(super) finished: bool,
    planned: Route,
    /// Whether the planned feeds carry all that is wanted. A producer can be heard of on one leg
    /// before the plan has the other.
    covered: bool,
    repair: Option<Repair>,
    /// Ticks for which the lane has been waiting without moving.
    waited: u32,
    /// The planned feeds have kept one another waiting, and have not caught up since.
    lagging: bool,
    cursor_at_tick: Position,
    /// A stall has been reported, and not its end.
    stalled: bool,
    /// As the spans released so far have it.
    mark: Mark,
    /// It has been level with its sources at least once.
    caught_up: bool,
    /// Partials will not do for the rows up to here.
    rows_through: Position,
}

impl Lane {
    pub(super) fn new(producer: Arc<Producer>, floor: Position) -> Self {
        Self {
            producer,
            cursor: None,
            proposed: None,
            floor,
            end: None,
            finished: false,
            planned: Route::default(),
            covered: false,
            repair: None,
            waited: 0,
            lagging: false,
            cursor_at_tick: Position::ZERO,
            stalled: false,
            mark: Mark::NONE,
            caught_up: false,
            rows_through: Position::ZERO,
        }
    }

    /// Sets the planned feeds. Those that stay keep what they hold, since their legs are unchanged.
    pub(super) fn reroute(&mut self, carriers: &[LegId], covered: bool, legs: &mut Legs) {
        // A producer that has dropped out of the plan may have been removed, which a new search shows.
        if self.covered && !covered {
            self.end_repair(legs);
        }
        let feeds = &mut self.planned.feeds;
        feeds
            .extract_if(.., |feed| !carriers.contains(&feed.leg))
            .for_each(|feed| feed.discard(legs));
        for &leg in carriers {
            if !feeds.iter().any(|feed| feed.leg == leg) {
                feeds.push(Feed::new(leg, legs.contact(leg)));
            }
        }
        self.covered = covered;
    }

    pub(super) fn feed(&mut self, leg: LegId) -> Option<&mut Feed> {
        self.feeds_mut().find(|feed| feed.leg == leg)
    }

    pub(super) fn is_carried_by(&self, leg: LegId) -> bool {
        self.feeds().any(|feed| feed.leg == leg)
    }

    pub(super) fn propose(&mut self, start: Option<Position>) {
        self.proposed = self.proposed.max(start);
    }

    pub(super) fn ends_at(&mut self, end: Position) {
        self.end = Some(self.end.map_or(end, |known| known.min(end)));
    }

    pub(super) fn found_holders(&mut self, holders: Holders, legs: &mut Legs) {
        let Some(repair) = &mut self.repair else { return };
        repair.open_holders(holders.routes, &self.producer, legs);
        if let Some(direct) = repair.unreachable_producer().filter(|_| holders.gone) {
            self.give_up_on(direct, legs);
        }
    }

    /// Takes it that the producer is gone, as the source of `leg` would say if it could. Unless its end is
    /// known, all that follows the cursor is in doubt.
    pub(super) fn give_up_on(&mut self, leg: LegId, legs: &mut Legs) {
        let Some(feed) = self.feed(leg) else { return };
        feed.reset(Contact::Open { head: Position::MAX }, legs);
        feed.receive(Span::empty(SpanKind::Lost, Position::ZERO, Position::MAX), None);
        self.propose(Some(Position::ZERO));
        self.ends_at(Position::MAX);
    }

    /// Has the lane read only what the producer is known to have `lost`.
    pub(super) fn mend(&mut self, lost: Span) {
        let mut feed = Feed::new(NO_LEG, Contact::Open { head: lost.through });
        feed.receive(lost, None);
        self.planned.feeds.push(feed);
        (self.cursor, self.end) = (Some(lost.after), Some(lost.through));
    }

    /// What the lane counts against the merge's buffer.
    pub(super) fn bytes(&self) -> usize {
        self.feeds().map(|feed| feed.bytes).sum()
    }

    /// How many rows it holds back.
    pub(super) fn rows(&self) -> usize {
        self.feeds().map(Feed::rows).sum()
    }

    /// Whether nothing is waiting, so that the passing of time changes nothing.
    pub(super) fn is_calm(&self) -> bool {
        self.repair.is_none() && !self.stalled && !self.is_behind()
    }

    /// Releases all that can be released, and starts or ends a repair.
    pub(super) fn advance(&mut self, legs: &mut Legs, output: &mut Output) {
        if let (None, Some(start)) = (self.cursor, self.proposed) {
            self.cursor = Some(start.max(self.floor));
            self.report(SpanKind::Rows, output);
            // To know where to start is not yet to move.
            if self.stalled {
                self.report(SpanKind::Stalled, output);
            }
        }
        while let Some(cursor) = self.cursor {
            for feed in self.feeds_mut() {
                feed.cut(cursor, |rows| legs.dropped += rows.range.len() as u64);
            }
            if self.end.is_some_and(|end| cursor >= end) {
                self.finished = true;
                let end = Span::at(SpanKind::End, cursor).marked(self.known_mark(cursor));
                self.planned.feeds.drain(..).for_each(|feed| feed.discard(legs));
                self.end_repair(legs);
                self.resume(output);
                return output.span(&self.producer, end);
            }
            if let Some(span) = self.release(cursor, legs, output) {
                self.emit(span, output);
            } else if let Some(through) = self.gap(cursor, legs) {
                let producer = self.producer.name.clone();
                output.notice(Notice::Gap { producer, after: cursor, through });
                self.emit(Span::empty(SpanKind::Lost, cursor, through), output);
            } else {
                break;
            }
        }
        self.manage_repair(legs);
        if self.stalled && self.is_level() {
            self.resume(output);
            self.report(SpanKind::Rows, output);
        }
        self.keep_time(output);
    }

    /// Lets one tick pass. Call [`Self::advance`] afterwards.
    pub(super) fn tick(&mut self, legs: &Legs, output: &mut Output) {
        let owed = self.way().is_some_and(|way| way.owes(self.position()));
        let waiting = self.is_behind() || !self.has_a_way() || owed;
        self.waited = if waiting { self.waited.saturating_add(1) } else { 0 };

        // A direct read is usually a little ahead, so the plan only has to come within a tick of it.
        let near =
            |feed: &Feed| feed.contact != Contact::Awaited && feed.progress >= self.cursor_at_tick;
        let caught_up = self.covered && self.planned.feeds.iter().all(near);
        self.lagging =
            if self.lagging { !caught_up } else { self.is_behind() && self.waited >= LAG_TICKS };
        self.cursor_at_tick = self.position();

        if !self.stalled && self.waited >= STALL_TICKS && !self.has_a_way() {
            self.stalled = true;
            let failure = self.repair.as_ref().and_then(|repair| repair.failure(legs));
            let cause = failure.unwrap_or("they are being fetched from elsewhere").to_owned();
            output.notice(Notice::Stalled { publisher: self.producer.name.clone(), cause });
            self.report(SpanKind::Stalled, output);
        }
    }

    fn release(&mut self, cursor: Position, legs: &mut Legs, output: &mut Output) -> Option<Span> {
        let end = self.end.unwrap_or(Position::MAX);
        let planned = self.covered.then_some(&mut self.planned);
        let repairs = self.repair.iter_mut().flat_map(Repair::routes_mut);
        planned
            .into_iter()
            .chain(repairs)
            .find_map(|route| route.release(cursor, end, legs, output))
    }

    fn emit(&mut self, span: Span, output: &mut Output) {
        self.resume(output);
        self.mark.quiet = false;
        output.span(&self.producer, span.marked(self.mark));
        self.cursor = Some(span.through);
        self.waited = 0;
    }

    fn resume(&mut self, output: &mut Output) {
        if std::mem::take(&mut self.stalled) {
            output.notice(Notice::Resumed { publisher: self.producer.name.clone() });
        }
    }

    /// How far the producer is known to have lost what follows `cursor`.
    fn lost(&self, cursor: Position) -> Option<Position> {
        let ends = self.feeds().filter_map(|feed| match feed.next(cursor) {
            Next::Lost(through) => Some(through),
            _ => None,
        });
        ends.max()
    }

    /// The end of the range after `cursor` that nobody holds, once that is settled.
    fn gap(&self, cursor: Position, legs: &Legs) -> Option<Position> {
        let repair = self.repair.as_ref()?;
        let lost = repair.given_up(cursor, legs)?;
        let routes = self.covered.then_some(&self.planned).into_iter().chain(repair.routes());
        routes.filter_map(|route| route.resumes(cursor)).chain([lost]).chain(self.end).min()
    }

    fn manage_repair(&mut self, legs: &mut Legs) {
        let cursor = self.position();
        let troubled = self.lagging
            || self.planned.resumes(cursor).is_some()
            || self.planned.feeds.iter().any(|feed| {
                feed.is_down()
                    || feed.stalled
                    || (self.cursor.is_none() && feed.contact != Contact::Awaited)
            });
        if !troubled || self.repair.as_ref().is_some_and(|repair| repair.must_restart(cursor)) {
            self.end_repair(legs);
        }
        if troubled {
            let lost = self.cursor.and_then(|cursor| self.lost(cursor));
            self.repair.get_or_insert_default().escalate(cursor, lost, &self.producer, legs);
        }
    }

    fn end_repair(&mut self, legs: &mut Legs) {
        if let Some(repair) = self.repair.take() {
            repair.close(legs);
        }
    }

    /// The route that is to bring the next row: the plan, or the producer itself. Holders do not count:
    /// two republishers could each take the other for a way.
    fn way(&self) -> Option<&Route> {
        self.repair.as_ref().map_or(self.covered.then_some(&self.planned), Repair::direct)
    }

    /// Whether the next row can be expected.
    fn has_a_way(&self) -> bool {
        (self.repair.is_none() && !self.stalled)
            || self.way().is_some_and(|way| way.is_flowing(self.position()))
    }

    /// Whether there is nothing to wait for. That a link has opened proves no more than that: it may
    /// fail again before it brings a row.
    fn is_level(&self) -> bool {
        self.way().is_some_and(|way| way.is_flowing(self.position()) && !way.owes(self.position()))
    }

    /// Whether the planned feeds are incomplete, or some are waiting for the others.
    fn is_behind(&self) -> bool {
        let behind =
            |feed: &Feed| feed.contact == Contact::Awaited || feed.progress > self.position();
        !self.covered || self.planned.feeds.iter().any(behind)
    }

    /// Releases a span that only says how the lane stands. Without a cursor it is at zero, since one at
    /// the floor would be taken for the start.
    fn report(&mut self, kind: SpanKind, output: &mut Output) {
        self.mark.quiet = false;
        let span = Span::at(kind, self.cursor.unwrap_or_default());
        output.span(&self.producer, span.marked(self.mark));
    }

    fn position(&self) -> Position {
        self.cursor.unwrap_or(self.floor)
    }

    fn feeds(&self) -> impl Iterator<Item = &Feed> {
        let repairs = self.repair.iter().flat_map(Repair::routes);
        self.planned.feeds.iter().chain(repairs.flat_map(|route| &route.feeds))
    }

    fn feeds_mut(&mut self) -> impl Iterator<Item = &mut Feed> {
        let repairs = self.repair.iter_mut().flat_map(Repair::routes_mut);
        self.planned.feeds.iter_mut().chain(repairs.flat_map(|route| &mut route.feeds))
    }
}

//! `SESSION`: runs of rows with less than a gap between them.

use std::{cmp::Reverse, collections::BinaryHeap};

use streamgrid_model::{EvalError, Timestamp};

use super::{Cut, Lever, Map, Oldest, Operator, Outcome, Outlet, Relief, Writer};
use crate::{
    Failure,
    aggregate::{Grouping, Groups},
    changes::{Changes, after, integers},
    row::{self, Row},
};

#[derive(Clone, Debug)]
pub(crate) struct Gap {
    pub(crate) time: usize,
    pub(crate) length: i64,
    pub(crate) partition: Vec<usize>,
    /// How far each row's instant is past its time.
    pub(crate) delay: i64,
}

impl Gap {
    fn deadline(&self, session: &Session) -> i64 {
        after(session.end - 1, self.delay)
    }
}

struct Session {
    start: i64,
    end: i64,
    groups: Groups,
}

/// Takes insertions in the order of their time. It aggregates each session as it grows, and gives it
/// when it ends: the keys, the calls, and then its bounds.
pub(crate) struct Sessions {
    gap: Gap,
    grouping: Grouping,
    open: Map<Row, Session>,
    /// Each open session once, at a deadline that it has had.
    agenda: BinaryHeap<Reverse<(i64, Row)>>,
    bytes: usize,
    oldest: Oldest,
    writer: Writer,
}

impl Sessions {
    pub(crate) fn new(gap: &Gap, grouping: &Grouping) -> Self {
        Self {
            gap: gap.clone(),
            grouping: grouping.clone(),
            open: Map::default(),
            agenda: BinaryHeap::new(),
            bytes: 0,
            oldest: Oldest::new(),
            writer: grouping.writer_with_bounds(),
        }
    }

    fn close_before(&mut self, to: i64, outlet: &mut Outlet<'_>) -> Outcome {
        while self.agenda.peek().is_some_and(|Reverse((due, _))| *due < to)
            && let Some(Reverse((due, key))) = self.agenda.pop()
        {
            let deadline = self.gap.deadline(&self.open[&key]);
            if deadline > due {
                self.agenda.push(Reverse((deadline, key)));
            } else if let Some(Session { start, end, groups }) = self.open.swap_remove(&key) {
                self.bytes -= 2 * row::footprint(&key) + groups.bytes();
                let bounds = [start, end].map(|time| Timestamp::from_nanos(time).into());
                groups.close(&self.grouping, &bounds, deadline, &mut self.writer, outlet)?;
            }
        }
        Ok(())
    }
}

impl Operator for Sessions {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        let mut key = Vec::new();
        self.oldest.earn(changes.len());
        for (row, &time) in integers(changes.column(self.gap.time)).iter().enumerate() {
            self.close_before(changes.instants[row], outlet)?;
            let end = time.checked_add(self.gap.length);
            let end = end.ok_or_else(|| Failure::new(EvalError::TimeOverflow, "window_end"))?;
            key.clear();
            row::put_key(&mut key, &changes.batch, &self.gap.partition, row);
            let index = self.open.get_index_of(&key[..]).unwrap_or_else(|| {
                let session = Session { start: time, end, groups: Groups::default() };
                self.bytes += 2 * row::footprint(&key) + session.groups.bytes();
                self.agenda.push(Reverse((self.gap.deadline(&session), Row::from_slice(&key))));
                self.open.insert_full(Row::from_slice(&key), session).0
            });
            let session = &mut self.open[index];
            session.end = end;
            self.bytes -= session.groups.bytes();
            session.groups.add(&self.grouping, &changes.batch, row..row + 1)?;
            self.bytes += session.groups.bytes();
        }
        Ok(())
    }

    fn advance(&mut self, to: i64, outlet: &mut Outlet<'_>) -> Outcome {
        self.close_before(to, outlet)?;
        self.oldest.refresh(to, self.open.values().map(|it| after(it.start, self.gap.delay)));
        self.writer.flush(outlet)
    }

    fn bytes(&self) -> usize {
        self.bytes
    }

    fn oldest(&self) -> i64 {
        self.oldest.instant
    }

    fn lever(&self, relief: Relief) -> Option<Lever> {
        Lever::shedding(relief, "sessions", &[&self.gap.partition])
    }

    fn cut(&mut self, cut: Cut, _: &mut Outlet<'_>) -> Outcome {
        self.agenda.retain(|Reverse((_, key))| cut.keeps(key));
        self.open.retain(|key, _| cut.keeps(key));
        self.open.shrink_to_fit();
        let sizes = self.open.iter().map(|(key, it)| 2 * row::footprint(key) + it.groups.bytes());
        self.bytes = sizes.sum();
        Ok(())
    }
}

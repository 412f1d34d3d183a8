//! Aggregation of groups that are complete at a known time.

use std::collections::BTreeMap;

use super::{Cut, Deadline, Lever, Operator, Outcome, Outlet, Relief, Writer};
use crate::{
    aggregate::{Grouping, Groups},
    changes::Changes,
};

/// Takes insertions in any order, and gives each group once, at its deadline.
pub(crate) struct Closing {
    grouping: Grouping,
    deadline: Deadline,
    open: BTreeMap<i64, Groups>,
    bytes: usize,
    writer: Writer,
}

impl Closing {
    pub(crate) fn new(grouping: &Grouping, deadline: Deadline) -> Self {
        let mut open = BTreeMap::new();
        if let Deadline::At(instant) = deadline {
            open.insert(instant, Groups::initial(grouping));
        }
        let bytes = open.values().map(Groups::bytes).sum();
        Self { grouping: grouping.clone(), deadline, open, bytes, writer: grouping.writer() }
    }
}

impl Operator for Closing {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        let deadline_of = |row| self.deadline.of(&changes.batch, row);
        let mut start = 0;
        while start < changes.len() {
            let deadline = deadline_of(start);
            let other = (start..changes.len()).find(|&row| deadline_of(row) != deadline);
            let rows = start..other.unwrap_or(changes.len());
            start = rows.end;
            if deadline < outlet.watermark() {
                outlet.context.late.missed += rows.len() as u64;
                continue;
            }
            let groups = self.open.entry(deadline).or_insert_with(|| {
                self.bytes += Groups::default().bytes();
                Groups::default()
            });
            self.bytes -= groups.bytes();
            groups.add(&self.grouping, &changes.batch, rows)?;
            self.bytes += groups.bytes();
        }
        Ok(())
    }

    fn advance(&mut self, to: i64, outlet: &mut Outlet<'_>) -> Outcome {
        while let Some(entry) = self.open.first_entry().filter(|entry| *entry.key() < to) {
            let (deadline, groups) = entry.remove_entry();
            self.bytes -= groups.bytes();
            outlet.charge(self.bytes)?;
            groups.close(&self.grouping, &[], deadline, &mut self.writer, outlet)?;
        }
        self.writer.flush(outlet)
    }

    fn bytes(&self) -> usize {
        self.bytes
    }

    fn lever(&self, relief: Relief) -> Option<Lever> {
        self.grouping.lever(relief)
    }

    fn cut(&mut self, cut: Cut, _: &mut Outlet<'_>) -> Outcome {
        self.open.values_mut().for_each(|groups| groups.shed(&self.grouping, cut));
        self.bytes = self.open.values().map(Groups::bytes).sum();
        Ok(())
    }
}

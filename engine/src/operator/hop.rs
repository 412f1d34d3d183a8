//! `HOP` and `TUMBLE`.

use std::collections::BTreeMap;

use streamgrid_model::{Column, EvalError, Timestamp, Values};

use super::{Coupling, Cut, Lever, Operator, Outcome, Outlet, Relief, Writer, blocks::Blocks};
use crate::{
    Failure, Partials, QueryError, Summary,
    aggregate::{Grouping, Groups},
    changes::{CHUNK, Changes, END, after, integers},
};

/// From how many slides in a window on it pays to keep [`Blocks`].
const MANY_SLIDES: i64 = 16;

/// Windows of `size` that start at the multiples of `slide`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hop {
    pub(crate) time: usize,
    pub(crate) slide: i64,
    pub(crate) size: i64,
}

impl Hop {
    /// The length of the longest stretches of time that no window's bound cuts.
    pub(crate) fn pane(self) -> i64 {
        num_integer::gcd(self.slide, self.size)
    }

    /// The starts of the first and the last window that hold `time`. If none does, the first is greater.
    fn starts(self, time: i64) -> Result<(i64, i64), QueryError> {
        let floor = |time: i64| time.checked_sub(time.rem_euclid(self.slide));
        let starts = || {
            let first = floor(time.checked_sub(self.size)?)?.checked_add(self.slide)?;
            let last = floor(time)?;
            last.checked_add(self.size)?.checked_add(self.slide).map(|_| (first, last))
        };
        starts().ok_or_else(|| Failure::new(EvalError::TimeOverflow, "window_end").into())
    }
}

/// Gives a copy of each row for each of its windows.
impl Operator for Hop {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        let (mut rows, mut starts) = (Vec::new(), Vec::new());
        let column = changes.column(self.time);
        for (row, &time) in integers(column).iter().enumerate() {
            if !column.is_null(row) {
                let (first, last) = self.starts(time)?;
                starts.extend((first..=last).step_by(self.slide as usize));
                rows.resize(starts.len(), row as u32);
            }
            if rows.len() >= CHUNK || row + 1 == changes.len() {
                let ends = starts.iter().map(|start| start + self.size).collect();
                let bounds = [std::mem::take(&mut starts), ends];
                let bounds = bounds.map(|times| Column::new(Values::Timestamp(times), None));
                outlet.emit(&changes.take(&rows).with_columns(bounds))?;
                rows.clear();
            }
        }
        Ok(())
    }

    fn coupling(&self) -> Coupling {
        Coupling::Fused
    }
}

/// Aggregates by window, and gives each when it closes: the keys, the calls, and then its bounds.
///
/// A row is added once, to its *pane* (Li et al., "No pane, no gain"), a stretch of time that no
/// window's bound cuts. A window is the merge of its panes.
pub(crate) struct Panes {
    hop: Hop,
    /// The length of a pane.
    pane: i64,
    /// How long after its last instant a window closes. If there is none, all close at `last`.
    delay: Option<i64>,
    last: i64,
    grouping: Grouping,
    /// By start.
    panes: BTreeMap<i64, Groups>,
    /// Only for long windows, and for states that merging makes smaller.
    blocks: Option<Blocks>,
    /// Windows that start earlier have been given.
    next: i64,
    /// Of the panes.
    bytes: usize,
    writer: Writer,
}

impl Panes {
    pub(crate) fn new(hop: Hop, delay: Option<i64>, last: Option<i64>, by: &Grouping) -> Self {
        Self {
            hop,
            pane: hop.pane(),
            delay,
            last: last.unwrap_or(END),
            grouping: by.clone(),
            panes: BTreeMap::new(),
            blocks: (hop.size / hop.slide >= MANY_SLIDES && by.is_compact()).then(Blocks::default),
            next: i64::MIN,
            bytes: 0,
            writer: by.writer_with_bounds(),
        }
    }

    fn deadline(&self, start: i64) -> i64 {
        let end = start + self.hop.size;
        self.delay.map_or(END, |delay| after(end - 1, delay)).min(self.last)
    }

    /// The first window that holds `time` and is still open at `watermark`, and whether one is not.
    fn first_open(&self, time: i64, watermark: i64) -> Result<(Option<i64>, bool), QueryError> {
        let (first, last) = self.hop.starts(time)?;
        let mut starts = (first..=last).step_by(self.hop.slide as usize);
        let open = starts.find(|&start| self.deadline(start) >= watermark);
        Ok((open, first <= last && open != Some(first)))
    }

    /// Has so many `rows` added to the pane that holds `time`, unless all its windows have closed.
    fn add(
        &mut self,
        time: i64,
        rows: u64,
        add: impl Fn(&mut Groups, &Grouping) -> Outcome,
        outlet: &mut Outlet<'_>,
    ) -> Outcome {
        let (open, is_missed) = self.first_open(time, outlet.watermark())?;
        if is_missed {
            outlet.context.late.missed += rows;
        }
        let Some(open) = open else { return Ok(()) };
        if is_missed {
            // The closed ones may have been empty, and so passed over.
            self.next = self.next.max(open);
        }
        let start = time - time.rem_euclid(self.pane);
        let pane = self.panes.entry(start).or_insert_with(|| {
            self.bytes += Groups::default().bytes();
            Groups::default()
        });
        self.bytes -= pane.bytes();
        add(pane, &self.grouping)?;
        self.bytes += pane.bytes();
        self.blocks.iter_mut().try_for_each(|it| it.update(start, |it| add(it, &self.grouping)))
    }

    /// Takes out the groups of the window at `start`, and drops the panes that no later one needs.
    fn window(&mut self, start: i64, outlet: &mut Outlet<'_>) -> Result<Groups, QueryError> {
        self.next = start + self.hop.slide;
        let mut window = None::<Groups>;
        while let Some(entry) = self.panes.first_entry().filter(|it| *it.key() < self.next) {
            let pane = entry.remove();
            self.bytes -= pane.bytes();
            match &mut window {
                Some(window) => window.merge(&self.grouping, &pane),
                None => window = Some(pane),
            }
        }
        let mut window = window.unwrap_or_default();
        let end = start + self.hop.size;
        let Some(blocks) = &mut self.blocks else {
            for (_, pane) in self.panes.range(..end) {
                window.merge(&self.grouping, pane);
                outlet.charge(self.bytes + window.bytes())?;
            }
            return Ok(window);
        };
        let charge = |bytes| outlet.charge(self.bytes + bytes);
        blocks.cover(self.next..end, self.pane, &self.panes, &self.grouping, charge)?;
        blocks.iter().for_each(|block| window.merge(&self.grouping, block));
        outlet.charge(self.bytes() + window.bytes())?;
        Ok(window)
    }
}

impl Operator for Panes {
    fn push(&mut self, _: usize, changes: &Changes, outlet: &mut Outlet<'_>) -> Outcome {
        let column = changes.column(self.hop.time);
        let (times, mut row) = (integers(column), 0);
        while let Some(&time) = times.get(row) {
            if column.is_null(row) {
                row += 1;
                continue;
            }
            let start = time.saturating_sub(time.rem_euclid(self.pane));
            let pane = start..start.saturating_add(self.pane);
            let is_elsewhere = |&row: &usize| column.is_null(row) || !pane.contains(&times[row]);
            let rows = row..(row + 1..times.len()).find(is_elsewhere).unwrap_or(times.len());
            row = rows.end;
            let add = |it: &mut Groups, by: &Grouping| it.add(by, &changes.batch, rows.clone());
            self.add(time, rows.len() as u64, add, outlet)?;
        }
        Ok(())
    }

    fn push_partials(
        &mut self,
        partials: &Partials,
        shape: &Summary,
        outlet: &mut Outlet<'_>,
    ) -> Outcome {
        let places = partials.places_of(shape)?;
        partials.panes().try_for_each(|(time, packed)| {
            self.add(time, packed.rows(), |it, by| it.unpack(by, packed, &places), outlet)
        })
    }

    fn advance(&mut self, to: i64, outlet: &mut Outlet<'_>) -> Outcome {
        while let Some((&pane, _)) = self.panes.first_key_value() {
            let start = self.hop.starts(pane)?.0.max(self.next);
            let instant = self.deadline(start);
            if instant >= to {
                break;
            }
            let bounds = [start, start + self.hop.size].map(|it| Timestamp::from_nanos(it).into());
            let window = self.window(start, outlet)?;
            window.close(&self.grouping, &bounds, instant, &mut self.writer, outlet)?;
        }
        self.writer.flush(outlet)
    }

    fn bytes(&self) -> usize {
        self.bytes + self.blocks.as_ref().map_or(0, Blocks::bytes)
    }

    fn lever(&self, relief: Relief) -> Option<Lever> {
        self.grouping.lever(relief)
    }

    fn cut(&mut self, cut: Cut, _: &mut Outlet<'_>) -> Outcome {
        self.panes.values_mut().for_each(|pane| pane.shed(&self.grouping, cut));
        self.bytes = self.panes.values().map(Groups::bytes).sum();
        // They are merged anew from the panes.
        self.blocks.iter_mut().for_each(|blocks| *blocks = Blocks::default());
        Ok(())
    }
}

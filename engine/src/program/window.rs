//! The operators for each kind of window.

use std::time::Duration;

use streamgrid_model::{
    DataType, Expr, Field,
    plan::{Analytic, Plan, Relief, SortKey, Window},
};

use super::{
    Begin, Mode, Recall, Refusal,
    compile::{Compiled, Compiler, Reading},
    edge::{Clock, Edge, Order, Role, Updates},
};
use crate::{
    aggregate::Grouping,
    changes::{END, after},
    operator::{
        Deadline,
        hop::Hop,
        range::{Extent, Range, Recent},
        rank::{ClosingOver, Over},
        rows::Rows,
        session::{Gap, Sessions},
    },
};

impl<'a> Compiler<'a> {
    pub(super) fn window(&mut self, plan: &'a Plan, window: &Window, reading: Reading) -> Compiled {
        let input = &plan.inputs[0];
        let begin = match window {
            Window::Landmark { since: Some(_), .. } | Window::Snapshot { .. } => Begin::Earliest,
            Window::Rows { partition, count: 1, .. } if is_channel(input, partition) => {
                Begin::Latest
            }
            _ => reading.begin,
        };
        let edge = self.plan(input, Reading { begin, ..reading })?;
        Ok(match *window {
            Window::Hop { time, slide, size } => self.hop(edge, Hop { time, slide, size }),
            Window::Session { time, gap, ref partition } => {
                let grouping = Grouping::identity(&edge.fields);
                let rows = edge.clone();
                self.sessions(edge, (time, gap, partition), grouping, rows, "")?
            }
            Window::Range { length, slide, .. } => {
                self.range(edge, Extent { length, slide }, reading.mode)
            }
            Window::Rows { ref partition, count, ref order } => {
                self.rows(edge, (partition, count, order), reading.mode)
            }
            // The optimiser has made a filter of their times.
            Window::Landmark { .. } => edge,
            Window::Snapshot { last, .. } => {
                Edge { last: edge.last.or(Some(last.as_nanos().min(END))), ..edge }
            }
        })
    }

    fn hop(&mut self, edge: Edge, hop: Hop) -> Edge {
        let step = self.add(hop_label(&edge, hop), [(&edge, Recall::Span(0))], move || hop);
        let family = edge.new_family();
        let clocks = edge.clock(hop.time).and_then(|Clock { least, most, .. }| {
            let start = Clock { least, most: most.checked_add(hop.size - 1)?, family };
            let end =
                Clock { least: least.checked_sub(hop.size)?, most: most.checked_sub(1)?, family };
            Some([start, end])
        });
        let order = if edge.order == Order::Net { Order::Ordered } else { edge.order };
        Edge { step, order, ..edge }.extended(bounds([0, 1].map(|it| clocks.map(|all| all[it]))))
    }

    /// Aggregates each session. The result has the columns of `groups`, and then the bounds.
    pub(super) fn sessions(
        &mut self,
        mut edge: Edge,
        (time, length, partition): (usize, i64, &[usize]),
        grouping: Grouping,
        groups: Edge,
        computes: &str,
    ) -> Compiled {
        let delay = delay_of(&edge, time, "SESSION")?;
        if edge.clock(time).is_none() {
            edge = self.filter(edge, &is_known(time));
        }
        let edge = self.ordered_by(edge, time, delay);
        let mut label = format!("Session on {}, gap {:?}", edge.fields[time].name, span(length));
        if !partition.is_empty() {
            label += &format!(", for each {}", edge.names(partition));
        }
        let gap = Gap { time, length, partition: partition.to_vec(), delay };
        let start = move || Sessions::new(&gap, &grouping);
        let step = self.add(label + computes, [(&edge, Recall::Held)], start);
        let end = edge.clock(time).map(|_| Clock::exact(delay.saturating_sub(1), 0));
        let last = edge.last.map(|last| after(last, length));
        let groups = Edge { step, order: Order::Ordered, last, ..groups.without_clocks() };
        Ok(groups.extended(bounds([None, end])))
    }

    fn range(&mut self, edge: Edge, extent: Extent, mode: Mode) -> Edge {
        let label = range_label(extent);
        if mode == Mode::Once {
            let step = self.add(label, [(&edge, Recall::All)], move || Recent::new(extent));
            return Edge { step, ..edge };
        }
        let recall = Recall::Span(extent.length.saturating_add(extent.slide));
        let width = edge.fields.len();
        let step = self.add(label, [(&edge, recall)], move || Range::new(extent, width));
        // Rows that are shed leave out of turn.
        let sheds = self.relief == Some(Relief::Shed);
        let updates = if sheds { Updates::Any } else { Updates::Fifo(Vec::new()) };
        Edge { step, updates, order: Order::Ordered, ..edge.changing() }
    }

    fn rows(&mut self, edge: Edge, window: (&[usize], usize, &[usize]), mode: Mode) -> Edge {
        let (partition, count, order) = (window.0.to_vec(), window.1, window.2.to_vec());
        let mut label = format!("Window ROWS {count}");
        if !partition.is_empty() {
            label += &format!(" for each {}", edge.names(&partition));
        }
        if mode == Mode::Once {
            let newest = |column| SortKey { descending: true, ..SortKey::ascending(column) };
            let number = (Field::new("row_number", DataType::BigInt), Role::default());
            let (outputs, numbered) = (edge.outputs(0..edge.fields.len()), edge.extended([number]));
            let over = Over {
                function: Analytic::RowNumber,
                partition,
                order: order.into_iter().map(newest).collect(),
                limit: i64::try_from(count).unwrap_or(i64::MAX),
                types: numbered.types(),
            };
            let start = move || ClosingOver::new(&over, Deadline::At(END));
            let step = self.add(label, [(&numbered, Recall::All)], start);
            return self.project(Edge { step, ..numbered }, outputs);
        }
        // A late row can still be the newest, but it cannot be put among others.
        let edge = if count == 1 { self.ordered(edge) } else { self.ordered_by(edge, order[0], 0) };
        let (updates, types) = (Updates::Fifo(partition.clone()), edge.types());
        let start = move || Rows::new(&partition, count, &order, &types);
        Edge { step: self.add(label, [(&edge, Recall::Held)], start), updates, ..edge.changing() }
    }
}

/// Whether these columns are the key of the table that the plan reads.
fn is_channel(plan: &Plan, columns: &[usize]) -> bool {
    let table = plan.tables()[0];
    let is_there = |&key: &usize| columns.iter().any(|&it| plan.fields[it] == table.columns[key]);
    columns.len() == table.key.len() && table.key.iter().all(is_there)
}

/// How long an operator that goes through insertions in the order of a column must wait for them.
pub(super) fn delay_of(edge: &Edge, column: usize, operator: &'static str) -> Result<i64, Refusal> {
    match edge.clock(column) {
        _ if !edge.is_append_only() => Err(Refusal::Changing(operator)),
        Some(clock) => Ok(clock.most),
        // Nothing is released before the end.
        None if edge.last == Some(END) => Ok(0),
        None => Err(Refusal::NotEventTime { operator, column: edge.fields[column].name.clone() }),
    }
}

pub(super) fn is_known(column: usize) -> Expr {
    Expr::Not(Expr::IsNull(Expr::Column(column).into()).into())
}

/// The columns that a window adds.
pub(super) fn bounds([start, end]: [Option<Clock>; 2]) -> [(Field, Role); 2] {
    [("window_start", start), ("window_end", end)]
        .map(|(name, clock)| (Field::new(name, DataType::Timestamp), Role::key(clock)))
}

pub(super) fn range_label(extent: Extent) -> String {
    match extent {
        Extent { length: 1, slide: 1 } => "Window NOW".into(),
        Extent { length, slide: 1 } => format!("Window RANGE {:?}", span(length)),
        Extent { length, slide } => {
            format!("Window RANGE {:?} SLIDE {:?}", span(length), span(slide))
        }
    }
}

pub(super) fn hop_label(edge: &Edge, Hop { time, slide, size }: Hop) -> String {
    let time = &edge.fields[time].name;
    if slide == size {
        format!("Tumble on {time}, size {:?}", span(size))
    } else {
        format!("Hop on {time}, slide {:?}, size {:?}", span(slide), span(size))
    }
}

pub(super) fn span(nanos: i64) -> Duration {
    Duration::from_nanos(nanos.unsigned_abs())
}

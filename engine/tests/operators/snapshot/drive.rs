//! Feeds a graph as a node would: in random batches, interleavings and steps of the watermark.

use std::collections::VecDeque;

use rand::{RngExt, rngs::StdRng};
use streamgrid_engine::{Begin, Graph, Late, Program, QueryError};
use streamgrid_model::{BatchBuilder, Value};

use super::streams::{PRODUCERS, Row, Streams, time_of};
use crate::reference;

#[derive(Debug, PartialEq)]
pub(super) struct Change {
    pub(super) instant: i64,
    pub(super) sign: i64,
    pub(super) row: Row,
}

/// What one producer has yet to send for one source.
struct Leg<'a> {
    source: usize,
    producer: &'static str,
    rows: VecDeque<&'a Row>,
}

pub(super) struct Run<'a> {
    program: &'a Program,
    graph: Graph,
    legs: Vec<Leg<'a>>,
    random: &'a mut StdRng,
    changes: Vec<Change>,
    /// How far the watermark runs ahead of what is due.
    haste: i64,
}

/// The changes, the late rows, and what was needed of each source on the way.
pub(super) type Seen = (Vec<Change>, Late, Vec<i64>);

impl<'a> Run<'a> {
    pub(super) fn new(program: &'a Program, streams: &'a Streams, random: &'a mut StdRng) -> Self {
        let mut legs = Vec::new();
        for (source, it) in program.sources().iter().enumerate() {
            let admits = |row: &&Row| reference::is(true, &it.filter, row).unwrap_or(true);
            legs.extend(PRODUCERS.map(|producer| {
                let rows = streams.rows[&it.table.name].iter().filter(admits);
                Leg {
                    source,
                    producer,
                    rows: rows.filter(|row| row[4] == producer.into()).collect(),
                }
            }));
        }
        Self {
            program,
            graph: Graph::new(program, 1 << 26),
            legs,
            random,
            changes: Vec::new(),
            haste: 0,
        }
    }

    /// The changes up to where it ends or runs out of `memory`, and whether it has given up state.
    pub(super) fn within(mut self, memory: usize, title: &str) -> (Vec<Change>, bool) {
        self.graph = Graph::new(self.program, memory);
        let outcome = self.run(40).and_then(|()| self.graph.finish());
        assert!(matches!(outcome, Ok(()) | Err(QueryError::Memory { .. })), "{outcome:?}, {title}");
        self.take();
        assert_eq!(self.graph.take_late(), Late::default(), "{title}");
        (self.changes, self.graph.take_accuracy().is_some())
    }

    /// Drops most of the rows that are older than their source needs, and tells how many.
    pub(super) fn forget_before(&mut self, needs: &[i64]) -> usize {
        let before = self.legs.iter().map(|leg| leg.rows.len()).sum::<usize>();
        for Leg { source, rows, .. } in &mut self.legs {
            let is_needed = |row: &Row| time_of(row, Streams::TIME) >= Some(needs[*source]);
            rows.retain(|row| is_needed(row) || self.random.random_bool(0.2));
        }
        before - self.legs.iter().map(|leg| leg.rows.len()).sum::<usize>()
    }

    /// The frontier, and what the graph needs of each source, once event time has come to `stop`.
    pub(super) fn until(mut self, stop: i64, title: &str) -> (i64, Vec<i64>) {
        self.run(stop).unwrap_or_else(|error| panic!("{error}, {title}"));
        let sources = 0..self.program.sources().len();
        (self.graph.frontier(), sources.map(|it| self.graph.needs_since(it)).collect())
    }

    pub(super) fn finish(mut self, title: &str) -> Vec<Change> {
        let outcome = self.run(40).and_then(|()| self.graph.finish());
        outcome.unwrap_or_else(|error| panic!("{error}, {title}"));
        self.take();
        assert_eq!(self.graph.take_late(), Late::default(), "{title}");
        self.changes
    }

    /// Runs to the end, with rows up to `haste` late.
    pub(super) fn hastily(mut self, haste: i64) -> Result<Seen, QueryError> {
        self.haste = haste;
        self.run(30)?;
        let sources = 0..self.program.sources().len();
        let needs = sources.map(|it| self.graph.needs_since(it)).collect();
        self.graph.finish()?;
        self.take();
        Ok((self.changes, self.graph.take_late(), needs))
    }

    fn run(&mut self, stop: i64) -> Result<(), QueryError> {
        for leg in 0..self.legs.len() {
            if self.program.sources()[self.legs[leg].source].begin == Begin::Lookup {
                self.push(leg, usize::MAX)?;
            }
        }
        let eagerness = self.random.random_range(0.0..1.0);
        while self.legs.iter().any(|leg| !leg.rows.is_empty()) {
            let (leg, rows) =
                (self.random.random_range(0..self.legs.len()), self.random.random_range(1..5));
            self.push(leg, rows)?;
            let due = self.legs.iter().flat_map(|leg| &leg.rows);
            let earliest = due.filter_map(|row| time_of(row, Streams::TIME)).fold(stop, i64::min);
            if self.random.random_bool(eagerness) {
                let watermark = earliest + self.haste - self.random.random_range(0..2);
                self.advance(watermark)?;
            }
        }
        self.advance(stop)
    }

    fn push(&mut self, leg: usize, most: usize) -> Result<(), QueryError> {
        let Leg { source, producer, rows } = &mut self.legs[leg];
        let columns = &self.program.sources()[*source].columns;
        let table = &self.program.sources()[*source].table;
        let mut batch = BatchBuilder::new(columns.iter().map(|&it| table.columns[it].data_type));
        for row in rows.drain(..most.min(rows.len())) {
            batch.push(columns.iter().map(|&it| &row[it])).expect("the types are right");
        }
        let batch = batch.finish();
        self.graph.push(*source, &batch, &[(producer, batch.len())])
    }

    fn advance(&mut self, watermark: i64) -> Result<(), QueryError> {
        let from = self.graph.frontier();
        while self.graph.advance(watermark)? {}
        let (given, to) = (self.changes.len(), self.graph.frontier());
        self.take();
        let is_timely = |change: &Change| (from..to).contains(&change.instant);
        assert!(from == to || self.changes[given..].iter().all(is_timely), "{:?}", self.program);
        Ok(())
    }

    fn take(&mut self) {
        while let Some(output) = self.graph.take() {
            for (index, &instant) in output.instants.iter().enumerate() {
                let mut row = Vec::from_iter(output.batch.row(index).map(Value::into_owned));
                let leaves = self.program.can_change() && row.remove(0) == "-".into();
                self.changes.push(Change { instant, sign: if leaves { -1 } else { 1 }, row });
            }
        }
    }
}

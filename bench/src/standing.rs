//! One continuous query, with the work that its legs would do.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use streamgrid_engine::{Filter, Graph, Late, Mode, Program, Scheduler};
use streamgrid_model::{
    Batch, Schema, Table,
    sql::{self, Statement},
};
use uuid::Uuid;

/// Consecutive events.
pub(crate) struct Slice {
    /// One for each table of the schema.
    pub(crate) batches: Vec<Batch>,
    /// No later event has an earlier time.
    pub(crate) watermark: i64,
}

/// Adds tables to a schema, which has them in the order of their names.
pub(crate) fn create(
    schema: &mut Schema,
    statements: impl IntoIterator<Item = String>,
) -> Result<()> {
    for (id, create) in (0..).zip(statements) {
        let Statement::CreateTable { table, .. } = sql::statement(&create, schema)? else {
            bail!("not a table: {create}")
        };
        schema.insert(Arc::new(Table { id: Uuid::from_u128(id), ..table }));
    }
    Ok(())
}

pub(crate) struct Standing {
    program: Program,
    graph: Graph,
    /// For each source, its table's place in the schema, and its condition.
    legs: Vec<(usize, Filter)>,
    peak_bytes: usize,
}

impl Standing {
    pub(crate) fn new(sql: &str, schema: &Schema) -> Result<Self> {
        Self::with(sql, schema, Scheduler::default(), usize::MAX)
    }

    pub(crate) fn with(sql: &str, schema: &Schema, by: Scheduler, memory: usize) -> Result<Self> {
        let program = Program::new(&sql::query(sql, schema)?, Mode::Continuous)?.scheduled(by);
        let legs = program.sources().iter().map(|source| {
            let table = schema.iter().position(|table| *table == source.table);
            Ok((table.context("a source has no table")?, Filter::new(&source.filter)))
        });
        let legs = legs.collect::<Result<_>>()?;
        Ok(Self { graph: Graph::new(&program, memory), program, legs, peak_bytes: 0 })
    }

    pub(crate) fn program(&self) -> &Program {
        &self.program
    }

    /// The most that has counted against the query's memory limit.
    pub(crate) fn peak_bytes(&self) -> usize {
        self.peak_bytes
    }

    pub(crate) fn is_approximate(&self) -> bool {
        self.graph.is_approximate()
    }

    /// All its results, if these are all the events.
    pub(crate) fn results(&mut self, slices: &[Slice]) -> Result<Vec<Batch>> {
        let mut results = Vec::new();
        slices.iter().try_for_each(|slice| self.feed(slice, |batch| results.push(batch)))?;
        self.finish(|batch| results.push(batch))?;
        Ok(results)
    }

    /// Gives all the results that these events make due.
    pub(crate) fn feed(&mut self, slice: &Slice, mut sink: impl FnMut(Batch)) -> Result<()> {
        for (index, (table, filter)) in self.legs.iter().enumerate() {
            let batch = &slice.batches[*table];
            let mut rows = batch.project(&self.program.sources()[index].columns);
            if !filter.keeps_all() {
                let mut selection = Vec::from_iter(0..batch.len() as u32);
                filter.admit(batch, &mut selection);
                rows = rows.take(&selection);
            }
            self.graph.push(index, &rows, &[("generator", rows.len())])?;
        }
        self.drain(&mut sink);
        while self.graph.advance(slice.watermark)? {
            self.drain(&mut sink);
        }
        self.drain(&mut sink);
        Ok(())
    }

    /// Closes the windows that are still open.
    pub(crate) fn finish(&mut self, mut sink: impl FnMut(Batch)) -> Result<()> {
        self.graph.finish()?;
        self.drain(&mut sink);
        ensure!(self.graph.take_late() == Late::default(), "some events were late");
        Ok(())
    }

    fn drain(&mut self, sink: &mut impl FnMut(Batch)) {
        self.peak_bytes = self.peak_bytes.max(self.graph.bytes());
        while let Some(output) = self.graph.take() {
            sink(output.batch);
        }
    }
}

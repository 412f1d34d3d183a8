//! DuckDB in a Python process, which `peer.py` drives.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use streamgrid_engine::Program;
use streamgrid_formats::{Format, Writer};
use streamgrid_model::{Batch, DataType, Field, Schema};

use super::python::Python;
use crate::{process::scratch, standing::Slice};

pub(super) struct DuckDb(Python);

impl DuckDb {
    pub(super) fn start() -> Result<Self> {
        let mut peer = Self(Python::start(include_str!("peer.py"))?);
        peer.version().context("this benchmark needs `pip install duckdb`")?;
        Ok(peer)
    }

    pub(super) fn version(&mut self) -> Result<String> {
        Ok(self.execute("SELECT version()")?.1)
    }

    pub(super) fn load(&mut self, schema: &Schema, slices: &[Slice]) -> Result<()> {
        schema.iter().enumerate().try_for_each(|(index, table)| {
            self.create(&table.name, &table.columns, slices.iter().map(|it| &it.batches[index]))
        })
    }

    /// How long a query takes. Under `EXPLAIN ANALYZE` its rows are made and dropped, as ours are.
    pub(super) fn seconds(&mut self, query: &str) -> Result<f64> {
        Ok(self.execute(&format!("EXPLAIN ANALYZE {query}"))?.0)
    }

    /// Fails unless `results` add up to just the rows of `query`. Returns how many those are.
    pub(super) fn check(
        &mut self,
        query: &str,
        program: &Program,
        results: &[Batch],
    ) -> Result<u64> {
        let mut columns = program.columns().to_vec();
        let mut ours = "FROM results";
        if program.can_change() {
            columns.insert(0, Field::new("_op", DataType::Text));
            ours = "SELECT * EXCLUDE _op FROM results WHERE _op = '+'";
        }
        self.create("results", &columns, results.iter())?;
        self.execute(&format!("CREATE OR REPLACE TABLE wanted AS {query}"))?;
        let rows = self.count("FROM wanted")?;
        ensure!(rows > 0, "the answer is empty, which shows nothing; use more rows");
        if program.can_change() {
            // What was taken back must have been given, besides the answer.
            self.execute("INSERT INTO wanted SELECT * EXCLUDE _op FROM results WHERE _op = '-'")?;
        }
        let missing = self.count(&format!("FROM wanted EXCEPT ALL {ours}"))?;
        let extra = self.count(&format!("{ours} EXCEPT ALL FROM wanted"))?;
        ensure!(
            missing + extra == 0,
            "of {rows} rows {missing} are missing, and {extra} are extra"
        );
        Ok(rows)
    }

    fn create<'a>(
        &mut self,
        table: &str,
        columns: &[Field],
        batches: impl Iterator<Item = &'a Batch>,
    ) -> Result<()> {
        let directory = scratch()?;
        let path = directory.path().join("rows.csv");
        write_csv(&path, columns, batches)?;

        let columns =
            Vec::from_iter(columns.iter().map(|it| format!("{} {}", it.name, it.data_type)));
        self.execute(&format!("CREATE OR REPLACE TABLE {table} ({})", columns.join(", ")))?;
        let path = path.to_string_lossy().replace('\'', "''");
        let options = "AUTO_DETECT false, HEADER false, ALLOW_QUOTED_NULLS false";
        self.execute(&format!("COPY {table} FROM '{path}' ({options})"))?;
        Ok(())
    }

    pub(super) fn count(&mut self, query: &str) -> Result<u64> {
        Ok(self.execute(&format!("SELECT count(*) FROM ({query})"))?.1.parse()?)
    }

    /// The seconds that it took, and the first cell of its result.
    fn execute(&mut self, statement: &str) -> Result<(f64, String)> {
        self.0.ask(statement)
    }
}

pub(super) fn write_csv<'a>(
    path: &Path,
    columns: &[Field],
    batches: impl Iterator<Item = &'a Batch>,
) -> Result<()> {
    let (writer, mut file) =
        (Writer::new(Format::Csv, columns), BufWriter::new(File::create(path)?));
    for batch in batches {
        (0..batch.len()).try_for_each(|row| writer.row(&mut file, batch.row(row)))?;
    }
    Ok(file.flush()?)
}

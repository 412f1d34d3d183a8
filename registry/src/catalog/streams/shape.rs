//! The table that holds a standing query's result.

use std::{collections::BTreeSet, time::Duration};

use streamgrid_engine::{Mode, Program, Refusal};
use streamgrid_model::{Table, plan, sql};
use uuid::Uuid;

/// Why a query cannot be a stream.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unfit {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(
        "a stream's rows are never taken back, but this query's result can change\n\
         hint: aggregate over TUMBLE, HOP or SESSION and GROUP BY its window_start, so that each \
         window is given once; or follow the changes with `streamgrid subscribe`"
    )]
    CanChange,
    #[error("a stream has no lifetime\nhint: leave out FOR or UNTIL, and end it with DROP STREAM")]
    Lifetime,
    #[error(
        "a stream needs an event time, but no column of this result follows that of its input\n\
         hint: select window_end, or without windows the input's time column"
    )]
    Timeless,
    #[error(
        "column {column} does not follow event time, so it cannot be the time_column\n\
         hint: {clock} does"
    )]
    NotAClock { column: String, clock: String },
    #[error(
        "a stream with partitions can run on any node, so it cannot call a node's own functions"
    )]
    OwnFunctions,
}

#[derive(Debug)]
pub(super) struct Shape {
    pub(super) table: Table,
    /// The query that fills it.
    pub(super) sql: String,
    /// The query did not select the event time itself.
    time_is_added: bool,
    /// The most that a row's instant is past its event time.
    pub(super) lag: i64,
    /// The columns that would be in the key if they could not be NULL.
    unkeyed: Vec<usize>,
    /// The inputs that do not keep their rows for as long as a restart needs them.
    forgetful: BTreeSet<String>,
}

impl Shape {
    pub(super) fn new(id: Uuid, stream: &sql::Stream) -> Result<Self, Unfit> {
        match Self::of(id, stream, &stream.sql, &stream.query) {
            Err(Unfit::Timeless) => {
                let mut shapes = stream.timed.iter();
                let shape = shapes.find_map(|(sql, query)| Self::of(id, stream, sql, query).ok());
                Ok(Self { time_is_added: true, ..shape.ok_or(Unfit::Timeless)? })
            }
            outcome => outcome,
        }
    }

    fn of(id: Uuid, stream: &sql::Stream, sql: &str, query: &plan::Query) -> Result<Self, Unfit> {
        if query.lifetime.is_some() {
            return Err(Unfit::Lifetime);
        }
        let program = Program::new(query, Mode::Continuous)?;
        if program.can_change() {
            return Err(Unfit::CanChange);
        }
        let (columns, nullable) = (program.columns().to_vec(), query.plan.nullable());
        let clocks = program.clocks();
        let usable = clocks.iter().copied().filter(|&(column, _)| !nullable[column]);
        let first = usable.clone().min().ok_or(Unfit::Timeless)?;
        let (time, lag) = match stream.time {
            None => first,
            Some(time) => usable.clone().find(|&(column, _)| column == time).ok_or_else(|| {
                let [column, clock] = [time, first.0].map(|it| columns[it].name.clone());
                Unfit::NotAClock { column, clock }
            })?,
        };

        // A channel is a group in all its windows.
        let mut key = program.key().to_vec();
        key.retain(|&column| clocks.iter().all(|&(clock, _)| clock != column));
        let (unkeyed, key) = key.into_iter().partition(|&column| nullable[column]);
        let (name, options) = (stream.name.clone(), stream.options.clone());
        let table = Table { id, name, columns, key, time, options };
        let (sql, forgetful) = (sql.to_owned(), forgetful(&program));
        Ok(Self { table, sql, time_is_added: false, lag, unkeyed, forgetful })
    }

    /// What was chosen for the user.
    pub(super) fn summary(&self) -> String {
        let name = |&column: &usize| self.table.columns[column].name.as_str();
        let list = |columns: &[usize]| Vec::from_iter(columns.iter().map(name)).join(", ");
        let key = match &self.table.key[..] {
            [] => "no key".into(),
            key => format!("key ({})", list(key)),
        };
        let mut summary = format!("{key} and event time {}", name(&self.table.time));
        if self.time_is_added {
            summary += ", which was added to the query";
        }
        if !self.unkeyed.is_empty() {
            let unkeyed = list(&self.unkeyed);
            summary += &format!("; {unkeyed} can be NULL, and so cannot be in the key");
        }
        for input in &self.forgetful {
            summary += &format!(
                "\nhint: the query looks back as far as {input} keeps its rows, or further, so a \
                 restart can leave a gap; raise the retention of {input} with ALTER TABLE"
            );
        }
        summary
    }
}

/// Asks a graph without rows how far back it would have to read again.
fn forgetful(program: &Program) -> BTreeSet<String> {
    let sources = program.sources().iter().zip(program.reaches());
    let sources = sources.filter(|(source, reach)| {
        let retention = source.table.options.retention;
        retention < Duration::MAX
            && reach.is_none_or(|it| it + Duration::from_nanos(1) >= retention)
    });
    sources.map(|(source, _)| source.table.name.clone()).collect()
}

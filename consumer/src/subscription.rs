//! A subscription, of either kind.

use std::sync::Arc;

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use streamgrid_engine::{Allowance, Program};
use streamgrid_model::{DataType, Field};
use streamgrid_proto::v1::{self, subscribe_response::Response};
use tonic::Status;

use crate::{Compiled, Directory, Probe, Tap, continuous::Continuous, selection::Selection};

/// A subscription that reads once its taps are given plans. Dropping it stops it.
pub struct Subscription {
    kind: Kind,
    columns: Vec<v1::Field>,
    table_id: String,
    hints: Vec<String>,
    probe: Probe,
}

enum Kind {
    Selection(Box<Selection>),
    Continuous(Box<Continuous>),
}

impl Subscription {
    /// Checks the request, and reads what has to come before the live rows. The query's state may take
    /// so much `memory`.
    pub async fn prepare(
        query: &Compiled,
        request: &v1::SubscribeRequest,
        memory: impl Into<Allowance>,
        grid: Arc<dyn Directory>,
    ) -> Result<(Self, Vec<Tap>), Status> {
        let program = &query.program;
        let table_id = check_tables(program, &request.table_id)?;
        let (probe, questions) = Probe::new(&request.sql, program.clone());
        let (kind, taps) = if let Some(select) = program.as_select() {
            let (selection, tap) = Selection::prepare(query, select, request, grid).await?;
            (Kind::Selection(Box::new(selection)), vec![tap])
        } else {
            let (continuous, taps) =
                Continuous::prepare(query, request, memory.into(), grid, questions).await?;
            (Kind::Continuous(Box::new(continuous)), taps)
        };
        let columns = columns(program).iter().map(Into::into).collect();
        let hints = Vec::from_iter(program.hint().map(Into::into));
        Ok((Self { kind, columns, table_id, hints, probe }, taps))
    }

    /// For `explain --analyze`.
    pub fn probe(&self) -> Probe {
        self.probe.clone()
    }

    /// Waits until no row published from then on can be missed, and returns all the messages. Without a
    /// limit or a lifetime they have no natural end, so the last item is an error.
    pub async fn open(
        self,
        name: String,
    ) -> Result<BoxStream<'static, Result<v1::SubscribeResponse, Status>>, Status> {
        let Self { kind, columns, table_id, hints, .. } = self;
        let (progress, rest) = match kind {
            Kind::Selection(mut it) => (
                it.open().await?,
                stream::try_unfold(it, async |mut it| Ok(it.next().await?.map(|next| (next, it))))
                    .boxed(),
            ),
            Kind::Continuous(mut it) => (
                it.open().await?,
                stream::try_unfold(it, async |mut it| Ok(it.next().await?.map(|next| (next, it))))
                    .boxed(),
            ),
        };
        let response =
            Some(Response::Subscribed(v1::Subscribed { columns, name, table_id, hints }));
        Ok(stream::iter([Ok(v1::SubscribeResponse { response, progress })]).chain(rest).boxed())
    }
}

/// What the subscriber sees. A column that has the name of the mark of changes gives way to it, or a
/// reader by name would take one for the other.
fn columns(program: &Program) -> Vec<Field> {
    const OP: &str = "_op";
    let mut columns = program.columns().to_vec();
    if program.can_change() {
        let find = |name: &str| program.columns().iter().position(|column| column.name == name);
        if let Some(clash) = find(OP)
            && let Some(free) = (2..).map(|n| format!("{OP}_{n}")).find(|name| find(name).is_none())
        {
            columns[clash].name = free;
        }
        columns.insert(0, Field::new(OP, DataType::Text));
    }
    columns
}

/// The ids of the tables that it reads, which must be the `earlier` ones, if there are any.
fn check_tables(program: &Program, earlier: &str) -> Result<String, Status> {
    let tables = program.sources().iter().map(|source| &source.table);
    let is_new = |id| !earlier.is_empty() && !earlier.split(',').any(|it| it.parse() == Ok(id));
    match tables.clone().find(|table| is_new(table.id)) {
        Some(table) => Err(Status::not_found(format!("table {} was dropped", table.name))),
        None => Ok(Vec::from_iter(tables.map(|table| table.id.to_string())).join(",")),
    }
}

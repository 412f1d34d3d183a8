//! `FROM`: tables and subqueries, under their windows.

use sqlparser::{ast::Ident, tokenizer::Span};

use super::{Relation, Translator, signal};
use crate::{
    DataType, Table,
    plan::{Plan, Window},
    sql::{
        SqlError, names,
        scope::{Bounds, Scope},
        syntax::{Bracket, Factor, From, Function, Rows},
    },
};

impl<'a> Translator<'a> {
    pub(super) fn from(&mut self, from: &From) -> Result<Relation, SqlError> {
        match from {
            From::Join(join) => self.join(join),
            From::Factor(factor) => match factor.as_of {
                None => self.factor(factor),
                Some((_, place)) => Err(SqlError::new(
                    place,
                    "FOR SYSTEM_TIME AS OF goes on the right side of a join",
                )),
            },
        }
    }

    /// A table or a subquery, and the table if it is one.
    pub(super) fn rows(&mut self, rows: &Rows) -> Result<(Relation, Option<&'a Table>), SqlError> {
        let (mut relation, table) = match rows {
            Rows::Subquery(query) => (self.subquery(query)?, None),
            Rows::Named(name) => match self.named(name)? {
                Some(relation) => (relation, None),
                None => {
                    let table = names::table(name, self.schema)?;
                    let scan =
                        Relation { plan: Plan::scan(table.clone()), scope: Scope::of(table) };
                    (scan, Some(&**table))
                }
            },
        };
        relation.scope.untyped.clear();
        Ok((relation, table))
    }

    pub(super) fn factor(&mut self, factor: &Factor) -> Result<Relation, SqlError> {
        let (relation, table) = self.rows(&factor.rows)?;
        let scope = &relation.scope;
        let mut relation = match (&factor.function, &factor.bracket, &factor.as_of) {
            (None, None, None) => relation,
            (Some(function), None, None) => self.function(function, relation, table)?,
            (None, Some((bracket, place)), None) => {
                let table = table.ok_or_else(|| not_a_table("a window in brackets", *place))?;
                under(bracket_window(bracket, scope, table)?, relation)
            }
            (None, None, Some((_, place))) => {
                let table = table.ok_or_else(|| not_a_table("FOR SYSTEM_TIME AS OF", *place))?;
                under(Window::latest(table), relation)
            }
            (.., Some((_, place))) | (_, Some((_, place)), _) => {
                return Err(SqlError::new(*place, "a table can have only one window"));
            }
        };
        if let Some(alias) = &factor.alias {
            relation.scope.rename(alias)?;
        }
        relation.checked(factor.place)
    }

    fn function(
        &mut self,
        function: &Function,
        relation: Relation,
        table: Option<&Table>,
    ) -> Result<Relation, SqlError> {
        let scope = &relation.scope;
        let partition = |written: &Option<Vec<Ident>>, time: &Ident, what: &str, usage: &str| match (
            written, table,
        ) {
            (Some(names), _) => columns(scope, names),
            (None, Some(table)) => Ok(table.key.clone()),
            (None, None) => {
                Err(SqlError::new(time.span, format!("a subquery has no key to part {what} by"))
                    .hint(format!("write {usage}, or PARTITION BY ()")))
            }
        };
        Ok(match function {
            &Function::Hop { ref time, slide, size } => {
                under(Window::Hop { time: time_column(scope, None, time)?, slide, size }, relation)
            }
            Function::Session { time, gap, partition: written } => {
                let usage = "SESSION((…) PARTITION BY host, ts, gap)";
                let partition = partition(written, time, "sessions", usage)?;
                let time = time_column(scope, None, time)?;
                under(Window::Session { time, gap: *gap, partition }, relation)
            }
            &Function::Rewindow { partition: ref written, ref track, slide, size, unit } => {
                let usage = "REWINDOW((…) PARTITION BY mic, ts, sound, size)";
                let keys = partition(written, &track.time, "signals", usage)?;
                signal::rewindow(relation, &keys, track, (slide, size, unit))?
            }
            Function::Samples { time, signal } => signal::samples(relation, time.as_ref(), signal)?,
            Function::Sync(sync) => self.sync(relation, sync)?,
        })
    }
}

fn not_a_table(what: &str, place: Span) -> SqlError {
    SqlError::unsupported(place, format!("{what} on a subquery"))
        .hint("put it on the table inside, or make the subquery a table with CREATE STREAM")
}

fn bracket_window(bracket: &Bracket, scope: &Scope, table: &Table) -> Result<Window, SqlError> {
    let time = table.time;
    Ok(match *bracket {
        Bracket::Range { length, slide } => Window::Range { time, length, slide },
        Bracket::Rows { ref partition, count } => {
            let partition = columns(scope, partition)?;
            Window::Rows { partition, count, order: Plan::order_of(table) }
        }
        Bracket::Latest => Window::latest(table),
        Bracket::Since(since) => Window::Landmark { time, since },
        Bracket::Between(first, last) => Window::Snapshot { time, first, last },
    })
}

/// The bounds that a window adds hide earlier ones, so that windows can be made of windows.
fn under(window: Window, Relation { plan, mut scope }: Relation) -> Relation {
    let start = scope.fields.len();
    let (time, partition) = match &window {
        Window::Hop { time, .. } => (*time, Vec::new()),
        Window::Session { time, partition, .. } => (*time, partition.clone()),
        _ => return Relation { plan: plan.window(window), scope },
    };
    let plan = plan.window(window);
    let columns = [start, start + 1];
    scope.add_visible(&plan.fields[start..], &[time]);
    for column in columns {
        scope.lineage[column].bounds = Some(Bounds { columns, partition: partition.clone() });
    }
    Relation { plan, scope }
}

pub(super) fn columns(scope: &Scope, names: &[Ident]) -> Result<Vec<usize>, SqlError> {
    names.iter().map(|name| scope.column(None, name)).collect()
}

pub(super) fn time_column(
    scope: &Scope,
    table: Option<&Ident>,
    name: &Ident,
) -> Result<usize, SqlError> {
    typed_column(scope, table, name, DataType::Timestamp)
}

pub(super) fn typed_column(
    scope: &Scope,
    table: Option<&Ident>,
    name: &Ident,
    wanted: DataType,
) -> Result<usize, SqlError> {
    let column = scope.column(table, name)?;
    match scope.fields[column].data_type {
        found if found == wanted => Ok(column),
        other => {
            let message = format!("{} is {other}, not a {wanted}", names::shown(&name.value));
            Err(SqlError::new(name.span, message))
        }
    }
}

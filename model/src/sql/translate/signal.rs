//! `REWINDOW`, `SAMPLES` and `SYNC`.

use sqlparser::ast::Ident;

use super::{
    Relation, Translator,
    from::{columns, time_column, typed_column},
};
use crate::{
    Comparison, DataType, Expr, Field,
    plan::{self, Operator, Plan, Rewindow, Unit},
    sql::{
        SqlError, fold, names,
        scope::{Bounds, Lineage},
        syntax::{Sync, Track},
    },
};

/// The columns of a [`plan::Track`].
fn track(
    relation: Relation,
    keys: &[usize],
    track: &Track,
    lane: Option<usize>,
) -> Result<Plan, SqlError> {
    let time = time_column(&relation.scope, None, &track.time)?;
    let signal = typed_column(&relation.scope, None, &track.signal, DataType::Signal)?;
    let lane =
        lane.map(|it| (Field::new("_lane", DataType::BigInt), Expr::Literal((it as i64).into())));
    let own = keys.iter().chain([&time, &signal]).map(|&column| relation.operand(column));
    let outputs = own.chain(lane).collect();
    Ok(relation.narrow(outputs).plan)
}

pub(super) fn rewindow(
    relation: Relation,
    keys: &[usize],
    written: &Track,
    (slide, size, unit): (i64, i64, Unit),
) -> Result<Relation, SqlError> {
    let rewindow = Rewindow { track: plan::Track { keys: keys.len() }, slide, size, unit };
    let table = relation.scope.tables.first().map(|(name, _)| name.clone());
    let plan = track(relation, keys, written, None)?.rewindow(rewindow);
    let width = plan.fields.len();
    let columns = [width - 2, width - 1];
    let mut lineage = vec![Lineage { order: vec![columns[1]], bounds: None }; width];
    // In samples, windows of one start can end apart.
    for column in columns.into_iter().filter(|_| unit == Unit::Nanos) {
        lineage[column].bounds = Some(Bounds { columns, partition: Vec::new() });
    }
    let mut windows = Relation::new(plan, width, lineage);
    windows.scope.tables.extend(table.map(|name| (name, windows.scope.star.clone())));
    Ok(windows)
}

pub(super) fn samples(
    Relation { plan, mut scope }: Relation,
    time: Option<&Ident>,
    signal: &Ident,
) -> Result<Relation, SqlError> {
    let time = time.map(|name| time_column(&scope, None, name)).transpose()?;
    let signal = typed_column(&scope, None, signal, DataType::Signal)?;
    let (width, plan) = (scope.fields.len(), plan.samples(signal, time));
    scope.add_visible(&plan.fields[width..], &[signal]);
    // `*` would give the whole signal again with each of its samples.
    for visible in scope.tables.iter_mut().map(|(_, it)| it).chain([&mut scope.star]) {
        visible.retain(|&column| column != signal);
    }
    scope.lineage.iter_mut().for_each(|lineage| lineage.order = vec![width]);
    Ok(Relation { plan, scope })
}

impl Translator<'_> {
    /// The lanes become one input, in which each row has its lane's number.
    pub(super) fn sync(&mut self, control: Relation, written: &Sync) -> Result<Relation, SqlError> {
        let scope = &control.scope;
        let keys = columns(scope, &written.partition)?;
        let [start, end] = written.range.each_ref().map(|name| time_column(scope, None, name));
        let range = [start?, end?];
        let accept =
            written.accept.as_ref().map(|it| typed_column(scope, None, it, DataType::Boolean));
        let accept = accept.transpose()?;

        let (mut all, mut lanes) = (None::<Plan>, Vec::new());
        for (rows, columns_of_track, name) in &written.lanes {
            let lane = self.right_side(&control, name.span, |this| Ok(this.rows(rows)?.0))?;
            let matching = written.partition.iter().zip(&keys).map(|(key, &column)| {
                typed_column(&lane.scope, None, key, scope.fields[column].data_type)
            });
            let matching = matching.collect::<Result<Vec<_>, _>>()?;
            let lane = track(lane, &matching, columns_of_track, Some(lanes.len()))?;
            let merged = match all {
                Some(earlier) => earlier.combine(Operator::Union, lane),
                None => lane,
            };
            super::size::check(&merged, name.span)?;
            all = Some(merged);
            let declared = names::declared(name)?;
            if lanes.contains(&declared) {
                let message = format!("two signals are called {}", names::shown(&declared));
                return Err(SqlError::new(name.span, message).hint("give each a name with AS"));
            }
            lanes.push(declared);
        }
        let Some(all) = all else { unreachable!("the reader demands a lane") };

        let is_range =
            fold::compare(Comparison::Lt, Expr::Column(range[0]), Expr::Column(range[1]));
        let Relation { plan, mut scope } = control.filter(is_range);
        let sync = plan::Sync { keys, range, accept, longest: written.longest };
        let (width, plan) = (scope.fields.len(), plan.sync(all, sync, lanes));
        scope.add_visible(&plan.fields[width..], &range[..1]);
        Ok(Relation { plan, scope })
    }
}

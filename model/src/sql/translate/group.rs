//! The operators that compute the deferred calls of a `SELECT`: grouping, and then `OVER`.

use std::collections::BTreeSet;

use sqlparser::tokenizer::Span;

use super::{Relation, size::check_width};
use crate::{
    DataType, Expr, Field,
    function::hash::key_hash,
    plan::{Aggregate, Analytic, Call, SortKey, Synopsis},
    sql::{
        SqlError,
        bind::{Binder, Deferred, Kind, Operand, Output},
        names,
    },
};

/// With more, a source could run out of room for the hash, and would not be asked to compute it.
const MAX_LOT_PARTS: usize = 16;

/// A `SELECT` on its way up from `FROM`.
pub(super) struct Stage<'a> {
    relation: Relation,
    binder: &'a Binder<'a>,
    /// Where each of the binder's columns is in the relation, if it is there.
    places: Vec<Option<usize>>,
    /// After grouping, what the first columns hold.
    keys: Vec<Expr>,
    /// What is to be computed below the next operator.
    added: Vec<Operand>,
}

impl<'a> Stage<'a> {
    pub(super) fn new(relation: Relation, binder: &'a Binder<'a>) -> Self {
        let mut places = Vec::from_iter((0..relation.scope.fields.len()).map(Some));
        places.resize(binder.fields.len(), None);
        Self { relation, binder, places, keys: Vec::new(), added: Vec::new() }
    }

    pub(super) fn filter(self, condition: Option<(Expr, Span)>) -> Result<Self, SqlError> {
        let Some((condition, place)) = condition else { return Ok(self) };
        let condition = self.lower(&condition, place)?;
        Ok(Self { relation: self.relation.filter(condition), ..self })
    }

    pub(super) fn group(mut self, mut keys: Vec<Operand>, place: Span) -> Result<Self, SqlError> {
        let plain = keys.iter().filter_map(|(_, key)| match *key {
            Expr::Column(column) => Some(column),
            _ => None,
        });
        let implied = self.relation.scope.implied(&Vec::from_iter(plain));
        keys.extend(implied.into_iter().map(|column| self.relation.operand(column)));
        let columns = self.columns(&keys, place)?;
        let (mut calls, mut places) = (Vec::new(), vec![None; self.places.len()]);
        for (column, deferred, place) in self.binder.deferred() {
            let Kind::Aggregate { function, distinct, filter } = &deferred.kind else { continue };
            let field = &self.binder.fields[column];
            let mut call = Call {
                function: function.clone(),
                arguments: self.columns(&deferred.arguments, place)?,
                distinct: *distinct,
                filter: filter.as_ref().map(|filter| self.column(filter, place)).transpose()?,
                order: Vec::new(),
            };
            if let Aggregate::First | Aggregate::Last | Aggregate::Delta | Aggregate::Rate =
                function
            {
                call.order = self.order(field, deferred, place)?;
            }
            if let (Aggregate::Rate, [_], [time, ..]) =
                (function, &call.arguments[..], &call.order[..])
            {
                if self.field(time.column).data_type != DataType::Timestamp {
                    return Err(SqlError::new(place, "`rate` needs a time to divide by")
                        .hint("write rate(counter, time ORDER BY …)"));
                }
                call.arguments.push(time.column);
            }
            if let Aggregate::Synopsis(Synopsis::Reservoir(_)) = function {
                let priority = self.priority(call.arguments[0]);
                call.arguments.push(self.computed(priority, place)?);
            }
            places[column] = Some(keys.len() + calls.len());
            calls.push((field.clone(), call));
        }
        if keys.is_empty() && calls.is_empty() {
            // The one group still needs a column.
            let (function, arguments, order) = (Aggregate::Count, Vec::new(), Vec::new());
            let count = Call { function, arguments, distinct: false, filter: None, order };
            calls.push((Field::new("count(*)", DataType::BigInt), count));
        }
        let relation = self.relation.extend(self.added).aggregate(columns, calls);
        let keys = keys.into_iter().map(|(_, key)| key).collect();
        Ok(Self { relation, places, keys, added: Vec::new(), ..self })
    }

    /// Adds a column for each function with `OVER`.
    pub(super) fn analyse(mut self) -> Result<Self, SqlError> {
        for (column, deferred, place) in self.binder.deferred() {
            let Kind::Analytic { function, partition } = &deferred.kind else { continue };
            let (field, mut function) = (&self.binder.fields[column], function.clone());
            if let (Analytic::Lag { column, .. }, [value]) =
                (&mut function, &deferred.arguments[..])
            {
                *column = self.column(value, place)?;
            }
            let partition = self.columns(partition, place)?;
            let order = match function {
                Analytic::Rank | Analytic::DenseRank => self.written_order(deferred, place)?,
                _ => self.order(field, deferred, place)?,
            };
            let relation = self.relation.extend(std::mem::take(&mut self.added));
            self.places[column] = Some(relation.scope.fields.len());
            self.relation =
                relation.over(field.clone(), function, partition, order).checked(place)?;
        }
        Ok(self)
    }

    /// The first `width` outputs are visible.
    pub(super) fn project(self, outputs: Vec<Output>, width: usize) -> Result<Relation, SqlError> {
        let lower = |Output { name, typed }| {
            let field = Field::new(name, typed.data_type.unwrap_or(DataType::Text));
            Ok((field, self.lower(&typed.expr, typed.place)?))
        };
        let outputs = outputs.into_iter().map(lower).collect::<Result<_, SqlError>>()?;
        Ok(self.relation.project(outputs, width))
    }

    /// The order that a call asks for, and then that of the stream which its values are from.
    fn order(
        &mut self,
        field: &Field,
        call: &Deferred,
        place: Span,
    ) -> Result<Vec<SortKey>, SqlError> {
        let mut read = Vec::new();
        for (_, expr) in call.arguments.iter().chain(call.order.iter().map(|(key, _)| key)) {
            read.extend(self.lower(expr, place)?.columns());
        }
        let written = self.written_order(call, place)?;
        let order = self.relation.scope.break_ties(written, &read);
        if order.is_empty() {
            let name = names::shown(&field.name);
            let hint = match call.kind {
                Kind::Aggregate { .. } => "give it one after the value, as in last(x ORDER BY ts)",
                Kind::Analytic { .. } => "give it one, as in OVER (ORDER BY ts)",
            };
            return Err(
                SqlError::new(place, format!("the rows of {name} have no order")).hint(hint)
            );
        }
        Ok(order)
    }

    fn written_order(&mut self, call: &Deferred, place: Span) -> Result<Vec<SortKey>, SqlError> {
        let key = |(operand, key): &(Operand, SortKey)| {
            Ok(SortKey { column: self.column(operand, place)?, ..*key })
        };
        call.order.iter().map(key).collect()
    }

    fn columns(&mut self, operands: &[Operand], place: Span) -> Result<Vec<usize>, SqlError> {
        operands.iter().map(|operand| self.column(operand, place)).collect()
    }

    /// The column in which the next operator will find an operand.
    fn column(&mut self, (field, expr): &Operand, place: Span) -> Result<usize, SqlError> {
        match self.lower(expr, place)? {
            Expr::Column(column) => Ok(column),
            expr => self.computed((field.clone(), expr), place),
        }
    }

    /// A row's lot in a reservoir: a hash of its time, its channel and its `value`. So the sample is the
    /// same on every node, and in a replay.
    fn priority(&self, value: usize) -> Operand {
        let Relation { plan, scope } = &self.relation;
        let tables = plan.tables();
        let is_key = |field: &Field| {
            tables.iter().any(|it| it.key.iter().any(|&key| it.columns[key] == *field))
        };
        let channel = (0..scope.fields.len()).filter(|&it| is_key(&scope.fields[it]));
        let times = scope.lineage.iter().filter_map(|it| it.order.first().copied());
        let parts = BTreeSet::from_iter(channel.chain(times));
        let computed = value.checked_sub(scope.fields.len()).map(|it| self.added[it].1.clone());
        let value = computed.unwrap_or(Expr::Column(value));
        let parts =
            Vec::from_iter(parts.into_iter().take(MAX_LOT_PARTS).map(Expr::Column).chain([value]));
        (Field::new("_lot", DataType::BigInt), Expr::Call(key_hash(parts.len()), parts))
    }

    /// The column for an expression over those of the relation.
    fn computed(&mut self, operand: Operand, place: Span) -> Result<usize, SqlError> {
        let width = self.relation.scope.fields.len();
        let index = self.added.iter().position(|it| *it == operand).unwrap_or(self.added.len());
        if index == self.added.len() {
            self.added.push(operand);
            check_width(width + self.added.len(), place)?;
        }
        Ok(width + index)
    }

    fn field(&self, column: usize) -> &Field {
        let own = &self.relation.scope.fields;
        own.get(column).unwrap_or_else(|| &self.added[column - own.len()].0)
    }

    /// One of the binder's expressions, over the columns of the relation.
    fn lower(&self, expr: &Expr, place: Span) -> Result<Expr, SqlError> {
        let mut lost = None;
        let lowered = self.rewrite(expr, &mut lost);
        let Some(column) = lost else { return Ok(lowered) };
        let name = names::shown(&self.binder.fields[column].name);
        Err(SqlError::new(place, format!("{name} has no single value in a group"))
            .hint("add it to GROUP BY, or use an aggregate such as max or last"))
    }

    fn rewrite(&self, expr: &Expr, lost: &mut Option<usize>) -> Expr {
        match *expr {
            Expr::Literal(_) => expr.clone(),
            _ if let Some(key) = self.keys.iter().position(|key| key == expr) => Expr::Column(key),
            Expr::Column(column) => {
                Expr::Column(self.places[column].unwrap_or_else(|| *lost.get_or_insert(column)))
            }
            _ => expr.map_operands(&mut |operand| self.rewrite(operand, lost)),
        }
    }
}

//! The operators for joins. What differs between them is how long each input's rows are kept.

use streamgrid_model::{
    DataType, Expr, Field,
    plan::{JoinKind, Plan},
};

use super::{
    Begin, Mode, Recall,
    compile::{Compiled, Compiler, Reading},
    edge::{Edge, Order, Role},
    join_condition::{Band, JoinCondition, Terms},
    scan::readings,
    window::{delay_of, is_known},
};
use crate::{
    eddy::routing::Routing,
    operator::{
        Deadline,
        backlog::Lateness,
        join::{Join, Keep, Shape, Side},
        map::Select,
        reorder::{Reorder, Timing},
    },
    optimise::all_of,
};

pub(super) const UNBOUNDED: &str = "a join keeps every row of an input, so its memory only grows; give it windows \
    or a band of time, or meet each row with the other table's state by FOR SYSTEM_TIME AS OF";

/// How a join goes about its inputs.
#[derive(Clone, Copy)]
pub(super) struct Method {
    name: &'static str,
    pub(super) keeps: [Keep; 2],
    pub(super) recalls: [Recall; 2],
    pub(super) is_ordered: bool,
}

impl<'a> Compiler<'a> {
    pub(super) fn join(
        &mut self,
        plan: &'a Plan,
        kind: JoinKind,
        on: &Expr,
        reading: Reading,
    ) -> Compiled {
        if kind == JoinKind::Inner {
            return self.inner_join(plan, on, reading);
        }
        let condition = JoinCondition::new(on, &plan.fields, plan.inputs[0].fields.len());
        let readings = readings_of(plan, &condition, reading);
        let inputs =
            [self.plan(&plan.inputs[0], readings[0])?, self.plan(&plan.inputs[1], readings[1])?];
        let (method, output) = method(&inputs, kind, &condition, readings.map(|it| it != reading));
        let edge = self.add_join(inputs, kind, &condition, method, output);
        Ok(if method.is_ordered { self.consolidate(edge) } else { edge })
    }

    /// Both inputs are delayed alike, so that each left row comes when the right input is at its time.
    pub(super) fn join_as_of(
        &mut self,
        plan: &'a Plan,
        kind: JoinKind,
        on: &Expr,
        time: usize,
        reading: Reading,
    ) -> Compiled {
        let left = self.plan(&plan.inputs[0], reading)?;
        let delay = delay_of(&left, time, "FOR SYSTEM_TIME AS OF")?.max(0);
        let may_be_null = left.clock(time).is_none();
        let on =
            all_of(may_be_null.then(|| is_known(time)).into_iter().chain([on.clone()]).collect());
        let condition = JoinCondition::new(&on, &plan.fields, left.fields.len());
        let left = self.ordered_by(left, time, delay);

        let versions = Reading { mode: Mode::Continuous, begin: Begin::Start };
        let mut right = self.plan(&plan.inputs[1], versions)?;
        if delay > 0 {
            let start = move || Reorder::new(Timing::Delay(delay), Lateness::Admit);
            right.step = self.add("Delay", [(&right, Recall::Span(delay))], start);
        }
        let keeps = [Keep::Never, Keep::WhileValid];
        let method =
            Method { name: "As-of join", keeps, recalls: [Recall::Span(0); 2], is_ordered: true };
        let output =
            left.clone().extended(right.fields.iter().map(|it| (it.clone(), Role::default())));
        Ok(self.add_join([left, right], kind, &condition, method, output))
    }

    pub(super) fn add_join(
        &mut self,
        inputs: [Edge; 2],
        kind: JoinKind,
        condition: &JoinCondition,
        Method { name, keeps, recalls, is_ordered }: Method,
        output: Edge,
    ) -> Edge {
        let label = label(name, kind, condition, &inputs, keeps, &output.fields);
        if inputs.iter().zip(keeps).any(|(input, keep)| keeps_for_ever(input, keep, keeps)) {
            self.hint = Some(UNBOUNDED);
        }
        let [(left, left_side), (right, right_side)] = [0, 1].map(|side| {
            let (input, width) = (&inputs[side], inputs[side].fields.len());
            let mut outputs = input.outputs(0..width);
            let mut column_of = |Terms { exprs, data_type }: &Terms| match &exprs[side] {
                Expr::Column(column) => *column,
                expr => {
                    let name = expr.sql_over(&input.fields).to_string();
                    outputs.push((Field::new(&name, *data_type), expr.clone()));
                    outputs.len() - 1
                }
            };
            let keys = condition.keys.iter().map(&mut column_of).collect();
            let band = condition.band.as_ref().map(|it| (column_of(&it.terms), it.reach(side)));
            let shape = Side { width, keys, band, keep: keeps[side], is_outer: kind.keeps()[side] };
            (self.project(input.clone(), outputs), shape)
        });
        let is_inside = kind != JoinKind::Inner && condition.residual != Expr::Literal(true.into());
        let shape = Shape {
            sides: [left_side, right_side],
            residual: is_inside
                .then(|| Select::new(&condition.residual, &output.fields, Routing::Fixed)),
            types: output.types(),
            is_ordered,
        };
        let inputs = [(&left, recalls[0]), (&right, recalls[1])];
        let edge = Edge { step: self.add(label, inputs, move || Join::new(&shape)), ..output };
        if is_inside { edge } else { self.filter(edge, &condition.residual) }
    }
}

/// How to read the inputs. With a band of time between them, neither is a lookup.
pub(super) fn readings_of(
    plan: &Plan,
    condition: &JoinCondition,
    reading: Reading,
) -> [Reading; 2] {
    let is_in_time = |band: &Band| band.terms.data_type == DataType::Timestamp && band.is_closed();
    if condition.bands.iter().any(is_in_time) { [reading; 2] } else { readings(plan, reading) }
}

/// How to join two inputs, of which one may be read as a lookup, and what that gives.
pub(super) fn method(
    inputs: &[Edge; 2],
    kind: JoinKind,
    condition: &JoinCondition,
    lookups: [bool; 2],
) -> (Method, Edge) {
    let (is_outer, are_appended) = (kind.keeps(), inputs.iter().all(Edge::is_append_only));

    let lookup = (0..2).find(|&side| lookups[side] && !is_outer[side]);
    if let Some(lookup) = lookup.filter(|_| are_appended) {
        let mut keeps = [Keep::Never; 2];
        keeps[lookup] = Keep::WhileValid;
        let method =
            Method { name: "Lookup join", keeps, recalls: [Recall::Span(0); 2], is_ordered: false };
        let (last, order) = (inputs[1 - lookup].last, Order::Any);
        return (method, Edge { last, order, ..joined(inputs.clone(), kind) });
    }

    let deadlines = [0, 1].map(|side| deadline(inputs, side, condition, is_outer[side]));
    if are_appended && (0..2).all(|side| !is_outer[side] || deadlines[side].is_some()) {
        let keeps = deadlines.map(|deadline| deadline.map_or(Keep::WhileValid, Keep::Until));
        let waits = [0, 1].map(|side| match deadlines[side]? {
            Deadline::After { column, delay } => Some(inputs[side].clock(column)?.wait(delay)),
            Deadline::At(_) => None,
        });
        // Whether an outer row is alone is known only from all its partners.
        let span = |side: usize| match is_outer[1 - side] {
            true => waits[side]?.checked_add(waits[1 - side]?),
            false => waits[side],
        };
        let recalls = [0, 1].map(|side| span(side).map_or(Recall::All, Recall::Span));
        let waited = [0, 1].map(|side| match deadlines[side] {
            Some(deadline) => inputs[side].clone().until(deadline),
            None => inputs[side].clone().without_clocks(),
        });
        return (Method { name: "Join", keeps, recalls, is_ordered: false }, joined(waited, kind));
    }

    let recalls = inputs.each_ref().map(Edge::recall_of_valid);
    let method = Method { name: "Join", keeps: [Keep::WhileValid; 2], recalls, is_ordered: true };
    (method, Edge { order: Order::Ordered, ..joined(inputs.clone(), kind).changing() })
}

/// Whether a join's state only grows with this input. That of a lookup table is meant to.
pub(super) fn keeps_for_ever(input: &Edge, keep: Keep, both: [Keep; 2]) -> bool {
    keep == Keep::WhileValid && input.is_append_only() && !both.contains(&Keep::Never)
}

/// The last instant at which a partner can come for a row of `side`, if there is one.
fn deadline(
    inputs: &[Edge; 2],
    side: usize,
    on: &JoinCondition,
    is_outer: bool,
) -> Option<Deadline> {
    let (own, other) = (&inputs[side], &inputs[1 - side]);
    if let Some(last) = own.last.zip(other.last).map(|(x, y)| x.max(y)) {
        return Some(Deadline::At(last));
    }
    let after = |band: &Band| {
        let (Expr::Column(column), Expr::Column(partner)) =
            (&band.terms.exprs[side], &band.terms.exprs[1 - side])
        else {
            return None;
        };
        let delay = band.reach(side).end() + i128::from(other.clock(*partner)?.most);
        Some((*column, i64::try_from(delay).ok()?))
    };
    let wait = |&(column, delay): &_| own.clock(column).map_or(i64::MAX, |it| it.wait(delay));
    let soonest = on.bands.iter().filter_map(after).min_by_key(wait);
    // An outer row that came later would have no instant of its own to be given at.
    let at_last = other.last.filter(|_| !is_outer).map(Deadline::At);
    soonest.map(|(column, delay)| Deadline::After { column, delay }).or(at_last)
}

/// The pairs of insertions. A side that can be NULL loses its clocks.
pub(super) fn joined([left, right]: [Edge; 2], kind: JoinKind) -> Edge {
    let [keeps_left, keeps_right] = kind.keeps();
    let left = if keeps_right { left.without_clocks() } else { left };
    let right = if keeps_left { right.without_clocks() } else { right };
    let (last, first_family) =
        (left.last.zip(right.last).map(|(x, y)| x.max(y)), left.new_family());
    let roles = right.roles.into_iter().map(|Role { mut clock, .. }| {
        clock.iter_mut().for_each(|clock| clock.family += first_family);
        Role { clock, is_key: false }
    });
    Edge { last, order: Order::Any, ..left }.extended(right.fields.into_iter().zip(roles))
}

fn label(
    name: &str,
    kind: JoinKind,
    condition: &JoinCondition,
    inputs: &[Edge; 2],
    keeps: [Keep; 2],
    fields: &[Field],
) -> String {
    let show = |terms: &Terms, between: &str| {
        let [left, right] =
            [0, 1].map(|it| terms.exprs[it].sql_over(&inputs[it].fields).to_string());
        if left == right { left } else { format!("{left}{between}{right}") }
    };
    let mut parts = vec![format!("{name} ({})", format!("{kind:?}").to_lowercase())];
    let keys = Vec::from_iter(condition.keys.iter().map(|terms| show(terms, " = "))).join(" AND ");
    match &condition.band {
        Some(band) => {
            parts.extend((!keys.is_empty()).then(|| format!("on {keys}")));
            parts.push(format!("sorted by {}", show(&band.terms, " and ")));
        }
        None => parts.extend((!keys.is_empty()).then(|| format!("hashed on {keys}"))),
    }
    if kind != JoinKind::Inner && condition.residual != Expr::Literal(true.into()) {
        parts.push(format!("if {}", condition.residual.sql_over(fields)));
    }
    for ((side, keep), input) in ["left", "right"].into_iter().zip(keeps).zip(inputs) {
        parts.extend(match keep {
            Keep::Until(Deadline::After { column, .. }) => {
                Some(format!("{side} purged by {}", input.fields[column].name))
            }
            _ => keeps_for_ever(input, keep, keeps).then(|| format!("{side} kept for ever")),
        });
    }
    parts.join(", ")
}

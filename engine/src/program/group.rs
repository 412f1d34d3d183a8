//! The operators for `GROUP BY` and `DISTINCT`.

use streamgrid_model::{
    Expr, Field,
    plan::{Aggregate, Call, Operator, Plan, Synopsis, Window},
};

use super::{
    Inlet, Mode, Recall, Refusal,
    compile::{Compiled, Compiler, Reading, below_projection, closing},
    edge::{Clock, Edge, Order, Role, Updates},
    window::{bounds, hop_label},
};
use crate::{
    aggregate::{Grouping, Regime},
    operator::{
        closing::Closing,
        grouping::Changing,
        hop::{Hop, Panes},
    },
    optimise::{columns_of, renumbered},
};

/// Keys and calls.
pub(super) struct Aggregation {
    pub(super) keys: Vec<usize>,
    pub(super) calls: Vec<(Field, Call)>,
}

impl Aggregation {
    fn grouping(&self, input: &Edge, regime: Regime) -> Grouping {
        Grouping::new(&input.fields, &self.keys, &self.calls, regime)
    }

    /// Its results, as far as they follow from the input's keys.
    pub(super) fn output(&self, input: &Edge) -> Edge {
        let mut keys = input.projected(&input.outputs(self.keys.iter().copied()));
        keys.roles.iter_mut().for_each(|role| role.is_key = true);
        keys.extended(self.calls.iter().map(|(field, _)| (field.clone(), Role::default())))
    }

    fn synopses(&self) -> impl Iterator<Item = Synopsis> {
        self.calls.iter().filter_map(|(_, call)| match call.function {
            Aggregate::Synopsis(synopsis) => Some(synopsis),
            _ => None,
        })
    }

    pub(super) fn label(&self, input: &Edge) -> String {
        let calls = Vec::from_iter(self.calls.iter().map(|(field, _)| &*field.name)).join(", ");
        match input.names(&self.keys) {
            keys if calls.is_empty() => format!("Distinct {keys}").trim_end().into(),
            keys if keys.is_empty() => format!("Aggregate {calls}"),
            keys => format!("Aggregate {calls} by {keys}"),
        }
    }
}

impl<'a> Compiler<'a> {
    pub(super) fn aggregate(
        &mut self,
        plan: &'a Plan,
        keys: &[usize],
        calls: &[Call],
        reading: Reading,
    ) -> Compiled {
        let calls = plan.fields[keys.len()..].iter().cloned().zip(calls.iter().cloned()).collect();
        let aggregation = Aggregation { keys: keys.to_vec(), calls };
        if let Some(fused) = Fused::of(&plan.inputs[0], &aggregation)
            && let Some(edge) = self.fused(fused, reading)?
        {
            return Ok(edge);
        }
        if let Some(edge) = self.estimated(&plan.inputs[0], &aggregation, reading)? {
            return Ok(edge);
        }
        let input = self.plan(&plan.inputs[0], reading)?;
        let input = self.fit_for(&aggregation, input, reading)?;
        let label = aggregation.label(&input);
        if let Some((deadline, recall)) = input.deadline(keys) {
            let grouping = aggregation.grouping(&input, Regime::Closing);
            let label = format!("{label}, {}", closing(&input, deadline));
            let step =
                self.add(label, [(&input, recall)], move || Closing::new(&grouping, deadline));
            return Ok(Edge { step, ..aggregation.output(&input.at(deadline)) });
        }
        let input = self.ordered(input);
        let regime = match &input.updates {
            Updates::Append => Regime::Growing,
            Updates::Fifo(by) if by.iter().all(|column| keys.contains(column)) => Regime::Queue,
            _ => Regime::Any,
        };
        let grouping = aggregation.grouping(&input, regime);
        let inputs = [(&input, input.recall_of_valid())];
        let step = self.add(label + ", running", inputs, move || Changing::new(&grouping));
        let output = Edge { step, ..aggregation.output(&input).without_clocks() };
        let only_grows = regime == Regime::Growing && aggregation.calls.is_empty();
        Ok(if only_grows { output } else { output.changing() })
    }

    /// Its input, as its synopses need it. None can let go of a row, though two have an exact stand-in.
    fn fit_for(
        &mut self,
        aggregation: &Aggregation,
        mut input: Edge,
        reading: Reading,
    ) -> Compiled {
        for synopsis in aggregation.synopses() {
            match synopsis {
                Synopsis::Distinct | Synopsis::Percentile(_) => {}
                _ if !input.is_append_only() => {
                    return Err(Refusal::Unsubtractable(synopsis.name()));
                }
                // Its counts depend on the order of the rows, and a replay must give the same.
                Synopsis::HeavyHitters(_) if reading.mode == Mode::Continuous => {
                    input = self.consolidate(input)
                }
                _ => {}
            }
        }
        Ok(input)
    }

    /// `None` if the windows never close.
    fn fused(&mut self, fused: Fused<'a>, reading: Reading) -> Result<Option<Edge>, Refusal> {
        let Fused { input: plan, window, below, time, partition, aggregation, places } = fused;
        let input = self.plan(plan, reading)?;
        let closes = input.last.is_some() || input.projected(&below).clock(time).is_some();
        if !input.is_append_only() || !closes {
            return Ok(None);
        }
        let input = self.project(input, below.clone());
        let input = self.fit_for(&aggregation, input, reading)?;
        let grouping = aggregation.grouping(&input, Regime::Closing);
        let (groups, label) =
            (aggregation.output(&input), format!(": {}", aggregation.label(&input)));
        let edge = match *window {
            Window::Session { gap, .. } => {
                self.sessions(input, (time, gap, &partition), grouping, groups, &label)?
            }
            Window::Hop { slide, size, .. } => {
                let (hop, last) = (Hop { time, slide, size }, input.last);
                let clock = input.clock(time).filter(|_| last.is_none());
                let delay = clock.map(|clock| clock.most);
                let wait = |clock: Clock| Recall::Span(clock.wait(clock.most).saturating_add(size));
                let inputs = [(&input, clock.map_or(Recall::All, wait))];
                let start = move || Panes::new(hop, delay, last, &grouping);
                let step = self.add(hop_label(&input, hop) + &label, inputs, start);
                if delay == Some(0) {
                    let Aggregation { keys, calls } = &aggregation;
                    self.inlet = Inlet::new(step, (plan, &below), hop, (keys, calls));
                }
                let clock = |past| Some(Clock::exact(delay?.checked_add(past)?, 0));
                let groups = Edge { step, order: Order::Ordered, ..groups.without_clocks() };
                groups.extended(bounds([size - 1, -1].map(clock)))
            }
            _ => return Ok(None),
        };
        let outputs = edge.outputs(places);
        Ok(Some(self.project(edge, outputs)))
    }
}

/// An aggregation by the windows of `HOP` or `SESSION`, as one operator that keeps no rows.
struct Fused<'a> {
    /// That of the window.
    input: &'a Plan,
    window: &'a Window,
    /// What is computed for each row. The other fields refer to these columns.
    below: Vec<(Field, Expr)>,
    time: usize,
    partition: Vec<usize>,
    /// Without the bounds, which the operator gives last.
    aggregation: Aggregation,
    /// Where each column of the result is among the operator's.
    places: Vec<usize>,
}

impl<'a> Fused<'a> {
    /// `plan` is the input of the aggregation.
    fn of(plan: &'a Plan, Aggregation { keys, calls }: &Aggregation) -> Option<Self> {
        let (exprs, windowed) = below_projection(plan);
        let Operator::Window(window) = &windowed.operator else { return None };
        let input = &windowed.inputs[0];
        let (time, partition) = match window {
            Window::Session { time, partition, .. } => (*time, &partition[..]),
            Window::Hop { time, slide, size }
                if slide == size || calls.iter().all(|(_, call)| Grouping::can_merge(call)) =>
            {
                (*time, &[][..])
            }
            _ => return None,
        };
        let bound = |column: usize| match exprs[column] {
            Expr::Column(column) => column.checked_sub(input.fields.len()),
            _ => None,
        };
        let plain = Vec::from_iter(keys.iter().copied().filter(|&key| bound(key).is_none()));
        let mut used = plain.clone();
        used.extend(calls.iter().flat_map(|(_, call)| columns_of(call)));
        used.sort_unstable();
        used.dedup();
        let needs_bound = |&it: &usize| exprs[it].columns().last() >= Some(&input.fields.len());
        if plain.len() == keys.len() || used.iter().any(needs_bound) {
            return None;
        }

        let mut below =
            Vec::from_iter(used.iter().map(|&it| (plan.fields[it].clone(), exprs[it].clone())));
        let place = |column: usize| used.partition_point(|&it| it < column);
        let key_that_is = |&it: &usize| plain.iter().find(|&&key| exprs[key] == Expr::Column(it));
        let partition = partition.iter().map(|it| key_that_is(it).map(|&key| place(key)));
        let partition = partition.collect::<Option<_>>()?;
        let time =
            below.iter().position(|(_, it)| *it == Expr::Column(time)).unwrap_or_else(|| {
                below.push((input.fields[time].clone(), Expr::Column(time)));
                below.len() - 1
            });
        let (width, mut next) = (plain.len() + calls.len(), 0..);
        let of_keys =
            keys.iter().filter_map(|&key| bound(key).map(|it| width + it).or_else(|| next.next()));
        let places = of_keys.chain(plain.len()..width).collect();
        let aggregation = Aggregation {
            keys: plain.iter().map(|&key| place(key)).collect(),
            calls: calls
                .iter()
                .map(|(field, call)| (field.clone(), renumbered(call, &place)))
                .collect(),
        };
        Some(Self { input, window, below, time, partition, aggregation, places })
    }
}

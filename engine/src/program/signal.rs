//! The operators for `REWINDOW`, `SAMPLES` and `SYNC`.

use streamgrid_model::plan::{Plan, Rewindow, SignalOperator, Sync, Unit};

use super::{
    Recall, Refusal,
    compile::{Compiled, Compiler, Reading},
    edge::{Clock, Edge, Order, Role},
    window::{bounds, delay_of, span},
};
use crate::operator::{
    Deadline,
    signal::{Due, Rewindowing, Samples, Syncing},
};

impl<'a> Compiler<'a> {
    pub(super) fn signal(
        &mut self,
        plan: &'a Plan,
        operator: &SignalOperator,
        reading: Reading,
    ) -> Compiled {
        let input = self.plan(&plan.inputs[0], reading)?;
        match *operator {
            SignalOperator::Rewindow(windows) => self.rewindow(input, windows),
            SignalOperator::Samples { signal, time } => Ok(self.samples(plan, input, signal, time)),
            SignalOperator::Sync(ref sync) => {
                let track = self.plan(&plan.inputs[1], reading)?;
                self.sync(plan, input, &track, sync)
            }
        }
    }

    fn rewindow(&mut self, input: Edge, windows: Rewindow) -> Compiled {
        let Rewindow { track, slide, size, unit } = windows;
        let (due, wait) = due(&input, track.time(), "REWINDOW")?;
        let length = |it: i64| match unit {
            Unit::Nanos => format!("{:?}", span(it)),
            Unit::Samples => format!("{it} samples"),
        };
        let name = &input.fields[track.signal()].name;
        let mut label = format!("Rewindow {name}, slide {}, size {}", length(slide), length(size));
        let keys = Vec::from_iter(0..track.keys);
        if !keys.is_empty() {
            label += &format!(", for each {}", input.names(&keys));
        }
        let mut output = input.projected(&input.outputs(keys.into_iter().chain([track.signal()])));
        output.roles[..track.keys].fill(Role::key(None));
        let clock = |past: i64| Some(Clock::exact(due.delay?.checked_add(past)?, 0));
        // How long a window of samples lasts depends on the rows.
        let output =
            output.extended(bounds([clock(size - 1).filter(|_| unit == Unit::Nanos), clock(-1)]));
        let types = output.types();
        let start = move || Rewindowing::new(windows, due, &types);
        let step = self.add(label, [(&input, wait.map_or(Recall::All, Recall::Beyond))], start);
        Ok(Edge { step, order: Order::Ordered, ..output })
    }

    fn samples(&mut self, plan: &Plan, input: Edge, signal: usize, time: Option<usize>) -> Edge {
        let clock = time.and_then(|time| input.clock(time)).filter(|_| input.last.is_none());
        let (delay, width) = (clock.map(|it| it.most), input.fields.len());
        let order = if input.order == Order::Net { Order::Ordered } else { input.order };
        let mut output = Edge { order, ..input.clone() };
        if delay.is_some() {
            output = Edge { order: Order::Any, ..output.without_clocks() };
        }
        let label = format!("Samples of {}", input.fields[signal].name);
        let recall = clock.map_or(Recall::Span(0), |it| Recall::Beyond(it.wait(it.most)));
        let step = self.add(label, [(&input, recall)], move || Samples::new(signal, time, delay));
        let own = Role { clock: delay.map(|delay| Clock::exact(delay, 0)), is_key: false };
        let added =
            plan.fields[width..].iter().cloned().zip([own, Role::default(), Role::default()]);
        Edge { step, ..output }.extended(added)
    }

    fn sync(&mut self, plan: &Plan, control: Edge, track: &Edge, sync: &Sync) -> Compiled {
        let [start, end] = sync.range;
        let is_led_by_start = control.clock(end).is_none() && control.clock(start).is_some();
        let lead = if is_led_by_start { start } else { end };
        let (of_control, _) = due(&control, lead, "SYNC")?;
        let (of_track, wait) = due(track, sync.track().time(), "SYNC")?;
        // A control row can come as late as its delay after its end, which is one more than a sample can.
        let delay = of_control.delay.zip(of_track.delay).map(|(x, y)| x.saturating_add(1).max(y));
        let due = Due { delay, last: control.last.zip(track.last).map(|(x, y)| x.max(y)) };
        if delay.is_none() && due.last.is_none() {
            let column = control.fields[lead].name.clone();
            return Err(Refusal::NotEventTime { operator: "SYNC", column });
        }

        let lanes = &plan.fields[control.fields.len()..];
        let names = Vec::from_iter(lanes.iter().map(|field| &*field.name)).join(", ");
        let mut label = format!("Sync {names} to ranges ({})", control.names(&sync.range));
        label.extend(sync.accept.map(|it| format!(" if {}", control.fields[it].name)));
        label += &format!(" of at most {:?}", span(sync.longest));
        if !sync.keys.is_empty() {
            label += &format!(", for each {}", control.names(&sync.keys));
        }
        // A range needs the samples in it, and the discards that end in it.
        let back = delay.map(|delay| delay.saturating_add(sync.longest));
        let of_control = back
            .zip(control.clock(lead))
            .map(|(back, clock)| Recall::Span(clock.wait(back).saturating_add(sync.longest)));
        let of_track = back.zip(wait).zip(of_track.delay).map(|((back, wait), own)| {
            Recall::Beyond(back.saturating_sub(own).saturating_add(wait))
        });
        let inputs = [(&control, of_control), (track, of_track)]
            .map(|(edge, it)| (edge, it.unwrap_or(Recall::All)));
        let (shape, count) = (sync.clone(), lanes.len());
        let step =
            self.add(label, inputs, move || Syncing::new(&shape, count, due, is_led_by_start));

        let output = match delay.zip(back) {
            None => Edge { last: due.last, ..control.without_clocks() },
            Some((_, back)) if is_led_by_start => {
                control.until(Deadline::After { column: start, delay: back })
            }
            Some((delay, _)) => control.at(Deadline::After { column: end, delay: delay - 1 }),
        };
        let added = lanes.iter().map(|field| (field.clone(), Role::default()));
        Ok(Edge { step, order: Order::Ordered, ..output }.extended(added))
    }
}

/// When the rows up to some value of a time have all come, and how long the earliest of them waits for that.
fn due(edge: &Edge, time: usize, operator: &'static str) -> Result<(Due, Option<i64>), Refusal> {
    let delay = delay_of(edge, time, operator)?;
    let clock = edge.clock(time).filter(|_| edge.last.is_none());
    Ok((Due { delay: clock.map(|_| delay), last: edge.last }, clock.map(|it| it.wait(delay))))
}

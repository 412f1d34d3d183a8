//! What a plan means: its relation at one instant, computed from all rows by loops and sorting.

use std::cmp::Ordering;

use streamgrid_engine::Mode;
use streamgrid_model::{
    Expr, Value,
    plan::{Aggregate, Analytic, Call, Operator, Plan, SortKey, Window},
};

use super::streams::{Row, Streams, time_of, timestamp};
use crate::reference;

pub(super) struct Naive<'a> {
    pub(super) streams: &'a Streams,
    pub(super) mode: Mode,
}

impl Naive<'_> {
    pub(super) fn at(&self, plan: &Plan, now: i64) -> Vec<Row> {
        let input = |side: usize| self.at(&plan.inputs[side], now);
        match &plan.operator {
            Operator::Signal(_) => unreachable!("these have tests of their own"),
            Operator::Scan(table) => {
                let has_come =
                    |row: &&Row| table.name == "look" || time_of(row, table.time) <= Some(now);
                self.streams.rows[&table.name].iter().filter(has_come).cloned().collect()
            }
            Operator::Filter(condition) => keep(input(0), |row| holds(condition, row)),
            Operator::Project(exprs) => {
                let value =
                    |expr, row: &Row| reference::evaluate(expr, row).expect("it cannot fail");
                input(0).iter().map(|row| exprs.iter().map(|it| value(it, row)).collect()).collect()
            }
            Operator::Window(window) => self.window(window, input(0), now),
            Operator::Aggregate { keys, calls } => {
                let groups = if keys.is_empty() { vec![input(0)] } else { groups(input(0), keys) };
                let result = |rows: &Vec<Row>| {
                    let keys = keys.iter().map(|&key| rows[0][key].clone());
                    keys.chain(calls.iter().map(|call| aggregate(call, rows))).collect()
                };
                groups.iter().map(result).collect()
            }
            Operator::Join { kind, on, as_of } => {
                let (left, right) = (input(0), input(1));
                let nulls = [0, 1].map(|side| vec![Value::Null; plan.inputs[side].fields.len()]);
                let pair = |x: &Row, y: &Row| [&x[..], y].concat();
                let mut rows = Vec::new();
                for x in &left {
                    let then =
                        as_of.and_then(|it| time_of(x, it)).map(|it| self.at(&plan.inputs[1], it));
                    let pairs = then.as_ref().unwrap_or(&right).iter().map(|y| pair(x, y));
                    let pairs = keep(pairs.collect(), |row| holds(on, row));
                    rows.extend((pairs.is_empty() && kind.keeps()[0]).then(|| pair(x, &nulls[1])));
                    rows.extend(pairs);
                }
                let is_alone =
                    |y: &&Row| kind.keeps()[1] && !left.iter().any(|x| holds(on, &pair(x, y)));
                rows.extend(right.iter().filter(is_alone).map(|y| pair(&nulls[0], y)));
                rows
            }
            Operator::Union => [input(0), input(1)].concat(),
            Operator::Except { all } | Operator::Intersect { all } => {
                let (mut left, mut right) = (input(0), input(1));
                if !all {
                    let columns = Vec::from_iter(0..plan.fields.len());
                    left = groups(left, &columns).into_iter().map(|mut it| it.remove(0)).collect();
                }
                keep(left, |row| {
                    let twin =
                        right.iter().position(|other| other == row).map(|it| right.remove(it));
                    twin.is_some() == matches!(plan.operator, Operator::Intersect { .. })
                })
            }
            Operator::Over { function, partition, order } => groups(input(0), partition)
                .into_iter()
                .flat_map(|it| over(function, order, it))
                .collect(),
        }
    }

    fn window(&self, window: &Window, rows: Vec<Row>, now: i64) -> Vec<Row> {
        let within = |rows, time, first: i64, last: i64| {
            keep(rows, |row| time_of(row, time).is_some_and(|it| first <= it && it <= last))
        };
        let bounded =
            |row: &Row, start, end| [&row[..], &[timestamp(start), timestamp(end)]].concat();
        match *window {
            Window::Landmark { time, since } => {
                within(rows, time, since.map_or(i64::MIN, |it| it.as_nanos()), now)
            }
            Window::Snapshot { time, first, last } => {
                within(rows, time, first.as_nanos(), last.as_nanos())
            }
            Window::Range { time, length, slide } => {
                let newest = rows.iter().filter_map(|row| time_of(row, time)).max().unwrap_or(0);
                let end = match self.mode {
                    Mode::Continuous => (now + 1).div_euclid(slide) * slide,
                    Mode::Once => (newest.div_euclid(slide) + 1) * slide,
                };
                within(rows, time, end - length, end - 1)
            }
            Window::Rows { ref partition, count, ref order } => {
                let order = Vec::from_iter(order.iter().copied().map(SortKey::ascending));
                let last = |rows| sorted(rows, &order).into_iter().rev().take(count);
                groups(rows, partition).into_iter().flat_map(last).collect()
            }
            Window::Hop { time, slide, size } => {
                let timed = rows.iter().filter_map(|row| Some((row, time_of(row, time)?)));
                let starts =
                    timed.flat_map(|(row, time)| (time - size + 1..=time).map(move |it| (row, it)));
                starts
                    .filter(|(_, it)| it % slide == 0)
                    .map(|(row, it)| bounded(row, it, it + size))
                    .collect()
            }
            Window::Session { time, gap, ref partition } => {
                let time_of = |row: &Row| time_of(row, time).expect("sessions are of event time");
                let mut result = Vec::new();
                for rows in groups(rows, partition) {
                    let rows = sorted(rows, &[SortKey::ascending(time)]);
                    for session in rows.chunk_by(|x, y| time_of(y) - time_of(x) < gap) {
                        let (start, end) =
                            (time_of(&session[0]), time_of(&session[session.len() - 1]) + gap);
                        result.extend(session.iter().map(|row| bounded(row, start, end)));
                    }
                }
                result
            }
        }
    }
}

fn keep(mut rows: Vec<Row>, condition: impl FnMut(&Row) -> bool) -> Vec<Row> {
    rows.retain(condition);
    rows
}

fn holds(condition: &Expr, row: &Row) -> bool {
    reference::is(true, condition, row).expect("it cannot fail")
}

fn groups(rows: Vec<Row>, by: &[usize]) -> Vec<Vec<Row>> {
    let order = Vec::from_iter(by.iter().copied().map(SortKey::ascending));
    sorted(rows, &order).chunk_by(|x, y| compare(x, y, &order).is_eq()).map(<[_]>::to_vec).collect()
}

fn sorted(mut rows: Vec<Row>, order: &[SortKey]) -> Vec<Row> {
    rows.sort_by(|x, y| compare(x, y, order));
    rows
}

fn compare(x: &Row, y: &Row, order: &[SortKey]) -> Ordering {
    let by = |key: &SortKey| {
        let (x, y) = (&x[key.column], &y[key.column]);
        let ordering = match (x, y) {
            (Value::Null, _) | (_, Value::Null) => {
                let ordering = (*x == Value::Null).cmp(&(*y == Value::Null));
                return if key.nulls_first { ordering.reverse() } else { ordering };
            }
            (Value::Text(x), Value::Text(y)) => x.cmp(y),
            _ => number(x).partial_cmp(&number(y)).expect("there is no NaN"),
        };
        if key.descending { ordering.reverse() } else { ordering }
    };
    order.iter().map(by).fold(Ordering::Equal, Ordering::then)
}

fn number(value: &Value<'_>) -> f64 {
    match *value {
        Value::BigInt(n) => n as f64,
        Value::Double(x) => x,
        Value::Timestamp(time) => time.as_nanos() as f64,
        _ => panic!("{value} is no number"),
    }
}

fn aggregate(call: &Call, rows: &[Row]) -> Value<'static> {
    let rows = keep(rows.to_vec(), |row| call.filter.is_none_or(|it| row[it] == true.into()));
    let Some(&argument) = call.arguments.first() else { return (rows.len() as i64).into() };
    let rows = sorted(rows, &[&call.order[..], &[SortKey::ascending(argument)]].concat());
    let mut values = Vec::from_iter(rows.iter().map(|row| row[argument].clone()));
    if !matches!(call.function, Aggregate::First | Aggregate::Last) {
        values.retain(|value| *value != Value::Null);
    }
    if call.distinct {
        values.dedup();
    }
    let (count, numbers) = (values.len() as f64, || values.iter().map(number));
    let like_input =
        |x: f64| if let Value::BigInt(_) = values[0] { (x as i64).into() } else { x.into() };
    match call.function {
        Aggregate::Count => (values.len() as i64).into(),
        _ if values.is_empty() => Value::Null,
        Aggregate::Min | Aggregate::First => values[0].clone(),
        Aggregate::Max | Aggregate::Last => values[values.len() - 1].clone(),
        Aggregate::Sum => like_input(numbers().sum()),
        Aggregate::Avg => (numbers().sum::<f64>() / count).into(),
        Aggregate::DiscretePercentile(part) => values[(part * count).ceil() as usize - 1].clone(),
        Aggregate::Percentile(0.5) => number(&values[values.len() / 2])
            .midpoint(number(&values[(values.len() - 1) / 2]))
            .into(),
        _ if values.len() == 1 => Value::Null,
        Aggregate::Variance { sample: true } => {
            let mean = numbers().sum::<f64>() / count;
            (numbers().map(|x| (x - mean).powi(2)).sum::<f64>() / (count - 1.0)).into()
        }
        Aggregate::Delta => {
            let steps =
                numbers().zip(numbers().skip(1)).map(|(x, y)| if y < x { y } else { y - x });
            like_input(steps.sum())
        }
        _ => panic!("{call:?} is not generated"),
    }
}

fn over(function: &Analytic, order: &[SortKey], rows: Vec<Row>) -> Vec<Row> {
    let rows = sorted(rows, order);
    let value = |index: usize| {
        let before = &rows[..rows.partition_point(|it| compare(it, &rows[index], order).is_lt())];
        let count = match function {
            Analytic::RowNumber => index,
            Analytic::Rank => before.len(),
            Analytic::DenseRank => before.chunk_by(|x, y| compare(x, y, order).is_eq()).count(),
            Analytic::Lag { column, offset, default } => {
                return index.checked_sub(*offset).map_or(default, |it| &rows[it][*column]).clone();
            }
        };
        (count as i64 + 1).into()
    };
    (0..rows.len()).map(|index| [&rows[index][..], &[value(index)]].concat()).collect()
}

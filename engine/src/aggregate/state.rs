//! What each aggregate function keeps for a group.

use std::cmp::Ordering;

use streamgrid_model::{
    Batch, DataType, EvalError, Field, SigSeg, Timestamp, Value,
    plan::{Accumulator, Aggregate, Call, Synopsis},
};

use super::{
    Multiset, Regime,
    counter::{Counter, Reading},
    exact::{Dyadic, Number, Sum},
    extreme::Extreme,
    ordinal,
    quantile::Quantile,
    scalar::{Item, Scalar},
    sketch::Sketch,
};
use crate::row::{self, Row, SortedRow};

/// What one of [`State::Samples`] takes.
const SAMPLE_BYTES: isize = 48;

pub(super) enum State {
    Count(i64),
    Sum(Sum),
    /// The sum, and that of the squares.
    Moments(Box<(Sum, Dyadic)>),
    Extreme(Extreme<Scalar>),
    /// `first` or `last`.
    End(Box<Extreme<SortedRow>>),
    Quantile(Quantile),
    Counter(Box<Counter>),
    Sketch(Box<Sketch>),
    /// The time and the bits of each.
    Samples(Multiset<(i64, u64)>),
    User(Box<dyn Accumulator>),
    /// The values, and the state of one of each.
    Distinct(Box<(Multiset<Scalar>, State)>),
}

impl State {
    /// Adds the rows of another state of its function. Returns by how many bytes it has grown.
    pub(super) fn merge(&mut self, other: &Self) -> isize {
        match (self, other) {
            (Self::Count(count), Self::Count(more)) => *count += more,
            (Self::Sum(sum), Self::Sum(more)) => sum.merge(more),
            (Self::Moments(moments), Self::Moments(more)) => {
                moments.0.merge(&more.0);
                moments.1.add(&more.1, false);
            }
            (Self::Extreme(own), Self::Extreme(other)) => return own.merge(other),
            (Self::End(own), Self::End(other)) => return own.merge(other),
            (Self::Quantile(own), Self::Quantile(other)) => return own.merge(other),
            (Self::Counter(own), Self::Counter(other)) => return own.merge(other),
            (Self::Sketch(own), Self::Sketch(other)) => {
                let before = own.bytes();
                own.merge(other);
                return own.bytes() - before;
            }
            (Self::Samples(own), Self::Samples(other)) => {
                other.iter().for_each(|&sample| own.insert(sample));
                return SAMPLE_BYTES * other.len().cast_signed();
            }
            _ => unreachable!("only the calls that can be merged are"),
        }
        0
    }
}

/// A call, ready to be applied.
#[derive(Clone, Debug)]
pub(super) struct Function {
    pub(super) name: String,
    call: Call,
    /// The type of the first argument.
    pub(super) input: DataType,
    output: DataType,
    regime: Regime,
}

impl Function {
    pub(super) fn new(field: &Field, call: &Call, input: &[Field], regime: Regime) -> Self {
        let mut call = call.clone();
        call.distinct &= !matches!(call.function, Aggregate::Min | Aggregate::Max);
        // Where the rows are kept anyway, or a number is all that it takes, an estimate gains nothing.
        match call.function {
            Aggregate::ApproxCount(_) => call.function = Aggregate::Count,
            Aggregate::ApproxSum(_) => call.function = Aggregate::Sum,
            Aggregate::Synopsis(Synopsis::Distinct) if !regime.only_grows() => {
                (call.function, call.distinct) = (Aggregate::Count, true);
            }
            _ => {}
        }
        let input = call.arguments.first().map_or(DataType::BigInt, |&it| input[it].data_type);
        Self { name: field.name.clone(), call, input, output: field.data_type, regime }
    }

    /// Under [`Regime::Closing`].
    pub(super) fn is_compact(&self) -> bool {
        use Aggregate::{Delta, DiscretePercentile, Percentile, Rate, ToSignal, User};
        !self.call.distinct
            && !matches!(
                self.call.function,
                Percentile(_)
                    | DiscretePercentile(_)
                    | Delta
                    | Rate
                    | ToSignal(_)
                    | User(_)
                    | Aggregate::Synopsis(Synopsis::HeavyHitters(_))
            )
    }

    pub(super) fn start(&self) -> State {
        let regime = self.regime;
        let state = match &self.call.function {
            Aggregate::Count | Aggregate::ApproxCount(_) => State::Count(0),
            Aggregate::Sum | Aggregate::ApproxSum(_) | Aggregate::Avg => State::Sum(Sum::default()),
            Aggregate::Variance { .. } | Aggregate::Stddev { .. } => State::Moments(Box::default()),
            Aggregate::Min => State::Extreme(Extreme::new(Ordering::Less, regime)),
            Aggregate::Max => State::Extreme(Extreme::new(Ordering::Greater, regime)),
            Aggregate::First => State::End(Extreme::new(Ordering::Less, regime).into()),
            Aggregate::Last => State::End(Extreme::new(Ordering::Greater, regime).into()),
            Aggregate::Synopsis(it) if regime.only_grows() => {
                State::Sketch(Sketch::new(*it).into())
            }
            Aggregate::ToSignal(_) => State::Samples(Multiset::default()),
            Aggregate::Percentile(_)
            | Aggregate::DiscretePercentile(_)
            | Aggregate::Synopsis(_) => State::Quantile(Quantile::new(regime)),
            Aggregate::Delta | Aggregate::Rate => State::Counter(Counter::new(self.input).into()),
            Aggregate::User(user) => State::User((user.start)()),
        };
        if self.call.distinct {
            State::Distinct((Multiset::default(), state).into())
        } else {
            state
        }
    }

    /// Lets a row enter or leave. Returns by how many bytes the state has grown.
    #[inline]
    pub(super) fn update(
        &self,
        state: &mut State,
        batch: &Batch,
        row: usize,
        leaves: bool,
        buffer: &mut Vec<u8>,
    ) -> Result<isize, EvalError> {
        let Call { arguments, filter, order, .. } = &self.call;
        let argument = |index: usize| &*batch.columns()[arguments[index]];
        let has_null = || (0..arguments.len()).any(|index| argument(index).is_null(row));
        if filter.is_some_and(|it| batch.columns()[it].get(row) != Value::Boolean(true))
            || !matches!(state, State::End(_)) && has_null()
        {
            return Ok(0);
        }
        let mut put_order = || {
            buffer.clear();
            row::put_order(buffer, batch, order, row);
            buffer.len()
        };
        match state {
            State::Count(count) => *count += if leaves { -1 } else { 1 },
            State::Sum(sum) => sum.update(number_of(&argument(0).get(row)), leaves),
            State::Moments(moments) => {
                let number = number_of(&argument(0).get(row));
                moments.0.update(number, leaves);
                Dyadic::of(number).inspect(|x| moments.1.add(&x.times(x), leaves));
            }
            State::Extreme(it) => return Ok(it.update(Scalar::of(argument(0), row), leaves)),
            State::Sketch(sketch) => {
                let before = sketch.bytes();
                sketch.add(argument, row);
                return Ok(sketch.bytes() - before);
            }
            State::Samples(samples) => {
                let Value::Double(x) = argument(0).get(row) else { return Ok(0) };
                let sample = (ordinal(argument(1), row), x.to_bits());
                if leaves {
                    return Ok(-SAMPLE_BYTES * isize::from(samples.remove(&sample)));
                }
                samples.insert(sample);
                return Ok(SAMPLE_BYTES);
            }
            State::Quantile(_)
                if matches!(self.call.function, Aggregate::Synopsis(_))
                    && matches!(argument(0).get(row), Value::Double(x) if !x.is_finite()) => {}
            State::Quantile(it) => return Ok(it.update(Scalar::of(argument(0), row), leaves)),
            State::End(it) => {
                let split = put_order();
                row::put_key(buffer, batch, arguments, row);
                return Ok(it.update(SortedRow::new(buffer, split), leaves));
            }
            State::Counter(counter) => {
                put_order();
                let time = if arguments.len() > 1 { ordinal(argument(1), row) } else { 0 };
                let (order, ordinal) = (Row::from_slice(buffer), ordinal(argument(0), row));
                return Ok(counter.update(Reading { order, ordinal, time }, leaves));
            }
            State::User(user) => {
                let values = Vec::from_iter((0..arguments.len()).map(|it| argument(it).get(row)));
                let before = user.bytes().cast_signed();
                if leaves { user.remove(&values) } else { user.add(&values) }.map_err(invalid)?;
                return Ok(user.bytes().cast_signed() - before);
            }
            State::Distinct(distinct) => {
                let ((seen, state), value) = (&mut **distinct, Scalar::of(argument(0), row));
                if leaves {
                    seen.remove(&value);
                }
                let (is_only, footprint) = (!seen.contains(&value), value.footprint());
                if !leaves {
                    seen.insert(value);
                }
                if is_only {
                    let growth = self.update(state, batch, row, leaves, buffer)?;
                    return Ok(growth + if leaves { -footprint } else { footprint });
                }
            }
        }
        Ok(0)
    }

    pub(super) fn result(&self, state: &mut State) -> Result<Value<'static>, EvalError> {
        let function = &self.call.function;
        Ok(match state {
            State::Count(count) => Value::BigInt(*count),
            State::Sum(sum) if sum.terms == 0 => Value::Null,
            State::Sum(sum) if *function == Aggregate::Avg => {
                sum.divided_by(sum.terms as f64).into()
            }
            State::Sum(sum) => self.total(sum)?,
            State::Moments(moments) => match *function {
                Aggregate::Stddev { sample } => variance(moments, sample).map(f64::sqrt).into(),
                _ => variance(moments, *function == Aggregate::Variance { sample: true }).into(),
            },
            State::Extreme(it) => it.best().map(|best| best.value(self.input)).into(),
            State::End(it) => it.best().map_or(Value::Null, |best| {
                row::read(&mut best.row(), self.input, &mut Vec::new()).into_owned()
            }),
            State::Quantile(values) => self.percentile(values).into(),
            State::Sketch(sketch) if let Aggregate::Synopsis(it) = *function => {
                sketch.result(it, self.input)
            }
            State::Samples(samples) if let Aggregate::ToSignal(rate) = *function => {
                signal(samples, rate).into()
            }
            State::Sketch(_) | State::Samples(_) => unreachable!("it was made for this function"),
            State::Counter(counter) => match (function, counter.growth()) {
                (Aggregate::Rate, Some((_, 0))) | (_, None) => Value::Null,
                (Aggregate::Rate, Some((sum, nanos))) => sum.divided_by(nanos as f64 / 1e9).into(),
                (_, Some((sum, _))) => self.total(&sum)?,
            },
            State::User(user) => {
                let value = user.result().map_err(invalid)?;
                if let Some(found) = value.data_type().filter(|&found| found != self.output) {
                    return Err(invalid(format!("a {found} in place of a {}", self.output)));
                }
                value
            }
            State::Distinct(distinct) => self.result(&mut distinct.1)?,
        })
    }

    fn total(&self, sum: &Sum) -> Result<Value<'static>, EvalError> {
        match self.input {
            DataType::BigInt => {
                sum.finite.to_bigint().map(Value::BigInt).ok_or(EvalError::Overflow)
            }
            _ => Ok(sum.divided_by(1.0).into()),
        }
    }

    fn percentile(&self, values: &mut Quantile) -> Option<Value<'static>> {
        let count = values.len() as f64;
        match self.call.function {
            Aggregate::Percentile(fraction) => {
                let place = fraction * (count - 1.0);
                let (below, above) = values.at(place as usize)?;
                let double = |scalar: &Scalar| match number_of(&scalar.value(self.input)) {
                    Number::Integer(n) => n as f64,
                    Number::Double(x) => x,
                };
                Some(between(double(below), double(above.unwrap_or(below)), place.fract()).into())
            }
            Aggregate::DiscretePercentile(fraction) => {
                // 0.07 * 100 is a little over 7 as doubles, but was not meant to be.
                let rank = (fraction * count * (1.0 - 2.0 * f64::EPSILON)).ceil() as usize;
                Some(values.at(rank.saturating_sub(1))?.0.value(self.input))
            }
            // The rank that the sketch goes by.
            Aggregate::Synopsis(Synopsis::Percentile(fraction)) => {
                Some(values.at((fraction * (count - 1.0)) as usize)?.0.value(self.input))
            }
            _ => None,
        }
    }
}

/// `None` unless each sample is within half a period of its place.
fn signal(samples: &Multiset<(i64, u64)>, rate: f64) -> Option<SigSeg> {
    let values = Vec::from_iter(samples.iter().map(|&(_, bits)| f64::from_bits(bits)));
    let signal = SigSeg::new(Timestamp::from_nanos(samples.first()?.0), rate, values).ok()?;
    let mut places =
        samples.iter().map(|&(time, _)| signal.position(Timestamp::from_nanos(time))).enumerate();
    places.all(|(index, place)| (place - index as f64).abs() < 0.5).then(|| signal.clone())
}

#[inline]
pub(super) fn number_of(value: &Value<'_>) -> Number {
    match *value {
        Value::BigInt(n) => Number::Integer(n),
        Value::Double(x) => Number::Double(x),
        _ => unreachable!("plans are checked for types"),
    }
}

fn between(low: f64, high: f64, weight: f64) -> f64 {
    if weight == 0.0 || low == high { low } else { low * (1.0 - weight) + high * weight }
}

/// The textbook formula, which is sound here because nothing is rounded before the subtraction.
fn variance((sum, squares): &(Sum, Dyadic), sample: bool) -> Option<f64> {
    let (count, freedom) = (sum.terms, sum.terms - i64::from(sample));
    let mut spread = squares.times(&Dyadic::integer(count));
    spread.add(&sum.finite.times(&sum.finite), true);
    let variance = spread.divided_by(count as f64 * freedom as f64);
    (freedom > 0).then_some(if sum.is_finite() { variance } else { f64::NAN })
}

fn invalid(why: String) -> EvalError {
    EvalError::Invalid(why.into())
}

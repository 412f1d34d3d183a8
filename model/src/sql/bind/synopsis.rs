//! The aggregates that take constants after their value: the synopses, and `to_signal`.

use std::ops::RangeInclusive;

use super::{Typed, aggregate::fraction, deferred::Written};
use crate::{
    DataType::{self, BigInt, Double, Signal, Text, Timestamp},
    Expr, Value,
    plan::{Aggregate, Synopsis},
    sql::SqlError,
};

/// Each with its arguments.
const USAGES: [(&str, &str); 9] = [
    ("approx_count", "* or value[, error]"),
    ("approx_sum", "value[, error]"),
    ("approx_count_distinct", "value"),
    ("approx_percentile", "value, fraction"),
    ("heavy_hitters", "value, count"),
    ("reservoir_sample", "value, count"),
    ("kernel_density", "value[, bytes[, bandwidth]]"),
    ("wavelet_density", "value[, bytes]"),
    ("to_signal", "value, time, rate"),
];

const USUAL_ERROR: f64 = 0.01;
const USUAL_BINS: usize = 256;

pub(super) fn names() -> impl Iterator<Item = &'static str> + Clone {
    USAGES.iter().map(|&(name, _)| name)
}

/// Gives the type of the result and the function, and leaves the arguments that the operator needs.
pub(super) fn check(
    call: &Written<'_>,
    arguments: &mut Vec<Typed>,
) -> Result<(DataType, Aggregate), SqlError> {
    let usage = USAGES.iter().find(|(name, _)| *name == call.name);
    let &(name, usage) = usage.ok_or_else(|| call.refuse("these arguments"))?;
    if call.distinct {
        return Err(call.refuse("DISTINCT"));
    }
    let types: &[_] = match name {
        "approx_count" if call.has_star => &[],
        "approx_count" | "approx_count_distinct" | "heavy_hitters" | "reservoir_sample" => &[None],
        "to_signal" => &[Some(Double), Some(Timestamp)],
        _ => &[Some(Double)],
    };
    if arguments.len() < types.len() {
        return Err(call.usage(usage));
    }
    let constants = arguments.split_off(types.len());
    for (argument, wanted) in arguments.iter_mut().zip(types) {
        match wanted {
            Some(wanted) => *argument = argument.clone().convert(*wanted, &call.shown())?,
            None if name == "approx_count" => {}
            None => argument.check_ordered()?,
        }
    }
    let first = constants.first();
    let error = || first.map_or(Ok(USUAL_ERROR), |it| constant(it, "the error", 0.0001..=0.5));
    let count = |it| whole(it, "the count", 1..=Synopsis::MAX_VALUES);
    let bins = || {
        let [least, most] =
            [Synopsis::BINS.start(), Synopsis::BINS.end()].map(|it| it * Synopsis::BIN_BYTES);
        let bytes = first.map(|it| whole(it, "the memory in bytes", least..=most)).transpose();
        bytes.map(|bytes| bytes.map_or(USUAL_BINS, |it| it / Synopsis::BIN_BYTES))
    };
    let (result, synopsis) = match (name, &constants[..]) {
        ("approx_count", [] | [_]) => return Ok((BigInt, Aggregate::ApproxCount(error()?))),
        ("approx_sum", [] | [_]) => return Ok((Double, Aggregate::ApproxSum(error()?))),
        ("to_signal", [rate]) => {
            return Ok((Signal, Aggregate::ToSignal(constant(rate, "the rate", 1e-6..=1e9)?)));
        }
        ("approx_count_distinct", []) => (BigInt, Synopsis::Distinct),
        ("approx_percentile", [it]) => (Double, Synopsis::Percentile(fraction(it)?)),
        ("heavy_hitters", [it]) => (Text, Synopsis::HeavyHitters(count(it)?)),
        ("reservoir_sample", [it]) => (Text, Synopsis::Reservoir(count(it)?)),
        ("kernel_density", [] | [_] | [_, _]) => {
            let bandwidth = constants.get(1).map(|it| constant(it, "the bandwidth", 1e-18..=1e18));
            (Text, Synopsis::KernelDensity { bins: bins()?, bandwidth: bandwidth.transpose()? })
        }
        ("wavelet_density", [] | [_]) => (Text, Synopsis::WaveletDensity { bins: bins()? }),
        _ => return Err(call.usage(usage)),
    };
    Ok((result, Aggregate::Synopsis(synopsis)))
}

/// A constant number within a range.
pub(super) fn constant(
    written: &Typed,
    what: &str,
    range: RangeInclusive<f64>,
) -> Result<f64, SqlError> {
    let number = match written.expr {
        Expr::Literal(Value::Double(x)) => Some(x),
        Expr::Literal(Value::BigInt(n)) => Some(n as f64),
        _ => None,
    };
    number.filter(|it| range.contains(it)).ok_or_else(|| {
        let message = format!("{what} is a constant from {} to {}", range.start(), range.end());
        SqlError::new(written.place, message)
    })
}

fn whole(written: &Typed, what: &str, range: RangeInclusive<usize>) -> Result<usize, SqlError> {
    written.clone().expect(&[BigInt], what)?;
    constant(written, what, *range.start() as f64..=*range.end() as f64).map(|it| it as usize)
}

//! Functions of signals. Where SciPy has the same, they follow its conventions.

mod filter;
mod fourier;

use self::filter::{Band, MAX_TAPS};
use super::{
    Body, Outcome,
    builtin::{
        Arguments, BIGINT, Constants, DOUBLE, Form, Parameter::Word, Prepared, SIGNAL, TIMESTAMP,
    },
};
use crate::{
    DataType::{BigInt, Double, Signal, Timestamp},
    EvalError, SigSeg, Value,
};

/// Of a designed filter, unless the call says otherwise.
const USUAL_TAPS: i64 = 101;

const MAX_DECIMATION: i64 = 500;

pub(super) const FORMS: &[Form] = &[
    Form::new("signal_start", &[SIGNAL], Timestamp, |a| Ok(a.signal(0).start().into())),
    Form::new("signal_end", &[SIGNAL], Timestamp, |a| Ok(a.signal(0).end().into())),
    Form::new("signal_rate", &[SIGNAL], Double, |a| Ok(a.signal(0).rate().into())),
    Form::new("signal_length", &[SIGNAL], BigInt, |a| Ok((a.signal(0).len() as i64).into())),
    Form::new("signal_slice", &[SIGNAL, BIGINT, BIGINT], Signal, |a| {
        let signal = a.signal(0);
        let index = |n: i64| if n < 0 { n + signal.len() as i64 } else { n }.max(0) as usize;
        Ok(signal.subseg(index(a.integer(1))..a.optional(2).map_or(usize::MAX, index)).into())
    })
    .optional(1),
    Form::new("signal_slice", &[SIGNAL, TIMESTAMP, TIMESTAMP], Signal, |a| {
        let signal = a.signal(0);
        let index = |place| signal.index_of(crate::Timestamp::from_nanos(a.integer(place)));
        Ok(signal.subseg(index(1)..index(2)).into())
    }),
    Form::new("signal_append", &[SIGNAL, SIGNAL], Signal, |a| {
        let both = a.signal(0).append(&a.signal(1));
        // Nested calls could double it at each level.
        match both {
            Some(both) if both.len() > MAX_APPENDED => {
                Err(EvalError::invalid(format!("a signal of more than {MAX_APPENDED} samples")))
            }
            both => Ok(both.into()),
        }
    })
    .fallible(),
    Form::new("rms", &[SIGNAL], Double, |a| Ok(some(a).map(|it| rms(&it)).into())),
    Form::new("peak", &[SIGNAL], Double, |a| Ok(some(a).map(|it| peak(&it)).into())),
    Form::new("spectrum", &[SIGNAL], Signal, |a| {
        let Some(signal) = some(a) else { return Ok(Value::Null) };
        beside(&signal, signal.len() as f64 / signal.rate(), fourier::periodogram(&signal))
            .map_err(|_| EvalError::invalid("a spectrum needs a signal of 1 µs to 31 years"))
    })
    .fallible(),
    Form::new("band_power", &[SIGNAL, DOUBLE, DOUBLE], Double, |a| {
        Ok(some(a).map(|it| fourier::band_power(&it, a.double(1)..a.double(2))).into())
    }),
    Form::new("peak_frequency", &[SIGNAL], Double, |a| {
        Ok(some(a).and_then(|it| fourier::peak_frequency(&it)).into())
    }),
    Form::prepared("fir", &[SIGNAL, Word], fir).fallible(),
    Form::new("lowpass", &[SIGNAL, DOUBLE, BIGINT], Signal, |a| {
        designed(a.signal(0), Band::Below(a.double(1)), a.optional(2))
    })
    .optional(1)
    .fallible(),
    Form::new("highpass", &[SIGNAL, DOUBLE, BIGINT], Signal, |a| {
        designed(a.signal(0), Band::Above(a.double(1)), a.optional(2))
    })
    .optional(1)
    .fallible(),
    Form::new("bandpass", &[SIGNAL, DOUBLE, DOUBLE, BIGINT], Signal, |a| {
        designed(a.signal(0), Band::Between(a.double(1), a.double(2)), a.optional(3))
    })
    .optional(1)
    .fallible(),
    Form::new("decimate", &[SIGNAL, BIGINT], Signal, |a| decimate(a.signal(0), a.integer(1)))
        .fallible(),
    Form::new("correlation_lag", &[SIGNAL, SIGNAL, DOUBLE], Double, |a| {
        let (x, y) = (a.signal(0), a.signal(1));
        if x.rate() != y.rate() {
            let rates = format!("the rates differ: {} and {} Hz", x.rate(), y.rate());
            return Err(EvalError::invalid(rates));
        }
        Ok(fourier::lag(&x, &y, if a.len() > 2 { a.double(2) } else { f64::INFINITY }).into())
    })
    .optional(1)
    .fallible(),
];

/// As many as a row of a result can hold.
const MAX_APPENDED: usize = 1 << 21;

/// The first argument, unless it has no samples.
fn some(arguments: &[Value<'_>]) -> Option<SigSeg> {
    Some(arguments.signal(0)).filter(|signal| !signal.is_empty())
}

/// Other samples from the same start.
fn beside(signal: &SigSeg, rate: f64, samples: Vec<f64>) -> Outcome<'static> {
    let made = SigSeg::new(signal.start(), rate, samples);
    made.map(Value::Signal).map_err(|why| EvalError::invalid(why.to_string()))
}

/// Folds each eighth sample into a lane of its own, so that the loop is vectorised. A sample's lane goes
/// by its index, so the result does not depend on how the signal lies in buffers.
fn lanes(signal: &SigSeg, fold: impl Fn(f64, f64) -> f64) -> [f64; 8] {
    let (mut lanes, mut index) = ([0.0; 8], 0_usize);
    for chunk in signal.chunks() {
        let (head, rest) = chunk.split_at((index.wrapping_neg() % 8).min(chunk.len()));
        let mut add = |first: usize, samples: &[f64]| {
            lanes[first..].iter_mut().zip(samples).for_each(|(lane, &x)| *lane = fold(*lane, x));
        };
        let (blocks, tail) = rest.as_chunks::<8>();
        add(index % 8, head);
        blocks.iter().for_each(|block| add(0, block));
        add(0, tail);
        index += chunk.len();
    }
    lanes
}

fn rms(signal: &SigSeg) -> f64 {
    (lanes(signal, |sum, x| sum + x * x).iter().sum::<f64>() / signal.len() as f64).sqrt()
}

/// NaN is above every number.
fn peak(signal: &SigSeg) -> f64 {
    let greater = |most: f64, x: f64| if x.abs() > most || x.is_nan() { x.abs() } else { most };
    lanes(signal, greater).into_iter().fold(0.0, greater)
}

fn fir(constants: &Constants) -> Prepared {
    let list = constants.words[0].trim().trim_start_matches('[').trim_end_matches(']');
    let taps = list.split([',', ' ', '\t', '\n', '\r']).filter(|tap| !tap.is_empty());
    let taps = taps.map(|tap| tap.parse().ok().filter(|tap: &f64| tap.is_finite()));
    let taps = taps.collect::<Option<Vec<_>>>().filter(|it| (1..=MAX_TAPS).contains(&it.len()));
    let taps =
        taps.ok_or(format!("the taps are 1 to {MAX_TAPS} numbers, such as '0.25, 0.5, 0.25'"))?;
    let body = Body::new(move |a| {
        let signal = a.signal(0);
        beside(&signal, signal.rate(), filter::apply(&signal.materialise(), &taps, 0, 1))
    });
    Ok((Signal, body))
}

fn designed(signal: SigSeg, band: Band, taps: Option<i64>) -> Outcome<'static> {
    let count = usize::try_from(taps.unwrap_or(USUAL_TAPS)).ok();
    let count = count.filter(|it| (3..=MAX_TAPS).contains(it) && it % 2 == 1).ok_or_else(|| {
        EvalError::invalid(format!("the number of taps is odd, and from 3 to {MAX_TAPS}"))
    })?;
    let nyquist = signal.rate() / 2.0;
    let taps = band.taps(nyquist, count).ok_or_else(|| {
        EvalError::invalid(format!(
            "cut-offs must rise from above 0 to below {nyquist} Hz, half the rate"
        ))
    })?;
    beside(&signal, signal.rate(), filter::apply(&signal.materialise(), &taps, count / 2, 1))
}

fn decimate(signal: SigSeg, factor: i64) -> Outcome<'static> {
    if !(1..=MAX_DECIMATION).contains(&factor) {
        return Err(EvalError::invalid(format!("the factor is from 1 to {MAX_DECIMATION}")));
    }
    let factor = factor as usize;
    // A factor of 1 has no band to stop.
    let Some(taps) = Band::Below(1.0).taps(factor as f64, 20 * factor + 1) else {
        return Ok(signal.into());
    };
    let samples = filter::apply(&signal.materialise(), &taps, 10 * factor, factor);
    beside(&signal, signal.rate() / factor as f64, samples)
}

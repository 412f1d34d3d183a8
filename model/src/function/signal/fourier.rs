//! What is computed by Fourier transforms: spectra, and long convolutions.

use std::{cell::RefCell, f64::consts::TAU, ops::Range, rc::Rc, sync::Arc};

use rustfft::{Fft, FftPlannerScalar, num_complex::Complex64};

use crate::SigSeg;

/// A thread keeps the plans for its last few lengths, unless they are long.
const KEPT_PLANS: usize = 4;
const KEPT_LENGTH: usize = 1 << 16;

/// What serves every transform of one length.
struct Plan {
    fft: Arc<dyn Fft<f64>>,
    /// The periodic Hann window.
    window: Vec<f64>,
}

impl Plan {
    fn of(len: usize) -> Rc<Self> {
        thread_local!(static KEPT: RefCell<Vec<Rc<Plan>>> = RefCell::default());
        KEPT.with_borrow_mut(|kept| {
            if let Some(plan) = kept.iter().find(|plan| plan.window.len() == len) {
                return plan.clone();
            }
            let hann =
                |i| if len == 1 { 1.0 } else { 0.5 - 0.5 * (TAU * i as f64 / len as f64).cos() };
            let fft = FftPlannerScalar::new().plan_fft_forward(len);
            let plan = Rc::new(Self { fft, window: (0..len).map(hann).collect() });
            if len <= KEPT_LENGTH {
                kept.truncate(KEPT_PLANS - 1);
                kept.insert(0, plan.clone());
            }
            plan
        })
    }

    /// Of these values and as many zeros as it takes.
    fn transform(&self, values: impl Iterator<Item: Into<Complex64>>) -> Vec<Complex64> {
        let mut buffer = Vec::from_iter(values.map(Into::into));
        buffer.resize(self.window.len(), Complex64::ZERO);
        self.fft.process(&mut buffer);
        buffer
    }
}

/// The one-sided power spectral density under a Hann window, of a signal that has samples. Value `k` is for
/// `k * rate / len` hertz.
pub(super) fn periodogram(signal: &SigSeg) -> Vec<f64> {
    periodogram_about(0.0, signal)
}

fn periodogram_about(level: f64, signal: &SigSeg) -> Vec<f64> {
    let (len, plan) = (signal.len(), Plan::of(signal.len()));
    let weighted = signal.samples().zip(&plan.window).map(|(x, weight)| (x - level) * weight);
    let bins = plan.transform(weighted);
    let scale = 1.0 / (signal.rate() * plan.window.iter().map(|it| it * it).sum::<f64>());
    // All but the two ends stand for a negative frequency too.
    let sides = |k: usize| if k == 0 || 2 * k == len { 1.0 } else { 2.0 };
    (0..=len / 2).map(|k| bins[k].norm_sqr() * scale * sides(k)).collect()
}

fn frequency(signal: &SigSeg, bin: usize) -> f64 {
    bin as f64 * signal.rate() / signal.len() as f64
}

pub(super) fn band_power(signal: &SigSeg, band: Range<f64>) -> f64 {
    let bins = periodogram(signal).into_iter().enumerate();
    let inside = bins.filter(|&(bin, _)| band.contains(&frequency(signal, bin)));
    inside.fold(0.0, |sum, (_, density)| sum + density) * frequency(signal, 1)
}

/// Without the mean, which would win for any quantity that is always positive.
pub(super) fn peak_frequency(signal: &SigSeg) -> Option<f64> {
    let densities = periodogram_about(signal.samples().sum::<f64>() / signal.len() as f64, signal);
    highest(&densities, 0..densities.len()).map(|bin| frequency(signal, bin))
}

/// The first place among these that has the greatest value, if that is above zero.
fn highest(values: &[f64], places: impl Iterator<Item = usize>) -> Option<usize> {
    let positive = places.filter(|&place| values[place] > 0.0);
    positive.reduce(|best, place| if values[place] > values[best] { place } else { best })
}

/// The full convolution of two slices that are not empty.
pub(super) fn convolve(x: &[f64], y: &[f64]) -> Vec<f64> {
    let len = x.len() + y.len() - 1;
    let plan = Plan::of(len.next_power_of_two());
    let [x, y] = [x, y].map(|it| plan.transform(it.iter().copied()));
    // The transform of the conjugates is the conjugate of the inverse transform.
    let product = plan.transform(x.iter().zip(&y).map(|(x, y)| (x * y).conj()));
    product[..len].iter().map(|it| it.re / product.len() as f64).collect()
}

/// By how many seconds `y` follows `x`, which has the same rate: where, within `limit` seconds, their
/// cross-correlation is highest. A parabola through the top gives the part of a sample.
pub(super) fn lag(x: &SigSeg, y: &SigSeg, limit: f64) -> Option<f64> {
    if x.is_empty() || y.is_empty() {
        return None;
    }
    let mut reversed = x.materialise().into_owned();
    reversed.reverse();
    let correlation = convolve(&y.materialise(), &reversed);
    let seconds = |place: f64| (place - (x.len() - 1) as f64 + x.position(y.start())) / x.rate();
    let allowed = (0..correlation.len()).filter(|&place| seconds(place as f64).abs() <= limit);
    let top = highest(&correlation, allowed)?;
    let part = match correlation.get(top.saturating_sub(1)..top + 2) {
        Some(&[before, at, after]) if at >= before.max(after) && before + after < 2.0 * at => {
            0.5 * (before - after) / (before - 2.0 * at + after)
        }
        _ => 0.0,
    };
    Some(seconds(top as f64 + part))
}

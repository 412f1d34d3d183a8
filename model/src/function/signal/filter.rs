//! Filters of finite impulse response.

use std::f64::consts::PI;

use super::fourier;

pub(super) const MAX_TAPS: usize = 10_001;

/// With more products for each sample than this, a transform is the quicker way.
const DIRECT_TAPS: usize = 128;

/// The frequencies that a filter passes.
#[derive(Clone, Copy)]
pub(super) enum Band {
    Below(f64),
    Above(f64),
    Between(f64, f64),
}

impl Band {
    /// An ideal filter's response under a Hamming window, with a gain of 1 in the middle of the band, or at
    /// its open end. `count` is odd. `None` unless the cut-offs lie in order within `(0, nyquist)`.
    pub(super) fn taps(self, nyquist: f64, count: usize) -> Option<Vec<f64>> {
        let (edges, is_sound, unit_gain) = match self {
            Self::Below(high) => ([0.0, high], high < nyquist, 0.0),
            Self::Above(low) => ([low, nyquist], low > 0.0, nyquist),
            Self::Between(low, high) => {
                ([low, high], low > 0.0 && high < nyquist, low.midpoint(high))
            }
        };
        let [low, high] = edges.map(|hertz| hertz / nyquist);
        let half = (count / 2) as f64;
        let offsets = (0..count).map(|tap| tap as f64 - half);
        let below =
            |edge: f64, m: f64| if m == 0.0 { edge } else { (PI * edge * m).sin() / (PI * m) };
        let tap = |m: f64| (below(high, m) - below(low, m)) * (0.54 + 0.46 * (PI * m / half).cos());
        let gain: f64 =
            offsets.clone().map(|m| tap(m) * (PI * m * unit_gain / nyquist).cos()).sum();
        (is_sound && low < high).then(|| offsets.map(|m| tap(m) / gain).collect())
    }
}

/// Of the convolution from index `delay` on, which is within the taps: as many values as there are
/// `samples`, and of those every `step`-th.
pub(super) fn apply(samples: &[f64], taps: &[f64], delay: usize, step: usize) -> Vec<f64> {
    let wanted = (delay..delay + samples.len()).step_by(step);
    if taps.len().min(samples.len()) > DIRECT_TAPS * step {
        let all = fourier::convolve(samples, taps);
        return wanted.map(|index| all[index]).collect();
    }
    let at = |index: usize| {
        let newest = index.min(samples.len() - 1);
        let pairs = samples[..=newest].iter().rev().zip(&taps[index - newest..]);
        pairs.map(|(x, tap)| x * tap).sum()
    };
    wanted.map(at).collect()
}

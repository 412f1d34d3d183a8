//! Kernel and wavelet density estimators within a budget, the kinds that Heinz and Seeger built for PIPES.

use streamgrid_model::Density;

use super::bins::Bins;

/// A detail is kept if it is this many standard deviations from what an even density would give.
const THRESHOLD: f64 = 3.0;

/// A Gaussian for each bin. `None` without values.
pub(super) fn kernel(bins: &Bins, bandwidth: Option<f64>) -> Option<Density> {
    let usual = silverman(&bins.counts)?;
    let all = total(&bins.counts);
    let kernel =
        |&(index, count): &(i64, u64)| [bins.scaled(index as f64 + 0.5), count as f64 / all];
    Some(Density::Kernel {
        bandwidth: bandwidth.unwrap_or(bins.scaled(usual)),
        bin_width: bins.scaled(1.0),
        kernels: bins.counts.iter().map(kernel).collect(),
    })
}

/// The Haar series of the bins, down to about a bandwidth, without the details that chance explains.
pub(super) fn wavelet(bins: &Bins) -> Option<Density> {
    let mut bins = bins.clone();
    bins.coarsen(bins.exponent + silverman(&bins.counts)?.log2() as i32);
    // No dyadic interval reaches across zero.
    let (below, above) = bins.counts.split_at(bins.counts.partition_point(|&(index, _)| index < 0));
    let level = |index: i64| i64::BITS - index.leading_zeros();
    let mut steps = Vec::new();
    if let Some(&(least, _)) = below.first() {
        refine(below, -1 << level(!least), level(!least), &mut steps);
    }
    if let Some(&(greatest, _)) = above.last() {
        refine(above, 0, level(greatest), &mut steps);
    }
    let all = total(&bins.counts);
    // A few values far from zero keep no detail, and would be spread all the way to it.
    let (least, greatest) = (bins.counts.first()?.0 as f64, bins.counts.last()?.0 as f64);
    let step = |[start, end, count]: [f64; 3]| {
        [bins.scaled(start.max(least)), bins.scaled(end.min(greatest + 1.0)), count / all]
    };
    Some(Density::Wavelet { steps: steps.into_iter().map(step).collect() })
}

/// Adds the steps for the `2^level` bins from `start`, and returns whether it has kept a detail. One is kept
/// whenever a finer one below it is, so no step is negative, and each has the exact count of its values.
fn refine(counts: &[(i64, u64)], start: i64, level: u32, steps: &mut Vec<[f64; 3]>) -> bool {
    if counts.is_empty() {
        return false;
    }
    let before = steps.len();
    if let Some(finer) = level.checked_sub(1) {
        let middle = start + (1 << finer);
        let (left, right) = counts.split_at(counts.partition_point(|&(index, _)| index < middle));
        let has_finer = refine(left, start, finer, steps) | refine(right, middle, finer, steps);
        if has_finer || (total(left) - total(right)).abs() > THRESHOLD * total(counts).sqrt() {
            return true;
        }
    }
    steps.truncate(before);
    steps.push([start as f64, (start + (1 << level)) as f64, total(counts)]);
    false
}

/// Silverman's rule of thumb, in bins, and at least one. `None` without values.
fn silverman(counts: &[(i64, u64)]) -> Option<f64> {
    let (all, first) = (total(counts), counts.first()?.0);
    let points = counts.iter().map(|&(index, count)| ((index - first) as f64, count as f64));
    let mean = points.clone().map(|(x, count)| x * count).sum::<f64>() / all;
    let deviation =
        (points.clone().map(|(x, count)| (x - mean).powi(2) * count).sum::<f64>() / all).sqrt();
    let quartile = |share: f64| {
        let mut rest = share * all;
        let is_past = |&(_, count): &(f64, f64)| {
            rest -= count;
            rest <= 0.0
        };
        points.clone().find(is_past).map_or(0.0, |(x, _)| x)
    };
    let spread = (quartile(0.75) - quartile(0.25)) / 1.34;
    let spread = if spread > 0.0 { spread.min(deviation) } else { deviation };
    Some((0.9 * spread * libm::pow(all, -0.2)).max(1.0))
}

fn total(counts: &[(i64, u64)]) -> f64 {
    counts.iter().map(|&(_, count)| count).sum::<u64>() as f64
}

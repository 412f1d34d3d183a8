//! Signals on the wire and in the log, as raw samples.

use std::sync::Arc;

use streamgrid_proto::v1::{self, signal::Samples};

use super::Malformed;
use crate::{InvalidSignal, SigSeg, Timestamp};

impl From<&SigSeg> for v1::Signal {
    fn from(signal: &SigSeg) -> Self {
        // Without a branch, so that it is vectorised.
        let fit = |all: &[f64]| all.iter().fold(true, |fit, &x| fit & (f64::from(x as f32) == x));
        let samples = match signal.chunks().all(fit) {
            true => Samples::Float32(pack(signal, |x| (x as f32).to_le_bytes()).into()),
            false => Samples::Float64(pack(signal, f64::to_le_bytes).into()),
        };
        Self { start: signal.start().as_nanos(), rate: signal.rate(), samples: Some(samples) }
    }
}

impl TryFrom<&v1::Signal> for SigSeg {
    type Error = Malformed;

    fn try_from(signal: &v1::Signal) -> Result<Self, Malformed> {
        let samples = match &signal.samples {
            Some(Samples::Float32(bytes)) => unpack(bytes, |it| f32::from_le_bytes(it).into()),
            Some(Samples::Float64(bytes)) => unpack(bytes, f64::from_le_bytes),
            None => Some(Arc::default()),
        };
        let samples =
            samples.ok_or(Malformed("a signal's bytes are no whole number of samples"))?;
        Self::new(Timestamp::from_nanos(signal.start), signal.rate, samples).map_err(
            |why| match why {
                InvalidSignal::Rate(_) => Malformed("a signal's rate is not from 1e-6 to 1e9"),
                InvalidSignal::End => Malformed("a signal ends after the year 2261"),
            },
        )
    }
}

fn pack<const N: usize>(signal: &SigSeg, to_bytes: impl Fn(f64) -> [u8; N]) -> Vec<u8> {
    let mut packed = Vec::with_capacity(signal.len());
    signal.chunks().for_each(|chunk| packed.extend(chunk.iter().map(|&x| to_bytes(x))));
    packed.into_flattened()
}

fn unpack<const N: usize>(bytes: &[u8], read: impl Fn([u8; N]) -> f64) -> Option<Arc<[f64]>> {
    let (samples, rest) = bytes.as_chunks();
    rest.is_empty().then(|| samples.iter().map(|&it| read(it)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_take_four_bytes_only_if_that_loses_nothing() {
        for (last, width) in [(-0.0, 4), (f64::INFINITY, 4), (0.1, 8), (1e300, 8), (f64::NAN, 8)] {
            let signal = SigSeg::new(Timestamp::from_nanos(-3), 0.1, vec![0.5, last]).unwrap();
            let sent = v1::Signal::from(&signal);
            let Some(Samples::Float32(bytes) | Samples::Float64(bytes)) = &sent.samples else {
                panic!()
            };
            assert_eq!((bytes.len(), SigSeg::try_from(&sent).unwrap()), (2 * width, signal));
        }
    }
}

//! The states that a summary can have.

use streamgrid_model::{
    DataType::{BigInt, Boolean, Double, Signal},
    plan::{Aggregate, Call, Synopsis},
};

use super::Operand;

/// What a call keeps of a group. `sum(x)` and `avg(x)` keep the same.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Measure {
    /// One function stands for all that keep this state.
    pub(super) state: Aggregate,
    pub(super) arguments: Vec<Operand>,
    pub(super) filter: Option<Operand>,
}

/// Each state with its name. It travels as its place here, and the `size` that two of them have.
fn states(size: usize) -> [(&'static str, Aggregate); 9] {
    [
        ("count", Aggregate::Count),
        ("sum", Aggregate::Sum),
        ("min", Aggregate::Min),
        ("max", Aggregate::Max),
        ("variance", Aggregate::Variance { sample: true }),
        ("approx_count_distinct", Aggregate::Synopsis(Synopsis::Distinct)),
        ("approx_percentile", Aggregate::Synopsis(Synopsis::Percentile(0.5))),
        ("reservoir_sample", Aggregate::Synopsis(Synopsis::Reservoir(size))),
        ("density", Aggregate::Synopsis(Synopsis::WaveletDensity { bins: size })),
    ]
}

impl Measure {
    /// `None` if the call's state grows with its rows, or depends on their order.
    pub(crate) fn of(call: &Call, operands: &[Operand]) -> Option<Self> {
        let state = match call.function {
            Aggregate::Min | Aggregate::Max => call.function.clone(),
            _ if call.distinct => return None,
            Aggregate::ApproxCount(_) => Aggregate::Count,
            Aggregate::Avg | Aggregate::ApproxSum(_) => Aggregate::Sum,
            Aggregate::Variance { .. } | Aggregate::Stddev { .. } => {
                Aggregate::Variance { sample: true }
            }
            Aggregate::Synopsis(Synopsis::Percentile(_)) => {
                Aggregate::Synopsis(Synopsis::Percentile(0.5))
            }
            Aggregate::Synopsis(Synopsis::KernelDensity { bins, .. }) => {
                Aggregate::Synopsis(Synopsis::WaveletDensity { bins })
            }
            ref other => other.clone(),
        };
        let arguments = call.arguments.iter().map(|&it| operands[it].clone()).collect();
        let measure = Self { state, arguments, filter: call.filter.map(|it| operands[it].clone()) };
        Self::state_of(measure.code()).map(|_| measure)
    }

    /// The two numbers that its state travels as.
    pub(super) fn code(&self) -> [usize; 2] {
        let size = match self.state {
            Aggregate::Synopsis(
                Synopsis::Reservoir(size) | Synopsis::WaveletDensity { bins: size },
            ) => size,
            _ => 0,
        };
        [states(size).iter().take_while(|(_, it)| *it != self.state).count(), size]
    }

    pub(super) fn state_of([place, size]: [usize; 2]) -> Option<Aggregate> {
        states(size).into_iter().nth(place).map(|(_, state)| state)
    }

    pub(super) fn name(&self) -> &'static str {
        states(0)[self.code()[0]].0
    }

    pub(super) fn is_typed(&self) -> bool {
        let types = Vec::from_iter(self.arguments.iter().map(|&(data_type, _)| data_type));
        let fits = match (&self.state, &types[..]) {
            (Aggregate::Count, [] | [_]) => true,
            (_, [Signal, ..]) => false,
            (Aggregate::Min | Aggregate::Max | Aggregate::Synopsis(Synopsis::Distinct), [_])
            | (Aggregate::Sum | Aggregate::Variance { .. }, [BigInt | Double])
            | (Aggregate::Synopsis(Synopsis::Percentile(_)), [Double]) => true,
            (Aggregate::Synopsis(Synopsis::Reservoir(size)), [_, BigInt]) => {
                (1..=Synopsis::MAX_VALUES).contains(size)
            }
            (Aggregate::Synopsis(Synopsis::WaveletDensity { bins }), [Double]) => {
                Synopsis::BINS.contains(bins)
            }
            _ => false,
        };
        fits && self.filter.iter().all(|(data_type, _)| *data_type == Boolean)
    }
}

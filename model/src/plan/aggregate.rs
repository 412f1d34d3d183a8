//! Aggregate functions.

use std::{fmt, ops::RangeInclusive, sync::Arc};

use super::SortKey;
use crate::{DataType, Value};

/// One use of an aggregate function.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// Which.
    pub function: Aggregate,
    /// Columns of the input, of the types that the function takes.
    pub arguments: Vec<usize>,
    /// `DISTINCT`, for a function of one argument and no order.
    pub distinct: bool,
    /// `FILTER`: a BOOLEAN column.
    pub filter: Option<usize>,
    /// For the functions that depend on the order of rows. Ties are ordered by the arguments.
    pub order: Vec<SortKey>,
}

/// An aggregate function. Unless it says otherwise it takes one argument, passes over the rows where
/// that is NULL, and is NULL if none is left.
#[derive(Clone, Debug, PartialEq)]
pub enum Aggregate {
    /// Of no argument or one. A BIGINT, and never NULL.
    Count,
    /// Of numbers, and of their type.
    Sum,
    /// Of numbers. A DOUBLE.
    Avg,
    /// Of any type.
    Min,
    /// Of any type.
    Max,
    /// Of numbers. A DOUBLE.
    Variance {
        /// Whether to divide by one less than the count.
        sample: bool,
    },
    /// The square root of the variance.
    Stddev {
        /// Whether to divide by one less than the count.
        sample: bool,
    },
    /// The value in the first row, be it NULL.
    First,
    /// The value in the last row, be it NULL.
    Last,
    /// `percentile_cont`, of numbers: a DOUBLE between the two values nearest to this fraction.
    Percentile(f64),
    /// `percentile_disc`, of any type: the least value that this fraction of them do not exceed.
    DiscretePercentile(f64),
    /// How much a counter has grown from its first row to its last, in its own type. Where it falls
    /// it is taken to have started again from zero. NULL for fewer than two rows.
    Delta,
    /// Of a counter and a TIMESTAMP: the delta per second, a DOUBLE. NULL if no time has passed.
    Rate,
    /// Of a DOUBLE and a TIMESTAMP: the SIGNAL of this rate that they are the samples of, or else NULL.
    ToSignal(f64),
    /// `Count`, which over a sliding window may be off by this fraction.
    ApproxCount(f64),
    /// `Sum` of DOUBLEs, likewise.
    ApproxSum(f64),
    /// One that keeps a bounded summary of its values.
    Synopsis(Synopsis),
    /// One that a Rust program has registered.
    User(Arc<UserAggregate>),
}

/// An aggregate function whose state has a bound. Those of DOUBLEs pass over NaN and the infinities.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Synopsis {
    /// `approx_count_distinct`: a BIGINT, and never NULL.
    Distinct,
    /// `approx_percentile`, of DOUBLEs, with its fraction.
    Percentile(f64),
    /// So many of the most frequent values, as JSON.
    HeavyHitters(usize),
    /// So many values, as JSON: those whose second argument, a BIGINT, is least.
    Reservoir(usize),
    /// A [`Density`](crate::Density) of DOUBLEs.
    KernelDensity {
        /// The most bins to keep.
        bins: usize,
        /// Unless it is to follow from the values.
        bandwidth: Option<f64>,
    },
    /// Likewise.
    WaveletDensity {
        /// The most bins to keep.
        bins: usize,
    },
}

impl Synopsis {
    /// The most values of `heavy_hitters` and of `reservoir_sample`.
    pub const MAX_VALUES: usize = 10_000;
    /// What a density takes for each bin.
    pub const BIN_BYTES: usize = 16;
    /// How many bins a density can be given.
    pub const BINS: RangeInclusive<usize> = 16..=4096;

    /// As SQL spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Distinct => "approx_count_distinct",
            Self::Percentile(_) => "approx_percentile",
            Self::HeavyHitters(_) => "heavy_hitters",
            Self::Reservoir(_) => "reservoir_sample",
            Self::KernelDensity { .. } => "kernel_density",
            Self::WaveletDensity { .. } => "wavelet_density",
        }
    }
}

/// The state of a user's aggregate function for one group.
///
/// Rows come in no particular order, so the result must not depend on it. A row with a NULL argument
/// is passed over. An error ends the query.
pub trait Accumulator: Send {
    /// Takes in a row's arguments.
    fn add(&mut self, arguments: &[Value<'_>]) -> Result<(), String>;

    /// Takes out arguments that were added, because their row has left the window.
    fn remove(&mut self, arguments: &[Value<'_>]) -> Result<(), String>;

    /// The value for the rows that are in, of which there may be none.
    fn result(&self) -> Result<Value<'static>, String>;

    /// The memory that it holds, which counts against the query's limit.
    fn bytes(&self) -> usize {
        size_of_val(self)
    }
}

/// An aggregate function that a Rust program has registered.
pub struct UserAggregate {
    /// In lower case.
    pub name: String,
    /// The types of its arguments.
    pub arguments: Vec<DataType>,
    /// The type of its result.
    pub result: DataType,
    /// Makes the state of a group without rows.
    pub start: Box<dyn Fn() -> Box<dyn Accumulator> + Send + Sync>,
}

impl fmt::Debug for UserAggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for UserAggregate {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

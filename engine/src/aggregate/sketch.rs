//! The states of synopses. The standard sketches are those of Apache DataSketches.
//!
//! All but the frequent items come out the same in whatever order rows are added and states are merged. So
//! those can be computed at the sources, and change no answer.

mod bins;
mod density;
mod reservoir;

use datasketches::{
    frequencies::{ErrorType, FrequentItemsSketch},
    hll::{HllSketch, HllType, HllUnion},
    uddsketch::UddSketch,
};
use serde_json::json;
use streamgrid_model::{Column, DataType, Value, plan::Synopsis};

use self::{bins::Bins, reservoir::Reservoir};
use super::{
    ordinal,
    scalar::{Item, Scalar},
};
use crate::summary::codec::{put_bytes, take_bytes};

/// 16,384 registers, for a standard error of 0.81%.
const HLL_BITS: u8 = 14;

/// At this error, the buckets reach over 17 powers of ten before it has to grow.
const QUANTILE_ERROR: f64 = 0.01;
const QUANTILE_BUCKETS: u32 = 2048;

/// The least size of the map of frequent items. A count is low by at most 3.5 in so many rows.
const FREQUENT_SLOTS: usize = 1024;

const SOUND: &str = "the constants are within the sketch's bounds";

pub(super) enum Sketch {
    Distinct(HllUnion),
    Quantiles(UddSketch),
    /// With the footprint of its largest item.
    Frequent(FrequentItemsSketch<Scalar>, isize),
    Reservoir(Reservoir),
    Density(Bins),
}

impl Sketch {
    pub(super) fn new(synopsis: Synopsis) -> Self {
        match synopsis {
            Synopsis::Distinct => Self::Distinct(HllUnion::new(HLL_BITS).expect(SOUND)),
            Synopsis::Percentile(_) => {
                Self::Quantiles(UddSketch::new(QUANTILE_BUCKETS, QUANTILE_ERROR).expect(SOUND))
            }
            Synopsis::HeavyHitters(count) => {
                let slots = (16 * count).next_power_of_two().max(FREQUENT_SLOTS);
                Self::Frequent(FrequentItemsSketch::new(slots).expect(SOUND), 0)
            }
            Synopsis::Reservoir(size) => Self::Reservoir(Reservoir::new(size)),
            Synopsis::KernelDensity { bins, .. } | Synopsis::WaveletDensity { bins } => {
                Self::Density(Bins::new(bins))
            }
        }
    }

    /// Takes in a row of its arguments, of which none is NULL.
    pub(super) fn add<'a>(&mut self, argument: impl Fn(usize) -> &'a Column, row: usize) {
        let column = argument(0);
        match (self, column.get(row)) {
            (Self::Distinct(hll), Value::Text(text)) => hll.update_value(&*text),
            (Self::Distinct(hll), _) => hll.update_value(ordinal(column, row).to_le_bytes()),
            (Self::Quantiles(sketch), Value::Double(x)) => sketch.update(x),
            (Self::Density(bins), Value::Double(x)) => bins.add(x),
            (Self::Frequent(sketch, largest), _) => {
                let item = Scalar::of(column, row);
                *largest = item.footprint().max(*largest);
                sketch.update(item);
            }
            (Self::Reservoir(it), _) => {
                it.offer(ordinal(argument(1), row), || Scalar::of(column, row))
            }
            _ => unreachable!("plans are checked for types"),
        }
    }

    /// Adds the rows of another sketch of its function.
    pub(super) fn merge(&mut self, other: &Self) {
        match (self, other) {
            (Self::Distinct(own), Self::Distinct(other)) => {
                own.update(&other.to_sketch(HllType::Hll8))
            }
            (Self::Quantiles(own), Self::Quantiles(other)) => own.merge(other).expect(SOUND),
            (Self::Frequent(own, largest), Self::Frequent(other, theirs)) => {
                own.merge(other);
                *largest = *theirs.max(largest);
            }
            (Self::Reservoir(own), Self::Reservoir(other)) => own.merge(other),
            (Self::Density(own), Self::Density(other)) => own.merge(other),
            _ => unreachable!("they are of one function"),
        }
    }

    pub(super) fn bytes(&self) -> isize {
        let held = match self {
            Self::Distinct(it) => it.estimated_size(),
            Self::Quantiles(it) => it.estimated_size(),
            Self::Frequent(it, largest) => {
                it.estimated_size() + it.num_retained() * largest.unsigned_abs()
            }
            Self::Reservoir(it) => it.bytes(),
            Self::Density(it) => it.bytes(),
        };
        held.cast_signed()
    }

    /// `input` is the type of its values.
    pub(super) fn result(&self, synopsis: Synopsis, input: DataType) -> Value<'static> {
        let list = |items: Vec<serde_json::Value>| {
            (!items.is_empty()).then(|| json!(items).to_string()).into()
        };
        match (self, synopsis) {
            (Self::Distinct(it), _) => (it.composite_estimate().round() as i64).into(),
            (Self::Quantiles(it), Synopsis::Percentile(fraction)) => {
                it.quantile(fraction).ok().flatten().into()
            }
            (Self::Frequent(it, _), Synopsis::HeavyHitters(count)) => {
                let mut rows = it.frequent_items(ErrorType::NoFalseNegatives);
                rows.sort_by(|x, y| (y.lower_bound(), x.item()).cmp(&(x.lower_bound(), y.item())));
                let entries = rows.iter().take(count).map(|row| {
                    let value = to_json(row.item(), input);
                    json!({"value": value, "count": row.lower_bound(), "at_most": row.upper_bound()})
                });
                list(entries.collect())
            }
            (Self::Reservoir(it), _) => {
                list(it.values().map(|value| to_json(value, input)).collect())
            }
            (Self::Density(bins), Synopsis::KernelDensity { bandwidth, .. }) => {
                density::kernel(bins, bandwidth).map(|it| it.to_string()).into()
            }
            (Self::Density(bins), _) => density::wavelet(bins).map(|it| it.to_string()).into(),
            _ => unreachable!("it was made for this function"),
        }
    }

    pub(super) fn put(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Distinct(it) => put_bytes(bytes, &it.serialize(HllType::Hll6)),
            Self::Quantiles(it) => put_bytes(bytes, &it.serialize()),
            Self::Reservoir(it) => it.put(bytes),
            Self::Density(it) => it.put(bytes),
            Self::Frequent(..) => unreachable!("a summary has none"),
        }
    }

    /// Fills an empty sketch. `None` unless the bytes can be those of so many `rows`.
    pub(super) fn take(&mut self, bytes: &mut &[u8], input: DataType, rows: u64) -> Option<()> {
        match self {
            Self::Distinct(own) => {
                let sent = HllSketch::deserialize(take_bytes(bytes)?).ok()?;
                (sent.lg_config_k() == HLL_BITS).then(|| own.update(&sent))
            }
            Self::Quantiles(own) => {
                let sent = UddSketch::deserialize(take_bytes(bytes)?).ok()?;
                own.merge(&sent).ok().filter(|()| sent.total_weight() <= rows)
            }
            Self::Reservoir(own) => own.take(bytes, input),
            Self::Density(own) => own.take(bytes, rows),
            Self::Frequent(..) => None,
        }
    }
}

/// As in JSON Lines.
fn to_json(scalar: &Scalar, data_type: DataType) -> serde_json::Value {
    match scalar.value(data_type) {
        Value::BigInt(n) => n.into(),
        Value::Double(x) if x.is_finite() => x.into(),
        Value::Boolean(flag) => flag.into(),
        other => other.to_string().into(),
    }
}
